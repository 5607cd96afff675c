"""A seed that is added to a self-designed sweep repeats the runs so far, as far as the cap allows."""

from collections.abc import Iterator, Sequence
from itertools import product

from scalingsweep.api.base import evolve
from scalingsweep.api.row import RunRow
from scalingsweep.api.spec import MAX_RUNS, Spec
from scalingsweep.api.units import format_flops
from scalingsweep.planning.adaptive.cost import CostModel, charged
from scalingsweep.planning.sizing import BUDGET_TOLERANCE, Sizer


def affordable_repeats(spec: Spec, sizer: Sizer, runs: Sequence[RunRow], cap: float) -> list[RunRow]:
    """The rows to add to `runs`, which have all ended. The cheapest come first."""
    cost_model, room = CostModel.of(runs), (1 - BUDGET_TOLERANCE) * cap - charged(runs)
    chosen = []
    for repeat in _missing_repeats(spec, sizer, runs)[: max(0, MAX_RUNS - len(runs))]:
        room -= cost_model.reserve(repeat)
        if room >= 0:
            chosen.append(repeat)
    return chosen


def notes_on_seeds(spec: Spec, sizer: Sizer, runs: Sequence[RunRow]) -> Iterator[str]:
    if spec.total_flops and (missing := _missing_repeats(spec, sizer, runs)):
        needed = (charged(runs) + sum(map(CostModel.of(runs).reserve, missing))) / (1 - BUDGET_TOLERANCE)
        yield (
            f"totalFlops has no room to repeat every run with each seed: {len(missing)} more would."
            f" Raise it to {format_flops(1.01 * needed)} to train them."  # 1.01, as it is rounded to print
        )


def _missing_repeats(spec: Spec, sizer: Sizer, runs: Sequence[RunRow]) -> list[RunRow]:
    asked = {(_stem(run), run.seed) for run in runs}
    originals = {_stem(run): run for run in runs if run.loss and not run.verifies}
    repeats = []
    for (stem, run), seed in product(originals.items(), set(spec.seeds)):
        if (stem, seed) not in asked and (trial := sizer.nearest(run.budget, run.params, seed)):
            row = RunRow.of(trial, f"repeats a run with seed {seed}", round=run.round or 1)
            repeats.append(evolve(row, name=stem + row.name.removeprefix(_stem(row))))
    return sorted(repeats, key=lambda run: (run.flops, run.name))


def _stem(run: RunRow) -> str:
    """The budget and size that were asked for, whatever the trainer then built. All seeds share it."""
    return run.name.rpartition("-")[0]
