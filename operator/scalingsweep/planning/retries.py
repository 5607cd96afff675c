"""How a task that has failed comes to be tried again. `failure_policy.py` decides when it fails."""

from scalingsweep.api.base import evolve
from scalingsweep.api.status import Phase, Status
from scalingsweep.api.task import State, Task


def retry_failed(status: Status, max_retries: int) -> Status:
    """Requeues the failed tasks that have retries left, as they do after a reset or a higher `maxRetries`."""

    def has_retries(task: Task) -> bool:
        return task.state is State.FAILED and (task.failures or 0) <= max_retries

    if not any(map(has_retries, status.tasks)):
        return status
    status = status.with_each_task(lambda task: task.requeued() if has_retries(task) else task)
    return evolve(status, failure_streak=0)


def reset_retries(status: Status) -> Status:
    """Gives every failed task its retries back."""
    return retry_inspection(status).with_each_task(lambda task: task.retries_reset())


def retry_inspection(status: Status) -> Status:
    """Forgets data that was bad or too little, as the user may since have put the files right."""
    if status.phase is not Phase.FAILED or status.runs or status.inspection is None:
        return status
    inspection = Task(name=status.inspection.name, attempts=status.inspection.attempts)
    return evolve(status, data=None, inspection=inspection, failure_streak=0)
