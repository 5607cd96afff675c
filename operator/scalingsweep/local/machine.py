"""This machine's GPUs and cores, and how runs share them."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Self

from scalingsweep.api.base import UserError, evolve
from scalingsweep.api.spec import Spec


@dataclass(frozen=True)
class Machine:
    gpus: tuple[str, ...]  # as CUDA_VISIBLE_DEVICES names them
    cores: int

    @classmethod
    def detect(cls) -> Self:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return cls(_visible_gpus(), cores or 1)

    def with_defaults(self, spec: Spec) -> Spec:
        """The spec with what it leaves open filled in for this machine, or an error if it can't run here."""
        trainer = spec.trainer
        if trainer.command is None and not (find_spec("torch") and find_spec("safetensors")):
            raise UserError("the built-in trainer needs PyTorch: install scalingsweep with its `torch` extra")
        if trainer.command and not shutil.which(trainer.command[0]):
            raise UserError(f"spec.trainer.command: {trainer.command[0]} is not a program on this machine")
        if spec.data.claim_name and not spec.data.path and trainer.command is None:
            raise UserError("spec.data.path: `run` ignores claims, so it needs the folder of token files")
        gpus = min(1, len(self.gpus)) if trainer.gpus_per_run is None else trainer.gpus_per_run
        needs = {"gpusPerRun": gpus} | {
            f"tiers[{i}].gpusPerRun": t.gpus_per_run for i, t in enumerate(trainer.tiers)
        }
        for field, count in needs.items():
            if count > len(self.gpus):
                raise UserError(
                    f"spec.trainer.{field}: asks for {count}, but this machine has {len(self.gpus)} GPUs."
                    " 0 trains on the CPU."
                )
        room = (
            len(self.gpus) // min(needs.values()) if min(needs.values()) else spec.parallelism or self.cores
        )
        trainer = evolve(trainer, gpus_per_run=gpus)
        return evolve(spec, trainer=trainer, parallelism=min(room, spec.parallelism or room))


def _visible_gpus() -> tuple[str, ...]:
    if not shutil.which("nvidia-smi"):
        return ()
    if (stated := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return tuple(gpu.strip() for gpu in stated.split(",") if gpu.strip() not in ("", "-1"))
    query = subprocess.run(
        ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"], capture_output=True, text=True
    )
    return tuple(query.stdout.split()) if query.returncode == 0 else ()
