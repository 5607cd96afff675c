"""Where a surface is lowest: for a budget, for a corpus, and once serving is counted. Plain Python."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from scalingsweep.api.flops import FORWARD_FLOPS, params_for, tokens_for, training_flops
from scalingsweep.api.plans import Interval, Overtraining, Shortage, WayOut
from scalingsweep.laws.surface import Surface

NEAR_BEST = 0.01  # nats: a difference in loss that few would pay for

_SEARCH = 1e6  # no search looks further than this factor from where it starts
_GOLDEN = (math.sqrt(5) - 1) / 2


@dataclass(frozen=True)
class DataLimit:
    unique_tokens: float
    max_epochs: float

    @property
    def most_tokens(self) -> float:
        return self.unique_tokens * self.max_epochs


def allocate(surface: Surface, flops: float, corpus: DataLimit | None = None) -> tuple[float, float]:
    """The params and tokens of the lowest loss. On a corpus far too small, they use less than `flops`."""
    params = surface.best_params(flops)
    tokens = tokens_for(flops, params)
    if corpus is None or tokens <= min(corpus.unique_tokens, corpus.most_tokens):
        return params, tokens
    if surface.gamma is not None:
        tokens = _lowest(
            lambda tokens: surface.loss(params_for(flops, tokens), tokens, corpus.unique_tokens),
            min(corpus.unique_tokens, corpus.most_tokens),
            corpus.most_tokens,
        )
    return fit_corpus(surface, flops, tokens, corpus)


def fit_corpus(surface: Surface, flops: float, tokens: float, corpus: DataLimit) -> tuple[float, float]:
    """Keeps a run within the epochs, and its size within what the corpus can teach."""
    if tokens >= corpus.most_tokens * (1 - 1e-9):
        tokens = corpus.most_tokens
    if surface.gamma is None:
        return surface.suited_params(tokens), tokens
    # By five decay lengths, excess params have given 99% of all that they ever will.
    useful = surface.suited_params(corpus.unique_tokens) * (1 + 5 * surface.repetition.params_decay)
    return min(params_for(flops, tokens), max(useful, surface.suited_params(tokens))), tokens


def near_best_sizes(surface: Surface, params: float, tokens: float, corpus: DataLimit | None) -> Interval:
    """The sizes that, on the same FLOPs, come within `NEAR_BEST` of this run."""
    unique = corpus.unique_tokens if corpus else None
    limit = surface.loss(params, tokens, unique) + NEAR_BEST

    def is_near(size: float) -> bool:
        length = params * tokens / size
        return (
            length <= (corpus.most_tokens if corpus else math.inf)
            and surface.loss(size, length, unique) <= limit
        )

    return _last_true(is_near, params, params / _SEARCH), _last_true(is_near, params, params * _SEARCH)


def ways_out(
    surface: Surface, corpus: DataLimit, wanted: tuple[float, float], repeating: tuple[float, float]
) -> Shortage:
    """`wanted` is the run that plenty of data would allow, and `repeating` the best one on the corpus."""

    def way(params: float, tokens: float, unique: float) -> WayOut:
        loss = surface.loss(params, tokens, unique)
        flops = training_flops(params, tokens)
        return WayOut(
            flops=flops, params=params, tokens=tokens, unique_tokens=unique, epochs=tokens / unique, loss=loss
        )

    params, tokens = wanted
    more_data = way(params, tokens, tokens)
    once = min(corpus.unique_tokens, corpus.most_tokens)
    smaller = params * surface.suited_params(once) / surface.suited_params(tokens)

    def is_enough(unique: float) -> bool:
        run = allocate(surface, more_data.flops, DataLimit(unique, corpus.max_epochs))
        return surface.loss(*run, unique) <= more_data.loss + NEAR_BEST

    return Shortage(
        smaller_model=way(smaller, once, corpus.unique_tokens),
        repeating=way(*repeating, corpus.unique_tokens),
        more_data=more_data,
        enough_tokens=_last_true(
            is_enough, tokens / min(corpus.max_epochs, 1), corpus.unique_tokens, steps=20
        ),
    )


def overtrain(
    surface: Surface, params: float, tokens: float, inference_tokens: float, corpus: DataLimit | None = None
) -> Overtraining:
    """The cheapest way to the loss of the given run, at 6N FLOPs a token trained and 2N a token served."""
    unique = corpus.unique_tokens if corpus else None
    loss = surface.loss(params, tokens, unique)

    def size_for(length: float) -> float:
        return _last_true(
            lambda size: surface.loss(size, length, unique) <= loss, params * 1e3, params / _SEARCH
        )

    def total(size: float, length: float) -> float:
        return training_flops(size, length) + FORWARD_FLOPS * size * inference_tokens

    most = max(corpus.most_tokens, tokens) if corpus else tokens * _SEARCH
    # A run that is over-trained already may do better on fewer tokens, down to the compute-optimal run's.
    flops = training_flops(params, tokens)
    flops = _last_true(lambda flops: surface.best_loss(flops) <= loss, flops, flops / _SEARCH)
    least = min(tokens, allocate(surface, flops)[1])
    length = _lowest(lambda length: total(size_for(length), length), least, most)
    size, length = min((params, tokens), (size_for(length), length), key=lambda run: total(*run))
    return Overtraining(
        inference_tokens=inference_tokens,
        flops=training_flops(size, length),
        params=size,
        tokens=length,
        loss=surface.loss(size, length, unique),
        total_flops=total(size, length),
        baseline_params=params,
        baseline_tokens=tokens,
        saving=1 - total(size, length) / total(params, tokens),
    )


def _lowest(cost: Callable[[float], float], low: float, high: float) -> float:
    """Golden-section search over logs, written out so that `plan` need not load SciPy."""
    left, right = low * (high / low) ** (1 - _GOLDEN), low * (high / low) ** _GOLDEN
    at_left, at_right = cost(left), cost(right)
    while high > low * (1 + 1e-10):
        if at_left <= at_right:
            high, right, at_right = right, left, at_left
            left = low * (high / low) ** (1 - _GOLDEN)
            at_left = cost(left)
        else:
            low, left, at_left = left, right, at_right
            right = low * (high / low) ** _GOLDEN
            at_right = cost(right)
    return float(low)


def _last_true(holds: Callable[[float], bool], start: float, end: float, steps: int = 45) -> float:
    """Bisection over logs, from `start`, where it holds, towards `end`."""
    if holds(end):
        return end
    for _ in range(steps):
        middle = math.sqrt(start * end)
        start, end = (middle, end) if holds(middle) else (start, middle)
    return start
