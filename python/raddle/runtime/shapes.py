"""The shapes of a kernel's outputs, from the formulas in its signature.

The runtime evaluates those on numbers only, and torch.compile traces with symbols. Nothing is
checked here: given sizes that disagree, the launch has the message.
"""

import ctypes
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

Formula = Any
"""A number, the name of a dimension or a scalar, or a list of an operator and its operands."""

Size = Any
"""An int, or a symbol of torch's."""


def _divide(left: Size, right: Size) -> Size:
    if right == 0:
        return 0
    return left / right if isinstance(left, float) else left // right


_OPERATORS: dict[str, Callable[..., Size]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
    "%": lambda left, right: left % right if right != 0 else 0,
    "min": min,
    "max": max,
    "==": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    "&&": lambda left, right: left and right,
    "||": lambda left, right: left or right,
    "!": operator.not_,
    "where": lambda condition, chosen, other: chosen if condition else other,
    "f32": float,
    "i64": int,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": lambda value, count: value << count if 0 <= count < 64 else 0,
    ">>": lambda value, count: value >> (count if 0 <= count < 64 else 63),
}


def evaluate(formula: Formula, known: dict[str, Size]) -> Size:
    """What isn't known counts as 0, as a dimension of a tensor that is left out does."""
    if isinstance(formula, str):
        value = known.get(formula, 0)
    elif isinstance(formula, list):
        value = _OPERATORS[formula[0]](*(evaluate(each, known) for each in formula[1:]))
    else:
        return formula
    return ctypes.c_float(value).value if isinstance(value, float) else value


def names_in(formulas: Iterable[Formula]) -> Iterator[str]:
    for formula in formulas:
        if isinstance(formula, str):
            yield formula
        elif isinstance(formula, list):
            yield from names_in(formula[1:])


def _inverse(formula: Formula, extent: Formula, known: set[str]) -> tuple[str, Formula] | None:
    """The one unknown name of `formula`, and its value where the formula equals `extent`."""
    if isinstance(formula, str):
        return None if formula in known else (formula, extent)
    if not (isinstance(formula, list) and formula[0] in ("+", "-", "*")):
        return None
    sign, left, right = formula
    opposite = {"+": "-", "-": "+", "*": "/"}[sign]
    if known.issuperset(names_in([right])):
        return _inverse(left, [opposite, extent, right], known)
    if known.issuperset(names_in([left])):
        rest = ["-", left, extent] if sign == "-" else [opposite, extent, left]
        return _inverse(right, rest, known)
    return None


def solve(extents: dict[str, Formula], given: Iterable[str]) -> dict[str, Formula]:
    """Formulas, in order, for the dimensions that follow from named extents and `given` names."""
    known, solved = set(given), {}
    plain_first = sorted(extents.items(), key=lambda pair: isinstance(pair[1], list))
    while found := next(filter(None, (_inverse(f, name, known) for name, f in plain_first)), None):
        solved[found[0]] = found[1]
        known.add(found[0])
    return solved


def unpacked_shape(array: Any) -> Sequence[Size]:
    """In elements of 4 bits, which pair up along the last axis of stride 1."""
    strides = array.stride() if hasattr(array, "stride") else array.strides
    units = [axis for axis, stride in enumerate(strides) if stride == 1] or [len(strides) - 1]
    return [size * (1 + (axis == units[-1])) for axis, size in enumerate(array.shape)]
