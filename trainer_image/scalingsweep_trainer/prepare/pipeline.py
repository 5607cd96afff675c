"""One pass from input files to a corpus: read, clean and tokenize in parallel, then keep or remove in order.

The output depends on the inputs and options alone, not on the workers or on interruptions.
"""

import hashlib
import importlib.util
import json
import shutil
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from scalingsweep.api.base import UserError
from scalingsweep_trainer.data import manifest
from scalingsweep_trainer.data.manifest import REMOVED_FILE, TRAIN_FILE, VALIDATION_FILE, Manifest, Split
from scalingsweep_trainer.prepare.batches import read_batches
from scalingsweep_trainer.prepare.draft import Draft, publish
from scalingsweep_trainer.prepare.encoder import Encoder, create_encoder, load_encoder
from scalingsweep_trainer.prepare.options import Options, Step
from scalingsweep_trainer.prepare.sources import Record, Source, find_sources
from scalingsweep_trainer.prepare.splits import assign_roles
from scalingsweep_trainer.prepare.survey import survey
from scalingsweep_trainer.prepare.workers import Outcome, process_batches

CHECKPOINT_SECONDS = 5.0
_BYTES_A_WORKER = 1 << 19  # less is done before another process has started
_GOLDEN_RATIO = 0.6180339887498949

Notify = Callable[[str], None]
Advance = Callable[[int, int], None]


def prepare(
    inputs: Sequence[Path], out: Path, options: Options, workers: int, notify: Notify, advance: Advance
) -> Manifest:
    """Writes the corpus to `out`, or resumes it. `advance` hears the bytes read and their total."""
    if options.cleaning and not all(map(importlib.util.find_spec, ["datatrove", "regex", "xxhash"])):
        raise UserError("cleaning needs datatrove: install scalingsweep with its `clean` extra")
    sources, skipped = find_sources(inputs, options.input_format, out)
    benchmarks, unread = find_sources(options.benchmarks, None, out)
    if skipped := skipped + unread:
        notify(f"passing over {len(skipped):,} files that are not named as data, such as {skipped[0]}")
    sources = assign_roles(sources, inputs, options)
    for role, use in ("validation", "holding out just"), ("test", "leaving out"):
        if named := [source.path for source in sources if source.role == role]:
            notify(f"{use} the files that are named as a {role} split: {named[0]} ({len(named):,} in all)")
    settings = _identify(options.stamp, benchmarks)
    identity = _identify(settings, sources)

    publish(out)
    if not (out / manifest.MANIFEST_FILE).exists():
        if out.exists() and {path.name for path in out.iterdir()} - {
            manifest.UNFINISHED_FOLDER,
            "lost+found",
        }:
            raise UserError(f"{out} is not empty: choose a new folder for --out")
        try:
            with Draft(out, settings) as draft:
                if draft.resumed:
                    notify(f"resuming after {sum(draft.state.documents.values()):,} documents")
                    encoder = load_encoder(options, draft.folder)
                else:
                    survey(sources, options)
                    training = [source for source in sources if source.role == "train"]
                    encoder = create_encoder(options, training, draft.folder)
                    _index(benchmarks, draft.folder, notify)
                _fill(draft, sources, options, encoder, workers, advance)
                draft.seal(_describe(draft, options, encoder, identity))
        except sqlite3.Error as error:
            busy = error.sqlite_errorcode == sqlite3.SQLITE_BUSY
            raise UserError(f"{out}: {'another process is preparing it' if busy else error}") from error
        publish(out)
    finished = manifest.read_manifest(out)
    if finished.source != identity:
        raise UserError(f"{out} holds a corpus of other inputs or options: delete it, or choose a new folder")
    return finished


def _identify(settings: str, sources: Sequence[Source]) -> str:
    return hashlib.sha256(b"".join([settings.encode(), *(file.stamp for file in sources)])).hexdigest()[:16]


def _index(benchmarks: Sequence[Source], folder: Path, notify: Notify) -> None:
    if benchmarks:
        from scalingsweep_trainer.prepare.cleaning import index_benchmarks

        if too_short := index_benchmarks(benchmarks, folder):
            notify(f"{too_short:,} benchmark records are too short to look for")


def _fill(
    draft: Draft,
    sources: Sequence[Source],
    options: Options,
    encoder: Encoder,
    workers: int,
    advance: Advance,
) -> None:
    total = sum(source.size for source in sources)
    batches = read_batches(sources, options, draft.state.position)
    workers = min(workers, total // _BYTES_A_WORKER + 1)
    has_validation = any(source.role == "validation" for source in sources)
    held_out = 0 if has_validation else options.validation_fraction
    saved = time.monotonic()
    with closing(process_batches(batches, options, draft.folder, encoder, workers)) as processed:
        for batch, outcomes in processed:
            for (source, record), outcome in zip(batch.records, outcomes, strict=True):
                _settle(draft, source, record, outcome, held_out)
            # A start that has kept nothing is not saved, so it can be repeated with better options.
            if draft.state.documents and time.monotonic() - saved >= CHECKPOINT_SECONDS:
                draft.save(batch.end)
                saved = time.monotonic()
            advance(batch.bytes_read, total)
    if draft.state.documents.keys() != {TRAIN_FILE, VALIDATION_FILE}:
        _give_up(draft)
    draft.save(batch.end)


def _settle(draft: Draft, source: Source, record: Record, outcome: Outcome | None, held_out: float) -> None:
    state = draft.state
    if outcome is None:
        step, reason = (Step.bad_record, record.fault) if record.fault else (Step.empty, "")
    elif not draft.is_new(outcome.key):
        step, reason = Step.duplicate, ""
    elif source.role == "test":
        draft.are_new(outcome.bands)  # remembered, so that its near-duplicates go too
        step, reason = Step.test_split, ""
    elif outcome.rejection:
        step, reason = outcome.rejection
    elif outcome.bands and not draft.are_new(outcome.bands):
        step, reason = Step.near_duplicate, ""
    else:
        # Multiples of the golden ratio spread evenly, and fall in step with no pattern in the input.
        is_drawn = sum(state.documents.values()) * _GOLDEN_RATIO % 1 < held_out
        name = VALIDATION_FILE if is_drawn or source.role == "validation" else TRAIN_FILE
        draft.files[name].write(outcome.tokens)
        state.documents[name] = state.documents.get(name, 0) + 1
        state.text_bytes[name] = state.text_bytes.get(name, 0) + outcome.text_bytes
        return
    state.removed[step] = state.removed.get(step, 0) + 1
    entry = {"file": str(source.path), "line": record.line, "step": step, "reason": reason}
    draft.files[REMOVED_FILE].write(json.dumps(entry).encode() + b"\n")


def _give_up(draft: Draft) -> None:
    draft.files[REMOVED_FILE].flush()
    with (draft.folder / REMOVED_FILE).open() as entries:
        first = json.loads(next(entries, "null"))
    draft.close()
    shutil.rmtree(draft.folder)
    if first is None:
        has_text = bool(draft.state.documents)
        cause = "--separator divides a text file into documents" if has_text else "the input holds no text"
    else:
        counts = ", ".join(f"{step} {count:,}" for step, count in draft.state.removed.items())
        cause = (
            f"removed: {counts}; first {first['file']}:{first['line']}: {first['reason'] or first['step']}"
        )
    kept = " and ".join(f"{draft.state.documents.get(name, 0):,}" for name in (TRAIN_FILE, VALIDATION_FILE))
    raise UserError(f"training and validation need a document each, and have {kept} ({cause})")


def _describe(draft: Draft, options: Options, encoder: Encoder, identity: str) -> Manifest:
    state = draft.state
    train, validation = (
        Split(
            documents=state.documents[name],
            tokens=state.sizes[name] * 8 // encoder.token_bits,
            text_bytes=state.text_bytes[name],
        )
        for name in (TRAIN_FILE, VALIDATION_FILE)
    )
    steps = [Step.bad_record, Step.empty, Step.duplicate, *options.cleaning]
    return Manifest(
        tokenizer=options.tokenizer,
        vocab_size=encoder.vocab_size,
        token_bits=encoder.token_bits,
        end_of_text=encoder.end_of_text,
        train=train,
        validation=validation,
        removed={
            step.value: state.removed.get(step, 0) for step in Step if step in steps or step in state.removed
        },
        source=identity,
    )
