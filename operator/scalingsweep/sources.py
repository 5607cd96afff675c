"""From a table or a sweep to its analysis: the one way in for `fit`, `report` and Python."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from scalingsweep.api.base import UserError
from scalingsweep.api.laws import Forecast, Laws
from scalingsweep.laws.plans import forecast_budget
from scalingsweep.laws.runs import Omitted
from scalingsweep.laws.surface import Surface
from scalingsweep.tables import TableOptions, TableRuns, read_table
from scalingsweep.tables.formats import read_bounded
from scalingsweep.tables.rows import naming

# NumPy and the types of a sweep load only when they are needed, so that each command starts at once.
if TYPE_CHECKING:
    from scalingsweep.api.spec import Spec
    from scalingsweep.api.sweep import ScalingSweep
    from scalingsweep.laws.analysis import Analysis
    from scalingsweep.planning.answer import SweepAnalysis

USUAL_EPOCHS = 4


@dataclass(frozen=True)
class Question:
    """The run to come. What is left out is as in the sweep's spec."""

    flops: Sequence[float] = ()
    unique_tokens: float | None = None
    max_epochs: float | None = None
    inference_tokens: float | None = None

    def within(self, spec: "Spec") -> "Question":
        return Question(
            self.flops or spec.forecast.flops,
            self.unique_tokens or spec.forecast_unique_tokens,
            self.max_epochs or spec.data.max_epochs,
            spec.forecast.inference_tokens if self.inference_tokens is None else self.inference_tokens,
        )

    def forecasts(self, laws: Laws) -> tuple[Forecast, ...]:
        return tuple(
            forecast_budget(
                budget,
                laws,
                unique_tokens=self.unique_tokens,
                max_epochs=self.max_epochs or USUAL_EPOCHS,
                inference_tokens=self.inference_tokens,
            )
            for budget in (self.flops if laws.sizes_runs else ())
        )


def analyse_source(
    source: object, question: Question, options: TableOptions, fresh_law: Surface | None = None
) -> "Analysis":
    """`source` is the path of a table, a saved sweep or a folder of `run`, or else runs in memory."""
    from scalingsweep.laws.analysis import Analysis

    sweep = read_sweep(source) if isinstance(source, Path) else None
    if sweep is None:
        return analyse_table(read_table(source, options), question, fresh_law)
    if options != TableOptions() or fresh_law:
        raise only_for_tables(source)
    answer = answer_sweep(sweep, question)
    phase = sweep.status.phase
    provisional = [] if phase == "Succeeded" else [f"Provisional: the sweep's phase is {phase}."]
    return Analysis(
        answer.laws,
        answer.forecasts,
        answer.gaps,
        (*provisional, *answer.notes),
        left_out=tuple(Omitted(name, str(why)) for name, why in answer.left_out.items()),
        runs=tuple(answer.fitted.values()),
    )


def analyse_table(table: TableRuns, question: Question, fresh_law: Surface | None = None) -> "Analysis":
    from scalingsweep.laws.analysis import analyse
    from scalingsweep.laws.screening import describe_left_out

    analysis = analyse(table.points, fresh_law=fresh_law, loss_unit=table.loss_unit)
    return replace(
        analysis,
        forecasts=question.forecasts(analysis.laws),
        notes=(*table.notes, *describe_left_out(table.left_out), *analysis.notes),
        left_out=tuple(table.left_out),
        columns=table.columns,
    )


def answer_sweep(sweep: "ScalingSweep", asked: Question) -> "SweepAnalysis":
    """By the laws in its status, unless runs have finished since they were fitted."""
    from scalingsweep.planning.answer import analyse_sweep, is_designed

    spec, status, question = sweep.spec, sweep.status, asked.within(sweep.spec)
    targets = {"flops": tuple(question.flops), "unique_tokens": question.unique_tokens}
    answer = analyse_sweep(
        spec.model_copy(update={"forecast": spec.forecast.model_copy(update=targets)}), status
    )
    if status.laws and is_designed(status, spec):
        answer = replace(answer, laws=status.laws, gaps=status.gaps)
    return replace(answer, forecasts=question.forecasts(answer.laws))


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
