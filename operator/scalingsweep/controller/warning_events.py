"""Why a Job's pods can't be created or started. Only Warning Events tell that."""

from collections import Counter
from collections.abc import Mapping
from datetime import datetime, timedelta

from scalingsweep.api.reasons import Reason
from scalingsweep.controller.client import Client
from scalingsweep.controller.workloads import Workloads
from scalingsweep.planning.observations import Attempt, Stage

SLOW_START = timedelta(seconds=3)
KUBELET_WARNINGS = {"FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox"}


async def read_warnings(
    client: Client, namespace: str, workloads: Workloads, attempts: Mapping[str, Attempt], now: datetime
) -> dict[str, tuple[Reason, str]]:
    """The latest reason and message for each Job that is slow to start, by its UID."""
    job_uids = _unstarted(workloads, attempts, now)
    if not job_uids:
        return {}
    warnings = {}
    events = await client.select("events", namespace, fieldSelector="type=Warning")
    for event in sorted(events, key=lambda event: event.get("lastTimestamp") or ""):
        job_uid, message = job_uids.get(event["involvedObject"].get("uid")), event.get("message", "")
        if job_uid and event.get("reason") == "FailedCreate":
            warnings[job_uid] = rejection_reason(message), message
        elif job_uid and event.get("reason") in KUBELET_WARNINGS:
            warnings[job_uid] = Reason.POD_STUCK, message
    return warnings


def rejection_reason(message: str) -> Reason:
    """Of a Job or a pod that the API server did not admit."""
    return Reason.QUOTA_EXCEEDED if "exceeded quota" in message else Reason.POD_REFUSED


def _unstarted(workloads: Workloads, attempts: Mapping[str, Attempt], now: datetime) -> dict[str, str]:
    """From the UID of each Job that lacks a pod, and of each pod that its node has not started, to the Job's.

    An Event outlasts its cause, so only those about these objects count.
    """
    waiting = {
        uid: job
        for uid, job in workloads.jobs.items()
        if attempts[job.task].stage is Stage.WAITING
        and (attempts[job.task].reason is None or uid in workloads.warnings)
        and now - job.created > SLOW_START
    }
    live = [pod for pod in workloads.pods.values() if pod.attempt.live and pod.job_uid in waiting]
    counts = Counter(pod.job_uid for pod in live)
    pods = {pod.uid: pod.job_uid for pod in live if pod.scheduled and pod.attempt.stage is Stage.WAITING}
    return pods | {uid: uid for uid, job in waiting.items() if counts[uid] < job.nodes}
