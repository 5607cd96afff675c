"""L(C) = E + (C0 / C)^alpha, through the best loss at each budget."""

import math

import numpy as np

from scalingsweep.api.laws import ComputeLaw, Optimum
from scalingsweep.laws.constants import SHIPPED
from scalingsweep.laws.forecaster import SurfaceFit
from scalingsweep.laws.intervals import Z90
from scalingsweep.laws.regression import LOG_ALPHA, LOG_E, NO_PRIOR, Logs, best_fit, evaluate_one, find_starts


def frontier_through(optima: list[Optimum]) -> ComputeLaw | None:
    """For three measured optima or more, in rising order. None if their loss does not fall."""
    flops, loss = np.array([(best.flops, best.loss) for best in optima]).T
    if loss[-1] > 0.999 * loss[0]:
        return None
    compute = np.log(flops / flops[-1])
    logs, weights = Logs(compute, compute / 2, np.log(loss / loss[-1])), np.ones(len(loss))
    starts = find_starts(logs, weights, gamma=1, count=4)
    best, _ = best_fit(logs, starts, weights, NO_PRIOR.without_valley(), delta=SHIPPED.noise_delta)
    floor, rest, alpha = np.exp(best[:3]).tolist()

    fitted, derivatives = evaluate_one(best, logs.flops, logs.params)
    noise = max(math.sqrt(np.sum((fitted - logs.loss) ** 2) / max(len(loss) - 3, 1)), SHIPPED.least_scatter)
    derivatives[LOG_E] /= floor  # by E itself, so that a fit with E at 0 still counts E as unknown
    covariance = np.linalg.inv(derivatives[:3] @ derivatives[:3].T / noise**2 + 1e-3 * np.eye(3))
    return _state(floor * loss[-1], rest * loss[-1], alpha, flops[-1], covariance[LOG_ALPHA, LOG_ALPHA])


def frontier_of(fit: SurfaceFit) -> ComputeLaw | None:
    """Along the floor of the fitted valley."""
    surface = fit.surface
    return _state(surface.E, surface.R, surface.alpha, surface.flops, fit.covariance[LOG_ALPHA, LOG_ALPHA])


def _state(floor: float, rest: float, alpha: float, flops: float, log_variance: float) -> ComputeLaw | None:
    log_c0 = math.log(flops) + math.log(rest) / alpha
    if abs(log_c0) > 700:
        return None
    width = Z90 * alpha * math.sqrt(abs(log_variance))
    interval = max(alpha - width, 0), alpha + width
    return ComputeLaw(E=floor, C0=math.exp(log_c0), alpha=alpha, alpha_interval=interval)
