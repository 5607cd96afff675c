"""`scalingsweep run`, as a process."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.simulator import simulate
from tests.sweeps import COMMAND, ROOT, manifest, until

ONE_RUN = {"budgets": [1e18], "sizesPerBudget": 1}


@pytest.fixture
def start(tmp_path):
    processes = []

    def start(resource, output="json", **variables):
        (tmp_path / "sweep.yaml").write_text(json.dumps(resource))
        command = [COMMAND, "run", "sweep.yaml", "--out", "out", "-o", output]
        options = {
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "text": True,
            "start_new_session": True,
        }
        processes.append(subprocess.Popen(command, cwd=tmp_path, env=os.environ | variables, **options))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def finish(process, code=0):
    stdout, stderr = process.communicate(timeout=300)
    assert process.returncode == code, stderr
    assert "Traceback" not in stderr
    return (json.loads(stdout)["status"] if stdout.startswith("{") else stdout), stderr


def processes_in(folder):
    found = (process.info for process in psutil.process_iter(["cwd", "cmdline"]))
    return [" ".join(each["cmdline"] or ()) for each in found if each["cwd"] == str(folder)]


def trainers_in(folder):
    return [line for line in processes_in(folder) if "known law" in line and not line.startswith("sh")]


def test_a_sweep_gives_the_simulators_answer_and_a_second_run_trains_nothing(start, tmp_path):
    resource = manifest(forecast={"verify": 1e21})
    status, _ = finish(start(resource))
    expected = simulate(resource["spec"]).to_dict()
    assert [status[key] for key in ("runs", "laws", "verification")] == [
        expected[key] for key in ("runs", "laws", "verification")
    ]
    assert finish(start(resource, FAULT="crash"))[0] == status
    text, _ = finish(start(resource, "table"))
    assert "Verification at 1e21 FLOPs" in text
    assert max(map(len, text.splitlines())) <= 80 and "\x1b" not in text


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("crash", "tokenizer is [missing]"),
        ("garbage", "not JSON"),
        ("silent", "no result"),
        ("hang", "more than 2 s"),
    ],
)
def test_a_failure_is_told_and_running_again_retries(start, fault, cause):
    resource = manifest(
        **ONE_RUN, trainer={"maxRetries": 0, "deadlineSeconds": 2 if fault == "hang" else None}
    )
    status, stderr = finish(start(resource, FAULT=fault), code=1)
    assert status["phase"] == "Failed"
    assert cause in stderr
    assert finish(start(manifest(**ONE_RUN)))[0]["phase"] == "Succeeded"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_loses_nothing_and_leaves_no_process(start, tmp_path, number):
    process = start(manifest(), FAULT="hang", FAULT_FROM_PARAMS="4e8")
    until(lambda: len(trainers_in(tmp_path)) == 3)
    assert "another `scalingsweep run`" in finish(start(manifest()), code=1)[1]
    os.killpg(process.pid, number)
    if number != signal.SIGKILL:
        assert finish(process, code=130)[0]["phase"] == "Suspended"
    until(lambda: not processes_in(tmp_path), seconds=20)
    losses = [run["loss"] for run in finish(start(manifest()))[0]["runs"]]
    assert losses == [run.loss for run in simulate(manifest()["spec"]).runs]


def test_a_manifest_that_would_mix_runs_leaves_the_folder_alone(start, tmp_path):
    finish(start(manifest(**ONE_RUN)))
    stored = (tmp_path / "out/sweep.json").read_bytes()
    assert (
        "spec.model: can't change"
        in finish(start(manifest(**ONE_RUN, model={"contextLength": 32})), code=1)[1]
    )
    assert (tmp_path / "out/sweep.json").read_bytes() == stored


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"parallelism": 0}, "spec.parallelism"),
        ({"trainer": {"gpusPerRun": 1}}, "spec.trainer.gpusPerRun"),
        ({"trainer": {"command": ["no-such-program"]}}, "spec.trainer.command"),
    ],
)
def test_a_bad_manifest_starts_nothing(start, tmp_path, spec, cause):
    assert cause in finish(start(manifest(**spec), CUDA_VISIBLE_DEVICES=""), code=1)[1]
    assert not (tmp_path / "out").exists()


def test_every_gpu_is_used_and_none_is_shared(start, tmp_path):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\nprintf 'GPU-a\\nGPU-b\\nGPU-c\\n'")
    (tmp_path / "nvidia-smi").chmod(0o755)
    script = """
        for gpu in $(echo $CUDA_VISIBLE_DEVICES | tr , ' '); do mkdir $gpu || exit; held="$held $gpu"; done
        sleep 0.5; echo $held >> used; rmdir $held
        echo '{"params": 1, "tokens": 1, "loss": 1}' > $SCALINGSWEEP_RESULT"""
    tiers = [{"minFlops": 1e19, "gpusPerRun": 2}]
    trainer = {"command": ["sh", "-c", script], "gpusPerRun": None, "tiers": tiers, "maxRetries": 0}
    resource = manifest(budgets=[1e18, 1e19], extraSizes=0, parallelism=None, trainer=trainer)
    status, _ = finish(start(resource, PATH=f"{tmp_path}:{os.environ['PATH']}"))
    used = [line.split() for line in (tmp_path / "used").read_text().splitlines()]
    assert all(run["state"] == "Succeeded" for run in status["runs"])
    assert sorted(map(len, used)) == [1, 1, 1, 2, 2, 2]
    assert {gpu for gpus in used for gpu in gpus} == {"GPU-a", "GPU-b", "GPU-c"}


def test_the_built_in_trainer_resumes_after_ctrl_c_to_the_same_loss(start, tmp_path):
    resource = manifest(budgets=[2e10], sizesPerBudget=1, trainer={"command": None})
    process = start(resource)
    until(lambda: list(tmp_path.glob("out/runs/*/progress.json")), pause=0.02)
    os.killpg(process.pid, signal.SIGINT)
    (stopped,) = finish(process, code=130)[0]["runs"]
    assert stopped["state"] == "Pending"
    (resumed,) = finish(start(resource))[0]["runs"]
    (tmp_path / "out").rename(tmp_path / "interrupted")
    assert resumed["loss"] == finish(start(resource))[0]["runs"][0]["loss"] < 2.5


def test_the_hugging_face_example_keeps_the_contract(start):
    trainer = {
        "command": [sys.executable, str(ROOT / "examples/hugging_face_trainer.py"), str(ROOT / "LICENSE")]
    }
    resource = manifest(
        budgets=[2e9], sizesPerBudget=1, model={"vocabSize": 256, "contextLength": 64}, trainer=trainer
    )
    (run,) = finish(start(resource))[0]["runs"]
    assert run["flops"] == pytest.approx(2e9, rel=0.1)
    assert run["loss"] < 4
