"""What a sweep has found and where it stands: the `status` of a ScalingSweep."""

from datetime import datetime
from enum import StrEnum
from typing import Literal, Self

from scalingsweep.api.base import Model, evolve
from scalingsweep.api.contract import DataFacts
from scalingsweep.api.laws import Forecast, Laws
from scalingsweep.api.plans import Interval
from scalingsweep.api.row import RunRow
from scalingsweep.api.task import Task, Transition
from scalingsweep.api.text import Printable


class Phase(StrEnum):
    PREPARING = "Preparing"
    RUNNING = "Running"
    SUSPENDED = "Suspended"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"


class Condition(Model):
    """One aspect of the sweep, in the standard shape."""

    type: str
    """Complete, Failed, Suspended, Healthy or Fitted."""
    status: Literal["True", "False"]
    """Whether it holds."""
    reason: str
    """Why, in one word."""
    message: Printable = ""
    """Why, and what to do."""
    last_transition_time: datetime
    """When `status` last changed."""
    observed_generation: int | None = None
    """The generation of the spec that this is about."""


class Pinned(Model):
    """What the sweep started with, so that no edit or upgrade mixes runs that can't be compared."""

    image: str | None = None
    """The trainer's image."""
    settings: dict[str, str]
    """A digest of each field of the spec that decides results."""
    shape_version: int | None = None
    """The version of the rules that give a size its shape. Left out: 1."""
    image_id: str | None = None
    """What the kubelet found under `image` for the first run. Every other run must have the same."""
    files: dict[str, str] | None = None
    """Under `run`, a digest of each file that `trainer.command` names."""


class Verification(Model):
    """A forecast, recorded before its run started, and what that run then reached."""

    run: str
    """The run's name."""
    flops: float
    """The budget."""
    params: float
    """The size that was recommended."""
    tokens: float
    """The tokens that were recommended."""
    forecast: float
    """The loss that was forecast."""
    loss_interval: Interval
    """The forecast's 90% interval."""
    loss: float | None = None
    """The loss that the run reached."""


class Columns(Model):
    """Rounded figures for `kubectl get`."""

    flops: str
    """The FLOPs spent."""
    exponent: str | None = None
    """The best size grows as C to this power."""
    forecast: str | None = None
    """The first forecast's loss, at its budget."""


class Status(Model):
    """Where the sweep stands and what it has found."""

    version: Literal[1, 2] = 1
    """The version of this format: 2 once `pinned` holds more than `image` and `settings`."""
    phase: Phase = Phase.PREPARING
    """A summary of the conditions."""
    observed_generation: int | None = None
    """The generation of the spec that this status answers."""
    conditions: tuple[Condition, ...] = ()
    """`kubectl wait --for=condition=Complete` waits for the answer."""
    progress: str | None = None
    """Runs that have finished, out of those planned so far. A failed run has not finished."""
    columns: Columns | None = None
    flops_spent: float = 0
    """The FLOPs of the runs that have finished."""
    flops_planned: float = 0
    """The FLOPs of the runs planned so far (spec.totalFlops until they end) and of the verification run."""
    flops_charged: float | None = None
    """What counts against spec.totalFlops: finished runs, failed attempts and runs under way."""
    failure_streak: int = 0
    """Runs that have failed since one last finished."""
    pinned: Pinned | None = None
    inspection: Task | None = None
    """The first task, which opens the data."""
    data: DataFacts | None = None
    runs: tuple[RunRow, ...] = ()
    """A row for each run. Whole results are in the sweep's ConfigMaps, or in the folder of `run`."""
    laws: Laws | None = None
    forecasts: tuple[Forecast, ...] = ()
    """The best run for each budget in spec.forecast.flops."""
    gaps: tuple[str, ...] = ()
    """What the runs can't tell, and which runs would."""
    notes: tuple[str, ...] = ()
    """What the fit did with the runs."""
    fitted: str | None = None
    """A digest of the runs and targets behind the laws and forecasts."""
    verification: Verification | None = None

    @property
    def tasks(self) -> tuple[Task, ...]:
        return (self.inspection, *self.runs) if self.inspection else self.runs

    def with_pins(self, pinned: Pinned) -> Self:
        """An operator that knows only version 1 would drop the newer pins, so it must refuse the status."""
        newer = pinned.to_dict().keys() - {"image", "settings"}
        return evolve(self, pinned=pinned, version=2 if newer else self.version)

    def with_each_task(self, transition: Transition) -> Self:
        inspection = self.inspection and transition(self.inspection)
        return evolve(self, inspection=inspection, runs=tuple(map(transition, self.runs)))

    def condition(self, kind: str) -> Condition | None:
        return next((condition for condition in self.conditions if condition.type == kind), None)
