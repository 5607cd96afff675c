"""One rank's GPU, faked: tensors have a device and a size but no data, and collectives send nothing.

torch's DDP and FSDP2 take only real kinds of device, so the fake GPU goes by the name of the CPU. The host
is then the meta device, made the default: a tensor that is left there can't meet one on the GPU.
"""

import weakref
from contextlib import contextmanager
from unittest import mock

import torch
from torch import distributed
from torch._subclasses import FakeTensorMode
from torch.distributed.algorithms.ddp_comm_hooks.debugging_hooks import noop_hook
from torch.distributed.tensor import DTensor
from torch.nn.parallel import DistributedDataParallel
from torch.testing._internal.distributed.fake_pg import FakeStore
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

GPU, HOST = torch.device("cpu"), torch.device("meta")
SMALL = 1 << 14  # elements. Such tensors are many, and add up to little


class MemoryMeter(TorchDispatchMode):
    """Counts the bytes that are alive on the GPU, as eager kernels would allocate them."""

    def __init__(self):
        super().__init__()
        self.storages, self.peak = weakref.WeakSet(), 0

    @property
    def alive(self):
        """Summed afresh, since FSDP2 frees a storage by resizing it."""
        return sum(storage.nbytes() for storage in self.storages)

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if DTensor in types:
            return NotImplemented  # it comes back as operations on this rank's part
        out = op(*args, **kwargs or {})
        for tensor in tree_leaves(out) if op.namespace != "prim" and not op.is_view else ():
            if isinstance(tensor, torch.Tensor) and tensor.device == GPU and tensor.numel() > SMALL:
                self.storages.add(tensor.untyped_storage())
                self.peak = max(self.peak, self.alive)
        return out


def flash_attention(query, key, value, is_causal):
    return torch.ops.aten._scaled_dot_product_flash_attention(query, key, value, 0.0, is_causal)[0]


class FusedNorm(torch.autograd.Function):
    """Keeps what CUDA's RMSNorm kernel keeps."""

    @staticmethod
    def forward(ctx, x, shape, gain, epsilon):
        ctx.save_for_backward(x, gain)
        return x.clone() if gain is None else x * gain

    @staticmethod
    def backward(ctx, gradient):
        x, gain = ctx.saved_tensors
        return gradient * x, None, None if gain is None else torch.zeros_like(gain), None


class SilentDDP(DistributedDataParallel):
    """DDP's own all-reduce wants an answer, which the fake process group does not give."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.register_comm_hook(None, noop_hook)


@contextmanager
def fake_gpu(ranks=1):
    distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=ranks)
    mesh = distributed.device_mesh.init_device_mesh(GPU.type, (ranks,))  # it reads its own tensor
    try:
        with (
            mock.patch("torch.distributed.device_mesh.init_device_mesh", return_value=mesh),
            mock.patch("torch.nn.functional.scaled_dot_product_attention", flash_attention),
            mock.patch("torch.nn.functional.rms_norm", FusedNorm.apply),
            mock.patch("scalingsweep_trainer.distributed.world.DistributedDataParallel", SilentDDP),
            FakeTensorMode(allow_non_fake_inputs=True),
            MemoryMeter() as meter,
        ):
            yield meter
    finally:
        distributed.destroy_process_group()
