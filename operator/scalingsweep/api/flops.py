"""C = 6ND, solved for each of its terms. The functions take numbers or NumPy arrays."""

import math
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Count = TypeVar("Count", float, "NDArray[np.float64]")

FORWARD_FLOPS = 2.0  # for each parameter and token: a multiplication and an addition
TRAINING_FLOPS = 3 * FORWARD_FLOPS  # the backward pass costs twice the forward one


def training_flops(params: Count, tokens: Count) -> Count:
    return TRAINING_FLOPS * params * tokens


def tokens_for(flops: Count, params: Count) -> Count:
    return flops / (TRAINING_FLOPS * params)


def params_for(flops: Count, tokens: Count) -> Count:
    return flops / (TRAINING_FLOPS * tokens)


def params_at_ratio(flops: float, tokens_per_param: float) -> float:
    return math.sqrt(flops / (TRAINING_FLOPS * tokens_per_param))
