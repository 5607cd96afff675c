"""Simulated sweeps with whole results, in the states that a report must hold for."""

import functools
import itertools
import math
import random
from unittest.mock import patch

from scalingsweep.api.sweep import ScalingSweep
from scalingsweep.laws.measurement import Measurement
from scalingsweep.laws.point import Point
from scalingsweep.local.folder import SweepFolder
from scalingsweep.report.contents import of_table
from scalingsweep.tables import read_table
from tests.simulator import DATA, simulate
from tests.sweeps import manifest


def law(params, tokens):
    return 1 + 20 / params**0.35 + 60 / tokens**0.35


def noisy_trainer(diverges=lambda params, tokens: False, breaks_after=math.inf):
    draw, started = random.Random(0), itertools.count()

    def train(params, tokens):
        if next(started) >= breaks_after:
            return None
        seen = [tokens * (step / 12) ** 2 for step in range(1, 13)]
        curve = [{"tokens": each, "loss": min(law(params, each), math.log(256))} for each in seen]
        if diverges(params, tokens):
            return {"diverged": True, "curve": [*curve[:5], {"tokens": seen[5], "loss": 80.0}]}
        loss = law(params, tokens) * draw.lognormvariate(0, 0.004)
        accuracy = math.exp(-0.37 * loss**1.1)
        return {"loss": loss, "accuracy": accuracy, "exactMatch": accuracy**5, "curve": curve}

    return train


def swept(train=None, stop_after=math.inf, **spec):
    """The sweep and its results, at its end or once that many runs have finished."""
    base = {"budgets": [2e10, 6e10, 2e11, 6e11], "forecast": {"flops": [1e13], "verify": 2e12}}
    resource = manifest("example") | {"spec": base | spec}
    statuses, results = [], {}

    def keep(decision):
        if len(results) < stop_after:
            statuses.append(decision.status)
            results.update(decision.results)

    simulate(resource["spec"], train or noisy_trainer(), on_decision=keep)
    status = statuses[-1].to_dict()
    if "data" in status:  # the simulator's floor is out of sight
        status["data"]["bigramLoss"] = 3.0
    return ScalingSweep.model_validate(resource | {"status": status}), results


SWEEPS = {
    "3-runs": lambda: swept(budgets=[2e10], sizesPerBudget=3, extraSizes=0),
    "20-runs": lambda: swept(noisy_trainer(diverges=lambda n, d: n > 1.2e5 and d < 7e5)),
    "1000-runs": lambda: swept(
        budgets=[2e10 * 1.5**step for step in range(20)],
        sizesPerBudget=10,
        extraSizes=0,
        seeds=list(range(5)),
        parallelism=1000,
        forecast={"flops": [1e14, 1e15, 1e16], "inferenceTokens": 1e10},
    ),
    "failed": lambda: swept(noisy_trainer(breaks_after=8)),
    "nothing-trained": lambda: swept(noisy_trainer(breaks_after=0)),
    "running": lambda: swept(stop_after=14, parallelism=2),
}


@functools.cache
def example(name):
    return SWEEPS[name]()


@functools.cache
def on_a_plateau():
    """A self-designed sweep whose lowest budgets learn no more than pairs of tokens."""
    floor = 2.0
    resource = manifest(
        "plateau", budgets=None, totalFlops=2e14, trainer={"command": None}, forecast={"flops": [1e15]}
    )
    with patch.dict(DATA, bigramLoss=floor, uniqueTokens=1e12):
        status = simulate(resource["spec"], lambda n, d: law(n, d) if 6 * n * d > 2e11 else floor)
    return ScalingSweep.model_validate(resource | {"status": status.to_dict()}), {}


def of_points(runs, question):
    points = [Point.of(run) if isinstance(run, Measurement) else run for run in runs]
    return of_table("table", read_table(points), question)


def write_folder(path, sweep, results):
    folder = SweepFolder(path)
    for name, result in results.items():
        folder.of_run(name).mkdir(parents=True)
        (folder.of_run(name) / "result.json").write_text(result.to_json())
    path.mkdir(exist_ok=True)
    folder.write_sweep(sweep)
    return path
