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
from scalingsweep_trainer.data.split_names import Role
from scalingsweep_trainer.prepare.boundaries import Divider, read_stretches
from scalingsweep_trainer.prepare.options import BadBytes, InputFormat, Options

MAX_RECORD_CHARS = 1 << 25

# A text file is one document, but a corpus of a few files has to be cut up to be split.
_FEW_FILES = 100
_SHORT_STRETCH, _LONG_STRETCH = 100_000, 4_000_000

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
                yield number, line, f"not one line of JSON: {getattr(error, 'msg', error)}"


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
