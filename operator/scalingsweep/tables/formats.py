"""From a file to a table, by the file's suffix. A format's library loads only when that format is read."""

import io
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from scalingsweep.api.base import UserError
from scalingsweep.tables import rows
from scalingsweep.tables.delimited import read_delimited
from scalingsweep.tables.records import of_records, read_json, unpack_cells
from scalingsweep.tables.rows import HeaderScore, Table, as_text, check_bytes, check_size, find_table, stack

MAX_MARKDOWN_BYTES = 1_000_000


def read_file(path: Path, header_score: HeaderScore) -> Table:
    if path.is_dir():
        raise UserError("it is a folder, not a table")
    reader = READERS.get(format_of(path), _delimited)
    return unpack_cells(reader(read_bounded(path), header_score))


def format_of(path: Path) -> str:
    """The suffix, below any `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_bounded(path: Path) -> bytes:
    """Unpacks a `.gz` file, and never more of it than the limit."""
    if path.suffix.lower() == ".gz":
        import gzip
        import zlib

        try:
            with gzip.open(path) as packed:
                content = packed.read(rows.MAX_BYTES + 1)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise UserError(f"it is not a whole gzip file: {error}") from None
    else:
        with path.open("rb") as file:
            content = file.read(rows.MAX_BYTES + 1)
    check_bytes(len(content))
    return content


def _text(content: bytes) -> str:
    # A stray byte stays visible and distinct, so in a run's name it does no harm.
    text = content.decode("utf-8-sig", errors="backslashreplace")
    if not text.strip():
        raise UserError("it is empty")
    if "\0" in text:
        raise UserError(f"it is not UTF-8 text; save it as CSV (UTF-8), or as one of {', '.join(READERS)}")
    return text


def _delimited(content: bytes, header_score: HeaderScore) -> Table:
    def score(header: Sequence[str]) -> int:
        """The header of W&B's export script names no quantity: they are packed in these columns."""
        return header_score(header) or 2 * len({"config", "summary"}.intersection(header))

    return read_delimited(_text(content), score)


def _json(content: bytes, header_score: HeaderScore) -> Table:
    return read_json(_text(content), header_score)


def _parquet(content: bytes, header_score: HeaderScore) -> Table:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        # Lists hold curves, which can be far longer than the table.
        columns = [column.path for column in file.schema if not column.max_repetition_level]
        count = file.metadata.num_rows
        check_size(count, len(columns), count * len(columns))
        check_bytes(
            sum(
                chunk.total_uncompressed_size
                for group in map(file.metadata.row_group, range(file.num_row_groups))
                for chunk in map(group.column, range(group.num_columns))
                if chunk.path_in_schema in columns
            )
        )
        return of_records(_parquet_records(file, columns))
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"it is not a readable Parquet file: {error}") from None


def _parquet_records(file: Any, columns: list[str]) -> Iterator[object]:
    """A few rows at a time, since text that many rows share is stored once."""
    unpacked = 0
    for batch in file.iter_batches(16, columns=columns, use_threads=False):
        unpacked += batch.nbytes
        check_bytes(unpacked // 2)
        yield from batch.to_pylist()


def _xlsx(content: bytes, header_score: HeaderScore) -> Table:
    import zipfile
    import zlib

    import openpyxl

    def lines(sheet: Any) -> Iterator[tuple[str, list[str]]]:
        sheet.reset_dimensions()  # some programs state them wrongly, which would cut rows off
        seen = 0
        for number, cells in enumerate(sheet.iter_rows(), 1):
            check_size(cells=(seen := seen + len(cells) + 1))
            filled = [cell for cell in cells if cell.value is not None]
            if filled:
                texts = [as_text(cell.value) for cell in cells[: filled[-1].column]]
                is_struck = all(cell.font.strike for cell in filled)
                yield f"row {number} of {sheet.title!r}", _commented(texts) if is_struck else texts

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive, warnings.catch_warnings(action="ignore"):
            check_bytes(sum(member.file_size for member in archive.infolist()))
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            sheets = {sheet.title: find_table(lines(sheet), header_score) for sheet in book.worksheets}
    except (
        zipfile.BadZipFile,
        zlib.error,
        OSError,
        LookupError,
        ValueError,
        TypeError,
        SyntaxError,
    ) as error:
        raise UserError(f"it is not a readable xlsx workbook: {error}") from None
    return _tables_of_runs("sheet", sheets, header_score)


def _markdown(content: bytes, header_score: HeaderScore) -> Table:
    from markdown_it import MarkdownIt

    if len(content) > MAX_MARKDOWN_BYTES:
        raise UserError(f"it is over the limit of {MAX_MARKDOWN_BYTES // 10**6} MB for Markdown")
    # An HTML comment would end the table, and lose the rows below it.
    text = re.sub(r"(?m)^[ \t]*<!--(.*)-->[ \t\r]*$", r"| #\1", _text(content))
    found: dict[str, list[tuple[str, list[str]]]] = {}
    lines: list[tuple[str, list[str]]] = []
    cells: list[str] = []
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text)
    for before, token in zip([None, *tokens], tokens, strict=False):
        place = f"line {token.map[0] + 1}" if token.map else ""
        if token.type == "table_open":
            found[str(len(found) + 1)] = lines = []
        elif token.type == "tr_open":
            lines.append((place, cells := []))
        elif before and before.type in ("th_open", "td_open"):
            parts = token.children or []
            cells.append(
                "".join(part.content for part in parts if part.type in ("text", "code_inline")).strip()
            )
            if any(part.type == "s_open" for part in parts):
                cells[:] = _commented(cells)
        elif found and re.match(r"\|.*\d.*\|", token.content):
            raise UserError(f"{place} is a row outside any table; remove the blank line above it")
    if not found:
        raise UserError("it has no Markdown table: a header, a line of dashes, and a row for each run")
    tables = {name: find_table(lines, header_score) for name, lines in found.items()}
    return _tables_of_runs("table", tables, header_score)


def _commented(cells: list[str]) -> list[str]:
    return [f"#{cells[0]}", *cells[1:]]


def _tables_of_runs(column: str, tables: dict[str, Table], header_score: HeaderScore) -> Table:
    """Passes over notes and summaries, whose headers lack what the runs' have."""
    if not tables:
        raise UserError("it is empty")
    scores = {name: min(header_score(table.header), 3) for name, table in tables.items()}
    best = max(scores.values())
    chosen = {name: table for name, table in tables.items() if scores[name] == best}
    return stack(column, chosen) if best else replace(next(iter(chosen.values())), rows=[])


READERS: dict[str, Callable[[bytes, HeaderScore], Table]] = {
    ".json": _json,
    ".jsonl": _json,
    ".ndjson": _json,
    ".parquet": _parquet,
    ".pq": _parquet,
    ".xlsx": _xlsx,
    ".md": _markdown,
    ".markdown": _markdown,
}
