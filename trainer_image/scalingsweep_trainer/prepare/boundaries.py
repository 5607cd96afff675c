"""Where one document ends and the next begins: at a separator, at an end-of-text marker, or at a limit."""

import io
import re
from collections.abc import Iterator
from typing import NamedTuple

from scalingsweep_trainer.prepare.options import Options

_CHARS_AT_ONCE = 1 << 20
_MARKERS = ("<|endoftext|>", "<|end_of_text|>", "<|startoftext|>", "<|begin_of_text|>")
# These also occur in markup and prose, so they count only after a sentence or at the end of a line.
_WEAK_MARKERS = ("</s><s>", "</s>", "<eos>", "[SEP]")
_QUOTED = re.compile(r"""[^.!?](["'`])\1""")
_BETWEEN_WORDS = re.compile(r"\S  ")
_END_OF_LINE = re.compile(r"[ \t]*(\r?\n|\Z)")


class Stretch(NamedTuple):
    line: int
    text: str
    is_marked: bool
    """Whether its document ends at a separator or a marker."""


class Divider:
    def __init__(self, options: Options, is_text_file: bool) -> None:
        self._is_text_file = is_text_file
        self._separator = options.separator if is_text_file else None
        markers = [] if options.whole_documents else [*_MARKERS, *_WEAK_MARKERS, options.end_of_text]
        marks = [re.escape(mark) for mark in (self._separator, *markers) if mark]
        self._pattern = re.compile("|".join(marks)) if marks else None

    def divide(self, text: str) -> list[tuple[str, str]]:
        """Each document with the mark that ends it. The last has none, and may be empty."""
        documents, start = [], 0
        for match in self._pattern.finditer(text) if self._pattern else ():
            if match[0] == self._separator or self._ends_a_document(match):
                documents.append((text[start : match.start()], match[0]))
                start = match.end()
        return [*documents, (text[start:], "")]

    def _ends_a_document(self, marker: re.Match[str]) -> bool:
        """False where the text only speaks of the marker."""
        text, (start, end) = marker.string, marker.span()
        before, after = text[max(0, start - 2) : start], text[end : end + 1]
        if marker[0] in _WEAK_MARKERS:
            if not self._is_text_file:
                return end == len(text)
            return before.endswith((".", "!", "?")) or bool(_END_OF_LINE.match(text, end))
        # A record is most likely one document, and a text file with markers is most likely many.
        is_a_word = not self._is_text_file and _BETWEEN_WORDS.fullmatch(before + after)
        return not (is_a_word or _QUOTED.fullmatch(before + after))


def read_stretches(file: io.TextIOBase, divider: Divider, limit: int) -> Iterator[Stretch]:
    """The documents of a text file, in pieces of at most `limit` characters."""
    line, rest = 1, ""
    while True:
        more = file.read(_CHARS_AT_ONCE) + file.readline(_CHARS_AT_ONCE)  # a marker is judged by its line
        for document, mark in divider.divide(rest + more):
            rest, is_whole = document, mark or not more
            while len(rest) > limit or (rest and is_whole):
                end = cut(rest, limit)
                piece, rest = rest[:end], rest[end:]
                if piece.strip():
                    yield Stretch(line, piece, is_marked=bool(mark))
                line += piece.count("\n")
            line += mark.count("\n")
        if not more:
            return


def cut(text: str, limit: int) -> int:
    """Where to end a piece of at most `limit` characters: before a blank line, line or word if possible."""
    if len(text) <= limit:
        return len(text)
    return next(
        (end for mark in ("\n\n", "\n", " ") if (end := text.rfind(mark, limit // 2, limit)) > 0), limit
    )
