"""Turns a budget and a size into a run that can be trained, by C = 6ND."""

import hashlib
import json
import math
from dataclasses import dataclass
from typing import Any, Self

from scalingsweep.api.base import UserError
from scalingsweep.api.contract import DataFacts
from scalingsweep.api.reasons import Reason
from scalingsweep.api.recipe import Recipe
from scalingsweep.api.shape import Shape
from scalingsweep.api.spec import Spec
from scalingsweep.api.status import RunRow, Status
from scalingsweep.api.training import BUILT_IN_TOKENS, BUILT_IN_VOCAB_SIZE
from scalingsweep.api.units import format_count, format_flops
from scalingsweep.planning.shapes import SHAPE_VERSION, shape_near

ASSUMED_VOCAB_SIZE = 50_304  # GPT-2's, padded
BUDGET_TOLERANCE = 0.01


class Unplannable(UserError):
    """The spec asks for something that can't be trained."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(reason.explain(detail))
        self.reason = reason


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]


def assumed_data(spec: Spec) -> tuple[int, float | None]:
    """The vocabulary and the unique tokens, as far as the spec alone tells."""
    if spec.data.built_in and spec.trainer.command is None:
        vocab_size = spec.model.vocab_size or BUILT_IN_VOCAB_SIZE
        return vocab_size, min(spec.data.unique_tokens or math.inf, BUILT_IN_TOKENS)
    return spec.model.vocab_size or ASSUMED_VOCAB_SIZE, spec.data.unique_tokens


@dataclass(frozen=True)
class Sizer:
    """The runs that one sweep's trainer and data allow."""

    experiment: str
    vocab_size: int
    unique_tokens: float | None
    max_epochs: float
    token_step: int
    own_trainer: bool  # it builds its own models, so a shape is only a suggestion
    recipe: Recipe
    shape_version: int
    sizes: tuple[float, ...] | None
    bigram_loss: float | None = None

    @classmethod
    def of(cls, spec: Spec, data: DataFacts | None, shape_version: int = SHAPE_VERSION) -> Self:
        own_trainer = spec.trainer.command is not None
        vocab_size, unique_tokens = (data.vocab_size, data.unique_tokens) if data else assumed_data(spec)
        return cls(
            experiment=digest(spec.result_settings()),
            vocab_size=vocab_size,
            unique_tokens=unique_tokens,
            max_epochs=spec.data.max_epochs,
            token_step=1 if own_trainer else spec.context_length,
            own_trainer=own_trainer,
            recipe=spec.trainer.recipe,
            shape_version=shape_version,
            sizes=spec.trainer.sizes,
            bigram_loss=data.bigram_loss if data else None,
        )

    @classmethod
    def of_sweep(cls, spec: Spec, status: Status) -> Self:
        """With the data that the sweep found and the shapes that it pinned."""
        return cls.of(
            spec, status.data, (status.pinned.shape_version or 1) if status.pinned else SHAPE_VERSION
        )

    @property
    def max_tokens(self) -> float:
        return self.max_epochs * (self.unique_tokens or math.inf)

    def shape(self, params: float) -> Shape:
        return shape_near(params, self.vocab_size, self.recipe, self.shape_version)

    def run(self, budget: float, params: float, seed: int = 0) -> RunRow | None:
        """The run nearest to that size, or None if no whole number of sequences meets the budget."""
        shape = None if self.own_trainer else self.shape(params)
        size = shape.params(self.vocab_size) if shape else max(1, round(params))
        tokens = round(budget / (6 * size) / self.token_step) * self.token_step
        if self.max_tokens < tokens < self.max_tokens + self.token_step:
            tokens -= self.token_step
        flops = 6.0 * size * tokens
        if abs(flops / budget - 1) > BUDGET_TOLERANCE:
            return None
        identity = digest([self.experiment, size, tokens, seed, shape and shape.to_dict()])
        name = f"c{format_flops(budget)}-n{format_count(size)}-{identity[:8]}".lower().replace(".", "p")
        return RunRow(
            name=name, budget=budget, flops=flops, params=size, tokens=tokens, seed=seed, shape=shape
        )

    def feeds(self, run: RunRow) -> bool:
        return run.tokens <= self.max_tokens

    def nearest(self, budget: float, params: float, seed: int = 0) -> RunRow | None:
        """The run nearest to that size that the trainer can build and the data can feed."""
        least = max(params, budget / (6 * self.max_tokens))
        sizes = self.sizes or [least * 1.03**step for step in range(24)]
        runs = (
            self.run(budget, size, seed) for size in sorted(sizes, key=lambda size: distance(size, params))
        )
        return next((run for run in runs if run and self.feeds(run)), None)


def distance(size: float, other: float) -> float:
    return abs(math.log(size / other))
