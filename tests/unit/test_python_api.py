import json

import numpy as np
import pytest
from pytest import approx

import scalingsweep as ss
from tests.unit.lab_tables import RUNS, ladder, with_columns


@pytest.fixture(scope="module")
def analysis():
    return ss.fit(RUNS, 1e21)


@pytest.mark.parametrize("kind", [np.int64, np.uint64, np.float32, int])
def test_numpy_numbers_give_what_floats_give(analysis, kind):
    params, tokens = kind(2**36), kind(2**41)
    assert ss.predict(analysis.laws, params, tokens) == ss.predict(analysis, 2.0**36, 2.0**41)
    assert ss.plan(params=params, tokens=tokens, law=analysis).flops == approx(6 * 2.0**77)
    assert ss.plan(kind(2**62), unique_tokens=kind(2**30)) == ss.plan(2.0**62, unique_tokens=2.0**30)
    plan = ss.with_cost(ss.plan(1e21), gpus=kind(8), gpu_flops=kind(2**50), mfu=0.5)
    assert json.loads(plan.to_json())["hours"] == approx(1e21 / 2**52 / 3600)


@pytest.mark.parametrize("flops", [np.array([1e21]), np.array(1e21), np.float64(1e21), "1e21", (10**21,)])
def test_a_budget_may_be_one_number_or_many(analysis, flops):
    assert ss.fit(RUNS, flops).forecasts == analysis.forecasts


@pytest.mark.parametrize(
    "bad", [0, -1, float("nan"), float("inf"), 10**400, "many", True, [1, 2], np.ones(2), {1}]
)
def test_a_bad_number_is_named(analysis, bad):
    calls = {
        "params": lambda: ss.predict(analysis.laws, bad, 1e9),
        "unique_tokens": lambda: ss.predict(analysis.laws, 1e9, 1e9, bad),
        "flops": lambda: ss.plan(bad),
        "max_epochs": lambda: ss.fit(RUNS, max_epochs=bad),
        "mfu": lambda: ss.with_cost(ss.plan(1e21), gpus=1, gpu_flops=1e15, mfu=bad),
    }
    for name, call in calls.items():
        with pytest.raises(ss.UserError, match=f"{name} must be a number"):
            call()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ss.fit(None), "runs are a file"),
        (lambda: ss.fit(7), "runs are a file"),
        (lambda: ss.fit("missing.csv"), "no file or folder"),
        (lambda: ss.read_runs("."), "is a folder"),
        (lambda: ss.fit([(1e8, 2e9, 3.1)]), "needs names"),
        (lambda: ss.fit(np.ones((9, 3))), "needs names"),
        (lambda: ss.fit([ss.Point(1e8, "lots", 3)]), "row 1: tokens is 'lots'"),
        (lambda: ss.fit(RUNS, columns={"lost": "x"}), "not for 'lost'"),
        (lambda: ss.fit(RUNS, columns="loss"), "must be a dict"),
        (lambda: ss.fit(RUNS, units={"params": "lots"}), "no unit of params"),
        (lambda: ss.fit(RUNS, where=3), "COLUMN=VALUE"),
        (lambda: ss.fit(RUNS, checkpoints="first"), "last or all"),
        (lambda: ss.plan(1e21, law=3), "law must be"),
        (lambda: ss.predict("epoch", 1e9, 1e10), "laws must be"),
        (lambda: ss.with_cost(1e21, gpus=1, gpu_flops=1e15, mfu=0.4), "plan must be"),
    ],
)
def test_a_bad_argument_is_named(call, message):
    with pytest.raises(ss.UserError, match=message):
        call()


def test_no_runs_is_a_gap():
    assert "No run has a loss yet" in ss.fit([]).gaps[0]


def test_the_tables_corpus_is_not_taken_for_the_big_runs():
    runs = with_columns(unique_tokens=5e10)
    (forecast,), (limited,) = ss.fit(runs, 1e23).forecasts, ss.fit(runs, 1e23, unique_tokens=5e10).forecasts
    assert forecast == ss.fit(RUNS, 1e23).forecasts[0]
    assert forecast.unique_tokens_needed == forecast.tokens > 4 * 5e10 >= limited.tokens
    assert limited.unique_tokens_needed is None


def test_a_plan_has_the_gaps_of_its_fit():
    analysis = ss.fit(ladder(multiples=[20]))
    assert ss.plan(1e22, law=analysis).gaps == analysis.gaps
    assert "best size is unknown" in ss.plan(1e22, law=analysis.laws).gaps[0]
