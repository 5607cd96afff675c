"""Small runs for the trainer's tests, and the trainer as a process."""

import inspect
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from scalingsweep.api.contract import Result, Run
from scalingsweep.api.shape import Shape
from scalingsweep.api.training import Data
from scalingsweep_trainer.distributed.world import World
from scalingsweep_trainer.hardware.execution import Hardware
from scalingsweep_trainer.optim.hyperparameters import hyperparameters
from scalingsweep_trainer.training.learner import Learner

CONTEXT = 16
# Odd sizes, so that nothing splits evenly between two processes.
SHAPE = Shape(depth=2, width=12, heads=2, mlp_width=21)
VOCAB_SIZE = 131


def write_tokens(folder):
    """Real text, as nanoGPT's token files."""
    folder.mkdir(parents=True, exist_ok=True)
    tokens = np.frombuffer(inspect.getsource(inspect).encode("ascii", "ignore"), np.uint8).astype(np.uint16)
    tokens[:-300].tofile(folder / "train.bin")
    tokens[-300:].tofile(folder / "val.bin")
    return Data(path=str(folder))


def small_run(folder, sequences=200, **changes):
    fields = {
        "name": "small",
        "sweep": "test",
        "flops": 1e9,
        "params": SHAPE.params(VOCAB_SIZE),
        "tokens": sequences * CONTEXT,
        "shape": SHAPE,
        "vocab_size": VOCAB_SIZE,
        "context_length": CONTEXT,
        "data": write_tokens(folder / "tokens"),
        "recipe": {"batchTokens": 7 * CONTEXT},
        "folder": str(folder / "run"),
        "cache_folder": str(folder / "cache"),
    }
    return Run.model_validate(fields | changes)


def random_learner(run, device="cpu", **execution):
    """A learner with no weight at zero or one, so that every one matters to the output."""
    world, settings = World(torch.device(device)), hyperparameters(run)
    fitted = Hardware.of(world).fit(run, settings)
    learner = Learner(run, settings, replace(fitted, **execution), world)
    learner.initialize()
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for weight in learner.model.parameters():
            weight += (torch.randn(weight.shape, generator=generator) * len(weight) ** -0.5).to(device)
    return learner


def random_tokens(*size):
    return torch.randint(VOCAB_SIZE, size, generator=torch.Generator().manual_seed(1))


def gradients_of_a_step(learner, batch):
    """What a step hands to the optimizer, as one vector."""
    learner.optimizer.step = lambda: None
    learner.step(batch.to(learner.world.device))
    return torch.cat([weight.grad.flatten() for weight in learner.model.parameters()]).cpu()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


SIGNAL_AT_STEP = """
import os, time
from scalingsweep_trainer.training.learner import Learner

def step(learner, batch, step=Learner.step):
    step(learner, batch)
    if learner.steps_done == {step} and learner.world.rank == learner.world.size - 1:
        os.kill(os.getppid() if learner.world.size > 1 else os.getpid(), {number})
        time.sleep(0.5 * (learner.world.size > 1))  # for the launcher to pass it on

Learner.step = step
"""
ALWAYS_COMPILE = """
from scalingsweep_trainer.hardware import execution
execution._COMPILE_SECONDS = 0
"""


def signal_at_step(step, number=signal.SIGTERM):
    """A prelude with which the last node gets a real signal at a known step, however fast the machine."""
    return SIGNAL_AT_STEP.format(step=step, number=int(number))


@contextmanager
def two_nodes(run, *preludes, ranks=(0, 1), **environment):
    """Each has a folder of its own, as without storage, and NCCL takes them for two hosts."""
    environment |= {"PET_MASTER_ADDR": "127.0.0.1", "PET_MASTER_PORT": free_port(), "PET_NNODES": 2}
    environment |= {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": 1, "NCCL_DEBUG": "WARN"}
    with ExitStack() as stack:
        yield [
            stack.enter_context(
                Trainer(
                    run.model_copy(update={"nodes": 2, "folder": run.folder + "-other" * rank}),
                    *preludes,
                    PET_NODE_RANK=rank,
                    NCCL_HOSTID=f"node{rank}",
                    **environment,
                )
            )
            for rank in ranks
        ]


class Trainer:
    """`python -m scalingsweep_trainer` on one run. `preludes` are Python that each process runs first."""

    def __init__(self, run, *preludes, **environment):
        self.folder = Path(run.folder)
        self.result_path = self.folder.with_name(f"answer-{time.time_ns()}")
        self.log_path = self.result_path.with_suffix(".log")
        site = self.result_path.with_suffix(".site")
        site.mkdir()
        (site / "sitecustomize.py").write_text("\n".join(preludes))
        environment |= {
            "SCALINGSWEEP_RUN": run.to_json(),
            "SCALINGSWEEP_RESULT": self.result_path,
            "PYTHONPATH": os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")])),
        }
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "scalingsweep_trainer"],
                env=os.environ | {"OMP_NUM_THREADS": "1"} | {k: str(v) for k, v in environment.items()},
                stderr=log,
                stdout=subprocess.PIPE,
                text=True,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def wait_for_training(self):
        assert any(line.startswith("small:") for line in self.process.stdout), self.log_path.read_text()

    def wait(self):
        """The exit code, once the trainer and every process that it started have closed their output."""
        self.output = self.process.communicate(timeout=300)[0]
        return self.process.returncode

    def result(self):
        assert self.wait() == 0, self.log_path.read_text()
        return Result.model_validate_json(self.result_path.read_bytes())

    def interrupted(self):
        """The tokens that it says it has kept."""
        assert self.wait() == 143, self.log_path.read_text()
        return json.loads(self.result_path.read_text())["tokensDone"]

    def failure(self):
        """The last line of stderr."""
        assert self.wait() == 1
        assert not self.result_path.exists()
        return self.log_path.read_text().splitlines()[-1]
