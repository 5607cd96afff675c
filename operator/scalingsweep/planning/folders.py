"""Where a task keeps its files, inside a sweep's storage."""

from pathlib import PurePath

from scalingsweep.api.row import RunRow
from scalingsweep.api.task import Task


def run_folder(storage: PurePath, name: str) -> PurePath:
    return storage / "runs" / name


def folder_of(storage: PurePath, task: Task) -> PurePath:
    """A run starts in a new folder once its work has been discarded."""
    after = f"-after-{task.discarded}" if isinstance(task, RunRow) and task.discarded else ""
    return run_folder(storage, task.name + after)
