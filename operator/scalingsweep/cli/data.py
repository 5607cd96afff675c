"""`scalingsweep data`."""

import codecs
import importlib.util
import json
import os
import time
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.progress import DownloadColumn, Progress
from rich.table import Column, Table

from scalingsweep.api.base import UserError
from scalingsweep.cli.output import Format, OutputOption, print_json, stderr, stdout
from scalingsweep_trainer.prepare.options import BPE, UTF_8, BadBytes, InputFormat, Options, Step

if TYPE_CHECKING:
    from scalingsweep_trainer.data.manifest import Manifest

app = typer.Typer(help="Turn text into token files.", no_args_is_help=True, rich_markup_mode=None)

_LOG_SECONDS = 30
_BAD_RECORDS_SHOWN = 5
_STEPS = {
    Step.bad_record: "bad records",
    Step.empty: "empty",
    Step.duplicate: "exact duplicates",
    Step.test_split: "test split",
    Step.quality: "low quality",
    Step.benchmark: "benchmark overlap",
    Step.near_duplicate: "near-duplicates",
}


@app.command()
def prepare(
    inputs: Annotated[
        list[Path], typer.Argument(help="Files or folders: text, JSON Lines (also gzip, zstd) or Parquet.")
    ],
    out: Annotated[Path, typer.Option(help="The folder for the token files. Run again to resume.")],
    tokenizer: Annotated[
        str, typer.Option(help="A Hugging Face name, a tokenizer.json, `bpe` to train one, or `bytes`.")
    ] = "openai-community/gpt2",
    vocab_size: Annotated[
        int | None, typer.Option(min=257, max=1 << 20, help="The size of the `bpe`.  [default: 8192]")
    ] = None,
    end_of_text: Annotated[
        str | None, typer.Option(help="The token after each document, if it is not a usual one.")
    ] = None,
    input_format: Annotated[
        InputFormat | None, typer.Option("--format", help="Read every file as this, whatever its name.")
    ] = None,
    text_field: Annotated[str, typer.Option(help="The key or column that holds the text.")] = "text",
    separator: Annotated[
        str | None, typer.Option(help=r"What divides a text file into documents; \n is a line break.")
    ] = None,
    whole_documents: Annotated[
        bool,
        typer.Option(
            "--whole-documents",
            help="Don't divide at markers such as <|endoftext|>, or stop at repeated lines.",
        ),
    ] = False,
    encoding: Annotated[str, typer.Option(help="The encoding of all text and JSON Lines files.")] = "utf-8",
    bad_bytes: Annotated[
        BadBytes, typer.Option(help="For bytes that are no text: stop, replace them, or skip their document.")
    ] = BadBytes.stop,
    split_names: Annotated[
        bool | None,
        typer.Option(
            help="Whether names such as val and test keep files out of training.  [default: if clear]"
        ),
    ] = None,
    validation_fraction: Annotated[
        float, typer.Option(help="The share of documents to hold out, if no file is named for validation.")
    ] = 0.01,
    quality: Annotated[
        bool, typer.Option("--quality", help="Remove what fails the Gopher rules, made for English prose.")
    ] = False,
    near_duplicates: Annotated[
        bool, typer.Option("--near-duplicates", help="Remove near-duplicates, found by MinHash.")
    ] = False,
    benchmark: Annotated[
        list[Path] | None, typer.Option(help="Remove documents that share 12 words with this. Repeatable.")
    ] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="Processes.  [default: all cores]")] = None,
    output: OutputOption = Format.table,
) -> None:
    """Tokenize documents, remove duplicates, and hold some out for validation."""
    from scalingsweep_trainer.data.manifest import BYTES, REMOVED_FILE

    if not 0 < validation_fraction <= 0.5:
        raise UserError("--validation-fraction must be above 0 and at most 0.5")
    if vocab_size is not None and tokenizer != BPE:
        raise UserError("--vocab-size goes with --tokenizer bpe; other tokenizers have their own")
    if end_of_text is not None and tokenizer == BYTES:
        raise UserError("--end-of-text does not go with --tokenizer bytes, which ends documents with 255")
    if separator and whole_documents:
        raise UserError("--separator divides files and --whole-documents does not: give one of them")
    if importlib.util.find_spec("tokenizers") is None:
        raise UserError("this needs the tokenizers library: install scalingsweep with its `data` extra")
    from scalingsweep_trainer.prepare import pipeline

    options = Options(
        tokenizer=tokenizer,
        vocab_size=vocab_size,
        end_of_text=end_of_text,
        input_format=input_format,
        text_field=text_field,
        separator=separator.replace(r"\n", "\n") if separator else None,
        validation_fraction=validation_fraction,
        quality=quality,
        near_duplicates=near_duplicates,
        benchmarks=tuple(benchmark or ()),
        encoding=_codec(encoding),
        bad_bytes=bad_bytes,
        whole_documents=whole_documents,
        split_names=split_names,
    )
    with _Bar() as bar:
        corpus = pipeline.prepare(inputs, out, options, workers or _cores(), _notify, bar.show)
    _locate_bad_records(corpus, out / REMOVED_FILE)
    if output == Format.json:
        print_json(corpus.to_dict())
    else:
        _print_report(corpus, out / REMOVED_FILE)


class _Bar(Progress):
    """A bar on a terminal; in a Job's log, a line now and then."""

    def __init__(self) -> None:
        columns = (*Progress.get_default_columns(), DownloadColumn())
        super().__init__(*columns, console=stderr, transient=True, disable=not stderr.is_terminal)
        self._task = self.add_task("preparing", total=None)
        self._logged = time.monotonic()

    def show(self, done: int, total: int) -> None:
        self.update(self._task, completed=done, total=total)
        if self.disable and time.monotonic() - self._logged >= _LOG_SECONDS:
            _notify(f"read {done / 1e6:,.0f} of {total / 1e6:,.0f} MB")
            self._logged = time.monotonic()


def _codec(encoding: str) -> str:
    try:
        "text".encode(encoding)
    except LookupError as error:
        raise UserError(f"--encoding {encoding} is not known: try utf-8, utf-16 or cp1252") from error
    name = codecs.lookup(encoding).name
    return UTF_8 if name == "utf-8" else name


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _notify(message: str) -> None:
    stderr.print(message, soft_wrap=True)


def _locate_bad_records(corpus: "Manifest", removed: Path) -> None:
    if count := corpus.removed[Step.bad_record]:
        with removed.open() as lines:
            bad = (entry for entry in map(json.loads, lines) if entry["step"] == Step.bad_record)
            for entry in islice(bad, min(count, _BAD_RECORDS_SHOWN)):
                _notify(f"bad record: {entry['file']}:{entry['line']}: {entry['reason']}")


def _print_report(corpus: "Manifest", removed: Path) -> None:
    table = Table("", Column("documents", justify="right"), Column("tokens", justify="right"), box=None)
    total = corpus.train.documents + corpus.validation.documents + sum(corpus.removed.values())
    table.add_row("read", f"{total:,}")
    for step, count in corpus.removed.items():
        table.add_row(f"removed: {_STEPS[Step(step)]}", f"{count:,}")
    for name, split in ("training", corpus.train), ("validation", corpus.validation):
        table.add_row(name, f"{split.documents:,}", f"{split.tokens:,}")
    stdout.print(table)
    stdout.print(f"\nThe vocabulary has {corpus.vocab_size:,} tokens.")
    if any(corpus.removed.values()):
        stdout.print(f"Each removed record is listed in {removed}", soft_wrap=True)
