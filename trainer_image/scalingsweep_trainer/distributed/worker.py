"""One of the processes that torchrun starts. Its arguments are the mailbox and the launcher's pid."""

import os
import sys
import time
from datetime import timedelta
from pathlib import Path
from threading import Event, Thread

from scalingsweep_trainer.distributed.mailbox import Mailbox
from scalingsweep_trainer.exits import describe
from scalingsweep_trainer.training.watchdog import HANG_SECONDS


def work(mailbox: Mailbox, stop: Event) -> None:
    # These take seconds, in which the launcher must already know that its worker has started.
    from torch import distributed

    from scalingsweep_trainer.distributed.world import World
    from scalingsweep_trainer.hardware.devices import claim_device
    from scalingsweep_trainer.main import read_run
    from scalingsweep_trainer.training.loop import train

    run, local_rank = read_run(), int(os.environ["LOCAL_RANK"])
    device = claim_device(run.gpus, local_rank)
    backend = "cpu:gloo,cuda:nccl" if run.gpus else "gloo"
    distributed.init_process_group(backend, timeout=timedelta(seconds=HANG_SECONDS))
    world = World(device, distributed.get_rank(), distributed.get_world_size())
    outcome = train(run, world, stop)
    # No node may end before the leader has stored the checkpoint or the result.
    world.barrier()
    if local_rank == 0:
        mailbox.post_outcome(outcome)
    distributed.destroy_process_group()


def _follow(mailbox: Mailbox, launcher: int, stop: Event) -> None:
    """Passes the launcher's stop on, and leaves no orphan if the launcher is killed."""
    while os.getppid() == launcher:
        if mailbox.stop.exists():
            stop.set()
        time.sleep(0.1)
    os._exit(1)


def main() -> None:
    mailbox, launcher, stop = Mailbox(Path(sys.argv[1])), int(sys.argv[2]), Event()
    mailbox.started.touch()
    Thread(target=_follow, args=(mailbox, launcher, stop), daemon=True).start()
    try:
        work(mailbox, stop)
    except Exception as error:
        mailbox.post_failure(describe(error))
        # An orderly exit would wait for peers that are stuck in a collective.
        os._exit(1)
    # gloo's threads can abort a Python that is shutting down. The other nodes would then wait for minutes.
    sys.stdout.flush()
    os._exit(0)


if __name__ == "__main__":
    main()
