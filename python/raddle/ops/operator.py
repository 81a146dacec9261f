"""Makes a function on arrays a torch operator too, without importing torch."""

import functools
import re
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar

from raddle.errors import ArgumentError
from raddle.runtime.tensors import is_masked
from raddle.torch.autograd import refuse_derivatives
from raddle.torch.schema import DEFINITIONS, Definition, schema_of
from raddle.torch.tensors import is_torch

P = ParamSpec("P")
R = TypeVar("R")

_shapes_only = ContextVar("shapes_only", default=False)
shapes_only = _shapes_only.get
"""Whether torch is tracing the operator, on tensors without memory whose sizes may be symbols."""


def operator(function: Callable[P, R], *, differentiable: bool = False) -> Callable[P, R]:
    """Sends calls on torch tensors through `torch.ops.raddle`, where torch.compile can trace them.

    The schema comes from the function's annotations. The function checks its arguments and
    allocates its result. If `shapes_only()`, it must return that without launching anything.

    Derivatives are refused, and `Updated` tensors get a new version.
    """
    name, schema = function.__name__, schema_of(function)
    first = function.__code__.co_varnames[0]
    reals = re.findall(r"\bfloat\?? (\w+)", schema)

    def fake(*arguments: Any, **named: Any) -> R:
        token = _shapes_only.set(True)
        try:
            return function(*arguments, **named)
        finally:
            _shapes_only.reset(token)

    DEFINITIONS[name] = Definition(schema, function, fake, differentiable)

    @functools.wraps(function)
    def call(*arguments: P.args, **named: P.kwargs) -> R:
        if not is_torch(arguments[0] if arguments else named.get(first)):
            if any(map(is_masked, (*arguments, *named.values()))):
                raise ArgumentError(f"{name} would ignore a mask; pass the array's filled()")
            return function(*arguments, **named)
        # This imports torch. Dynamo runs an import statement, so it also works inside a trace.
        from raddle.ops.torch_library import OPERATORS

        for real in reals:  # torch would take a tensor for a number, and drop its derivative.
            if is_torch(named.get(real)):
                refuse_derivatives(f"{name}'s {real}", [("the tensor", named[real])])
        through_torch: Callable[P, R] = OPERATORS[name]
        return through_torch(*arguments, **named)

    return call


def differentiable_operator(function: Callable[P, R]) -> Callable[P, R]:
    """An `operator` made of views, torch's own operators and `shipped_function`s.

    Autograd differentiates those, and a trace of them launches nothing.
    """
    return operator(function, differentiable=True)
