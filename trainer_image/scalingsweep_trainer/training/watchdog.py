"""Ends a process that has hung, with every thread's stack and exit code 1.

Whatever can take long calls `feed` after each piece: a step, a weight that is drawn, saved or loaded.
"""

import faulthandler
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

HANG_SECONDS = 1800.0

_fed_at = math.inf  # while nothing is watched


@contextmanager
def watching() -> Iterator[None]:
    global _fed_at
    _fed_at = -math.inf
    feed()
    try:
        yield
    finally:
        _fed_at = math.inf
        faulthandler.cancel_dump_traceback_later()


def feed() -> None:
    global _fed_at
    # Arming starts a thread, which is too dear for every step.
    if time.monotonic() - _fed_at > HANG_SECONDS / 100:
        _fed_at = time.monotonic()
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True, file=2)
