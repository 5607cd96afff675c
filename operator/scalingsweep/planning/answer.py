"""From finished runs to laws, forecasts and the run that checks them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from scalingsweep.api.base import UserError
from scalingsweep.api.digest import digest
from scalingsweep.api.laws import Forecast, Laws
from scalingsweep.api.row import RunRow
from scalingsweep.api.spec import Spec
from scalingsweep.api.status import Status, Verification
from scalingsweep.api.task import State
from scalingsweep.api.units import format_count, format_flops
from scalingsweep.laws.runs import Point
from scalingsweep.planning.adaptive.plateau import past_plateau
from scalingsweep.planning.adaptive.seeds import notes_on_seeds
from scalingsweep.planning.sizing import Sizer

ON_BUDGET = 0.05  # a trainer that strays further from a budget has left its IsoFLOP curve
ANSWER_VERSION = 2  # raise it when a stored answer would be wrong today: every sweep is then fitted again


class LeftOut(StrEnum):
    """Why a run does not feed the fit."""

    UNFINISHED = "it has not finished"
    FAILED = "it failed"
    DIVERGED = "it diverged"
    PLATEAU = "its budget is too small to clear the bigram floor"
    VERIFIES = "it checks the forecast"


@dataclass(frozen=True)
class SweepAnalysis:
    """What a sweep's runs say. Each run is in either `fitted` or `left_out`, by its name."""

    fitted: Mapping[str, Point]
    left_out: Mapping[str, LeftOut]
    laws: Laws
    forecasts: tuple[Forecast, ...]
    gaps: tuple[str, ...]
    notes: tuple[str, ...]


def points(runs: Sequence[RunRow], unique_tokens: float | None) -> list[Point]:
    """The runs that feed the fit."""
    return [
        Point(
            run.params,
            run.tokens,
            run.loss,
            flops=run.budget if abs(run.flops / run.budget - 1) <= ON_BUDGET else None,
            unique_tokens=unique_tokens,
            seed=run.seed,
            accuracy=run.accuracy,
            exact_match=run.exact_match,
        )
        for run in runs
        if run.loss is not None and not run.verifies
    ]


def analyse_sweep(spec: Spec, status: Status) -> SweepAnalysis:
    """Fits the runs that have finished so far, and forecasts the spec's targets."""
    from scalingsweep.laws.analysis import analyse  # NumPy loads only when there is something to fit

    sizer = Sizer.of_sweep(spec, status)
    offered = past_plateau(status.runs, sizer.bigram_loss if spec.total_flops else None)
    offered_points = points(offered, sizer.unique_tokens)
    analysis = analyse(
        offered_points,
        spec.forecast.flops,
        unique_tokens=spec.forecast_unique_tokens,
        max_epochs=spec.data.max_epochs,
        inference_tokens=spec.forecast.inference_tokens,
    )
    fit_of = {run.name: point for run, point in zip(offered, offered_points, strict=True)}

    def why_left_out(run: RunRow) -> LeftOut | None:
        if run.verifies:
            return LeftOut.VERIFIES
        if run.state is State.DIVERGED or fit_of.get(run.name) in analysis.diverged:
            return LeftOut.DIVERGED
        if run.loss is None:
            return LeftOut.FAILED if run.ended else LeftOut.UNFINISHED
        return None if run.name in fit_of else LeftOut.PLATEAU

    left_out = {run.name: why for run in status.runs if (why := why_left_out(run))}
    notes = (
        *analysis.notes,
        *_data_needed(spec, analysis.forecasts, sizer.unique_tokens),
        *notes_on_seeds(spec, sizer, status.runs),
        *_left_out_notes(status.runs, left_out),
    )
    fitted = {name: point for name, point in fit_of.items() if name not in left_out}
    return SweepAnalysis(fitted, left_out, analysis.laws, analysis.forecasts, analysis.gaps, notes)


def _data_needed(spec: Spec, forecasts: Sequence[Forecast], corpus: float | None) -> Iterator[str]:
    if spec.forecast_unique_tokens or not forecasts:
        return
    largest = max(forecasts, key=lambda forecast: forecast.tokens)
    short = (
        f", and the sweep's corpus has {format_count(corpus)}" if corpus and corpus < largest.tokens else ""
    )
    yield (
        f"The forecasts assume that no token is repeated: {format_flops(largest.flops)} FLOPs needs"
        f" {format_count(largest.tokens)} unique tokens{short}. forecast.uniqueTokens states a limit."
    )


def _left_out_notes(runs: Sequence[RunRow], left_out: Mapping[str, LeftOut]) -> Iterator[str]:
    """The fit itself names the runs in which it found divergence."""
    if diverged := [run.name for run in runs if run.state is State.DIVERGED and not run.verifies]:
        yield f"Left out as diverged: {', '.join(diverged[:20])}."
    if stuck := sum(why is LeftOut.PLATEAU for why in left_out.values()):
        yield f"Left out as too small to clear the bigram floor: the {stuck} runs of the lowest budgets."


def is_designed(status: Status, spec: Spec) -> bool:
    """Whether the status answers these runs, targets and cap, so that there is no round left to choose."""
    return (status.fitted or "").partition("-")[0] == _design_inputs(status, spec)


def as_designed(status: Status, spec: Spec) -> Status:
    """The status, with no round left to choose for this spec. Its answer is then made again."""
    if is_designed(status, spec):
        return status
    return status.model_copy(update={"fitted": _design_inputs(status, spec)})


def _design_inputs(status: Status, spec: Spec) -> str:
    fitted = sorted(run.name for run in status.runs if run.loss is not None and not run.verifies)
    cap = [spec.total_flops] if spec.total_flops else []
    return digest([fitted, spec.forecast.to_dict(), spec.data.max_epochs, *cap])


def _fit_inputs(status: Status, spec: Spec) -> str:
    """In two parts, so that a new version fits a finished sweep again but trains nothing more for it."""
    ended = sum(not run.verifies for run in status.runs if run.ended)
    return f"{_design_inputs(status, spec)}-{digest([ANSWER_VERSION, ended, sorted(set(spec.seeds))])}"


def with_answer(status: Status, spec: Spec) -> Status:
    """Fits the finished runs, unless the status already holds that fit."""
    inputs = _fit_inputs(status, spec)
    if inputs == status.fitted:
        return status
    analysis = analyse_sweep(spec, status)
    update = {
        "laws": analysis.laws,
        "forecasts": analysis.forecasts,
        "gaps": analysis.gaps,
        "notes": analysis.notes,
        "fitted": inputs,
    }
    status, laws = status.model_copy(update=update), analysis.laws
    knows_best_size = laws.forecast and (laws.forecast.gamma or laws.compute)
    if spec.forecast.verify and knows_best_size and status.verification is None:
        return _with_verification(status, spec, laws, spec.forecast.verify)
    return status


def _with_verification(status: Status, spec: Spec, laws: Laws, flops: float) -> Status:
    from scalingsweep.laws.plans import forecast_budget
    from scalingsweep.laws.prediction import predict

    # This run is trained here, so it keeps to the sweep's own corpus whatever the forecasts assume.
    sizer = Sizer.of_sweep(spec, status)
    best = forecast_budget(flops, laws, unique_tokens=sizer.unique_tokens, max_epochs=sizer.max_epochs)
    trial = sizer.nearest(flops, best.params, min(spec.seeds))
    run = RunRow.of(trial) if trial else None
    try:
        if run is None:
            raise UserError(f"the trainer and the data allow no run of {format_flops(flops)} FLOPs.")
        prediction = predict(laws, run.params, run.tokens, sizer.unique_tokens)
    except UserError as error:
        return status.model_copy(update={"gaps": (*status.gaps, f"No verification run: {error}")})
    # Its own name keeps it apart from a fitted run of the same size and length.
    run = run.model_copy(
        update={"name": f"v{run.name[1:]}", "verifies": True, "why": "it checks the forecast"}
    )
    verification = Verification(
        run=run.name,
        flops=flops,
        params=run.params,
        tokens=run.tokens,
        forecast=prediction.loss,
        loss_interval=prediction.loss_interval,
    )
    runs = status.runs if any(row.name == run.name for row in status.runs) else (*status.runs, run)
    return status.model_copy(update={"verification": verification, "runs": runs})
