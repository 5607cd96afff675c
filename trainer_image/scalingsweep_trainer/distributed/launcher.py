"""Starts this node's workers under torchrun, and answers for them.

torchrun treats a signal, or any exit code but 0, as a reason to kill every worker. So the launcher keeps
the signals to itself and talks to the workers through a `Mailbox`, and a worker that was stopped exits 0.
"""

import logging
import os
import sys
import tempfile
from concurrent.futures import Future
from pathlib import Path
from threading import Event, Thread

from torch.distributed import run as torchrun
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

from scalingsweep.api.base import UserError
from scalingsweep.api.contract import Progress, Result, Run
from scalingsweep_trainer.distributed.mailbox import Mailbox
from scalingsweep_trainer.exits import WorkerError
from scalingsweep_trainer.training import checkpoint


def launch(run: Run, stop: Event) -> Result | Progress:
    if run.nodes > 1 and "PET_MASTER_ADDR" not in os.environ:
        raise UserError(f"a run on {run.nodes} nodes needs $PET_MASTER_ADDR and $PET_NODE_RANK on each")
    logging.getLogger("torch.distributed.elastic").setLevel(logging.CRITICAL)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        mailbox = Mailbox(Path(folder))
        ended: Future[None] = Future()
        # Off the main thread, torchrun installs no signal handlers.
        agent = Thread(target=_run_agent, args=(_arguments(run, mailbox), ended), daemon=True)
        agent.start()
        while agent.is_alive():
            if stop.is_set():
                mailbox.stop.touch()
                if not mailbox.started.exists():
                    # Nothing has been trained, and the other nodes may never come.
                    return Progress(tokens_done=checkpoint.stored_tokens(run))
            agent.join(0.1)
        if failure := mailbox.first_failure():
            raise WorkerError(failure)
        if outcome := mailbox.outcome():
            return outcome
        error = ended.exception()
        if isinstance(error, ChildFailedError):
            rank, death = error.get_first_failure()
            hint = ", which usually means that it ran out of memory" if death.exitcode == -9 else ""
            how = death.signal_name() if death.exitcode < 0 else f"exit code {death.exitcode}"
            raise UserError(f"worker {rank} ended with {how}{hint}")
        raise UserError(f"torchrun could not start the workers: {error}")


def _arguments(run: Run, mailbox: Mailbox) -> list[str]:
    """torchrun reads the node's rank and the master's address from the PET_ variables."""
    alone = ["--standalone", "--local-addr=127.0.0.1"] if "PET_MASTER_ADDR" not in os.environ else []
    size = [f"--nnodes={run.nodes}", f"--nproc-per-node={max(run.gpus, 1)}"]
    worker = [
        sys.executable,
        "-m",
        f"{__package__}.worker",
        str(mailbox.folder),
        str(os.getpid()),
    ]
    return [*alone, *size, f"--log-dir={mailbox.folder / 'logs'}", "--no-python", *worker]


def _run_agent(arguments: list[str], ended: Future[None]) -> None:
    try:
        torchrun.run(torchrun.parse_args(arguments))  # type: ignore[no-untyped-call]
    except Exception as error:
        ended.set_exception(error)
    else:
        ended.set_result(None)
