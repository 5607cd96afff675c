"""Text to tokens: a Hugging Face tokenizer, a BPE trained on the corpus, or bytes."""

import random
import struct
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from scalingsweep.api.base import UserError
from scalingsweep_trainer.data.manifest import BYTES, BYTES_END_OF_TEXT, TOKENIZER_FILE
from scalingsweep_trainer.prepare.boundaries import cut
from scalingsweep_trainer.prepare.documents import read_documents
from scalingsweep_trainer.prepare.options import BPE, Options
from scalingsweep_trainer.prepare.sources import Source

_END_OF_TEXT = ("<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "[SEP]")
_BPE_VOCAB_SIZE = 8192
_BPE_SAMPLE_CHARS = 1 << 25
_PIECE_CHARS = 1 << 20  # the library needs over a hundred bytes for each token that it is working on


class Encoder:
    """Encodes with `tokenizer`, or as bytes if there is none."""

    def __init__(self, tokenizer: Tokenizer | None, end_of_text: str | None) -> None:
        self.tokenizer = tokenizer
        self.vocab_size, self.end_of_text = 256, BYTES_END_OF_TEXT
        if tokenizer is not None:
            # A tokenizer.json may ask to cut every text at 128 tokens, or to pad it.
            tokenizer.no_truncation()
            tokenizer.no_padding()
            tokenizer.encode_special_tokens = True  # a marker that a document speaks of is only text
            vocabulary = tokenizer.get_vocab()
            names = [end_of_text] if end_of_text else _END_OF_TEXT
            name = next((name for name in names if name in vocabulary), None)
            if name is None:
                raise UserError(f"the tokenizer has no {' or '.join(names)}: name a token with --end-of-text")
            self.vocab_size, self.end_of_text = max(vocabulary.values()) + 1, vocabulary[name]
        self.token_bits: Literal[16, 32] = 16 if self.vocab_size <= 1 << 16 else 32

    def encode(self, texts: list[str]) -> list[bytes]:
        """Each document as it lies in a token file."""
        end = self._pack([self.end_of_text])
        if self.tokenizer is None:
            return [np.frombuffer(text.encode(), np.uint8).astype("<u2").tobytes() + end for text in texts]
        encode = partial(self.tokenizer.encode_batch_fast, add_special_tokens=False)
        heads = [text[: cut(text, _PIECE_CHARS)] for text in texts]
        documents = []
        for text, head, encoding in zip(texts, heads, encode(heads), strict=True):
            tokens, rest = self._pack(encoding.ids), text[len(head) :]
            while piece := rest[: cut(rest, _PIECE_CHARS)]:
                tokens, rest = tokens + self._pack(encode([piece])[0].ids), rest[len(piece) :]
            documents.append(tokens + end)
        return documents

    def _pack(self, ids: list[int]) -> bytes:
        return struct.pack(f"<{len(ids)}{'H' if self.token_bits == 16 else 'I'}", *ids)


def load_encoder(options: Options, folder: Path) -> Encoder:
    """The encoder whose tokenizer was saved in `folder`."""
    if options.tokenizer == BYTES:
        return Encoder(None, None)
    return Encoder(Tokenizer.from_file(str(folder / TOKENIZER_FILE)), options.end_of_text)


def create_encoder(options: Options, sources: Sequence[Source], folder: Path) -> Encoder:
    """Fetches or trains the tokenizer, and saves it in `folder`."""
    if options.tokenizer == BYTES:
        (folder / TOKENIZER_FILE).unlink(missing_ok=True)  # of an earlier start with other options
        return Encoder(None, None)
    tokenizer = _train_bpe(options, sources) if options.tokenizer == BPE else _fetch(options.tokenizer)
    encoder = Encoder(tokenizer, options.end_of_text)
    (folder / TOKENIZER_FILE).write_bytes(tokenizer.to_str().encode())
    return encoder


def _fetch(name: str) -> Tokenizer:
    path = Path(name, TOKENIZER_FILE) if Path(name).is_dir() else Path(name)
    try:
        if path.exists() or path.suffix == ".json":
            return Tokenizer.from_file(str(path))
        return Tokenizer.from_pretrained(name)
    except Exception as error:  # the library raises nothing narrower
        raise UserError(f"can't load the tokenizer {name}: {' '.join(str(error).split())}") from error


def _train_bpe(options: Options, sources: Sequence[Source]) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=options.vocab_size or _BPE_VOCAB_SIZE,
        special_tokens=[options.end_of_text or _END_OF_TEXT[0]],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(list(_sample(options, sources)), trainer)
    return tokenizer


def _sample(options: Options, sources: Sequence[Source]) -> Iterator[str]:
    """The start of each file, or of a random choice of them if there are many."""
    left = _BPE_SAMPLE_CHARS
    for source in random.Random(0).sample(sources, len(sources)):
        stop = max(0, left - max(_BPE_SAMPLE_CHARS // len(sources), _PIECE_CHARS))
        for record in read_documents(source, options):
            yield (text := record.value[:_PIECE_CHARS])
            left -= len(text) + 1
            if left <= stop:
                break
        if left <= 0:
            return
