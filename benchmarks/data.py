"""Tokenizing against the bare library call, loading against a training step, and what cleaning finds."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from scalingsweep.api.contract import Run
from scalingsweep.api.training import Data
from scalingsweep_trainer.data import open_corpus
from scalingsweep_trainer.data.built_in import source_files
from tests.trainer.planted_corpus import invent_prose, plant, score

SCALINGSWEEP = str(Path(sys.executable).with_name("scalingsweep"))
TOKENIZER = "openai-community/gpt2"


def write_corpus(path: Path, megabytes: int, document_chars: int) -> None:
    """The built-in corpus over and over, in numbered documents, so that none is a duplicate."""
    text = b"".join(source_files().values()).decode()
    starts = cycle(range(0, len(text) - document_chars, document_chars))
    with path.open("w") as file:
        for number, start in enumerate(islice(starts, megabytes * 10**6 // document_chars)):
            file.write(json.dumps({"text": f"{number} {text[start : start + document_chars]}"}) + "\n")


def run_prepare(*arguments: str | Path) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds, and the peak MB of all its processes together."""
    peaks: dict[str, int] = {}
    started, before = time.perf_counter(), os.times()
    process = subprocess.Popen([SCALINGSWEEP, "data", "prepare", *arguments], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(OSError, IndexError):  # a process may end while it is being looked at
            children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
            for pid in [str(process.pid), *children]:
                peaks[pid] = int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])
        time.sleep(0.05)
    if process.returncode:
        sys.exit(process.returncode)
    after = os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return time.perf_counter() - started, cpu, sum(peaks.values()) / 1024


def run_bare(path: Path) -> tuple[float, float]:
    """Wall and CPU seconds inside `encode_batch_fast` alone: no start-up, reading, ids or writing."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_pretrained(TOKENIZER)
    wall = cpu = 0.0
    with path.open() as lines:
        while texts := [json.loads(line)["text"] for line in islice(lines, 1000)]:
            wall, cpu = wall - time.perf_counter(), cpu - time.process_time()
            tokenizer.encode_batch_fast(texts, add_special_tokens=False)
            wall, cpu = wall + time.perf_counter(), cpu + time.process_time()
    return wall, cpu


def tokenizing(folder: Path, sizes: list[int], document_chars: int) -> None:
    for megabytes in sizes:
        corpus = folder / "text.jsonl"
        write_corpus(corpus, megabytes, document_chars)
        wall, cpu, peak = run_prepare(corpus, "--tokenizer", TOKENIZER, "--out", folder / f"{megabytes}")
        bare_wall, bare_cpu = run_bare(corpus)
        print(
            f"{megabytes} MB: prepare {cpu:.1f} s CPU, {wall:.1f} s wall, {peak:.0f} MB; "
            f"bare {bare_cpu:.1f} s CPU, {bare_wall:.1f} s wall; "
            f"speed {bare_cpu / cpu:.0%} of bare by CPU, {bare_wall / wall:.0%} by wall",
            flush=True,
        )


def loading(folder: Path) -> None:
    """The smaller the model and the vocabulary, the cheaper a step: these are the hardest cases."""
    from benchmarks.runs import plan_run
    from scalingsweep_trainer.optim.hyperparameters import hyperparameters

    corpora = {"built-in": Data()}
    for files in 10, 1000:
        (shards := folder / f"{files}-files").mkdir()
        for index in range(files):
            tokens = np.random.default_rng(index).integers(0, 256, 250_000_000 // files, np.uint16)
            tokens.tofile(shards / f"{index:04}.bin")
        corpora[f"500 MB in {files} files"] = Data(path=str(shards))
    for params, context, step_tokens in (15e3, 64, 512), (100e3, 64, 512), (100e3, 2048, 8192):
        run = plan_run(params, 60_000, context_length=context, batch_tokens=step_tokens)
        step, batch = time_step(run), hyperparameters(run).batch
        print(f"{run.params:,} params, {batch} x {context} tokens: a step takes {step * 1e3:.1f} ms")
        for name, data in corpora.items():
            started = time.process_time()
            corpus = open_corpus(data, 256, context)
            opened = time.process_time()
            for start in range(0, 2000 * batch, batch):
                corpus.train_batch(0, start, batch)
            load = (time.process_time() - opened) / 2000
            print(f"  {name}: load {load * 1e6:.0f} us, {load / step:.2%}; open {opened - started:.2f} s")


def time_step(run: Run) -> float:
    """The median CPU seconds of the real trainer's step, on one thread."""
    import torch

    from scalingsweep_trainer.distributed.world import World
    from scalingsweep_trainer.hardware.execution import Hardware
    from scalingsweep_trainer.optim.hyperparameters import hyperparameters
    from scalingsweep_trainer.training.learner import Learner

    torch.set_num_threads(1)
    world, settings = World(torch.device("cpu")), hyperparameters(run)
    learner = Learner(run, settings, Hardware.of(world).fit(run, settings), world)
    learner.initialize()
    seconds = []
    for _ in range(settings.steps):
        sequences = torch.randint(run.vocab_size, (1, settings.batch, run.context_length + 1))
        started = time.process_time()
        learner.step(sequences)
        seconds.append(time.process_time() - started)
    return float(np.median(seconds))


def cleaning(folder: Path, prose: Path | None) -> None:
    documents = list(dict.fromkeys(prose.read_text().splitlines())) if prose else invent_prose(4000)
    kinds = plant(documents, folder)
    corpus, out = folder / "corpus.jsonl", folder / "clean"
    steps = ["--quality", "--near-duplicates", "--benchmark", str(folder / "benchmark.jsonl")]
    _, cpu, peak = run_prepare(corpus, "--tokenizer", "bytes", *steps, "--out", out)
    print(f"cleaning {corpus.stat().st_size / 1e6:.1f} MB: {cpu:.1f} s CPU, {peak:.0f} MB")
    for kind, (removed, count) in score(kinds, out).items():
        print(f"  {kind}: {removed.total()} of {count} removed {dict(removed)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["tokenizing", "loading", "cleaning"])
    parser.add_argument("--megabytes", type=int, nargs="+", default=[50, 500])
    parser.add_argument("--document-chars", type=int, default=4000)
    parser.add_argument("--prose", type=Path, help="clean documents to plant among, one on each line")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        if arguments.only in (None, "tokenizing"):
            tokenizing(Path(name), arguments.megabytes, arguments.document_chars)
        if arguments.only in (None, "loading"):
            loading(Path(name))
        if arguments.only in (None, "cleaning"):
            cleaning(Path(name), arguments.prose)


if __name__ == "__main__":
    main()
