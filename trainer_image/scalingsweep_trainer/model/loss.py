"""Next-token cross-entropy that never holds more than one chunk of logits.

Each chunk's gradient is taken as soon as its logits exist, so nothing is kept or computed twice. The softmax
is left as odds against the target, exp(logit - the target's logit), which take no search for a row's
maximum. Their sum is exp(loss), and dividing by it is left to the small matrices on either side.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

PADDING = -1  # a target that counts for nothing
Z_LOSS = 1e-4  # times (ln Z)^2. It keeps the logits of a long run from drifting; docs/trainer.md has sources
MAX_LOG_ODDS = 60.0  # keeps every sum finite. Only a token whose loss is higher still is affected
_VOCAB_MULTIPLE = 64  # tensor cores are several times slower on an odd size such as GPT-2's 50,257


class Odds(NamedTuple):
    each: Tensor  # [tokens, padded vocabulary], with 0 in the padding
    total: Tensor  # [tokens, 1], in float32
    target_logit: Tensor  # the same


OddsKernel = Callable[[Tensor, Tensor, Tensor, int], Odds]


def odds(states: Tensor, head: Tensor, targets: Tensor, vocab_size: int) -> Odds:
    """For a head of [padded vocabulary, width]. Compiled, all that follows the product is one pass."""
    logits = states @ head.T
    target_logit = logits.gather(1, targets)
    each = logits.sub_(target_logit).clamp_(max=MAX_LOG_ODDS).exp_()
    each[:, vocab_size:] = 0
    return Odds(each, each.sum(1, keepdim=True, dtype=torch.float32), target_logit.float())


def cross_entropy(
    states: Tensor, head: Tensor, *, targets: Tensor, scale: Tensor, chunk: int, kernel: OddsKernel = odds
) -> Tensor:
    """`scale` times the summed loss of `states @ head`. The z-loss is in its gradient, not in its value."""
    targets = targets.reshape(-1, 1)
    weights = (targets != PADDING) * scale
    apply: Callable[..., Tensor] = _CrossEntropy.apply
    return apply(states, head, targets.clamp(min=0), weights, chunk, kernel)


class _CrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        states: Tensor,
        head: Tensor,
        targets: Tensor,
        weights: Tensor,
        chunk: int,
        kernel: OddsKernel,
    ) -> Tensor:
        vocab_size = head.size(1)
        head = functional.pad(head.T, (0, 0, 0, -vocab_size % _VOCAB_MULTIPLE)).contiguous()
        states_gradient = torch.empty_like(states)
        head_gradient = head.new_zeros(head.T.shape, dtype=torch.float32)
        losses = torch.empty_like(weights)
        for start in range(0, len(states), chunk):
            rows = slice(start, start + chunk)
            errors, total, target_logit = kernel(states[rows], head, targets[rows], vocab_size)
            losses[rows] = loss = total.log()
            # The logits' gradient is (1 + 2 Z_LOSS ln Z) odds / total, less 1 at the target.
            divisor = total / (1 + 2 * Z_LOSS * (target_logit + loss))
            errors.scatter_(1, targets[rows], (1 - divisor).to(errors.dtype))
            factor = weights[rows] / divisor
            torch.mul(errors @ head, factor, out=states_gradient[rows])
            head_gradient += (states[rows] * factor).to(errors.dtype).T @ errors
            del errors  # before the next chunk's are made
        ctx.save_for_backward(states_gradient, head_gradient[:, :vocab_size].to(head.dtype))
        return (losses * weights).sum()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        states_gradient, head_gradient = ctx.saved_tensors
        return states_gradient * gradient, head_gradient * gradient, None, None, None, None
