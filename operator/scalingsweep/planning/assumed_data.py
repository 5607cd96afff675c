"""The data as far as a variant alone tells, for planning before any file has been opened."""

import math

from scalingsweep.api.training import BUILT_IN_TOKENS, BUILT_IN_VOCAB_SIZE
from scalingsweep.api.variant import Variant

ASSUMED_VOCAB_SIZE = 50_304  # GPT-2's, padded


def assumed_vocab_size(variant: Variant) -> int:
    default = BUILT_IN_VOCAB_SIZE if variant.uses_built_in_corpus else ASSUMED_VOCAB_SIZE
    return variant.model.vocab_size or default


def assumed_unique_tokens(variant: Variant) -> float | None:
    """None if nothing is known to limit them."""
    stated = variant.data.unique_tokens
    return min(stated or math.inf, BUILT_IN_TOKENS) if variant.uses_built_in_corpus else stated
