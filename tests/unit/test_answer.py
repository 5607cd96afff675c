"""What a sweep's runs say: which of them feed the fit, and what its forecasts assume of the data."""

import math
from pathlib import Path

import pytest

from scalingsweep.api.spec import Spec
from scalingsweep.laws.answer import Question
from scalingsweep.laws.measurement import LeftOut
from scalingsweep.local.folder import SweepFolder
from scalingsweep.planning.answer import analyse_sweep
from scalingsweep.planning.digests import is_designed
from tests.law_trainer import law
from tests.simulator import DATA, best_loss, simulate
from tests.sweeps import manifest

SAMPLE, TARGET = 1e10, 1e23


@pytest.fixture(autouse=True)
def sample_corpus(monkeypatch):
    monkeypatch.setitem(DATA, "uniqueTokens", SAMPLE)


def spec(**changes):
    base = {"budgets": [1e17, 1e18, 1e19], "sizesPerBudget": 5, "trainer": {"command": None}}
    return manifest(**base | changes | {"forecast": {"flops": [TARGET]} | changes.get("forecast", {})})[
        "spec"
    ]


def test_forecasts_assume_enough_data_and_say_how_much():
    status = simulate(spec())
    (forecast,) = status.forecasts
    assert law(forecast.params, forecast.tokens) == pytest.approx(best_loss(law, TARGET), rel=0.001)
    assert forecast.tokens > 50 * SAMPLE
    assert (forecast.epochs, forecast.shortage) == (None, None)
    assert "1e23 FLOPs needs" in status.notes[-1] and "corpus has 10B" in status.notes[-1]


@pytest.mark.parametrize(
    ("changes", "limit"),
    [
        ({"forecast": {"uniqueTokens": 5e10}}, 5e10),
        ({"data": {"uniqueTokens": SAMPLE}}, SAMPLE),
        ({"data": {"uniqueTokens": SAMPLE}, "forecast": {"uniqueTokens": 5e10}}, 5e10),
    ],
)
def test_a_stated_limit_holds(changes, limit):
    status = simulate(spec(**changes))
    (forecast,) = status.forecasts
    assert limit < forecast.tokens == pytest.approx(forecast.epochs * limit)
    assert forecast.epochs <= 4.001
    assert not any("assume" in note for note in status.notes)


def test_a_limit_stated_later_changes_the_forecast_and_trains_nothing():
    before = simulate(spec())
    after = simulate(spec(forecast={"uniqueTokens": 5e10}), status=before)
    assert after.runs == before.runs
    assert after.forecasts[0].tokens <= 4 * 5e10 < before.forecasts[0].tokens


@pytest.mark.parametrize("limit", [None, 1e13, 1e9])
def test_the_verification_run_keeps_to_the_data_that_it_has(limit):
    status = simulate(spec(forecast={"verify": 1e21, "uniqueTokens": limit}))
    assert 3.8 * SAMPLE < status.verification.tokens <= 4 * SAMPLE


def test_a_stored_forecast_that_took_the_sample_for_the_corpus_is_made_again():
    sweep = SweepFolder(Path(__file__).parent / "stored/v1").read_sweep()
    assert sweep.status.forecasts[0].epochs
    assert is_designed(sweep.status, sweep.spec)  # so a self-designed sweep would get no new round
    status = simulate(sweep.spec, status=sweep.status)
    assert status.forecasts[0].epochs is None
    assert (status.runs, status.verification) == (sweep.status.runs, sweep.status.verification)


def test_every_run_feeds_the_fit_or_has_a_reason_not_to():
    fields = spec(forecast={"verify": 2e19}, extraSizes=0)
    first, second, *_ = (run.params for run in simulate(fields).runs)

    def loss_of(params, tokens):
        return {first: None, second: math.nan}.get(params, law(params, tokens))

    status = simulate(fields, loss_of)
    analysis = analyse_sweep(Spec.model_validate(fields), status, Question())
    assert list(analysis.left_out.values()) == [LeftOut.FAILED, LeftOut.DIVERGED, LeftOut.VERIFIES]
    assert [point.loss for point in analysis.runs] == [run.loss for run in status.runs[2:-1]]
    assert (analysis.laws, analysis.forecasts, analysis.notes) == (
        status.laws,
        status.forecasts,
        status.notes,
    )


def test_a_status_still_answers_its_spec_once_both_have_been_stored():
    typed = Spec.model_validate(spec())
    status = simulate(typed)
    assert simulate(typed.to_dict(), status=status) == status
