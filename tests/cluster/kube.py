"""The test cluster, by kubectl and through `kubectl proxy`. No other kubeconfig is ever read."""

import json
import os
import subprocess
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from scalingsweep.controller.client import PREFIXES
from scalingsweep.controller.merge import merge
from tests import sweeps
from tests.sweeps import ROOT, until

REGISTRY = os.environ.get("SCALINGSWEEP_TEST_REGISTRY", "localhost")
SYSTEM_NAMESPACE = "scalingsweep-test"


# On two cores, kind's own pods leave less than one, and the default requests would fit one trainer or none.
SMALL_REQUESTS = {"requests": {"cpu": "50m", "memory": "128Mi"}}


def image(name, tag="test"):
    return f"{REGISTRY}/scalingsweep-{name}:{tag}"


class Kube:
    def __init__(self, kubeconfig):
        self.kubeconfig = kubeconfig
        self.environment = os.environ | {"KUBECONFIG": kubeconfig}
        self.proxy = subprocess.Popen(
            ["kubectl", "proxy", "--port=0"],
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )
        self.url = "http://" + self.proxy.stdout.readline().split()[-1]

    def close(self):
        self.proxy.kill()
        self.proxy.communicate()

    def run(self, *command, stdin=None, check=True):
        done = subprocess.run(
            command, env=self.environment, input=stdin, capture_output=True, text=True, cwd=ROOT
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    def call(self, method, path, body=None):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        request = Request(
            self.url + path, body and json.dumps(body).encode(), {"Content-Type": kind}, method=method
        )
        with urlopen(request, timeout=60) as response:
            return json.load(response)

    def install(self, *settings, chart="charts/scalingsweep", tag="test"):
        release = ["scalingsweep", chart, "-n", SYSTEM_NAMESPACE]
        images = f"registry={REGISTRY},image.tag={tag},trainerImage.tag={tag}"
        values = [f"--set={each}" for each in (images, *settings)]
        self.run("helm", "upgrade", "--install", *release, *values, "--wait")

    def uninstall(self):
        self.run("helm", "uninstall", "scalingsweep", "-n", SYSTEM_NAMESPACE, "--wait", "--ignore-not-found")
        until(
            lambda: (
                not Namespace(self, SYSTEM_NAMESPACE).list("pods", labelSelector="app.kubernetes.io/instance")
            )
        )


class Namespace:
    def __init__(self, kube, name):
        self.kube, self.name = kube, name

    def create(self, security="restricted"):
        metadata = {"name": self.name, "labels": {"pod-security.kubernetes.io/enforce": security}}
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        until(lambda: self.list("serviceaccounts"))
        return self

    def kubectl(self, *arguments, **options):
        return self.kube.run("kubectl", "-n", self.name, *arguments, **options)

    def apply(self, *objects, check=True):
        return self.kubectl("apply", "-f", "-", stdin="\n".join(map(json.dumps, objects)), check=check)

    def path(self, plural, name=""):
        return f"{PREFIXES.get(plural, '/api/v1')}/namespaces/{self.name}/{plural}/{name}".rstrip("/")

    def get(self, plural, name):
        return self.kube.call("GET", self.path(plural, name))

    def list(self, plural, sweep=None, **query):
        query |= {"labelSelector": f"scalingsweep.dev/sweep={sweep}"} if sweep else {}
        return self.kube.call("GET", f"{self.path(plural)}?{urlencode(query)}")["items"]

    def edit(self, sweep, **spec):
        return self.kube.call("PATCH", self.path("scalingsweeps", sweep), {"spec": spec})

    def status(self, sweep="sweep"):
        """The status, once it answers the latest spec."""
        try:
            resource = self.get("scalingsweeps", sweep)
        except HTTPError as error:
            if error.code < 500:
                raise
            return {}
        status = resource.get("status", {})
        return status if status.get("observedGeneration") == resource["metadata"]["generation"] else {}

    def when(self, holds, sweep="sweep", seconds=240):
        try:
            return until(lambda: (status := self.status(sweep)) and holds(status) and status, seconds)
        except AssertionError as error:
            raise AssertionError(json.dumps(self.status(sweep), indent=1)[:6000]) from error

    def ended(self, sweep="sweep", phase="Succeeded", seconds=240):
        status = self.when(lambda status: status["phase"] in ("Succeeded", "Failed"), sweep, seconds)
        assert status["phase"] == phase, status["conditions"]
        return status

    def pods(self, phase, count):
        """Waits until exactly so many pods are in that phase, and gives them."""

        def found():
            pods = self.list("pods", fieldSelector=f"status.phase={phase}")
            return len(pods) == count and pods

        return until(found)

    def results(self, sweep="sweep"):
        maps = self.list("configmaps", sweep)
        return {
            each["metadata"]["labels"]["scalingsweep.dev/run"]: json.loads(each["data"]["result.json"])
            for each in maps
        }

    def events(self, sweep="sweep"):
        return self.list("events", fieldSelector=f"involvedObject.name={sweep}")

    def claim(self, name="sweeps", mode="ReadWriteMany"):
        """A claim on the folder that the `gpus` fixture's pod has made writable."""
        volume = f"{self.name}-{name}"
        size = {"storage": "1Gi"}
        common = {"accessModes": [mode], "storageClassName": ""}
        self.apply(
            {
                "apiVersion": "v1",
                "kind": "PersistentVolume",
                "metadata": {"name": volume, "labels": {"scalingsweep.dev/test": "true"}},
                "spec": common
                | {"capacity": size, "hostPath": {"path": "/var/lib/kubelet/scalingsweep-test"}},
            },
            {
                "apiVersion": "v1",
                "kind": "PersistentVolumeClaim",
                "metadata": {"name": name},
                "spec": common | {"resources": {"requests": size}, "volumeName": volume},
            },
        )
        return {"claimName": name}


def with_environment(**variables):
    """A pod template that sets these in the trainer's container, and asks for little of the node."""
    env = [{"name": name, "value": str(value)} for name, value in variables.items()]
    return {"spec": {"containers": [{"name": "trainer", "env": env, "resources": SMALL_REQUESTS}]}}


def manifest(name="sweep", **spec):
    """The usual sweep of the tests, with pods that ask for little of the node."""
    return merge({"spec": {"trainer": {"podTemplate": with_environment()}}}, sweeps.manifest(name, **spec))
