"""Two nodes on this machine, each a launcher with one worker, as in an Indexed Job."""

import shutil
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from threading import Event

import pytest
import torch
from safetensors.torch import load_file

from scalingsweep_trainer.distributed.launcher import launch
from scalingsweep_trainer.distributed.world import World
from scalingsweep_trainer.hardware.execution import Hardware
from scalingsweep_trainer.optim.hyperparameters import hyperparameters
from scalingsweep_trainer.training.learner import Learner
from scalingsweep_trainer.training.loop import train
from tests.trainer.training_runs import (
    CONTEXT,
    random_tokens,
    signal_at_step,
    small_run,
    two_nodes,
    wait_until,
)

SEQUENCES = 281  # the last step has one sequence, and so none for the second process
TOO_LITTLE_MEMORY = {"SCALINGSWEEP_MEMORY_GB": 0.0002}


@pytest.fixture
def start():
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(two_nodes(*arguments, **options))


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    run = small_run(tmp_path_factory.mktemp("alone"), SEQUENCES, save_model=True)
    return train(run, World(torch.device("cpu")), Event()), weights(run)


def weights(run):
    return load_file(Path(run.folder, "model/model-00001.safetensors"))


@pytest.mark.parametrize("shard", [False, True], ids=["DDP", "FSDP2"])
def test_two_processes_match_one_across_a_preemption(tmp_path, start, alone, shard):
    run = small_run(tmp_path, SEQUENCES, save_model=True)
    environment = TOO_LITTLE_MEMORY if shard else {}
    leader, other = start(run, signal_at_step(10), **environment)
    assert 0 < leader.interrupted() < run.tokens
    assert other.wait() == 143
    # A later checkpoint, whose damage only the leader sees, and only after most of it has been loaded.
    (whole,) = Path(run.folder, "checkpoints").iterdir()
    damaged = shutil.copytree(whole, whole.with_name("step-999999999"))
    (damaged / "blocks.1.down.safetensors").write_bytes(b"")

    leader, other = start(run, **environment)
    result, (expected, expected_weights) = leader.result(), alone
    assert f"shard={shard}" in leader.output and f"{damaged} is damaged" in leader.log_path.read_text()
    assert other.wait() == 0 and not other.result_path.exists()
    assert result.loss == pytest.approx(expected.loss, rel=1e-4)
    assert [p.loss for p in result.curve] == pytest.approx([p.loss for p in expected.curve], abs=1e-3)
    torch.testing.assert_close(weights(run), expected_weights, atol=5e-3, rtol=0)


SLOW_DISK = """
import time
from scalingsweep_trainer.training import checkpoint, loop, watchdog

def write_durably(path, content, write=checkpoint.write_durably):
    if path.name == "manifest.json":
        print("saved", flush=True)
    time.sleep(0.25)  # 7 s in all
    write(path, content)

def take_steps(*arguments, take_steps=loop._Attempt.take_steps):
    watchdog.HANG_SECONDS = 5
    return take_steps(*arguments)

checkpoint.write_durably, loop._Attempt.take_steps = write_durably, take_steps
loop.CHECKPOINT_SECONDS = 0
"""


def test_slow_checkpoints_are_spaced_out_and_no_process_takes_them_for_a_hang(tmp_path, start):
    leader, other = start(small_run(tmp_path, SEQUENCES), SLOW_DISK)
    assert leader.result().loss and other.wait() == 0
    assert leader.output.count("saved") == 1


def test_two_workers_on_one_node_match_one(tmp_path, monkeypatch, alone):
    """As for two GPUs, except that the workers are handed a run that asks for none."""
    run = small_run(tmp_path, SEQUENCES)
    monkeypatch.setenv("SCALINGSWEEP_RUN", run.to_json())
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    result = launch(run.model_copy(update={"gpus": 2}), Event())
    assert result.loss == pytest.approx(alone[0].loss, rel=1e-4)


def test_no_node_waits_for_a_worker_that_would_abort_as_python_shuts_down(tmp_path, start):
    abort = "import atexit, os\nif os.environ.get('RANK') == '1': atexit.register(os.abort)"
    leader, other = start(small_run(tmp_path), abort)
    assert other.wait() == 0
    assert leader.process.wait(timeout=120) == 0


def test_a_workers_error_is_the_last_line(tmp_path, start):
    for node in start(small_run(tmp_path, data_fingerprint="0123")):
        assert node.failure().startswith("error: the data has changed")


def test_a_node_that_waits_for_the_others_stops_at_once(tmp_path, start):
    (leader,) = start(small_run(tmp_path), ranks=[0], TMPDIR=tmp_path)
    wait_until(lambda: list(tmp_path.glob("*/logs")))
    leader.process.terminate()
    assert leader.interrupted() == 0


def test_killed_launchers_leave_no_workers(tmp_path, start):
    nodes = start(small_run(tmp_path, 1_000_000), TMPDIR=tmp_path)
    nodes[0].wait_for_training()
    for node in nodes:
        node.process.kill()
    assert [node.wait() for node in nodes] == [-9, -9]


def test_compiled_blocks_work_under_fsdp2_with_recomputing(tmp_path, monkeypatch):
    original = torch.compile
    monkeypatch.setattr(torch, "compile", lambda code, **how: original(code, backend="eager", **how))
    run, batch = small_run(tmp_path), random_tokens(1, 7, CONTEXT + 1)
    settings = hyperparameters(run)

    def losses(**how):
        world = World(torch.device("cpu"))
        learner = Learner(run, settings, replace(Hardware.of(world).fit(run, settings), **how), world)
        learner.initialize()
        for _ in range(5):
            learner.step(batch)
        return learner.losses

    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    try:
        torch.testing.assert_close(
            losses(compile=True, shard=True, recompute=True), losses(), atol=1e-3, rtol=0
        )
    finally:
        torch.distributed.destroy_process_group()
        torch.compiler.reset()
