"""The bottom of each budget's valley, read from the runs with no law assumed."""

from dataclasses import dataclass

import numpy as np

from scalingsweep.api.laws import Optimum
from scalingsweep.api.units import format_count, format_flops
from scalingsweep.laws.regression import Array
from scalingsweep.laws.sample import Sample
from scalingsweep.laws.surface import Surface

_BUDGET_WIDTH = np.log(1.15)  # runs stop on whole batches, and figures are read by eye
_SAME_SIZE = np.log(1.15)  # between sizes this close, a difference in loss is noise


@dataclass(frozen=True)
class Valley:
    """One budget's runs, by rising size, as natural logs."""

    flops: float
    params: Array
    tokens: Array
    loss: Array

    @property
    def spacing(self) -> float:
        """The step between sizes beside the best run, which is what places the bottom."""
        best = int(self.loss.argmin())
        return float(np.diff(self.params[max(best - 1, 0) : best + 2]).max())

    @property
    def has_bottom(self) -> bool:
        return bool(self.loss.min() < min(self.loss[0], self.loss[-1]) - 1e-9)

    def optimum(self) -> Optimum:
        """By Akima's spline, which is local: a parabola is pulled aside by the far walls."""
        best = int(self.loss.argmin())
        slopes = akima_slopes(self.params, self.loss)
        t = np.linspace(0, 1, 501)[:, None]
        left, right = np.array([best - 1, best]), np.array([best, best + 1])
        width = self.params[right] - self.params[left]
        curve = self.loss[left] + (self.loss[right] - self.loss[left]) * t**2 * (3 - 2 * t)
        curve += width * t * (1 - t) * (slopes[left] * (1 - t) - slopes[right] * t)
        params = (self.params[left] + width * t).flat[curve.argmin()]
        tokens = np.interp(params, self.params, self.tokens)
        return Optimum(
            flops=self.flops, params=np.exp(params), tokens=np.exp(tokens), loss=np.exp(curve.min())
        )

    def name_missing_runs(self) -> str:
        at_top = self.loss[-1] < self.loss[0]
        edge = float(np.exp(self.params[-1 if at_top else 0]))
        nearer, further = (format_count(edge * step ** (1 if at_top else -1)) for step in (2, 4))
        return (
            f"At {format_flops(self.flops)} FLOPs the best run is the {'largest' if at_top else 'smallest'} "
            f"({format_count(edge)} params), so the optimum is unknown. "
            f"Add {nearer} and {further} params there."
        )


def find_valleys(sample: Sample, surface: Surface | None) -> list[Valley]:
    """Budgets with three sizes or more. `surface` moves each loss to the exact budget, on fresh data."""
    valleys = []
    for runs in _group_by_budget(sample):
        flops = float(np.sort(runs.budget)[len(runs) // 2])
        tokens, loss = runs.tokens * flops / runs.budget, runs.loss
        if surface:
            actual = zip(runs.params.tolist(), runs.tokens.tolist(), runs.fresh_tokens.tolist(), strict=True)
            loss = loss / [surface.loss(*run) for run in actual]
            loss *= list(map(surface.loss, runs.params.tolist(), tokens.tolist()))
        order = np.argsort(runs.params, kind="stable")
        logs = np.log([runs.params[order], tokens[order], loss[order]])
        starts = _first_of_each_size(logs[0])
        if len(starts) >= 3:
            valleys.append(
                Valley(flops, *np.add.reduceat(logs, starts, axis=1) / np.diff([*starts, len(runs)]))
            )
    return sorted(valleys, key=lambda valley: valley.flops)


def akima_slopes(x: Array, y: Array) -> Array:
    """As in SciPy's `Akima1DInterpolator`, whose import would make `fit` three quarters slower."""
    secants = np.pad(np.diff(y) / np.diff(x), 1, "reflect", reflect_type="odd")
    secants = np.pad(secants, 1, "reflect", reflect_type="odd")
    bends = np.abs(np.diff(secants)) + 1e-15
    return np.asarray((bends[2:] * secants[1:-2] + bends[:-2] * secants[2:-1]) / (bends[2:] + bends[:-2]))


def _group_by_budget(sample: Sample) -> list[Sample]:
    """The densest clusters first. Runs that only happen to be near each other are no budget."""
    order = np.argsort(sample.budget, kind="stable")
    budgets = np.log(sample.budget[order])
    before, end, after = (np.searchsorted(budgets, budgets + step * _BUDGET_WIDTH) for step in (-1, 1, 2))
    start = np.arange(len(sample))
    counts = end - start
    exact = (budgets[end - 1] - budgets < 0.02) & (start == np.searchsorted(budgets, budgets - 0.02))
    candidates = np.flatnonzero((counts >= 3) & (exact | (counts > (start - before) + (after - end))))
    taken = np.zeros(len(sample), dtype=bool)
    stated: list[Sample] = []
    loose: list[Sample] = []
    for first in candidates[np.argsort(-counts[candidates], kind="stable")]:
        if not (taken[first] or taken[end[first] - 1]):
            taken[first : end[first]] = True
            (stated if exact[first] else loose).append(sample[order[first : end[first]]])
    loose = [runs for runs in loose if len(runs) > len(loose[0]) / 3]
    return stated + loose if sum(map(len, stated + loose)) >= 0.4 * len(sample) else stated


def _first_of_each_size(log_params: Array) -> list[int]:
    starts = [0]
    for index, size in enumerate(log_params.tolist()):
        if size > log_params[starts[-1]] + _SAME_SIZE:
            starts.append(index)
    return starts
