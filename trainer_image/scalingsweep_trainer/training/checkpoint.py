"""Checkpoints: a folder of safetensors files, and a manifest with their checksums. Nothing is pickled.

The leading process alone touches the disk, one whole weight at a time. So a run can resume on other
hardware, and its nodes need no shared storage.
"""

import shutil
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path

import safetensors.torch
import torch
from pydantic import ValidationError
from torch import Tensor

from scalingsweep.api.base import Model, UserError
from scalingsweep.api.contract import Run
from scalingsweep_trainer.optim.hyperparameters import hyperparameters
from scalingsweep_trainer.storage import atomically, sync_folder, write_durably
from scalingsweep_trainer.training.learner import Learner

VERSION = 1
_FOLDER = "checkpoints"
_MANIFEST = "manifest.json"
_LOSSES = "losses"
_KEPT = 2


class _Versioned(Model):
    version: int


class _Manifest(_Versioned):
    steps_done: int
    seconds: float
    checksums: dict[str, int]


class _Damaged(Exception):
    """Raised in every process at once."""


def save(learner: Learner, seconds: float) -> None:
    contents = _contents(learner)
    if not learner.world.leads:
        for _ in contents:  # the leader needs this process's parts
            pass
        return
    root = Path(learner.run.folder, _FOLDER)
    root.mkdir(parents=True, exist_ok=True)
    for abandoned in root.glob(".*.draft"):
        shutil.rmtree(abandoned)
    # Pruning first keeps no more than `_KEPT` on the disk at any time.
    for old in _newest_first(root)[_KEPT - 1 :]:
        shutil.rmtree(old)
    with atomically(root / f"step-{learner.steps_done:09}") as draft:
        draft.mkdir()
        checksums = {}
        for name, tensors in contents:
            content = safetensors.torch.save({str(slot): tensor for slot, tensor in enumerate(tensors)})
            write_durably(_file(draft, name), content)
            checksums[name] = zlib.crc32(content)
        manifest = _Manifest(
            version=VERSION, steps_done=learner.steps_done, seconds=seconds, checksums=checksums
        )
        write_durably(draft / _MANIFEST, manifest.to_json().encode())
        sync_folder(draft)
    sync_folder(root)


def restore(learner: Learner) -> float:
    """Loads the newest whole checkpoint, if there is one. Returns the seconds of training that it holds."""
    world = learner.world
    while True:
        newest = next(iter(_newest_first(Path(learner.run.folder, _FOLDER))), None) if world.leads else None
        if not any(world.all_reduce_max(newest is not None)):
            return 0
        try:
            return _load(learner, newest)
        except _Damaged:
            if newest:
                print(f"{newest} is damaged: removing it and going back to the one before", file=sys.stderr)
                shutil.rmtree(newest)


def stored_tokens(run: Run) -> int:
    """The tokens that the newest checkpoint holds, going by its name."""
    steps = [int(folder.name.removeprefix("step-")) for folder in _newest_first(Path(run.folder, _FOLDER))]
    return hyperparameters(run).sequences_after(max(steps, default=0)) * run.context_length


def remove_all(run_folder: Path) -> None:
    shutil.rmtree(run_folder / _FOLDER, ignore_errors=True)


def _parts(learner: Learner) -> Iterator[tuple[str, Tensor, list[Tensor]]]:
    """Each weight, with what this process holds of it and of its moments."""
    for name, weight in learner.weights_in_lockstep():
        yield name, weight, [learner.world.local(weight), *learner.optimizer.moments[weight]]


def _contents(learner: Learner) -> Iterator[tuple[str, list[Tensor]]]:
    yield _LOSSES, [learner.losses]
    for name, weight, parts in _parts(learner):
        yield name, [learner.world.whole(part, weight) for part in parts]


def _load(learner: Learner, folder: Path | None) -> float:
    """Each file is read once, and checked as it is. Only the leader has a `folder`."""
    world, manifest = learner.world, _read_manifest(folder) if folder else None
    steps_done, seconds = world.all_reduce_max(
        *((manifest.steps_done, manifest.seconds) if manifest else (0, 0))
    )
    if not steps_done:
        raise _Damaged

    def read(name: str, like: Tensor, count: int) -> Iterator[Tensor]:
        stored = _read_tensors(folder, manifest, name, like, count) if folder and manifest else None
        if not any(world.all_reduce_max(stored is not None)):
            raise _Damaged
        for slot in range(count):
            whole = stored[slot].to(world.device) if stored else torch.empty(like.shape, device=world.device)
            yield world.broadcast(whole)

    learner.losses.copy_(next(read(_LOSSES, learner.losses, 1)))
    for name, weight, parts in _parts(learner):
        for part, whole in zip(parts, read(name, weight, len(parts)), strict=True):
            part.copy_(world.part(whole))
    learner.steps_done = int(steps_done)
    return seconds


def _read_manifest(folder: Path) -> _Manifest | None:
    try:
        text = (folder / _MANIFEST).read_bytes()
        if (version := _Versioned.model_validate_json(text).version) > VERSION:
            raise UserError(f"{folder} has version {version} and this trainer reads {VERSION}: upgrade it")
        return _Manifest.model_validate_json(text)
    except (FileNotFoundError, ValidationError):
        return None


def _read_tensors(
    folder: Path, manifest: _Manifest, name: str, like: Tensor, count: int
) -> list[Tensor] | None:
    """None if the file is damaged."""
    stored = {}
    if name in manifest.checksums:
        try:
            content = _file(folder, name).read_bytes()
        except FileNotFoundError:
            return None
        if zlib.crc32(content) != manifest.checksums[name]:
            return None
        stored = safetensors.torch.load(content)
    if [tensor.shape for tensor in stored.values()] != [like.shape] * count:
        raise UserError(f"{folder} is a checkpoint of another run: remove it, or use another folder")
    return [stored[str(slot)] for slot in range(count)]


def _file(folder: Path, name: str) -> Path:
    return folder / f"{name}.safetensors"


def _newest_first(root: Path) -> list[Path]:
    return sorted(root.glob("step-*"), reverse=True)
