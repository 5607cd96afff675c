"""A table's runs, for the benchmarks that fit only some of them."""

from dataclasses import replace
from pathlib import Path

from scalingsweep.laws.measurement import NO_PROVENANCE, Measurement
from scalingsweep.tables import read_table


def read_unscreened(path: Path | str) -> list[Measurement]:
    """Whether a run diverged is judged by the runs beside it, so each subset is screened afresh."""
    return [replace(run, provenance=NO_PROVENANCE, left_out=None) for run in read_table(path).runs]
