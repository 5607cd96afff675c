"""Tables of runs as people have them, and saved fits."""

from scalingsweep.tables.columns import describe_columns
from scalingsweep.tables.fits import read_fit, saved_fit
from scalingsweep.tables.options import TableOptions
from scalingsweep.tables.runs import TableRuns, read_table, read_targets

__all__ = [
    "TableOptions",
    "TableRuns",
    "describe_columns",
    "read_fit",
    "read_table",
    "read_targets",
    "saved_fit",
]
