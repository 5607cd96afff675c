"""Exact match, forecast through per-token accuracy.

Exact match sits at zero and then leaps, so its own curve can't be extended. Per-token accuracy
rises smoothly as the loss falls, and exact match is a power of it.
"""

import math
from collections.abc import Sequence
from statistics import linear_regression, median

from scalingsweep.api.laws import AccuracyLaw
from scalingsweep.laws.measurement import ACCURACY, EXACT_MATCH, Measurement

SPAN = 10  # the tokens in an exact match


def fit_accuracy(measurements: Sequence[Measurement]) -> AccuracyLaw | None:
    runs = [
        (run.loss, run.metrics[ACCURACY], run.metrics.get(EXACT_MATCH))
        for run in measurements
        if 0 < run.metrics.get(ACCURACY, 0) < 1
    ]
    # The better half is nearer to any forecast, and clear of the plateau of always guessing one token.
    runs = sorted(runs, key=lambda run: run[0])[: max(len(runs) // 2, 4)]
    if len(runs) < 3 or runs[-1][0] < 1.01 * runs[0][0]:
        return None
    exponent, log_scale = linear_regression(
        [math.log(loss) for loss, _, _ in runs], [math.log(-math.log(accuracy)) for _, accuracy, _ in runs]
    )
    if not 0 < exponent < 10:
        return None
    spans = [math.log(match, accuracy) for _, accuracy, match in runs if match and match < 1]
    return AccuracyLaw(scale=math.exp(log_scale), exponent=exponent, span=median(spans[:3] or [SPAN]))


def expect_metrics(law: AccuracyLaw | None, loss: float) -> dict[str, float]:
    """Per-token accuracy and exact match at a loss, by their names. Empty without a law."""
    if law is None:
        return {}
    log_accuracy = -law.scale * math.pow(min(loss, 1e9), law.exponent)
    return {ACCURACY: math.exp(log_accuracy), EXACT_MATCH: math.exp(log_accuracy * law.span)}
