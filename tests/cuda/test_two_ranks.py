"""Compiled DDP and FSDP2 over NCCL. One GPU is enough for two nodes, which talk over loopback."""

import pytest
import torch

from tests.cuda.gpu_runs import gpu_run
from tests.trainer.training_runs import ALWAYS_COMPILE, Trainer, signal_at_step, two_nodes

SHORT = {"tokens": 40 * 512, "recipe": {"batchTokens": 512}, "data": {"validationTokens": 2048}}
SHARDING = pytest.mark.parametrize(("gigabytes", "shard"), [(4, False), (0.01, True)], ids=["DDP", "FSDP2"])


@pytest.fixture(scope="module")
def loss_alone(tmp_path_factory):
    with Trainer(gpu_run(tmp_path_factory.mktemp("alone"), **SHORT)) as trainer:
        return trainer.result().loss


@SHARDING
def test_two_nodes_match_one_across_a_preemption(tmp_path, loss_alone, gigabytes, shard):
    run = gpu_run(tmp_path, save_model=True, **SHORT)
    with two_nodes(run, signal_at_step(20), SCALINGSWEEP_MEMORY_GB=gigabytes) as (leader, other):
        assert 0 < leader.interrupted() < run.tokens
        assert other.wait() == 143
    with two_nodes(run, ALWAYS_COMPILE, SCALINGSWEEP_MEMORY_GB=gigabytes) as (leader, other):
        assert leader.result().loss == pytest.approx(loss_alone, rel=0.02)
        assert f"shard={shard}" in leader.output and "compile=True" in leader.output
        assert other.wait() == 0


@SHARDING
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_two_gpus_of_one_node_match_one(tmp_path, loss_alone, gigabytes, shard):
    with Trainer(gpu_run(tmp_path, gpus=2, **SHORT), SCALINGSWEEP_MEMORY_GB=gigabytes) as trainer:
        assert trainer.result().loss == pytest.approx(loss_alone, rel=0.02)
        assert f"shard={shard}" in trainer.output
