"""Runs for the tests that need a GPU."""

from scalingsweep.api.recipe import Recipe
from scalingsweep.api.training import Data
from scalingsweep.planning.shapes import shape_near
from tests.trainer.training_runs import small_run

CONTEXT = 128


def gpu_run(folder, params=4e5, vocab_size=256, tokens=1 << 19, **changes):
    fields = {
        "shape": shape_near(params, vocab_size, Recipe()),
        "vocab_size": vocab_size,
        "context_length": CONTEXT,
        "tokens": tokens,
        "data": Data(),
        "recipe": {"batchTokens": 16 * CONTEXT},
        "gpus": 1,
    }
    return small_run(folder, **fields | changes)
