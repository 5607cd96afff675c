import math
import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy.interpolate import Akima1DInterpolator
from scipy.optimize import least_squares
from scipy.special import stdtrit

from scalingsweep.api.laws import Laws
from scalingsweep.laws.analysis import fit_quickly
from scalingsweep.laws.intervals import t90
from scalingsweep.laws.isoflop import akima_slopes
from scalingsweep.laws.measurement import Measurement
from scalingsweep.laws.parametric import fit_parametric
from scalingsweep.laws.prediction import predict
from scalingsweep.laws.published import PUBLISHED
from scalingsweep.laws.regression import evaluate
from scalingsweep.laws.sample import Sample
from scalingsweep.laws.screening import screen
from tests.unit.simulated_runs import analyse, best_run, coupled, epoch, grid, hoffmann


@settings(max_examples=15)
@given(st.floats(0.5, 3), st.floats(0.2, 0.6), st.floats(0.2, 0.6), st.floats(0.3, 1), st.floats(0.3, 1))
def test_a_known_law_is_recovered(floor, alpha, beta, size_term, data_term):
    a, b = size_term * 1e8**alpha, data_term * 2e9**beta
    law = fit_parametric(Sample.of(grid(lambda params, tokens: floor + a / params**alpha + b / tokens**beta)))
    assert (law.E, law.A, law.B, law.alpha, law.beta) == approx((floor, a, b, alpha, beta), rel=1e-3)


def test_the_huber_fit_is_as_good_as_scipys():
    sample = Sample.of(grid(coupled, noise=0.01))

    def residuals(x):
        fitted = np.exp(x[0]) + np.exp(x[1]) * (1e8 / sample.params) ** x[3]
        return np.log((fitted + np.exp(x[2]) * (2e9 / sample.tokens) ** x[4]) / sample.loss)

    theirs = least_squares(residuals, [0.5, 0, 0, 0.3, 0.3], loss="huber", f_scale=1e-3).cost
    assert 0.9 * theirs < fit_parametric(sample).objective <= theirs * (1 + 1e-6)


def test_the_derivatives_match_finite_differences():
    at, flops, params = np.array([[-0.4, -1, -1.8, 0.5, 0.2, -0.6]]), np.linspace(-5, 0, 7), np.cos(range(7))
    value, derivatives = evaluate(at, flops, params)
    moved, _ = evaluate(at + 1e-7 * np.eye(6), flops, params)
    assert (moved - value) / 1e-7 == approx(derivatives[0], abs=1e-5)


@given(st.integers(1, 1000))
def test_the_t_quantile_matches_scipys(degrees_of_freedom):
    assert t90(degrees_of_freedom) == pytest.approx(stdtrit(degrees_of_freedom, 0.95), rel=0.01)


def test_akima_slopes_match_scipys():
    x, y = np.array([0, 0.7, 1.1, 2, 2.4, 3.5]), np.array([5, 4.2, 4.1, 4.15, 4.5, 6])
    assert akima_slopes(x, y) == approx(Akima1DInterpolator(x, y)(x, 1))


@pytest.mark.parametrize("law", [hoffmann, epoch, coupled])
@pytest.mark.parametrize("noise", [0, 0.003])
def test_the_forecast_at_ten_times_is_right_in_loss_and_size(law, noise):
    _, best = best_run(law, 3e20)
    for seed in range(3 if noise else 1):
        (forecast,) = analyse(grid(law, noise=noise, seed=seed), [3e20]).forecasts
        assert forecast.loss == approx(best, rel=0.015 if noise else 1e-4)
        assert forecast.loss_interval[0] < best < forecast.loss_interval[1]
        assert law(forecast.params, forecast.tokens) < best + 0.01


def test_three_budgets_of_three_sizes_give_every_law():
    analysis = analyse(grid(budgets=(1e18, 1e19, 1e20), sizes=(0.4, 1, 2.5)))
    laws = analysis.laws
    assert analysis.gaps == ()
    assert (laws.compute.E, laws.compute.alpha) == approx((1.8172, 0.1785), rel=0.02)
    assert laws.compute.E + (laws.compute.C0 / 1e21) ** laws.compute.alpha == approx(
        best_run(epoch, 1e21)[1], 1e-3
    )
    assert laws.parametric.beta == approx(0.3672, rel=1e-3)
    assert laws.isoflop.params_exponent == approx(0.3672 / (0.3473 + 0.3672), abs=0.005)
    assert [each.method for each in laws.methods] == ["envelope", "isoflop", "parametric"]
    assert laws.methods_agree


def test_methods_that_disagree_say_so():
    def spoiled_on_one_wall(params, tokens):
        return (
            epoch(params, tokens)
            + 0.4 * max(0, math.log(params / math.sqrt(params * tokens / 20) / 1.5)) ** 2
        )

    runs = grid(spoiled_on_one_wall, np.geomspace(1e18, 1e20, 6), np.geomspace(0.3, 12, 15))
    assert analyse(runs).laws.methods_agree is False


def test_runs_near_a_budget_are_moved_onto_it():
    draw = random.Random(0)
    stretched = [(run.params, run.tokens * draw.uniform(0.95, 1.05)) for run in grid()]
    optima = analyse(Measurement(*run, epoch(*run)) for run in stretched).laws.isoflop.optima
    assert [best.params for best in optima] == approx(
        [best_run(epoch, best.flops)[0] for best in optima], 0.1
    )
    assert len(optima) == 4


def test_the_order_of_the_rows_changes_nothing():
    runs = grid(noise=0.01) + [replace(run, seed=1) for run in grid(noise=0.01, seed=1)]
    assert analyse(runs, [1e21]) == analyse(random.Random(0).sample(runs, len(runs)), [1e21])


@settings(max_examples=5)
@given(
    st.sampled_from([1e-6, 1e-3, 7]),
    st.sampled_from([1e-9, 1, 1e3]),
    st.sampled_from([1 / math.log(2), 0.25]),
)
def test_units_change_nothing(size, length, loss):
    runs = grid(noise=0.01)
    scaled = [Measurement(run.params * size, run.tokens * length, run.loss * loss) for run in runs]
    before, after = analyse(runs, [1e21]), analyse(scaled, [1e21 * size * length])
    assert after.laws.parametric.alpha == approx(before.laws.parametric.alpha, rel=1e-4)
    assert after.laws.isoflop.params_exponent == approx(before.laws.isoflop.params_exponent, rel=1e-4)
    assert after.forecasts[0].params == approx(before.forecasts[0].params * size, rel=1e-3)
    assert after.forecasts[0].loss_interval == approx(
        np.multiply(before.forecasts[0].loss_interval, loss), 1e-4
    )


def test_anyone_can_redo_a_prediction_from_the_stored_law():
    stored = analyse(grid(coupled, noise=0.005)).laws.to_dict()
    law, params, tokens = stored["forecast"], 4e9, 2e10
    c, p, alpha, gamma = 6 * params * tokens / law["flops"], law["paramsExponent"], law["alpha"], law["gamma"]
    r, q = params / (law["params"] * c**p), 1 - p
    wall = (p * r ** (-alpha / (gamma * p)) + q * r ** (alpha / (gamma * q))) ** gamma
    assert predict(Laws.model_validate(stored), params, tokens).loss == approx(
        law["E"] + law["R"] * c**-alpha * wall
    )


def test_intervals_widen_with_reach_and_with_noise():
    def widths(noise):
        forecasts = analyse(grid(noise=noise), [1e19, 1e21, 1e23]).forecasts
        return [math.log(each.loss_interval[1] / each.loss) for each in forecasts]

    quiet, noisy = widths(0.001), widths(0.02)
    assert quiet[0] < quiet[1] < quiet[2]
    assert all(np.less(quiet, noisy))


def test_the_backtest_never_sees_the_run_that_it_predicts():
    clean = analyse(grid()).laws
    shifted = analyse(
        replace(run, loss=run.loss * (1.05 if run.budget == 3e19 else 1)) for run in grid()
    ).laws
    assert clean.backtest.forecast == approx(clean.backtest.loss, rel=1e-3)
    assert shifted.backtest.forecast == approx(clean.backtest.forecast)
    assert shifted.backtest.loss == approx(1.05 * clean.backtest.loss)


def test_the_quick_fit_is_the_one_behind_the_forecasts():
    runs = grid(noise=0.01)
    assert fit_quickly(screen(runs)).surface.loss(1e9, 2e10) == approx(
        predict(analyse(runs).laws, 1e9, 2e10).loss
    )
    assert fit_quickly(screen(runs[:2])) is None


def test_a_large_table_has_small_errors():
    sizes = np.geomspace(0.2, 5, 40)
    few, many = (grid(budgets=np.geomspace(1e18, 1e21, count), sizes=sizes, noise=0.01) for count in (5, 45))
    errors = [analyse(runs).laws.parametric.standard_errors.beta for runs in (few, many)]
    assert 1.5 < errors[0] / errors[1] < 6


def repeated_runs(law):
    return [
        Measurement(params, unique * epochs, law(params, unique * epochs, unique), unique_tokens=unique)
        for params in (5e7, 2e8, 8e8)
        for unique in (1e9, 4e9, 16e9)
        for epochs in (1, 4, 16, 64)
    ]


def test_the_decay_constants_are_recovered():
    published = PUBLISHED["muennighoff"]
    decays = published.repetition.model_copy(update={"tokens_decay": 8, "params_decay": 3})
    law = analyse(
        repeated_runs(replace(published, repetition=decays).loss), fresh_law=published
    ).laws.repetition
    assert (law.tokens_decay, law.params_decay) == approx((8, 3), rel=0.01)


def test_repeats_are_measured_against_the_runs_own_law():
    decays = PUBLISHED["epoch"].repetition.model_copy(update={"tokens_decay": 6})
    truth = replace(PUBLISHED["epoch"], repetition=decays)
    laws = analyse(repeated_runs(truth.loss)).laws
    assert laws.repetition.tokens_decay == approx(6, rel=0.02)
    assert laws.parametric.beta == approx(0.3672, rel=0.02)
    assert predict(laws, 1e9, 2e11, 1e10).loss == approx(truth.loss(1e9, 2e11, 1e10), rel=1e-3)


def test_a_repeated_token_is_worth_less_and_an_unused_one_nothing():
    laws = analyse(grid()).laws
    fresh, once, spare, twice = (predict(laws, 1e9, 2e10, unique) for unique in (None, 2e10, 1e12, 1e10))
    assert fresh == once == spare
    assert fresh.loss < twice.loss < predict(laws, 1e9, 1e10).loss
    assert analyse(replace(run, unique_tokens=1e12) for run in grid()).laws == laws


def test_exact_match_is_forecast_through_accuracy():
    def accuracy(loss):
        return math.exp(-0.3 * loss**1.2)

    runs = [
        replace(
            run, metrics={"accuracy": accuracy(run.loss), "exact_match": round(accuracy(run.loss) ** 7, 5)}
        )
        for run in grid()
    ]
    (forecast,) = analyse(runs, [1e22]).forecasts
    assert forecast.accuracy == approx(accuracy(best_run(epoch, 1e22)[1]), rel=1e-3)
    assert forecast.exact_match == approx(forecast.accuracy**7, rel=0.02)


def test_exact_match_is_forecast_while_it_is_still_zero():
    (forecast,) = analyse(
        [replace(run, metrics={"accuracy": 1 / run.loss, "exact_match": 0}) for run in grid()], [1e22]
    ).forecasts
    assert forecast.exact_match == approx(forecast.accuracy**10)


def test_a_gap_beside_the_best_size_widens_the_isoflop_interval():
    """Sizes in tight clusters, as a small model's shapes come, place a valley no better than their gaps."""
    sizes = [size * step for size in (1e8, 4e8) for step in (0.6, 0.7, 0.85, 1)]
    runs = [
        Measurement(size, flops / 6 / size, epoch(size, flops / 6 / size), flops)
        for flops in (2e18, 5e18)
        for size in sizes
    ]
    (isoflop,) = (each for each in analyse(runs).laws.methods if each.method == "isoflop")
    low, high = isoflop.params_exponent_interval
    assert low < PUBLISHED["epoch"].params_exponent < high and high - low > 0.5
