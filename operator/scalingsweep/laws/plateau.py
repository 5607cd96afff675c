"""Budgets too small to learn more than pairs of tokens. Plain Python.

The loss lingers at the bigram floor before it follows a law. A self-designed sweep chose such budgets
itself, so it moves on from them and does not let them bend its fit.
"""

from collections.abc import Iterable, Sequence

from scalingsweep.laws.measurement import Measurement

MARGIN = 0.05  # a loss this close under the floor is still on the plateau
MIN_KEPT = 8


def stuck_budgets(runs: Iterable[Measurement], bigram_loss: float | None) -> list[float]:
    """The lowest budgets, up to the first with a run that is clear of the floor."""
    if bigram_loss is None:
        return []
    losses = [(run.budget, run.loss) for run in runs if run.budget and not run.left_out]
    clear = [budget for budget, loss in losses if loss < (1 - MARGIN) * bigram_loss]
    return sorted({budget for budget, _ in losses if all(budget < other for other in clear)})


def find_on_plateau(runs: Sequence[Measurement], bigram_loss: float | None) -> list[Measurement]:
    """The runs of as many stuck budgets as a fit can spare."""
    spared = []
    for stuck in stuck_budgets(runs, bigram_loss):
        rest = {(run.budget, run.params) for run in runs if run.budget and run.budget > stuck}
        if len(rest) >= MIN_KEPT and len({budget for budget, _ in rest}) > 1:
            spared.append(stuck)
    return [run for run in runs if run.budget in spared]
