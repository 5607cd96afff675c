"""What a user asks for: the `spec` of a ScalingSweep."""

from typing import Annotated, Any

from pydantic import Field
from pydantic.alias_generators import to_camel

from scalingsweep.api.base import Positive
from scalingsweep.api.recipe import Recipe
from scalingsweep.api.section import Rule, Section
from scalingsweep.api.training import BUILT_IN_CONTEXT_LENGTH, DEFAULT_CONTEXT_LENGTH, Architecture, Data

MAX_RUNS = 1500  # with a row for each, the status stays well under etcd's 1.5 MB
DEFAULT_PARALLELISM = 4
DEFAULT_TOKENS_PER_PARAM = 20  # Chinchilla's rule of thumb (Hoffmann et al., 2022)

Flops = Annotated[float, Field(ge=1e6, le=1e30)]
Gpus = Annotated[int, Field(ge=0, le=65536)]
Nodes = Annotated[int, Field(ge=1, le=4096)]
ObjectName = Annotated[str, Field(max_length=253, pattern=r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$")]

EVEN_GPUS = Rule(
    "gpusPerRun",
    "must be a multiple of nodes: it counts the GPUs of all of a run's nodes",
    "has(self.gpusPerRun) ? self.gpusPerRun % self.nodes == 0 : self.nodes == 1",
    lambda self: (1 if self.gpus_per_run is None else self.gpus_per_run) % self.nodes == 0,
)


class Storage(Section):
    """Where checkpoints and results are kept. A GPU sweep in a cluster must say. `run` uses `--out`."""

    claim_name: ObjectName | None = None
    """A PersistentVolumeClaim. With ReadWriteOnce, all of the sweep's pods share one node."""
    ephemeral: bool = False
    """Keep nothing outside the pods, so a pre-empted run starts again from its first token."""

    rules = (
        Rule(
            "ephemeral",
            "can't be true when claimName is set",
            "!(self.ephemeral && has(self.claimName))",
            lambda self: not (self.ephemeral and self.claim_name),
        ),
    )


class Targets(Section):
    """The budgets to forecast."""

    flops: tuple[Flops, ...] = Field((), max_length=20)
    """Forecast the best size, token count and loss at each of these budgets."""
    verify: Flops | None = None
    """Then train the recommended model at this budget, and compare its loss with the forecast."""
    unique_tokens: Positive | None = None
    """The tokens in the corpus of the runs to forecast. Left out: `data.uniqueTokens`, or else enough."""
    inference_tokens: Positive | None = None
    """Tokens that the model will serve. Each forecast then also gives the cheapest model overall."""

    @property
    def budgets(self) -> tuple[float, ...]:
        return (*self.flops, self.verify) if self.verify else self.flops


class Tier(Section):
    """More hardware for the larger runs."""

    min_flops: Flops
    """Runs of at least this many FLOPs take this tier, unless a higher one applies."""
    gpus_per_run: Gpus
    """GPUs for such a run, over all of its nodes."""
    nodes: Nodes = 1
    """Pods for such a run."""

    rules = (EVEN_GPUS,)


class Trainer(Section):
    """What trains a run, and on what hardware."""

    gpus_per_run: Gpus | None = None
    """GPUs for a run, over all of its nodes; 0 for the CPU. Left out: 1, or 0 if `run` finds none."""
    nodes: Nodes = 1
    """Pods for a run. More than one makes an Indexed Job under torchrun."""
    tiers: tuple[Tier, ...] = Field((), max_length=16)
    """More GPUs and nodes for the larger runs."""
    gpu_resource: str = Field("nvidia.com/gpu", max_length=253, pattern=r"^[-a-z0-9.]+/[-A-Za-z0-9_.]+$")
    """The device plugin's resource, such as nvidia.com/gpu.shared or nvidia.com/mig-1g.10gb."""
    queue_name: str | None = Field(None, max_length=63, pattern=r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$")
    """A Kueue LocalQueue for the sweep's Jobs."""
    image: str | None = Field(None, min_length=1, max_length=512)
    """The trainer's image. Left out: the one that the operator was installed with."""
    command: tuple[str, ...] | None = Field(None, min_length=1, max_length=256)
    """Your own trainer: any program that keeps the trainer contract. It brings its own data and model."""
    sizes: tuple[Annotated[float, Field(ge=1, le=1e15)], ...] | None = Field(
        None, min_length=1, max_length=256
    )
    """The only parameter counts to ask for. Left out: any."""
    recipe: Recipe = Recipe()
    save_model: bool = False
    """Leave each trained model in storage, as a folder that `transformers` loads."""
    max_retries: int = Field(2, ge=0, le=100)
    """How often a failed run is tried again; pre-emptions don't count. Raise it to retry failed runs."""
    deadline_seconds: int | None = Field(None, ge=1, le=2**31 - 1)
    """A pod or process that runs longer has hung. Left out: an hour plus far more than its FLOPs need."""
    start_timeout_seconds: int = Field(120, ge=0, le=2**31 - 1)
    """Until a run has finished, a missing image or claim or a refused pod ends the sweep after this."""
    pod_template: dict[str, Any] | None = None
    """Merged into each pod as a strategic merge patch. The trainer's container is named `trainer`."""

    rules = (EVEN_GPUS,)

    @property
    def all_tiers(self) -> "tuple[Trainer | Tier, ...]":
        return (self, *self.tiers)


class Spec(Section):
    """The runs to train and the budgets to forecast."""

    budgets: tuple[Flops, ...] | None = Field(None, min_length=1, max_length=100)
    """FLOPs for one run, C = 6 x params x tokens. Each budget is trained at several sizes."""
    total_flops: Flops | None = None
    """In place of budgets: a hard cap, within which the sweep picks its own runs. Verification is extra."""
    sizes_per_budget: int = Field(5, ge=1, le=25)
    """Sizes for each budget, spread around params = sqrt(C / (6 x tokensPerParam))."""
    extra_sizes: int = Field(3, ge=0, le=10)
    """The most sizes to add to a budget, one at a time, while its best run is its smallest or largest."""
    tokens_per_param: float = Field(DEFAULT_TOKENS_PER_PARAM, ge=0.01, le=1e5)
    """A first guess at the best ratio of tokens to parameters."""
    seeds: tuple[Annotated[int, Field(ge=0, le=2**31 - 1)], ...] = Field((0,), min_length=1, max_length=16)
    """Every run is trained once with each seed, and the losses are averaged."""
    data: Data = Data()
    storage: Storage = Storage()
    model: Architecture = Architecture()
    forecast: Targets = Targets()
    parallelism: int | None = Field(None, ge=1, le=MAX_RUNS)
    """The most runs at a time. Left out: 4, or under `run` as many as the machine has room for."""
    suspend: bool = False
    """Stop the runs and free their GPUs. They resume from their checkpoints."""
    trainer: Trainer = Trainer()

    rules = (
        Rule(
            "budgets",
            "give either budgets, or totalFlops for a sweep that picks its own runs, but not both",
            "has(self.budgets) != has(self.totalFlops)",
            lambda self: (self.budgets is None) != (self.total_flops is None),
        ),
        Rule(
            "forecast",
            "totalFlops needs forecast.flops or forecast.verify, as the runs are picked for that target",
            "!has(self.totalFlops) || (has(self.forecast) && (has(self.forecast.verify)"
            " || (has(self.forecast.flops) && size(self.forecast.flops) > 0)))",
            lambda self: self.total_flops is None or bool(self.forecast.budgets),
        ),
        Rule(
            "budgets",
            f"budgets x (sizesPerBudget + extraSizes) x seeds may be at most {MAX_RUNS} runs",
            "!has(self.budgets) || "
            f"size(self.budgets) * (self.sizesPerBudget + self.extraSizes) * size(self.seeds) <= {MAX_RUNS}",
            lambda self: (
                len(self.budgets or ()) * (self.sizes_per_budget + self.extra_sizes) * len(self.seeds)
                <= MAX_RUNS
            ),
        ),
    )

    @property
    def context_length(self) -> int:
        built_in = self.data.built_in and self.trainer.command is None
        return self.model.context_length or (BUILT_IN_CONTEXT_LENGTH if built_in else DEFAULT_CONTEXT_LENGTH)

    @property
    def forecast_unique_tokens(self) -> float | None:
        """Only a stated limit counts: a sweep's corpus is often a sample of the big run's."""
        return self.forecast.unique_tokens or self.data.unique_tokens

    def result_settings(self) -> dict[str, Any]:
        """The values of `RESULT_SETTINGS` that differ from their defaults, so a new field changes nothing."""
        stated = self.model_dump(mode="json", exclude_defaults=True)
        values = {}
        for path in RESULT_SETTINGS:
            section, _, key = path.partition(".")
            values[path] = stated.get(section, {}).get(key) if key else stated.get(section)
        return {path: value for path, value in values.items() if value}


# Runs that differ in one of these can't be compared, so they are fixed once a run has finished.
RESULT_SETTINGS = (
    *(f"data.{to_camel(name)}" for name in Data.model_fields if name != "max_epochs"),
    "model",
    "trainer.command",
    "trainer.image",
    "trainer.recipe",
)
RESULT_SETTING_MESSAGE = "can't change once a run has finished, as the runs could not be compared"

# `run` has its own storage, so only a cluster holds a sweep to these.
CLUSTER_RULES = (
    Rule(
        "storage",
        "a GPU sweep needs storage.claimName, or storage.ephemeral: true to lose a run's work on pre-emption",
        "has(self.storage.claimName) || self.storage.ephemeral || (has(self.trainer.gpusPerRun)"
        " && self.trainer.gpusPerRun == 0 && self.trainer.tiers.all(tier, tier.gpusPerRun == 0))",
        lambda self: bool(
            self.storage.claim_name
            or self.storage.ephemeral
            or all(tier.gpus_per_run == 0 for tier in self.trainer.all_tiers)
        ),
    ),
    Rule(
        "storage",
        "trainer.saveModel needs storage.claimName",
        "has(self.storage.claimName) || !self.trainer.saveModel",
        lambda self: bool(self.storage.claim_name or not self.trainer.save_model),
    ),
)
