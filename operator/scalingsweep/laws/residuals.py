"""Do a fit's residuals look like noise, or like a form that does not hold?"""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from scalingsweep.laws.constants import Constants
from scalingsweep.laws.regression import LOG_GAMMA, Array, Logs, evaluate_one


@dataclass(frozen=True)
class Diagnosis:
    noise: float
    """The standard deviation of the residuals."""
    doubt: float
    """From 0, where they are small and rough, to 1, where they are large or smooth."""
    is_additive: bool = False
    """Whether the runs show that the Chinchilla form holds."""

    def between(self, *, clean: float, doubtful: float) -> float:
        """From one to the other on a log scale, as doubt rises."""
        return math.pow(clean, 1 - self.doubt) * math.pow(doubtful, self.doubt)


def diagnose(logs: Logs, coefficients: Array, constants: Constants) -> Diagnosis:
    fitted, derivatives = evaluate_one(coefficients, logs.flops, logs.params)
    residuals = fitted - logs.loss
    squares, spare = _left_over(derivatives, residuals)
    if spare < 1:
        return Diagnosis(noise=0, doubt=1)
    noise = math.sqrt(squares / spare)
    most_noise = noise * (1 + constants.luck / math.sqrt(spare))
    lack_of_fit = _lack_of_fit(logs, derivatives, residuals, squares, spare, constants)
    doubt = max(
        float(np.interp(most_noise, constants.doubtful_noise, [0, 1])),
        float(np.interp(lack_of_fit, constants.doubtful_lack_of_fit, [0, 1])),
    )

    gamma_information, _ = _left_over(derivatives[:LOG_GAMMA], derivatives[LOG_GAMMA])
    gamma_width = constants.additive_errors * noise / math.sqrt(gamma_information + 1e-30)
    pins_gamma_at_one = abs(coefficients[LOG_GAMMA]) < gamma_width < constants.additive_width
    # Real runs seldom do, so that is evidence too, and it clears any doubt short of full.
    if pins_gamma_at_one and spare >= constants.additive_spare_runs and doubt < 1:
        return Diagnosis(noise, doubt=0, is_additive=True)
    return Diagnosis(noise, doubt)


def _lack_of_fit(
    logs: Logs, derivatives: Array, residuals: Array, squares: float, spare: int, constants: Constants
) -> float:
    """The F statistic for adding a cubic in ln C and ln N to the form; 0 if the runs are too few for it."""
    flops, offsets = logs.flops - logs.flops.mean(), logs.params - logs.flops / 2
    cubic = [flops**i * offsets**j for i, j in itertools.product(range(4), repeat=2) if 2 <= i + j <= 3]
    rough_squares, rough_spare = _left_over(np.vstack([derivatives, *cubic]), residuals)
    if not 3 <= rough_spare < spare:
        return 0
    rough_variance = max(rough_squares / rough_spare, constants.least_misfit**2)
    return (squares - rough_squares) / (spare - rough_spare) / rough_variance


def _left_over(terms: Array, residuals: Array) -> tuple[float, int]:
    """The sum of squares that the terms can't explain, and its degrees of freedom."""
    solution, _, rank, _ = np.linalg.lstsq(terms.T, residuals, rcond=1e-7)
    return float(np.sum((residuals - solution @ terms) ** 2)), len(residuals) - int(rank)
