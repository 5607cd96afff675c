"""Fits as `fit -o json` saved them in each release. These files are never regenerated."""

import json
from pathlib import Path

import pytest
from pytest import approx

import scalingsweep as ss
from scalingsweep.laws.answer import Question
from scalingsweep.tables import read_fit, saved_fit
from tests.unit.lab_tables import ladder

SAVED = sorted(Path(__file__).parent.glob("saved_by_*/*.json"))


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_saved_fit_opens_whole_and_forecasts_what_it_did(path):
    saved, analysis = json.loads(path.read_text()), read_fit(path)
    assert analysis.laws.to_dict() == saved["laws"]
    assert (list(analysis.gaps), list(analysis.notes)) == (saved["gaps"], saved["notes"])
    (then,) = saved["forecasts"]
    (now,) = analysis.with_forecasts(Question([then["flops"]])).forecasts
    assert {key: now.to_dict()[key] for key in then} == {key: approx(value) for key, value in then.items()}
    plan = ss.plan(then["flops"], law=path)
    assert (plan.params, list(plan.gaps or ())) == (approx(then["params"]), saved["gaps"])


def test_a_fit_saved_today_comes_back_with_its_gaps_and_notes(tmp_path):
    analysis = ss.fit([*ladder(multiples=[20]), {"params": 5e7, "tokens": 1e9, "loss": None}])
    (tmp_path / "fit.json").write_text(json.dumps(saved_fit(analysis)))
    read = read_fit(tmp_path / "fit.json")
    assert analysis.gaps and analysis.notes
    assert (read.laws, read.gaps, read.notes) == (analysis.laws, analysis.gaps, analysis.notes)
