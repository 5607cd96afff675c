"""The rules that give a run its hyperparameters, and those that fit it to its hardware."""

import math
from itertools import pairwise

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from scalingsweep.api.base import UserError
from scalingsweep.api.contract import Run
from scalingsweep.api.recipe import Recipe
from scalingsweep.planning.shapes import shape_near
from scalingsweep_trainer.distributed.world import World
from scalingsweep_trainer.hardware.devices import can_compile, peak_flops
from scalingsweep_trainer.hardware.execution import Hardware
from scalingsweep_trainer.optim.hyperparameters import hyperparameters
from scalingsweep_trainer.training.curve import diverged

sizes = st.floats(4, 10).map(lambda exponent: 10**exponent)
ratios = st.floats(-3, 3).map(lambda exponent: 10**exponent)


def planned(params, tokens_per_param=20, vocab_size=50_304, context_length=2048, **overrides):
    shape = shape_near(params, vocab_size, Recipe())
    return Run(
        name="run",
        sweep="sweep",
        flops=1,
        params=shape.params(vocab_size),
        tokens=math.ceil(params * tokens_per_param / context_length) * context_length,
        shape=shape,
        vocab_size=vocab_size,
        context_length=context_length,
        recipe=Recipe(**overrides),
        folder="",
        cache_folder="",
    )


def on_h100s(run, count):
    return Hardware(True, torch.bfloat16, 80e9, 989e12, count, compiler=True).fit(run, hyperparameters(run))


@given(sizes, ratios, st.sampled_from([16, 2048]), st.sampled_from(["Muon", "AdamW"]))
def test_the_steps_hold_exactly_the_runs_tokens_and_all_of_them_learn(params, ratio, context, optimizer):
    run = planned(params, ratio, 256, context, optimizer=optimizer)
    settings = hyperparameters(run)
    assert settings.sequences_after(settings.steps) * context == run.tokens
    assert settings.sequences_after(settings.steps - 1) * context < run.tokens
    assert all(0 < settings.schedule(step) <= 1 for step in (0, settings.steps // 2, settings.steps - 1))


def test_no_rule_jumps_between_neighbouring_sizes():
    for runs in pairwise(planned(1e4 * 1.1**step, 20, 256, 64) for step in range(146)):
        smaller, larger = map(hyperparameters, runs)
        assert 1 <= larger.batch / smaller.batch <= 1.34
        widening = math.sqrt(runs[1].shape.width / runs[0].shape.width)  # the rates go by the width
        for name in "matrix_lr", "embedding_lr", "head_lr", "gain_lr":
            assert 0.95 / widening < getattr(larger, name) / getattr(smaller, name) <= 1


def test_large_runs_follow_the_step_law():
    settings = hyperparameters(planned(1e9, 100, optimizer="AdamW"))
    assert settings.batch * 2048 == pytest.approx(0.58 * 1e11**0.571, rel=0.125)
    assert hyperparameters(planned(1e10, optimizer="AdamW")).matrix_lr == pytest.approx(3.9e-4, rel=0.03)


def test_every_override_is_kept():
    rates = {"learning_rate": 0.5, "embedding_learning_rate": 0.25, "head_learning_rate": 0.125}
    schedule = {"warmup_fraction": 0, "cooldown_fraction": 1, "weight_decay": 0}
    run = planned(1e7, batch_tokens=4096, batch_scale=3, learning_rate_scale=2, **rates, **schedule)
    settings = hyperparameters(run)
    assert (settings.batch, settings.weight_decay, settings.warmup_steps) == (6, 0, 0)
    assert (settings.matrix_lr, settings.embedding_lr, settings.head_lr) == (1, 0.5, 0.25)
    assert settings.schedule(settings.steps // 2) == pytest.approx(0.5, rel=1e-3)


@given(sizes, st.integers(1, 64))
def test_the_batch_is_whole_on_any_number_of_gpus(params, count):
    run = planned(params)
    execution, batch = on_h100s(run, count), hyperparameters(run).batch
    assert batch <= execution.micro_batch * execution.passes * count < batch + (execution.passes + 1) * count


@pytest.mark.parametrize(
    ("params", "context", "count", "shard", "recompute"),
    [
        (1e9, 2048, 1, False, False),
        (1e9, 2048, 8, False, False),
        (1e10, 2048, 16, True, False),
        (1e10, 16_384, 16, True, True),
    ],
)
def test_only_a_model_that_needs_it_is_sharded_or_recomputed(params, context, count, shard, recompute):
    execution = on_h100s(planned(params, context_length=context), count)
    assert (execution.shard, execution.recompute) == (shard, recompute)


def test_only_a_long_run_is_compiled():
    assert on_h100s(planned(2e7), 1).compile
    assert not on_h100s(planned(2e7, 1), 1).compile


@pytest.mark.parametrize("variable", ["TORCH_COMPILE_DISABLE", "TORCHDYNAMO_DISABLE"])
def test_compiling_can_be_turned_off(monkeypatch, variable):
    monkeypatch.setattr("scalingsweep_trainer.hardware.devices.find_spec", lambda _: True)
    monkeypatch.setattr("pathlib.Path.exists", lambda _: True)
    monkeypatch.setenv("CC", "cc")
    assert can_compile()
    monkeypatch.setenv(variable, "1")
    assert not can_compile()
    run = planned(2e7)
    execution = Hardware(True, torch.bfloat16, 80e9, 989e12, 1, compiler=False).fit(run, hyperparameters(run))
    assert not execution.compile


def test_a_memory_size_with_a_unit_is_refused(monkeypatch):
    monkeypatch.setenv("SCALINGSWEEP_MEMORY_GB", "20Gi")
    with pytest.raises(UserError, match="plain number of gigabytes"):
        Hardware.of(World(torch.device("cpu")))


@pytest.mark.parametrize(
    ("name", "peak"),
    [
        ("NVIDIA H100 80GB HBM3", 989e12),
        ("NVIDIA H100 PCIe", 756e12),
        ("NVIDIA A100-SXM4-80GB", 312e12),
        ("NVIDIA A100-SXM4-80GB MIG 1g.10gb", None),
        ("NVIDIA L40", None),
    ],
)
def test_mfu_is_given_only_for_known_whole_gpus(name, peak):
    assert peak_flops(name) == peak


def test_a_spike_is_not_divergence():
    losses = torch.full((200,), 3.0)
    losses[50] = 30
    assert not diverged(losses, 200, 256)
    losses[50:90] = 7
    assert diverged(losses, 200, 256)
