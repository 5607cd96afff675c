"""The bytes that a run takes on each device, at most. The tests hold full-size steps to these estimates."""

import torch

from scalingsweep.api.contract import Run
from scalingsweep.api.shape import Shape
from scalingsweep_trainer.optim.hyperparameters import Hyperparameters

_FLOAT = torch.float32.itemsize


def state_bytes(run: Run, settings: Hyperparameters) -> int:
    """Every weight with its gradient and moments, over all the processes that it is sharded between."""
    blocks, tables = run.shape.params(vocab_size=0), 2 * run.vocab_size * run.shape.width
    return _FLOAT * ((3 if settings.muon else 4) * blocks + 4 * tables)


def fixed_bytes(
    run: Run, settings: Hyperparameters, dtype: torch.dtype, processes: int, shard: bool
) -> float:
    """All that does not grow with the micro-batch."""
    blocks, head = run.shape.params(vocab_size=0), run.vocab_size * run.shape.width
    loss = head * (3 * dtype.itemsize + _FLOAT)  # the head's copies, and its gradient over the chunks
    if shard:
        # The embedding, the head and two blocks are gathered at once, and their gradients reduced in float32.
        gathered = (2 * head + 2 * blocks / run.shape.depth) * (2 * dtype.itemsize + _FLOAT)
        return state_bytes(run, settings) / processes + gathered + loss
    cast = blocks * dtype.itemsize if dtype != torch.float32 else 0  # kept for the backward pass
    buckets = (blocks + 2 * head) * _FLOAT if processes > 1 else 0  # DDP's
    return state_bytes(run, settings) + cast + buckets + loss


def activation_bytes(shape: Shape, dtype: torch.dtype, compiled: bool) -> int:
    """What one block keeps of one token for the backward pass."""
    widths, mlp_widths = (10, 3) if compiled else (12, 4)
    return (widths * shape.width + mlp_widths * shape.mlp_width) * dtype.itemsize
