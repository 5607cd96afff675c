"""From finished runs to laws and forecasts: the one entry for the status, `run`, `fit` and the report."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from scalingsweep.api.laws import Forecast, IsoflopLaw, Laws
from scalingsweep.laws.accuracy import fit_accuracy
from scalingsweep.laws.forecaster import SurfaceFit, fit_surface
from scalingsweep.laws.frontier import frontier_of, frontier_through
from scalingsweep.laws.growth import agree, grow_by_envelope, grow_by_isoflop
from scalingsweep.laws.intervals import run_backtest, state_law
from scalingsweep.laws.isoflop import find_valleys
from scalingsweep.laws.parametric import fit_parametric_with_errors
from scalingsweep.laws.plans import forecast_budget
from scalingsweep.laws.prediction import predict
from scalingsweep.laws.repetition import discount_repeats
from scalingsweep.laws.runs import Omitted, Point
from scalingsweep.laws.sample import Sample
from scalingsweep.laws.screening import points_to_fit
from scalingsweep.laws.support import (
    FEW_EPOCHS,
    find_line,
    name_valley_runs,
    why_no_forecast,
    why_no_parametric,
)
from scalingsweep.laws.surface import PUBLISHED_REPETITION, Surface

__all__ = ["Analysis", "analyse", "fit_quickly", "predict"]

_MOST_LISTED = 5


@dataclass(frozen=True)
class Analysis:
    """What a set of runs supports."""

    laws: Laws
    forecasts: tuple[Forecast, ...] = ()
    """One for each budget asked for, or none if the runs support none."""
    gaps: tuple[str, ...] = ()
    """What can't be known, and the runs that would settle it."""
    notes: tuple[str, ...] = ()
    """What was done with the runs."""
    diverged: tuple[Point, ...] = ()
    """The runs that were left out because their loss blew up."""
    left_out: tuple[Omitted, ...] = ()
    """The rows that are no finished run, each with its `place` and `why`."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """Which column of a table served as what."""
    runs: tuple[Point, ...] = field(default=(), compare=False, repr=False)
    """The finished runs that were read, with those that diverged."""


def analyse(
    points: Iterable[Point],
    flops: Iterable[float] = (),
    *,
    unique_tokens: float | None = None,
    max_epochs: float = 4,
    inference_tokens: float | None = None,
    fresh_law: Surface | None = None,
    loss_unit: str | None = None,
) -> Analysis:
    """Every law that the runs support, and the best run for each budget in `flops`.

    The order of the points changes nothing. `unique_tokens` and `max_epochs` limit the forecasts.
    `fresh_law` is a known law for fresh data to measure repeats against, in place of the runs' own.
    `loss_unit` is for a loss that is not in nats a token.
    """
    points = tuple(points)
    runs, diverged, notes = points_to_fit(points)
    sample = Sample.of(runs)
    laws, gaps = _fit_laws(sample, fresh_law)
    if laws.forecast:
        laws = laws.model_copy(update={"accuracy": fit_accuracy(runs), "loss_unit": loss_unit})
    notes += _remarks(sample, laws)

    limits = {"unique_tokens": unique_tokens, "inference_tokens": inference_tokens}
    budgets = flops if laws.sizes_runs else ()
    forecasts = tuple(forecast_budget(budget, laws, max_epochs=max_epochs, **limits) for budget in budgets)
    return Analysis(laws, forecasts, tuple(gaps), tuple(notes), tuple(diverged), runs=points)


def fit_quickly(points: Iterable[Point]) -> SurfaceFit | None:
    """The surface that `analyse` forecasts by, without the other laws, the bootstrap or the backtest."""
    fresh, _ = discount_repeats(Sample.of(points_to_fit(points)[0]))
    return None if why_no_forecast(fresh) else fit_surface(fresh)


def _fit_laws(sample: Sample, fresh_law: Surface | None) -> tuple[Laws, list[str]]:
    fresh, repetition = discount_repeats(sample, fresh_law)
    gaps: list[str] = []
    surface = forecast = backtest = parametric = None
    if gap := why_no_forecast(fresh):
        gaps.append(gap)
    else:
        fit = fit_surface(fresh)
        surface = replace(fit.surface, repetition=repetition or PUBLISHED_REPETITION)
        backtest, miss = run_backtest(fresh)
        forecast = state_law(fit, miss)
        if gap := why_no_parametric(fresh):
            gaps.append(gap)
        elif not (parametric := fit_parametric_with_errors(fresh)):
            gaps.append(f"The runs do not fit the standard L(N, D). {name_valley_runs(fresh)}")

    valleys = find_valleys(sample[sample.epochs <= FEW_EPOCHS], surface)
    gaps += [valley.name_missing_runs() for valley in valleys if not valley.has_bottom][-_MOST_LISTED:]
    optima = [valley.optimum() for valley in valleys if valley.has_bottom]
    by_isoflop = by_envelope = compute = None
    if surface:
        if optima:
            spacing = float(np.median([valley.spacing for valley in valleys]))
            by_isoflop = grow_by_isoflop(optima, spacing, float(sample.budget.max()))
        line = find_line(fresh)
        by_envelope = None if line else grow_by_envelope(fresh)
        if line.scales_both if line else (optima or by_envelope):
            compute = frontier_through(optima) if len(optima) >= 3 else frontier_of(fit)
        if not (line or optima or by_envelope):
            unseen = "No budget has runs on both sides of its best size, so the sizes forecast are a guess."
            gaps.append(unseen if gaps else f"{unseen} {name_valley_runs(fresh, surface.params)}")
        elif not (gaps or by_isoflop):
            few = "An IsoFLOP law takes two budgets whose best run has a smaller and a larger one beside it."
            gaps.append(f"{few} {name_valley_runs(fresh, surface.params)}")
    methods = tuple(filter(None, (by_envelope, by_isoflop, parametric and parametric[1])))
    exponent = by_isoflop.params_exponent if by_isoflop else None
    laws = Laws(
        compute=compute,
        parametric=parametric[0] if parametric else None,
        isoflop=IsoflopLaw(params_exponent=exponent, optima=tuple(optima)) if optima else None,
        forecast=forecast,
        repetition=repetition,
        methods=methods or None,
        methods_agree=agree(methods) if len(methods) > 1 else None,
        backtest=backtest,
    )
    return laws, gaps


def _remarks(sample: Sample, laws: Laws) -> list[str]:
    notes = []
    if repeated := int(np.sum(sample.epochs > 1)):
        values = "as measured here" if laws.repetition else "by the published law (Muennighoff et al., 2023)"
        notes.append(f"Repeated tokens are discounted {values}, in {repeated} of {len(sample)} runs.")
    if len(sample) and np.median(np.abs(np.log(sample.budget / sample.flops))) > 0.1:
        notes.append("The runs' flops are not 6 x params x tokens. They only group runs; forecasts use 6ND.")
    return notes
