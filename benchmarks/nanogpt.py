"""How much sooner than a tuned nanoGPT does the trainer reach its final validation loss, at equal size?

nanoGPT's own train.py runs unchanged, on the built-in corpus, and is judged on the same held-out tokens.
"""

import argparse
import contextlib
import io
import math
import pickle
import runpy
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch

from benchmarks.runs import Timed, built_in_corpus, clock, plan_run, train_timed
from scalingsweep.api.contract import Run
from scalingsweep_trainer.data.built_in import read_built_in
from scalingsweep_trainer.hardware.devices import claim_device

LENGTH_STEP = 1.2  # between the lengths that our trainer tries


class _Stopwatch(io.StringIO):
    """Stands in for stdout, and notes when train.py reports its first validation and each logged step."""

    def __init__(self, gpu: bool) -> None:
        super().__init__()
        self._gpu = gpu
        self.times: list[float] = []

    def write(self, text: str) -> int:
        if text.startswith(("step 0:", "iter ")):
            self.times.append(clock(self._gpu))
        return len(text)


def run_nanogpt(checkout: Path, run: Run, settings: dict[str, Any]) -> tuple[torch.nn.Module, list[float]]:
    gpu = run.gpus > 0
    settings = {
        "dataset": "corpus",
        "block_size": run.context_length,
        "gradient_accumulation_steps": 1,
        "eval_interval": 10**9,
        "eval_iters": 1,
        "device": "cuda" if gpu else "cpu",
        "dtype": "bfloat16" if gpu else "float32",
        "compile": gpu,
    } | settings
    arguments = ["train.py", *(f"--{name}={value}" for name, value in settings.items())]
    stopwatch, contents = _Stopwatch(gpu), read_built_in(None)
    torch.compiler.reset()  # or a search would use up the recompilations that torch allows
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("configurator.py").symlink_to(checkout / "configurator.py")
        data = Path("data/corpus")
        data.mkdir(parents=True)
        for name, stream in ("train", contents.train), ("val", contents.held_out):
            stream.read([0], len(stream)).astype(np.uint16).tofile(data / f"{name}.bin")
        (data / "meta.pkl").write_bytes(pickle.dumps({"vocab_size": run.vocab_size}))
        with (
            mock.patch.multiple(sys, argv=arguments, path=[str(checkout), *sys.path]),
            contextlib.redirect_stdout(stopwatch),
        ):
            model = runpy.run_path(str(checkout / "train.py"))["model"]
    return getattr(model, "_orig_mod", model), stopwatch.times


def train_nanogpt(checkout: Path, run: Run, rate: float, batch: int, depth: int) -> Timed:
    def params(width: int) -> int:
        """As we count ours: the tied embedding counts as the head, and the positions' table is left out."""
        return depth * (12 * width**2 + 2 * width) + width + width * run.vocab_size

    heads = run.shape.heads
    multiple = heads * (8 if run.gpus else 1)
    width = min(range(multiple, 4096, multiple), key=lambda width: abs(params(width) - run.params))
    last = run.tokens // (batch * run.context_length) - 1
    model, (began, after_first, ended) = run_nanogpt(
        checkout,
        run,
        {"n_layer": depth, "n_head": heads, "n_embd": width, "batch_size": batch}
        | {"learning_rate": rate, "min_lr": rate / 10, "beta2": 0.99, "warmup_iters": 100}
        | {"max_iters": last, "lr_decay_iters": last, "log_interval": last},
    )
    held_out = torch.from_numpy(built_in_corpus(run.context_length).validation())
    with torch.no_grad():
        parts = held_out.to("cuda" if run.gpus else "cpu").split(64)
        loss = sum(len(part) * model(part[:, :-1], part[:, 1:].contiguous())[1].item() for part in parts)
    timed = Timed(loss / len(held_out), ended - after_first, after_first - began)
    print(
        f"nanoGPT  {depth} x {width}, {params(width):,} params, rate {rate:g}, batch {batch}: {_say(timed)}"
    )
    return timed


def tune(train: Callable[..., Timed], start: tuple[float, ...]) -> Timed:
    """The best run once no setting is the better for being halved or doubled."""
    train, best = cache(train), start
    while True:
        before = best
        for index, factor in ((index, factor) for index in range(len(start)) for factor in (2, 0.5)):
            while True:
                value = type(best[index])(best[index] * factor)
                trial = (*best[:index], value, *best[index + 1 :])
                if not value or not train(*trial).loss < train(*best).loss:
                    break
                best = trial
        if best == before:
            return train(*best)


def shortest_run_to(loss: float, train: Callable[[float], Timed], tokens: float) -> Timed:
    """A whole run, with its own schedule, that ends at or below `loss` where the next shorter does not."""
    timed = train(tokens)
    if timed.loss <= loss:
        while (shorter := train(tokens := tokens / LENGTH_STEP)).loss <= loss:
            timed = shorter
    while not timed.loss <= loss:
        timed = train(tokens := tokens * LENGTH_STEP)
    return timed


def race(checkout: Path, run: Run, rate: float, batch: int, depth: int | None, search: bool) -> None:
    """With `depth`, nanoGPT's depth is searched too, from there. Without, it has ours."""

    def theirs(rate: float, batch: int, depth: int = run.shape.depth) -> Timed:
        return train_nanogpt(checkout, run, rate, batch, depth)

    def ours(tokens: float) -> Timed:
        shorter = plan_run(run.params, tokens, context_length=run.context_length, gpu=run.gpus > 0)
        timed = train_timed(shorter)
        print(f"ours     {shorter.params:,} params, {shorter.tokens:,} tokens: {_say(timed)}")
        return timed

    claim_device(run.gpus, local_rank=0)  # so that nanoGPT has the same threads and allocator
    print(f"nanoGPT trains on {run.tokens:,} tokens, with a context of {run.context_length}")
    start = (rate, batch, depth) if depth else (rate, batch)
    peer = tune(theirs, start) if search else theirs(*start)
    if not math.isfinite(peer.loss):
        sys.exit("nanoGPT diverged: start from a lower --rate")
    best = shortest_run_to(peer.loss, ours, run.tokens / 4)
    whole = (peer.seconds + peer.first_step_seconds) / (best.seconds + best.first_step_seconds)
    print(f"nanoGPT at its best: {_say(peer)}\nours:                {_say(best)}")
    print(
        f"{peer.seconds / best.seconds:.2f} times sooner; {whole:.2f} with the first step and its compiling"
    )


def _say(timed: Timed) -> str:
    return f"loss {timed.loss:.4f} in {timed.seconds:.1f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="a checkout of github.com/karpathy/nanoGPT")
    parser.add_argument("--params", type=float, default=0.2e6)
    parser.add_argument("--tokens", type=float, default=4e6, help="the length of nanoGPT's runs")
    parser.add_argument("--rate", type=float, default=4e-3, help="where nanoGPT's search starts")
    parser.add_argument("--batch", type=int, default=16, help="the same, in sequences")
    parser.add_argument("--depth", type=int, help="the same; left out, nanoGPT has our depth")
    parser.add_argument("--no-search", action="store_true", help="takes those as already tuned")
    parser.add_argument("--context", type=int, default=64)
    parser.add_argument("--gpu", action="store_true")
    options = parser.parse_args()
    run = plan_run(options.params, options.tokens, context_length=options.context, gpu=options.gpu)
    race(options.checkout.resolve(), run, options.rate, options.batch, options.depth, not options.no_search)


if __name__ == "__main__":
    main()
