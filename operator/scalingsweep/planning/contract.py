"""What starts a task, and the task's half of the trainer contract."""

from pathlib import PurePath

from scalingsweep.api.contract import Inspection, Run
from scalingsweep.api.spec import Spec
from scalingsweep.api.status import RunRow, Status, Task
from scalingsweep.planning.folders import folder_of
from scalingsweep.planning.resources import Resources
from scalingsweep.planning.sizing import Sizer

TRAINER_MODULE = "scalingsweep_trainer"
INSPECTION_MODULE = "scalingsweep_trainer.inspection"


def contract_for(
    sweep: str,
    spec: Spec,
    status: Status,
    task: Task,
    resources: Resources,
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
        gpus=resources.gpus_per_node,
        nodes=resources.nodes,
        folder=str(folder_of(storage, task)),
        cache_folder=str(storage / "cache"),
        save_model=spec.trainer.save_model,
        data_fingerprint=status.data and status.data.fingerprint,
        recipe_version=status.data and status.data.recipe_version,
    )
