"""Timed runs of the built-in trainer on the built-in corpus, for the trainer's benchmarks."""

import time
from dataclasses import dataclass
from functools import cache

import torch

from scalingsweep.api.contract import Run
from scalingsweep.api.flops import training_flops
from scalingsweep.api.recipe import Recipe
from scalingsweep.api.training import BUILT_IN_VOCAB_SIZE, Data
from scalingsweep.planning.shapes import shape_near
from scalingsweep_trainer.data import Corpus, open_corpus
from scalingsweep_trainer.distributed.world import World
from scalingsweep_trainer.hardware.devices import claim_device
from scalingsweep_trainer.hardware.execution import Hardware
from scalingsweep_trainer.optim.hyperparameters import hyperparameters
from scalingsweep_trainer.training.batches import batches
from scalingsweep_trainer.training.evaluation import evaluate
from scalingsweep_trainer.training.learner import Learner


@dataclass(frozen=True)
class Timed:
    loss: float
    seconds: float  # of the steps after the first, which pays for any compiling
    first_step_seconds: float


def clock(gpu: bool) -> float:
    """Wall time on a GPU. CPU time otherwise, which other work on the machine disturbs less."""
    if not gpu:
        return time.process_time()
    torch.cuda.synchronize()
    return time.perf_counter()


@cache
def built_in_corpus(context_length: int) -> Corpus:
    return open_corpus(Data(), None, context_length)


def plan_run(
    params: float,
    tokens: float,
    *,
    context_length: int = 64,
    vocab_size: int = BUILT_IN_VOCAB_SIZE,
    gpu: bool = False,
    seed: int = 0,
    **overrides: object,
) -> Run:
    recipe = Recipe.model_validate(overrides)
    shape = shape_near(params, vocab_size, recipe)
    return Run(
        name="benchmark",
        sweep="benchmark",
        flops=training_flops(shape.params(vocab_size), tokens),
        params=shape.params(vocab_size),
        tokens=round(tokens / context_length) * context_length,
        seed=seed,
        shape=shape,
        vocab_size=vocab_size,
        context_length=context_length,
        recipe=recipe,
        gpus=int(gpu),
        folder="",
        cache_folder="",
    )


def new_learner(run: Run) -> Learner:
    world, settings = World(claim_device(run.gpus, local_rank=0)), hyperparameters(run)
    learner = Learner(run, settings, Hardware.of(world).fit(run, settings), world)
    learner.initialize()
    return learner


def take_steps(learner: Learner, corpus: Corpus, count: int) -> float:
    """The seconds that the next steps take, reading their data included."""
    run, last = learner.run, learner.steps_done + count
    began = clock(run.gpus > 0)
    for batch in batches(
        corpus, run.seed, learner.settings, learner.execution, learner.world, learner.steps_done
    ):
        learner.step(batch)
        if learner.steps_done == last:
            break
    return clock(run.gpus > 0) - began


def train_timed(run: Run) -> Timed:
    corpus, learner = built_in_corpus(run.context_length), new_learner(run)
    first = take_steps(learner, corpus, 1)
    rest = take_steps(learner, corpus, learner.settings.steps - 1)
    return Timed(evaluate(learner, torch.from_numpy(corpus.validation())).loss, rest, first)
