"""What a set of runs can support, and which further runs would settle the rest."""

from dataclasses import dataclass

import numpy as np

from scalingsweep.api.defaults import DEFAULT_TOKENS_PER_PARAM
from scalingsweep.api.flops import params_at_ratio
from scalingsweep.api.units import format_count, format_flops
from scalingsweep.laws.sample import Sample, count_distinct
from scalingsweep.laws.surface import LINE_WIDTH

LEAST_FOR_LINE = 4
LEAST_FOR_SURFACE = 6
LEAST_FLOPS_SPAN = 1.9
# Repeats up to here are worth nearly as much as fresh tokens, so such runs still show the valley.
FEW_EPOCHS = 4.5


@dataclass(frozen=True)
class Line:
    """Runs that all have about `params` x (C / the largest C)^exponent params."""

    params: float
    exponent: float

    @property
    def scales_both(self) -> bool:
        return 0.25 < self.exponent < 0.75


def find_line(sample: Sample) -> Line | None:
    """One size, one token count, one ratio or the like: size and data can't be told apart."""
    if not spans_budgets(sample):
        return None
    exponent, intercept = np.polyfit(sample.logs.flops, np.log(sample.params), 1).tolist()
    offsets = np.log(sample.params) - intercept - exponent * sample.logs.flops
    if np.ptp(offsets) > np.log(LINE_WIDTH) or not -0.1 < exponent < 1.1:
        return None
    return Line(float(np.exp(intercept)), exponent)


def spans_budgets(sample: Sample) -> bool:
    return len(sample) > 1 and bool(sample.flops.max() >= LEAST_FLOPS_SPAN * sample.flops.min())


def loss_falls(sample: Sample) -> bool:
    flops = sample.logs.flops
    early = flops <= flops.min() * 2 / 3
    return bool(sample.loss[~early].min() < 0.999 * sample.loss[early].min())


def why_no_forecast(sample: Sample) -> str | None:
    if not len(sample):
        return "No run has a loss yet. Three sizes at each of three budgets give every law."
    flops, params = _best_large_run(sample)
    further = f"{_sizes_around(3 * flops, params * 3**0.5)}, and {_sizes_around(9 * flops, params * 3)}"
    if len(sample) > 1 and not spans_budgets(sample):
        return f"With one budget, nothing says how loss and size change with compute. Add {further}."
    line = find_line(sample)
    if (count_distinct(sample.flops) < LEAST_FOR_LINE) if line else (len(sample) < LEAST_FOR_SURFACE):
        return f"Too few runs for a law ({len(sample)}; it takes {LEAST_FOR_SURFACE}). Add {further}."
    if not loss_falls(sample):
        return (
            "The loss does not fall as compute grows, so there is no law to fit. "
            "Check that it is a final validation loss, and that the larger runs are tuned."
        )
    return None


def why_no_parametric(sample: Sample) -> str | None:
    """For runs that support a forecast."""
    sizes, lengths = count_distinct(sample.params), count_distinct(sample.tokens)
    if line := find_line(sample):
        if line.scales_both:
            same = "one ratio of tokens to params" if abs(line.exponent - 0.5) < 0.05 else "one size a budget"
        else:
            same = "one size" if line.exponent < 0.5 else "one token count"
        cause = f"The runs have {same}, so the best size is unknown and the law holds only for runs like them"
    elif sizes < 3:
        cause = "With two sizes, the size exponent is unknown"
    elif lengths < 3:
        cause = "With two token counts, the data exponent is unknown"
    else:
        return None
    return f"{cause}. {name_valley_runs(sample)}"


def name_valley_runs(sample: Sample, params: float | None = None) -> str:
    """Runs that would show the valley near `params`, the size expected to be best at the top budget."""
    flops = float(sample.flops.max())
    params = params or params_at_ratio(flops, DEFAULT_TOKENS_PER_PARAM)
    return f"Add {_sizes_around(flops / 9, params / 3)}, and {_sizes_around(flops, params)}."


def find_diverged(sample: Sample) -> list[int]:
    """Runs whose loss is half as much again as any smooth law allows, by the word of three others."""
    witnesses = sample[np.arange(0, len(sample), len(sample) // 100 + 1)]
    if len(witnesses) < 4:
        return []
    lacks = sum(
        np.maximum(np.log(theirs) - np.log(ours)[:, None], 0)
        for ours, theirs in ((sample.params, witnesses.params), (sample.fresh_tokens, witnesses.tokens))
    )
    allowed = np.partition(np.log(1.5 * witnesses.loss) + 0.4 * lacks, 2, axis=1)[:, 2]
    diverged = np.flatnonzero((np.log(sample.loss) > allowed) & (sample.epochs <= FEW_EPOCHS))
    # If many seem to have diverged, it is the law that is steeper than a language model's.
    return diverged.tolist() if len(diverged) <= len(sample) / 3 else []


def _best_large_run(sample: Sample) -> tuple[float, float]:
    large = sample[sample.flops >= sample.flops.max() / LEAST_FLOPS_SPAN]
    best = large.loss.argmin()
    return float(large.flops[best]), float(large.params[best])


def _sizes_around(flops: float, params: float) -> str:
    half, same, double = (format_count(params * factor) for factor in (0.5, 1, 2))
    return f"{half}, {same} and {double} params at {format_flops(flops)} FLOPs"
