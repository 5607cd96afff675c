"""The inputs in batches, each of which ends at a position that a later run can resume from."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from scalingsweep.api.base import Model, UserError
from scalingsweep_trainer.prepare.documents import read_documents
from scalingsweep_trainer.prepare.options import Options
from scalingsweep_trainer.prepare.sources import Record, Source

BATCH_CHARS = 1 << 18
_RECORD_OVERHEAD = 64  # so that a flood of empty records also fills a batch


class Position(Model):
    source: int = 0
    """The file being read."""
    records: int = 0
    """How many of its records are done."""
    checksum: int = 0
    """Of the earlier files' stamps and those records. So a damaged file may be repaired, and resumed."""


@dataclass(frozen=True)
class Batch:
    records: list[tuple[Source, Record]]
    end: Position
    bytes_read: int

    @property
    def texts(self) -> list[str]:
        return [record.value for _, record in self.records]


def read_batches(sources: Sequence[Source], options: Options, after: Position) -> Iterator[Batch]:
    changed = UserError("the input read so far has changed: delete the output folder to start again")
    if after.source > len(sources):
        raise changed
    records: list[tuple[Source, Record]] = []
    stamps = bytes_before = chars = 0
    for index, source in enumerate(sources):
        if index >= after.source:
            documents, done, checksum = read_documents(source, options), 0, stamps
            if index == after.source:
                for record in islice(documents, after.records):
                    done, checksum = done + 1, zlib.crc32(record.value.encode(), checksum)
                if (done, checksum) != (after.records, after.checksum):
                    raise changed
            for record in documents:
                records.append((source, record))
                done, checksum = done + 1, zlib.crc32(record.value.encode(), checksum)
                chars += len(record.value) + _RECORD_OVERHEAD
                if chars >= BATCH_CHARS:
                    end = Position(source=index, records=done, checksum=checksum)
                    yield Batch(records, end, bytes_before + record.offset)
                    records, chars = [], 0
        stamps, bytes_before = zlib.crc32(source.stamp, stamps), bytes_before + source.size
    if after.source == len(sources) and after.checksum != stamps:
        raise changed
    yield Batch(records, Position(source=len(sources), checksum=stamps), bytes_before)
