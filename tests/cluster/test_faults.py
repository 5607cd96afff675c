"""After each fault, a sweep ends with the same runs and laws as an undisturbed one.

The operator runs outside the cluster here, on a kubeconfig, so that a test can kill it.
"""

import os
import random
import subprocess
import time
from pathlib import Path

import pytest

from scalingsweep.api.status import Status
from tests.cluster.flaky_proxy import FlakyProxy
from tests.cluster.kube import image, manifest, with_environment
from tests.simulator import simulate
from tests.sweeps import COMMAND, until

pytestmark = pytest.mark.usefixtures("gpus")


@pytest.fixture
def operator(kube, namespace):
    """Starts an operator for this test's namespace."""
    processes = []

    def start(kubeconfig=kube.kubeconfig, lease="scalingsweep"):
        options = ["--kubeconfig", kubeconfig, "-n", namespace.name, "--trainer-image", image("trainer")]
        processes.append(subprocess.Popen([COMMAND, "operator", *options, "--lease-name", lease]))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture
def proxy(kube):
    proxy = FlakyProxy(kube.url)
    yield proxy
    proxy.shutdown()


def assert_undisturbed(namespace, trained_once=True):
    status = Status.model_validate(namespace.ended()).to_dict()  # large floats come back as integers
    expected = simulate(manifest()["spec"]).to_dict()
    assert outcome(status) == outcome(expected)
    assert (status["laws"], status["forecasts"]) == (expected["laws"], expected["forecasts"])
    assert len(namespace.results()) == len(status["runs"])
    if trained_once:
        pods = [event for event in namespace.list("events") if event["reason"] == "SuccessfulCreate"]
        assert len(pods) == len(status["runs"])


def outcome(status):
    return [(run["name"], run["state"], run.get("loss"), run.get("failures")) for run in status["runs"]]


def some_run_ended(namespace):
    return namespace.when(lambda status: status["flopsSpent"] > 0)


def test_the_operator_is_killed_again_and_again(namespace, operator):
    namespace.apply(manifest())
    chance = random.Random(0)
    for life in range(6):
        before = namespace.status()
        process = operator(lease=f"lease-{life}")  # spares each life the wait for the last one's Lease
        until(
            lambda before=before: (
                (status := namespace.status()) != before or status.get("phase") == "Succeeded"
            ),
            pause=0.02,
        )
        time.sleep(chance.choice([0, 0.01, 0.05]))
        process.kill()
    operator()
    assert_undisturbed(namespace)


def test_of_two_replicas_one_acts_and_the_other_takes_over(namespace, operator):
    def holder():
        return next((lease["spec"].get("holderIdentity") for lease in namespace.list("leases")), None)

    leader = operator()
    first = until(holder)
    operator()
    namespace.apply(manifest())
    some_run_ended(namespace)
    assert holder() == first
    leader.kill()
    assert_undisturbed(namespace)
    assert holder() != first


def test_the_api_server_throttles_and_drops_a_watch(namespace, operator, proxy, tmp_path):
    operator(proxy.kubeconfig(tmp_path / "kubeconfig"))
    namespace.apply(manifest())
    until(lambda: namespace.list("jobs"))
    proxy.era += 1
    some_run_ended(namespace)
    proxy.refuse_every = 7
    assert_undisturbed(namespace)
    assert proxy.silenced and proxy.refused

    proxy.refuse_every = 0
    until(lambda: not namespace.list("jobs"))
    time.sleep(1)
    writes = proxy.writes
    time.sleep(5)
    assert proxy.writes == writes


def test_the_api_server_restarts(kube, namespace, operator):
    if pid := os.environ.get("SCALINGSWEEP_TEST_ONE_NODE"):
        server = (Path(kube.kubeconfig).parent / "pid/kube-apiserver").read_text().strip()
        kill = ["nsenter", f"--pid=/proc/{pid}/ns/pid_for_children", "sh", "-c", f"kill -9 {server}"]
    elif node := os.environ.get("SCALINGSWEEP_TEST_KIND_NODE"):
        kill = ["docker", "exec", node, "pkill", "-9", "kube-apiserver"]
    else:
        pytest.skip("only a cluster that the tests made is theirs to restart")
    process = operator()
    namespace.apply(manifest())
    some_run_ended(namespace)
    kube.run(*kill)
    assert namespace.status() == {}
    until(lambda: kube.run("kubectl", "get", "--raw", "/readyz", check=False).returncode == 0, pause=1)
    assert_undisturbed(namespace, trained_once=False)  # Events are lost with the server
    assert all(run["attempts"] == 1 for run in namespace.status()["runs"])
    assert process.poll() is None


def test_evicted_pre_empted_and_deleted_pods_use_no_retry(kube, namespace, operator):
    operator()
    trainer = {"gpusPerRun": 1, "maxRetries": 0, "podTemplate": with_environment(SECONDS_A_RUN=3600)}
    namespace.apply(manifest(parallelism=2, storage={"ephemeral": True}, trainer=trainer))
    evicted, deleted = (pod["metadata"]["name"] for pod in namespace.pods("Running", 2))
    time.sleep(1)
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": evicted}}
    kube.call("POST", namespace.path("pods", f"{evicted}/eviction"), eviction)
    kube.call("DELETE", namespace.path("pods", deleted))
    namespace.when(lambda status: [run.get("restarts") for run in status["runs"]].count(1) == 2)

    namespace.pods("Running", 2)
    time.sleep(1)
    namespace.edit("sweep", trainer={"podTemplate": with_environment()})
    priority = {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": "sweep-test"},
        "value": 1000,
    }
    urgent = {"gpusPerRun": 2, "podTemplate": {"spec": {"priorityClassName": "sweep-test"}}}
    namespace.apply(
        priority,
        manifest("urgent", budgets=[1e18], sizesPerBudget=1, storage={"ephemeral": True}, trainer=urgent),
    )
    namespace.ended("urgent")
    assert any(event["reason"] == "Preempted" for event in namespace.list("events"))
    assert_undisturbed(namespace, trained_once=False)
    kube.run("kubectl", "delete", "priorityclass", "sweep-test")


def test_a_finished_job_or_pod_that_is_deleted_unseen_is_not_trained_again(kube, namespace, operator):
    process = operator()
    trainer = {"podTemplate": with_environment(SECONDS_A_RUN=1)}
    namespace.apply(manifest(storage=namespace.claim(), trainer=trainer))
    until(lambda: len(namespace.list("jobs")) == 3, pause=0.05)
    process.terminate()
    assert process.wait() == 0
    pods = [pod["metadata"] for pod in namespace.pods("Succeeded", 3)]
    until(lambda: all(job["status"].get("completionTime") for job in namespace.list("jobs")))
    namespace.kubectl("delete", "job", pods[0]["ownerReferences"][0]["name"], "--cascade=foreground")
    namespace.kubectl("delete", "pod", pods[1]["name"])
    operator()
    assert_undisturbed(namespace, trained_once=False)
    results = namespace.results()
    for pod in pods:
        assert results[pod["labels"]["scalingsweep.dev/run"]]["sample"].split()[0] == pod["name"]


def test_a_sweep_deleted_with_the_operator_down_takes_its_jobs_and_leaves_its_results(namespace, operator):
    process = operator()
    storage = namespace.claim()
    namespace.apply(manifest(parallelism=1, storage=storage))
    run = next(run for run in some_run_ended(namespace)["runs"] if "loss" in run)
    until(lambda: namespace.list("jobs"))
    process.kill()
    folder = f"/storage/sweep-{namespace.get('scalingsweeps', 'sweep')['metadata']['uid'][:8]}"
    namespace.kubectl("delete", "sweep", "sweep", "--timeout=30s")
    until(lambda: not namespace.list("jobs") and not namespace.list("pods"))

    operator(lease="second")
    command = ["sh", "-c", f'cat {folder}/runs/{run["name"]}/result.json > "$SCALINGSWEEP_RESULT"']
    trainer = {"command": command, "sizes": [run["params"]]}
    namespace.apply(manifest("reader", budgets=[run["budget"]], storage=storage, trainer=trainer))
    assert [each["loss"] for each in namespace.ended("reader")["runs"]] == [run["loss"]]
