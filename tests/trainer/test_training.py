"""Whole runs, in this process."""

import errno
import json
import math
import os
from pathlib import Path
from threading import Event

import pytest
import torch

from scalingsweep.api.base import UserError
from scalingsweep.api.contract import Progress
from scalingsweep.api.training import Data
from scalingsweep_trainer.data import open_corpus
from scalingsweep_trainer.distributed.world import World
from scalingsweep_trainer.exits import describe
from scalingsweep_trainer.model.decoder import Decoder
from scalingsweep_trainer.model.loss import PADDING
from scalingsweep_trainer.training import loop
from scalingsweep_trainer.training.batches import batches
from tests.trainer.training_runs import CONTEXT, VOCAB_SIZE, random_learner, small_run


class StopAfter(Event):
    """Asks for a stop once this attempt has taken some steps."""

    def __init__(self, steps):
        self.checks = iter(range(steps, -1, -1))

    def is_set(self):
        return not next(self.checks)


def train(run, stop_after=None):
    return loop.train(
        run, World(torch.device("cpu")), Event() if stop_after is None else StopAfter(stop_after)
    )


def learnt(result):
    return result.loss, result.curve, result.accuracy, result.sample


def checkpoints(run):
    return sorted(Path(run.folder, "checkpoints").iterdir())


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    return train(small_run(tmp_path_factory.mktemp("undisturbed")))


@pytest.fixture
def run(tmp_path):
    return small_run(tmp_path)


def test_a_run_on_the_built_in_corpus_reports_what_it_learnt(tmp_path):
    data = Data(validation_tokens=4096)
    run = small_run(tmp_path, 6001, data=data, vocab_size=256, recipe={"batchTokens": 512}, save_model=True)
    result = train(run)
    assert (result.params, result.tokens) == (run.shape.params(256), run.tokens)
    assert result.params_without_head == result.params - 256 * run.shape.width
    assert result.initial_loss == pytest.approx(math.log(256))
    assert result.loss < 2.5
    assert result.perplexity == pytest.approx(math.exp(result.loss), rel=1e-5)
    assert result.bits_per_byte == pytest.approx(result.loss / math.log(2), rel=1e-5)
    assert 0 < result.exact_match < result.accuracy < 1
    assert result.curve[-1].tokens == run.tokens
    assert len(result.sample) > 100
    assert len(result.to_json()) < 2000
    assert {path.name for path in Path(run.folder).iterdir()} == {"model", "progress.json", "result.json"}


@pytest.mark.parametrize("processes", [1, 2, 5])
@pytest.mark.parametrize("first_step", [0, 150])
def test_every_sequence_is_trained_on_once_in_its_step(tmp_path, processes, first_step):
    run = small_run(tmp_path, 2200)
    learner = random_learner(run, micro_batch=2, passes=math.ceil(7 / processes / 2))
    corpus = open_corpus(run.data, VOCAB_SIZE, CONTEXT)
    worlds = [World(torch.device("cpu"), rank, processes) for rank in range(processes)]
    shares = [batches(corpus, 3, learner.settings, learner.execution, world, first_step) for world in worlds]
    steps = [torch.cat(step).flatten(0, 1) for step in zip(*shares, strict=True)]
    expected = torch.from_numpy(corpus.train_batch(3, 0, 2200)).split(7)[first_step:]
    assert [rows[rows[:, 0] != PADDING].tolist() for rows in steps] == [rows.tolist() for rows in expected]


def test_little_memory_changes_only_the_rounding(run, undisturbed, monkeypatch, capsys):
    monkeypatch.setenv("SCALINGSWEEP_MEMORY_GB", "0.0004")
    assert train(run).loss == pytest.approx(undisturbed.loss, rel=1e-4)
    assert "micro_batch=3, passes=3" in capsys.readouterr().out


def test_another_seed_is_another_run(tmp_path, undisturbed):
    assert train(small_run(tmp_path, seed=1)).loss != undisturbed.loss


@pytest.mark.parametrize("optimizer", ["Muon", "AdamW"])
def test_a_run_stopped_again_and_again_ends_with_the_same_bits(tmp_path, optimizer):
    recipe = {"optimizer": optimizer, "batchTokens": 7 * CONTEXT}
    whole, pieces = (small_run(tmp_path / name, recipe=recipe, save_model=True) for name in "ab")
    assert [train(pieces, steps).tokens_done / CONTEXT for steps in (0, 3, 0, 10, 15)] == [0, 21, 21, 91, 196]
    assert len(checkpoints(pieces)) == 2
    result = train(whole)
    assert learnt(train(pieces)) == learnt(result)
    assert result.loss < 0.8 * result.initial_loss
    assert (
        len({Path(run.folder, "model/model-00001.safetensors").read_bytes() for run in (whole, pieces)}) == 1
    )


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("head.safetensors", lambda path: os.truncate(path, 100)),
        ("head.safetensors", lambda path: path.write_bytes(path.read_bytes()[:-64] + bytes(64))),
        ("blocks.1.up.safetensors", Path.unlink),
        ("manifest.json", lambda path: os.truncate(path, 0)),
        ("manifest.json", Path.unlink),
    ],
    ids=["cut short", "zeroed", "missing", "empty manifest", "no manifest"],
)
def test_a_torn_checkpoint_falls_back_to_the_one_before(run, undisturbed, name, damage):
    train(run, stop_after=5)
    train(run, stop_after=5)
    damage(checkpoints(run)[-1] / name)
    assert train(run, stop_after=0).tokens_done == 5 * 7 * CONTEXT
    assert learnt(train(run)) == learnt(undisturbed)


def test_with_its_only_checkpoint_torn_a_run_starts_afresh(run, undisturbed):
    train(run, stop_after=5)
    (checkpoints(run)[0] / "blocks.1.down.safetensors").unlink()
    assert learnt(train(run)) == learnt(undisturbed)


def test_resuming_draws_no_weights_and_reads_each_file_once(run, undisturbed, monkeypatch):
    train(run, stop_after=5)
    files, read, read_bytes = sorted(checkpoints(run)[0].iterdir()), [], Path.read_bytes
    monkeypatch.delattr(Decoder, "initial_weights")
    monkeypatch.setattr(Path, "read_bytes", lambda path: read.append(path) or read_bytes(path))
    assert learnt(train(run)) == learnt(undisturbed)
    assert sorted(read) == files


def test_a_checkpoint_of_a_newer_release_is_refused_and_kept(run):
    train(run, stop_after=2)
    (checkpoints(run)[0] / "manifest.json").write_text('{"version": 2}')
    with pytest.raises(UserError, match="has version 2"):
        train(run)
    assert checkpoints(run)


def test_a_checkpoint_of_another_run_is_refused(run):
    train(run, stop_after=2)
    with pytest.raises(UserError, match="checkpoint of another run"):
        train(run.model_copy(update={"tokens": 2 * run.tokens}))


def test_a_full_disk_is_named_and_loses_no_checkpoint(run, undisturbed, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    train(run, stop_after=5)
    with monkeypatch.context() as patch, pytest.raises(OSError) as raised:
        patch.setattr(os, "fsync", full)
        train(run, stop_after=5)
    assert describe(raised.value).startswith("error: the disk is full")
    assert run.folder in describe(raised.value)
    assert [folder.name for folder in checkpoints(run)] == ["step-000000005"]
    assert learnt(train(run)) == learnt(undisturbed)


def test_running_out_of_memory_is_named():
    with pytest.raises(RuntimeError) as raised:
        torch.empty(1 << 60, dtype=torch.uint8)
    assert describe(raised.value).startswith("error: out of memory")


@pytest.mark.parametrize("recipe", [{}, {"weightDecay": 100}], ids=["huge loss", "NaN"])
def test_a_diverged_run_stops_early_and_says_so(tmp_path, recipe):
    recipe = recipe | {"learningRateScale": 1e5, "batchTokens": CONTEXT, "warmupFraction": 0}
    run = small_run(tmp_path, 6000, recipe=recipe, save_model=True)
    result = train(run)
    assert result.diverged and result.loss is None
    assert result.tokens < run.tokens / 2
    assert not Path(run.folder, "model").exists()


def test_progress_is_left_in_the_folder(run):
    progress = train(run, stop_after=4)
    assert Progress.model_validate(json.loads(Path(run.folder, "progress.json").read_text())) == progress


def test_other_data_than_the_sweep_pinned_is_refused(run):
    with pytest.raises(UserError, match="data has changed"):
        train(run.model_copy(update={"data_fingerprint": "0123"}))
