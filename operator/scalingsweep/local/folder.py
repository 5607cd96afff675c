"""A sweep's folder: `sweep.json` holds the resource, `runs/NAME/` a run's result, log and checkpoints."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from pydantic import ValidationError

from scalingsweep.api.base import Model, UserError, explain
from scalingsweep.api.contract import PROGRESS_FILE, RESULT_FILE, Progress, Result
from scalingsweep.api.sweep import ScalingSweep
from scalingsweep.planning.folders import run_folder

SWEEP_FILE = "sweep.json"


class SweepFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        with (self.path / ".lock").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UserError(f"{self.path}: another `scalingsweep run` is using this folder") from None
            yield

    def of_run(self, name: str) -> Path:
        return Path(run_folder(self.path, name))

    def set_runs_aside(self) -> Path:
        """Moves their logs and checkpoints to where no run will take them up."""
        aside = self.path / f"discarded-{datetime.now(UTC):%Y%m%dT%H%M%S.%f}"
        if (runs := self.of_run("")).exists():
            runs.rename(aside)
        return aside

    def read_sweep(self) -> ScalingSweep | None:
        path = self.path / SWEEP_FILE
        try:
            return ScalingSweep.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            return None
        except ValidationError as error:
            raise UserError(f"{path} is damaged, or from a later release:\n{explain(error)}") from None

    def write_sweep(self, sweep: ScalingSweep) -> None:
        _replace(self.path / SWEEP_FILE, sweep)

    def read_results(self, sweep: ScalingSweep) -> dict[str, Result]:
        paths = {run.name: self.of_run(run.name) / RESULT_FILE for run in sweep.status.runs if run.trained}
        return {
            name: Result.model_validate_json(path.read_bytes())
            for name, path in paths.items()
            if path.exists()
        }

    def write_result(self, name: str, result: Result) -> None:
        _replace(self.of_run(name) / RESULT_FILE, result)

    def read_progress(self, name: str) -> Progress | None:
        try:
            return Progress.model_validate_json((self.of_run(name) / PROGRESS_FILE).read_bytes())
        except (OSError, ValidationError):
            return None


def _replace(path: Path, value: Model) -> None:
    draft = path.with_suffix(".new")
    with draft.open("w", encoding="utf-8") as file:
        file.write(value.to_json())
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
