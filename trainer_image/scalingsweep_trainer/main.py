"""The trainer contract: a run from the environment, an answer to a file, and an exit code.

Importing this loads all that a CPU run needs and starts neither CUDA nor a thread, so it is safe to fork.
"""

import os
import sys
import tempfile
from pathlib import Path

from pydantic import ValidationError

from scalingsweep.api.base import UserError, explain
from scalingsweep.api.contract import (
    INTERRUPTED_EXIT_CODE,
    RESULT_FILE,
    RESULT_VARIABLE,
    RUN_VARIABLE,
    Progress,
    Result,
    Run,
)
from scalingsweep_trainer.distributed.world import World
from scalingsweep_trainer.exits import describe, stop_on_signals
from scalingsweep_trainer.hardware.devices import claim_device, require_gpus
from scalingsweep_trainer.training import checkpoint
from scalingsweep_trainer.training.loop import train
from scalingsweep_trainer.version import RECIPE_VERSION


def main() -> None:
    try:
        outcome = _answer(read_run(), Path(_variable(RESULT_VARIABLE)))
    except Exception as error:
        sys.exit(describe(error))
    if isinstance(outcome, Progress):
        sys.exit(INTERRUPTED_EXIT_CODE)


def read_run() -> Run:
    try:
        return Run.model_validate_json(_variable(RUN_VARIABLE))
    except ValidationError as error:
        problems = explain(error).replace("\n", "; ")
        raise UserError(f"${RUN_VARIABLE} holds no run that this trainer can read: {problems}") from None


def _answer(run: Run, result_path: Path) -> Result | Progress:
    outcome = _finished(run) or _attempt(run)
    if os.environ.get("PET_NODE_RANK", "0") == "0":
        # In place: in a pod this is a bind-mounted file, which a rename can't replace.
        result_path.write_text(outcome.to_json(), encoding="utf-8")
    return outcome


def _finished(run: Run) -> Result | None:
    path = Path(run.folder, RESULT_FILE)
    if not path.exists():
        return None
    try:
        result = Result.model_validate_json(path.read_bytes())
    except ValidationError as error:
        problem = explain(error).splitlines()[0]
        raise UserError(f"{path} is damaged or from a newer release ({problem})") from None
    checkpoint.remove_all(Path(run.folder))
    return result


def _attempt(run: Run) -> Result | Progress:
    stop = stop_on_signals()
    if run.recipe_version not in (None, RECIPE_VERSION):
        raise UserError(
            f"the sweep began with recipe version {run.recipe_version} and this trainer has version "
            f"{RECIPE_VERSION}: go back to the trainer that it began with, or start a new sweep"
        )
    require_gpus(run.gpus)
    _keep_compiled_code_local()
    if run.gpus > 1 or run.nodes > 1:
        from scalingsweep_trainer.distributed.launcher import launch

        return launch(run, stop)
    return train(run, World(claim_device(run.gpus, local_rank=0)), stop)


def _keep_compiled_code_local() -> None:
    """Triton's cache is in the home folder by default, and on NFS compilers that share it crash."""
    # By uid, since a pod's may have no name.
    cache = Path(tempfile.gettempdir(), f"scalingsweep-{os.getuid()}")
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(cache / "inductor"))
    os.environ.setdefault("TRITON_CACHE_DIR", str(cache / "triton"))


def _variable(name: str) -> str:
    if not os.environ.get(name):
        raise UserError(f"${name} is not set: the trainer is started by `scalingsweep run` or the operator")
    return os.environ[name]
