"""The data as `run` finds it on this machine."""

from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from scalingsweep.api.base import UserError, evolve
from scalingsweep.api.contract import DataFacts
from scalingsweep.api.spec import Spec
from scalingsweep.api.variant import Variant
from scalingsweep.planning.stated_data import manifest_of, stated_facts


def local_path(variant: Variant) -> str | None:
    return variant.data.path and str(Path(variant.data.path).expanduser().absolute())


def local_facts(spec: Spec) -> DataFacts | None:
    """The vocabulary and size that a sweep's first task would find, or None if the data is not here."""
    variant = spec.baseline
    path = local_path(variant)
    if variant.has_own_trainer:
        with suppress(OSError):
            return stated_facts(Path(manifest_of(path)).read_bytes(), variant) if path else None
        return None
    if not (Path(path).exists() if path else variant.data.built_in and find_spec("torch")):
        return None
    from scalingsweep_trainer.data import open_corpus  # NumPy loads only when there is data to open

    data = evolve(variant.data, path=path)
    try:
        corpus = open_corpus(data, variant.model.vocab_size, variant.context_length)
    except UserError:
        if variant.data.claim_name:
            return None  # the path is one in the claim, and something else has that name here
        raise
    return DataFacts(vocab_size=corpus.vocab_size, unique_tokens=corpus.unique_tokens)
