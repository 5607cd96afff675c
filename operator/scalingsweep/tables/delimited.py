"""Text split by commas, semicolons, tabs or bars."""

import csv
import io
import itertools
from collections.abc import Iterator

from scalingsweep.api.base import UserError
from scalingsweep.tables.rows import (
    COMMENT_MARKS,
    MOST_TITLE_LINES,
    HeaderScore,
    Table,
    check_size,
    under_header,
)


def read_delimited(text: str, header_score: HeaderScore) -> Table:
    """The header is the line, and the delimiter the one, that name the most quantities."""
    try:
        return _read(text, header_score)
    except csv.Error as error:
        raise UserError(f"it is not a well-formed table: {error}") from None


def _read(text: str, header_score: HeaderScore) -> Table:
    lines = io.StringIO(text, newline="")
    top = list(itertools.islice(lines, MOST_TITLE_LINES))
    candidates = [
        (number, delimiter, [cell.strip() for cell in cells])
        for number, line in enumerate(top)
        for delimiter in ",;\t|"
        for cells in csv.reader([line], delimiter=delimiter, skipinitialspace=True)
        if any(cells)
    ]
    if not candidates:
        raise UserError(f"it has no header in its first {MOST_TITLE_LINES} lines")
    check_size(columns=max(len(cells) for _, _, cells in candidates))
    number, delimiter, header = max(
        candidates,
        key=lambda line: (
            header_score(line[2]),
            not top[line[0]].startswith(COMMENT_MARKS),
            -line[0],
            len(line[2]),
        ),
    )
    reader = csv.reader(itertools.chain(top[number + 1 :], lines), delimiter=delimiter, skipinitialspace=True)
    width = max(index for index, name in enumerate(header) if name) + 1 if any(header) else 0

    def checked() -> Iterator[tuple[str, list[str]]]:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            place = f"line {number + 1 + reader.line_num}"
            if any(cells[len(header) :]) and not cells[0].startswith(COMMENT_MARKS):
                raise UserError(
                    f"{place} has {len(cells)} cells and the header {width}; "
                    f"quote any cell that holds {delimiter!r}"
                )
            if any(cell.count("\n") and cell.count(delimiter) >= width - 1 for cell in cells):
                raise UserError(f"{place} ends a cell that holds whole rows; a quote above it is not closed")
            yield place, cells

    return under_header(header, checked() if header_score(header) else ())
