"""No law that the runs can't support."""

import json
import math
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from scalingsweep.api.base import UserError
from scalingsweep.api.laws import Laws
from scalingsweep.laws.duplicates import merge_duplicates
from scalingsweep.laws.measurement import Measurement
from scalingsweep.laws.point import Point
from scalingsweep.laws.prediction import predict
from tests.unit.simulated_runs import analyse, best_run, epoch, grid, runs_at

SIZES = (2e7, 5e7, 1e8, 3e8, 1e9, 2e9, 4e9)


@pytest.mark.parametrize("count", [0, 1, 2, 3])
def test_too_few_runs_give_no_law(count):
    analysis = analyse(grid()[::7][:count], [1e21])
    assert (analysis.laws, analysis.forecasts) == (Laws(), ())
    assert len(analysis.gaps) == 1


def test_one_budget_gives_its_optimum_and_names_the_next_runs():
    analysis = analyse(grid(budgets=[1e19]), [1e21])
    (best,) = analysis.laws.isoflop.optima
    assert (best.params, best.loss) == approx(best_run(epoch, 1e19), rel=0.05)
    assert analysis.laws.to_dict() == {"isoflop": {"optima": [best.to_dict()]}}
    assert analysis.forecasts == ()
    assert "250M, 500M and 1B params at 3e19 FLOPs" in analysis.gaps[0]


@pytest.mark.parametrize(
    ("cause", "shape", "is_forecast"),
    [
        ("one token count", lambda size: (size, 1e10), False),
        ("one size", lambda size: (1e8, 20 * size), False),
        ("one ratio", lambda size: (size, 20 * size), True),
    ],
)
def test_runs_on_one_line_speak_only_for_that_line(cause, shape, is_forecast):
    analysis = analyse(runs_at(map(shape, SIZES)), [1e23])
    laws = analysis.laws
    assert (laws.parametric, laws.isoflop, laws.methods) == (None, None, None)
    assert cause in analysis.gaps[0]
    assert [each.tokens_per_param for each in analysis.forecasts] == approx([20] * is_forecast)
    assert all(each.params_range is None for each in analysis.forecasts)
    assert predict(laws, *shape(1e10)).loss == approx(epoch(*shape(1e10)), rel=0.003)
    with pytest.raises(UserError, match="can't tell size from data"):
        predict(laws, 1e10, 1e12)


def test_two_sizes_give_no_size_exponent():
    analysis = analyse(runs_at((params, 20 * size) for params in (1e8, 4e8) for size in SIZES))
    assert analysis.laws.parametric is None
    assert "two sizes" in analysis.gaps[0]


def test_a_best_run_on_the_edge_is_no_optimum():
    analysis = analyse(grid(sizes=(0.05, 0.1, 0.2)))
    assert (analysis.laws.isoflop, analysis.laws.compute) == (None, None)
    assert "the sizes forecast are a guess" in analysis.gaps[-1]
    assert "At 3e19 FLOPs the best run is the largest (100M params)" in analysis.gaps[-2]
    assert "Add 200M and 400M params" in analysis.gaps[-2]


@pytest.mark.parametrize(
    "law", [lambda params, tokens: 3.0, lambda params, tokens: 9 - epoch(params, tokens)]
)
def test_losses_that_do_not_fall_give_no_law(law):
    analysis = analyse(grid(law), [1e21])
    assert (analysis.laws, analysis.forecasts) == (Laws(), ())
    assert "does not fall" in analysis.gaps[0]


def test_a_loss_that_ignores_the_data_gives_no_data_exponent():
    assert analyse(grid(lambda params, tokens: epoch(params, 1e10))).laws.parametric is None


@pytest.mark.parametrize("loss", [math.nan, math.inf, 10.8, 1e30])
@pytest.mark.parametrize("index", [0, 7, 19])
def test_a_diverged_run_is_left_out_and_listed(loss, index):
    runs = grid()
    blown = replace(runs.pop(index), loss=loss)
    analysis = analyse([*runs, blown])
    assert analysis.diverged == (Point.of(blown),)
    assert analysis.laws.parametric.alpha == approx(0.3473, rel=1e-4)
    assert str(blown) in analysis.notes[0]


def test_seeds_are_averaged_and_the_best_setting_is_taken():
    rows = [("slow", 1, 3.0), ("slow", 2, 3.4), ("fast", 1, 3.1), ("fast", 2, 3.2)]
    (merged,), notes = merge_duplicates(
        Measurement(1e8, 2e9, loss, seed=seed, setting=lr) for lr, seed, loss in rows
    )
    assert merged.loss == approx(3.15)
    assert ["averaged" in notes[0], "lowest loss" in notes[1]] == [True, True]
    assert merge_duplicates(Measurement(1e8, 2e9, loss) for loss in (3.2, 3.0, 3.1))[0][0].loss == 3.0


counts = st.sampled_from([1, 1e3, 1e6, 2e6, 4e6, 1e8, 1e9, 1e15]) | st.floats(1, 1e15)
odd_runs = st.builds(
    Measurement,
    counts,
    counts,
    st.floats(1, 5) | st.floats(allow_nan=False, allow_infinity=False),
    unique_tokens=st.none() | st.none() | counts,
    metrics=st.dictionaries(st.sampled_from(["accuracy", "exact_match"]), st.floats(0, 1)),
)


@pytest.mark.filterwarnings("error")
@settings(max_examples=10)
@given(st.lists(odd_runs, max_size=12), st.integers(0, 20), st.none() | counts)
def test_odd_runs_never_raise_or_yield_nan(odd, sound, unique_tokens):
    analysis = analyse(grid()[:sound] + odd, [1e9, 1e26], unique_tokens=unique_tokens, inference_tokens=1e12)
    json.dumps([part.model_dump() for part in (analysis.laws, *analysis.forecasts)], allow_nan=False)
    assert analysis.forecasts or analysis.gaps
    assert all(each.loss_interval[0] <= each.loss <= each.loss_interval[1] for each in analysis.forecasts)
