"""Budgets too small to learn more than pairs of tokens.

The loss lingers at the bigram floor before it follows a law. A self-designed sweep chose such budgets
itself, so it moves on from them and does not let them bend its fit.
"""

from collections.abc import Sequence

from scalingsweep.api.row import RunRow

MARGIN = 0.05  # a loss this close under the floor is still on the plateau
MIN_KEPT = 8


def stuck_budgets(runs: Sequence[RunRow], bigram_loss: float | None) -> list[float]:
    """The lowest budgets, up to the first with a run that is clear of the floor."""
    if bigram_loss is None:
        return []
    losses = [(run.budget, run.loss) for run in runs if run.loss and not run.verifies]
    clear = [budget for budget, loss in losses if loss < (1 - MARGIN) * bigram_loss]
    return sorted({budget for budget, _ in losses if all(budget < other for other in clear)})


def past_plateau(runs: Sequence[RunRow], bigram_loss: float | None) -> list[RunRow]:
    """The runs with a loss, less those of the stuck budgets that a fit can spare."""
    kept = [run for run in runs if run.loss and not run.verifies]
    for budget in stuck_budgets(runs, bigram_loss):
        rest = [run for run in kept if run.budget > budget]
        if (
            len({(run.budget, run.params) for run in rest}) >= MIN_KEPT
            and len({run.budget for run in rest}) > 1
        ):
            kept = rest
    return kept
