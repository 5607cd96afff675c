"""What a run's training losses say: its curve, its latest loss, and whether it has diverged."""

import math

from torch import Tensor

from scalingsweep.api.contract import CurvePoint
from scalingsweep_trainer.optim.hyperparameters import Hyperparameters

_POINTS = 24
_WINDOW = 20  # steps, at least, over which one batch's luck is averaged out


def curve(losses: Tensor, settings: Hyperparameters, context_length: int) -> tuple[CurvePoint, ...]:
    """The mean loss up to each point from the one before. Points are denser early, where the loss moves."""
    points, start = [], 0
    for end in sorted({math.ceil(len(losses) * (point / _POINTS) ** 2) for point in range(1, _POINTS + 1)}):
        loss = losses[start:end].mean().item()
        if not math.isfinite(loss):
            break
        points.append(CurvePoint(tokens=settings.sequences_after(end) * context_length, loss=round(loss, 4)))
        start = end
    return tuple(points)


def latest(losses: Tensor) -> float | None:
    loss = losses[-_WINDOW:].mean().item()
    return loss if math.isfinite(loss) else None


def diverged(losses: Tensor, steps: int, vocab_size: int) -> bool:
    """A loss was not finite, or for 1% of the run the model was clearly worse than a uniform guess.

    The windows are fixed, so the verdict does not depend on when it is asked for.
    """
    window = max(_WINDOW, steps // 100)
    means = losses[: len(losses) // window * window].view(-1, window).mean(1)
    return bool(not losses.isfinite().all() or (means > 1.1 * math.log(vocab_size)).any())
