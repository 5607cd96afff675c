"""Which runs `totalFlops` still has room for."""

from scalingsweep.api.base import evolve
from scalingsweep.api.row import RunRow
from scalingsweep.api.spec import Spec
from scalingsweep.api.status import Status
from scalingsweep.api.task import State
from scalingsweep.api.units import format_flops
from scalingsweep.planning.adaptive.cost import CostModel, charged


def hold_to_cap(status: Status, spec: Spec) -> tuple[Status, set[str]]:
    """Gives up the runs that the cap has no room for, and names those that must wait to know.

    A round's runs are paid for when they are chosen, so a retry gets only what they leave. If that may
    not be enough for every retry, they wait for the rest of the round and go one at a time. So which
    run failed first decides nothing.
    """
    if spec.total_flops is None:
        return status, set()
    cost_model, room = CostModel.of(status.runs), spec.total_flops - charged(status.runs)
    unfinished = [run for run in status.runs if not (run.ended or run.verifies)]
    if sum(map(cost_model.cost, unfinished)) * (1 + spec.trainer.max_retries) <= room:
        return status, set()

    rows = {run.name: run for run in status.runs}
    waiting: set[str] = set()
    busy = False
    for run in sorted(unfinished, key=lambda run: (_is_retry(run), not run.attempts, -run.budget, run.name)):
        # Work under way is not thrown away on an estimate.
        under_way = run.attempts > 0 and not _is_retry(run)
        if _is_retry(run) and busy:
            waiting.add(run.name)
        elif (run.flops if under_way else cost_model.cost(run)) <= room:
            room, busy = room - cost_model.cost(run), True
        elif run.attempts:
            rows[run.name] = _given_up(run, spec, spec.total_flops, lost=run.flops * under_way)
            room -= cost_model.cost(run) * under_way
        else:
            del rows[run.name]
    return evolve(status, runs=tuple(rows.values())), waiting


def _is_retry(run: RunRow) -> bool:
    return run.state is State.PENDING and run.flops_lost is not None


def _given_up(run: RunRow, spec: Spec, cap: float, lost: float) -> RunRow:
    if not _is_retry(run):
        run = evolve(run, added_after=None)  # a run that a lower cap takes back is no addition that failed
    detail = f"spec.totalFlops ({format_flops(cap)}) has no room for this run. Raise it to go on."
    return run.charged(lost).over_cap(detail, spec.trainer.max_retries)
