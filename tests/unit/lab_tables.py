"""One grid of runs as dicts, for tests that save it in other ways and must get the same runs back."""

import csv

from pytest import approx

from tests.unit.simulated_runs import epoch, grid

RUNS = [
    {"params": round(run.params), "tokens": round(run.tokens), "loss": round(run.loss, 4)}
    for run in grid(noise=0.002)
]


def ladder(sizes=(2e7, 6e7, 1.5e8, 4e8, 1e9), multiples=(10, 20, 40, 80)):
    """Each size at several lengths."""
    return [
        {"params": size, "tokens": size * multiple, "loss": epoch(size, size * multiple)}
        for size in sizes
        for multiple in multiples
    ]


def renamed(runs=RUNS, **names):
    return [{names.get(key, key): value for key, value in run.items()} for run in runs]


def with_columns(runs=RUNS, **columns):
    """A column is a constant, or a function of the run's number and the run."""
    return [
        run | {name: cell(number, run) if callable(cell) else cell for name, cell in columns.items()}
        for number, run in enumerate(runs)
    ]


def scaled(runs=RUNS, **factors):
    return [run | {key: run[key] * factor for key, factor in factors.items()} for run in runs]


def save_csv(path, runs):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for run in runs for key in run)))
        writer.writeheader()
        writer.writerows(runs)
    return path


def same_runs(points, runs=RUNS):
    found = sorted((point.params, point.tokens, point.loss) for point in points)
    return found == [approx(each, rel=1e-6) for each in sorted(tuple(run.values())[:3] for run in runs)]
