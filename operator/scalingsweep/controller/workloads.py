"""One sweep's Jobs and pods, as last seen, and the attempts that they amount to."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Self

from scalingsweep.api.reasons import Reason
from scalingsweep.api.status import Status
from scalingsweep.api.task import State
from scalingsweep.controller import names
from scalingsweep.controller.client import Object, version_of
from scalingsweep.controller.pods import Pod
from scalingsweep.planning.observations import Attempt, Interruption, Stage

NODE_LOST_AFTER = timedelta(minutes=1)


@dataclass(frozen=True)
class Job:
    uid: str
    name: str
    task: str
    number: int
    placement: str
    created: datetime
    nodes: int
    suspended: bool
    ended: bool
    deleting: bool

    @classmethod
    def read(cls, body: Object) -> Self:
        metadata, spec = body["metadata"], body["spec"]
        conditions = {
            each["type"]
            for each in body.get("status", {}).get("conditions") or ()
            if each["status"] == "True"
        }
        return cls(
            uid=metadata["uid"],
            name=metadata["name"],
            task=metadata["labels"][names.RUN_LABEL],
            number=int(metadata["labels"][names.ATTEMPT_LABEL]),
            placement=metadata["labels"][names.PLACEMENT_LABEL],
            created=datetime.fromisoformat(metadata["creationTimestamp"]),
            nodes=spec.get("completions", 1),
            suspended=spec.get("suspend", False),
            ended=bool(conditions & {"Complete", "Failed"}),
            deleting="deletionTimestamp" in metadata,
        )


class Workloads:
    """Takes objects from watches, lists and replies in any order, and keeps the newest of each."""

    def __init__(self) -> None:
        self.jobs: dict[str, Job] = {}
        self.pods: dict[str, Pod] = {}
        self.versions: dict[str, int] = {}
        self.deleted: set[str] = set()
        self.warnings: dict[str, tuple[Reason, str]] = {}  # by Job UID, from Warning Events
        # A Job has gone before any pod ended it, so it may have left one that the watch has not shown yet.
        self.may_miss_pods = False

    def see(self, plural: str, body: Object, deleted: bool = False) -> bool:
        """Returns whether that may change an attempt."""
        uid, before = body["metadata"]["uid"], self._summary(body["metadata"]["uid"])
        if uid not in self.deleted and version_of(body) > self.versions.get(uid, 0):
            self.versions[uid] = version_of(body)
            if plural == "jobs":
                self.jobs[uid] = Job.read(body)
            else:
                self.pods[uid] = Pod.read(body, self.pods.get(uid))
        if deleted:
            self.remove(uid)
        return self._summary(uid) != before

    def remove(self, uid: str) -> None:
        self.deleted.add(uid)
        self.versions.pop(uid, None)
        if self.jobs.pop(uid, None) and uid not in self._explained():
            self.may_miss_pods = True
        if uid in self.pods:
            self.pods[uid] = self.pods[uid].gone()

    def forget(self, status: Status) -> None:
        """Drops the deleted pods that this status has taken into account."""
        running = _running(status)
        self.pods = {
            uid: pod
            for uid, pod in self.pods.items()
            if uid not in self.deleted or (pod.attempt.name, pod.attempt.number) in running
        }
        self.warnings = {uid: warning for uid, warning in self.warnings.items() if uid in self.jobs}

    def ended_unexplained(self) -> bool:
        """A Job has ended but no pod says how. The pods' watch may only be behind the Jobs'."""
        explained = self._explained()
        return any(job.ended and uid not in explained for uid, job in self.jobs.items())

    def attempts(self, status: Status, placement: str, now: datetime) -> dict[str, Attempt]:
        pods_by_job = defaultdict(list)
        for pod in self.pods.values():
            pods_by_job[pod.job_uid].append(pod)
        attempts, running = {}, _running(status)
        for job_uid, pods in pods_by_job.items():
            if job_uid not in self.jobs:
                left = replace(_from_pods(pods, now) or _interrupted(pods[0].attempt, pods), stopping=True)
                if left.live or (left.name, left.number) in running:
                    attempts[left.name] = replace(left, image_ids=_image_ids(pods))
        for job in self.jobs.values():
            pods = pods_by_job[job.uid]
            attempt = replace(self._from_job(job, pods, now), image_ids=_image_ids(pods))
            attempts[job.task] = replace(attempt, stopping=job.deleting, outdated=job.placement != placement)
        return attempts

    def _from_job(self, job: Job, pods: list[Pod], now: datetime) -> Attempt:
        idle = Attempt(job.task, job.number, Stage.WAITING)
        attempt = _from_pods(pods, now)
        if attempt is None and job.ended:
            # With no pod to say why, it runs again; a stored result is then handed back at once.
            return _interrupted(idle, pods, job.created)
        if attempt is None or (attempt.stage is Stage.WAITING and not attempt.reason):
            queued = (Reason.QUEUED, "Its Job is suspended.") if job.suspended else None
            cause = queued or self.warnings.get(job.uid)
            attempt = replace(idle, reason=cause[0], detail=cause[1]) if cause else idle
        if job.nodes > 1:
            return attempt
        stopped = (pod for pod in pods if pod.attempt.stage is Stage.INTERRUPTED)
        return replace(
            attempt, interruptions=tuple(Interruption(pod.created, pod.attempt.output) for pod in stopped)
        )

    def _explained(self) -> set[str]:
        """The UIDs of the Jobs that have a pod with a result or a failure."""
        endings = Stage.FINISHED, Stage.FAILED
        return {pod.job_uid for pod in self.pods.values() if pod.attempt.stage in endings}

    def _summary(self, uid: str) -> Job | Pod | None:
        return self.jobs.get(uid) or self.pods.get(uid)


def _running(status: Status) -> set[tuple[str, int]]:
    return {(task.name, task.attempts) for task in status.tasks if task.state is State.RUNNING}


def _image_ids(pods: list[Pod]) -> frozenset[str]:
    return frozenset(pod.image_id for pod in pods if pod.image_id)


def _from_pods(pods: list[Pod], now: datetime) -> Attempt | None:
    """None if no pod is at work and none has a result or a failure of its own."""
    if finished := next((pod for pod in pods if pod.rank_zero and pod.attempt.stage is Stage.FINISHED), None):
        return finished.attempt
    live = [pod for pod in pods if pod.attempt.live]
    for pod in live:
        if pod.deletion_timestamp and now > pod.deletion_timestamp + NODE_LOST_AFTER:
            detail = f"Pod {pod.name} was deleted, but its node has not confirmed that it ended."
            return replace(pod.attempt, stage=Stage.WAITING, reason=Reason.NODE_LOST, detail=detail)
    if live:
        # A run is under way only when all of its pods are.
        return min(live, key=lambda pod: (not pod.attempt.reason, pod.attempt.stage is Stage.RUNNING)).attempt
    # When one node of a run is evicted, the others crash.
    collateral = any(pod.disrupted for pod in pods) and not all(pod.rank_zero for pod in pods)
    failed = [pod for pod in pods if pod.attempt.stage is Stage.FAILED and not collateral]
    # The first to fail has the cause. The others only lost their connection to it.
    return min(failed, key=lambda pod: (pod.ended, not pod.rank_zero)).attempt if failed else None


def _interrupted(attempt: Attempt, pods: list[Pod], started: datetime | None = None) -> Attempt:
    last = max((pod for pod in pods if pod.rank_zero), key=lambda pod: pod.created, default=None)
    if last:
        interruption = Interruption(last.created, last.attempt.output)
    else:
        interruption = Interruption(started or pods[0].created)
    return Attempt(attempt.name, attempt.number, Stage.INTERRUPTED, interruptions=(interruption,))
