"""Does the loss depend on something beyond size and length? Linear models of ln(loss), assuming no law."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scalingsweep.laws.measurement import Measurement
from scalingsweep.laws.regression import Array
from scalingsweep.laws.sample import count_distinct
from scalingsweep.laws.surface import PUBLISHED_REPETITION, worth

_LEAST_SPARE = 4  # degrees of freedom that a surface leaves for judging the noise
_USEFUL_EPOCHS = 16  # beyond these, more of them hardly lower the loss
_LEAST_NOISE = 0.0005  # losses are often rounded to three digits


class Effect(NamedTuple):
    """What some further terms add to a model of the loss."""

    shifts: Array
    """Of each run's ln(loss), by those terms."""
    explained: float
    """The share that they explain of the squares that were left without them."""
    noise: float
    """The standard deviation of what is still left."""
    terms: int
    spare: int

    @property
    def size(self) -> float:
        return float(np.ptp(self.shifts))

    @property
    def chance(self) -> float:
        """That noise alone would explain as much, by an F test."""
        from scipy.special import betainc  # slow to load, and most tables never need it

        return float(betainc(self.spare / 2, self.terms / 2, 1 - self.explained))


def beyond_surface(runs: Sequence[Measurement], terms: Array) -> Effect | None:
    """Against a smooth surface over ln N and ln D. `terms` is [run, term]. None if the runs can't tell."""
    if not runs:
        return None
    decay = PUBLISHED_REPETITION.tokens_decay
    logs = np.log([(run.params, worth(run.tokens, run.fresh_tokens, decay)) for run in runs])
    params, tokens = (logs - logs.mean(axis=0)).T
    # A curve through every size would hide whatever sets some sizes apart.
    most_in_size = max(2, count_distinct(np.exp(params)) - 4)
    for degree in 4, 3, 2, 1:
        powers = [(i, j) for i in range(min(degree, most_in_size) + 1) for j in range(degree + 1 - i)]
        surface = np.stack([params**i * tokens**j for i, j in powers], axis=1)
        rank = _rank(surface)
        if len(runs) - rank - terms.shape[1] >= (rank if degree > 2 else _LEAST_SPARE if degree > 1 else 1):
            both = np.column_stack([_log_losses(runs), terms])
            return _effect(both - surface @ np.linalg.lstsq(surface, both, rcond=1e-6)[0], terms, rank)
    return None


def beyond_twins(runs: Sequence[Measurement], terms: Array) -> Effect | None:
    """Against other runs of the same size and length, which needs no surface."""
    cells = np.unique([run.cell for run in runs], axis=0, return_inverse=True)[1]
    cells, both = cells.ravel(), np.column_stack([_log_losses(runs), terms])
    means = np.stack([np.bincount(cells, column) for column in both.T], axis=1) / np.bincount(cells)[:, None]
    return _effect(both - means[cells], terms, len(means))


def falls_with_epochs(runs: Sequence[Measurement]) -> bool:
    """At one count of tokens, more epochs can only raise the loss, unless the count is that of one epoch."""
    finite = [run for run in runs if run.has_loss and run.tokens <= _USEFUL_EPOCHS * run.fresh_tokens]
    epochs = np.log([run.tokens / run.fresh_tokens for run in finite])
    effect = beyond_surface([replace(run, unique_tokens=None) for run in finite], epochs[:, None])
    return bool(
        effect and effect.shifts[epochs.argmax()] < -0.02 and effect.explained > 0.2 and effect.chance < 1e-3
    )


def _effect(left: Array, terms: Array, used: int) -> Effect | None:
    """`left` is what the first model leaves of ln(loss), and then of each term."""
    losses, free = left[:, 0], left[:, 1:]
    # A term that the first model all but reproduces says nothing more.
    free = free * (np.linalg.norm(free, axis=0) > 1e-3 * np.linalg.norm(terms, axis=0))
    slopes, _, rank, _ = np.linalg.lstsq(free, losses, rcond=1e-6)
    spare = len(losses) - used - int(rank)
    if rank < 1 or spare < 1:
        return None
    gained = float(np.sum((free @ slopes) ** 2))
    squares = max(float(losses @ losses) - gained, spare * _LEAST_NOISE**2)
    return Effect(terms @ slopes, gained / (gained + squares), math.sqrt(squares / spare), int(rank), spare)


def _rank(terms: Array) -> int:
    return int(np.linalg.matrix_rank(terms, rtol=1e-6))


def _log_losses(runs: Sequence[Measurement]) -> Array:
    return np.log([run.loss for run in runs])
