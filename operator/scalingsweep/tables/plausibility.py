"""The signs in a table's own numbers that a column is in another unit, or is not what its name says."""

import math
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from statistics import median

from scalingsweep.api.base import UserError
from scalingsweep.api.units import format_count
from scalingsweep.laws.measurement import Measurement
from scalingsweep.tables.cells import CellReader
from scalingsweep.tables.names import COUNTS, Column, bare
from scalingsweep.tables.rows import Table

# Hardly a table of language models is outside these. The demo's smallest has 4,590 params.
_FEWEST = {"params": 1_000, "tokens": 1_000}
_FEWEST_TYPICAL = {"params": 1_000, "tokens": 20_000, "flops": 1e7}
_TOKENS_PER_PARAM = (0.1, 5_000)  # in the median run
# In a small model, leaving out the embeddings can halve the FLOPs, and attention can multiply them.
_FLOPS_OVER_6ND = (0.4, 10)
_MOST_NATS = math.log(300_000)  # a uniform guess over the largest vocabularies
_MOST_NATS_TRAINED = 5  # for 30M params on 1B tokens; a table of token pairs reaches about 6


def is_count(quantity: str, values: Sequence[float]) -> bool:
    """Whether these could be params, tokens or FLOPs as they stand."""
    return bool(values) and median(values) >= _FEWEST_TYPICAL[quantity]


def settle_counts(table: Table, columns: dict[str, Column]) -> dict[str, Column]:
    """Checks the counts against what runs can be, and against each other."""

    def runs_by(columns: Mapping[str, Column]) -> list[Measurement]:
        return list(map(CellReader.of(table.rows, columns).measurement, table.rows))

    runs = runs_by(columns)
    if "epochs" in columns and "tokens" in columns and "unique_tokens" not in columns:
        as_corpus = {("unique_tokens" if key == "tokens" else key): column for key, column in columns.items()}
        if _is_corpus(columns["tokens"], runs):
            columns, runs = as_corpus, runs_by(as_corpus)
    names = {quantity: column.name for quantity, column in columns.items()}
    if "tokens" not in names and "epochs" in names and "unique_tokens" in names:
        names["tokens"] = names["unique_tokens"]
    _check_counts(runs, names, [quantity for quantity, column in columns.items() if column.unit])
    ratio = _flops_over_6nd(runs)
    if _FLOPS_OVER_6ND[0] <= ratio <= _FLOPS_OVER_6ND[1]:
        return columns
    if ratio < 1e-3:  # a rate, or in a large unit. It would only have grouped the runs, which 6ND does too
        return {quantity: column for quantity, column in columns.items() if quantity != "flops"}
    params, tokens, flops = (names.get(quantity, quantity) for quantity in COUNTS)
    raise UserError(
        f"{flops!r} is {ratio:.3g} times 6 x {params!r} x {tokens!r}, so one of them is in another unit or "
        f"counts something else. Give --unit, or have one worked out from the other two: --ignore-column "
        f"{shlex.quote(params)} if it counts idle experts, or --ignore-column {shlex.quote(flops)}"
    )


def _is_corpus(column: Column, runs: Sequence[Measurement]) -> bool:
    """Whether the tokens are those of one epoch, by the FLOPs of runs that repeat, or else by the name."""
    repeated = [run for run in runs if run.budget and run.tokens > 1.5 * run.fresh_tokens]
    if not repeated:
        return bare(column.name).endswith("size") and all(run.unique_tokens or not run.budget for run in runs)
    every_epoch = [replace(run, tokens=run.tokens**2 / run.fresh_tokens) for run in repeated]
    return abs(_flops_over_6nd(every_epoch) - 1) < abs(_flops_over_6nd(repeated) - 1)


def check_losses(runs: Sequence[Measurement], columns: Mapping[str, Column]) -> None:
    from scalingsweep.laws.dependence import falls_with_epochs

    if columns["loss"].unit is None:
        _check_nats(runs, columns["loss"].name)
    if columns.keys() >= {"tokens", "epochs"} and "unique_tokens" not in columns and falls_with_epochs(runs):
        tokens, epochs = columns["tokens"].name, columns["epochs"].name
        raise UserError(
            f"at the same {tokens!r}, the loss falls as {epochs!r} rises, so it seems to count one epoch. "
            f"If so, give --unique-tokens-column {shlex.quote(tokens)}; "
            f"if not, --ignore-column {shlex.quote(epochs)}"
        )


def _check_counts(runs: Sequence[Measurement], names: Mapping[str, str], stated: Collection[str]) -> None:
    """Stops at params or tokens that no run has. `names` has the columns, and `stated` those with a unit."""
    ratio = median(run.tokens / run.params for run in runs)
    is_lopsided = {"params": ratio > _TOKENS_PER_PARAM[1], "tokens": ratio < _TOKENS_PER_PARAM[0]}
    # One that was worked out from the FLOPs is only as good as the other two, so it comes last.
    for quantity in sorted(_FEWEST, key=lambda quantity: quantity not in names):
        values = [getattr(run, quantity) for run in runs]
        source = quantity if quantity in names else "flops"
        if source in stated or (
            min(values) >= _FEWEST[quantity] and is_count(quantity, values) and not is_lopsided[quantity]
        ):
            continue
        example, other = {
            "params": ("M", "millions"),
            "tokens": ("B", "billions"),
            "flops": ("PFLOPs", "petaFLOPs or PF-days"),
        }[source]
        raise UserError(
            f"by {names[source]!r}, runs have {format_count(min(values))} to {format_count(max(values))} "
            f"{quantity}, and typically {format_count(ratio)} tokens a parameter. If it is in {other} or the "
            f"like, give its unit, as in --unit {source}={example}; if it is a plain count, "
            f"--unit {source}=1; if it is something else, name the right column with --{source}-column"
        )


def _flops_over_6nd(runs: Sequence[Measurement]) -> float:
    ratios = [run.budget / run.flops for run in runs if run.budget]
    return median(ratios) if ratios else 1


def _check_nats(runs: Sequence[Measurement], column: str) -> None:
    """Stops at a loss that is too high to be in nats, as a perplexity is."""
    finished = [run for run in runs if math.isfinite(run.loss)]
    if not finished:
        return
    best, typical = min(run.loss for run in finished), median(run.loss for run in finished)
    is_trained = any(run.params >= 3e7 and run.fresh_tokens >= 1e9 for run in finished)
    if typical > _MOST_NATS or (is_trained and len(finished) > 3 and best > _MOST_NATS_TRAINED):
        raise UserError(
            f"{column!r} is typically {typical:.3g} and at best {best:.3g}, too high for these runs' loss in "
            "nats. If it is a perplexity, give --unit loss=perplexity; if not, --unit loss=nats"
        )
