"""A run, as the screening and the laws see it. This module loads no NumPy."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from statistics import fmean
from typing import NamedTuple

from scalingsweep.api.units import format_count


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

    @property
    def has_loss(self) -> bool:
        return 1e-9 < self.loss < 1e9

    @property
    def fresh_tokens(self) -> float:
        return min(self.tokens, self.unique_tokens or math.inf)

    def __str__(self) -> str:
        return f"{format_count(self.params)} params on {format_count(self.tokens)} tokens"


class Label(NamedTuple):
    """Something that is said of every run, and that may tell experiments apart."""

    column: str
    word: str = ""
    """If set, the label is whether the column has this word, as `moe` in a run's name."""
    names_experiment: bool = False
    """Whether its name is one such as `dataset`, so that less evidence will do."""
    is_numeric: bool = False


@dataclass(frozen=True)
class Measurement:
    """A loss that was measured, which may or may not prove to be a finished run of the one experiment."""

    point: Point
    place: str
    """Where it came from, such as `line 7`."""
    name: str = ""
    """Of its run or its model."""
    is_named: bool = False
    """Whether `name` is sure to be its run's."""
    step: float | None = None
    """How far into its run it was taken."""
    tuned: tuple[str, ...] = ()
    """The settings that are searched over, such as the learning rate."""
    labels: Mapping[Label, str] = field(default_factory=dict)


class Omitted(NamedTuple):
    """A row that is no finished run."""

    place: str
    why: str


class Checkpoints(StrEnum):
    """Which to fit, of the rows that one model has at several lengths."""

    LAST = "last"
    ALL = "all"


def merge_duplicates(points: Iterable[Point]) -> tuple[list[Point], list[str]]:
    """One point for each size, length and corpus, in a fixed order, and notes on what was merged."""
    groups = defaultdict(list)
    for point in points:
        groups[point.params, point.tokens, point.fresh_tokens].append(point)
    merged: list[Point] = []
    averaged = dropped = 0
    for _, group in sorted(groups.items()):
        if len(group) == 1:
            merged += group
            continue
        group.sort(key=lambda point: (point.loss, repr(point)))
        # Rows that share a seed and a setting differ in something that the table does not show.
        settings: dict[str, dict[int | None, Point]] = defaultdict(dict)
        for point in group:
            settings[point.setting].setdefault(point.seed, point)
        seeds = min(settings.values(), key=lambda seeds: fmean(point.loss for point in seeds.values()))
        merged.append(_average(list(seeds.values())))
        averaged += len(seeds) > 1
        dropped += len(group) - len(seeds)
    notes = []
    if averaged:
        notes.append(f"Runs that differ only in seed are averaged ({averaged} of {len(merged)} points).")
    if dropped:
        notes.append(f"Of runs with one size and length, the lowest loss is taken ({dropped} set aside).")
    return merged, notes


def _average(seeds: list[Point]) -> Point:
    if len(seeds) == 1:
        return seeds[0]
    accuracies = [point.accuracy for point in seeds if point.accuracy is not None]
    matches = [point.exact_match for point in seeds if point.exact_match is not None]
    return replace(
        seeds[0],
        loss=fmean(point.loss for point in seeds),
        seed=None,
        accuracy=fmean(accuracies) if accuracies else None,
        exact_match=fmean(matches) if matches else None,
    )
