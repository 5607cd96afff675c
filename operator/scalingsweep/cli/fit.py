"""`scalingsweep fit`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic.alias_generators import to_camel

from scalingsweep.api.base import UserError
from scalingsweep.api.laws import FORECAST_VERSION, Laws, Prediction
from scalingsweep.cli import plan_options as options
from scalingsweep.cli import table_options as table
from scalingsweep.cli.answer import say, show_answer, show_gaps, show_predictions
from scalingsweep.cli.output import Format, OutputOption, print_json
from scalingsweep.cli.plan_options import Cluster, number_option
from scalingsweep.laws.prediction import predict as predict_run
from scalingsweep.laws.published import PUBLISHED
from scalingsweep.sources import Question, analyse_source
from scalingsweep.tables import Target, describe_columns, read_targets


def fit(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="TABLE", help="A table of params, tokens and loss, a folder of `run`, or a saved sweep."
        ),
    ],
    flops: Annotated[
        list[float] | None, number_option("A budget to forecast; repeatable.", highest=1e40)
    ] = None,
    predict: Annotated[Path | None, typer.Option(help="A table of params and tokens to predict.")] = None,
    unique_tokens: options.UniqueTokens = None,
    max_epochs: options.SweepsMaxEpochs = None,
    inference_tokens: options.InferenceTokens = None,
    gpus: options.Gpus = None,
    gpu_flops: options.GpuFlops = None,
    mfu: options.Mfu = None,
    gpu_hour_price: options.GpuHourPrice = None,
    fresh_law: Annotated[
        str | None, typer.Option(metavar="NAME", help="A published law to measure repeated runs against.")
    ] = None,
    where: table.Where = None,
    unit: table.Units = None,
    ignore_column: table.IgnoredColumns = None,
    checkpoints: table.CheckpointChoice = None,
    params_column: table.ColumnName = None,
    tokens_column: table.ColumnName = None,
    flops_column: table.ColumnName = None,
    loss_column: table.ColumnName = None,
    unique_tokens_column: table.ColumnName = None,
    output: OutputOption = Format.table,
) -> None:
    """Fit scaling laws to a table of runs, or to a sweep's."""
    if fresh_law and fresh_law not in PUBLISHED:
        raise UserError(f"--fresh-law takes {', '.join(PUBLISHED)}")
    reading = table.table_options(
        where,
        unit,
        ignore_column,
        checkpoints,
        params=params_column,
        tokens=tokens_column,
        flops=flops_column,
        loss=loss_column,
        unique_tokens=unique_tokens_column,
    )
    targets = read_targets(predict, reading) if predict else []
    targets = [target._replace(unique_tokens=target.unique_tokens or unique_tokens) for target in targets]
    question = Question(flops or (), unique_tokens, max_epochs, inference_tokens)
    analysis = analyse_source(source, question, reading, PUBLISHED[fresh_law] if fresh_law else None)
    forecasts, notes = list(analysis.forecasts), list(analysis.notes)
    if forecasts and (cluster := Cluster.from_options(gpus, gpu_flops, mfu, gpu_hour_price)):
        forecasts = [cluster.cost(forecast) for forecast in forecasts]
        notes.append(str(cluster))
    predictions, problems = _predict_all(analysis.laws, targets)
    gaps = [*analysis.gaps, *problems]

    if output is Format.json:
        rows: list[dict[str, Any]] = [
            {"params": target.params, "tokens": target.tokens, **(expected.to_dict() if expected else {})}
            for target, expected in zip(targets, predictions, strict=True)
        ]
        print_json(
            {
                "version": FORECAST_VERSION,
                "columns": {to_camel(role): name for role, name in analysis.columns.items()},
                "laws": analysis.laws.to_dict(),
                "forecasts": [forecast.to_dict() for forecast in forecasts],
                "predictions": rows,
                "gaps": gaps,
                "notes": notes,
                "diverged": [{"params": run.params, "tokens": run.tokens} for run in analysis.diverged],
                "leftOut": [{"place": row.place, "why": row.why} for row in analysis.left_out],
            }
        )
        return
    count = len(analysis.runs)
    say(f"Read {count:,} run{'s' * (count != 1)}.", *describe_columns(analysis.columns), *notes)
    show_answer(analysis.laws, forecasts)
    show_predictions(targets, predictions)
    show_gaps(gaps)
    if not (gaps or forecasts or predict):
        say("", "Add --flops BUDGET for the best run of that budget.")


def _predict_all(laws: Laws, targets: list[Target]) -> tuple[list[Prediction | None], list[str]]:
    predictions: list[Prediction | None] = []
    problems = []
    for target in targets:
        try:
            predictions.append(predict_run(laws, *target))
        except UserError as error:
            predictions.append(None)
            problems.append(error)
    return predictions, [
        f"No prediction for {len(problems)} of the targets: {first}." for first in problems[:1]
    ]
