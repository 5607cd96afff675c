"""What a report is about: runs, laws and forecasts, in one shape for a sweep and for a table."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from scalingsweep.api.contract import CurvePoint, Result
from scalingsweep.api.laws import Forecast, Laws
from scalingsweep.api.row import RunRow
from scalingsweep.api.status import Status
from scalingsweep.api.sweep import ScalingSweep
from scalingsweep.api.task import State
from scalingsweep.laws.runs import Point
from scalingsweep.laws.sample import Sample
from scalingsweep.laws.surface import Surface
from scalingsweep.planning.answer import LeftOut, points
from scalingsweep.planning.sizing import Sizer
from scalingsweep.sources import Question, analyse_table, answer_sweep
from scalingsweep.tables import TableRuns, describe_columns

EXAMPLE_REACH = 10  # of the forecast in a report for which nobody named a budget


@dataclass(frozen=True)
class Run:
    point: Point
    """Its loss is NaN if it has none."""
    name: str = ""
    state: State = State.SUCCEEDED
    left_out: LeftOut | None = None
    note: str = ""
    curve: tuple[CurvePoint, ...] = ()

    @property
    def flops(self) -> float:
        return 6 * self.point.params * self.point.tokens

    @property
    def offered(self) -> bool:
        """Whether the fit was given it. The fit itself leaves out those that diverged."""
        return self.left_out in (None, LeftOut.DIVERGED)

    @property
    def verifies(self) -> bool:
        return self.left_out is LeftOut.VERIFIES


@dataclass(frozen=True)
class Findings:
    name: str
    runs: tuple[Run, ...]
    question: Question
    laws: Laws
    forecasts: tuple[Forecast, ...]
    gaps: tuple[str, ...]
    notes: tuple[str, ...]
    status: Status = field(default_factory=Status)
    """Empty for a table."""
    is_sweep: bool = False
    hardware: str = ""
    """What the forecasts' hours assume."""

    @property
    def recommendation(self) -> Forecast | None:
        return max(self.forecasts, key=lambda forecast: forecast.flops, default=None)

    @property
    def loss_unit(self) -> str:
        return self.laws.loss_unit or "nats a token"

    @cached_property
    def fitted(self) -> list[Point]:
        return [run.point for run in self.runs if run.left_out is None]

    @cached_property
    def sample(self) -> Sample:
        return Sample.of(self.fitted)

    @cached_property
    def surface(self) -> Surface | None:
        return Surface.of_forecast(self.laws.forecast, self.laws.repetition) if self.laws.forecast else None

    @cached_property
    def frontier(self) -> list[Forecast]:
        """The best run at each budget, from the smallest run to the furthest forecast."""
        if not self.forecasts:
            return []
        marks = [self.sample.flops.min(), self.sample.flops.max(), *(each.flops for each in self.forecasts)]
        marks += [self.status.verification.flops] if self.status.verification else []
        budgets = np.union1d(np.geomspace(min(marks), max(marks), 40), marks).tolist()
        return list(replace(self.question, flops=budgets, inference_tokens=None).forecasts(self.laws))


def of_table(name: str, table: TableRuns, question: Question) -> Findings:
    answer = analyse_table(table, question)
    diverged = set(answer.diverged)
    runs = tuple(
        Run(point, state=State.DIVERGED, left_out=LeftOut.DIVERGED) if point in diverged else Run(point)
        for point in table.points
    )
    notes = (*describe_columns(table.columns), *answer.notes)
    return _with_example(Findings(name, runs, question, answer.laws, answer.forecasts, answer.gaps, notes))


def of_sweep(sweep: ScalingSweep, results: Mapping[str, Result], asked: Question) -> Findings:
    status, answer = sweep.status, answer_sweep(sweep, asked)
    corpus = Sizer.of_sweep(sweep.spec, status).unique_tokens
    runs = tuple(
        _run_of(row, results.get(row.name), corpus, answer.left_out.get(row.name)) for row in status.runs
    )
    question = asked.within(sweep.spec)
    return _with_example(
        Findings(
            sweep.metadata.name,
            runs,
            question,
            answer.laws,
            answer.forecasts,
            answer.gaps,
            answer.notes,
            status,
            is_sweep=True,
        )
    )


def _run_of(row: RunRow, result: Result | None, unique_tokens: float | None, left_out: LeftOut | None) -> Run:
    (point,) = points(
        (row.model_copy(update={"loss": row.loss or math.nan, "verifies": None}),), unique_tokens
    )
    trouble = row.reason and row.state is not State.DIVERGED and f"{row.reason}: {row.message or ''}"
    unfitted = left_out is LeftOut.PLATEAU and f"left out of the fit, as {left_out}"
    note = "; ".join(text for text in (unfitted, row.why, row.flag, trouble) if text)
    state = State.DIVERGED if left_out is LeftOut.DIVERGED else row.state
    return Run(point, row.name, state, left_out, note, (result and result.curve) or ())


def _with_example(findings: Findings) -> Findings:
    laws, question = findings.laws, findings.question
    if question.flops or laws.forecast is None:
        return findings
    example = replace(question, flops=[float(f"{EXAMPLE_REACH * laws.forecast.flops:.0e}")])
    return replace(findings, forecasts=example.forecasts(laws))
