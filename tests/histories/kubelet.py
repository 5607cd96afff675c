"""One node's scheduler, kubelet and trainers: what becomes of a pod, and what can befall it."""

import json

from scalingsweep.api.contract import INTERRUPTED_EXIT_CODE, RUN_VARIABLE
from scalingsweep.controller import names
from tests.histories.virtual_time import later, timestamp
from tests.law_trainer import law
from tests.simulator import DATA


def has_ended(pod):
    return pod["status"]["phase"] in ("Succeeded", "Failed")


def is_terminating(pod):
    return "deletionTimestamp" in pod["metadata"]


def attempt_of(body):
    """The task's name and the attempt's number, of a pod or a Job."""
    labels = body["metadata"]["labels"]
    return labels[names.RUN_LABEL], int(labels[names.ATTEMPT_LABEL])


class Kubelet:
    def __init__(self, server, chance, image_id="sha256:1"):
        self.server, self.chance, self.image_id = server, chance, image_id
        self.next_steps = {}  # a timer for each pod, by its name
        self.crashed = set()  # attempts that spent their FLOPs for nothing
        self.faulty = set()  # attempts that may cost a retry
        server.watchers["pods"].append(self._on_pod)

    def pods(self, *phases):
        pods = self.server.list("pods")
        return [pod for pod in pods if pod["status"]["phase"] in phases and not is_terminating(pod)]

    def start(self, pod):
        self._report(pod | {"status": {}}, "Running", {"running": {}})
        self._then(pod, self.chance.uniform(0.5, 6), self._finish)

    def delete(self, pod):
        if has_ended(pod):
            self.server.remove("pods", pod["metadata"]["name"])
        elif not is_terminating(pod):
            deadline = timestamp(pod["spec"]["terminationGracePeriodSeconds"])
            self.server.patch("pods", pod["metadata"]["name"], {"deletionTimestamp": deadline})
            self._then(pod, self.chance.uniform(0.1, 5), self._terminate)

    def evict(self, pod):
        status = pod["status"] | {"conditions": [{"type": "DisruptionTarget", "status": "True"}]}
        self.delete(self.server.patch("pods", pod["metadata"]["name"], status=status))

    def crash(self, pod, code, message):
        self.crashed.add(attempt_of(pod))
        self.faulty.add(attempt_of(pod))
        self._exit(pod, code, message)

    def find_no_gpu(self, pod, seconds):
        message = "0/1 nodes are available: 1 Insufficient nvidia.com/gpu."
        condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
        self.server.patch("pods", pod["metadata"]["name"], status=pod["status"] | {"conditions": [condition]})
        self._then(pod, seconds, self.start)

    def fail_to_start(self, pod, reason, seconds):
        self.faulty.add(attempt_of(pod))
        self._report(pod, "Pending", {"waiting": {"reason": reason}})
        self._then(pod, seconds, self.start)

    def _on_pod(self, event, pod):
        if event == "ADDED":
            self._then(pod, self.chance.uniform(0.1, 2), self.start)

    def _then(self, pod, seconds, step):
        """Makes that the pod's next step, in place of any other."""
        name = pod["metadata"]["name"]
        if name in self.next_steps:
            self.next_steps[name].cancel()
        self.next_steps[name] = later(seconds, lambda: step(self.server.get("pods", name)))

    def _finish(self, pod):
        variables = {each["name"]: each.get("value") for each in pod["spec"]["containers"][0]["env"]}
        run = json.loads(variables[RUN_VARIABLE])
        size = {key: run[key] for key in ("params", "tokens") if key in run}
        self._exit(pod, 0, json.dumps(size | {"loss": law(**size)} if size else DATA))

    def _terminate(self, pod):
        progress = self.chance.choice(["", json.dumps({"tokensDone": self.chance.randrange(100)})])
        self._exit(pod, INTERRUPTED_EXIT_CODE, progress)
        self.server.remove("pods", pod["metadata"]["name"])

    def _exit(self, pod, code, message):
        self.next_steps[pod["metadata"]["name"]].cancel()
        ending = {"exitCode": code, "message": message, "finishedAt": timestamp()}
        self._report(pod, "Failed" if code else "Succeeded", {"terminated": ending})

    def _report(self, pod, phase, state):
        container = {"name": names.TRAINER_CONTAINER, "state": state}
        if "waiting" not in state:
            container["imageID"] = self.image_id
        status = pod["status"] | {"phase": phase, "containerStatuses": [container]}
        self.server.patch(
            "pods", pod["metadata"]["name"], spec=pod["spec"] | {"nodeName": "node"}, status=status
        )
