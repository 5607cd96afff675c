"""Lets one replica act at a time, by a Lease. The others watch and wait.

The client library's own election fails on creating a Lease, and ends when a connection is lost.
"""

import asyncio
import logging
import socket
import uuid
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from scalingsweep.controller.client import TRANSIENT, Client, Conflict, Object
from scalingsweep.controller.clock import monotonic

LEASE_SECONDS = 15
RETRY_SECONDS = 2
CALL_SECONDS = 4
STEP_DOWN_SECONDS = 8  # with one more retry and call, still before another replica may take over

log = logging.getLogger(__name__)


class Election:
    def __init__(self, client: Client, namespace: str, name: str) -> None:
        self.client, self.namespace, self.name = client, namespace, name
        self.identity = f"{socket.gethostname()}-{uuid.uuid4().hex[:8]}"
        # Only this process's clock times the Lease, so clocks need not agree.
        self.seen: tuple[str, float] = ("", 0)

    async def campaign(self, leading: asyncio.Event, step_down: Callable[[], None]) -> None:
        """Keeps `leading` set while this process holds the Lease, and calls `step_down` if it loses it."""
        renewed = -float(LEASE_SECONDS)
        try:
            while True:
                began = monotonic()
                try:
                    async with asyncio.timeout(CALL_SECONDS):
                        holds = await self._try_to_hold()
                    renewed = began
                except TRANSIENT as error:
                    if not isinstance(error, Conflict):
                        log.warning("can't reach the Lease: %r", error)
                    holds = leading.is_set() and monotonic() - renewed < STEP_DOWN_SECONDS
                if holds != leading.is_set():
                    log.info("%s %s", self.identity, "leads" if holds else "no longer leads")
                    if holds:
                        leading.set()
                    else:
                        leading.clear()
                        step_down()
                await asyncio.sleep(RETRY_SECONDS)
        finally:
            if leading.is_set():  # hand over at once, not when the Lease runs out
                leading.clear()
                with suppress(*TRANSIENT):
                    await asyncio.wait_for(self._try_to_hold(release=True), CALL_SECONDS)

    async def _try_to_hold(self, release: bool = False) -> bool:
        spec: Object = {
            "holderIdentity": None if release else self.identity,
            "leaseDurationSeconds": LEASE_SECONDS,
            "renewTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        }
        lease = await self.client.find("leases", self.namespace, self.name)
        if lease is None:
            await self.client.call(
                "POST", "leases", self.namespace, body={"metadata": {"name": self.name}, "spec": spec}
            )
            return True
        if (version := lease["metadata"]["resourceVersion"]) != self.seen[0]:
            self.seen = version, monotonic()
        holder = lease["spec"].get("holderIdentity")
        if holder and holder != self.identity and monotonic() - self.seen[1] < LEASE_SECONDS:
            return False
        await self.client.call("PUT", "leases", self.namespace, self.name, lease | {"spec": spec})
        return True
