"""How often `fit` stops at a harmless column, and how often it misses a second experiment.

    python -m benchmarks.screening FOLDER

FOLDER has CSV tables of one experiment each. Each is tried whole, and as random parts of 12 and 24 runs.
"""

import csv
import math
import random
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from scalingsweep.api.base import UserError
from scalingsweep.api.units import format_count
from scalingsweep.tables import read_table

Run = dict[str, Any]
Cell = Callable[[Run, random.Random], object]

DRAWS = 3
GAPS = (0.01, 0.03, 0.1)


def octave(value: float, per: float = 1) -> int:
    return int(math.log2(value) // per)


def flops(run: Run) -> float:
    return 6 * run["params"] * run["tokens"]


def by_size(run: Run, draw: random.Random, choices: str) -> str:
    """The same for every run of a size, and otherwise at random."""
    return random.Random(f"{run['params']} {run['salt']}").choice(choices)


HARMLESS: dict[str, Cell] = {
    "host": lambda run, draw: f"node-{draw.randrange(4)}",
    "cluster": lambda run, draw: by_size(run, draw, "ab"),
    "owner": lambda run, draw: by_size(run, draw, "abcd"),
    "seed": lambda run, draw: draw.randrange(3),
    "run_id": lambda run, draw: f"{draw.getrandbits(32):08x}",
    "Name": lambda run, draw: (
        f"{draw.choice(['calm', 'bold', 'warm'])}-{draw.choice(['sun', 'sea'])}-{draw.random():.6f}"
    ),
    "date": lambda run, draw: f"2026-03-{octave(flops(run) * draw.uniform(1, 4), 2) - 15:02d}",
    "model": lambda run, draw: f"gpt-{format_count(run['params'])}",
    "arch": lambda run, draw: f"gpt-{format_count(run['params'])}",
    "class": lambda run, draw: ["small", "medium", "large"][octave(run["params"], 2) % 3],
    "lr": lambda run, draw: f"{3 / run['params'] ** 0.4:.1g}",
    "mu": lambda run, draw: 2.0 ** -octave(run["params"], 2),
    "gpus": lambda run, draw: 2 ** octave(flops(run) / 1e15, 3),
    "group": lambda run, draw: f"flops-{octave(flops(run))}",
    "multiplier": lambda run, draw: f"{2.0 ** octave(run['tokens'] / run['params'] / 20):g}xC",
    "dataset": lambda run, draw: "web-10BT" if run["tokens"] < 1e10 else "web-350BT",
    "steps": lambda run, draw: round(run["tokens"] / 2**19),
    "step": lambda run, draw: round(run["tokens"] / 2**19),
}
SECOND_EXPERIMENT: dict[str, Callable[[Run, random.Random], bool]] = {
    "at random": lambda run, draw: draw.random() < 0.5,
    "at other sizes": lambda run, draw: by_size(run, draw, "ab") == "b",
}


def samples(folder: Path) -> Iterator[tuple[str, list[Run], random.Random]]:
    for path in sorted(folder.glob("*.csv")):
        with path.open() as file:
            runs = [{name: float(cell) for name, cell in row.items()} for row in csv.DictReader(file)]
        for number in range(DRAWS):
            draw = random.Random(f"{path.name} {number}")
            for count in 12, 24, None:
                some = draw.sample(runs, min(count or len(runs), len(runs)))
                yield str(count or "whole"), [run | {"salt": number} for run in some], draw


def is_taken_whole(runs: list[Run]) -> bool:
    try:
        return len(read_table(runs).runs) == len(runs)
    except UserError:
        return False


def trials(runs: list[Run], draw: random.Random) -> Iterator[tuple[str, list[Run]]]:
    for column, cell in HARMLESS.items():
        yield f"harmless `{column}`", [run | {column: cell(run, draw)} for run in runs]
    for gap in GAPS:
        for column in "dataset", "tag":
            twins = [run | {"loss": run["loss"] * (1 + gap) * draw.lognormvariate(0, 0.002)} for run in runs]
            both = [run | {column: name} for name, part in (("a", runs), ("b", twins)) for run in part]
            yield f"{gap:.0%} apart, at the same runs, in `{column}`", both
            for layout, is_second in SECOND_EXPERIMENT.items():
                seconds = [is_second(run, draw) for run in runs]
                if 3 <= sum(seconds) <= len(runs) - 3:
                    yield (
                        f"{gap:.0%} apart, {layout}, in `{column}`",
                        [
                            run | {column: "ab"[second], "loss": run["loss"] * (1 + gap * second)}
                            for run, second in zip(runs, seconds, strict=True)
                        ],
                    )


def main(folder: str) -> None:
    stops: dict[str, dict[str, list[bool]]] = {}
    for size, runs, draw in samples(Path(folder)):
        for name, table in trials(runs, draw):
            stops.setdefault(name, {}).setdefault(size, []).append(not is_taken_whole(table))
    print("| Stops or drops a row | 12 runs | 24 runs | Whole table |\n| --- | --- | --- | --- |")
    for name, by_count in stops.items():
        shares = (f"{sum(by_count[size])} of {len(by_count[size])}" for size in ("12", "24", "whole"))
        print(f"| {name} | {' | '.join(shares)} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
