"""Runs `scalingsweep data prepare` in this process, and reads back what it wrote."""

import json

import numpy as np
from typer.testing import CliRunner

from scalingsweep.cli.data import app


def prepare(*arguments, out, tokenizer="bytes"):
    arguments = [*map(str, arguments), "--out", str(out), "--tokenizer", str(tokenizer), "-o", "json"]
    return json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)


def documents(out, name):
    """The token ids of each document in train.bin or val.bin."""
    manifest = json.loads((out / "scalingsweep.json").read_text())
    tokens = np.fromfile(out / name, f"<u{manifest['tokenBits'] // 8}")
    ends = np.flatnonzero(tokens == manifest["endOfText"]) + 1
    return [document[:-1].tolist() for document in np.split(tokens, ends)[:-1]]


def texts(out, *names):
    """The documents in these files of a corpus of bytes; by default all, the held-out ones first."""
    return [bytes(ids).decode() for name in names or ("val.bin", "train.bin") for ids in documents(out, name)]


def removed(out):
    return [json.loads(line) for line in (out / "removed.jsonl").read_text().splitlines()]


def contents(out):
    return {path.name: path.read_bytes() for path in out.iterdir()}
