"""The model shape for a size. docs/trainer.md states the rules.

Width, depth and heads grow a step at a time, and the MLP's width fills the sizes in between. A run's name
follows from its shape, so rules that have been released never change: new ones get a new version.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from scalingsweep.api.base import evolve
from scalingsweep.api.recipe import Recipe
from scalingsweep.api.shape import Shape

SHAPE_VERSION = 2  # what a new sweep pins
MAX_WIDTH = 1 << 17
MLP_RATIO = 8 / 3  # the MLP's usual width over the model's


@dataclass(frozen=True)
class ShapeRules:
    narrow: tuple[tuple[int, int], ...]  # the width and heads of each model narrower than 384
    mlp_ratios: tuple[float, float]  # how far the MLP may stray to meet a size
    mlp_multiple: Callable[[int], int]  # for a model's width
    # Where the blocks hold less of the params, other depths and MLPs change the shape but hardly the size.
    min_block_share: float


def _narrow_widths_v1() -> Iterator[tuple[int, int]]:
    for width in range(6, 384, 2):
        heads = max(1, round(width / max(24, 3 * math.sqrt(width))))
        if width % (heads * (2 if width < 128 else 4 if width < 192 else 8)) == 0:
            yield width, heads


def _eighth(width: int) -> int:
    """As a power of two. It gives steps of 1 or 2% in size."""
    return _power_of_two_below(max(1, width // 8))


RULES = {
    1: ShapeRules(tuple(_narrow_widths_v1()), mlp_ratios=(1, 6), mlp_multiple=_eighth, min_block_share=0),
    2: ShapeRules(
        # Heads are multiples of 8 wide, which attention kernels take without padding.
        narrow=(
            *((8, 1), (16, 1), (24, 1), (32, 1), (40, 1), (48, 2), (64, 2), (80, 2), (96, 3)),
            *((128, 4), (160, 5), (192, 6), (224, 7), (256, 4), (320, 5)),
        ),
        mlp_ratios=(2, 3.6),
        mlp_multiple=lambda width: max(64, _eighth(width)) if width >= 256 else _eighth(width),
        min_block_share=0.25,
    ),
}


def shape_near(params: float, vocab_size: int, recipe: Recipe, version: int = SHAPE_VERSION) -> Shape:
    """The shape whose size is nearest to `params`, by ratio. Asking for more never gives less."""
    sizes, shapes = _ladder(RULES[version], vocab_size, recipe.depth, recipe.aspect_ratio)
    above = min(max(bisect_left(sizes, params), 1), len(sizes) - 1)
    return shapes[above - 1 if params < math.sqrt(sizes[above - 1] * sizes[above]) else above]


@lru_cache(maxsize=32)
def _ladder(
    rules: ShapeRules, vocab_size: int, depth: int | None, aspect_ratio: float | None
) -> tuple[list[int], list[Shape]]:
    """Every shape on offer and its size, smallest first."""
    usual: list[Shape] = []
    fixed = set()
    for steps in _staircase(rules, depth, aspect_ratio):
        deepest = steps[-1]
        if deepest.params(vocab_size=0) < rules.min_block_share * deepest.params(vocab_size):
            fixed.add(deepest)
        usual += [deepest] if deepest in fixed else steps
    sizes = [shape.params(vocab_size) for shape in usual]
    borders = [0, *(math.sqrt(low * high) for low, high in pairwise(sizes)), math.inf]
    shapes = []
    for shape, size, (low, high) in zip(usual, sizes, pairwise(borders), strict=True):
        params_per_unit = 3 * shape.width * shape.depth
        for mlp_width in [shape.mlp_width] if shape in fixed else _mlp_widths(rules, shape.width):
            if low <= size + (mlp_width - shape.mlp_width) * params_per_unit < high:
                shapes.append(evolve(shape, mlp_width=mlp_width))
    return [shape.params(vocab_size) for shape in shapes], shapes


def _staircase(
    rules: ShapeRules, fixed_depth: int | None, aspect_ratio: float | None
) -> Iterator[list[Shape]]:
    """The usual shapes of each width. Each step adds either width or one block."""
    depth = 0
    for width, heads in (*rules.narrow, *_wide_widths()):
        wanted = fixed_depth or _depth(width, aspect_ratio)
        mlp_width = _round_up(MLP_RATIO * width, rules.mlp_multiple(width))
        # In a deep model one block is a finer step than the sizes need.
        depths = range(depth or wanted, wanted + 1, 1 + wanted // 32)
        yield [Shape(depth=blocks, width=width, heads=heads, mlp_width=mlp_width) for blocks in depths]
        depth = wanted


def _depth(width: int, aspect_ratio: float | None) -> int:
    if aspect_ratio:
        return max(1, round(width / aspect_ratio))
    return max(2, round(math.pow(width / 28, 0.75)))


def _wide_widths() -> Iterator[tuple[int, int]]:
    width = 384
    while width <= MAX_WIDTH:
        yield width, width // (64 if width < 1536 else 128)
        width += 64 if width < 1536 else max(128, _power_of_two_below(width // 16))


def _mlp_widths(rules: ShapeRules, width: int) -> range:
    (least, most), step = rules.mlp_ratios, rules.mlp_multiple(width)
    return range(_round_up(least * width, step), int(most * width), step)


def _power_of_two_below(number: int) -> int:
    return 1 << (number.bit_length() - 1)


def _round_up(number: float, multiple: int) -> int:
    return math.ceil(number / multiple) * multiple
