"""A trial: what to train. It says nothing of Jobs, attempts or results."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from scalingsweep.api.digest import digest
from scalingsweep.api.flops import training_flops
from scalingsweep.api.recipe import Recipe
from scalingsweep.api.shape import Shape
from scalingsweep.api.units import format_count, format_flops
from scalingsweep.api.variant import Variant


@dataclass(frozen=True)
class Trial:
    variant: Variant
    budget: float  # the FLOPs that it is sized for. Trials that share one form an IsoFLOP curve
    params: int
    tokens: int
    seed: int
    shape: Shape | None  # a user's own trainer builds its own models

    @property
    def settings(self) -> Recipe:
        """The hyperparameters that the trainer is told."""
        return self.variant.trainer.recipe

    @property
    def flops(self) -> float:
        return training_flops(self.params, self.tokens)

    @cached_property
    def name(self) -> str:
        """Follows from everything that decides the result. Stored sweeps know their runs by it."""
        shape = self.shape and self.shape.to_dict()
        identity = digest([self.variant.digest, self.params, self.tokens, self.seed, shape])
        name = f"c{format_flops(self.budget)}-n{format_count(self.params)}-{identity[:8]}"
        return name.lower().replace(".", "p")


class Proposal(NamedTuple):
    """A trial that a design asks for."""

    trial: Trial
    why: str | None = None  # for the user; a grid's first trials need no reason
