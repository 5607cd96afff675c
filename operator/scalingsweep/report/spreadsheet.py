"""The runs that the fit was given, as a CSV from which `fit` gets the same laws."""

import csv
import io
from collections import defaultdict
from collections.abc import Sequence

from scalingsweep.laws.answer import Analysis
from scalingsweep.laws.measurement import ACCURACY, EXACT_MATCH, METRICS, Measurement

_ALWAYS = ("params", "tokens", "loss")


def runs_csv(analysis: Analysis) -> str:
    """It has no column of remarks: `fit` would take one for a setting, and not average seeds across it."""
    runs, loss_unit = [run for run in analysis.measurements if run.is_eligible], analysis.laws.loss_unit
    numbers: dict[str, Sequence[float | None]] = {
        "params": [run.params for run in runs],
        "tokens": [run.tokens for run in runs],
        "loss": [run.loss for run in runs],
        "flops": [run.isoflop_budget for run in runs],
        "unique_tokens": [run.unique_tokens for run in runs],
        "seed": [run.seed for run in runs],
        **{metric: [run.metrics.get(metric) for run in runs] for metric in METRICS},
    }
    columns = {key: list(map(_number, values)) for key, values in numbers.items()}
    columns["setting"] = _settings(runs)
    if analysis.is_sweep:
        columns["name"] = [_text(run.place) for run in runs]
    columns = {key: cells for key, cells in columns.items() if key in _ALWAYS or any(cells)}
    # `fit` takes a plain loss for nats, and an accuracy with no exact match beside it for a benchmark's.
    renamed = {"loss": f"loss ({loss_unit})"} if loss_unit else {}
    renamed |= {} if EXACT_MATCH in columns else {ACCURACY: "token_accuracy"}
    text = io.StringIO()
    csv.writer(text).writerows(
        [[renamed.get(key, key) for key in columns], *zip(*columns.values(), strict=True)]
    )
    return text.getvalue()


def _number(value: float | None) -> str:
    return "" if value is None else repr(value).removesuffix(".0")


def _text(text: str) -> str:
    """A spreadsheet takes a cell for a formula or a number unless it starts with a letter or a quote."""
    line = " ".join(text.split())
    return line if not line or line[0].isalpha() else f"'{line}"


def _settings(runs: Sequence[Measurement]) -> list[str]:
    """Numbers the settings of each size and length, so that values recur, as `fit` expects of a setting."""
    seen: dict[tuple[float, float], dict[str, int]] = defaultdict(dict)
    numbers = []
    for run in runs:
        settings = seen[run.params, run.tokens]
        numbers.append(settings.setdefault(run.setting, len(settings) + 1))
    return [str(number) for number in numbers] if max(numbers, default=1) > 1 else []
