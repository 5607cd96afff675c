"""How well small runs forecast large ones, beside the standard Chinchilla fit.

usage: python -m benchmarks.forecasts [FOLDER]

FOLDER holds tables of real runs, named SOURCE_ANYTHING.csv. Both fits see a table's runs of at most
1/reach of its largest FLOPs and predict those of at least a third of it. Sources count equally.
Without a folder, only the simulated laws are scored.
"""

import itertools
import math
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.tables import read_unscreened
from scalingsweep.laws.analysis import analyse
from scalingsweep.laws.answer import Question
from scalingsweep.laws.constants import SHIPPED
from scalingsweep.laws.forecaster import fit_surface
from scalingsweep.laws.isoflop import find_valleys
from scalingsweep.laws.measurement import Measurement
from scalingsweep.laws.parametric import fit_parametric
from scalingsweep.laws.prediction import predict
from scalingsweep.laws.published import PUBLISHED
from scalingsweep.laws.regression import Array
from scalingsweep.laws.sample import Sample
from scalingsweep.laws.screening import screen
from scalingsweep.laws.surface import Surface

REACHES = (10, 30, 100)
CANDIDATES = [
    replace(SHIPPED, flops_power=power, gap=gap, alpha=alpha, alpha_width=width, gamma=gamma)
    for power, gap, alpha, width, gamma in itertools.product(
        (0.25, 0.75), (0.01, 0.04), (0.12, 0.15, 0.19), (0.2, 0.6, 10), (0.4, 0.7)
    )
]
SIMULATED: dict[str, Callable[[float, float], float]] = {
    "hoffmann": PUBLISHED["hoffmann"].loss,
    "epoch": PUBLISHED["epoch"].loss,
    "coupled": lambda params, tokens: 1.6 + 1.2 * ((8e7 / params) ** 0.7 + (1.6e9 / tokens) ** 0.7) ** 0.45,
    "steep": lambda params, tokens: 2 + 0.6 * (1e8 / params) ** 0.5 + 0.6 * (2e9 / tokens) ** 0.5,
    "no floor": lambda params, tokens: ((8.8e13 / params) ** 0.8 + 5.4e13 / tokens) ** 0.095,
}


@dataclass(frozen=True)
class Split:
    name: str
    seen: list[Measurement]
    targets: list[Measurement]

    def error(self, surface: Surface) -> float:
        return float(
            np.mean([abs(surface.loss(run.params, run.tokens) / run.loss - 1) for run in self.targets])
        )

    def standard_error(self) -> float:
        law = fit_parametric(Sample.of(self.seen))
        return self.error(Surface.of_parametric(law)) if law else math.nan

    def score(self) -> list[float]:
        """Our error, the standard fit's, the share of truths in our intervals, and their half-width."""
        laws = analyse(screen(self.seen), Question()).laws
        truth = np.array([run.loss for run in self.targets])
        expected = [predict(laws, run.params, run.tokens) for run in self.targets]
        loss, low, high = np.array([(each.loss, *each.loss_interval) for each in expected]).T
        held, width = (low <= truth) & (truth <= high), (high - low) / 2 / truth
        return [np.abs(loss / truth - 1).mean(), self.standard_error(), held.mean(), width.mean()]


def split(tables: dict[str, list[Measurement]], reach: float) -> list[Split]:
    splits = []
    for name, runs in tables.items():
        flops = Sample.of(runs).budget
        seen = list(itertools.compress(runs, flops <= 1.02 * flops.max() / reach))
        if len(seen) >= 7:
            splits.append(Split(name, seen, list(itertools.compress(runs, flops >= flops.max() / 3))))
    return splits


def by_source(splits: list[Split], measure: Callable[[Split], Iterable[float]]) -> dict[str, Array]:
    rows = defaultdict(list)
    for each in splits:
        rows[each.name.split("_")[0]].append(list(measure(each)))
    return {source: 100 * np.mean(figures, axis=0) for source, figures in rows.items()}


def show(title: str, columns: Iterable[str], rows: dict[str, Array]) -> None:
    print(f"\n{title:26}", *(f"{column:>11}" for column in columns))
    for name, figures in rows.items():
        print(f"  {name:24}", *(f"{figure:11.2f}" for figure in figures))


def with_mean(rows: dict[str, Array]) -> dict[str, Array]:
    return {**rows, "mean": np.mean(list(rows.values()), axis=0)}


def leave_each_source_out(splits: list[Split]) -> dict[str, Array]:
    """Each source is scored with the candidate constants that suit the other sources best."""

    def errors(each: Split) -> list[float]:
        sample = Sample.of(each.seen)
        return [
            each.standard_error(),
            *(each.error(fit_surface(sample, constants).surface) for constants in CANDIDATES),
        ]

    table = by_source(splits, errors)
    total = np.sum(list(table.values()), axis=0)
    return {source: row[[1 + (total - row)[1:].argmin(), 0]] for source, row in table.items()}


def size_regrets(tables: dict[str, list[Measurement]]) -> dict[str, Array]:
    """How far the size recommended from the small budgets is above the best run at the top one, in 0.01s."""
    regrets = {}
    for name, runs in tables.items():
        valleys = [valley for valley in find_valleys(Sample.of(runs), None) if valley.has_bottom]
        if len(valleys) < 6:
            continue
        top, row = valleys[-1], []
        for reach in REACHES:
            seen = [run for run in runs if 6 * run.params * run.tokens <= 1.02 * top.flops / reach]
            size = math.log(analyse(screen(seen), Question([top.flops])).forecasts[0].params)
            inside = top.params[0] <= size <= top.params[-1]
            loss = np.exp(np.interp(size, top.params, top.loss)) if inside else math.inf
            row.append(100 * (loss - np.exp(top.loss.min())))
        regrets[name] = np.array(row)
    return regrets


def simulate(law: Callable[[float, float], float], noise: float, seed: int) -> Split:
    """Four budgets of five sizes; the target is the best run at ten times the top budget."""
    random = np.random.default_rng(seed)

    def run(flops: float, oversize: float, noise: float) -> Measurement:
        params = math.sqrt(flops / 120) * oversize
        return Measurement(
            params, flops / 6 / params, law(params, flops / 6 / params) * random.lognormal(0, noise)
        )

    seen = [run(flops, size, noise) for flops in (1e18, 3e18, 1e19, 3e19) for size in (0.25, 0.5, 1, 2, 4)]
    best = min((run(3e20, size, 0) for size in np.geomspace(0.1, 10, 50)), key=lambda run: run.loss)
    return Split("simulated", seen, [best])


def main(folder: str | None = None) -> None:
    columns = ("error", "standard", "held", "half-width")
    for noise, draws in (0, 1), (0.003, 20):
        scores = {
            name: [simulate(law, noise, seed).score() for seed in range(draws)]
            for name, law in SIMULATED.items()
        }
        rows = {
            name: 100 * np.append(np.nanmean(each, axis=0), np.max(each, axis=0)[0])
            for name, each in scores.items()
        }
        show(f"Simulated, {noise:.1%} noise (%)", (*columns, "worst error"), rows)
    if folder is None:
        return
    tables = {path.stem: read_unscreened(path) for path in sorted(Path(folder).glob("*.csv"))}
    tables = {name: runs for name, runs in tables.items() if not any(run.unique_tokens for run in runs)}
    for reach in REACHES:
        show(f"Reach {reach} (%)", columns, with_mean(by_source(split(tables, reach), Split.score)))
    show("Source left out (%)", columns[:2], with_mean(leave_each_source_out(split(tables, 10))))
    show("Loss lost to size (0.01s)", (f"reach {reach}" for reach in REACHES), size_regrets(tables))


if __name__ == "__main__":
    main(*sys.argv[1:])
