"""Whether the operator is making progress. A process that answers may still be stuck, or its watch dead."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

STUCK_SECONDS = 600
SILENT_SECONDS = 180  # well past the time-outs that renew a silent watch


class Health:
    def __init__(self) -> None:
        self.busy_since: dict[object, float] = {}
        self.latest: dict[str, int] = defaultdict(int)
        self.awaited: dict[str, tuple[int, float]] = {}

    @contextmanager
    def working(self) -> Iterator[None]:
        work = object()
        self.busy_since[work] = time.monotonic()
        try:
            yield
        finally:
            del self.busy_since[work]

    def expect(self, plural: str, version: int) -> None:
        """A list has shown this resource version, so the watch must come to it too."""
        if version > self.latest[plural]:
            self.awaited.setdefault(plural, (version, time.monotonic()))

    def delivered(self, plural: str, version: int) -> None:
        self.latest[plural] = max(self.latest[plural], version)
        if plural in self.awaited and version >= self.awaited[plural][0]:
            del self.awaited[plural]

    def problem(self, now: float) -> str | None:
        if any(now - since > STUCK_SECONDS for since in self.busy_since.values()):
            return f"a reconcile has taken more than {STUCK_SECONDS} s"
        silent = (plural for plural, (_, since) in self.awaited.items() if now - since > SILENT_SECONDS)
        return next((f"the watch on {plural} delivers nothing" for plural in silent), None)
