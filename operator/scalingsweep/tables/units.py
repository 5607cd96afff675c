"""The units of counts and of losses, as headers and users write them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from scalingsweep.tables.numbers import UNITS, parse_number


class Unit(NamedTuple):
    name: str
    factor: float = 1


NATS, PERPLEXITY = Unit("nats"), Unit("perplexity")

_FLOPS_POWERS = {"g": 9, "t": 12, "p": 15, "e": 18, "z": 21}
_SECONDS_A_DAY = 86_400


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
