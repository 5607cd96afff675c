"""The units of counts and of losses, and the signs in a table's own numbers that one has been left unsaid."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from scalingsweep.api.base import UserError
from scalingsweep.api.units import format_count
from scalingsweep.laws.runs import Point
from scalingsweep.tables.numbers import UNITS, parse_number


@dataclass(frozen=True)
class Unit:
    name: str
    factor: float = 1


NATS, PERPLEXITY = Unit("nats"), Unit("perplexity")

_FLOPS_POWERS = {"g": 9, "t": 12, "p": 15, "e": 18, "z": 21}
_SECONDS_A_DAY = 86_400

# Hardly a table of language models is outside these. The demo's smallest has 4,590 params.
_FEWEST = {"params": 1_000, "tokens": 1_000}
_FEWEST_TYPICAL = {"params": 1_000, "tokens": 20_000, "flops": 1e7}
_TOKENS_PER_PARAM = (0.1, 5_000)  # in the median run
# Counting only the forward pass gives a third of 6ND, and attention in a small model several times it.
_FLOPS_OVER_6ND = (0.2, 10)
_MOST_NATS = math.log(300_000)  # a uniform guess over the largest vocabularies
_MOST_NATS_TRAINED = 5  # for 30M params on 1B tokens; a table of token pairs reaches about 6


def count_unit(text: str) -> Unit | None:
    """For `M`, `billions`, `1e9`, `PFLOPs`, `PF-days`, or `1` for a plain count."""
    word = re.sub(r"[-_/ ]", "", text.lower())
    if word.removesuffix("s") in UNITS:
        return Unit(text, 10 ** UNITS[word.removesuffix("s")])
    if word in ("count", "flop", "flops"):
        return Unit(text)
    if match := re.fullmatch(r"(g|giga|t|tera|p|peta|e|exa|z|zetta)(?:flops?|f)(s?days?)?", word):
        return Unit(text, 10 ** _FLOPS_POWERS[match[1][0]] * (_SECONDS_A_DAY if match[2] else 1))
    factor = parse_number(re.sub(r"^[x\u00d7*]?10\^", "1e", word).lstrip("x\u00d7*"))
    return Unit(text, factor) if factor and factor >= 1 and word.lstrip("x\u00d7*").startswith("1") else None


def loss_unit(words: Sequence[str]) -> Unit | None:
    if {"ppl", "perplexity", "perp"}.intersection(words):
        return NATS if {"log", "ln"}.intersection(words) else PERPLEXITY
    if "bpb" in words or {"bits", "byte"} <= set(words):
        return Unit("bits a byte")
    if "bpc" in words or ("bits" in words and {"char", "character"}.intersection(words)):
        return Unit("bits a character")
    if "bpt" in words or ("bits" in words and {"token", "loss"}.intersection(words)):
        return Unit("bits a token")
    return NATS if {"nat", "nats"}.intersection(words) else None


def is_count(quantity: str, values: Sequence[float]) -> bool:
    """Whether these could be params, tokens or FLOPs as they stand."""
    return bool(values) and median(values) >= _FEWEST_TYPICAL[quantity]


def check_counts(runs: Sequence[Point], names: Mapping[str, str], stated: Collection[str]) -> None:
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


def flops_over_6nd(runs: Sequence[Point]) -> float:
    ratios = [run.flops / (6 * run.params * run.tokens) for run in runs if run.flops]
    return median(ratios) if ratios else 1


def agrees_with_6nd(ratio: float) -> bool:
    return _FLOPS_OVER_6ND[0] <= ratio <= _FLOPS_OVER_6ND[1]


def check_nats(runs: Sequence[Point], column: str) -> None:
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
