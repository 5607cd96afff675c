"""Creates and deletes one sweep's Jobs, and finds out what holds them up."""

import asyncio
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta

from scalingsweep.api.reasons import Reason
from scalingsweep.api.status import Task
from scalingsweep.api.sweep import ScalingSweep
from scalingsweep.controller.claims import Claims, check_claims
from scalingsweep.controller.cluster import Cluster, Missing, Refused
from scalingsweep.controller.jobs import JobDefaults, job_for, service_for
from scalingsweep.controller.workloads import Job, Workloads
from scalingsweep.planning.observations import Attempt, Stage
from scalingsweep.planning.resources import resources_for

CALLS_AT_ONCE = 16  # for one sweep, so that a large one leaves room for the others
SLOW_START = timedelta(seconds=3)


class Launcher:
    def __init__(self, cluster: Cluster, namespace: str, defaults: JobDefaults, workloads: Workloads) -> None:
        self.cluster, self.namespace, self.defaults, self.workloads = cluster, namespace, defaults, workloads
        self.refusals: dict[str, Attempt] = {}  # attempts that never became Jobs
        self.turns = asyncio.Semaphore(CALLS_AT_ONCE)

    async def start(self, sweep: ScalingSweep, tasks: tuple[Task, ...]) -> None:
        if not tasks:
            return
        claims = await check_claims(self.cluster, self.namespace, sweep.spec)
        await asyncio.gather(*(self._start(sweep, task, claims) for task in tasks))

    async def stop(self, attempts: Iterable[Attempt]) -> None:
        ending = {(attempt.name, attempt.number) for attempt in attempts}
        self.refusals = {
            name: each for name, each in self.refusals.items() if (name, each.number) not in ending
        }
        jobs = [job for job in self.workloads.jobs.values() if (job.task, job.number) in ending]
        await asyncio.gather(*map(self._delete, jobs))

    async def find_obstacles(self, attempts: dict[str, Attempt], now: datetime) -> None:
        """Why a pod can't be created or mounted is told in Events alone."""
        known, self.workloads.obstacles = self.workloads.obstacles, {}
        waiting = {
            uid: job
            for uid, job in self.workloads.jobs.items()
            if attempts[job.task].stage is Stage.WAITING
            and (attempts[job.task].reason is None or uid in known)
            and now - job.created > SLOW_START
        }
        live = [pod for pod in self.workloads.pods.values() if pod.attempt.live and pod.job_uid in waiting]
        counts = Counter(pod.job_uid for pod in live)
        # An Event outlasts its cause, so it counts only while the pods are still missing or unstarted.
        subjects = {
            pod.uid: pod.job_uid for pod in live if pod.scheduled and pod.attempt.stage is Stage.WAITING
        }
        subjects |= {uid: uid for uid, job in waiting.items() if counts[uid] < job.nodes}
        if not subjects:
            return
        events = await self.cluster.select("events", self.namespace, fieldSelector="type=Warning")
        for event in sorted(events, key=lambda event: event.get("lastTimestamp") or ""):
            job_uid, message = subjects.get(event["involvedObject"].get("uid")), event.get("message", "")
            if job_uid and event.get("reason") == "FailedCreate":
                self.workloads.obstacles[job_uid] = _refusal_reason(message), message
            elif job_uid and event.get("reason") in (
                "FailedMount",
                "FailedAttachVolume",
                "FailedCreatePodSandBox",
            ):
                self.workloads.obstacles[job_uid] = Reason.POD_STUCK, message

    async def _start(self, sweep: ScalingSweep, task: Task, claims: Claims) -> None:
        def refuse(reason: Reason, detail: str, final: bool) -> None:
            stage = Stage.FAILED if final else Stage.WAITING
            self.refusals[task.name] = Attempt(task.name, task.attempts, stage, reason=reason, detail=detail)

        if claims.reason:
            return refuse(claims.reason, claims.detail, final=claims.reason is Reason.CLAIM_UNUSABLE)
        try:
            async with self.turns:
                if resources_for(sweep.spec, task).nodes > 1:
                    await self.cluster.ensure("services", self.namespace, service_for(sweep.metadata))
                job = job_for(sweep, task, self.defaults, claims.one_node)
                created = await self.cluster.call(
                    "POST", "jobs", self.namespace, body=job, fieldValidation="Strict"
                )
            self.workloads.see("jobs", created)
        except Refused as refusal:
            if refusal.code not in (400, 403, 422):
                raise
            refuse(_refusal_reason(str(refusal)), str(refusal), final=refusal.code != 403)

    async def _delete(self, job: Job) -> None:
        options = {"propagationPolicy": "Background", "preconditions": {"uid": job.uid}}
        async with self.turns:
            with suppress(Missing):
                await self.cluster.call("DELETE", "jobs", self.namespace, job.name, options)
        self.workloads.remove(job.uid)


def _refusal_reason(message: str) -> Reason:
    return Reason.QUOTA_EXCEEDED if "exceeded quota" in message else Reason.POD_REFUSED
