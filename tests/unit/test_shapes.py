from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scalingsweep.api.recipe import Recipe
from scalingsweep.planning.shapes import shape_near

sizes = st.floats(0, 13).map(lambda exponent: 10**exponent)
vocabularies = st.sampled_from([2, 256, 1024, 50_257, 128_256])
recipes = st.sampled_from(
    [Recipe(), Recipe(depth=1), Recipe(depth=24), Recipe(aspect_ratio=64), Recipe(aspect_ratio=1)]
)


@given(sizes, st.floats(1, 1.1), vocabularies, recipes)
def test_asking_for_more_never_gives_less(params, factor, vocab_size, recipe):
    less, more = (shape_near(size, vocab_size, recipe) for size in (params, params * factor))
    assert less.params(vocab_size) <= more.params(vocab_size)


@given(sizes, vocabularies, recipes)
def test_a_shape_can_be_built_and_is_its_own_nearest(params, vocab_size, recipe):
    shape = shape_near(params, vocab_size, recipe)
    assert shape.heads * shape.head_width == shape.width
    assert shape_near(shape.params(vocab_size), vocab_size, recipe) == shape


@given(sizes, st.integers(2, 1 << 22) | vocabularies, recipes)
def test_every_shape_has_a_usual_mlp_and_widths_that_need_no_padding(params, vocab_size, recipe):
    shape = shape_near(params, vocab_size, recipe)
    assert 2 <= shape.mlp_width / shape.width <= 3.6
    assert shape.head_width % 8 == 0
    assert shape.mlp_width % (64 if shape.width >= 256 else 8 if shape.width >= 64 else 1) == 0


def test_where_the_head_is_nearly_all_of_a_model_no_two_sizes_are_alike():
    shapes = {shape_near(params, 50_304, Recipe()) for params in np.geomspace(1e5, 1.5e7, 500)}
    assert all(2.6 < shape.mlp_width / shape.width < 2.8 for shape in shapes)
    offered = sorted(shape.params(50_304) for shape in shapes)
    assert len(offered) == 13
    assert all(1.15 < larger / smaller < 2.01 for smaller, larger in pairwise(offered))


@pytest.mark.parametrize(
    ("vocab_size", "smallest"), [(256, 1e7), (32_000, 3e7), (50_257, 5e7), (128_256, 1e8)]
)
def test_sizes_are_met_within_four_percent(vocab_size, smallest):
    for params in np.geomspace(smallest, 1e12, 2000):
        assert shape_near(params, vocab_size, Recipe()).params(vocab_size) == pytest.approx(params, rel=0.04)


@pytest.mark.parametrize("vocab_size", [256, 50_257])
def test_width_and_depth_grow_without_jumps(vocab_size):
    shapes = [
        shape_near(params, vocab_size, Recipe())
        for params in np.geomspace(max(5e4, 40 * vocab_size), 1e10, 3000)
    ]
    for smaller, larger in pairwise(shapes):
        assert smaller.width <= larger.width <= 4 / 3 * smaller.width
        assert smaller.depth <= larger.depth <= smaller.depth + 2


@given(st.floats(1e8, 1e12))
def test_large_shapes_suit_tensor_cores(params):
    shape = shape_near(params, 50_304, Recipe())
    assert shape.head_width in (64, 128)
    assert shape.mlp_width % 64 == 0


def test_124m_has_the_shape_of_gpt2():
    shape = shape_near(124e6, 50_304, Recipe())
    assert (shape.depth, shape.width, shape.heads, shape.mlp_width) == (12, 768, 12, 2048)


def test_too_small_a_size_gets_the_smallest_shape():
    assert shape_near(0, 256, Recipe()) == shape_near(1000, 256, Recipe())


@given(st.floats(1e7, 1e11))
def test_overrides_are_kept(params):
    assert shape_near(params, 256, Recipe(depth=5, aspect_ratio=8)).depth == 5
    shape = shape_near(params, 256, Recipe(aspect_ratio=32))
    assert shape.width / shape.depth == pytest.approx(32, rel=0.25)
