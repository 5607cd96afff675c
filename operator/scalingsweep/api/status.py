"""What a sweep has found and where it stands: the `status` of a ScalingSweep."""

from datetime import datetime
from enum import StrEnum
from typing import Literal, Self

from scalingsweep.api.base import Model
from scalingsweep.api.contract import DataFacts
from scalingsweep.api.laws import Forecast, Laws
from scalingsweep.api.plans import Interval
from scalingsweep.api.shape import Shape
from scalingsweep.api.text import Printable


class Phase(StrEnum):
    PREPARING = "Preparing"
    RUNNING = "Running"
    SUSPENDED = "Suspended"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"


class State(StrEnum):
    PENDING = "Pending"
    RUNNING = "Running"
    SUCCEEDED = "Succeeded"
    DIVERGED = "Diverged"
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


class Task(Model):
    """One Job or process that the sweep needs."""

    name: str
    """Follows from everything that decides its result."""
    state: State = State.PENDING
    """Running includes waiting for a node; `reason` then says so."""
    attempts: int = 0
    """How often it was started."""
    failures: int | None = None
    """Retries used. It is tried again while this is at most trainer.maxRetries."""
    restarts: int | None = None
    """Evictions and pre-emptions since it last made progress."""
    restarted_at: datetime | None = None
    """When the last pod that was interrupted had been created."""
    tokens_done: float | None = None
    """How far it had got when it was last interrupted."""
    reason: str | None = None
    """What holds it up, or why it failed."""
    message: Printable | None = None
    """The cause, and what to do."""
    since: datetime | None = None
    """When `reason` was first seen."""

    @property
    def ended(self) -> bool:
        return self.state not in (State.PENDING, State.RUNNING)

    @property
    def trained(self) -> bool:
        return self.state in (State.SUCCEEDED, State.DIVERGED)


class RunRow(Task):
    """One training run. Its size and length are as planned until it ends, and then as really trained."""

    budget: float
    """The FLOPs that it was planned for."""
    flops: float
    """6 x params x tokens."""
    params: float
    """Every weight but the input embedding table."""
    tokens: float
    """Tokens trained on, repeats included."""
    seed: int = 0
    """Seeds the weights and the order of the data."""
    shape: Shape | None = None
    """The built-in trainer's model."""
    loss: float | None = None
    """The final validation loss, in nats a token."""
    accuracy: float | None = None
    """The share of validation tokens that were the model's first choice."""
    exact_match: float | None = None
    """The share of 10-token spans in which every token was."""
    verifies: bool | None = None
    """It checks a forecast, and never feeds the fit."""
    round: int | None = None
    """The round of a self-designed sweep that chose it, from 1."""
    why: str | None = None
    """Why it was added."""
    flops_lost: float | None = None
    """The FLOPs of its failed attempts: each in full, unless it reported less."""
    discarded: int | None = None
    """The last attempt whose work was discarded, as its image was not the sweep's."""
    added_after: int | None = None
    """For a run added to a sweep that had ended: how many runs had finished by then."""
    flag: str | None = None
    """A doubt about its result."""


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
        return self.model_copy(update={"pinned": pinned, "version": 2 if newer else self.version})

    def condition(self, kind: str) -> Condition | None:
        return next((condition for condition in self.conditions if condition.type == kind), None)
