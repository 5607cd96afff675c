"""Which tasks start next."""

from collections.abc import Mapping, Sequence, Set

from scalingsweep.api.row import RunRow
from scalingsweep.api.status import Status
from scalingsweep.api.task import State, Task
from scalingsweep.planning.observations import Attempt
from scalingsweep.planning.sizing import log_distance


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
