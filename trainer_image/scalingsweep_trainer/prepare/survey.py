"""A quick pass over the text files, which stops the command before it has spent anything on them.

It meets any bytes that are no text, and it finds files that hold many documents with no separator given.
Their duplicates would go unseen, and copies of the held-out ones would be trained on.
"""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median

from scalingsweep.api.base import UserError
from scalingsweep_trainer.prepare.documents import read_documents
from scalingsweep_trainer.prepare.options import InputFormat, Options
from scalingsweep_trainer.prepare.sources import Source

_LINE, _PARAGRAPH = "\n", "\n\n"
# The share of the text that may be repeats. Real documents repeat more paragraphs, such as a licence.
_TOLERATED = {_LINE: 0.005, _PARAGRAPH: 0.05}
_LINES_A_BLANK_LINE = 4  # with fewer blank lines than this, they are not what divides the text
_SHORTEST_LINE = 10
_SHORTEST_AMONG_PARAGRAPHS = 25  # headings and captions repeat
_FEWEST_LINES, _FEWEST_CHARS = 10, 10_000  # a text short of both is one document
_WRAPPED_WIDTH, _WRAPPED_LINES = 100, 60
_SAMPLE_SIZE = 1 << 17


class _Sample:
    """A bounded sample of passages, chosen by hash, so that it has all copies of one or none."""

    def __init__(self) -> None:
        self.one_in = 1
        self._seen: set[tuple[int, int]] = set()

    def is_repeat(self, passage: str) -> bool | None:
        """None for a passage outside the sample."""
        checksum = zlib.crc32(passage.encode())
        if checksum % self.one_in:
            return None
        key = checksum, hash(passage)
        if key in self._seen:
            return True
        self._seen.add(key)
        if len(self._seen) > _SAMPLE_SIZE:
            self.one_in *= 2
            self._seen = {key for key in self._seen if key[0] % self.one_in == 0}
        return False


def survey(sources: Sequence[Source], options: Options) -> None:
    sample = _Sample()
    chars: Counter[str] = Counter()
    repeated: Counter[tuple[str, str]] = Counter()
    examples: dict[tuple[str, str], tuple[Path, str]] = {}
    for source, text in _undivided_texts(sources, options):
        chars[source.role] += len(text)
        separator, passages = _passages(text)
        for passage in passages:
            if sample.is_repeat(passage):
                repeated[source.role, separator] += len(passage) * sample.one_in
                examples.setdefault((source.role, separator), (source.path, passage))
    for (role, separator), repeats in repeated.items():
        if (share := min(repeats / chars[role], 1)) > _TOLERATED[separator]:
            path, passage = examples[role, separator]
            unit = "line" if separator == _LINE else "paragraph"
            raise UserError(
                f"{path} seems to hold a document in each {unit}, and {share:.1%} of the {role} text repeats "
                f"other {unit}s, such as {passage[:60]!r}: give --separator {separator!r} to remove the "
                "copies, or --whole-documents to keep them"
            )


def _undivided_texts(sources: Sequence[Source], options: Options) -> Iterator[tuple[Source, str]]:
    """Training files come first, so that a held-out copy counts against the smaller split."""
    is_settled = options.separator or options.whole_documents
    documents = _Sample()
    for source in sorted(sources, key=lambda source: source.role != "train"):
        for record in read_documents(source, options) if source.format == InputFormat.text else ():
            if is_settled or record.is_marked or not source.may_hold_many:
                continue
            text = record.value.strip()
            is_short = len(text) < _FEWEST_CHARS and text.count(_LINE) < _FEWEST_LINES
            # A copy of a whole document is removed anyway.
            if not (is_short and source.role == "train") and not documents.is_repeat(text):
                yield source, text


def _passages(text: str) -> tuple[str, list[str]]:
    """What seems to divide the text, and the lines that could be documents, which are not indented."""
    paragraphs = [paragraph.strip(_LINE).split(_LINE) for paragraph in text.split(_PARAGRAPH)]
    separator = _PARAGRAPH if (len(paragraphs) - 1) * _LINES_A_BLANK_LINE > text.count(_LINE) else _LINE
    shortest = _SHORTEST_LINE
    if len(paragraphs) > 1:
        shortest = _SHORTEST_AMONG_PARAGRAPHS
        paragraphs = [lines for lines in paragraphs if not _is_wrapped(lines)]
    passages = (line.rstrip() for lines in paragraphs for line in lines)
    return separator, [line for line in passages if len(line) >= shortest and line[:2].strip()]


def _is_wrapped(lines: list[str]) -> bool:
    """As in a book or a program: the lines are few and short, and most end in the middle of a sentence."""
    unfinished = sum(not line.endswith((".", "!", "?", '"')) for line in lines[:-1])
    return len(lines) <= min(2 * unfinished, _WRAPPED_LINES) and median(map(len, lines)) <= _WRAPPED_WIDTH
