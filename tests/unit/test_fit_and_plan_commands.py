import json
import subprocess
import sys

import pytest
from pytest import approx
from typer.testing import CliRunner

from scalingsweep.api.base import UserError
from scalingsweep.cli.main import app
from tests.reported_sweeps import example, on_a_plateau, write_folder
from tests.unit.lab_tables import RUNS, ladder, renamed, save_csv, scaled, with_columns
from tests.unit.simulated_runs import epoch, grid, runs_at


def call(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def as_json(*arguments):
    return json.loads(call(*arguments, "-o", "json").stdout)


def write(path, runs):
    path.write_text(
        "params,tokens,loss\n" + "".join(f"{run.params},{run.tokens},{run.loss}\n" for run in runs)
    )
    return path


@pytest.fixture
def table(tmp_path):
    return write(tmp_path / "runs.csv", grid())


def test_fit_forecasts_and_predicts(table, tmp_path):
    (tmp_path / "targets.csv").write_text("params,tokens\n7B,2T\n1B,20B\n")
    result = as_json(
        "fit", table, "--flops", "1e21", "--flops", "1e23", "--predict", tmp_path / "targets.csv"
    )
    assert {"compute", "parametric", "isoflop", "forecast"} <= result["laws"].keys()
    assert [each["flops"] for each in result["forecasts"]] == [1e21, 1e23]
    assert [each["loss"] for each in result["predictions"]] == approx(
        [epoch(7e9, 2e12), epoch(1e9, 2e10)], 1e-3
    )


def test_fit_keeps_the_place_of_a_target_that_it_cannot_predict(tmp_path):
    table = write(tmp_path / "runs.csv", runs_at((size, 1e10) for size in (1e7, 1e8, 3e8, 1e9, 3e9)))
    targets = write(tmp_path / "targets.csv", runs_at([(1e9, 1e12), (1e10, 1e10)]))
    result = as_json("fit", table, "--predict", targets)
    assert ["loss" in each for each in result["predictions"]] == [False, True]
    assert "No prediction for 1 of the targets" in result["gaps"][-1]


def test_the_whole_answer_fits_in_80_columns(table):
    limits = "--unique-tokens", "1T", "--inference-tokens", "10T", "--gpus", 512, "--gpu-hour-price", 2
    text = call("fit", table, "--flops", "1e22", "--flops", "3e25", "--predict", table, *limits).stdout
    assert max(map(len, text.splitlines())) < 80
    for part in "Backtest", "envelope", "Perplexity", "Three ways out", "With serving", "EU AI Act", "Cost":
        assert part in text


@pytest.mark.parametrize("wrap", [lambda fit: fit, lambda fit: {"kind": "ScalingSweep", "status": fit}])
def test_plan_by_a_saved_fit_repeats_its_forecast(table, tmp_path, wrap):
    fit = as_json("fit", table, "--flops", "1e22")
    (tmp_path / "fit.json").write_text(json.dumps(wrap(fit)))
    plan = as_json("plan", "--flops", "1e22", "--law", tmp_path / "fit.json")
    assert plan == {**fit["forecasts"][0], "notes": []}


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ("params,tokens", "not JSON"),
        ('{"status": {}}', "holds no laws"),
        ('{"laws": {}}', "no law to plan by"),
        ('{"laws": {"forecast": {"version": 2}}}', "upgrade scalingsweep"),
        (
            '{"laws": {"parametric": {"E": 1, "A": 1, "B": 1, "alpha": 0, "beta": 1}}}',
            "laws.parametric.alpha",
        ),
    ],
)
def test_plan_refuses_a_fit_that_it_cannot_use(tmp_path, document, message):
    (tmp_path / "fit.json").write_text(document)
    with pytest.raises(UserError, match=message):
        call("plan", "--flops", "1e21", "--law", tmp_path / "fit.json")


def test_plan_takes_any_two_of_flops_params_and_tokens():
    cluster = "--gpus", 8, "--gpu-flops", "1e15", "--mfu", "40%"
    pairs = ("--params", "175B"), ("--tokens", "300e9"), ("--flops", "3.15e23")
    for left_out in range(3):
        plan = as_json("plan", *pairs[left_out - 1], *pairs[left_out - 2], *cluster)
        assert [plan[key] for key in ("params", "tokens", "flops", "hours")] == approx(
            [175e9, 3e11, 3.15e23, 27343.75]
        )


@pytest.mark.parametrize(
    "arguments", ["", "--params 7B", "--params 7B --tokens 1T --flops 1e21", "--flops 1e21 --law kaplan"]
)
def test_plan_says_what_it_needs(arguments):
    with pytest.raises(UserError, match=r"give flops|give two|no file .kaplan"):
        call("plan", *arguments.split())


@pytest.mark.parametrize("arguments", ["--flops nan", "--flops -1", "--flops 1e999", "--flops 1e21 --mfu 40"])
def test_plan_refuses_a_bad_number(arguments):
    result = call("plan", *arguments.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert arguments.split()[-2] in result.stderr


def test_plan_loads_no_heavy_library():
    script = (
        "import sys; from scalingsweep.cli.main import app;"
        "options = '--flops 1e21 --law epoch --unique-tokens 5B --inference-tokens 1T'.split();"
        "app(['plan', *options], standalone_mode=False);"
        "assert not {'numpy', 'scipy', 'torch', 'kubernetes', 'pyarrow', 'matplotlib'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_fit_of_a_csv_loads_no_library_of_another_format(table):
    script = (
        "import sys; from scalingsweep.cli.main import app;"
        f"app(['fit', {str(table)!r}, '--flops', '1e21'], standalone_mode=False);"
        "assert not {'scipy', 'pyarrow', 'openpyxl', 'markdown_it', 'pandas', 'yaml'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_fit_says_which_columns_it_read_and_which_rows_it_left_out(tmp_path):
    runs = with_columns(set="web", State=lambda number, _: "finished" if number else "crashed")
    runs = renamed(
        scaled(runs + with_columns(scaled(runs, loss=0.8), set="code"), params=1e-6), loss="eval/loss"
    )
    arguments = "fit", save_csv(tmp_path / "runs.csv", runs), "--where", "set=web", "--unit", "params=M"
    result = as_json(*arguments)
    assert result["columns"] == {
        "params": "params",
        "tokens": "tokens",
        "loss": "eval/loss",
        "state": "State",
    }
    assert result["leftOut"] == [{"place": "line 2", "why": "'State' is 'crashed'"}]
    clean = as_json("fit", save_csv(tmp_path / "clean.csv", RUNS[1:]))
    assert result["laws"]["parametric"]["A"] == approx(clean["laws"]["parametric"]["A"])
    text = " ".join(call(*arguments).stdout.split())
    assert "loss from 'eval/loss'" in text and "Left out where 'State' is 'crashed': line 2." in text


def test_targets_take_the_unit_of_the_table_only_if_they_need_it(tmp_path):
    table = save_csv(tmp_path / "runs.csv", scaled(params=1e-6))
    for params in 7e9, 7000:
        targets = save_csv(tmp_path / "targets.csv", [{"params": params, "tokens": 2e12}])
        result = as_json("fit", table, "--unit", "params=M", "--predict", targets)
        assert result["predictions"][0]["params"] == 7e9


def test_plan_by_a_saved_fit_keeps_its_gaps(tmp_path):
    fit = as_json("fit", save_csv(tmp_path / "runs.csv", ladder(multiples=[20])))
    (tmp_path / "fit.json").write_text(json.dumps(fit))
    arguments = "plan", "--flops", "1e22", "--law", tmp_path / "fit.json"
    assert as_json(*arguments)["gaps"] == fit["gaps"]
    assert "the best size is unknown" in " ".join(call(*arguments).stdout.split())


def test_plan_gives_no_size_where_fit_gives_none(tmp_path):
    fit = as_json(
        "fit", save_csv(tmp_path / "runs.csv", ladder([1e8], (5, 10, 20, 40, 80))), "--flops", "1e22"
    )
    (tmp_path / "fit.json").write_text(json.dumps(fit))
    assert fit["forecasts"] == []
    with pytest.raises(UserError, match="one size, so the best size is unknown"):
        call("plan", "--flops", "1e22", "--law", tmp_path / "fit.json")
    plan = as_json("plan", "--params", "1e8", "--tokens", "2e10", "--law", tmp_path / "fit.json")
    assert plan["loss"] == approx(epoch(1e8, 2e10), 0.01) and plan["gaps"] == fit["gaps"]


@pytest.mark.parametrize("sweep", [lambda: example("20-runs"), on_a_plateau], ids=["grid", "plateau"])
@pytest.mark.parametrize("source", ["", "sweep.json"])
def test_fit_of_a_sweep_gives_the_answer_of_its_status(tmp_path, sweep, source):
    status = sweep()[0].status.to_dict()
    result = as_json("fit", write_folder(tmp_path, *sweep()) / source)
    assert all(result[key] == status[key] for key in ("laws", "forecasts", "gaps", "notes"))
    assert (
        result["forecasts"] and as_json("fit", tmp_path, "--flops", "1e15")["forecasts"][0]["flops"] == 1e15
    )
    with pytest.raises(UserError, match="is a sweep"):
        call("fit", tmp_path, "--where", "seed=0")
