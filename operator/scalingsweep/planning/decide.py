"""The one decision: from a spec, a status and what is running, to the next status and what to do.

`decide` is pure and level-triggered. It may be called again at any time and remembers nothing.
"""

from collections.abc import Callable
from typing import Any

from scalingsweep.api.contract import DataFacts, Result
from scalingsweep.api.reasons import Reason
from scalingsweep.api.spec import DEFAULT_PARALLELISM, MAX_RUNS, Spec
from scalingsweep.api.status import Phase, Status
from scalingsweep.api.task import State, Task
from scalingsweep.planning.adaptive.cap import hold_to_cap
from scalingsweep.planning.adaptive.design import adaptive_runs
from scalingsweep.planning.answer import with_answer
from scalingsweep.planning.digests import is_designed
from scalingsweep.planning.errors import Unplannable
from scalingsweep.planning.grid import grid_runs
from scalingsweep.planning.images import hold_to_image
from scalingsweep.planning.observations import Attempt, Decision, Observations, Stage
from scalingsweep.planning.outcomes import advance, requeue
from scalingsweep.planning.pins import edited_files, pin
from scalingsweep.planning.scheduler import fatal_failure, next_tasks
from scalingsweep.planning.sizing import Sizer
from scalingsweep.planning.stated_data import may_state_more
from scalingsweep.planning.summary import Halt, summarise


def decide(spec: Spec, status: Status, seen: Observations) -> Decision:
    if seen.generation != status.observed_generation:
        status = _forget_unusable_data(status)
    attempts = {attempt.name: attempt for attempt in seen.attempts}
    status, outcomes = hold_to_image(status, attempts, seen.now)
    status, results = _absorb(status, spec, outcomes, seen)
    status, waiting = hold_to_cap(_retry(status, spec), spec)
    try:
        status = _mark_added(_plan(pin(status, spec.baseline, seen), spec), before=status)
        halt = _halt(status, seen)
    except Unplannable as refusal:
        halt = Halt(refusal.reason, str(refusal))

    start: list[Task] = []
    if spec.suspend or halt:
        # A halt lets what is already training finish.
        training = {each.name for each in seen.attempts if each.stage is Stage.RUNNING and not spec.suspend}

        def ends(task: Task) -> bool:
            return task.state is State.RUNNING and task.name not in training

        status = _each_task(status, lambda task: requeue(task) if ends(task) else task)
    else:
        chosen = {
            task.name: _begun(task)
            for task in next_tasks(status, attempts, spec.parallelism or DEFAULT_PARALLELISM, waiting)
        }
        status = _each_task(status, lambda task: chosen.get(task.name, task))
        start += chosen.values()

    wanted = {(task.name, task.attempts) for task in status.tasks if task.state is State.RUNNING}
    stop = (each for each in seen.attempts if (each.name, each.number) not in wanted and not each.stopping)
    return Decision(summarise(status, spec, seen, halt), results, tuple(start), tuple(stop))


def reset_retries(status: Status) -> Status:
    """Gives every failed task its retries back."""
    return _each_task(
        _forget_unusable_data(status),
        lambda task: task.model_copy(update={"failures": None}) if task.state is State.FAILED else task,
    )


def _forget_unusable_data(status: Status) -> Status:
    """The data was bad or too little, and the user may since have put the files right."""
    if status.phase is not Phase.FAILED or status.runs or status.inspection is None:
        return status
    inspection = Task(name=status.inspection.name, attempts=status.inspection.attempts)
    return status.model_copy(update={"data": None, "inspection": inspection, "failure_streak": 0})


def _each_task(status: Status, change: Callable[[Any], Task]) -> Status:
    inspection = status.inspection and change(status.inspection)
    return status.model_copy(update={"inspection": inspection, "runs": tuple(map(change, status.runs))})


def _absorb(
    status: Status, spec: Spec, attempts: dict[str, Attempt], seen: Observations
) -> tuple[Status, dict[str, Result]]:
    results: dict[str, Result] = {}
    data, failures = status.data, 0

    def absorb(task: Task) -> Task:
        nonlocal data, failures
        if task.name not in attempts:
            return task
        after, answer = advance(task, attempts[task.name], spec, status.flops_spent > 0, seen.now)
        failures += after.state is State.FAILED and not task.ended
        if isinstance(answer, DataFacts):
            data = answer
        elif answer:
            results[task.name] = answer
        return after

    status = _each_task(status, absorb)
    streak = 0 if results else status.failure_streak + failures
    return status.model_copy(update={"data": data, "failure_streak": streak}), results


def _retry(status: Status, spec: Spec) -> Status:
    def retried(task: Task) -> bool:
        return task.state is State.FAILED and (task.failures or 0) <= spec.trainer.max_retries

    if not any(map(retried, status.tasks)):
        return status
    status = _each_task(status, lambda task: requeue(task) if retried(task) else task)
    return status.model_copy(update={"failure_streak": 0})


def _halt(status: Status, seen: Observations) -> Halt | None:
    if (edited := edited_files(status, seen)) and not all(task.ended for task in status.tasks):
        detail = (
            f"{edited[0]} has changed since the sweep began, so new runs could not be compared with the old."
        )
        return Halt(Reason.FILE_CHANGED, Reason.FILE_CHANGED.explain(detail))
    return Halt.over(failed) if (failed := fatal_failure(status)) else None


def _mark_added(status: Status, before: Status) -> Status:
    """Marks the runs that reopen a sweep, so that it can tell when none of them finishes."""
    finished = sum(run.trained for run in before.runs)
    if not finished or before.phase not in (Phase.SUCCEEDED, Phase.FAILED):
        return status
    known = {run.name for run in before.runs}
    runs = (
        run if run.name in known else run.model_copy(update={"added_after": finished}) for run in status.runs
    )
    return status.model_copy(update={"runs": tuple(runs)})


def _needs_inspection(status: Status, spec: Spec) -> bool:
    if spec.trainer.command is None:
        return status.data is None
    # Once runs are planned, new facts would change them.
    return may_state_more(spec) and not status.runs and not (status.inspection and status.inspection.trained)


def _plan(status: Status, spec: Spec) -> Status:
    sizer = Sizer.of_sweep(spec, status)
    if _needs_inspection(status, spec):
        inspection = status.inspection or Task(name=f"inspect-{sizer.variant.digest[:8]}")
        return status.model_copy(update={"inspection": inspection})

    known = {run.name: run for run in status.runs}
    if spec.total_flops:
        wanted = adaptive_runs(spec, sizer, status.runs, spec.total_flops, is_designed(status, spec))
    else:
        wanted = grid_runs(spec, sizer, known)
    runs = {run.name: run for run in wanted}
    verification = status.verification
    if verification and verification.flops == spec.forecast.verify:
        runs[verification.run] = known[verification.run]
    else:
        verification = None
    runs |= {run.name: run for run in status.runs if run.trained}
    if len(runs) > MAX_RUNS + 1:
        detail = (
            f"spec.budgets: with those that have finished, the sweep would have more than {MAX_RUNS} runs."
        )
        raise Unplannable(Reason.INVALID_SPEC, detail)
    ordered = sorted(runs.values(), key=lambda run: (bool(run.verifies), run.budget, run.params, run.seed))
    status = status.model_copy(update={"runs": tuple(ordered), "verification": verification})
    if all(run.ended or run.verifies for run in ordered):
        return with_answer(status, spec)
    return status


def _begun(task: Task) -> Task:
    if task.state is State.RUNNING:
        return task
    return task.model_copy(update={"state": State.RUNNING, "attempts": task.attempts + 1})
