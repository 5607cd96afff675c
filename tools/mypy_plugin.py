"""Has mypy check `evolve(value, field=...)` against the value's fields, as it does `dataclasses.replace`."""

from collections.abc import Callable

from mypy.nodes import ARG_NAMED_OPT, ARG_POS, TypeInfo, Var
from mypy.plugin import FunctionSigContext, Plugin
from mypy.types import CallableType, Instance, Type, TypeVarType, get_proper_type

EVOLVE = "scalingsweep.api.base.evolve"
MODEL = "scalingsweep.api.base.Model"


class EvolvePlugin(Plugin):
    def get_function_signature_hook(
        self, fullname: str
    ) -> Callable[[FunctionSigContext], CallableType] | None:
        return _signature if fullname == EVOLVE else None


def _signature(call: FunctionSigContext) -> CallableType:
    if not call.args[0]:
        return call.default_signature
    value = get_proper_type(call.api.get_expression_type(call.args[0][0]))
    model = get_proper_type(value.upper_bound) if isinstance(value, TypeVarType) else value
    if not isinstance(model, Instance) or not model.type.has_base(MODEL):
        call.api.fail("evolve needs a value of one known model type", call.context)
        return call.default_signature
    fields = _fields(model.type)
    return call.default_signature.copy_modified(
        arg_names=[None, *fields],
        arg_kinds=[ARG_POS, *[ARG_NAMED_OPT] * len(fields)],
        arg_types=[value, *fields.values()],
        ret_type=value,
        variables=[],
    )


def _fields(model: TypeInfo) -> dict[str, Type]:
    return {
        name: symbol.node.type
        for base in reversed(model.mro)
        if base.has_base(MODEL)
        for name, symbol in base.names.items()
        if isinstance(symbol.node, Var) and symbol.node.type and not symbol.node.is_classvar
    }


def plugin(_version: str) -> type[Plugin]:
    return EvolvePlugin
