"""Everything but the input files that decides what a prepared corpus holds. Light enough for the CLI."""

from enum import StrEnum
from pathlib import Path

from scalingsweep.api.base import Model

BPE = "bpe"
UTF_8 = "utf-8-sig"  # with or without a byte order mark


class InputFormat(StrEnum):
    text = "text"
    jsonl = "jsonl"
    parquet = "parquet"


class BadBytes(StrEnum):
    """What to do with bytes that are no text in the given encoding."""

    stop = "stop"
    substitute = "replace"
    skip = "skip"


class Step(StrEnum):
    """What removes records, in order. A record counts against the first step that would remove it."""

    bad_record = "badRecord"
    empty = "empty"
    duplicate = "exactDuplicate"
    test_split = "testSplit"
    quality = "quality"
    benchmark = "benchmarkOverlap"
    near_duplicate = "nearDuplicate"


class Options(Model):
    tokenizer: str
    """`bytes`, `bpe`, a tokenizer.json or its folder, or a name on the Hugging Face Hub."""
    vocab_size: int | None = None
    """The size of the BPE to train."""
    end_of_text: str | None = None
    """The token after each document, if it is not one of the usual ones."""
    input_format: InputFormat | None = None
    """Overrides what the files' names say."""
    text_field: str = "text"
    """The key or column that holds a document."""
    separator: str | None = None
    """What divides the documents of a text file."""
    validation_fraction: float = 0.01
    """The share of documents to hold out."""
    quality: bool = False
    """Whether to apply the Gopher quality and repetition rules."""
    near_duplicates: bool = False
    """Whether to remove near-duplicates."""
    benchmarks: tuple[Path, ...] = ()
    """Files whose passages no document may contain."""
    encoding: str = UTF_8
    """Of text and JSON Lines."""
    bad_bytes: BadBytes = BadBytes.stop
    whole_documents: bool = False
    """Whether a file or record is one document, whatever it holds."""
    split_names: bool | None = None
    """Whether files' names say what is held out. By default they do where that is clear."""

    @property
    def stamp(self) -> str:
        """Identifies them. Those added after 0.1.0 count only if set, so its output still matches."""
        later = ("encoding", "bad_bytes", "whole_documents", "split_names")
        unset = {name for name in later if getattr(self, name) == Options.model_fields[name].default}
        return self.model_dump_json(exclude={"benchmarks", *unset})

    @property
    def cleaning(self) -> list[Step]:
        """The optional steps that are asked for."""
        asked = {
            Step.quality: self.quality,
            Step.benchmark: self.benchmarks,
            Step.near_duplicate: self.near_duplicates,
        }
        return [step for step, wanted in asked.items() if wanted]
