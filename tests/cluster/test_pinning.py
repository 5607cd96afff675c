"""What a sweep learns from real pods about a user's own trainer: its image, its data and its result."""

import json
import os
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.cluster.kube import image, manifest, with_environment
from tests.law_trainer import law
from tests.sweeps import LAW_TRAINER, condition

pytestmark = pytest.mark.usefixtures("installed", "gpus")

FIRST, SECOND = image("trainer"), image("operator")
# Only the first image has torch, and without it every loss is wrong.
TELLS_IMAGES_APART = """
import importlib.util
source = {source!r}
exec(source if importlib.util.find_spec("torch") else source.replace("1.7 +", "9 +"))
"""
COMMAND = ["python3", "-c", TELLS_IMAGES_APART.format(source=LAW_TRAINER[-1])]


@pytest.fixture
def ctr(kube):
    if pid := os.environ.get("SCALINGSWEEP_TEST_ONE_NODE"):
        node = ["nsenter", f"--mount=/proc/{pid}/ns/mnt"]
    elif name := os.environ.get("SCALINGSWEEP_TEST_KIND_NODE"):
        node = ["docker", "exec", name]
    else:
        pytest.skip("only a cluster that the tests made has images that are theirs to tag")
    return lambda *arguments: kube.run(*node, "ctr", "-n", "k8s.io", *arguments).stdout


@pytest.fixture
def registry(ctr):
    """Serves the manifests of the node's own images, whose layers the node therefore has."""
    if not os.environ.get("SCALINGSWEEP_TEST_ONE_NODE"):
        pytest.skip("only the one-node cluster shares its loopback with the tests")
    tags = {}

    class Registry(BaseHTTPRequestHandler):
        def do_HEAD(self):
            reference = self.path.partition("?")[0].rpartition("/")[2]
            digest = tags.get(reference, reference)
            content = ctr("content", "get", digest).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/vnd.oci.image.manifest.v1+json")
            self.send_header("Content-Length", str(len(content)))
            self.send_header("Docker-Content-Digest", digest)
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    def push(source):
        tags["latest"] = ctr("images", "list", f"name=={source}").splitlines()[1].split()[2]
        return f"localhost:{server.server_port}/trainer", tags["latest"]

    with ThreadingHTTPServer(("127.0.0.1", 0), Registry) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield push
        server.shutdown()


def one_run(name="sweep", **spec):
    return manifest(name, **{"budgets": [1e18], "sizesPerBudget": 1} | spec)


def assert_all_of_the_first_image(status, count):
    assert [run["loss"] for run in status["runs"]] == pytest.approx(
        [law(run["params"], run["tokens"]) for run in status["runs"]]
    )
    assert len(status["runs"]) == count


def test_a_moved_tag_of_a_loaded_image_stops_the_sweep_until_it_is_put_back(namespace, ctr):
    tag = f"localhost/moving:{uuid.uuid4().hex[:8]}"
    ctr("images", "tag", FIRST, tag)
    trainer = {"image": tag, "command": COMMAND}
    namespace.apply(one_run(storage=namespace.claim(), trainer=trainer))
    image_id = namespace.ended()["pinned"]["imageId"]

    ctr("images", "tag", "--force", SECOND, tag)
    namespace.edit("sweep", budgets=[1e18, 1e19])
    status = namespace.ended(phase="Failed")
    assert (status["progress"], condition(status, "Failed")["reason"]) == ("1/2", "ImageChanged")
    assert image_id in condition(status, "Failed")["message"]

    ctr("images", "tag", "--force", FIRST, tag)
    namespace.edit("sweep", trainer={"maxRetries": 3})
    assert_all_of_the_first_image(namespace.ended(), 2)


def test_a_pulled_image_goes_on_by_its_digest_when_its_tag_moves(namespace, registry):
    repository, digest = registry(FIRST)
    namespace.apply(one_run(trainer={"image": f"{repository}:latest", "command": COMMAND}))
    assert namespace.ended()["pinned"]["imageId"] == f"{repository}@{digest}"

    registry(SECOND)
    namespace.edit("sweep", budgets=[1e18, 1e19])
    namespace.apply(one_run("later", trainer={"image": f"{repository}:latest", "command": COMMAND}))
    status = namespace.ended()
    assert_all_of_the_first_image(status, 2)
    assert [run["attempts"] for run in status["runs"]] == [1, 1]
    assert namespace.ended("later")["runs"][0]["loss"] > 9


@pytest.mark.parametrize("stored", [False, True])
def test_a_curve_too_large_for_a_termination_message_does_not_lose_the_run(namespace, stored):
    trainer = {"podTemplate": with_environment(CURVE_POINTS=2000), "maxRetries": 0}
    namespace.apply(one_run(storage=namespace.claim() if stored else None, trainer=trainer))
    assert_all_of_the_first_image(namespace.ended(), 1)


def test_an_own_trainer_keeps_to_what_the_data_in_its_pod_states(namespace):
    stated = json.dumps({"vocabSize": 256, "train": {"tokens": 5e8}})
    data = {"scalingsweep.json": stated}
    namespace.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "corpus"}, "data": data})
    template = with_environment()
    template["spec"]["volumes"] = [{"name": "corpus", "configMap": {"name": "corpus"}}]
    template["spec"]["containers"][0]["volumeMounts"] = [{"name": "corpus", "mountPath": "/corpus"}]
    namespace.apply(
        one_run(sizesPerBudget=2, extraSizes=0, data={"path": "/corpus"}, trainer={"podTemplate": template}),
        one_run("unstated", data={"path": "/usr"}),
    )
    status = namespace.ended()
    assert status["data"] == {"vocabSize": 256, "uniqueTokens": 5e8}
    assert max(run["tokens"] for run in status["runs"]) <= 4 * 5e8
    assert "data" not in namespace.ended("unstated")
