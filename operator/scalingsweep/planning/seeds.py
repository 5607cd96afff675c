"""A seed that is added to a self-designed sweep repeats the runs so far, as far as the cap allows."""

from collections.abc import Iterator, Sequence

from scalingsweep.api.spec import MAX_RUNS, Spec
from scalingsweep.api.status import RunRow
from scalingsweep.api.units import format_flops
from scalingsweep.planning.cap import Habits, charged
from scalingsweep.planning.sizing import BUDGET_TOLERANCE, Sizer


def affordable_repeats(spec: Spec, sizer: Sizer, runs: Sequence[RunRow], cap: float) -> list[RunRow]:
    """The rows to add to `runs`, which have all ended. The cheapest come first."""
    habits, room = Habits.of(runs), (1 - BUDGET_TOLERANCE) * cap - charged(runs)
    chosen = []
    for repeat in _missing_repeats(spec, sizer, runs)[: max(0, MAX_RUNS - len(runs))]:
        room -= habits.reserve(repeat)
        if room >= 0:
            chosen.append(repeat)
    return chosen


def notes_on_seeds(spec: Spec, sizer: Sizer, runs: Sequence[RunRow]) -> Iterator[str]:
    if spec.total_flops and (missing := _missing_repeats(spec, sizer, runs)):
        needed = (charged(runs) + sum(map(Habits.of(runs).reserve, missing))) / (1 - BUDGET_TOLERANCE)
        yield (
            f"totalFlops has no room to repeat every run with each seed: {len(missing)} more would."
            f" Raise it to {format_flops(1.01 * needed)} to train them."  # 1.01, as it is rounded to print
        )


def _missing_repeats(spec: Spec, sizer: Sizer, runs: Sequence[RunRow]) -> list[RunRow]:
    asked = {(_stem(run), run.seed) for run in runs}
    originals = {_stem(run): run for run in runs if run.loss and not run.verifies}
    repeats = [
        repeat.model_copy(
            update={
                "name": stem + repeat.name.removeprefix(_stem(repeat)),
                "round": run.round or 1,
                "why": f"repeats a run with seed {seed}",
            }
        )
        for stem, run in originals.items()
        for seed in set(spec.seeds)
        if (stem, seed) not in asked and (repeat := sizer.nearest(run.budget, run.params, seed))
    ]
    return sorted(repeats, key=lambda run: (run.flops, run.name))


def _stem(run: RunRow) -> str:
    """The budget and size that were asked for, whatever the trainer then built. All seeds share it."""
    return run.name.rpartition("-")[0]
