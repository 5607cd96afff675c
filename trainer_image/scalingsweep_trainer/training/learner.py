"""A model on its device with its optimizer: all that a step changes and a checkpoint holds."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial

import torch
from torch import Tensor, nn

from scalingsweep.api.contract import Run
from scalingsweep_trainer.distributed.world import World
from scalingsweep_trainer.hardware.execution import Execution
from scalingsweep_trainer.model.decoder import Decoder
from scalingsweep_trainer.model.loss import OddsKernel, cross_entropy, odds
from scalingsweep_trainer.optim.hyperparameters import Hyperparameters
from scalingsweep_trainer.optim.optimizer import Optimizer
from scalingsweep_trainer.training import watchdog


class Learner:
    """Its weights are unset until `initialize` draws them, or a checkpoint is restored."""

    def __init__(self, run: Run, settings: Hyperparameters, execution: Execution, world: World) -> None:
        self.run, self.settings, self.execution, self.world = run, settings, execution, world
        # A model that is too large for one device takes no memory until it is sharded.
        with torch.device("meta") if execution.shard else world.device:
            self.model = Decoder(run.shape, run.vocab_size, execution.dtype, execution.recompute)
        self._odds: OddsKernel = odds
        if execution.compile:
            # The blocks share one compiled graph, so a deep model compiles as soon as a shallow one.
            for block in self.model.blocks:
                block.compile(fullgraph=True, dynamic=False)
            self._odds = torch.compile(odds, fullgraph=True, dynamic=False)
            torch._dynamo.config.optimize_ddp = False  # gradients already come a block at a time
        self._module = world.distribute(self.model, execution.shard)
        self.optimizer = Optimizer(self.model, settings, world)
        self.steps_done = 0
        # Kept on the device, so that a step never waits for a number to come back.
        self.losses = torch.zeros(settings.steps, device=world.device)
        self._loss_scale = torch.zeros((), device=world.device)

    @property
    def tokens_done(self) -> int:
        return self.settings.sequences_after(self.steps_done) * self.run.context_length

    def initialize(self) -> None:
        for weight, value in self.model.initial_weights(self.run.seed):
            watchdog.feed()
            self.world.local(weight).copy_(self.world.part(value))
            for moment in self.optimizer.moments[weight]:
                moment.zero_()  # a damaged checkpoint may have been half read

    def weights_in_lockstep(self) -> Iterator[tuple[str, nn.Parameter]]:
        """For slow work with the disk: no process waits longer than the leader takes over one weight."""
        for name, weight in self.model.named_parameters():
            self.world.barrier()
            watchdog.feed()
            yield name, weight

    def step(self, batch: Tensor) -> None:
        """One update from this process's [passes, micro-batch, context + 1] tokens."""
        step = self.steps_done
        tokens = self.settings.sequences_after(step + 1) * self.run.context_length - self.tokens_done
        self._loss_scale.fill_(self.world.size / tokens)  # the processes' gradients are averaged
        self.optimizer.schedule(step)
        self.losses[step] = self._train_on(batch)
        self.steps_done += 1

    @torch.no_grad()
    def infer(self, tokens: Tensor, read_out: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        """A forward pass of any shape. Every process must make it, since the weights may be sharded."""
        watchdog.feed()
        with torch.compiler.set_stance("force_eager") if self.execution.compile else nullcontext():
            answer: Tensor = self.model(tokens, read_out)
        return answer

    def _train_on(self, batch: Tensor) -> Tensor:
        world = self.world
        total = torch.zeros((), device=world.device)
        for index, sequences in enumerate(batch, start=1):
            read_out = partial(
                cross_entropy,
                targets=sequences[:, 1:],
                scale=self._loss_scale,
                chunk=self.execution.loss_chunk,
                kernel=self._odds,
            )
            with world.accumulating(self._module, more_to_come=index < len(batch)):
                loss = self._module(sequences[:, :-1].clamp(min=0), read_out)
                loss.backward()
            total += loss.detach()
        self.optimizer.step()
        return world.all_reduce_sum(total) / world.size
