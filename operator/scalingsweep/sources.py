"""From a table or a sweep to its analysis: the one way in for `fit`, `report` and Python."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from scalingsweep.api.base import UserError
from scalingsweep.laws.answer import Analysis, Question
from scalingsweep.laws.surface import Surface
from scalingsweep.tables import TableOptions, TableRuns, read_table
from scalingsweep.tables.formats import read_bounded
from scalingsweep.tables.rows import naming

# NumPy and the types of a sweep load only when they are needed, so that each command starts at once.
if TYPE_CHECKING:
    from scalingsweep.api.sweep import ScalingSweep


def analyse_source(
    source: object, question: Question, options: TableOptions, fresh_law: Surface | None = None
) -> Analysis:
    """`source` is the path of a table, a saved sweep or a folder of `run`, or else runs in memory."""
    sweep = read_sweep(source) if isinstance(source, Path) else None
    if sweep is None:
        return analyse_table(read_table(source, options), question, fresh_law)
    if options != TableOptions() or fresh_law:
        raise only_for_tables(source)
    from scalingsweep.planning.answer import analyse_sweep

    analysis, phase = analyse_sweep(sweep.spec, sweep.status, question), sweep.status.phase
    if phase == "Succeeded":
        return analysis
    return replace(analysis, notes=(f"Provisional: the sweep's phase is {phase}.", *analysis.notes))


def analyse_table(table: TableRuns, question: Question, fresh_law: Surface | None = None) -> Analysis:
    from scalingsweep.laws.analysis import analyse
    from scalingsweep.laws.screening import describe_left_out

    analysis = analyse(table.screened, question, fresh_law=fresh_law, loss_unit=table.loss_unit)
    notes = (*table.notes, *describe_left_out(analysis.left_out), *analysis.notes)
    return replace(analysis, notes=notes, columns=table.columns)


def read_sweep(path: Path) -> "ScalingSweep | None":
    """From a folder of `run` or a saved resource. None for a table."""
    if path.is_dir():
        from scalingsweep.local.folder import SWEEP_FILE, SweepFolder

        if sweep := SweepFolder(path).read_sweep():
            return sweep
        raise UserError(f"{path} has no {SWEEP_FILE}, so it is no folder of `scalingsweep run`")
    if path.suffix.lower() not in (".yaml", ".yml", ".json"):
        return None
    from scalingsweep.api.manifest import read_manifest
    from scalingsweep.api.sweep import KIND

    with naming(path):
        if path.suffix.lower() == ".json" and f'"{KIND}"'.encode() not in read_bounded(path):
            return None
    sweep = read_manifest(path)
    if "status" not in sweep.model_fields_set:
        raise UserError(f"{path} has no status: give the folder of `scalingsweep run`, or a saved sweep")
    return sweep


def only_for_tables(source: object) -> UserError:
    return UserError(
        f"{source} is a sweep, which has no columns or rows to choose. "
        "To choose among its runs, fit the runs.csv that `report --figures` writes"
    )
