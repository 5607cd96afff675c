"""A training step as one CUDA graph. A small model's kernels take less time to run than to launch."""

from collections.abc import Callable

import torch
from torch import Tensor

_WARM_UP_CALLS = 2  # compiling, planning and lazy allocation can't be recorded


class Graphed:
    """Calls `function` a few times, then records its kernels and from there on replays them.

    So all that changes between calls must be in the argument or in tensors that stay where they are,
    and each call overwrites the last one's answer.
    """

    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        self._function, self._calls = function, 0
        self._graph, self._stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()  # type: ignore[no-untyped-call]

    def __call__(self, argument: Tensor) -> Tensor:
        self._calls += 1
        if self._calls <= _WARM_UP_CALLS:
            return self._warm_up(argument)
        if self._calls == _WARM_UP_CALLS + 1:
            self._argument = torch.empty_like(argument)
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._answer = self._function(self._argument)
        self._argument.copy_(argument)
        self._graph.replay()
        return self._answer

    def _warm_up(self, argument: Tensor) -> Tensor:
        """On the stream that will be recorded, since cuBLAS and autograd keep state for each."""
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            answer = self._function(argument)
        torch.cuda.synchronize()
        return answer
