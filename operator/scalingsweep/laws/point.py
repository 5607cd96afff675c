"""A run as Python's callers give it and get it back. Inside, every run is a `Measurement`."""

from dataclasses import dataclass
from typing import Self

from scalingsweep.laws.measurement import ACCURACY, EXACT_MATCH, Measurement


@dataclass(frozen=True)
class Point:
    """One run. A loss that is NaN or infinite means that it diverged."""

    params: float
    tokens: float
    loss: float
    flops: float | None = None
    """The IsoFLOP budget that it belongs to, where known."""
    unique_tokens: float | None = None
    """The size of its corpus, which may be more than it used."""
    seed: int | None = None
    accuracy: float | None = None
    exact_match: float | None = None
    setting: str = ""
    """Whatever else sets it apart from runs of its size and length, such as the learning rate."""

    @classmethod
    def of(cls, run: Measurement) -> Self:
        return cls(
            run.params,
            run.tokens,
            run.loss,
            run.isoflop_budget,
            run.unique_tokens,
            run.seed,
            run.metrics.get(ACCURACY),
            run.metrics.get(EXACT_MATCH),
            run.setting,
        )

    def __str__(self) -> str:
        return str(Measurement(self.params, self.tokens, self.loss))
