"""Makes a function on arrays a torch operator too, without importing torch."""

import functools
import re
from collections.abc import Callable
from typing import Any, NamedTuple, ParamSpec, TypeVar

from raddle.errors import ArgumentError
from raddle.runtime.tensors import is_masked, is_torch
from raddle.torch.autograd import refuse_derivatives

P = ParamSpec("P")
R = TypeVar("R")


class Definition(NamedTuple):
    schema: str
    run: Callable[..., Any]
    result: Callable[..., Any]
    differentiable: Callable[..., Any] | None


DEFINITIONS: dict[str, Definition] = {}


def operator(
    schema: str, result: Callable[..., Any], differentiable: Callable[..., Any] | None = None
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Sends calls on torch tensors through `torch.ops.raddle`, where torch.compile can trace them.

    `result` takes the same arguments, checks them and allocates what the function returns. torch
    calls it alone on tensors that have no memory, and whose sizes may be symbols.
    `differentiable` takes the calls in which a tensor needs its gradient. Any other derivative is
    refused, and the tensors that the schema says are written get a new version.
    """

    def define(function: Callable[P, R]) -> Callable[P, R]:
        name = function.__name__
        first = function.__code__.co_varnames[0]
        DEFINITIONS[name] = Definition(schema, function, result, differentiable)
        reals = re.findall(r"\bfloat\?? (\w+)", schema)

        @functools.wraps(function)
        def call(*arguments: P.args, **named: P.kwargs) -> R:
            if not is_torch(arguments[0] if arguments else named.get(first)):
                if any(map(is_masked, (*arguments, *named.values()))):
                    raise ArgumentError(f"{name} would ignore a mask; pass the array's filled()")
                return function(*arguments, **named)
            from raddle.ops.torch_library import OPERATORS

            for real in reals:  # torch would take a tensor for a number, and drop its derivative.
                if is_torch(named.get(real)):
                    refuse_derivatives(f"{name}'s {real}", [("the tensor", named[real])])
            through_torch: Callable[P, R] = OPERATORS[name]
            return through_torch(*arguments, **named)

        return call

    return define
