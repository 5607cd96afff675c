"""Muon: momentum whose matrices are orthogonalized before they are applied (Jordan et al., 2024).

It is not torch.optim's, which takes one matrix at a time and can't share the work between processes.
"""

import math
from collections import defaultdict

import torch
from torch import Tensor, nn

from scalingsweep_trainer.distributed.world import World
from scalingsweep_trainer.optim.hyperparameters import Hyperparameters

_STACK_ELEMENTS = 1 << 26  # of one process's share of a stack, unless one matrix is larger
# Each (a, b, c) is the as + bs^3 + cs^5 that comes nearest to 1 on what the one before leaves of [0.03, 1],
# as in Polar Express (Amsel et al., 2025). A fourth and a fifth cost time and gained no loss.
_SHORT_ITERATION = [(7.2994, -20.1711, 14.4542), (2.9069, -2.1368, 0.4562), (2.0434, -1.4111, 0.3811)]
_SHORT_ITERATION_ROWS = 256
# Larger matrices have smaller singular values, and get Muon's published iteration.
_FULL_ITERATION = [(3.4445, -4.7750, 2.0315)] * 5
_MARGIN = 1.02  # rounding must not carry a singular value past the range that a polynomial was made for


class MuonGroup:
    """Matrices of one shape, which take their step as one stack."""

    def __init__(
        self, weights: list[nn.Parameter], dtype: torch.dtype, settings: Hyperparameters, world: World
    ) -> None:
        self.weights, self._dtype, self._settings, self._world = weights, dtype, settings, world
        self._parts = [world.local(weight) for weight in weights]
        self._momenta = self._parts[0].new_zeros(len(weights), *self._parts[0].shape)
        self.moments = [[momentum] for momentum in self._momenta]

    def step(self, gradients: list[Tensor], schedule: Tensor) -> None:
        settings, (inputs, outputs) = self._settings, self.weights[0].shape
        stack = torch.stack(gradients)
        self._momenta.lerp_(stack, 1 - settings.momentum)
        nesterov = stack.lerp_(self._momenta, settings.momentum).to(self._dtype)
        directions = self._world.map_matrices(orthogonalize, nesterov, rows=inputs)
        lr = settings.matrix_lr * schedule
        # Scaled so that a matrix's outputs change as much for each feature, whatever its shape.
        updates = stack.copy_(directions).mul_(lr * math.sqrt(max(1, outputs / inputs)))
        torch._foreach_mul_(self._parts, 1 - lr * settings.weight_decay)
        torch._foreach_sub_(self._parts, updates.unbind())


def stackable(matrices: list[nn.Parameter], processes: int) -> list[list[nn.Parameter]]:
    by_shape = defaultdict(list)
    for matrix in matrices:
        by_shape[matrix.shape].append(matrix)
    groups = []
    for shape, alike in by_shape.items():
        count = processes * max(1, _STACK_ELEMENTS // (shape.numel() * processes))
        groups += [alike[start : start + count] for start in range(0, len(alike), count)]
    return groups


def orthogonalize(stack: Tensor) -> Tensor:
    """Moves each matrix's singular values to about 1, by Newton-Schulz iteration."""
    tall = stack.size(1) > stack.size(2)

    def gram(x: Tensor) -> Tensor:
        return torch.bmm(x.mT, x) if tall else torch.bmm(x, x.mT)

    def times(factor: Tensor, x: Tensor) -> Tensor:
        return torch.bmm(x, factor) if tall else torch.bmm(factor, x)

    first, *others = _SHORT_ITERATION if min(stack.shape[1:]) <= _SHORT_ITERATION_ROWS else _FULL_ITERATION
    x = stack / _frobenius(stack)
    square = gram(x)
    # The Gram matrix bounds the largest singular value more tightly, which saves an iteration.
    bound = _frobenius(square) * _MARGIN
    x = times(_factor(square / bound, *first) * bound.rsqrt(), x)
    for polynomial in others:
        x = times(_factor(gram(x), *polynomial), x)
    return x


def _factor(gram: Tensor, a: float, b: float, c: float) -> Tensor:
    factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
    factor.diagonal(dim1=1, dim2=2).add_(a)
    return factor


def _frobenius(stack: Tensor) -> Tensor:
    norms: Tensor = torch.linalg.vector_norm(stack, dim=(1, 2), keepdim=True)
    return norms.clamp(min=1e-20)
