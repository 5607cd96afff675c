"""The optional steps, on datatrove: quality rules, benchmark overlap, and MinHash for near-duplicates."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import regex
import xxhash
from datatrove.data import Document
from datatrove.pipeline.decont import NGramsDecontConfig, NGramsDecontFilter
from datatrove.pipeline.dedup import MinhashConfig, MinhashDedupSignature
from datatrove.pipeline.filters import GopherQualityFilter, GopherRepetitionFilter
from datatrove.utils.hashing import create_hash_func
from datatrove.utils.logging import logger
from datatrove.utils.text import TextNormConfig, ngrams, simplify_text
from datatrove.utils.word_tokenizers import WhitespaceTokenizer

from scalingsweep.api.base import UserError
from scalingsweep_trainer.prepare.options import Options, Step
from scalingsweep_trainer.prepare.sources import Source, read_records

# By default every number becomes 0, and then any two tables of figures are the same text.
_NORMALISATION = TextNormConfig(norm_numbers=False)
_OVERLAP = NGramsDecontConfig(n_grams=12, norm_config=_NORMALISATION)
# Finds 99.7% of the pairs that share 0.8 of their 5-grams; datatrove's 14 bands find 92%.
_MINHASH = MinhashConfig(num_buckets=32, hashes_per_bucket=8, norm_config=_NORMALISATION)
_SHINGLES_AT_ONCE = 4096
_AS_THEY_ARE = Options(tokenizer="", whole_documents=True)  # the corpus's options don't describe a benchmark

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+")

logger.disable("datatrove")


class _Words(WhitespaceTokenizer):  # type: ignore[misc]
    """Words as whitespace divides them, or characters in scripts that have none. Needs no spaCy."""

    def word_tokenize(self, text: str) -> list[str]:
        return text.split() if text.isascii() else list(_WORD.findall(text))


class Cleaner:
    def __init__(self, options: Options, folder: Path) -> None:
        words = _Words()
        self._filters: list[tuple[Step, Any]] = []
        if options.quality:
            self._filters += [
                (Step.quality, GopherQualityFilter(max_doc_words=None, language=words)),  # books stay
                (Step.quality, GopherRepetitionFilter(language=words)),
            ]
        if options.benchmarks:
            self._filters.append((Step.benchmark, NGramsDecontFilter(str(folder), _OVERLAP, language=words)))
        self._minhash = (
            MinhashDedupSignature(str(folder), _MINHASH, words) if options.near_duplicates else None
        )

    def reject(self, text: str) -> tuple[Step, str] | None:
        """The first step that removes this document, and why."""
        document = Document(text, id="")
        for step, rule in self._filters:
            if (verdict := rule.filter(document)) is not True:
                return step, document.metadata.get("contaminated_ngram", verdict[1])
        return None

    def bands(self, text: str) -> list[int]:
        """A key for each MinHash band. Documents that share one are near-duplicates."""
        if self._minhash is None or not len(shingles := self._minhash.get_shingles(text)):
            return []
        pieces = np.array_split(shingles, len(shingles) // _SHINGLES_AT_ONCE + 1)
        signature = np.array([self._minhash.get_signature(piece) for piece in pieces], "<u8").min(axis=0)
        return [xxhash.xxh64_intdigest(band.tobytes(), seed) >> 1 for seed, band in enumerate(signature)]


def index_benchmarks(sources: Sequence[Source], folder: Path) -> int:
    """Writes the n-grams where datatrove's filter looks; its own indexer needs lighteval.

    Returns how many records are too short to have one.
    """
    hash_of, words = create_hash_func(_OVERLAP.hash_config), _Words()
    hashes: set[int] = set()
    too_short = 0
    for source in sources:
        usable = False
        for record in read_records(source, _AS_THEY_ARE, None):
            text = " ".join(_strings(record.value))
            if record.fault or regex.search(r"[\p{Surrogate}\0]", text):
                raise UserError(f"{source.path}:{record.line}: {record.fault or 'not valid UTF-8'}")
            passage = words.word_tokenize(simplify_text(text, _NORMALISATION))
            hashes.update(hash_of(" ".join(ngram)) for ngram in ngrams(passage, _OVERLAP.n_grams))
            too_short += len(passage) < _OVERLAP.n_grams
            usable |= len(passage) >= _OVERLAP.n_grams
        if not usable:
            raise UserError(f"{source.path} has no passage of {_OVERLAP.n_grams} words to look for")
    np.fromiter(hashes, _OVERLAP.hash_config.np_descr).tofile(folder / "benchmarks.index.hashes")
    return too_short


def _strings(value: Any) -> Iterator[str]:
    """Every string of a record, in order: benchmarks agree on no names for question and answer."""
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict | list):
            pending += reversed(value.values() if isinstance(value, dict) else value)
