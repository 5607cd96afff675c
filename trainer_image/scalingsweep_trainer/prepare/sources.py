"""Input files as streams of records. A record that can't be read is passed on with its place and fault."""

import io
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from scalingsweep.api.base import UserError
from scalingsweep_trainer.data.folder import list_tree
from scalingsweep_trainer.data.split_names import Role, role_in
from scalingsweep_trainer.prepare.boundaries import Divider, read_stretches
from scalingsweep_trainer.prepare.options import UTF_8, BadBytes, InputFormat, Options

MAX_RECORD_CHARS = 1 << 25

# A text file is one document, but a corpus of a few files has to be cut up to be split.
_FEW_FILES = 100
_SHORT_STRETCH, _LONG_STRETCH = 100_000, 4_000_000

# So many lines of a JSON Lines file, or this share, may be damaged. More are another encoding.
_DAMAGED_LINES, _DAMAGED_SHARE = 10, 0.01
_NUL_SHARE = 0.02  # UTF-16 has a NUL for each ASCII character, and these are valid UTF-8
_NOT_TEXT = "not valid UTF-8 (see --encoding)"

_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2"}
_FORMATS = {
    **dict.fromkeys([".txt", ".text", ".md", ".rst"], InputFormat.text),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], InputFormat.jsonl),
    ".parquet": InputFormat.parquet,
}


@dataclass(frozen=True)
class Source:
    path: Path
    format: InputFormat
    size: int
    modified: int
    stretch: int = _LONG_STRETCH
    """The characters after which a text file's document is cut."""
    role: Role = "train"

    @property
    def may_hold_many(self) -> bool:
        """False for one of many short text files, which is surely one document."""
        return (
            self.stretch == _SHORT_STRETCH or self.size > _SHORT_STRETCH or self.path.suffix in _COMPRESSIONS
        )

    @property
    def stamp(self) -> bytes:
        """Changes when the file or its use does."""
        held_out = [] if self.role == "train" else [self.role]
        return json.dumps([str(self.path.resolve()), self.size, self.modified, *held_out]).encode()


class Record(NamedTuple):
    line: int
    """The line where it starts; in Parquet, the row. Both count from 1."""
    offset: int
    """Roughly how many of the file's bytes have been read."""
    value: Any
    fault: str | None = None
    is_marked: bool = False
    """In a text file, whether its document ends at a separator or a marker."""


def find_sources(
    paths: Iterable[Path], given_format: InputFormat | None, out: Path
) -> tuple[list[Source], list[Path]]:
    """The files to read, and those in the given folders that are passed over."""
    sources: list[Source] = []
    skipped: list[Path] = []
    out = out.resolve()
    for path in paths:
        if not (path.is_dir() or path.is_file()):
            raise UserError(f"{path} is no file or folder")
        before = len(sources)
        for file in list_tree(path) if path.is_dir() else [path]:
            if file.resolve().is_relative_to(out):
                continue
            name = file.with_suffix("") if file.suffix.lower() in _COMPRESSIONS else file
            kind = given_format or _FORMATS.get(name.suffix.lower())
            if kind is None or (file != path and file.name == "README.md" and not given_format):
                skipped.append(file)
            else:
                status = file.stat()
                sources.append(Source(file, kind, status.st_size, status.st_mtime_ns))
        if len(sources) == before:
            raise UserError(
                f"nothing to read in {path}: it must be outside --out, and names must end in "
                f"{', '.join(_FORMATS)} (then perhaps .gz, .zst or .bz2) unless --format is given"
            )
    if len(sources) < _FEW_FILES:
        sources = [replace(source, stretch=_SHORT_STRETCH) for source in sources]
    return sources, skipped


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


def read_records(source: Source, options: Options, column: str | None) -> Iterator[Record]:
    """Stretches of a text file, values of JSON Lines, or rows of Parquet."""
    try:
        if source.format == InputFormat.parquet:
            yield from _rows(source, column)
            return
        with source.path.open("rb") as file:
            stream = pa.input_stream(file, compression=_COMPRESSIONS.get(source.path.suffix.lower()))
            # An escaped byte is found later, in its own record, where its line is known.
            errors = "replace" if options.bad_bytes == BadBytes.substitute else "surrogateescape"
            text = io.TextIOWrapper(stream, options.encoding, errors)
            if source.format == InputFormat.text:
                limit = _LONG_STRETCH if options.separator else source.stretch
                for stretch in read_stretches(text, Divider(options, is_text_file=True), limit):
                    yield Record(stretch.line, file.tell(), stretch.text, is_marked=stretch.is_marked)
            else:
                for line, value, fault in _json_lines(text):
                    yield Record(line, file.tell(), value, fault)
    except (OSError, UnicodeError, pa.ArrowException) as error:
        raise UserError(f"{source.path} can't be read to its end: {error}") from error


def _json_lines(file: io.TextIOBase) -> Iterator[tuple[int, Any, str | None]]:
    for number in count(1):
        line = file.readline(MAX_RECORD_CHARS)
        if not line:
            return
        if len(line) == MAX_RECORD_CHARS and not line.endswith("\n"):
            while line and not line.endswith("\n"):
                line = file.readline(1 << 20)
            yield number, None, f"longer than {MAX_RECORD_CHARS:,} characters"
        elif not line.isspace():
            try:
                yield number, json.loads(line), None
            except (ValueError, RecursionError) as error:
                fault = f"not one line of JSON: {getattr(error, 'msg', error)}"
                yield number, None, fault if _first_bad_character(line) is None else _NOT_TEXT


def _rows(source: Source, column: str | None) -> Iterator[Record]:
    from pyarrow import parquet

    with parquet.ParquetFile(source.path, buffer_size=1 << 20, pre_buffer=False) as table:
        names, total, rows = table.schema_arrow.names, table.metadata.num_rows, count(1)
        if column is not None and column not in names:
            raise UserError(f"{source.path} has no column {column!r} (see --text-field), only {names}")
        columns = column and [name for name in names if name in (column, "split")]
        for batch in table.iter_batches(128, columns=columns, use_threads=False):
            for value, row in zip(batch.to_pylist(), rows, strict=False):
                yield Record(row, source.size * row // total, value)
