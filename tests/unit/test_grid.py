"""Sizing by C = 6ND, and the bound that `plan` states."""

import math
import random
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scalingsweep.api.manifest import read_manifest
from scalingsweep.api.spec import Spec
from scalingsweep.planning.errors import Unplannable
from scalingsweep.planning.preview import preview
from tests.simulator import DATA, simulate, valley_at
from tests.sweeps import ROOT


@settings(max_examples=60)
@given(st.floats(15, 24), st.integers(1, 9), st.sampled_from([256, 32_000, 128_256]))
def test_runs_are_on_budget_and_spread_around_the_rule_of_twenty(power, count, vocab_size):
    budget = 10**power * (1 if vocab_size == 256 else 100)
    fields = {
        "budgets": [budget],
        "sizesPerBudget": count,
        "data": {"path": "p"},
        "model": {"vocabSize": vocab_size},
    }
    runs = preview(Spec.model_validate(fields)).runs
    assert len({run.name for run in runs}) == count
    for run in runs:
        assert 6 * run.params * run.tokens == run.flops == pytest.approx(budget, rel=0.01)
        assert run.params == run.shape.params(vocab_size)
        assert run.tokens % 2048 == 0
    assert math.sqrt(runs[0].params * runs[-1].params) == pytest.approx(math.sqrt(budget / 120), rel=0.15)


@settings(max_examples=15)
@given(st.integers(0, 1000), st.integers(2, 4), st.integers(0, 3))
def test_no_sweep_spends_more_than_its_plan_says(seed, count, extra):
    fields = {
        "budgets": [1e18],
        "sizesPerBudget": count,
        "extraSizes": extra,
        "trainer": {"command": ["train"]},
    }
    slope = random.Random(seed).uniform(-0.1, 0.1)
    plan, status = preview(Spec.model_validate(fields)), simulate(fields, lambda params, _: 3 * params**slope)
    assert len(plan.runs) <= len(status.runs) <= plan.max_runs
    assert plan.flops <= status.flops_spent <= plan.max_flops


def test_a_budget_too_small_for_any_model_names_the_field():
    with pytest.raises(Unplannable, match=r"spec\.budgets: 1e9 FLOPs is too little"):
        preview(Spec.model_validate({"budgets": [1e9], "data": {"path": "p"}}))


@pytest.mark.parametrize("name", ["demo", "tiny", "gpu", "self-designed"])
def test_the_example_sweeps_get_distinct_sizes_and_their_verification_run(name, monkeypatch):
    if name == "gpu":
        monkeypatch.setitem(DATA, "vocabSize", 50_304)
        monkeypatch.setitem(DATA, "uniqueTokens", 1e11)
    spec = read_manifest(ROOT / f"manifests/{name}.yaml").spec
    plan = preview(spec)
    for budget in {run.budget for run in plan.runs}:
        sizes = [run.params for run in plan.runs if run.budget == budget]
        assert len(sizes) == (4 if spec.total_flops else spec.sizes_per_budget)
        assert all(larger > 1.15 * smaller for smaller, larger in pairwise(sizes))
    status = simulate(spec, valley_at(20))
    assert status.laws.forecast.params_exponent == pytest.approx(0.5, abs=0.02)
    assert not spec.forecast.verify or status.verification.loss
