"""What counts against `totalFlops`, and which runs it still has room for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from scalingsweep.api.reasons import Reason
from scalingsweep.api.spec import Spec
from scalingsweep.api.status import RunRow, State, Status
from scalingsweep.api.units import format_flops
from scalingsweep.planning.sizing import BUDGET_TOLERANCE

ROUNDING = 1.1  # a trainer that stays within this factor of what it was asked has only rounded
ERRATIC_RESERVE = 1.5  # covers a trainer that can only double or halve a run


@dataclass(frozen=True)
class Habits:
    """What the trainer has trained, against what it was asked for."""

    least_flops: float = 0  # it trains no less, whatever it is asked
    least_tokens: float = 0
    overshoot: float = 1  # at worst, above those floors
    erratic: bool = False  # it misses budgets, so the next miss may be the worst yet

    @classmethod
    def of(cls, runs: Sequence[RunRow]) -> Self:
        finished = [run for run in runs if run.state is State.SUCCEEDED and not run.verifies]
        if not finished:
            return cls()
        flops, tokens = min(run.flops for run in finished), min(run.tokens for run in finished)
        if all(ROUNDING * run.budget > flops for run in finished):
            flops = 0
        if all(ROUNDING * run.budget > 6 * run.params * tokens for run in finished):
            tokens = 0
        # Rounding to whole batches matters less as runs grow, so the small runs are no guide.
        large = max(run.budget for run in finished) / 10
        ratios = [
            run.flops / run.budget
            for run in finished
            if run.budget >= large and run.flops > ROUNDING * max(flops, 6 * run.params * tokens)
        ]
        erratic = not ratios or any(abs(ratio - 1) > BUDGET_TOLERANCE for ratio in ratios)
        return cls(flops, tokens, max([1, *ratios]), erratic)

    def floor(self, run: RunRow) -> float:
        return max(self.least_flops, 6 * run.params * self.least_tokens)

    def cost(self, run: RunRow) -> float:
        """What an attempt at the run is expected to spend."""
        return max(self.overshoot * run.flops, self.floor(run))

    def reserve(self, run: RunRow) -> float:
        """What a new round sets aside for the run."""
        return max(self.cost(run), ERRATIC_RESERVE * run.flops if self.erratic else 0)


def charged(runs: Sequence[RunRow]) -> float:
    """Finished runs as they were trained, and failed attempts."""
    overshoot = Habits.of(runs).overshoot
    return sum(
        run.flops * run.trained + overshoot * (run.flops_lost or 0) for run in runs if not run.verifies
    )


def hold_to_cap(status: Status, spec: Spec) -> tuple[Status, set[str]]:
    """Gives up the runs that the cap has no room for, and names those that must wait to know.

    A round's runs are paid for when they are chosen, so a retry gets only what they leave. If that may
    not be enough for every retry, they wait for the rest of the round and go one at a time. So which
    run failed first decides nothing.
    """
    if spec.total_flops is None:
        return status, set()
    habits, room = Habits.of(status.runs), spec.total_flops - charged(status.runs)
    unfinished = [run for run in status.runs if not (run.ended or run.verifies)]
    if sum(map(habits.cost, unfinished)) * (1 + spec.trainer.max_retries) <= room:
        return status, set()

    rows = {run.name: run for run in status.runs}
    waiting: set[str] = set()
    busy = False
    for run in sorted(unfinished, key=lambda run: (_is_retry(run), not run.attempts, -run.budget, run.name)):
        # Work under way is not thrown away on an estimate.
        under_way = run.attempts > 0 and not _is_retry(run)
        if _is_retry(run) and busy:
            waiting.add(run.name)
        elif (run.flops if under_way else habits.cost(run)) <= room:
            room, busy = room - habits.cost(run), True
        elif run.attempts:
            rows[run.name] = _given_up(run, spec, spec.total_flops, lost=run.flops * under_way)
            room -= habits.cost(run) * under_way
        else:
            del rows[run.name]
    return status.model_copy(update={"runs": tuple(rows.values())}), waiting


def _is_retry(run: RunRow) -> bool:
    return run.state is State.PENDING and run.flops_lost is not None


def _given_up(run: RunRow, spec: Spec, cap: float, lost: float) -> RunRow:
    verdict = f"spec.totalFlops ({format_flops(cap)}) has no room for this run. Raise it to go on."
    message = (
        run.message if run.reason == Reason.OVER_CAP else "\n".join(filter(None, [run.message, verdict]))
    )
    trouble = {
        "reason": Reason.OVER_CAP,
        "message": message,
        "since": None,
        "failures": spec.trainer.max_retries + 1,
        # A run that a lower cap takes back is no addition that failed.
        "added_after": run.added_after if _is_retry(run) else None,
    }
    return run.model_copy(
        update={"state": State.FAILED, "flops_lost": (run.flops_lost or 0) + lost} | trouble
    )
