"""Runs as nested records: JSON, what trackers export, and data frames and dicts in memory."""

import ast
import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from scalingsweep.api.base import UserError
from scalingsweep.laws.point import Point
from scalingsweep.tables.rows import COMMENT_MARKS, HeaderScore, Row, Table, as_text, check_size, stack

MAX_NESTING = 20

_LONGEST_NAME = 200
_LONGEST_LITERAL = 100_000  # Python's parser takes about a hundred times the text in memory
_MOST_TAGS = 20


def read_json(text: str, header_score: HeaderScore) -> Table:
    """One document, or JSON Lines."""
    try:
        document = json.loads(text)
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        if getattr(error, "msg", "") != "Extra data" and not text.startswith(COMMENT_MARKS):
            raise UserError(f"it is not JSON: {error}") from None
        return Table.of(_json_lines(text))
    return _of_document(document, header_score)


def read_memory(data: Any, header_score: HeaderScore) -> Table:
    """A pandas or Polars frame, an Arrow table, a NumPy record array, or dicts of rows or of columns."""
    if hasattr(data, "to_pylist"):  # Arrow
        data = data.to_pylist()
    elif hasattr(data, "to_dicts"):  # Polars
        data = data.to_dicts()
    elif hasattr(data, "reset_index") and hasattr(data, "columns"):  # pandas
        named = [name for name in data.index.names if name is not None and name not in data.columns]
        data = (data.reset_index(named) if named else data).to_dict("records")
    elif names := getattr(getattr(data, "dtype", None), "names", None):  # NumPy
        data = {name: data[name] for name in names}
    if isinstance(data, Mapping):
        columns = {
            name: cells.tolist() if hasattr(cells, "tolist") else cells for name, cells in data.items()
        }
        return _of_document(columns, header_score)
    if not isinstance(data, Iterable) or isinstance(data, bytes):
        raise UserError(f"runs are a file, a data frame, an Arrow table or dicts, not {type(data).__name__}")
    return of_records(data)


def of_records(records: Iterable[object]) -> Table:
    rows = (_row(f"row {number}", record) for number, record in enumerate(records, 1))
    return Table.of(row for row in rows if any(row.cells.values()))


def unpack_cells(table: Table) -> Table:
    """W&B's export script writes each run's `config` and `summary` into one cell, as Python prints a dict."""

    def unpacked(row: Row) -> Row:
        packed = {name: _literal(text) for name, text in row.cells.items() if text.startswith("{")}
        return replace(row, cells=_row(row.place, row.cells | packed).cells) if packed else row

    if not any(text.startswith("{") for row in table.rows for text in row.cells.values()):
        return table
    return Table.of(map(unpacked, table.rows))


def _literal(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        pass
    try:
        # Python prints a NaN as a bare name, which is no literal.
        source = text.replace(": nan", ": None").replace(": inf", ": 1e999")
        return ast.literal_eval(source) if len(text) <= _LONGEST_LITERAL else text
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return text


def _json_lines(text: str) -> Iterator[Row]:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if line.lstrip().startswith(COMMENT_MARKS):
            yield Row(f"line {number}", {}, commented=True)
        elif line.strip():
            try:
                record = json.loads(line)
            except (ValueError, RecursionError):
                record = None
            if not isinstance(record, dict):
                raise UserError(f"line {number} is not a JSON object; JSON Lines has one run on each line")
            yield _row(f"line {number}", record)


def _of_document(document: object, header_score: HeaderScore, depth: int = 0) -> Table:
    """Finds the runs, in any of the layouts that scripts and pandas' `to_json` give them."""
    if depth > MAX_NESTING:
        raise _too_deep()
    match document:
        case [*records]:
            return of_records(records)
        case {"columns": [*names], "data": [*rows]} if all(map(_is_list, rows)):
            return of_records(dict(zip(map(str, names), row, strict=False)) for row in rows)
        case Mapping():
            pass
        case _:
            raise UserError("it holds no runs: give a list with an object for each")
    lists = {str(name): value for name, value in document.items() if _is_list(value)}
    parts = {str(name): value for name, value in document.items() if isinstance(value, Mapping)}
    if header_score(list(lists)) >= 2:
        if len(set(map(len, lists.values()))) > 1:
            raise UserError("its columns differ in length")
        return of_records(dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True))
    if header_score(list(parts)) >= 2:
        index = dict.fromkeys(key for column in parts.values() for key in column)
        check_size(len(index), len(parts), len(index) * len(parts))
        return of_records({name: column.get(key) for name, column in parts.items()} for key in index)
    groups = {
        name: table
        for name, records in lists.items()
        if all(isinstance(record, Mapping) for record in records)
        and header_score((table := of_records(records)).header) >= 2
    }
    if groups:
        return stack("key", groups)
    named = of_records({"key": name, **record} for name, record in parts.items())
    if len(named.rows) > 1 and all(header_score(list(row.cells)) >= 2 for row in named.rows[:2]):
        return named
    if len(parts) == len(document) == 1:
        return _of_document(next(iter(parts.values())), header_score, depth + 1)
    return of_records([document])


def _row(place: str, record: object) -> Row:
    if isinstance(record, Point):
        record = {
            ("token_accuracy" if key == "accuracy" else key): value for key, value in asdict(record).items()
        }
    elif hasattr(record, "_asdict"):  # a named tuple
        record = record._asdict()
    if not isinstance(record, Mapping):
        raise UserError(f"{place} is of type {type(record).__name__}; each run needs names for its values")
    return Row(place, dict(_flatten(record, "", 1)))


def _flatten(record: Mapping[Any, Any], prefix: str, depth: int) -> Iterator[tuple[str, str]]:
    """`{"config": {"lr": 1}}` has the column `config.lr`."""
    if depth > MAX_NESTING:
        raise _too_deep()
    for key, value in record.items():
        name = (prefix + str(key).strip())[:_LONGEST_NAME]
        match value:
            case {"value": setting} if value.keys() <= {"value", "desc"}:  # a W&B config
                yield from _flatten({key: setting}, prefix, depth + 1)
            case Mapping():
                yield from _flatten(value, f"{name}.", depth + 1)
            case [{"key": _, "value": _}, *_]:  # MLflow's metrics, params and tags
                pairs = {
                    str(pair.get("key")): pair.get("value") for pair in value if isinstance(pair, Mapping)
                }
                yield from _flatten(pairs, f"{name}.", depth + 1)
            case [*items]:
                if len(items) <= _MOST_TAGS and all(isinstance(item, str) for item in items):
                    yield name, ", ".join(items)
            case _:
                yield name, as_text(value)


def _is_list(value: object) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def _too_deep() -> UserError:
    return UserError(f"it is over the limit of {MAX_NESTING} levels of nesting")
