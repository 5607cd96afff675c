"""The standard L(N, D) = E + A / N^alpha + B / D^beta, by Huber loss on log residuals."""

import math

import numpy as np

from scalingsweep.api.base import evolve
from scalingsweep.api.laws import ParametricLaw, SizeEstimate, StandardErrors
from scalingsweep.laws.regression import (
    HUBER_DELTA,
    LOG_ALPHA,
    LOG_E,
    LOG_GAMMA,
    LOG_SIZE,
    LOGIT_P,
    NO_PRIOR,
    Array,
    Logs,
    best_fit,
    find_starts,
    gauss_newton,
)
from scalingsweep.laws.sample import Sample

_RESAMPLES = 300
_MOST_RESAMPLED = 400
_ADDITIVE = NO_PRIOR.holding(LOG_GAMMA, 0)


def fit_parametric(sample: Sample) -> ParametricLaw | None:
    """One fit, without intervals. None if either term plays no part in the runs."""
    return _state(sample, *_minimise(sample.logs))


def fit_parametric_with_errors(sample: Sample) -> tuple[ParametricLaw, SizeEstimate] | None:
    best, objective = _minimise(sample.logs)
    law = _state(sample, best, objective)
    if law is None:
        return None
    surface = sample.surface(best)
    draws = best + _bootstrap(sample.logs, best)
    p, alpha = 1 / (1 + np.exp(-draws[:, LOGIT_P])), np.exp(draws[:, LOG_ALPHA])
    errors = StandardErrors(
        E=np.std(np.exp(draws[:, LOG_E])) * sample.loss.min(),
        alpha=np.std(alpha / p),
        beta=np.std(alpha / (1 - p)),
    )
    ratio = surface.tokens / surface.params
    ratios = ratio * np.exp(2 * (best[LOG_SIZE] - draws[:, LOG_SIZE]))
    estimate = SizeEstimate(
        method="parametric",
        params_exponent=surface.params_exponent,
        params_exponent_interval=tuple(np.quantile(p, [0.05, 0.95])),
        tokens_per_param=ratio,
        tokens_per_param_interval=tuple(np.quantile(ratios, [0.05, 0.95])),
    )
    return evolve(law, standard_errors=errors), estimate


def _minimise(logs: Logs) -> tuple[Array, float]:
    weights = np.ones(len(logs.loss))
    return best_fit(logs, find_starts(logs, weights, gamma=1, count=6), weights, _ADDITIVE, delta=HUBER_DELTA)


def _bootstrap(logs: Logs, best: Array) -> Array:
    """How far refits on resampled runs land from the fit, as [resample, coefficient]."""
    random = np.random.default_rng(0)
    total = len(logs.loss)
    count = min(total, _MOST_RESAMPLED)
    if count < total:
        # Errors shrink as the root of the number of runs, so a share of a large table tells as much.
        some = random.choice(total, count, replace=False)
        logs = Logs(logs.flops[some], logs.params[some], logs.loss[some])
        best, _ = best_fit(logs, best[None], np.ones(count), _ADDITIVE, delta=HUBER_DELTA)
    weights = random.multinomial(count, np.full(count, 1 / count), _RESAMPLES).astype(float)
    starts = np.tile(best, (_RESAMPLES, 1))
    refits, _ = gauss_newton(logs, starts, weights, _ADDITIVE, delta=HUBER_DELTA, tolerance=1e-6)
    return np.asarray((refits - best) * math.sqrt(count / total))


def _state(sample: Sample, coefficients: Array, objective: float) -> ParametricLaw | None:
    surface = sample.surface(coefficients)
    p = surface.params_exponent
    alpha, beta = surface.alpha / p, surface.alpha / (1 - p)
    if max(alpha, beta) > 3:
        return None
    size_coefficient = surface.R * p * surface.params**alpha
    data_coefficient = surface.R * (1 - p) * surface.tokens**beta
    effects = np.ptp(size_coefficient / sample.params**alpha), np.ptp(data_coefficient / sample.tokens**beta)
    if min(effects) < 1e-3 * sample.loss.min():
        return None
    return ParametricLaw(
        E=surface.E, A=size_coefficient, B=data_coefficient, alpha=alpha, beta=beta, objective=objective
    )
