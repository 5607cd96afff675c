"""How a run is fitted to its hardware. Nothing here changes what is trained."""

import math
import os
import re
from dataclasses import dataclass

import torch

from scalingsweep.api.base import UserError
from scalingsweep.api.contract import MEMORY_VARIABLE, Run
from scalingsweep.api.flops import training_flops
from scalingsweep_trainer.distributed.world import World
from scalingsweep_trainer.hardware import memory
from scalingsweep_trainer.hardware.devices import can_compile, peak_flops
from scalingsweep_trainer.optim.hyperparameters import Hyperparameters

_CPU_MEMORY = 4e9
_USABLE_MEMORY = 0.75  # the rest is for the allocator's gaps, NCCL and workspaces
_INFERENCE_LOGIT_BYTES = 10  # validation keeps each logit in bf16 and twice in float32
_COMPILE_SECONDS = 60  # a run that is expected to be shorter would not repay compiling


@dataclass(frozen=True)
class Execution:
    dtype: torch.dtype
    micro_batch: int  # sequences in one pass of one process
    passes: int  # passes in a step
    inference_batch: int  # sequences in one pass of validation
    loss_chunk: int  # tokens whose logits exist at once
    shard: bool
    recompute: bool
    compile: bool

    @property
    def inference_chunk(self) -> int:
        return max(1, self.loss_chunk * self.dtype.itemsize // _INFERENCE_LOGIT_BYTES)


def flops_per_token(run: Run) -> float:
    """6N, and attention over the whole context, as PaLM, llm.c and torch's counter have it."""
    attention = 12 * run.shape.depth * run.shape.width * run.context_length
    return training_flops(run.shape.params(run.vocab_size), tokens=1) + attention


def _stated_memory() -> float | None:
    stated = os.environ.get(MEMORY_VARIABLE)
    if stated and not re.fullmatch(r"\d+(\.\d+)?", stated):
        raise UserError(f"${MEMORY_VARIABLE} is {stated!r}: give a plain number of gigabytes, such as 20")
    return float(stated) * 1e9 if stated else None


@dataclass(frozen=True)
class Hardware:
    gpu: bool
    dtype: torch.dtype
    memory: float  # bytes that each process may use
    peak_flops: float | None
    processes: int
    compiler: bool

    @classmethod
    def of(cls, world: World) -> "Hardware":
        gpu = world.device.type == "cuda"
        free = _stated_memory() or (torch.cuda.mem_get_info()[0] if gpu else _CPU_MEMORY)
        bf16 = gpu and torch.cuda.is_bf16_supported(including_emulation=False)
        peak = (gpu and peak_flops(torch.cuda.get_device_name())) or 0
        # Triton supports the GPUs that have bf16.
        compiler = bf16 and can_compile()
        # Processes on unlike GPUs must still agree on every choice, so each takes the least.
        free, all_bf16, peak, all_compile = (
            -least for least in world.all_reduce_max(-free, -bf16, -peak, -compiler)
        )
        dtype = torch.bfloat16 if all_bf16 else torch.float32
        return cls(gpu, dtype, free, peak or None, world.size, bool(all_compile))

    def fit(self, run: Run, settings: Hyperparameters) -> Execution:
        shape, usable = run.shape, self.memory * _USABLE_MEMORY
        shard = self.processes > 1 and memory.state_bytes(run, settings) > usable / 2
        spare = usable - memory.fixed_bytes(run, settings, self.dtype, self.processes, shard)

        # A GPU needs large pieces of work to be busy. A CPU is faster on those that fit its caches.
        most_logits, most_tokens = (1 << 31, 1 << 17) if self.gpu else (1 << 22, 1 << 12)
        logit_bytes = 2 * self.dtype.itemsize  # compiled, the odds may get a place of their own
        logits = min(most_logits, spare / 8 / logit_bytes)
        loss_chunk = 1 << int(math.log2(max(16, logits / run.vocab_size)))
        spare -= min(loss_chunk, most_tokens) * run.vocab_size * logit_bytes

        compiles = self.compiler and self._eager_seconds(run, settings) > _COMPILE_SECONDS
        block = memory.activation_bytes(shape, self.dtype, compiles)
        # One block's worth more is for the gradients in flight.
        sequence = (shape.depth + 1) * block * run.context_length
        recompute = sequence > spare
        if recompute:
            sequence = (shape.depth * shape.width * self.dtype.itemsize + 2 * block) * run.context_length
        largest = max(1, min(int(spare / sequence), most_tokens // run.context_length))
        share = math.ceil(settings.batch / self.processes)
        passes = math.ceil(share / largest)
        return Execution(
            dtype=self.dtype,
            micro_batch=math.ceil(share / passes),
            passes=passes,
            inference_batch=largest,
            loss_chunk=loss_chunk,
            shard=shard,
            recompute=recompute,
            compile=compiles,
        )

    def _eager_seconds(self, run: Run, settings: Hyperparameters) -> float:
        """Roughly: a fifth of the peak, or 2 ms of kernel launches a step for each block."""
        speed = 0.2 * (self.peak_flops or 100e12) * self.processes
        return max(flops_per_token(run) * run.tokens / speed, 2e-3 * run.shape.depth * settings.steps)
