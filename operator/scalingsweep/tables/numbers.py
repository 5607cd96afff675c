"""Numbers as people type them: 124M, 1.5B, 1e9, 1,500,000, 3,41 and 40%."""

import math
import re

UNITS = {
    "k": 3,
    "thousand": 3,
    "m": 6,
    "million": 6,
    "b": 9,
    "bn": 9,
    "g": 9,
    "billion": 9,
    "t": 12,
    "trillion": 12,
}


def _pattern(decimal: str, group: str) -> re.Pattern[str]:
    return re.compile(
        rf"(?P<sign>[+-]?)(?=[{decimal}]?\d)(?P<whole>[1-9]\d{{0,2}}(?:[{group}\s'\u2019_]\d{{3}})+|\d*)"
        rf"(?:[{decimal}](?P<fraction>\d*))?(?:(?:e|\s?[x\u00d7*]\s?10\^)(?P<exponent>[+-]?\d{{1,3}}))?"
        rf"\s?(?P<unit>%|{'|'.join(UNITS)})?",
        re.IGNORECASE,
    )


_WITH_POINT, _WITH_COMMA = _pattern(".", ","), _pattern(",", ".")


def needs_decimal_comma(text: str) -> bool:
    return "," in text and not _WITH_POINT.fullmatch(text) and bool(_WITH_COMMA.fullmatch(text))


def parse_number(text: str, *, decimal_comma: bool = False, factor: float = 1) -> float | None:
    """None if it is no number. `decimal_comma` settles 1,500, and `factor` is the unit where it has none."""
    first, second = (_WITH_COMMA, _WITH_POINT) if decimal_comma else (_WITH_POINT, _WITH_COMMA)
    match = first.fullmatch(text) or second.fullmatch(text)
    if match is None:
        return None
    power = round(math.log10(factor))
    rest = factor / float(f"1e{power}")
    if unit := match["unit"]:
        power, rest = -2 if unit == "%" else UNITS[unit.lower()], 1
    whole = re.sub(r"\D", "", match["whole"])
    # Scaled as text, so that 1.1B is exactly 1100000000.
    exponent = int(match["exponent"] or 0) + power
    return rest * float(f"{match['sign']}0{whole}.{match['fraction'] or 0}e{exponent}")
