"""The same runs, as trackers and people save them."""

import gzip
import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl.styles import Font

import scalingsweep as ss
from scalingsweep.tables import read_table, rows
from tests.unit.lab_tables import RUNS, renamed, same_runs, save_csv, scaled, with_columns

CRASHED = {"params": 5e8, "tokens": 1e10, "loss": 2.0}
STATES = [("finished", run) for run in RUNS] + [("crashed", CRASHED)]
FRAME = pd.DataFrame(RUNS)


def nested(run):
    return {
        "config": {"model": {"n_params": run["params"]}, "lr": 3e-4, "eval": {"tokens": 1e6}},
        "summary": {"train/tokens": run["tokens"], "train/loss": run["loss"] - 0.2, "eval/loss": run["loss"]},
    }


def mlflow_run(state, run):
    return {
        "info": {"run_id": str(run["loss"]), "status": "FINISHED" if state == "finished" else "KILLED"},
        "data": {
            "metrics": [{"key": "val_loss", "value": run["loss"], "timestamp": 1, "step": 9}],
            "params": [{"key": key, "value": str(run[key])} for key in ("params", "tokens")],
        },
    }


DOCUMENTS = {
    "array": RUNS,
    "wrapped": {"version": 1, "tags": ["a"], "runs": RUNS},
    "wrapped twice": {"results": {"runs": RUNS}},
    "by name": {f"run-{number}": run for number, run in enumerate(RUNS)},
    "lists": FRAME.to_dict("list"),
    "nested": [{"state": state, **nested(run)} for state, run in STATES],
    "wandb config": [
        {"config": {"n_params": {"value": run["params"], "desc": None}}, **renamed([run], params="x")[0]}
        for run in RUNS
    ],
    "mlflow": {"runs": [mlflow_run(*each) for each in STATES]},
    **{
        f"pandas {how}": json.loads(FRAME.to_json(orient=how))
        for how in ("columns", "split", "index", "table")
    },
}


@pytest.mark.parametrize("layout", DOCUMENTS)
def test_json(tmp_path, layout):
    (tmp_path / "runs.json").write_text(json.dumps(DOCUMENTS[layout], indent=1))
    assert same_runs(ss.read_runs(tmp_path / "runs.json"))


def test_the_wandb_export_script_packs_dicts_into_cells(tmp_path):
    runs = [{"name": f"run-{number}", **nested(run)} for number, run in enumerate(RUNS)]
    runs[0]["summary"]["grad_norm"] = float("nan")
    pd.DataFrame(runs).to_csv(tmp_path / "project.csv")
    table = read_table(tmp_path / "project.csv")
    assert same_runs(table.runs) and table.columns["loss"] == "summary.eval/loss"


def test_json_lines_that_are_commented_out(tmp_path):
    (tmp_path / "runs.jsonl").write_text("// " + "\n".join(map(json.dumps, [CRASHED, *RUNS])))
    assert same_runs(ss.read_runs(tmp_path / "runs.jsonl"))


def test_mlflow_search_runs(tmp_path):
    runs = [
        {"run_id": number, "status": {"finished": "FINISHED"}.get(state, "RUNNING"), "params.lr": 0.001}
        | {
            "metrics.val_loss": run["loss"],
            "params.num_params": run["params"],
            "metrics.tokens": run["tokens"],
        }
        for number, (state, run) in enumerate(STATES)
    ]
    assert same_runs(ss.read_runs(save_csv(tmp_path / "runs.csv", runs)))


@pytest.mark.parametrize("name", ["runs.csv.gz", "runs.jsonl.gz", "RUNS.JSON.GZ"])
def test_gzip(tmp_path, name):
    text = FRAME.to_csv() if "csv" in name else FRAME.to_json(orient="records", lines="jsonl" in name)
    (tmp_path / name).write_bytes(gzip.compress(text.encode()))
    assert same_runs(ss.read_runs(tmp_path / name))


def test_parquet_with_structs_and_curves(tmp_path):
    pq.write_table(
        pa.Table.from_pylist([nested(run) | {"curve": [1.0]} for run in RUNS]), tmp_path / "a.parquet"
    )
    assert same_runs(ss.read_runs(tmp_path / "a.parquet"))


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the loss"])
    for title, runs in sheets.items():
        sheet = book.create_sheet(title)
        for line in ["Sweep of March"], [], [None, *runs[0]], *([None, *run.values()] for run in runs):
            sheet.append(line)
    return book


def test_a_workbook_with_a_cover_sheet_a_title_and_a_run_struck_out(tmp_path):
    book = workbook(runs=[*RUNS, CRASHED])
    for cell in book["runs"][book["runs"].max_row]:
        cell.font = Font(strike=True)
    book.save(tmp_path / "runs.xlsx")
    assert same_runs(ss.read_runs(tmp_path / "runs.xlsx"))


def test_sheets_of_two_corpora_are_not_pooled(tmp_path):
    workbook(web=RUNS, code=scaled(loss=0.8)).save(tmp_path / "runs.xlsx")
    with pytest.raises(ss.UserError, match="--where sheet=web"):
        ss.read_runs(tmp_path / "runs.xlsx")
    assert same_runs(ss.read_runs(tmp_path / "runs.xlsx", where={"sheet": "web"}))


def markdown_rows(runs):
    return ["| {params:,} | `{tokens}` | **{loss}** |".format(**run) for run in runs]


MARKDOWN_HEADER = ["| Params | Tokens | Val loss |", "|--:|--:|:-:|"]


def test_markdown_among_prose_and_other_tables(tmp_path):
    lines = ["# Results", "", "| GPU | Count |", "|-|-|", "| H100 | 8 |", "", *MARKDOWN_HEADER]
    lines += [*markdown_rows(RUNS[:9]), "<!-- | 5e8 | 1e10 | 2.0 | -->", "| 5e8 | 1e10 | ~~2.0~~ |"]
    (tmp_path / "runs.md").write_text("\r\n".join([*lines, *markdown_rows(RUNS[9:]), "", "That is all."]))
    assert same_runs(ss.read_runs(tmp_path / "runs.md"))


def test_markdown_rows_below_a_blank_line_are_not_lost(tmp_path):
    lines = [*MARKDOWN_HEADER, *markdown_rows(RUNS[:9]), "", *markdown_rows(RUNS[9:])]
    (tmp_path / "runs.md").write_text("\n".join(lines))
    with pytest.raises(ss.UserError, match="line 13 is a row outside any table"):
        ss.read_runs(tmp_path / "runs.md")


IN_MEMORY = {
    "dicts": lambda: RUNS,
    "a generator": lambda: iter(RUNS),
    "arrays": lambda: {key: FRAME[key].to_numpy() for key in FRAME},
    "numpy numbers": lambda: [{key: np.array(value)[()] for key, value in run.items()} for run in RUNS],
    "record array": lambda: FRAME.to_records(),
    "pandas": lambda: FRAME.assign(note=pd.NA, when=pd.NaT),
    "pandas with an index": lambda: FRAME.set_index(["params", "tokens"]),
    "named tuples": lambda: FRAME.itertuples(),
    "polars": lambda: pl.DataFrame(RUNS),
    "arrow": lambda: pa.Table.from_pylist(RUNS),
    "points": lambda: [ss.Point(np.int64(n), np.int64(d), loss) for n, d, loss in map(dict.values, RUNS)],
}


@pytest.mark.parametrize("kind", IN_MEMORY)
def test_runs_in_memory(kind):
    assert same_runs(ss.read_runs(IN_MEMORY[kind]()))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv.gz", b"params,tokens,loss", "not a whole gzip file"),
        ("a.csv.gz", gzip.compress(b"params,tokens,loss\n" * 99)[:-9], "not a whole gzip file"),
        ("a.xlsx", b"params,tokens,loss", "not a readable xlsx"),
        ("a.md", b"No table here.", "no Markdown table"),
        ("a.json", b'[{"params": 1},', "not JSON"),
        ("a.json", b"[1, 2]", "row 1 is of type int"),
        ("a.json", b"3", "holds no runs"),
        ("a.json", b"[" * 100_000, "20 levels of nesting"),
        ("a.json", b'{"a":' * 30 + b"1" + b"}" * 30, "20 levels of nesting"),
        ("a.json", b'{"params": [1], "tokens": [1, 2], "loss": [3]}', "differ in length"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_not_its_format(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ss.UserError, match=message):
        ss.read_runs(tmp_path / name)


def test_the_limit_on_bytes_holds_once_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "MAX_BYTES", 100_000)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"\n" * 10**6))
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 10**6)
    pq.write_table(pa.Table.from_pylist(with_columns(note="x" * 50_000)), tmp_path / "a.parquet")
    for path in tmp_path.iterdir():
        assert path.stat().st_size < 100_000
        with pytest.raises(ss.UserError, match="once unpacked"):
            ss.read_runs(path)
