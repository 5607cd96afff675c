"""Fixes what decides a sweep's results, so that no edit or upgrade mixes runs that can't be compared."""

from scalingsweep.api.base import evolve
from scalingsweep.api.digest import digest
from scalingsweep.api.reasons import Reason
from scalingsweep.api.status import Pinned, Status
from scalingsweep.api.task import State
from scalingsweep.api.variant import RESULT_SETTING_MESSAGE, Variant
from scalingsweep.planning.errors import Unplannable
from scalingsweep.planning.observations import Observations
from scalingsweep.planning.shapes import SHAPE_VERSION


def pin(status: Status, variant: Variant, seen: Observations) -> Status:
    """Until a run has finished, changing a setting starts the sweep afresh."""
    settings = {path: digest(value) for path, value in variant.result_settings.items()}
    trained = any(run.trained for run in status.runs)
    if status.pinned and status.pinned.settings != settings:
        if trained:
            changed = sorted({path for path, _ in settings.items() ^ status.pinned.settings.items()})
            raise Unplannable(Reason.INVALID_SPEC, f"spec.{changed[0]}: {RESULT_SETTING_MESSAGE}.")
        status = Status(conditions=status.conditions)
    pinned = status.pinned or Pinned(settings=settings)
    in_use = any(task.state is State.RUNNING and not task.since for task in status.tasks)
    if not (status.pinned and (trained or status.data or in_use or pinned.image_id)):
        # Runs that are planned keep their shapes: one may have a checkpoint.
        shape_version = pinned.shape_version if status.runs else SHAPE_VERSION
        image = variant.trainer.image or seen.default_image
        pinned = evolve(pinned, image=image, shape_version=shape_version)
    if pinned.files is None:
        pinned = evolve(pinned, files=seen.files)
    return status if pinned == status.pinned else status.with_pins(pinned)


def edited_files(status: Status, seen: Observations) -> list[str]:
    """The pinned files that are no longer as they were."""
    if status.pinned is None or status.pinned.files is None or seen.files is None:
        return []
    return [name for name, content in status.pinned.files.items() if seen.files.get(name) != content]
