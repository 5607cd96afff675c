"""What counts against `totalFlops`: what runs have cost, and what a trial is likely to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from scalingsweep.api.flops import training_flops
from scalingsweep.api.row import RunRow
from scalingsweep.api.task import State
from scalingsweep.api.trial import Trial
from scalingsweep.planning.sizing import BUDGET_TOLERANCE

ROUNDING = 1.1  # a trainer that stays within this factor of what it was asked has only rounded
ERRATIC_RESERVE = 1.5  # covers a trainer that can only double or halve a run


@dataclass(frozen=True)
class CostModel:
    """What a trial really costs, learnt from what the trainer has trained against what it was asked for."""

    min_flops: float = 0  # it trains no less, whatever it is asked
    min_tokens: float = 0
    overshoot: float = 1  # at worst, above those floors
    erratic: bool = False  # it misses budgets, so the next miss may be the worst yet

    @classmethod
    def of(cls, runs: Sequence[RunRow]) -> Self:
        finished = [run for run in runs if run.state is State.SUCCEEDED and not run.verifies]
        if not finished:
            return cls()
        flops, tokens = min(run.flops for run in finished), min(run.tokens for run in finished)
        if all(ROUNDING * run.budget > flops for run in finished):
            flops = 0
        if all(ROUNDING * run.budget > training_flops(run.params, tokens) for run in finished):
            tokens = 0
        # Rounding to whole batches matters less as runs grow, so the small runs are no guide.
        large = max(run.budget for run in finished) / 10
        ratios = [
            run.flops / run.budget
            for run in finished
            if run.budget >= large and run.flops > ROUNDING * max(flops, training_flops(run.params, tokens))
        ]
        erratic = not ratios or any(abs(ratio - 1) > BUDGET_TOLERANCE for ratio in ratios)
        return cls(flops, tokens, max([1, *ratios]), erratic)

    def floor(self, run: Trial | RunRow) -> float:
        return max(self.min_flops, training_flops(run.params, self.min_tokens))

    def cost(self, run: Trial | RunRow) -> float:
        """What an attempt at the run is expected to spend."""
        return max(self.overshoot * run.flops, self.floor(run))

    def reserve(self, run: Trial | RunRow) -> float:
        """What a new round sets aside for the run."""
        return max(self.cost(run), ERRATIC_RESERVE * run.flops if self.erratic else 0)


def charged(runs: Sequence[RunRow]) -> float:
    """Finished runs as they were trained, and failed attempts."""
    overshoot = CostModel.of(runs).overshoot
    return sum(
        run.flops * run.trained + overshoot * (run.flops_lost or 0) for run in runs if not run.verifies
    )
