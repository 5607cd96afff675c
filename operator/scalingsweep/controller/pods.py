"""What one pod says about its attempt."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

from scalingsweep.api.contract import INTERRUPTED_EXIT_CODE
from scalingsweep.api.reasons import Reason
from scalingsweep.controller import names
from scalingsweep.controller.client import Object
from scalingsweep.planning.observations import Attempt, Stage, crash

IMAGE_FAULTS = {"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"}
CONFIGURATION_FAULTS = {"CreateContainerConfigError", "CreateContainerError"}


@dataclass(frozen=True)
class Pod:
    """A few hundred bytes of a pod, which outlive it."""

    uid: str
    name: str
    job_uid: str
    created: datetime
    ended: str  # when its last container did, in a form that sorts
    rank_zero: bool  # it is the one that writes the result
    scheduled: bool
    disrupted: bool  # evicted or pre-empted
    deletion_timestamp: datetime | None  # it has been deleted, and this is the end of its grace period
    image_id: str | None  # the trainer's, once it has started
    attempt: Attempt

    @classmethod
    def read(cls, body: Object, before: Self | None) -> Self:
        metadata, status = body["metadata"], body.get("status", {})
        labels = metadata["labels"]
        conditions = {each["type"]: each for each in status.get("conditions", ())}
        disrupted = conditions.get("DisruptionTarget", {}).get("status") == "True"
        deleted = metadata.get("deletionTimestamp")
        attempt = _attempt(labels[names.RUN_LABEL], int(labels[names.ATTEMPT_LABEL]), body, conditions)
        if before and not before.attempt.live:
            # Deleting a pod that has ended doesn't change how it ended.
            attempt, disrupted = before.attempt, before.disrupted
        elif not attempt.live and (disrupted or (deleted and (before is None or before.deletion_timestamp))):
            # Whatever it did after SIGTERM, it did not get to its end.
            attempt = replace(attempt, stage=Stage.INTERRUPTED, reason=None, detail="")
        return cls(
            uid=metadata["uid"],
            name=metadata["name"],
            job_uid=labels.get("batch.kubernetes.io/controller-uid", ""),
            created=datetime.fromisoformat(metadata["creationTimestamp"]),
            ended=max(
                (state.get("terminated", {}).get("finishedAt") or "" for state in _states(status).values()),
                default="",
            ),
            rank_zero=labels.get("batch.kubernetes.io/job-completion-index", "0") == "0",
            scheduled="nodeName" in body["spec"],
            disrupted=disrupted,
            deletion_timestamp=datetime.fromisoformat(deleted) if deleted else None,
            # The runtime may name the image otherwise once its tag has moved on.
            image_id=(before and before.image_id) or _image_id(body),
            attempt=attempt,
        )

    def gone(self) -> Self:
        ending = Attempt(self.attempt.name, self.attempt.number, Stage.INTERRUPTED)
        return replace(self, attempt=ending) if self.attempt.live else self


def _states(status: Object) -> Object:
    containers = (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
    return {container["name"]: container.get("state", {}) for container in containers}


def _image_id(body: Object) -> str | None:
    def trainer_in(containers: list[Object]) -> Object:
        return next((each for each in containers if each.get("name") == names.TRAINER_CONTAINER), {})

    reported: str = trainer_in(body.get("status", {}).get("containerStatuses", [])).get("imageID", "")
    asked: str = trainer_in(body["spec"]["containers"]).get("image", "")
    # A node that has one image under several digests reports any of them.
    return (asked if "@" in asked else reported) if reported else None


def _attempt(name: str, number: int, body: Object, conditions: Object) -> Attempt:
    status = body.get("status", {})
    states = _states(status)
    trainer = states.get(names.TRAINER_CONTAINER, {})
    pod_reason, pod_message = status.get("reason", ""), status.get("message", "")

    def failed(reason: Reason, detail: str) -> Attempt:
        return Attempt(name, number, Stage.FAILED, reason=reason, detail=detail)

    def waiting(reason: Reason, detail: str) -> Attempt:
        return Attempt(name, number, Stage.WAITING, reason=reason, detail=detail)

    if pod_reason == "DeadlineExceeded":
        return failed(
            Reason.DEADLINE_EXCEEDED, f"It ran for more than {body['spec']['activeDeadlineSeconds']} s."
        )
    if pod_reason.startswith(("OutOf", "UnexpectedAdmission", "Node")):
        return Attempt(name, number, Stage.INTERRUPTED)  # the node turned it away
    if pod_reason == "Evicted":
        return failed(Reason.CRASHED, pod_message)
    # The trainer's container decides, not the pod's phase: a sidecar may never exit.
    if ending := trainer.get("terminated"):
        code, output = ending["exitCode"], ending.get("message", "")
        if ending.get("reason") == "OOMKilled":
            return failed(Reason.OUT_OF_MEMORY, "It was killed at its memory limit.")
        if code in (0, INTERRUPTED_EXIT_CODE):
            return Attempt(name, number, Stage.INTERRUPTED if code else Stage.FINISHED, output)
        return crash(name, number, code, log=output, output=output)
    if status.get("phase") in ("Failed", "Succeeded"):
        for container, state in states.items():
            if code := state.get("terminated", {}).get("exitCode"):
                return crash(
                    name, number, code, f"Container {container}: {state['terminated'].get('message', '')}"
                )
        return failed(Reason.CRASHED, pod_message or "The pod ended before the trainer started.")
    if "running" in trainer:
        return Attempt(name, number, Stage.RUNNING)
    for state in states.values():
        wait = state.get("waiting", {})
        if wait.get("reason") in IMAGE_FAULTS | CONFIGURATION_FAULTS:
            reason = Reason.IMAGE_UNAVAILABLE if wait["reason"] in IMAGE_FAULTS else Reason.POD_REFUSED
            return waiting(reason, wait.get("message", wait["reason"]))
    scheduling = conditions.get("PodScheduled", {})
    if scheduling.get("status") == "False":
        message = scheduling.get("message", "")
        limits = body["spec"]["containers"][0].get("resources", {}).get("limits", {})
        if any(f"Insufficient {resource}" in message for resource in limits if "/" in resource):
            return waiting(Reason.NO_GPU, message)
        return waiting(
            Reason.QUEUED if scheduling.get("reason") == "SchedulingGated" else Reason.UNSCHEDULABLE, message
        )
    return Attempt(name, number, Stage.WAITING)
