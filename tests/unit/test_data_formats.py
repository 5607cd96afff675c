import json
import re

import numpy as np
import pytest

from scalingsweep.api.base import UserError
from tests.unit.token_files import WRITERS, datatrove, epoch, headerless, llmc, megatron, npy, open_folder

TOKENS = np.arange(1, 1001)


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize(("bits", "first"), [(16, 60_000), (32, 100_000)])
def test_every_format_gives_back_its_tokens(tmp_path, write, bits, first):
    tokens = first + np.arange(1282)
    for name, part in zip(["a_train_0", "a_train_1", "a_val_0"], np.split(tokens, [500, 961]), strict=True):
        write(tmp_path / name, part, bits)
    corpus = open_folder(tmp_path, first + 2000)
    assert sorted(epoch(corpus).tolist()) == [tokens[at : at + 17].tolist() for at in range(0, 960, 16)]
    assert corpus.validation()[:, 1:].ravel().tolist() == tokens[962:].tolist()


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize("bits", [16, 32])
@pytest.mark.parametrize("left", [0, 3, 501, -1])
def test_a_truncated_file_is_named(tmp_path, write, bits, left):
    write(tmp_path / "a", TOKENS, bits)
    path = write(tmp_path / "b", TOKENS, bits)
    path.write_bytes(path.read_bytes()[:left])
    with pytest.raises(UserError, match="truncated") as error:
        open_folder(tmp_path)
    assert str(path) in str(error.value)


@pytest.mark.parametrize("write", WRITERS)
def test_the_vocabulary_is_never_guessed(tmp_path, write):
    write(tmp_path / "train", TOKENS, 16)
    with pytest.raises(UserError, match=r"model\.vocabSize"):
        open_folder(tmp_path, None)


def test_wide_tokens_of_a_small_vocabulary_need_their_width_stated(tmp_path):
    headerless(tmp_path / "train", TOKENS, 32)
    with pytest.raises(UserError, match=r"train\.bin.*data\.tokenBits"):
        open_folder(tmp_path)
    assert (np.diff(epoch(open_folder(tmp_path, token_bits=32))) == 1).all()


@pytest.mark.parametrize(
    ("train", "validation"),
    [
        ("train", "val"),
        ("train/000", "validation/000"),
        ("test_run_train", "test_run_valid"),
        ("evaluated", "dev"),
        ("trainset", "held_out"),
    ],
)
def test_names_decide_the_split_and_a_test_split_is_left_alone(tmp_path, train, validation):
    for value, name in enumerate([train, validation, "test"], 1):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        headerless(tmp_path / name, np.full(100, value), 16)
    corpus = open_folder(tmp_path)
    assert (set(epoch(corpus).flat), set(corpus.validation().flat)) == ({1}, {2})


def test_what_lies_beside_token_files_is_not_read(tmp_path):
    megatron(tmp_path / "text_document", TOKENS, 16)
    npy(tmp_path / "text_document_train_indexmap_doc_idx", TOKENS + 5000, 32)
    (tmp_path / "meta.pkl").write_bytes(b"not a pickle")
    (tmp_path / "._text_document.bin").write_bytes(b"odd")
    assert epoch(open_folder(tmp_path)).max() <= 1000


def test_one_file_may_be_the_corpus(tmp_path):
    assert open_folder(npy(tmp_path / "test", TOKENS.reshape(10, 100), 16)).unique_tokens == 944


@pytest.mark.parametrize(
    ("arrange", "message"),
    [
        (lambda at: at.rmdir(), "does not exist"),
        (lambda at: None, "holds no token files"),
        (lambda at: npy(at / "val", TOKENS, 16), "no training tokens"),
        (lambda at: npy(at / "a", TOKENS[:20], 16), "more than the context"),
        (lambda at: np.save(at / "a", TOKENS / 2), "a.npy holds float64"),
        (lambda at: np.save(at / "a", np.array([[1], None], object)), "a.npy holds object"),
        (lambda at: np.save(at / "a", TOKENS.reshape(10, 100).T), "Fortran"),
        (lambda at: (npy(at / "a", TOKENS, 16), llmc(at / "b", TOKENS, 16)), "mixes kinds"),
        (lambda at: megatron(at / "a", TOKENS, 16).unlink(), "a.bin, which is missing"),
        (lambda at: (megatron(at / "a", TOKENS, 16), headerless(at / "b", TOKENS, 16)), "no b.idx"),
        (
            lambda at: (megatron(at / "a", TOKENS, 16), (at / "a.idx").write_bytes(b"MM")),
            "a.idx is truncated",
        ),
        (lambda at: (datatrove(at / "a", TOKENS, 16), (at / "a.ds.index").unlink()), "did not finish"),
        (lambda at: (at / "scalingsweep.json").write_text("{"), "scalingsweep.json is damaged"),
        (lambda at: (at / "scalingsweep.json").write_text(json.dumps({"version": 2})), "newer scalingsweep"),
    ],
)
def test_bad_folders_say_what_is_wrong(tmp_path, arrange, message):
    arrange(tmp_path)
    with pytest.raises(UserError, match=re.escape(message)) as error:
        open_folder(tmp_path)
    assert str(tmp_path) in str(error.value)


def test_the_fingerprint_follows_the_tokens_not_the_files(tmp_path):
    tokens = np.arange(50_000)
    changed = np.where(tokens == 31_234, 0, tokens)
    for name, write, parts in ("a", npy, [tokens]), ("b", llmc, np.split(tokens, 5)), ("c", npy, [changed]):
        (tmp_path / name).mkdir()
        for index, part in enumerate(parts):
            write(tmp_path / name / str(index), part, 16)
    a, b, c = (open_folder(tmp_path / name).fingerprint for name in "abc")
    assert a == b != c
