"""Which tasks start next, and when failures mean that none should."""

from collections.abc import Mapping, Sequence, Set

from scalingsweep.api.reasons import SET_UP_FAULTS
from scalingsweep.api.row import RunRow
from scalingsweep.api.status import Status
from scalingsweep.api.task import State, Task
from scalingsweep.planning.observations import Attempt
from scalingsweep.planning.sizing import log_distance

BROKEN_STREAK = 3


def fatal_failure(status: Status) -> Task | None:
    """A failed task that shows the set-up to be broken, so that more runs would only fail too."""
    failed = [task for task in status.tasks if task.state is State.FAILED]
    for task in failed:
        if task.reason in SET_UP_FAULTS or not isinstance(task, RunRow):
            return task
    sizes = [task.params for task in failed if isinstance(task, RunRow)]
    if sizes and status.failure_streak >= BROKEN_STREAK:
        # While a smaller or larger model is untried, the fault may lie with the size.
        untried = [run.params for run in status.runs if run.state is State.PENDING]
        if untried and min(sizes) <= min(untried) and max(untried) <= max(sizes):
            return failed[0]
    return None


def next_tasks(
    status: Status, attempts: Mapping[str, Attempt], parallelism: int, waiting: Set[str]
) -> list[Task]:
    """The tasks to start now: those whose attempt is missing, then pending ones in order."""
    unseen = [task for task in status.tasks if task.state is State.RUNNING and task.name not in attempts]
    room = parallelism - sum(attempt.live for attempt in attempts.values())
    if room <= len(unseen):
        return unseen[: max(0, room)]
    pending = _in_order(
        [task for task in status.tasks if task.state is State.PENDING and task.name not in waiting], status
    )
    # A task whose last attempt is still being cleared away keeps its place.
    return unseen + [task for task in pending[: room - len(unseen)] if task.name not in attempts]


def _in_order(pending: Sequence[Task], status: Status) -> list[Task]:
    """Longest first, so that the sweep ends on short runs. After a failure, the size least like it."""
    failed = {run.params for run in status.runs if run.state is State.FAILED} if status.failure_streak else ()

    def urgency(task: Task) -> tuple[float, ...]:
        if not isinstance(task, RunRow):
            return ()
        novelty = min((log_distance(task.params, size) for size in failed), default=0)
        return -task.attempts, -novelty, -task.budget, task.params

    return sorted(pending, key=urgency)
