import json
import math

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scalingsweep import UserError, read_runs
from scalingsweep.tables import rows
from scalingsweep.tables.numbers import parse_number

RUNS = [(124e6, 2.5e9, 3.412), (1.5e9, 30e9, 2.75)]
RECORDS = [dict(zip(("params", "tokens", "loss"), run, strict=True)) for run in RUNS]


@pytest.fixture
def read(tmp_path):
    def read(text, name="runs.csv", **columns):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_runs(tmp_path / name, columns)

    return read


def values(points):
    return [pytest.approx((run.params, run.tokens, run.loss), rel=1e-12) for run in points]


@pytest.mark.parametrize(
    "text",
    [
        "params,tokens,loss\n124000000,2.5e9,3.412\n1.5E+09,3e10,2.75\n",
        "N\tD\tval_loss\r124M\t2.5B\t3.412\r1.5 billion\t0.03T\t2.75",
        "n,d,l\n124m,2.5b,3.412\n1.5b,30b,2.75",
        "\ufeffMy sweep; March, 2026\r\n\r\nParams;Tokens;Loss\r\n124M;2,5B;3,412\r\n;;\r\n1,5B;30B;2,75\r\n",
        "sep=;\nparams;tokens;loss\n124.000.000;2 500 000 000;3,412\n1,5E+09;30.000.000.000;2,75",
        'params, tokens, loss\n"124,000,000", "2,500M", 3.412\n"1,500,000,000", 30B, 2.75',
        "Params (M);tokens_B;Loss (nats)\n124;2,500;3,412\n1.500;30;2,75",
        "n_params,C,train_loss,loss,eval/loss\n124M,1.86e18,1,2,3.412\n1.5B,2.7e20,1,2,2.75",
        "tokens,flops,d,loss\n2.5B,1.86e18,768,3.412\n30B,2.7e20,1600,2.75",
        "params,tokens,flops,loss\n124M,,1.86e18,3.412\n1.5B,30B,,2.75",
        'name,params,tokens,loss,accuracy\n"a, b",124M,2.5B,3.412,good\n# rerun\n'
        "c,1.5B,30B,2.75,\nTotal,1,1,6,",
        "params,tokens,loss\n124M,2.5B,3.412\nparams,tokens,loss\n1.5B,30B,2.75,,",
        b"name,params,tokens,loss\ngro\xdf,124M,2.5B,3.412\nb,1.5B,30B,2.75",
    ],
)
def test_a_table_as_people_save_it_reads_as_the_clean_one(read, text):
    assert values(read(text)) == RUNS


def test_json_lines_and_parquet(read, tmp_path):
    lines = [json.dumps({**record, "config": {"depth": 2}}) for record in RECORDS]
    assert values(read("\n\n".join(lines), "runs.jsonl")) == RUNS
    pq.write_table(
        pa.Table.from_pylist([{**record, "curve": [1, 2]} for record in RECORDS]), tmp_path / "a.parquet"
    )
    assert values(read_runs(tmp_path / "a.parquet")) == RUNS


def test_columns_can_be_named(read):
    text = "weights,seen,loss,c4\n124M,2.5B,9,3.412\n1.5B,30B,9,2.75"
    assert values(read(text, params="weights", tokens="seen", loss="C4")) == RUNS


@pytest.mark.parametrize("cell", ["", "nan", "NaN", "inf", "diverged", "N/A"])
def test_a_run_without_a_loss_has_nan(read, cell):
    assert math.isnan(read(f"params,tokens,loss\n1M,20M,{cell}")[0].loss)


def test_a_recurring_column_tells_settings_from_seeds(read):
    lines = [f"run{lr}{seed},1M,20M,3.{lr}{seed},{seed},0.0{lr}" for lr in (1, 3) for seed in (1, 2)]
    runs = read("\n".join(["name,params,tokens,loss,seed,lr", *lines]))
    assert [(run.seed, run.setting) for run in runs] == [(1, "0.01"), (2, "0.01"), (1, "0.03"), (2, "0.03")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is empty"),
        ("params,tokens,loss\n", "a header and no runs"),
        ("params,tokens,score\n1,2,3", "no column holds the loss .*'score'"),
        ("params,compute (GPU hours),loss\n1,2,3", "two of params, tokens and flops"),
        ("params,tokens,val_loss,eval_loss\n1,2,3,4", "could each be the loss.*--loss-column"),
        ("Title\nparams,tokens,loss\n1M,2B,3\n\n1M,lots,3", "line 5: tokens is 'lots'"),
        ("params,tokens,loss\n-1M,2B,3", "line 2: params is '-1M', which is not above 0"),
        ("params,tokens,loss\n1e999,2B,3", "beyond any real run"),
        ("params,tokens,loss\n1M,2B,0", "line 2: loss is '0'"),
        ("params,tokens,loss\n1M,,3", "line 2 has no tokens"),
        ("params,tokens,loss\n1M,2B,3,41", "line 2 has 4 cells and the header 3"),
        ('params,tokens,loss,note\n1M,2B,3,"open\n2M,4B,2.9,x\n', "a quote above it is not closed"),
        ("params,tokens,loss\n1M,2B,3".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_table_names_the_row_and_the_cause(read, text, message):
    with pytest.raises(UserError, match=rf"runs\.csv: .*{message}"):
        read(text)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.jsonl", '{"a": 1}\n' + "[" * 100_000, "line 2 is not a JSON object"),
        ("a.parquet", "a,b", "not a readable"),
    ],
    ids=["nested", "parquet"],
)
def test_a_file_that_is_not_its_format(read, name, text, message):
    with pytest.raises(UserError, match=message):
        read(text, name)


@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_BYTES", "MAX_COLUMNS", "MAX_CELLS"])
def test_a_table_past_a_limit_is_refused(read, monkeypatch, limit):
    monkeypatch.setattr(rows, limit, 2)
    with pytest.raises(UserError, match="over the limit"):
        read("params,tokens,loss\n" + "1M,2B,3\n" * 3)


@given(st.integers(1, 10**15))
def test_grouped_digits_read_the_same_in_either_convention(count):
    assert parse_number(f"{count:,}") == count
    assert parse_number(f"{count:,}".replace(",", "."), decimal_comma=True) == count


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_a_float_survives_either_decimal_mark(value):
    assert parse_number(repr(value)) == value
    assert parse_number(repr(value).replace(".", ","), decimal_comma=True) == value
