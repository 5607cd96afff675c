"""Where documents end: at markers, and in files that hold one a line."""

import io
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scalingsweep.api.base import UserError
from scalingsweep_trainer.prepare import boundaries, survey
from scalingsweep_trainer.prepare.options import Options
from tests.trainer.planted_corpus import invent_prose, write_jsonl
from tests.trainer.prepared import prepare, texts

STORIES = ['"Hello," she said.\nThe end of it: "Bye."', '"Next," he said.\nThe end.', "A third.\nThe end."]
LINES = [f"This is the line with number {number}." for number in range(5000)]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def stripped(out):
    return [text.strip() for text in texts(out)]


@pytest.mark.parametrize(
    "marker",
    [
        "<|endoftext|>",
        " <|endoftext|> ",
        "\n<|endoftext|>\n",
        "<|endoftext|>\n<|startoftext|>",
        "<|end_of_text|>",
        " </s>\n",
        "\n<eos>\n",
    ],
)
def test_a_marker_divides_a_text_file(tmp_path, out, marker):
    (tmp_path / "a.txt").write_text(marker.join([*STORIES, STORIES[1], ""]))
    assert prepare(tmp_path, out=out)["removed"]["exactDuplicate"] == 1
    assert stripped(out) == STORIES


def test_markers_divide_beside_a_separator(tmp_path, out):
    (tmp_path / "a.txt").write_text("one\n<|endoftext|>\ntwo<|endoftext|>\nthree")
    prepare(tmp_path, "--separator", r"\n", out=out)
    assert texts(out) == ["one", "two", "three"]


def test_markers_in_records_end_their_documents(tmp_path, out):
    write_jsonl(tmp_path / "a.jsonl", ["one<|endoftext|>", "two\n<|endoftext|>\nthree", "four</s>", "one"])
    prepare(tmp_path, out=out)
    assert stripped(out) == ["one", "two", "three", "four"]


def test_a_marker_that_is_only_spoken_of_stays(tmp_path, out):
    mentions = ['eos = "<|endoftext|>"', "Write `<|endoftext|>` or [SEP] there", "<s>struck</s> out"]
    for index, text in enumerate(mentions):
        (tmp_path / f"{index}.txt").write_text(text)
    prepare(tmp_path, out=out)
    assert texts(out) == mentions


def test_whole_documents_keep_their_markers(tmp_path, out):
    write_jsonl(tmp_path / "a.jsonl", given_texts := ["one<|endoftext|>two", "three</s>"])
    prepare(tmp_path, "--whole-documents", out=out)
    assert texts(out) == given_texts


@given(st.lists(st.text("ab.\n", min_size=1, max_size=9).filter(str.strip), max_size=9), st.integers(1, 40))
def test_documents_and_lines_are_the_same_wherever_a_read_ends(documents, chars_at_once):
    text = "<|endoftext|>".join(documents)
    divider = boundaries.Divider(Options(tokenizer="bytes"), is_text_file=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(boundaries, "_CHARS_AT_ONCE", chars_at_once)
        stretches = list(boundaries.read_stretches(io.StringIO(text), divider, 100))
    assert [stretch.text for stretch in stretches] == documents
    assert [stretch.line for stretch in stretches] == [
        1 + "".join(documents[:index]).count("\n") for index in range(len(documents))
    ]


@pytest.mark.parametrize("sample_size", [1 << 17, 500], ids=["all", "sampled"])
@pytest.mark.parametrize("separator", [r"\n", r"\n\n"])
def test_repeated_lines_stop_the_work_and_name_their_separator(
    tmp_path, out, monkeypatch, separator, sample_size
):
    monkeypatch.setattr(survey, "_SAMPLE_SIZE", sample_size)
    (tmp_path / "a.txt").write_text(separator.replace(r"\n", "\n").join(LINES + LINES[:1000]))
    with pytest.raises(UserError, match=r"a\.txt seems to hold a document in each") as stop:
        prepare(tmp_path, out=out)
    assert f"--separator '{separator}'" in str(stop.value)
    assert prepare(tmp_path, "--separator", separator, out=out)["removed"]["exactDuplicate"] == 1000
    assert sorted(texts(out)) == sorted(LINES)


@pytest.mark.parametrize(("every", "full_stop"), [(7, "."), (500, "")])
def test_stray_blank_lines_do_not_hide_repeated_lines(tmp_path, out, every, full_stop):
    lines = [line + "\n" * (index % every == 0) for index, line in enumerate(LINES + LINES[:100])]
    (tmp_path / "a.txt").write_text("\n".join(lines).replace(".", full_stop))
    with pytest.raises(UserError, match="a document in each line"):
        prepare(tmp_path, out=out)


def test_a_few_validation_lines_that_are_in_training_stop_the_work(tmp_path, out):
    (tmp_path / "train.txt").write_text("\n".join(LINES))
    (tmp_path / "valid.txt").write_text("\n".join(LINES[:5]))
    with pytest.raises(UserError, match=r"valid\.txt .* of the validation text repeats"):
        prepare(tmp_path, out=out)
    prepare(tmp_path, "--separator", r"\n", out=out)
    assert (texts(out, "val.bin"), texts(out, "train.bin")) == (LINES[:5], LINES[5:])


def test_whole_documents_keep_their_repeated_lines(tmp_path, out):
    (tmp_path / "a.txt").write_text(text := "\n".join(LINES + LINES))
    prepare(tmp_path, "--whole-documents", out=out)
    assert "".join(texts(out)) == text


def test_what_is_one_document_may_repeat_itself(tmp_path, out):
    licence = invent_prose(5, seed=9)
    for seed in range(3):
        book = [textwrap.fill(text) for text in invent_prose(10, seed) + licence]
        (tmp_path / f"book{seed}.txt").write_text("\n\n".join(book))
    stories = ("\n".join([line, *LINES[:20]]) + "<|endoftext|>" for line in LINES[20:30])
    (tmp_path / "stories.txt").write_text("".join(stories))
    for name in "lines.txt", "same-lines.txt":
        (tmp_path / name).write_text("\n".join(LINES[:100]))
    assert prepare(tmp_path, out=out)["removed"]["exactDuplicate"] == 1
    assert len(texts(out)) == 3 + 10 + 1
