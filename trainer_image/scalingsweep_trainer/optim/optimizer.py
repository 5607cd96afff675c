"""Muon for the hidden matrices and AdamW for the rest, on this process's part of each weight.

What changes from step to step is in tensors on the device, so a step launches the same kernels each time.
"""

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from scalingsweep_trainer.distributed.world import World
from scalingsweep_trainer.model.decoder import Decoder
from scalingsweep_trainer.optim.hyperparameters import Hyperparameters
from scalingsweep_trainer.optim.muon import MuonGroup, stackable

MAX_GRADIENT_NORM = 1.0


class AdamWGroup:
    """torch's function, without its class, which costs a tiny model more than the arithmetic does."""

    def __init__(
        self, weights: list[nn.Parameter], lr: float, decay: float, settings: Hyperparameters, world: World
    ) -> None:
        self.weights, self._lr, self._decay, self._settings = weights, lr, decay, settings
        self._parts = [world.local(weight) for weight in weights]
        self.moments = [[torch.zeros_like(part), torch.zeros_like(part)] for part in self._parts]
        self.steps_done = torch.zeros(len(weights), device=world.device)
        self._step_counters = list(self.steps_done)

    def step(self, gradients: list[Tensor], schedule: Tensor) -> None:
        adamw(
            self._parts,
            gradients,
            exp_avgs=[first for first, _ in self.moments],
            exp_avg_sqs=[second for _, second in self.moments],
            max_exp_avg_sqs=[],
            state_steps=self._step_counters,
            fused=True,
            lr=self._lr * schedule,
            beta1=self._settings.beta1,
            beta2=self._settings.beta2,
            weight_decay=self._decay,
            eps=1e-10,
            amsgrad=False,
            maximize=False,
        )


class Optimizer:
    def __init__(self, model: Decoder, settings: Hyperparameters, world: World) -> None:
        self._settings, self._world = settings, world
        gains = [weight for weight in model.parameters() if weight.ndim == 1]
        matrices = [weight for weight in model.blocks.parameters() if weight.ndim == 2]
        self._adamw = [
            AdamWGroup([model.embedding], settings.embedding_lr, 0.0, settings, world),
            AdamWGroup([model.head], settings.head_lr, 0.0, settings, world),
            AdamWGroup(gains, settings.gain_lr, 0.0, settings, world),
        ]
        muon = []
        if settings.muon:
            muon = [
                MuonGroup(alike, model.dtype, settings, world) for alike in stackable(matrices, world.size)
            ]
        else:
            self._adamw.append(
                AdamWGroup(matrices, settings.matrix_lr, settings.weight_decay, settings, world)
            )
        self._groups: list[AdamWGroup | MuonGroup] = [*self._adamw, *muon]
        self.moments = {
            weight: moments
            for group in self._groups
            for weight, moments in zip(group.weights, group.moments, strict=True)
        }
        self._schedule = torch.zeros((), device=world.device)
        self.gradient_norm = torch.zeros((), device=world.device)  # the latest, before clipping

    def schedule(self, steps_done: int) -> None:
        """Sets the learning rates for the next step."""
        self._schedule.fill_(self._settings.schedule(steps_done))
        for group in self._adamw:
            group.steps_done.fill_(steps_done)

    @torch.no_grad()
    def step(self) -> None:
        """Applies the gradients and clears them."""
        by_group = [[self._world.local(weight.grad) for weight in group.weights] for group in self._groups]
        every = [gradient for gradients in by_group for gradient in gradients]
        self.gradient_norm.copy_(self._world.norm(every))
        torch._foreach_mul_(every, (MAX_GRADIENT_NORM / self.gradient_norm).clamp(max=1))
        for group, gradients in zip(self._groups, by_group, strict=True):
            group.step(gradients, self._schedule)
        for weight in self.moments:
            weight.grad = None
