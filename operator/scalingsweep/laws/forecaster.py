"""The fit behind the forecasts, as steps. Their constants are in `constants`.

Real runs follow no simple form exactly, and a fit that serves the small and lopsided runs misses
the large ones. So a first fit asks how well the form holds. The more doubt it leaves, the more the
final fit leans on the large, near-optimal runs and on what published laws have in common.
"""

from dataclasses import dataclass, replace

import numpy as np

from scalingsweep.laws.constants import SHIPPED, Constants
from scalingsweep.laws.regression import (
    HUBER_DELTA,
    LOG_ALPHA,
    LOG_GAMMA,
    LOG_SIZE,
    LOGIT_P,
    NO_PRIOR,
    Array,
    Logs,
    Prior,
    best_fit,
    evaluate_one,
    find_starts,
)
from scalingsweep.laws.residuals import Diagnosis, diagnose
from scalingsweep.laws.sample import Sample
from scalingsweep.laws.support import Line, find_line
from scalingsweep.laws.surface import Surface


@dataclass(frozen=True)
class SurfaceFit:
    """A fitted surface, with what it takes to say how much a further run would teach."""

    surface: Surface
    doubt: float
    """From 0, where the residuals look like noise, to 1."""
    scatter: float
    """The standard deviation of ln(loss) about the surface, among the runs that count."""
    covariance: Array
    """Of the coefficients, in the order of `regression`."""
    coefficients: Array
    sample: Sample

    def gradients(self, params: Array, tokens: Array) -> Array:
        """How ln(loss) of each given run moves with the coefficients, as [coefficient, run]."""
        flops, sizes = self.sample.centre(params, tokens)
        return evaluate_one(self.coefficients, flops, flops / 2 if self.surface.gamma is None else sizes)[1]


def fit_surface(sample: Sample, constants: Constants = SHIPPED) -> SurfaceFit:
    """For runs that `support.why_no_forecast` passes. Takes some tens of milliseconds."""
    line = find_line(sample)
    logs = _along_line(sample.logs) if line else sample.logs

    # 1. With all runs counting the same, how well does the form hold?
    first = fit_unweighted(logs, constants, on_line=line is not None)
    diagnosis = diagnose(logs, first, constants)

    # 2. That sets how far the runs are trusted against what published laws have in common.
    published = _published_prior(logs, line, constants)
    delta, prior_weight = _huber_delta(diagnosis, constants), _prior_weight(diagnosis, constants)
    prior = published.scaled(prior_weight)
    if diagnosis.is_additive:
        prior = prior.holding(LOG_GAMMA, 0)

    # 3. The walls of every budget's valley say where the best size is, and how it grows.
    weights = _valley_weights(logs, diagnosis.doubt, constants)
    valley, _ = best_fit(logs, first[None], weights, prior, delta=delta, tolerance=1e-7)

    # 4. With the valley kept in place, the large runs on its floor say how the loss falls.
    prior = prior.holding(LOGIT_P, valley[LOGIT_P])
    prior = prior.pulling(LOG_SIZE, valley[LOG_SIZE], prior_weight / constants.size_drift**2)
    weights = _frontier_weights(logs, diagnosis.doubt, constants)
    final, _ = best_fit(logs, valley[None], weights, prior, delta=delta, tolerance=1e-7)

    # 5. How sure is that?
    scatter, covariance = _uncertainty(logs, final, weights, published, constants)
    surface = sample.surface(final)
    if line:
        surface = replace(surface, params=line.params, params_exponent=line.exponent, gamma=None)
    return SurfaceFit(surface, diagnosis.doubt, scatter, covariance, final, sample)


def fit_unweighted(logs: Logs, constants: Constants = SHIPPED, *, on_line: bool = False) -> Array:
    prior = (
        NO_PRIOR.pulling(LOG_ALPHA, np.log(constants.first_alpha), constants.first_alpha_stiffness)
        .pulling(LOGIT_P, 0, constants.first_shape_stiffness)
        .pulling(LOG_GAMMA, np.log(constants.first_gamma), constants.first_shape_stiffness)
    )
    if on_line:
        prior = prior.without_valley()
    weights = np.ones(len(logs.loss))
    starts = find_starts(logs, weights, constants.first_gamma, count=3)
    return best_fit(logs, starts, weights, prior, delta=constants.noise_delta, tolerance=1e-6)[0]


def gaps_above_frontier(logs: Logs, constants: Constants = SHIPPED) -> Array:
    """How far each run's ln(loss) is above the best run of no more compute."""
    order = np.argsort(logs.flops, kind="stable")
    last_rival = np.searchsorted(logs.flops[order], logs.flops + constants.same_flops, "right") - 1
    return logs.loss - np.minimum.accumulate(logs.loss[order])[last_rival]


def nearness_to_frontier(logs: Logs, half_at: float, constants: Constants) -> Array:
    """1 for a run on the frontier, and a half for one that is `half_at` above it."""
    return 1 / (1 + (gaps_above_frontier(logs, constants) / half_at) ** 2)


def _along_line(logs: Logs) -> Logs:
    """Puts every run on the valley's floor, where the form is E + R c^-alpha."""
    return Logs(logs.flops, logs.flops / 2, logs.loss)


def _published_prior(logs: Logs, line: Line | None, constants: Constants) -> Prior:
    """Its stiffness is a precision: one over the square of each width."""
    alpha_width = constants.line_alpha_width if line and not line.scales_both else constants.alpha_width
    middle_size = float(np.median(logs.params - logs.flops / 2))
    prior = (
        NO_PRIOR.pulling(LOG_ALPHA, np.log(constants.alpha), alpha_width**-2)
        .pulling(LOG_SIZE, middle_size, constants.size_width**-2)
        .pulling(LOGIT_P, 0, constants.size_exponent_width**-2)
        .pulling(LOG_GAMMA, np.log(constants.gamma), constants.gamma_width**-2)
    )
    return prior.without_valley() if line else prior


def _huber_delta(diagnosis: Diagnosis, constants: Constants) -> float:
    """Squares where the residuals are noise, and nearly their sizes where the form is in doubt."""
    return diagnosis.between(clean=constants.noise_delta, doubtful=HUBER_DELTA)


def _prior_weight(diagnosis: Diagnosis, constants: Constants) -> float:
    """What a typical residual adds to the Huber loss, and so a coefficient one width off its prior too."""
    squared_noise = diagnosis.noise**2 / constants.clean_prior_discount
    linear_misfit = _huber_delta(diagnosis, constants) * constants.form_error
    return diagnosis.between(clean=squared_noise, doubtful=linear_misfit)


def _valley_weights(logs: Logs, doubt: float, constants: Constants) -> Array:
    return _as_counts(nearness_to_frontier(logs, constants.valley_gap, constants) ** doubt)


def _frontier_weights(logs: Logs, doubt: float, constants: Constants) -> Array:
    largeness = np.exp(constants.flops_power * logs.flops)
    return _as_counts((largeness * nearness_to_frontier(logs, constants.gap, constants)) ** doubt)


def _as_counts(weights: Array) -> Array:
    """Scaled to sum to the effective number of runs."""
    return np.asarray(weights * weights.sum() / (weights @ weights))


def _uncertainty(
    logs: Logs, coefficients: Array, weights: Array, published: Prior, constants: Constants
) -> tuple[float, Array]:
    """The scatter of the runs that count, and the coefficients' covariance by Laplace's approximation."""
    fitted, derivatives = evaluate_one(coefficients, logs.flops, logs.params)
    squares = np.minimum((fitted - logs.loss) ** 2, constants.largest_residual**2)
    spare_runs = max(weights.sum() - constants.loss_coefficients, 1)
    scatter = max(float(np.sqrt(weights @ squares / spare_runs)), constants.least_scatter)
    from_runs = (derivatives * weights) @ derivatives.T / scatter**2
    from_priors = np.diag(published.stiffness + constants.least_precision)
    return scatter, np.asarray(np.linalg.inv(from_runs + from_priors))
