"""What `run` makes of a folder that already holds a sweep. A refusal leaves the folder as it was."""

from collections.abc import Set
from pathlib import Path

from scalingsweep.api.base import UserError, evolve
from scalingsweep.api.reasons import Reason
from scalingsweep.api.spec import Spec
from scalingsweep.api.status import Phase, Status
from scalingsweep.api.sweep import ScalingSweep
from scalingsweep.local.command_files import is_source
from scalingsweep.planning.decide import decide
from scalingsweep.planning.digests import as_designed
from scalingsweep.planning.observations import Observations
from scalingsweep.planning.pins import edited_files
from scalingsweep.planning.retries import reset_retries
from scalingsweep_trainer.version import RECIPE_VERSION


def resumed(stored: ScalingSweep, spec: Spec, seen: Observations, folder: Path) -> Status:
    """The status to go on from."""
    status = stored.status
    if not (status.runs and _has_other_recipe(status)):
        status = reset_retries(status)
    elif status.phase is Phase.SUCCEEDED and spec.total_flops == stored.spec.total_flops:
        # It can train no more, so failed runs stay failed and new targets get no round of their own.
        status = as_designed(status, spec)

    preview = decide(spec, status, seen).status
    failure = preview.condition("Failed")
    if failure and failure.reason in (Reason.INVALID_SPEC, Reason.FILE_CHANGED):
        raise UserError(f"{failure.message} Or choose another --out than {folder}.")
    needed = sum(not run.ended for run in preview.runs)
    if needed and preview.data and _has_other_recipe(preview):
        version = preview.data.recipe_version
        raise UserError(
            f"{folder} was trained with recipe version {version}, and this trainer has version"
            f" {RECIPE_VERSION}, so the {needed} runs still needed could not be compared with the others."
            " Nothing was changed, and `report` still reads it. To go on, use the release that began it;"
            " to start anew, choose another --out."
        )
    return status


def with_files_settled(status: Status, seen: Observations, accepted: Set[Path], training: bool) -> Status:
    """Pins accepted files as they now are, and unpins those that the trainer turns out to write."""
    edited = edited_files(status, seen)
    if not (edited and status.pinned and status.pinned.files):
        return status
    files, now = dict(status.pinned.files), seen.files or {}
    for name in edited:
        is_accepted = Path(name).expanduser().resolve() in accepted
        if is_accepted and name in now:
            files[name] = now[name]
        elif is_accepted or (training and name in now and not is_source(name)):
            del files[name]
    return status.with_pins(evolve(status.pinned, files=files))


def _has_other_recipe(status: Status) -> bool:
    return status.data is not None and status.data.recipe_version not in (None, RECIPE_VERSION)
