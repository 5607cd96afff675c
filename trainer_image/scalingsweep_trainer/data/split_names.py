"""The words by which a file's path tells what the file is for."""

import re
from typing import Literal

Role = Literal["train", "validation", "test"]

_WORDS: dict[Role, list[str]] = {
    "train": ["train", "training"],
    "validation": ["val", "valid", "validation", "dev", "eval", "evaluation", "heldout", "holdout"],
    "test": ["test", "testing"],
}
_ROLES = {word + ending: role for role, words in _WORDS.items() for word in words for ending in ("", "set")}
_FILLERS = {"data", "of", "part", "set", "shard", "split"}


def role_in(path: str) -> Role | None:
    """What the last word that names a split says."""
    return next((_ROLES[word] for word in reversed(_words(path)) if word in _ROLES), None)


def is_only_a_split(name: str) -> bool:
    """True of `dev` and `test-00001-of-00002.txt`, and false of `the-turing-test.txt`."""
    words = [word for word in _words(name.split(".")[0]) if word not in _FILLERS]
    return len(words) == 1 and words[0] in _ROLES


def _words(path: str) -> list[str]:
    return [re.sub("[-_ ]", "", word) for word in re.findall("h[eo]ld[-_ ]out|[a-z]+", path.lower())]
