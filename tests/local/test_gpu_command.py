"""`python -m benchmarks.gpu`, as far as it goes without a GPU."""

import os
import subprocess
import sys

from benchmarks import gpu
from tests.sweeps import ROOT


def test_the_steps_go_on_past_a_failure():
    command = [sys.executable, "-m", "benchmarks.gpu", "--only", "sweep", "throughput"]
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(command, cwd=ROOT, env=hidden, capture_output=True, text=True)
    assert done.returncode == 1 and "this machine has 0 GPUs" in done.stderr
    summary = [line.split()[:2] for line in done.stdout.splitlines()[-2:]]
    assert summary == [["sweep", "failed"], ["throughput", "failed"]]


def test_a_step_finds_the_working_tree_and_the_callers_packages(tmp_path, monkeypatch):
    (tmp_path / "carried.py").touch()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    # -S hides all that is installed.
    assert gpu.run_step(["-S", "-c", "import carried, scalingsweep, scalingsweep_trainer"]) == "passed"


def test_a_step_that_hangs_is_ended(monkeypatch):
    monkeypatch.setattr(gpu, "STEP_SECONDS", 0.1)
    assert gpu.run_step(["-c", "import time; time.sleep(600)"]) == "timed out"
