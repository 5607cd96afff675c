"""A real sweep under `scalingsweep run`. It passes if no run went wrong and its verification run ended."""

import argparse
import subprocess
import sys
import time
from pathlib import Path

from scalingsweep.api.task import State
from scalingsweep.local.folder import SweepFolder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    began = time.monotonic()
    command = [sys.executable, "-m", "scalingsweep", "run", options.manifest, "--out", options.out]
    if code := subprocess.call(command):
        sys.exit(code)
    seconds, folder = time.monotonic() - began, SweepFolder(options.out)
    sweep = folder.read_sweep()
    training = sum(result.seconds for result in folder.read_results(sweep).values())
    print(f"{len(sweep.status.runs)} runs in {seconds:.0f} s, of which {training:.0f} s were training")
    if troubled := [run.name for run in sweep.status.runs if run.state != State.SUCCEEDED or run.failures]:
        sys.exit(f"failed or diverged: {', '.join(troubled)}")
    if not sweep.status.verification:
        sys.exit("the sweep made no verification run")


if __name__ == "__main__":
    main()
