"""An operator as torch's dispatcher needs it, derived from an annotated function."""

import inspect
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple, get_args

DType = Annotated[Any, "a torch or numpy type, a type's name in the language, or None"]
Updated = Annotated[Any, "an array that the operator writes in place"]

# `Any` is what `Array` stands for.
_TYPES: dict[Any, str] = {
    Any: "Tensor",
    Any | None: "Tensor?",
    Updated: "Tensor(a!)",
    DType: "ScalarType?",
    bool: "bool",
    int: "SymInt",
    str: "str",
    float: "float",
    float | None: "float?",
    Sequence[int]: "SymInt[]",
    Sequence[int] | None: "int[]?",
}


class Definition(NamedTuple):
    """The arguments of `library.define` after the name."""

    schema: str
    run: Callable[..., Any]
    fake: Callable[..., Any]
    differentiable: bool


DEFINITIONS: dict[str, Definition] = {}
"""The operators of `torch.ops.raddle`, noted here until torch is there to register them."""


def schema_of(function: Callable[..., Any]) -> str:
    """Such as "(Tensor a, *, bool fast=False) -> Tensor"."""
    signature, declared = inspect.signature(function), []
    for each in signature.parameters.values():
        if each.kind == each.KEYWORD_ONLY and "*" not in declared:
            declared.append("*")
        default = "" if each.default is each.empty else f"={each.default!r}"
        declared.append(f"{_TYPES[each.annotation]} {each.name}{default}")
    result = signature.return_annotation
    several = ", ".join(_TYPES[each] for each in get_args(result))
    return f"({', '.join(declared)}) -> {f'({several})' if several else _TYPES[result]}"
