"""What is named as a validation or test split is never trained on."""

import json

import pyarrow as pa
import pytest
from pyarrow import parquet

from scalingsweep.api.base import UserError
from tests.trainer.planted_corpus import invent_prose, write_jsonl
from tests.trainer.prepared import prepare, texts

TRAIN, VALIDATION, TEST = invent_prose(3)


@pytest.fixture
def raw(tmp_path):
    """Below folders whose names must not count."""
    return tmp_path / "dev/test"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def write(folder, files):
    for name, text in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".jsonl":
            write_jsonl(path, [text])
        elif path.suffix == ".parquet":
            parquet.write_table(pa.table({"text": [text]}), path)
        else:
            path.write_text(text)
    return [folder / name for name in files]


def splits(out):
    return texts(out, "train.bin"), texts(out, "val.bin")


@pytest.mark.parametrize("given", ["folder", "files"])
@pytest.mark.parametrize(
    "names",
    [
        "train.txt valid.txt test.txt",
        "corpus.jsonl Dev.jsonl TEST.jsonl",
        "books/a.txt held_out/a.txt test_set/a.txt",
        "training/a.txt evaluation/a.txt testing/a.txt",
        "wiki.train.txt wiki.valid.txt wiki.test.txt",
        "en/c4-train.00000.jsonl en/c4-validation.00000.jsonl en/c4-testset.jsonl",
        "data/train-00000-of-00001.parquet data/validation-00000-of-00001.parquet data/test-0.parquet",
        "train/the-turing-test.txt val/night-train.txt test/web-dev.txt",
    ],
)
def test_names_decide_what_is_held_out(raw, out, names, given):
    files = write(raw, dict(zip(names.split(), [TRAIN, VALIDATION, TEST], strict=True)))
    report = prepare(*(files if given == "files" else [raw]), out=out)
    assert splits(out) == ([TRAIN], [VALIDATION])
    assert report["removed"]["testSplit"] == 1


@pytest.mark.parametrize(("ending", "options"), [("", []), (" Reposted.", ["--near-duplicates"])])
def test_copies_of_what_is_held_out_leave_training(raw, out, ending, options):
    write(raw, {"val.jsonl": VALIDATION, "test.jsonl": TEST})
    write_jsonl(raw / "a.jsonl", [VALIDATION + ending, TEST + ending, TRAIN])
    prepare(raw, *options, out=out)
    assert splits(out) == ([TRAIN], [VALIDATION])


def test_with_only_a_test_split_validation_comes_from_training(raw, out):
    write(raw, {"test.txt": TEST, "train/a.txt": VALIDATION, "train/b.txt": TRAIN})
    prepare(raw, out=out)
    assert splits(out) == ([TRAIN], [VALIDATION])


def test_a_word_that_only_contains_such_a_name_does_not_count(raw, out):
    write(raw, {"contest.txt": VALIDATION, "devotion.txt": TRAIN, "medieval.txt": TEST})
    prepare(raw, out=out)
    assert splits(out) == ([TRAIN, TEST], [VALIDATION])


@pytest.mark.parametrize(("name", "options"), [("the-turing-test.txt", []), ("test/a.py", ["--format=text"])])
def test_a_name_that_may_mean_either_stops_the_work(raw, out, tmp_path, name, options):
    write(raw, {"a.txt": VALIDATION, "b.txt": TRAIN, name: TEST})
    with pytest.raises(UserError, match=f"{name} may be a test split.*--split-names.*--no-split-names"):
        prepare(raw, *options, out=out)
    prepare(raw, *options, "--no-split-names", out=out)
    assert splits(out) == ([TRAIN, TEST], [VALIDATION])
    prepare(raw, *options, "--split-names", out=tmp_path / "named")
    assert splits(tmp_path / "named") == ([TRAIN], [VALIDATION])


def test_an_empty_side_is_refused(raw, out):
    write(raw, {"val.txt": " ", "test.txt": TEST})
    with pytest.raises(UserError, match=r"every input is named as.*--no-split-names"):
        prepare(raw, out=out)
    write(raw, {"train.txt": TRAIN})
    with pytest.raises(UserError, match="need a document each, and have 1 and 0"):
        prepare(raw, out=out)


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_a_split_column_stops_the_work(tmp_path, out, name):
    rows = [{"text": TRAIN, "split": "train"}, {"text": TEST, "split": "test"}]
    if name == "a.jsonl":
        (tmp_path / name).write_text("\n".join(map(json.dumps, rows)))
    else:
        parquet.write_table(pa.Table.from_pylist(rows), tmp_path / name)
    with pytest.raises(UserError, match=f"{name}:2 has the split 'test'.*--no-split-names"):
        prepare(tmp_path, out=out)
    prepare(tmp_path, "--no-split-names", out=out)
    assert texts(out) == [TRAIN, TEST]
