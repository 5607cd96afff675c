"""The runs of a sweep over `budgets`: a ladder of sizes for each, extended while its best is on an edge.

A budget's runs follow from the spec and that budget's own results, never from their order of arrival.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from statistics import fmean

from scalingsweep.api.reasons import Reason
from scalingsweep.api.spec import Spec
from scalingsweep.api.status import RunRow
from scalingsweep.api.units import format_count, format_flops
from scalingsweep.planning.sizing import Sizer, Unplannable, distance

SPAN = 8  # from a budget's smallest size to its largest: both walls of the valley show, and a parabola fits
MAX_STEP = 2

Rung = tuple[RunRow, ...]  # one size, with each seed


@dataclass(frozen=True)
class Ladder:
    rungs: tuple[Rung, ...]  # smallest first
    start: int  # rungs[start:stop] are always trained
    stop: int
    extra: int  # the most that may join them


def ladders(spec: Spec, sizer: Sizer) -> list[Ladder]:
    extra = spec.extra_sizes if spec.sizes_per_budget > 1 else 0
    seeds = tuple(sorted(set(spec.seeds)))
    return [
        _ladder(sizer, budget, spec.tokens_per_param, spec.sizes_per_budget, extra, seeds)
        for budget in sorted(set(spec.budgets or ()))
    ]


def grid_runs(spec: Spec, sizer: Sizer, known: Mapping[str, RunRow]) -> list[RunRow]:
    """Every run that the results so far call for, as it stands in `known` if it is there."""
    runs = (run for ladder in ladders(spec, sizer) for run in _climb(ladder, known))
    # Two budgets can be so close that they round to the same run.
    return list({run.name: known.get(run.name, run) for run in runs}.values())


@lru_cache(maxsize=1024)
def _ladder(
    sizer: Sizer, budget: float, tokens_per_param: float, count: int, extra: int, seeds: tuple[int, ...]
) -> Ladder:
    centre = math.sqrt(budget / (6 * tokens_per_param))
    ratio = min(MAX_STEP, SPAN ** (1 / max(1, count - 1)))
    steps = (step - (count - 1) / 2 for step in range(-count - extra, 2 * count + extra))
    sizes = sizer.sizes or [centre * ratio**step for step in steps]
    runs = {run.params: (run, size) for size in sorted(sizes) if (run := sizer.run(budget, size))}
    by_nearness = sorted((run for run, _ in runs.values()), key=lambda run: distance(run.params, centre))
    _check(sizer, budget, centre, by_nearness)
    fed = [run.params for run in by_nearness if sizer.feeds(run)]
    if sizer.sizes:
        fed = _spread_out(fed, ratio, count)
    ordered = sorted(fed)
    rungs = (
        tuple(filter(None, (sizer.run(budget, runs[size][1], seed) for seed in seeds))) for size in ordered
    )
    start = ordered.index(min(fed[:count]))
    return Ladder(tuple(rungs), start, start + len(fed[:count]), extra)


def _spread_out(sizes: list[float], ratio: float, count: int) -> list[float]:
    """Thins out a dense list, whose nearest sizes would all lie on the valley's floor."""
    for share in 0.8, 0.6, 0.4, 0.2:
        kept: list[float] = []
        for size in sizes:
            if all(distance(size, other) >= share * math.log(ratio) for other in kept):
                kept.append(size)
        if len(kept) >= count:
            return kept
    return sizes


def _check(sizer: Sizer, budget: float, centre: float, by_nearness: list[RunRow]) -> None:
    if not by_nearness or (not sizer.sizes and by_nearness[0].params > SPAN * centre):
        raise Unplannable(
            Reason.INVALID_SPEC,
            f"spec.budgets: {format_flops(budget)} FLOPs is too little for the smallest model"
            f" with a vocabulary of {sizer.vocab_size:,}. State a smaller one in model.vocabSize.",
        )
    run = by_nearness[0]
    if sizer.unique_tokens and not sizer.feeds(run):
        most = 6 * sizer.max_tokens**2 * run.params / run.tokens
        raise Unplannable(
            Reason.NOT_ENOUGH_DATA,
            f"spec.budgets: {format_flops(budget)} FLOPs needs {format_count(run.tokens)} tokens, which is"
            f" {run.tokens / sizer.unique_tokens:.3g} epochs of {format_count(sizer.unique_tokens)}."
            f" At {sizer.max_epochs:g} epochs the data feeds budgets up to about {format_flops(most)},"
            f" and this one needs {format_count(run.tokens / sizer.max_epochs)} unique tokens.",
        )


def _climb(ladder: Ladder, known: Mapping[str, RunRow]) -> list[RunRow]:
    start, stop = ladder.start, ladder.stop
    runs = [run for rung in ladder.rungs[start:stop] for run in rung]
    for _ in range(ladder.extra):
        if not all(run.name in known and known[run.name].ended for run in runs):
            break
        losses = {index: _mean_loss(ladder.rungs[index], known) for index in range(start, stop)}
        best = min(losses, key=losses.__getitem__)
        if math.isinf(losses[best]):
            break
        if best == start and start > 0:
            start -= 1
            added, edge = ladder.rungs[start], "smallest"
        elif best == stop - 1 and stop < len(ladder.rungs):
            added, edge = ladder.rungs[stop], "largest"
            stop += 1
        else:
            break
        runs += (run.model_copy(update={"why": f"the budget's best run was its {edge}"}) for run in added)
    return runs


def _mean_loss(rung: Rung, known: Mapping[str, RunRow]) -> float:
    losses = [loss for run in rung if (loss := known[run.name].loss) is not None]
    return fmean(losses) if losses else math.inf
