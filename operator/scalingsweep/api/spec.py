"""What a user asks for: the `spec` of a ScalingSweep."""

from typing import Annotated

from pydantic import Field

from scalingsweep.api.base import Flops, Positive
from scalingsweep.api.defaults import DEFAULT_TOKENS_PER_PARAM
from scalingsweep.api.section import Rule, Section
from scalingsweep.api.trainer import Trainer
from scalingsweep.api.training import Architecture, Data
from scalingsweep.api.variant import Variant

MAX_RUNS = 1500  # with a row for each, the status stays well under etcd's 1.5 MB

ObjectName = Annotated[str, Field(max_length=253, pattern=r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$")]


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
    def baseline(self) -> Variant:
        """The spec's own data, model and trainer."""
        return Variant("baseline", self.data, self.model, self.trainer)

    @property
    def forecast_unique_tokens(self) -> float | None:
        """Only a stated limit counts: a sweep's corpus is often a sample of the big run's."""
        return self.forecast.unique_tokens or self.data.unique_tokens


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
