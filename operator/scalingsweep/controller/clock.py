"""The operator's two clocks."""

import asyncio
from datetime import UTC, datetime


def monotonic() -> float:
    """The event loop's seconds, so that whatever is timed agrees with its sleeps and time-outs."""
    return asyncio.get_running_loop().time()


def utc_now() -> datetime:
    """To the second, as Kubernetes writes times."""
    return datetime.now(UTC).replace(microsecond=0)
