"""Which input files are trained on, held out or left alone, as their names say."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from scalingsweep.api.base import UserError
from scalingsweep_trainer.data.split_names import Role, is_only_a_split, role_in
from scalingsweep_trainer.prepare.options import InputFormat, Options
from scalingsweep_trainer.prepare.sources import Source

# The first copy of a document is kept, so in this order nothing held out is trained on.
_ORDER: list[Role] = ["test", "validation", "train"]
_NAMED_SHARE = 0.9  # of the bytes; the rest may be a licence, or a description of the data set


def assign_roles(sources: Sequence[Source], inputs: Sequence[Path], options: Options) -> list[Source]:
    """The sources with their roles, in the order to read them."""
    if options.split_names is False:
        return list(sources)
    # What all the inputs share, such as /home/dev, tells none from another.
    root = os.path.commonpath([_absolute(path) for path in inputs])
    names = {source: _absolute(source.path).relative_to(root) for source in sources}
    roles = {source: _role(source, name) for source, name in names.items()}
    held_out = [source for source in sources if roles[source] not in (None, "train")]
    if len(held_out) == len(sources):
        raise UserError(
            f"every input is named as a validation or test split, such as {held_out[0].path}: "
            "add the training files, or give --no-split-names to train on these"
        )
    named_bytes = sum(source.size for source, role in roles.items() if role)
    is_divided = "train" in roles.values() and named_bytes >= _NAMED_SHARE * sum(file.size for file in roles)
    for source in [] if options.split_names or is_divided else held_out:
        # --format also reads source code, where `test` is a folder like any other.
        if options.input_format or not is_only_a_split(names[source].parts[0]):
            raise UserError(
                f"{source.path} may be a {roles[source]} split, or only be named like one: "
                "give --split-names to keep such files out of training, or --no-split-names to train on all"
            )
    assigned = [replace(source, role=roles[source] or "train") for source in sources]
    return sorted(assigned, key=lambda source: _ORDER.index(source.role))


def _absolute(path: Path) -> Path:
    """Keeps the names of links, which in the Hugging Face cache lead to files named by hash."""
    return Path(os.path.normpath(path.absolute()))


def _role(source: Source, name: Path) -> Role | None:
    # A text file may be named for its title: validation/night-train.txt is held out.
    plain = list(filter(is_only_a_split, name.parts)) if source.format == InputFormat.text else []
    return role_in("/".join(plain or name.parts))
