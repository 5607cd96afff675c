"""What a folder from `data prepare` states about itself, for a sweep with a user's own trainer.

Such a trainer may read any kind of data, so a folder that states nothing is no fault.
"""

from pydantic import Field, ValidationError

from scalingsweep.api.base import Model, Positive
from scalingsweep.api.contract import RESULT_VARIABLE, DataFacts
from scalingsweep.api.variant import Variant


class _Split(Model):
    tokens: Positive


class _CorpusManifest(Model):
    vocab_size: int = Field(ge=2)
    train: _Split


def may_state_more(variant: Variant) -> bool:
    """Whether the data could tell something that the spec does not."""
    return not variant.data.built_in and not (variant.model.vocab_size and variant.data.unique_tokens)


def manifest_of(data_path: str) -> str:
    return f"{data_path.removesuffix('/train.bin')}/scalingsweep.json"


def reader_for(data_path: str) -> list[str]:
    """A command that answers with the manifest. It runs in the user's image, which may hold the data."""
    return ["sh", "-c", f'cat "$1" >"${RESULT_VARIABLE}" || :', "scalingsweep", manifest_of(data_path)]


def stated_facts(manifest: str | bytes, variant: Variant) -> DataFacts | None:
    try:
        stated = _CorpusManifest.model_validate_json(manifest)
    except ValidationError:
        return None
    return DataFacts(
        vocab_size=variant.model.vocab_size or stated.vocab_size,
        unique_tokens=variant.data.unique_tokens or stated.train.tokens,
    )
