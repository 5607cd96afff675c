"""This process's share of each step's sequences, read ahead and sent to the device without waiting."""

from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from scalingsweep_trainer.data import Corpus
from scalingsweep_trainer.distributed.world import World
from scalingsweep_trainer.hardware.execution import Execution
from scalingsweep_trainer.model.loss import PADDING
from scalingsweep_trainer.optim.hyperparameters import Hyperparameters

_READ_SEQUENCES = 1024  # small batches are read many steps at a time


def batches(
    corpus: Corpus, seed: int, settings: Hyperparameters, execution: Execution, world: World, first_step: int
) -> Generator[Tensor, None, None]:
    """[passes, micro-batch, context + 1] for each step. Padding keeps that shape, so nothing recompiles."""
    rows = execution.passes * execution.micro_batch
    stride = max(1, _READ_SEQUENCES // settings.batch)

    def read(first: int) -> Tensor:
        spans = []
        for step in range(first, min(first + stride, settings.steps)):
            end = settings.sequences_after(step + 1)
            start = min(step * settings.batch + world.rank * rows, end)
            spans.append((start, min(start + rows, end)))
        offset = spans[0][0]
        sequences = corpus.train_batch(seed, offset, max(1, spans[-1][1] - offset))
        padded = np.full((len(spans), rows, sequences.shape[1]), PADDING)
        for batch, (start, end) in zip(padded, spans, strict=True):
            batch[: end - start] = sequences[start - offset : end - offset]
        return torch.from_numpy(padded).view(len(spans), execution.passes, execution.micro_batch, -1)

    with ThreadPoolExecutor(1) as reader:
        upcoming = reader.submit(read, first_step)
        for following in range(first_step + stride, settings.steps + stride, stride):
            steps = upcoming.result()
            if following < settings.steps:
                upcoming = reader.submit(read, following)
            if world.device.type == "cuda":
                steps = steps.pin_memory().to(world.device, non_blocking=True)
            yield from steps
