"""Creates and deletes one sweep's Jobs."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from scalingsweep.api.reasons import Reason
from scalingsweep.api.sweep import ScalingSweep
from scalingsweep.api.task import Task
from scalingsweep.controller.claims import ClaimCheck, check_claims
from scalingsweep.controller.client import ApiError, Client, NotFound, send_together
from scalingsweep.controller.jobs import job_for, service_for
from scalingsweep.controller.pod_template import JobDefaults
from scalingsweep.controller.warning_events import rejection_reason
from scalingsweep.controller.workloads import Job, Workloads
from scalingsweep.planning.observations import Attempt, Stage
from scalingsweep.planning.resources import resources_for

CALLS_AT_ONCE = 16  # for one sweep, so that a large one leaves room for the others


class JobControl:
    def __init__(self, client: Client, namespace: str, defaults: JobDefaults, workloads: Workloads) -> None:
        self.client, self.namespace, self.defaults, self.workloads = client, namespace, defaults, workloads
        self.rejected: dict[str, Attempt] = {}  # attempts that never became Jobs
        self.semaphore = asyncio.Semaphore(CALLS_AT_ONCE)

    async def create(self, sweep: ScalingSweep, tasks: tuple[Task, ...]) -> None:
        if not tasks:
            return
        claims = await check_claims(self.client, self.namespace, sweep.spec)
        await send_together(self._create(sweep, task, claims) for task in tasks)

    async def delete(self, attempts: Iterable[Attempt]) -> None:
        ending = {(attempt.name, attempt.number) for attempt in attempts}
        self.rejected = {
            name: each for name, each in self.rejected.items() if (name, each.number) not in ending
        }
        jobs = [job for job in self.workloads.jobs.values() if (job.task, job.number) in ending]
        await send_together(map(self._delete, jobs))

    async def _create(self, sweep: ScalingSweep, task: Task, claims: ClaimCheck) -> None:
        def reject(reason: Reason, detail: str, final: bool) -> None:
            stage = Stage.FAILED if final else Stage.WAITING
            self.rejected[task.name] = Attempt(task.name, task.attempts, stage, reason=reason, detail=detail)

        if claims.reason:
            return reject(claims.reason, claims.detail, final=claims.reason is Reason.CLAIM_UNUSABLE)
        try:
            async with self.semaphore:
                if resources_for(sweep.spec, task).nodes > 1:
                    await self.client.ensure("services", self.namespace, service_for(sweep.metadata))
                job = job_for(sweep, task, self.defaults, claims.one_node)
                created = await self.client.call(
                    "POST", "jobs", self.namespace, body=job, fieldValidation="Strict"
                )
            self.workloads.see("jobs", created)
        except ApiError as error:
            if error.code not in (400, 403, 422):
                raise
            reject(rejection_reason(str(error)), str(error), final=error.code != 403)

    async def _delete(self, job: Job) -> None:
        options = {"propagationPolicy": "Background", "preconditions": {"uid": job.uid}}
        async with self.semaphore:
            with suppress(NotFound):
                await self.client.call("DELETE", "jobs", self.namespace, job.name, options)
        self.workloads.remove(job.uid)
