"""The processes that share a run. For one process alone, every method here does nothing.

Under DDP each process holds whole weights. Under FSDP2 it holds a run of rows of each: its part.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel

from scalingsweep_trainer.model.decoder import Decoder

# Its name before torch 2.13, which warns of it.
_all_gather_single = getattr(distributed, "all_gather_single", None) or distributed.all_gather_into_tensor


class World:
    def __init__(self, device: torch.device, rank: int = 0, size: int = 1) -> None:
        self.device, self.rank, self.size = device, rank, size
        self.leads = rank == 0
        self._sharded = False

    def distribute(self, model: Decoder, shard: bool) -> nn.Module:
        """Returns what to call in the model's place. One that is to be sharded comes on the meta device."""
        self._sharded = shard
        if not shard:
            if self.size == 1:
                return model
            # Every process sets the same weights afterwards, so there is nothing to send.
            return DistributedDataParallel(model, init_sync=False, gradient_as_bucket_view=True)

        from torch.distributed.device_mesh import init_device_mesh
        from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

        mesh = init_device_mesh(self.device.type, (self.size,))
        precision = MixedPrecisionPolicy(model.dtype, reduce_dtype=torch.float32, cast_forward_inputs=False)
        for module in *model.blocks, model:
            fully_shard(module, mesh=mesh, mp_policy=precision, reshard_after_forward=True)
        return model.to_empty(device=self.device)

    @contextmanager
    def accumulating(self, module: nn.Module, more_to_come: bool) -> Iterator[None]:
        """DDP exchanges gradients once a step. FSDP2 does so every pass, to keep them sharded."""
        if more_to_come and isinstance(module, DistributedDataParallel):
            with module.no_sync():
                yield
        else:
            yield

    def local(self, tensor: Any) -> Tensor:
        """What this process holds of a weight or its gradient."""
        held: Tensor = tensor.detach().to_local() if self._sharded else tensor.detach()
        return held

    def part(self, whole: Tensor) -> Tensor:
        return self._share_of(whole) if self._sharded else whole

    def whole(self, part: Tensor, weight: Tensor) -> Tensor:
        """Joins every process's part of a tensor that is shaped like `weight`."""
        return self._all_gather(part, len(weight)) if self._sharded else part

    def map_matrices(self, function: Callable[[Tensor], Tensor], stack: Tensor, rows: int) -> Tensor:
        """`function` of a stack of matrices with that many rows, each computed by one process.

        Under FSDP2 the stack and the answer hold this process's part of each matrix. Only the process
        that computes a matrix ever has it whole, so memory does not grow with the processes.
        """
        if self.size == 1:
            return function(stack)
        if not self._sharded:
            return self._all_gather(function(self._share_of(stack)), len(stack))
        count, held, columns = stack.shape
        each, height = math.ceil(count / self.size), math.ceil(rows / self.size)
        parts = functional.pad(stack, (0, 0, 0, height - held, 0, each * self.size - count))
        parts = self._all_to_all(parts.reshape(self.size, each, height, columns))
        answers = function(parts.transpose(0, 1).flatten(1, 2)[:, :rows])
        parts = functional.pad(answers, (0, 0, 0, height * self.size - rows))
        parts = self._all_to_all(parts.reshape(each, self.size, height, columns).transpose(0, 1))
        return parts.flatten(0, 1)[:count, :held]

    def norm(self, parts: list[Tensor]) -> Tensor:
        squares = torch.stack(torch._foreach_norm(parts)).square().sum()
        return (self.all_reduce_sum(squares) if self._sharded else squares).sqrt()

    def all_reduce_sum(self, tensor: Tensor) -> Tensor:
        if self.size > 1:
            distributed.all_reduce(tensor)
        return tensor

    def all_reduce_max(self, *numbers: float) -> list[float]:
        """It goes between hosts, so it waits for no GPU."""
        if self.size == 1:
            return list(numbers)
        tensor = torch.tensor(numbers, dtype=torch.float64)
        distributed.all_reduce(tensor, distributed.ReduceOp.MAX)
        return tensor.tolist()

    def barrier(self) -> None:
        self.all_reduce_max(0)

    def broadcast(self, tensor: Tensor) -> Tensor:
        """The leader's tensor."""
        if self.size > 1:
            distributed.broadcast(tensor, src=0)
        return tensor

    def _share_of(self, whole: Tensor) -> Tensor:
        share = math.ceil(len(whole) / self.size)
        return whole[self.rank * share : (self.rank + 1) * share]

    def _all_gather(self, share: Tensor, count: int) -> Tensor:
        padded = share.new_zeros(math.ceil(count / self.size), *share.shape[1:])
        padded[: len(share)] = share
        joined = share.new_empty(self.size * len(padded), *share.shape[1:])
        _all_gather_single(joined, padded)
        return joined[:count]

    def _all_to_all(self, outgoing: Tensor) -> Tensor:
        incoming = outgoing.new_empty(outgoing.shape)
        distributed.all_to_all_single(incoming, outgoing.contiguous())
        return incoming
