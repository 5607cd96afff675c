import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy.optimize import minimize_scalar

from scalingsweep import with_cost
from scalingsweep.laws.plans import plan_budget, plan_run
from tests.unit.simulated_runs import analyse, epoch, grid, hoffmann


def test_the_rule_of_twenty():
    plan = plan_budget(1e21)
    assert (plan.params, plan.tokens) == approx((2.887e9, 5.774e10), rel=1e-4)
    assert (plan.flops, plan.loss) == (1e21, None)


@pytest.mark.parametrize(
    ("params", "tokens", "flops", "hours"),
    [(175e9, 300e9, 3.15e23, 27_343.8), (70e9, 1.4e12, 5.88e23, 51_041.7)],
)
def test_a_run_is_costed(params, tokens, flops, hours):
    plan = with_cost(plan_run(params, tokens), gpus=8, gpu_flops=1e15, mfu=0.4, gpu_hour_price=2)
    assert (plan.flops, plan.hours, plan.gpu_hours, plan.cost) == approx(
        (flops, hours, 8 * hours, 16 * hours), 1e-5
    )


@pytest.mark.parametrize(
    ("params", "loss"), [(10e9, 1.946), (30e9, 1.930), (70e9, 1.937), (175e9, 1.962), (500e9, 2.016)]
)
def test_hoffmanns_valley(params, loss):
    assert plan_run(params, 5.88e23 / 6 / params, "hoffmann").loss == approx(loss, abs=5e-4)


def test_hoffmanns_optimum_and_the_sizes_near_it():
    plan = plan_budget(5.88e23, "hoffmann")
    assert (plan.params, plan.tokens_per_param) == approx((32e9, 93), rel=0.02)
    assert [hoffmann(size, 5.88e23 / 6 / size) for size in plan.params_range] == approx(
        [plan.loss + 0.01] * 2
    )


def test_the_published_laws_are_as_stated():
    assert plan_run(7e9, 2e12, "epoch").loss == approx(epoch(7e9, 2e12))
    assert plan_run(6.34e9, 242e9, "muennighoff", unique_tokens=25e9).loss == approx(2.22564, abs=1e-5)


@pytest.mark.parametrize(("flops", "is_above"), [(9.9e24, False), (1e25, False), (1.01e25, True)])
def test_the_eu_threshold(flops, is_above):
    assert plan_budget(flops).above_eu_threshold is is_above


@settings(max_examples=40)
@given(
    st.sampled_from([None, "hoffmann", "epoch", "muennighoff"]),
    st.floats(15, 27),
    st.floats(6, 14),
    st.sampled_from([0.5, 1, 4, 16]),
    st.sampled_from([None, 1e13]),
)
def test_no_plan_passes_the_limit_on_epochs(law, log_flops, log_unique, max_epochs, served):
    flops, unique = 10**log_flops, 10**log_unique
    plan = plan_budget(flops, law, unique_tokens=unique, max_epochs=max_epochs, inference_tokens=served)
    assert plan.epochs <= max_epochs * (1 + 1e-12)
    assert plan.flops == approx(6 * plan.params * plan.tokens)
    assert served or plan.flops <= flops * (1 + 1e-12)


def test_the_three_ways_out():
    plan = plan_budget(1e21, "epoch", unique_tokens=1e10)
    ways = plan.shortage
    assert (plan.epochs, plan.flops) == approx((4, 1e21))
    assert ways.more_data.loss < ways.repeating.loss == plan.loss < ways.smaller_model.loss
    assert ways.more_data.loss == approx(plan_budget(1e21, "epoch").loss)
    assert ways.smaller_model.params == approx(plan_budget(ways.smaller_model.flops, "epoch").params)
    assert ways.smaller_model.epochs == 1
    enough = plan_budget(1e21, "epoch", unique_tokens=ways.enough_tokens)
    assert enough.loss == approx(ways.more_data.loss + 0.01, abs=1e-4)
    assert plan_budget(1e21, "epoch", unique_tokens=1e12).shortage is None


def test_a_tiny_corpus_gets_no_giant_model():
    assert plan_budget(1e25, unique_tokens=1e9).params < 2e9
    (forecast,) = analyse(grid(), [1e25], unique_tokens=1e9).forecasts
    assert (forecast.flops, forecast.epochs) == (1e25, 4)
    assert forecast.flops_used == approx(6 * forecast.params * forecast.tokens)
    assert forecast.params < 2e9


@pytest.mark.parametrize("given_run", [(3e10, 3e12), (1e9, 1e14), (2e11, 1e11)])
def test_overtraining_reaches_the_same_loss_at_the_least_cost(given_run):
    loss = hoffmann(*given_run)

    def total(log_tokens):
        room = loss - 1.69 - 410.7 / 10 ** (0.28 * log_tokens)
        return (406.4 / max(room, 1e-6)) ** (1 / 0.34) * (6 * 10**log_tokens + 2e13)

    served = plan_run(*given_run, "hoffmann", inference_tokens=1e13).overtraining
    assert hoffmann(served.params, served.tokens) == approx(loss)
    assert served.total_flops == approx(minimize_scalar(total, bounds=(11.5, 15)).fun, rel=1e-4)
    assert served.saving > 0


def test_a_budget_that_will_serve_leads_with_the_smaller_model():
    plain, served = plan_budget(1e23, "epoch"), plan_budget(1e23, "epoch", inference_tokens=1e13)
    assert served.loss == approx(plain.loss)
    assert served.params < plain.params == served.overtraining.baseline_params
