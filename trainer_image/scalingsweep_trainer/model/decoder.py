"""A dense decoder in the Qwen3 layout: RoPE, RMSNorm, QK-norm, SwiGLU and an untied head.

Matrices are stored as [inputs, outputs], and the residual stream is [tokens, width].
"""

from collections.abc import Callable, Iterator
from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from scalingsweep.api.shape import Shape
from scalingsweep_trainer.model.layers import Rope, apply_rope, rms_norm, rope_for


def _weight(*size: int) -> nn.Parameter:
    """Left unset: a run draws its weights or restores them, but never both."""
    return nn.Parameter(torch.empty(size))


def _norm_and_project(x: Tensor, gain: Tensor, *matrices: Tensor) -> list[Tensor]:
    normed = rms_norm(x, gain)
    return [normed @ matrix.to(x.dtype) for matrix in matrices]


class Block(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.heads, self.head_width = shape.heads, shape.head_width
        self.attention_gain = _weight(shape.width)
        self.query = _weight(shape.width, shape.width)
        self.key = _weight(shape.width, shape.width)
        self.value = _weight(shape.width, shape.width)
        self.query_gain = _weight(shape.head_width)
        self.key_gain = _weight(shape.head_width)
        self.output = _weight(shape.width, shape.width)
        self.mlp_gain = _weight(shape.width)
        self.gate = _weight(shape.width, shape.mlp_width)
        self.up = _weight(shape.width, shape.mlp_width)
        self.down = _weight(shape.mlp_width, shape.width)

    def forward(self, x: Tensor, rope: Rope) -> Tensor:
        by_head = -1, len(rope.cos), self.heads, self.head_width
        projections = _norm_and_project(x, self.attention_gain, self.query, self.key, self.value)
        query, key, value = (projection.view(by_head) for projection in projections)
        query = apply_rope(rms_norm(query, self.query_gain), rope)
        key = apply_rope(rms_norm(key, self.key_gain), rope)
        attended = functional.scaled_dot_product_attention(
            query.transpose(1, 2), key.transpose(1, 2), value.transpose(1, 2), is_causal=True
        )
        x = x + attended.transpose(1, 2).reshape_as(x) @ self.output.to(x.dtype)

        gate, up = _norm_and_project(x, self.mlp_gain, self.gate, self.up)
        return x + (functional.silu(gate) * up) @ self.down.to(x.dtype)


class Decoder(nn.Module):
    """Weights stay in float32 and are cast to `dtype` where they are used."""

    def __init__(
        self, shape: Shape, vocab_size: int, dtype: torch.dtype = torch.float32, recompute: bool = False
    ) -> None:
        super().__init__()
        self.shape, self.dtype, self.recompute = shape, dtype, recompute
        self.embedding = _weight(vocab_size, shape.width)
        self.blocks = nn.ModuleList(Block(shape) for _ in range(shape.depth))
        self.head_gain = _weight(shape.width)
        self.head = _weight(shape.width, vocab_size)
        self._rope_for = cache(rope_for)

    def forward(self, tokens: Tensor, read_out: Callable[[Tensor, Tensor], Tensor] = torch.matmul) -> Tensor:
        """`read_out(states, head)` for [sequences, length] tokens: by default, each token's logits."""
        rope = self._rope_for(tokens.size(1), self.shape.head_width, self.dtype, tokens.device)
        x = functional.embedding(tokens.flatten(), self.embedding).to(self.dtype)
        for block in self.blocks:
            x = checkpoint(block, x, rope, use_reentrant=False) if self.recompute else block(x, rope)
        return read_out(rms_norm(x, self.head_gain), self.head.to(self.dtype))

    def initial_weights(self, seed: int) -> Iterator[tuple[nn.Parameter, Tensor]]:
        """Each parameter with its whole first value, which is the same on any hardware.

        Every block starts as the identity and the head at zero, so the first loss is ln V.
        """
        generator = torch.Generator().manual_seed(seed)
        for name, parameter in self.named_parameters():
            if name.endswith("gain"):
                yield parameter, torch.ones(parameter.shape)
            elif name.endswith(("output", "down", "head")):
                yield parameter, torch.zeros(parameter.shape)
            else:
                deviation = 1 if name == "embedding" else self.shape.width**-0.5
                yield parameter, torch.randn(parameter.shape, generator=generator) * deviation
