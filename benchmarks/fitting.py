"""How fast the laws are fitted, beside PyPI's `chinchilla` where it is installed.

usage: python -m benchmarks.fitting [TABLE]      (default: 240 simulated runs)
"""

import functools
import importlib.util
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.tables import read_unscreened
from scalingsweep.laws.analysis import analyse, fit_quickly
from scalingsweep.laws.answer import Question
from scalingsweep.laws.measurement import Measurement
from scalingsweep.laws.parametric import fit_parametric
from scalingsweep.laws.published import PUBLISHED
from scalingsweep.laws.regression import HUBER_DELTA, huber
from scalingsweep.laws.sample import Sample
from scalingsweep.laws.screening import screen


def fit_everything(runs: list[Measurement]) -> object:
    return analyse(screen(runs), Question([1e23]))


def fit_surface_only(runs: list[Measurement]) -> object:
    return fit_quickly(screen(runs))


def simulate(count: int) -> list[Measurement]:
    """Ten budgets, sizes within 8 times of the best, and 1% noise."""
    law, random = PUBLISHED["epoch"], np.random.default_rng(0)
    points = []
    for flops in random.choice(np.geomspace(1e18, 1e21, 10), count).tolist():
        params = law.best_params(flops) * 8 ** random.uniform(-1, 1)
        tokens = flops / 6 / params
        points.append(
            Measurement(params, tokens, law.loss(params, tokens) * random.lognormal(0, 0.01), flops)
        )
    return points


def cpu_seconds(work: Callable[[], object], repeats: int = 5) -> float:
    """The median, with child processes counted."""

    def clock() -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    spent = []
    for _ in range(repeats):
        start = clock()
        work()
        spent.append(clock() - start)
    return float(np.median(spent))


def fit_peer(sample: Sample) -> tuple[float, float]:
    """Its CPU seconds and objective, from the grid of starts in its README and with the same loss."""
    import chinchilla
    from chinchilla._metrics import log_huber

    grid = {"E": (1, 2), "a": (1, 10), "b": (1, 10), "alpha": (0.1, 0.7), "beta": (0.1, 0.7)}
    with tempfile.TemporaryDirectory() as folder:
        table = np.column_stack([sample.flops, sample.params, sample.tokens, sample.loss])
        np.savetxt(Path(folder, "df.csv"), table, delimiter=",", header="C,N,D,loss", comments="")
        peer = chinchilla.Chinchilla(
            folder,
            param_grid={name: np.linspace(*ends, 5) for name, ends in grid.items()},
            loss_fn=functools.partial(log_huber, delta=HUBER_DELTA),
            log_level=40,
        )
        seconds = cpu_seconds(lambda: peer.fit(parallel=False), repeats=1)
    fitted = peer.E + peer.A / sample.params**peer.alpha + peer.B / sample.tokens**peer.beta
    return seconds, float(huber(np.log(fitted / sample.loss)).sum())


def command_seconds(*arguments: str) -> float:
    return cpu_seconds(lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True))


def main(table: str | None = None) -> None:
    points = read_unscreened(table) if table else simulate(240)
    law = fit_parametric(Sample.of(points))
    assert law is not None
    ours = cpu_seconds(lambda: fit_parametric(Sample.of(points)), repeats=21)
    print(f"One fit of L(N, D) to {len(points)} runs")
    print(f"  scalingsweep {ours:10.4f} s   objective {law.objective:.7e}")
    if importlib.util.find_spec("chinchilla"):
        theirs, objective = fit_peer(Sample.of(points))
        print(f"  chinchilla   {theirs:10.4f} s   objective {objective:.7e}   {theirs / ours:,.0f}x")
    else:
        print("  chinchilla   not installed")
    print(f"All laws, with intervals and a forecast: {cpu_seconds(lambda: fit_everything(points)):.3f} s")

    print("Simulated runs   all laws   forecast surface alone")
    for count in 20, 240, 1_000, 3_000, 10_000:
        runs = simulate(count)
        whole = cpu_seconds(functools.partial(fit_everything, runs), repeats=3)
        print(
            f"  {count:12,} {whole:8.3f} s {cpu_seconds(functools.partial(fit_surface_only, runs), 3):8.3f} s"
        )

    command = ("-c", "from scalingsweep.cli.main import main; main()")
    print("Whole commands, start-up included")
    print(f"  importing typer and pydantic {command_seconds('-c', 'import typer, pydantic.main'):.2f} s")
    print(f"  plan                         {command_seconds(*command, 'plan', '--flops=1e21'):.2f} s")
    if table:
        seconds = command_seconds(*command, "fit", table, "--flops=1e23")
        print(f"  fit                          {seconds:.2f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
