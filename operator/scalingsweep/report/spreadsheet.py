"""The runs that the fit was given, as a CSV from which `fit` gets the same laws."""

import csv
import io
from collections import defaultdict
from collections.abc import Sequence

from scalingsweep.report.findings import Run

NUMBERS = ("params", "tokens", "loss", "flops", "unique_tokens", "seed", "accuracy", "exact_match")


def runs_csv(runs: Sequence[Run], loss_unit: str | None = None) -> str:
    """It has no column of remarks: `fit` would take one for a setting, and not average seeds across it."""
    runs = [run for run in runs if run.offered]
    columns = {key: [_number(getattr(run.point, key)) for run in runs] for key in NUMBERS}
    columns |= {"setting": _settings(runs), "name": [_text(run.name) for run in runs]}
    columns = {key: cells for key, cells in columns.items() if key in NUMBERS[:3] or any(cells)}
    # `fit` takes a plain loss for nats, and an accuracy with no exact match beside it for a benchmark's.
    renamed = {"loss": f"loss ({loss_unit})"} if loss_unit else {}
    renamed |= {} if "exact_match" in columns else {"accuracy": "token_accuracy"}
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


def _settings(runs: Sequence[Run]) -> list[str]:
    """Numbers the settings of each size and length, so that values recur, as `fit` expects of a setting."""
    seen: dict[tuple[float, float], dict[str, int]] = defaultdict(dict)
    numbers = []
    for run in runs:
        settings = seen[run.point.params, run.point.tokens]
        numbers.append(settings.setdefault(run.point.setting, len(settings) + 1))
    return [str(number) for number in numbers] if max(numbers, default=1) > 1 else []
