"""A sweep that the last release began goes on after `helm upgrade`."""

import json
import os
import re
import subprocess

import pytest

from tests.cluster.kube import SYSTEM_NAMESPACE, Namespace, image, manifest
from tests.local.programs import leave_out
from tests.sweeps import COMMAND, ROOT, until

RELEASE = ROOT / ".cache/released"  # from setup/unpack-release.sh
BUDGETS = [4e9, 8e9]


@pytest.fixture
def released(kube):
    if not RELEASE.exists():
        leave_out("the last release's commit: git fetch --unshallow")
    kube.install(chart=RELEASE / "charts/scalingsweep", tag="released")
    yield
    kube.uninstall()


def sweep(budgets, parallelism, storage):
    fields = {"budgets": budgets, "parallelism": parallelism, "storage": storage, "extraSizes": 0}
    return manifest(**fields, forecast=None, trainer={"command": None})


def planned_by_the_release(resource, folder):
    (folder / "sweep.json").write_text(json.dumps(resource))
    environment = os.environ | {"PYTHONPATH": f"{RELEASE}/operator:{RELEASE}/trainer_image"}
    plan = subprocess.check_output([COMMAND, "plan", folder / "sweep.json", "-o", "json"], env=environment)
    return json.loads(plan)["runs"]


def sizes(runs):
    return {run["name"]: (run["params"], run["tokens"]) for run in runs}


def operator_images(kube):
    pods = Namespace(kube, SYSTEM_NAMESPACE).list("pods", labelSelector="app.kubernetes.io/instance")
    return [pod["spec"]["containers"][0]["image"] for pod in pods]


def test_it_keeps_its_runs_and_its_trainer_and_trains_each_run_once(
    kube, gpus, released, namespace, tmp_path
):
    storage = namespace.claim()
    namespace.apply(sweep(BUDGETS[:1], 1, storage))
    before = namespace.when(lambda status: status["flopsSpent"] > 0)
    assert before["phase"] == "Running" and before["version"] == 1
    first_results = namespace.results()

    kube.install()
    until(lambda: operator_images(kube) == [image("operator")])
    # The new operator has to plan these runs itself, and as the old one would have.
    namespace.apply(longer := sweep(BUDGETS, 2, storage))
    status = namespace.ended()

    runs = status["runs"]
    assert sizes(before["runs"]).items() < sizes(runs).items()
    assert sizes(runs) == sizes(planned_by_the_release(longer, tmp_path))
    assert [(run["state"], run["attempts"]) for run in runs] == [("Succeeded", 1)] * 6
    assert first_results and first_results.items() <= namespace.results().items()
    assert status["data"] == before["data"]
    pulls = [event["message"] for event in namespace.list("events") if event["reason"] == "Pulled"]
    started = [re.search(r'"(.*?)"', message)[1] for message in pulls]
    assert started == [image("trainer", "released")] * 7  # the runs, and the Job that opens the data
