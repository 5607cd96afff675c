"""The one writer of one sweep: it observes, calls `decide`, stores the status, and only then acts."""

import asyncio
import logging
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

from pydantic import ValidationError

from scalingsweep.api.base import explain
from scalingsweep.api.contract import Result
from scalingsweep.api.reasons import Reason
from scalingsweep.api.spec import Spec
from scalingsweep.api.status import Phase, State, Status
from scalingsweep.api.sweep import API_VERSION, KIND, PLURAL, Metadata, ScalingSweep
from scalingsweep.controller import names
from scalingsweep.controller.cluster import TRANSIENT, Cluster, Conflict, Missing, Object, Refused, version_of
from scalingsweep.controller.health import Health
from scalingsweep.controller.jobs import JobDefaults, placement_of
from scalingsweep.controller.launcher import Launcher
from scalingsweep.controller.metrics import RECONCILE_ERRORS, RECONCILE_SECONDS
from scalingsweep.controller.records import config_map_for, event_for
from scalingsweep.controller.workloads import Workloads
from scalingsweep.planning.decide import decide
from scalingsweep.planning.events import SweepEvent, events_between
from scalingsweep.planning.observations import Decision, Observations, Stage
from scalingsweep.planning.summary import Halt, with_conditions

POLL_SECONDS = 4  # while a run waits: its obstacle or its time-out comes with no watch event
REFRESH_SECONDS = 60  # while a run is under way: a watch can miss a deletion
MAX_BACKOFF_SECONDS = 15

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Context:
    """What all reconcilers share."""

    cluster: Cluster
    defaults: JobDefaults
    health: Health = field(default_factory=Health)
    leading: asyncio.Event = field(default_factory=asyncio.Event)
    # Fits queue up apart, so that they never hold up another sweep's next Job.
    fitting: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(1))


class Reconciler:
    def __init__(self, context: Context, metadata: Metadata) -> None:
        self.context, self.cluster, self.metadata = context, context.cluster, metadata
        self.namespace = metadata.namespace or ""
        self.version = 0
        self.body: Object | None = None  # newer than `spec` and `status`, and not parsed yet
        self.spec: Spec | Halt | None = None
        self.status = Status()
        self.deleting = False
        self.workloads = Workloads()
        self.launcher = Launcher(self.cluster, self.namespace, context.defaults, self.workloads)
        self.refreshed_at: float | None = None
        self.polled_at = time.monotonic()
        self.woken = asyncio.Event()
        self.task = asyncio.create_task(self._work())

    def see_sweep(self, body: Object) -> None:
        if version_of(body) > self.version:
            self.version, self.body = version_of(body), body
            self.woken.set()

    def see_workload(self, plural: str, body: Object, deleted: bool) -> None:
        if self.workloads.see(plural, body, deleted):
            self.woken.set()

    def distrust(self) -> None:
        """Reads everything afresh before the next decision."""
        self.refreshed_at = None
        self.woken.set()

    async def _work(self) -> None:
        failures, pause = 0, None
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.woken.wait(), pause)
            await self.context.leading.wait()
            self.woken.clear()
            try:
                with RECONCILE_SECONDS.time(), self.context.health.working():
                    pause = await self._reconcile()
                failures = 0
            except Exception as error:  # one sweep's trouble stays its own
                self.distrust()
                failures += 1
                if not isinstance(error, Conflict | Missing):
                    RECONCILE_ERRORS.inc()
                    name = f"{self.namespace}/{self.metadata.name}"
                    log.warning("%s: %r", name, error, exc_info=not isinstance(error, TRANSIENT))
                await asyncio.sleep(
                    min(MAX_BACKOFF_SECONDS, 0.05 * 2 ** min(failures, 20)) * random.uniform(0.5, 1)
                )

    async def _reconcile(self) -> float | None:
        """Returns how long until it must look again, if nothing happens."""
        fresh = self.refreshed_at is None or time.monotonic() - self.refreshed_at >= REFRESH_SECONDS
        if fresh:
            await self._refresh()
        self._parse()
        if self.deleting or self.spec is None:
            return None
        version, before = self.version, self.status
        seen = await self._observe()
        decision = await self._decide(seen)
        await asyncio.gather(*(self._keep(name, result) for name, result in decision.results.items()))
        if decision.status != before:
            await self._store(decision.status, version)
            self.woken.set()  # what that has cleared away may let more start
        elif (decision.start or decision.stop) and not fresh:
            # Only a write that went through proves the status current. A stale one would redo finished runs.
            self.distrust()
            return None
        try:
            if isinstance(self.spec, Spec):
                await self.launcher.start(self._sweep(self.spec), decision.start)
            await self.launcher.stop(decision.stop)
        finally:
            await self._announce(list(events_between(before, decision.status)), seen.now)
        self.workloads.forget(self.status)
        if decision.start or decision.stop:
            self.woken.set()
        if any(attempt.stage is Stage.WAITING for attempt in seen.attempts):
            return POLL_SECONDS
        return (
            REFRESH_SECONDS
            if seen.attempts or self.status.phase in (Phase.PREPARING, Phase.RUNNING)
            else None
        )

    async def _refresh(self) -> None:
        known, selector = set(self.workloads.versions), f"{names.UID_LABEL}={self.metadata.uid}"
        self.refreshed_at = time.monotonic()
        self.launcher.refusals.clear()
        body = await self.cluster.find(PLURAL, self.namespace, self.metadata.name)
        if body is None or body["metadata"]["uid"] != self.metadata.uid:
            self.body, self.deleting = None, True
            return
        if version_of(body) > self.version:
            self.version, self.body = version_of(body), body
        # Jobs first: one that has ended is then never seen without the pod that says how.
        for plural in "jobs", "pods":
            for item in await self.cluster.select(plural, self.namespace, labelSelector=selector):
                self.workloads.see(plural, item)
                self.context.health.expect(plural, version_of(item))
                known.discard(item["metadata"]["uid"])
        for uid in known:
            self.workloads.remove(uid)

    def _parse(self) -> None:
        if (body := self.body) is None:
            return
        self.status = Status.model_validate(body.get("status", {}))
        self.metadata = Metadata.model_validate(body["metadata"])
        self.deleting = "deletionTimestamp" in body["metadata"]
        try:
            self.spec = Spec.model_validate(body["spec"])
        except ValidationError as error:
            self.spec = Halt(Reason.INVALID_SPEC, Reason.INVALID_SPEC.explain(explain(error, "spec")))
        self.body = None
        self.launcher.refusals.clear()

    def _sweep(self, spec: Spec) -> ScalingSweep:
        return ScalingSweep.model_construct(
            api_version=API_VERSION, kind=KIND, metadata=self.metadata, spec=spec, status=self.status
        )

    async def _observe(self) -> Observations:
        now = datetime.now(UTC).replace(microsecond=0)
        placement = placement_of(self._sweep(self.spec)) if isinstance(self.spec, Spec) else ""
        if time.monotonic() - self.polled_at >= POLL_SECONDS:
            self.polled_at = time.monotonic()
            self.launcher.refusals.clear()
            await self.launcher.find_obstacles(self.workloads.attempts(self.status, placement, now), now)
        if self.workloads.ended_unexplained():
            await self._refresh()
        attempts = self.launcher.refusals | self.workloads.attempts(self.status, placement, now)
        return Observations(
            now, tuple(attempts.values()), self.context.defaults.image, self.metadata.generation
        )

    async def _decide(self, seen: Observations) -> Decision:
        if not isinstance(self.spec, Spec):
            return Decision(with_conditions(self.status, Phase.FAILED, self.spec, seen))
        runs = self.status.runs
        busy = (
            not runs
            or any(each.live for each in seen.attempts)
            or any(run.state is State.PENDING for run in runs)
        )
        executor = None if busy else self.context.fitting
        return await asyncio.get_running_loop().run_in_executor(
            executor, decide, self.spec, self.status, seen
        )

    async def _keep(self, run: str, result: Result) -> None:
        try:
            await self.cluster.ensure(
                "configmaps", self.namespace, config_map_for(self.metadata, run, result)
            )
        except Refused as refusal:
            if refusal.code != 403:
                raise
            # A quota on ConfigMaps costs the run's curve. The status still gets its loss.
            event = SweepEvent("ResultNotKept", f"{run}: {refusal}", warning=True)
            await self._announce([event], datetime.now(UTC))

    async def _store(self, status: Status, version: int) -> None:
        """Fails if anyone has changed the sweep since that version."""
        metadata = {"name": self.metadata.name, "resourceVersion": str(version)}
        body = {"apiVersion": API_VERSION, "kind": KIND, "metadata": metadata, "status": status.to_dict()}
        path = f"{self.metadata.name}/status"
        stored = await self.cluster.call("PUT", PLURAL, self.namespace, path, body, metadata_only=True)
        self.status = status
        if version_of(stored) >= self.version:
            self.version, self.body = version_of(stored), None

    async def _announce(self, events: list[SweepEvent], now: datetime) -> None:
        for event in events:
            log.info("%s/%s: %s", self.namespace, self.metadata.name, event.message)
        writes = (
            self.cluster.ensure("events", self.namespace, event_for(self.metadata, each, now))
            for each in events
        )
        await asyncio.gather(
            *writes, return_exceptions=True
        )  # the status says it all, so a lost Event is no loss
