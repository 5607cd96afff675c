"""What a task is given when it starts: its hardware, its deadline and its half of the trainer contract."""

from dataclasses import dataclass
from pathlib import PurePath

from scalingsweep.api.contract import Inspection, Run
from scalingsweep.api.spec import Spec
from scalingsweep.api.status import RunRow, Status, Task
from scalingsweep.planning.sizing import Sizer

# Slower than any working run, so only a hung one meets its deadline.
SLOWEST_GPU_FLOPS = 1e12
SLOWEST_CPU_FLOPS = 2e8
START_UP_SECONDS = 3600

TRAINER_MODULE = "scalingsweep_trainer"
INSPECTION_MODULE = "scalingsweep_trainer.inspection"


@dataclass(frozen=True)
class Hardware:
    gpus: int = 0  # over all nodes
    nodes: int = 1

    @property
    def gpus_per_node(self) -> int:
        return self.gpus // self.nodes


def hardware_for(spec: Spec, task: Task) -> Hardware:
    if not isinstance(task, RunRow):
        return Hardware()
    tiers = (tier for tier in spec.trainer.tiers if tier.min_flops <= task.budget)
    chosen = max(tiers, key=lambda tier: tier.min_flops, default=None) or spec.trainer
    return Hardware(1 if chosen.gpus_per_run is None else chosen.gpus_per_run, chosen.nodes)


def deadline_seconds(spec: Spec, task: Task) -> int:
    if not isinstance(task, RunRow):
        return max(START_UP_SECONDS, spec.trainer.deadline_seconds or 0)
    speed = hardware_for(spec, task).gpus * SLOWEST_GPU_FLOPS or SLOWEST_CPU_FLOPS
    return spec.trainer.deadline_seconds or int(min(START_UP_SECONDS + task.flops / speed, 2**31 - 1))


def grace_seconds(task: Task) -> int:
    """Time enough to write a checkpoint after SIGTERM."""
    return 30 + (round(60 * task.params / 1e9) if isinstance(task, RunRow) else 0)


def run_folder(storage: PurePath, name: str) -> PurePath:
    return storage / "runs" / name


def folder_of(storage: PurePath, task: Task) -> PurePath:
    """A run starts in a new folder once its work has been discarded."""
    after = f"-after-{task.discarded}" if isinstance(task, RunRow) and task.discarded else ""
    return run_folder(storage, task.name + after)


def contract_for(
    sweep: str,
    spec: Spec,
    status: Status,
    task: Task,
    hardware: Hardware,
    storage: PurePath,
    data_path: str | None,
) -> Run | Inspection:
    """The value of `$SCALINGSWEEP_RUN`. The paths are as the trainer sees them."""
    data = spec.data.model_copy(update={"path": data_path})
    if not isinstance(task, RunRow):
        return Inspection(data=data, vocab_size=spec.model.vocab_size, context_length=spec.context_length)
    sizer = Sizer.of_sweep(spec, status)
    return Run(
        name=task.name,
        sweep=sweep,
        flops=task.flops,
        params=int(task.params),
        tokens=int(task.tokens),
        seed=task.seed,
        shape=task.shape or sizer.shape(task.params),
        vocab_size=sizer.vocab_size,
        context_length=spec.context_length,
        data=data,
        recipe=spec.trainer.recipe,
        gpus=hardware.gpus_per_node,
        nodes=hardware.nodes,
        folder=str(folder_of(storage, task)),
        cache_folder=str(storage / "cache"),
        save_model=spec.trainer.save_model,
        data_fingerprint=status.data and status.data.fingerprint,
        recipe_version=status.data and status.data.recipe_version,
    )
