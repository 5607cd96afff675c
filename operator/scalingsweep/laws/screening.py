"""Which measurements may be fitted together, and why each of the others is left out.

`screen` keeps the finished runs, and stops unless they are one experiment. `points_to_fit` then drops those
that diverged and merges those of one size and length. Neither knows where the measurements came from.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from scalingsweep.laws.checkpoints import find_checkpoints
from scalingsweep.laws.runs import Checkpoints, Measurement, Omitted, Point, merge_duplicates
from scalingsweep.laws.sample import Sample
from scalingsweep.laws.support import find_diverged

_MOST_LISTED = 5


class Screened(NamedTuple):
    runs: list[Measurement]
    """Finished, and of one experiment. Some may have diverged."""
    left_out: list[Omitted]


def screen(measurements: Sequence[Measurement], checkpoints: Checkpoints | None = None) -> Screened:
    """Raises `UserError`, naming the option that settles it, where the measurements leave a doubt."""
    earlier = find_checkpoints(measurements, checkpoints)
    runs = [run for run in measurements if run.place not in earlier]
    if any(run.labels for run in runs):
        from scalingsweep.laws.pooling import check_one_experiment  # a plain table has no labels

        _, diverged = _split_diverged(run.point for run in runs)
        check_one_experiment([run for run in runs if run.point.has_loss], set(diverged))
    why = "it is a checkpoint before the end of its run"
    return Screened(runs, [Omitted(run.place, why) for run in measurements if run.place in earlier])


def points_to_fit(points: Iterable[Point]) -> tuple[list[Point], list[Point], list[str]]:
    """One point for each size and length, the runs that diverged, and notes on both."""
    # Before seeds are averaged, so that one which blew up does not spoil the others.
    sound, diverged = _split_diverged(points)
    runs, notes = merge_duplicates(sound)
    if diverged:
        listed = _list([f"{run} (loss {run.loss:.3g})" for run in diverged], "; ")
        notes.append(f"Left out as diverged: {listed}.")
    return runs, diverged, notes


def describe_left_out(left_out: Iterable[Omitted]) -> list[str]:
    """A note for each reason."""
    places: dict[str, list[str]] = {}
    for row in left_out:
        places.setdefault(row.why, []).append(row.place)
    return [f"Left out where {why}: {_list(rows, ', ')}." for why, rows in places.items()]


def _split_diverged(points: Iterable[Point]) -> tuple[list[Point], list[Point]]:
    ordered = sorted(points, key=lambda run: (run.params, run.tokens, run.fresh_tokens, repr(run.loss)))
    finite = [point for point in ordered if point.has_loss]
    blown_up = set(find_diverged(Sample.of(finite)))
    diverged = [point for point in ordered if not point.has_loss] + [finite[at] for at in sorted(blown_up)]
    return [point for at, point in enumerate(finite) if at not in blown_up], diverged


def _list(items: list[str], separator: str) -> str:
    more = [f"and {len(items) - _MOST_LISTED} more"] if len(items) > _MOST_LISTED else []
    return separator.join([*items[:_MOST_LISTED], *more])
