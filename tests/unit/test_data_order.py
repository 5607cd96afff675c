import resource

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scalingsweep.api.base import UserError
from scalingsweep_trainer.data.order import draw, permute
from scalingsweep_trainer.data.stream import Stream
from tests.unit.token_files import epoch, headerless, npy, open_folder


@pytest.fixture
def numbered(tmp_path):
    """A corpus without validation files in which every token is its own position."""
    for index, part in enumerate(np.split(np.arange(60_000), [7, 20_001, 45_000])):
        npy(tmp_path / f"shard{index}", part, 16)
    return tmp_path


@given(st.integers(1, 3000), st.text("abc"))
def test_a_permutation_hits_every_position_once(size, key):
    assert sorted(permute(np.arange(size), size, key)) == list(range(size))


@given(st.integers(0, 10**12), st.lists(st.integers(0, 5000), min_size=1, max_size=3))
def test_the_order_is_the_same_however_it_is_divided(start, counts):
    starts = start + np.cumsum([0, *counts[:-1]])
    parts = [
        draw(1, int(at), count, kept=9000, total=10**4) for at, count in zip(starts, counts, strict=True)
    ]
    assert np.array_equal(np.concatenate(parts), draw(1, start, sum(counts), kept=9000, total=10**4))


def test_a_vast_corpus_is_shuffled_evenly():
    order = draw(0, 0, 4000, kept=10**11, total=10**11) / 10**11
    assert np.histogram(order, 10, (0, 1))[0].min() > 330
    assert abs(np.corrcoef(order[:-1], order[1:])[0, 1]) < 0.06


@given(st.lists(st.integers(0, 40), min_size=1, max_size=8), st.data())
def test_a_stream_reads_as_its_parts_joined(sizes, data):
    whole = np.arange(sum(sizes))
    start = data.draw(st.integers(0, len(whole)))
    stop = data.draw(st.integers(start, len(whole)))
    stream = Stream(np.split(whole, np.cumsum(sizes)[:-1]))
    assert stream.read([start], stop - start).tolist() == [list(range(start, stop))]
    assert stream.select([(start, stop)]).read([0], stop - start).tolist() == [list(range(start, stop))]


def test_an_epoch_predicts_each_token_once_and_no_held_out_one(numbered):
    corpus = open_folder(numbered)
    sequences = epoch(corpus)
    assert len(np.unique(sequences[:, 1:])) == sequences[:, 1:].size == corpus.unique_tokens > 56_900
    assert corpus.validation().size > 2900
    assert not np.intersect1d(sequences, corpus.validation()).size


def test_each_seed_and_epoch_is_another_order_of_the_same_tokens(numbered):
    corpus = open_folder(numbered, unique_tokens=8000)
    first, *others = (epoch(corpus, seed, number)[:, 0] for seed, number in [(0, 0), (0, 1), (1, 0)])
    for other in others:
        assert sorted(other) == sorted(first)
        assert np.mean(other == first) < 0.05


def test_fewer_unique_tokens_are_a_spread_out_subset_judged_on_the_same_tokens(numbered):
    small, large = (open_folder(numbered, unique_tokens=tokens) for tokens in (4000, 16_000))
    assert (small.unique_tokens, large.unique_tokens) == (4000, 16_000)
    assert set(epoch(small).flat) < set(epoch(large).flat)
    assert np.ptp(epoch(small)) > 50_000
    assert np.array_equal(small.validation(), large.validation())


def test_unique_tokens_cannot_exceed_the_corpus_or_be_under_a_sequence(numbered):
    assert open_folder(numbered, unique_tokens=1e12).unique_tokens == open_folder(numbered).unique_tokens
    with pytest.raises(UserError, match="uniqueTokens"):
        open_folder(numbered, unique_tokens=3)


def test_held_out_stretches_come_from_all_over_a_sorted_corpus(tmp_path):
    npy(tmp_path / "sorted", np.repeat(np.arange(4), 10**6), 16)
    assert np.bincount(open_folder(tmp_path).validation().ravel()).min() > 30_000


def test_more_shards_than_files_may_be_open(tmp_path):
    for index, part in enumerate(np.split(np.arange(1, 60_001), 600)):
        headerless(tmp_path / f"{index:03}", part, 16)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (512, limits[1]))
    try:
        sequences = epoch(open_folder(tmp_path))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert (np.diff(sequences) == 1).all()


def test_a_large_corpus_does_not_stay_in_memory(tmp_path):
    def mapped_bytes():
        return psutil.Process().memory_info().rss

    with (tmp_path / "train.bin").open("wb") as sparse:
        sparse.truncate(1 << 33)
    corpus = open_folder(tmp_path, context=4096)
    corpus.train_batch(0, 0, 64)
    before = mapped_bytes()
    for start in range(0, 6400, 64):
        corpus.train_batch(0, start, 64)
    assert mapped_bytes() - before < 30e6  # of over 70 MB touched
