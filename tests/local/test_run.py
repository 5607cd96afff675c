"""`scalingsweep run`, as a process."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from scalingsweep.api.training import Data
from scalingsweep_trainer.data import open_corpus
from scalingsweep_trainer.version import RECIPE_VERSION
from tests.law_trainer import law
from tests.simulator import simulate
from tests.sweeps import COMMAND, LAW_TRAINER, ROOT, manifest, until

ONE_RUN = {"budgets": [1e18], "sizesPerBudget": 1}


@pytest.fixture
def start(tmp_path):
    processes = []

    def start(resource, output="json", options=(), **variables):
        (tmp_path / "sweep.yaml").write_text(json.dumps(resource))
        command = [COMMAND, "run", "sweep.yaml", "--out", "out", "-o", output, *options]
        streams = {
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "text": True,
            "start_new_session": True,
        }
        processes.append(subprocess.Popen(command, cwd=tmp_path, env=os.environ | variables, **streams))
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
        exec "$@"
    """
    tiers = [{"minFlops": 1e19, "gpusPerRun": 2}]
    trainer = {
        "command": ["sh", "-c", script, "sh", *LAW_TRAINER],
        "gpusPerRun": None,
        "tiers": tiers,
        "maxRetries": 0,
    }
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


def scripted(tmp_path, *arguments, before="", **spec):
    """A sweep whose trainer is the file train.py: the law's, after `before`."""
    (tmp_path / "train.py").write_text(f"{before}\n{LAW_TRAINER[-1]}")
    trainer = {"command": [sys.executable, "train.py", *arguments], "maxRetries": 0}
    return manifest(**ONE_RUN | spec, trainer=trainer)


def contents_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", ["train.py", "settings.txt"])
def test_an_edited_trainer_never_adds_to_the_old_runs(start, tmp_path, name):
    (tmp_path / "settings.txt").write_text("rate: 1")
    resource = scripted(tmp_path, "--config=settings.txt")
    first, _ = finish(start(resource))
    stored = contents_of(tmp_path / "out")
    with (tmp_path / name).open("a") as file:
        file.write("# edited")
    status, stderr = finish(start(resource))
    assert status == first and f"{name} changed after" in stderr

    resource["spec"]["budgets"] = [1e18, 1e19]
    assert f"{name} has changed" in finish(start(resource), code=1)[1]
    assert contents_of(tmp_path / "out") == stored
    assert finish(start(resource, options=["--accept-change", name]))[0]["progress"] == "2/2"
    assert "changed" not in finish(start(resource))[1]


def test_an_edit_while_the_sweep_runs_stops_it_and_a_file_that_the_trainer_writes_does_not(start, tmp_path):
    (tmp_path / "calls.log").touch()
    before = """
import pathlib, sys
log, script = pathlib.Path(sys.argv[1]), pathlib.Path(__file__)
log.write_text(log.read_text() + "x")
if log.read_text() == "xx":
    script.write_text(script.read_text() + "# edited")"""
    resource = scripted(tmp_path, "calls.log", before=before, sizesPerBudget=3, parallelism=1)
    status, stderr = finish(start(resource), code=1)
    assert status["progress"] == "2/3"
    assert "FileChanged: train.py has changed" in stderr


def test_a_trainer_put_right_before_any_run_finished_takes_up_no_old_checkpoint(start, tmp_path):
    checkpoint = """
import json, os, pathlib
checkpoint = pathlib.Path(json.loads(os.environ["SCALINGSWEEP_RUN"])["folder"], "checkpoint")
"""
    finish(start(scripted(tmp_path, before=f"{checkpoint}checkpoint.touch(); exit(1)")), code=1)
    status, stderr = finish(start(scripted(tmp_path, before=f"{checkpoint}assert not checkpoint.exists()")))
    assert status["progress"] == "1/1" and "starting afresh" in stderr
    assert len(list(tmp_path.glob("out/discarded-*/*/checkpoint"))) == 1


def test_an_interim_result_in_the_folder_is_not_the_final_one(start, tmp_path):
    before = """
import json, os, pathlib
run = json.loads(os.environ["SCALINGSWEEP_RUN"])
interim = pathlib.Path(run["folder"], "result.json")
if not interim.exists():
    interim.write_text(json.dumps({"params": run["params"], "tokens": run["tokens"] / 2, "loss": 9}))
    exit(143)"""
    (run,) = finish(start(scripted(tmp_path, before=before)))[0]["runs"]
    assert run["loss"] == law(run["params"], run["tokens"])


@pytest.mark.parametrize(("points", "kept"), [(50_000, 50_000), (600_000, 0)])
def test_a_large_curve_does_not_lose_the_run(start, tmp_path, points, kept):
    (run,) = finish(start(manifest(**ONE_RUN), CURVE_POINTS=str(points)))[0]["runs"]
    assert run["loss"] == law(run["params"], run["tokens"])
    result = json.loads((tmp_path / "out/runs" / run["name"] / "result.json").read_text())
    assert len(result.get("curve", ())) == kept


def test_a_trainers_escape_codes_never_reach_the_terminal(start, tmp_path):
    resource = scripted(tmp_path, before=r"exit('\x1b[2J\x1b]0;title\x07\x1b[31mit broke')")
    stdout, stderr = finish(start(resource, "table"), code=1)
    assert "it broke" in stderr
    assert (stdout + stderr).replace("\n", "").isprintable()


@pytest.fixture
def corpus(tmp_path):
    """About 200,000 tokens of bytes, as `data prepare` leaves them."""
    chance = random.Random(0)
    texts = (" ".join(f"word{chance.randrange(5000)}" for _ in range(60)) for _ in range(400))
    (tmp_path / "text.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in texts))
    command = [COMMAND, "data", "prepare", "text.jsonl", "--out", "corpus", "--tokenizer", "bytes"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    return json.loads((tmp_path / "corpus/scalingsweep.json").read_text())


def planned(tmp_path):
    output = subprocess.check_output([COMMAND, "plan", "sweep.yaml", "-o", "json"], cwd=tmp_path)
    return [run["name"] for run in json.loads(output)["runs"]]


def test_an_own_trainer_gets_the_vocabulary_and_the_limit_that_its_data_states(start, tmp_path, corpus):
    before = 'import json, os; assert json.loads(os.environ["SCALINGSWEEP_RUN"])["vocabSize"] == 256'
    limit = 4 * corpus["train"]["tokens"]
    budgets = [6 * (0.9 * limit) ** 2 / 20]
    resource = scripted(
        tmp_path, before=before, budgets=budgets, sizesPerBudget=3, extraSizes=0, data={"path": "corpus"}
    )
    runs = finish(start(resource))[0]["runs"]
    assert all(run["loss"] and run["tokens"] <= limit for run in runs)
    assert planned(tmp_path) == [run["name"] for run in runs]


def test_plan_lists_the_run_that_run_trains_on_local_data(start, tmp_path, corpus):
    resource = manifest(
        budgets=[1e9],
        sizesPerBudget=1,
        data={"path": "corpus"},
        model={"contextLength": 32},
        trainer={"command": None},
    )
    assert [run["name"] for run in finish(start(resource))[0]["runs"]] == planned(tmp_path)


def released(tmp_path, sample):
    """Copies a folder of version 0.1.0 to `out`, as from an earlier trainer, and gives its manifest."""
    shutil.copytree(ROOT / "tests/unit" / sample, tmp_path / "out")
    resource = json.loads((tmp_path / "out/sweep.json").read_text())
    resource["status"]["data"]["recipeVersion"] = RECIPE_VERSION - 1
    (tmp_path / "out/sweep.json").write_text(json.dumps(resource))
    (tmp_path / "out/.lock").touch()
    return resource, resource.pop("status")


def test_a_finished_folder_of_an_earlier_trainer_answers_new_targets(start, tmp_path):
    resource, before = released(tmp_path, "stored/v1")
    resource["spec"]["forecast"]["flops"] += [1e14]
    status, _ = finish(start(resource))
    assert [forecast["flops"] for forecast in status["forecasts"]] == [1e13, 1e14]
    assert (status["runs"], status["verification"]) == (before["runs"], before["verification"])


@pytest.mark.parametrize(
    ("sample", "edit"),
    [
        ("stored/v1", {"budgets": [2e10, 1e11]}),
        ("stored/v1", {"forecast": {"verify": 3e12}}),
        ("under_way/v1/grid", {}),
        ("under_way/v1/self-designed", {}),
    ],
)
def test_a_folder_of_an_earlier_trainer_that_needs_runs_is_left_alone_and_still_reports(
    start, tmp_path, sample, edit
):
    resource, _ = released(tmp_path, sample)
    stored = contents_of(tmp_path / "out")
    resource["spec"] |= edit
    assert f"recipe version {RECIPE_VERSION - 1}" in finish(start(resource), code=1)[1]
    assert contents_of(tmp_path / "out") == stored
    subprocess.run([COMMAND, "report", "out"], cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / "report.html").exists()


def test_plan_takes_a_budget_that_needs_all_of_the_built_in_corpus(tmp_path):
    tokens = 0.97 * 4 * open_corpus(Data(), None, 64).unique_tokens
    resource = manifest(budgets=[6e6 * tokens], sizesPerBudget=1, trainer={"command": None, "sizes": [1e6]})
    (tmp_path / "sweep.yaml").write_text(json.dumps(resource))
    assert len(planned(tmp_path)) == 1
