"""Laws as `fit -o json`, `run -o json` or `kubectl get -o json` saved them."""

import json
from pathlib import Path

from pydantic import ValidationError

from scalingsweep.api.base import UserError, explain
from scalingsweep.api.laws import FORECAST_VERSION, Laws
from scalingsweep.tables.formats import read_bounded
from scalingsweep.tables.rows import naming


def read_fit(path: Path | str) -> tuple[Laws, tuple[str, ...]]:
    """The laws, and the gaps that were found with them."""
    with naming(path):
        try:
            document = json.loads(read_bounded(Path(path)))
        except (ValueError, RecursionError) as error:
            raise UserError(f"it is not JSON ({error}); save a fit with `fit TABLE -o json`") from None
        match document:
            case ({"laws": dict(laws)} as answer) | {"status": {"laws": dict(laws)} as answer}:
                gaps = answer.get("gaps")
            case _:
                raise UserError("it holds no laws; give the output of `fit -o json`, or one finished sweep")
        match laws:
            case {"forecast": {"version": int(version)}} if version > FORECAST_VERSION:
                raise UserError(
                    f"its forecast law has version {version} and this release reads {FORECAST_VERSION}; "
                    "upgrade scalingsweep"
                )
        try:
            return Laws.model_validate(laws), tuple(map(str, gaps)) if isinstance(gaps, list) else ()
        except ValidationError as error:
            raise UserError(explain(error, "laws")) from None
