"""Runs as arrays, and the change between their centred logs and real units."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from scalingsweep.api.flops import training_flops
from scalingsweep.laws.measurement import Measurement
from scalingsweep.laws.regression import LOG_GAMMA, Array, Logs
from scalingsweep.laws.surface import Surface


@dataclass(frozen=True)
class Sample:
    params: Array
    tokens: Array
    loss: Array
    fresh_tokens: Array
    budget: Array
    """The stated IsoFLOP budget, or else 6ND."""

    @classmethod
    def of(cls, runs: Sequence[Measurement]) -> Self:
        rows = [(run.params, run.tokens, run.loss, run.fresh_tokens, run.nominal_flops) for run in runs]
        return cls(*np.array(rows, dtype=float).reshape(-1, 5).T)

    def __len__(self) -> int:
        return len(self.loss)

    def __getitem__(self, chosen: NDArray[Any]) -> Self:
        return type(self)(*(getattr(self, field.name)[chosen] for field in fields(self)))

    @cached_property
    def flops(self) -> Array:
        return training_flops(self.params, self.tokens)

    @property
    def epochs(self) -> Array:
        return self.tokens / self.fresh_tokens

    @cached_property
    def _origin(self) -> tuple[float, float, float]:
        return float(self.flops.max()), float(np.exp(np.log(self.params).mean())), float(self.loss.min())

    @cached_property
    def logs(self) -> Logs:
        return Logs(*self.centre(self.params, self.tokens), np.log(self.loss / self._origin[2]))

    def centre(self, params: Array, tokens: Array) -> tuple[Array, Array]:
        """The FLOPs and params of any runs, on the scale of `logs`."""
        return np.log(training_flops(params, tokens) / self._origin[0]), np.log(params / self._origin[1])

    def surface(self, coefficients: Array) -> Surface:
        """What coefficients fitted to `logs` mean in real units."""
        flops, params, loss = self._origin
        floor, rest, alpha, size, odds = np.exp(coefficients[:LOG_GAMMA]).tolist()
        gamma = float(np.exp(coefficients[LOG_GAMMA]))
        return Surface(floor * loss, rest * loss, alpha, flops, size * params, odds / (1 + odds), gamma)


def count_distinct(values: Array, ratio: float = 1.05) -> int:
    """Values within `ratio` of one that was counted are the same value, rounded another way."""
    count, last = 0, 0.0
    for value in np.unique(values).tolist():
        if value > last * ratio:
            count, last = count + 1, value
    return count
