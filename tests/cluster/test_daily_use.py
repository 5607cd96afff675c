"""What users do with a sweep, under the chart's operator."""

import json

import pytest
import yaml

from scalingsweep.controller.merge import merge
from tests.cluster.kube import SMALL_REQUESTS, image, manifest, with_environment
from tests.sweeps import ROOT, until

pytestmark = pytest.mark.usefixtures("installed", "gpus")


def test_gpus_are_requested_and_freed_on_suspend(namespace):
    trainer = {"gpusPerRun": 1, "podTemplate": with_environment(SECONDS_A_RUN=3600)}
    namespace.apply(manifest(budgets=[1e18], parallelism=2, storage=namespace.claim(), trainer=trainer))
    pods = namespace.pods("Running", 2)
    assert len(namespace.list("jobs")) == 2
    for pod in pods:
        assert pod["spec"]["containers"][0]["resources"]["limits"] == {"nvidia.com/gpu": "1"}
        assert not any("kube-api-access" in volume["name"] for volume in pod["spec"]["volumes"])

    namespace.edit("sweep", parallelism=3)
    namespace.when(lambda status: [run.get("reason") for run in status["runs"]].count("NoGPU") == 1)

    namespace.edit("sweep", suspend=True)
    namespace.when(lambda status: status["phase"] == "Suspended")
    until(lambda: not namespace.list("pods") and not namespace.list("jobs"))

    namespace.edit("sweep", suspend=False, trainer={"podTemplate": with_environment()})
    runs = namespace.ended()["runs"]
    assert all(run["loss"] < 9 and "failures" not in run for run in runs)
    assert {result["sample"].split()[-1] for result in namespace.results().values()} <= {"gpu0", "gpu1"}


def test_a_finished_sweep_takes_more_budgets_and_targets_and_trains_nothing_twice(namespace):
    namespace.apply(manifest(budgets=[1e18, 1e19], parallelism=6))
    namespace.ended()
    first = namespace.results()
    namespace.edit("sweep", budgets=[1e18, 1e19, 1e20], forecast={"flops": [1e21, 1e22], "verify": 1e21})
    status = namespace.ended()
    assert [forecast["flops"] for forecast in status["forecasts"]] == [1e21, 1e22]
    assert status["verification"]["loss"] == pytest.approx(status["verification"]["forecast"], rel=0.03)
    assert all(run["attempts"] == 1 for run in status["runs"])
    assert first.items() <= namespace.results().items()


def test_a_pod_template_is_merged_and_a_sidecar_does_not_hold_a_run_up(kube, namespace):
    runtime = {
        "apiVersion": "node.k8s.io/v1",
        "kind": "RuntimeClass",
        "metadata": {"name": "sweep-test"},
        "handler": "runc",
    }
    sidecar = {
        "name": "sidecar",
        "image": image("operator"),
        "command": ["sleep", "3600"],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    container = {
        "name": "trainer",
        "volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}],
        "resources": {"limits": {"memory": "300Mi"}},
    }
    pod = {
        "runtimeClassName": "sweep-test",
        "terminationGracePeriodSeconds": 1,
        "tolerations": [{"key": "spot", "operator": "Exists"}],
        "volumes": [{"name": "scratch", "emptyDir": {}}],
        "containers": [sidecar, container],
    }
    template = merge(with_environment(SECONDS_A_RUN=3), {"metadata": {"labels": {"team": "a"}}, "spec": pod})
    trainer = {"gpusPerRun": 1, "queueName": "research", "podTemplate": template}
    storage = namespace.claim(mode="ReadWriteOnce")
    namespace.apply(
        runtime,
        manifest("a.long" + "-name" * 11, budgets=[1e18], sizesPerBudget=1, storage=storage, trainer=trainer),
    )
    (job,) = until(lambda: namespace.list("jobs"))
    assert job["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] == "research"
    merged = job["spec"]["template"]
    assert merged["metadata"]["labels"]["team"] == "a"
    assert [each["key"] for each in merged["spec"]["tolerations"]] == ["nvidia.com/gpu", "spot"]
    assert [each["name"] for each in merged["spec"]["containers"]] == ["trainer", "sidecar"]
    assert "podAffinity" in merged["spec"]["affinity"]
    assert namespace.ended("a.long" + "-name" * 11)["progress"] == "1/1"
    assert until(lambda: not namespace.list("pods"))
    kube.run("kubectl", "delete", "runtimeclass", "sweep-test")


def test_two_pods_under_torchrun_match_one(namespace):
    trainer = {
        "command": None,
        "tiers": [{"minFlops": 2.001e9, "gpusPerRun": 0, "nodes": 2}],
        "sizes": [9000],
    }
    one, two = (
        manifest(
            name,
            budgets=[budget],
            storage=namespace.claim(),
            trainer=trainer | {"recipe": {"batchTokens": 512}},
        )
        for name, budget in (("one", 2e9), ("two", 2.001e9))
    )
    namespace.apply(one, two)
    jobs = until(
        lambda: [job for job in namespace.list("jobs", "two") if job["spec"]["completionMode"] == "Indexed"]
    )
    assert jobs[0]["spec"]["completions"] == 2
    (single,), (double,) = namespace.ended("one")["runs"], namespace.ended("two")["runs"]
    assert double["loss"] == pytest.approx(single["loss"], rel=0.01), json.dumps([single, double])
    assert double["attempts"] == 1


def test_text_prepared_by_the_example_job_feeds_a_sweep_from_its_claim(namespace):
    job = yaml.safe_load((ROOT / "manifests/prepare-data.yaml").read_text())
    pod = job["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    folder = f"/data/{namespace.name}"
    arguments = [
        each.replace("/data", folder).replace("openai-community/gpt2", "bytes") for each in container["args"]
    ]
    container |= {"image": image("trainer"), "args": arguments, "resources": SMALL_REQUESTS}
    text = f"mkdir -p {folder}/raw && cat /usr/share/common-licenses/* > {folder}/raw/all.txt"
    pod["initContainers"] = [container | {"name": "text", "command": ["sh", "-c", text], "args": []}]
    claim = namespace.claim("corpora")
    namespace.apply(job)
    namespace.kubectl("wait", "job/prepare-data", "--for=condition=Complete", "--timeout=120s")

    data = claim | {"path": f"{namespace.name}/tokens"}
    fields = {
        "budgets": [2e9],
        "sizesPerBudget": 1,
        "model": {"contextLength": 64},
        "trainer": {"command": None},
    }
    namespace.apply(manifest(data=data, storage=claim, **fields))
    status = namespace.ended()
    assert status["data"]["uniqueTokens"] < 1e6
    assert status["runs"][0]["loss"] < status["data"]["unigramLoss"]
