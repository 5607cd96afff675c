import gzip
import json

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from scalingsweep.api.base import UserError
from scalingsweep_trainer.prepare import sources
from tests.trainer.planted_corpus import invent_prose, write_jsonl
from tests.trainer.prepared import contents, prepare, removed, texts
from tests.unit.token_files import open_folder

TEXTS = ["First document.\nTwo lines.", "Zweites Stück, 第二\u2028the same line", "Third 🙂"]
LINES = "".join(json.dumps({"id": 1, "text": text}, ensure_ascii=False) + "\n" for text in TEXTS).encode()


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", LINES),
        ("a.JSONL", b"\xef\xbb\xbf" + LINES.replace(b"\n", b"\r\n\r\n").rstrip()),
        ("a.json.gz", gzip.compress(LINES[:50]) + gzip.compress(LINES[50:])),
        (
            "a.jsonl.zst",
            b"".join(pa.compress(part, "zstd", asbytes=True) for part in (LINES[:50], LINES[50:])),
        ),
    ],
    ids=["plain", "windows", "gzip", "zstd"],
)
def test_json_lines_however_saved(tmp_path, out, name, content):
    (tmp_path / name).write_bytes(content)
    prepare(tmp_path, out=out)
    assert (texts(out), removed(out)) == (TEXTS, [])


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl"])
@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_another_encoding_stops_the_work_until_it_is_named(tmp_path, out, name, encoding):
    given_texts = [f"Stück {number}" for number in range(30)]
    lines = [json.dumps({"text": text}, ensure_ascii=False) for text in given_texts]
    (tmp_path / name).write_text("\n".join(given_texts if name == "a.txt" else lines), encoding)
    with pytest.raises(UserError, match=rf"{name}:\d+ is not UTF-8 text.*--encoding"):
        prepare(tmp_path, "--separator", r"\n", out=out)
    prepare(tmp_path, "--separator", r"\n", "--encoding", encoding, out=out)
    assert texts(out) == given_texts


def test_stray_bytes_stop_the_work_and_when_replaced_cost_only_themselves(tmp_path, out):
    paragraphs = [text.encode() + b"\x92" * (index % 80 == 7) for index, text in enumerate(invent_prose(800))]
    (tmp_path / "book.txt").write_bytes(book := b"\n\n".join(paragraphs))
    with pytest.raises(UserError, match=r"book\.txt:15 is not UTF-8 text.*--bad-bytes replace"):
        prepare(tmp_path, out=out)
    prepare(tmp_path, "--bad-bytes", "replace", out=out)
    assert "".join(texts(out)) == book.replace(b"\x92", "\ufffd".encode()).decode()


def test_a_file_that_is_no_text_is_not_mended_but_can_be_skipped(tmp_path, out):
    for index, text in enumerate(TEXTS):
        (tmp_path / f"{index}.txt").write_text(text, "utf-8")
    (tmp_path / "3.txt").write_text("Stück", "utf-16")
    with pytest.raises(UserError, match=r"3\.txt:1 is not UTF-8"):
        prepare(tmp_path, "--bad-bytes", "replace", out=out)
    prepare(tmp_path, "--bad-bytes", "skip", "--encoding", "UTF8", out=out)
    assert texts(out) == TEXTS
    assert [(entry["file"][-5:], entry["step"]) for entry in removed(out)] == [("3.txt", "badRecord")]


@pytest.mark.parametrize("encoding", ["utf-9", "base64"])
def test_an_unknown_encoding_is_named(tmp_path, out, encoding):
    with pytest.raises(UserError, match=f"--encoding {encoding} is not known"):
        prepare(tmp_path, "--encoding", encoding, out=out)


def test_parquet(tmp_path, out):
    parquet.write_table(pa.table({"body": [*TEXTS, None]}), tmp_path / "a.parquet", row_group_size=2)
    (tmp_path / "README.md").write_text("The data set's card")
    with pytest.raises(UserError, match=r"a\.parquet has no column 'text'.*body"):
        prepare(tmp_path, out=out)
    prepare(tmp_path, "--text-field", "body", out=out)
    assert texts(out) == TEXTS
    assert [(entry["line"], entry["step"]) for entry in removed(out)] == [(4, "badRecord")]


def test_a_text_file_is_a_document(tmp_path, out):
    for index, text in enumerate(TEXTS):
        (tmp_path / f"{index}.txt").write_text(text, "utf-8-sig", newline="\r\n")
    (tmp_path / "picture.png").write_bytes(b"\x89PNG")
    prepare(tmp_path, out=out)
    assert (texts(out), removed(out)) == (TEXTS, [])


def test_one_long_text_is_cut_between_paragraphs_and_nothing_is_lost(tmp_path, out):
    text = "\n\n".join(invent_prose(800))
    (tmp_path / "book.txt").write_text(text)
    prepare(tmp_path, out=out)
    assert "".join(pieces := texts(out)) == text
    assert len(pieces) > 10 and all(piece.startswith("\n\n") for piece in pieces[1:])


def test_among_many_files_a_long_one_stays_whole(tmp_path, out):
    for index in range(100):
        (tmp_path / f"{index}.txt").write_text(f"book {index}\n" * (30_000 if index == 5 else 1))
    prepare(tmp_path, out=out)
    assert len(texts(out)) == 100


def test_a_separator_divides_a_text_file(tmp_path, out):
    (tmp_path / "stories").write_text("\n<end>\n".join([*TEXTS, TEXTS[0], ""]), "utf-8")
    prepare(tmp_path / "stories", "--format", "text", "--separator", r"\n<end>\n", out=out)
    assert texts(out) == TEXTS
    assert [(entry["line"], entry["step"]) for entry in removed(out)] == [(8, "exactDuplicate")]


def test_bad_records_are_counted_and_located(tmp_path, out, monkeypatch):
    monkeypatch.setattr(sources, "MAX_RECORD_CHARS", 10_000)
    bad = [b'{"text": "cut', b"[1]", b'{"body": "a"}', b'{"text": 7}', b'{"text": "\xff"}', b"[" * 9000]
    bad += [b'{"text": "\\ud800"}', b'{"text": "%s"}' % (b"a" * 20_000)]
    (tmp_path / "a.jsonl").write_bytes(b"\n".join([*bad, b'{"text": " "}', LINES]))
    assert prepare(tmp_path, out=out)["removed"] == {"badRecord": 8, "empty": 1, "exactDuplicate": 0}
    assert [(entry["file"], entry["line"]) for entry in removed(out)] == [
        (str(tmp_path / "a.jsonl"), line) for line in range(1, 10)
    ]
    assert texts(out) == TEXTS


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl.gz", gzip.compress(LINES)[:-12]),
        ("a.jsonl.zst", pa.compress(LINES, "zstd", asbytes=True)[:-12]),
        ("a.parquet", b"PAR1"),
    ],
    ids=["gzip", "zstd", "parquet"],
)
def test_a_damaged_file_stops_the_work(tmp_path, out, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=f"{name} can't be read"):
        prepare(tmp_path, out=out)
    with pytest.raises(UserError, match="unfinished"):
        open_folder(out)


def test_a_wrong_field_is_explained_and_can_be_put_right(tmp_path, out):
    (tmp_path / "a.jsonl").write_bytes(LINES)
    with pytest.raises(UserError, match=r"a\.jsonl:1: no 'body' .*--text-field.*'text'"):
        prepare(tmp_path, "--text-field", "body", out=out)
    assert prepare(tmp_path, out=out)["train"]["documents"] == 2


def test_nothing_is_overwritten(tmp_path, out):
    source = write_jsonl(tmp_path / "a.jsonl", TEXTS)
    report, before = prepare(tmp_path, out=out), contents(out)
    assert prepare(tmp_path, out=out) == report
    write_jsonl(source, TEXTS[:2])
    with pytest.raises(UserError, match="other inputs or options"):
        prepare(source, out=out)
    assert contents(out) == before
    (out / "scalingsweep.json").unlink()
    with pytest.raises(UserError, match="not empty"):
        prepare(source, out=out)


def test_validation_is_its_share_of_each_of_two_interleaved_sources(tmp_path, out):
    source = write_jsonl(tmp_path / "a.jsonl", [f"{'ab'[index % 2]}{index}" for index in range(4000)])
    assert prepare(source, out=out)["validation"]["documents"] == pytest.approx(40, abs=2)
    assert sum(text[0] == "a" for text in texts(out)[:38]) == pytest.approx(19, abs=3)


@settings(max_examples=25)
@given(st.lists(st.text() | st.sampled_from(TEXTS), max_size=20))
def test_every_distinct_document_is_kept_once(tmp_path_factory, drawn):
    folder, given_texts = tmp_path_factory.mktemp("any"), [*TEXTS, *drawn]
    report = prepare(write_jsonl(folder / "a.jsonl", given_texts), out=folder / "out")
    first_of = {text.strip(): text for text in reversed(given_texts) if text.strip()}
    assert sorted(texts(folder / "out")) == sorted(first_of.values())
    assert sum(report["removed"].values()) == len(given_texts) - len(first_of)
