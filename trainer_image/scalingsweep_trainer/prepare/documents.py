"""The documents in a file's records. A fault that would cost much of a file stops the command."""

from collections.abc import Iterable, Iterator
from typing import Any

from scalingsweep.api.base import UserError
from scalingsweep_trainer.data.split_names import role_in
from scalingsweep_trainer.prepare.boundaries import Divider
from scalingsweep_trainer.prepare.options import UTF_8, BadBytes, InputFormat, Options
from scalingsweep_trainer.prepare.sources import Record, Source, read_records

# So many lines of a JSON Lines file, or this share, may be damaged. More are another encoding.
_DAMAGED_LINES, _DAMAGED_SHARE = 10, 0.01
_NUL_SHARE = 0.02  # UTF-16 has a NUL for each ASCII character, and these are valid UTF-8
_NOT_TEXT = "not valid UTF-8 (see --encoding)"


def read_documents(source: Source, options: Options) -> Iterator[Record]:
    """Records whose value is a document's text; if there is a fault, the value is empty."""
    records = read_records(source, options, options.text_field)
    if source.format == InputFormat.text:
        return _text_documents(source, records, options)
    return _field_documents(source, records, options)


def _text_documents(source: Source, records: Iterable[Record], options: Options) -> Iterator[Record]:
    for record in records:
        position = _first_bad_character(record.value)
        if position is None:
            yield record
        elif options.bad_bytes == BadBytes.skip:
            yield record._replace(value="", fault=_NOT_TEXT)
        else:
            raise _wrong_encoding(source, record.line + record.value.count("\n", 0, position), options)


def _field_documents(source: Source, records: Iterable[Record], options: Options) -> Iterator[Record]:
    divider, damaged = Divider(options, is_text_file=False), 0
    for line, offset, value, fault, _ in records:
        fault = fault or _fault_of(value, options.text_field)
        if fault is None:
            if options.split_names is not False and (split := value.get("split")):
                _check_split(source, line, split)
            text = value[options.text_field]
            parts = [part for part, _ in divider.divide(text) if part.strip()]
            yield from (Record(line, offset, part) for part in parts or [""])
            continue
        if isinstance(value, str) and _first_bad_character(value) is not None:
            fault = _NOT_TEXT  # which is why the line is no JSON
        damaged += fault == _NOT_TEXT
        if damaged > max(_DAMAGED_LINES, _DAMAGED_SHARE * line) and options.bad_bytes != BadBytes.skip:
            raise _wrong_encoding(source, line, options)
        yield Record(line, offset, "", fault)


def _fault_of(record: Any, field: str) -> str | None:
    if not isinstance(record, dict):
        return "not a JSON object: JSON Lines has one on each line"
    if field not in record:
        return f"no {field!r} (see --text-field) among the keys {str(list(record))[:200]}"
    if not isinstance(record[field], str):
        return f"{field!r} is not a string"
    return None if _first_surrogate(record[field]) is None else _NOT_TEXT


def _first_surrogate(text: str) -> int | None:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        return error.start
    return None


def _first_bad_character(text: str) -> int | None:
    is_full_of_nuls = "\0" in text and text.count("\0") > _NUL_SHARE * len(text)
    return text.index("\0") if is_full_of_nuls else _first_surrogate(text)


def _wrong_encoding(source: Source, line: int, options: Options) -> UserError:
    encoding = "UTF-8" if options.encoding == UTF_8 else options.encoding
    return UserError(
        f"{source.path}:{line} is not {encoding} text. Name the encoding, as in --encoding utf-16 or "
        "--encoding cp1252. For a few stray bytes, give --bad-bytes replace; to leave out the documents "
        "that are no text, --bad-bytes skip"
    )


def _check_split(source: Source, line: int, split: Any) -> None:
    if source.role == "train" and role_in(str(split)) in ("validation", "test"):
        raise UserError(
            f"{source.path}:{line} has the split {split!r}, in a file that is trained on: "
            "put each split in a file of its name, or give --no-split-names to train on all"
        )
