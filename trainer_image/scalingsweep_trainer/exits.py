"""The ways in which a trainer ends early: asked to stop, or failed."""

import errno
import signal
import traceback
from threading import Event

from scalingsweep.api.base import UserError
from scalingsweep.api.contract import MEMORY_VARIABLE

STOP_SIGNALS = signal.SIGTERM, signal.SIGINT


def stop_on_signals() -> Event:
    stop = Event()
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: stop.set())
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    return stop


class WorkerError(Exception):
    """A failure that a worker has already put into words."""


def describe(error: Exception) -> str:
    """The last words of a failed run: one line if the user can put it right, else a traceback."""
    text = " ".join(str(error).split())
    if isinstance(error, WorkerError):
        return str(error)
    if isinstance(error, MemoryError) or "out of memory" in text or "can't allocate memory" in text:
        return f"error: out of memory: add memory or GPUs, or lower ${MEMORY_VARIABLE} ({text[:200]})"
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"error: the disk is full: free or add space, and the run resumes from its checkpoint ({text})"
    if isinstance(error, UserError | OSError):
        return f"error: {text}"
    return "".join(traceback.format_exception(error)).rstrip()
