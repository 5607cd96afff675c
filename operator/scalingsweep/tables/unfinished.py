"""Rows that by the table's own word are no finished run: summaries, comments, crashes and work under way."""

import math
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean, median, pstdev, stdev

from scalingsweep.api.base import UserError
from scalingsweep.tables.names import COUNTS, Column, bare, find_candidates, leaf, words
from scalingsweep.tables.numbers import parse_number
from scalingsweep.tables.rows import Table

# The states of W&B, MLflow, Slurm, Kubernetes, Optuna and Ray (where TERMINATED is a normal end).
_FINISHED = (
    r"finish(ed)?|completed?|succeeded|success(ful)?|done|ok(ay)?|converged|terminated|final|passed|good|valid"
    r"|early ?stop(ped)?|active|true|yes|\u2705|\u2713|\u2714"
)
_UNFINISHED = (
    r"crash(ed)?|(node )?fail(ed|ure)?|killed|running|pending|queued|scheduled|waiting|pre ?empt(ed|ing)"
    r"|cancell?ed|aborted|interrupted|stopped|paused|suspended|pruned|timeout|timed out|oom|out of memory"
    r"|error(ed)?|evicted|diverged|died|incomplete|unfinished|not (finished|done)|partial|in progress"
    r"|ongoing|wip|deleted"
)
_STATE_NAME = r"(run|job|trial|train|training|exit|final)?(state|status|outcome)|lifecyclestage"
_NOTES_NAME = r"notes?|comments?|remarks?|tags"
_IF_TRUE = r"(is|has|was|run)?(finished|completed?|done|succe(ss|eded)|final|last)(checkpoint|ckpt|step)?"
_IF_FALSE = (
    r"(is|has|was|run)?(crashed|failed|killed|running|diverged|preempted|oom|excluded?|intermediate|partial"
    r"|(exit|return)code)"
)
_TRUTHS = {"true": True, "yes": True, "y": True, "false": False, "no": False, "n": False}

_STEP_NAME = r"(global|current|train|trainer|training|opt|optimizer)?(step|iter|iteration)(num|number)?"
_STEPS_DONE_NAME = r"(current|completed)?(steps|iters|iterations)(done|completed|trained)?"
_STEPS_PLANNED_NAME = r"(max|total|target|planned|num|n)?(train|training)?(steps|iters|iterations)"
_TOKENS_PLANNED_NAME = r"(max|target|planned)(train|training)?tokens|tokens?(budget|planned|target)"
_SHARE_NAME = (
    r"(train|training)?progress(pct|percent)?|(frac|fraction|portion|pct|percent)?(of)?"
    r"(training|trained|done|completed?)(?<!^training)(frac|fraction|pct|percent)?"
)
_NEARLY_ALL = 0.98  # runs stop on whole batches
_LAST_LOGGED = 0.9  # a tracker's summary has the last step that was logged, not the last that was taken

_AGGREGATES: Mapping[str, Sequence[Callable[[list[float]], float]]] = {
    **dict.fromkeys(("total", "totals", "grand total", "sum"), (math.fsum,)),
    **dict.fromkeys(("mean", "average", "avg"), (fmean,)),
    **dict.fromkeys(("std", "stdev", "sd"), (stdev, pstdev)),
    "median": (median,),
    "min": (min,),
    "max": (max,),
}
_MOST_SUMMARIES = 200


def find_summaries(table: Table, columns: Mapping[str, Column]) -> set[str]:
    """The places of rows such as `Total`. A run may have that name, so the row's numbers must bear it out."""
    labelled = {
        row.place: label for row in table.rows if (label := row.first_cell.lower().rstrip(":")) in _AGGREGATES
    }
    read = [columns[quantity].name for quantity in (*COUNTS, "loss") if quantity in columns]
    summaries: set[str] = set()
    if not labelled or len(labelled) > _MOST_SUMMARIES:
        return summaries
    numbers = {row.place: [_typed_number(row.text(name)) for name in read] for row in table.rows}
    runs = [place for place in numbers if place not in labelled]
    block: list[str] = []
    for place, stated in numbers.items():
        if place not in labelled:
            block.append(place)
        elif (
            stated[-1] is None
            or sum(value is not None for value in stated) < min(3, len(read))
            or any(_sums_up(labelled[place], stated, [numbers[at] for at in rows]) for rows in (runs, block))
        ):
            summaries.add(place)
            block = []
    return summaries


def _typed_number(text: str) -> float | None:
    return parse_number(text, decimal_comma=text.count(",") == 1 and "." not in text)


def _sums_up(label: str, stated: list[float | None], runs: list[list[float | None]]) -> bool:
    """By the first count and the loss, each within rounding."""
    counts, losses = ([value for run in runs if (value := run[at]) is not None] for at in (0, -1))
    if len(counts) < 2 or len(losses) < 2:
        return False
    count, loss = stated[0] or 0, stated[-1] or 0
    if math.fsum in _AGGREGATES[label]:
        return loss > 0.9 * math.fsum(losses)
    return any(
        math.isclose(loss, aggregate(losses), rel_tol=0.02)
        and math.isclose(count, aggregate(counts), rel_tol=0.02)
        for aggregate in _AGGREGATES[label]
    )


def find_by_state(table: Table, columns: Mapping[str, Column]) -> tuple[dict[str, str], list[str]]:
    """Why each row that has not finished is left out, by its place, and the columns that give states."""
    reasons: dict[str, str] = {}
    read, states = {column.name for column in columns.values()}, []
    for name in table.header:
        if name in read or (unfinished := _unfinished_values(name, table)) is None:
            continue
        states.append(name)
        for row in table.rows:
            if (text := row.text(name)) in unfinished:
                reasons.setdefault(row.place, f"{name!r} is {text[:40]!r}")
    return reasons, states


def _unfinished_values(name: str, table: Table) -> set[str] | None:
    """None if the column is not about how runs ended."""
    short, texts = bare(leaf(name)), table.texts(name)
    values = set(texts)
    if (if_true := re.fullmatch(_IF_TRUE, short)) or re.fullmatch(_IF_FALSE, short):
        truths = {text: _truth(text) for text in values}
        if values and None not in truths.values():
            return {text for text, truth in truths.items() if truth != bool(if_true)}
    if not values or len(values) > 200:
        return None
    said = {text: " ".join(words(text)) or text for text in values}
    if re.fullmatch(_NOTES_NAME, short):
        ended_well = re.compile(r"\b(resumed|restarted|rerun|retried|finished|completed)\b")
        return {
            text for text in values if _starts(_UNFINISHED, said[text]) and not ended_well.search(said[text])
        } or None
    if re.fullmatch(_STATE_NAME, short):
        unfinished = {text for text in values if _starts(_UNFINISHED, said[text])}
        finished = {text for text in values - unfinished if _starts(_FINISHED, said[text])}
        if len(values) > 1 and (unknown := values - unfinished - finished):
            wanted = shlex.quote(f"{name}={max(finished or unknown, key=texts.count)}")
            raise UserError(
                f"{name!r} is {min(unknown)[:40]!r} in some rows, which may not have finished. "
                f"Choose the rows that have, as in --where {wanted}, "
                f"or give --ignore-column {shlex.quote(name)}"
            )
        return unfinished
    # Whatever its name, a column is one of states if that is all it holds.
    unfinished = {text for text in values if re.fullmatch(_UNFINISHED, said[text])}
    return (
        unfinished
        if unfinished and all(re.fullmatch(_FINISHED, said[text]) for text in values - unfinished)
        else None
    )


def _starts(states: str, text: str) -> bool:
    return bool(re.match(rf"(?:\w+ state )?(?:{states})(?!\w)", text))


def _truth(text: str) -> bool | None:
    number = parse_number(text)
    return bool(number) if number is not None and number.is_integer() else _TRUTHS.get(text.lower())


def is_step(name: str) -> bool:
    """A place in a run, as against `steps`, its length."""
    short = bare(leaf(name))
    return bool(re.fullmatch(_STEP_NAME, short)) or short in (
        "checkpoint",
        "ckpt",
        "checkpointstep",
        "revision",
    )


def find_short(table: Table) -> tuple[dict[str, str], list[str]]:
    """As `find_by_state`, for rows that are short of the length that the table gives their run."""

    def named(*patterns: str) -> list[str]:
        return [
            name for name in table.header if any(re.fullmatch(each, bare(leaf(name))) for each in patterns)
        ][:4]

    def varies(name: str) -> bool:
        """One count for all runs may be the size of their corpus."""
        return len(set(table.texts(name))) > 2

    counts = [column for column in find_candidates(table.header).get("tokens", [])[:4] if not column.unit]
    tokens = [column.name for column in counts if not bare(column.name).endswith("size")]
    pairs: list[tuple[str, str | None]] = [(name, None) for name in named(_SHARE_NAME)]
    for done, planned in (
        (named(_STEP_NAME, _STEPS_DONE_NAME), named(_STEPS_PLANNED_NAME)),
        (tokens, [*named(_TOKENS_PLANNED_NAME), *filter(varies, tokens)]),
    ):
        pairs += [(one, other) for one in done for other in planned if one != other]
    known: list[str] = []
    for position, length in pairs:
        if not (shares := _shares_done(table, position, length)):
            continue
        why = f"{position!r} is short of {length!r}" if length else f"{position!r} is short of the end"
        known = [position, length] if length else [position]
        is_log = median(shares.values()) < _NEARLY_ALL
        least = _NEARLY_ALL if is_log else _LAST_LOGGED
        if short := {place: why for place, share in shares.items() if share < least}:
            return short, known
    return {}, known


def _shares_done(table: Table, position: str, length: str | None) -> dict[str, float]:
    """Empty unless the columns are in one unit: some runs end at their length, and none is far past it."""
    shares = {}
    for row in table.rows:
        done, planned = _typed_number(row.text(position)), _typed_number(row.text(length)) if length else 1
        if done is not None and planned:
            shares[row.place] = done / planned
    if length is None and max(shares.values(), default=0) > 2:
        shares = {place: percent / 100 for place, percent in shares.items()}
    ended = sum(share >= _NEARLY_ALL for share in shares.values())
    return shares if ended >= 3 and max(shares.values()) <= 1.1 else {}
