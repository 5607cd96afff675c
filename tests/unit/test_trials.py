"""Variants, the trials that are sized for them, and the rows that store those."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scalingsweep.api.row import RunRow
from scalingsweep.api.spec import Spec
from scalingsweep.planning.sizing import Sizer


def variant(**fields):
    return Spec.model_validate({"budgets": [1e12]} | fields).baseline


def name_for(variant):
    return Sizer.of(variant, None).trial(1e12, 1e5).name


@pytest.mark.parametrize(
    "fields",
    [
        {"data": {"validationTokens": 4096}},
        {"model": {"vocabSize": 256}},
        {"trainer": {"image": "other"}},
        {"trainer": {"recipe": {"optimizer": "AdamW"}}},
    ],
)
def test_what_decides_a_result_changes_a_trials_name(fields):
    assert name_for(variant(**fields)) != name_for(variant())


def test_a_variants_name_hardware_and_epoch_limit_do_not():
    other = variant(data={"maxEpochs": 9}, trainer={"gpusPerRun": 8, "podTemplate": {"spec": {}}})
    assert name_for(replace(other, name="other")) == name_for(variant())


@settings(derandomize=True, deadline=None)
@given(st.floats(1e12, 1e25), st.integers(0, 2**31 - 1), st.sampled_from([None, ["train"]]))
def test_a_stored_row_gives_its_trial_back(budget, seed, command):
    sizer = Sizer.of(
        variant(data={"path": "corpus"}, model={"vocabSize": 256}, trainer={"command": command}), None
    )
    trial = sizer.trial(budget, (budget / 120) ** 0.5, seed)
    row = RunRow.model_validate_json(RunRow.of(trial).to_json())
    assert (row.trial(sizer.variant), row.name, row.flops) == (trial, trial.name, trial.flops)
