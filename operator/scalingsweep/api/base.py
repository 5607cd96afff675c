"""What every API type has in common: camelCase keys, finite numbers, and errors that name the field."""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

# FLOPs, parameters and tokens are floats everywhere: 6ND overflows 64-bit integers.
Positive = Annotated[float, Field(gt=0)]
Flops = Annotated[float, Field(ge=1e6, le=1e30)]


class UserError(Exception):
    """Something that the user can put right. The message names the cause and is shown as it is."""


class Model(BaseModel):
    """An immutable value. Unknown keys are ignored, so what a later release adds does no harm."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
        allow_inf_nan=False,
        frozen=True,
        defer_build=True,
    )

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)

    def to_json(self) -> str:
        return self.model_dump_json(exclude_none=True)


M = TypeVar("M", bound=Model)


def evolve(value: M, /, **changes: object) -> M:
    """A copy with some fields changed. mypy checks their names and types, by tools/mypy_plugin.py."""
    return value.model_copy(update=changes)


def explain(error: ValidationError, root: str = "") -> str:
    """One line for each problem, as `spec.budgets[0]: what is wrong`."""
    lines = []
    for problem in error.errors():
        steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in problem["loc"])
        path = (root + "".join(steps)).lstrip(".")
        message = "unknown field" if problem["type"] == "extra_forbidden" else problem["msg"]
        message = message.removeprefix("Value error, ")
        lines.append(f"{path}: {message}" if path else message)
    return "\n".join(lines)
