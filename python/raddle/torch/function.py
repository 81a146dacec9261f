"""Calls a `raddle.Function` on torch's tensors, under autograd and inside traced graphs.

An eager call goes straight to the kernels. Where torch traces or intercepts operators, two of them
stand for every function: `_function` for a whole call, and `_half` for one half of its gradient.
They find it by its key, so no function needs registering, which dynamo couldn't trace.
"""

from collections.abc import Sequence
from typing import Any

import torch

from raddle.errors import ArgumentError
from raddle.torch.autograd import FUNCTIONS, refuse_tangents, refuse_transforms
from raddle.torch.library import define

Tensor = Any
_PLAIN_DISPATCH = torch.Tensor.__torch_dispatch__
_traced: dict[str, Any] = {}  # A graph, and above all its backward pass, may outlive its function.


def call(function: Any, values: Sequence[Any]) -> list[Tensor]:
    """Gives the `out`s, and updates the `inout`s."""
    if _is_watched(values):
        results = _FUNCTION(function.key, *_split(function.taken, values))
    elif _needs_gradient(values):
        results = _record(function, values)
    else:
        outputs: list[Tensor] = function.plain(values)(values)
        return outputs
    # Autograd knows what a copy does to a view, a leaf or a saved tensor.
    updated = [
        value
        for each, value in zip(function.taken, values, strict=True)
        if each.access == "inout" and value is not None
    ]
    count = len(results) - len(updated)
    for tensor, new in zip(updated, results[count:], strict=True):
        tensor.copy_(new)
    return list(results[:count])


def _is_watched(values: Sequence[Any]) -> bool:
    if torch.compiler.is_dynamo_compiling() or torch._C._len_torch_dispatch_stack():
        return True
    for each in values:
        if isinstance(each, torch.Tensor) and (
            each.is_meta or type(each).__torch_dispatch__ is not _PLAIN_DISPATCH
        ):
            return True
    return False


def _needs_gradient(values: Sequence[Any]) -> bool:
    return bool(torch.is_grad_enabled() and torch._C._any_requires_grad(*values))


def _record(function: Any, values: Sequence[Any]) -> Sequence[Tensor]:
    refuse_transforms(function.name)
    names = (each.name for each in function.taken)
    refuse_tangents(function.name, zip(names, values, strict=True))
    derivation = function.derivation(values, torch.are_deterministic_algorithms_enabled())
    results: Sequence[Tensor] = _Derived.apply(function, derivation, *values)
    return results


def _run(function: Any, half: Any, values: Sequence[Any]) -> list[Tensor]:
    if _is_watched(values):
        return list(_HALF(function.key, half.request, *_split(half.stage.taken, values)))
    return list(half.stage.on_copies(values))


class _Derived(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, function: Any, derivation: Any, *values: Any) -> tuple[Tensor, ...]:
        known = dict(zip(derivation.given, values, strict=True))
        known.update(zip(derivation.found, _run(function, derivation.forward, values), strict=True))
        ctx.save_for_backward(*map(known.get, derivation.kept))
        ctx.function, ctx.derivation = function, derivation
        ctx.scalars = {name: known[name] for name in derivation.scalars}
        ctx.shapes = [known[name].shape for name in derivation.outputs]
        ctx.set_materialize_grads(False)
        if constant := [
            known[each] for each in derivation.results if each not in derivation.outputs
        ]:
            ctx.mark_non_differentiable(*constant)
        return tuple(known[name] for name in derivation.results)

    @staticmethod
    def backward(ctx: Any, *arrived: Tensor | None) -> tuple[Tensor | None, ...]:
        derivation, gradients = ctx.derivation, {}
        by_name = dict(zip(derivation.results, arrived, strict=True))
        if given := {
            each: by_name[each] for each in derivation.outputs if by_name[each] is not None
        }:
            if torch.is_grad_enabled():
                raise NotImplementedError(
                    f"{derivation.name} has no second derivative; don't pass create_graph=True"
                )
            half, cotangents = _choose_half(ctx, given)
            known = dict(zip(derivation.kept, ctx.saved_tensors, strict=True)) | ctx.scalars
            taken, count = half.stage.taken, len(cotangents)
            values = [known[each.name] for each in taken[:-count]]
            values += map(_as_operand, cotangents, taken[-count:])
            gradients = dict(zip(derivation.inputs, _run(ctx.function, half, values), strict=True))
        return None, None, *map(gradients.get, derivation.given)


def _choose_half(ctx: Any, given: dict[str, Tensor]) -> tuple[Any, list[Tensor]]:
    """The backward half for the gradients that have arrived, and those that it takes."""
    derivation, deterministic = ctx.derivation, torch.are_deterministic_algorithms_enabled()
    if half := derivation.backward(tuple(given), deterministic):
        return half, list(given.values())
    if half := derivation.backward(derivation.outputs, deterministic):
        like = next(iter(given.values()))
        pairs = zip(derivation.outputs, ctx.shapes, strict=True)
        return half, [
            given[name] if name in given else like.new_zeros(size) for name, size in pairs
        ]
    raise RuntimeError(
        f"the forward pass of {derivation.name} saved too little for a deterministic gradient; "
        "call torch.use_deterministic_algorithms(True) before it"
    )


_GRADIENT_TYPES = {"bf16": torch.bfloat16, "f16": torch.float16, "f32": torch.float32}


def _as_operand(gradient: Tensor, argument: Any) -> Tensor:
    if gradient.dtype != (wanted := _GRADIENT_TYPES[argument.type]):
        gradient = gradient.to(wanted)
    # The gradient of a sum has a stride of 0 along its rows, which TMA can't follow.
    if gradient.ndim and gradient.stride(-1) != 1:
        gradient = gradient.contiguous()
    return gradient.resolve_neg()


def _split(taken: Sequence[Any], values: Sequence[Any]) -> list[list[Any]]:
    """The tensors, the integers and the reals, as an operator takes them."""
    lists: list[list[Any]] = [[], [], []]
    for each, value in zip(taken, values, strict=True):
        kind = _kind_of(each)
        if kind and isinstance(value, torch.Tensor):  # torch would drop its derivative.
            raise ArgumentError(f"argument '{each.name}': expected a number, not Tensor")
        if kind == 1:
            value = -1 if value is None else int(value) if isinstance(value, bool) else value
        lists[kind].append(value)
    return lists


def _join(taken: Sequence[Any], *lists: Sequence[Any]) -> list[Any]:
    rests = [iter(each) for each in lists]
    return [next(rests[_kind_of(each)]) for each in taken]


def _kind_of(argument: Any) -> int:
    if argument.shape is not None:
        return 0
    return 1 if argument.type in ("bool", "i32", "u32", "i64") else 2


def _find(key: str) -> Any:
    if key not in _traced:
        if key not in FUNCTIONS:
            raise ArgumentError(
                f"this graph calls the function '{key}' of another process; trace it again"
            )
        _traced[key] = FUNCTIONS[key]
    return _traced[key]


def _function(key: str, *lists: Sequence[Any], launches: bool = True) -> list[Tensor]:
    function = _find(key)
    values = _join(function.taken, *lists)
    if _needs_gradient(values):
        return list(_record(function, values))
    return list(function.plain(values).on_copies(values, launches=launches))


def _half(key: str, request: str, *lists: Sequence[Any], launches: bool = True) -> list[Tensor]:
    stage = _find(key).stage(request)
    return list(stage.on_copies(_join(stage.taken, *lists), launches=launches))


_VALUES = "Tensor?[] tensors, SymInt[] integers, float[] reals) -> Tensor[]"
_FUNCTION = define(
    "raddle::_function",
    f"(str key, {_VALUES}",
    _function,
    lambda *arguments: _function(*arguments, launches=False),
    differentiable=True,
)
_HALF = define(
    "raddle::_half",
    f"(str key, str request, {_VALUES}",
    _half,
    lambda *arguments: _half(*arguments, launches=False),
)
