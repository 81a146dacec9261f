"""Attention, from torch's conventions to those of attention.tile."""

import math
import sys
from collections.abc import Callable

from raddle.errors import ArgumentError
from raddle.ops.attention.gradients import _attention_forward
from raddle.ops.operands import (
    FP8,
    WIDE,
    chosen_type,
    element_type,
    empty,
    expand,
    softmax_scale,
)
from raddle.ops.operator import differentiable_operator, operator, shapes_only
from raddle.ops.recipe import shipped
from raddle.runtime.tensors import Array, type_name
from raddle.torch.autograd import needs_gradient
from raddle.torch.schema import DType

_NAME = "scaled_dot_product_attention"
_FP8_NAME = f"{_NAME}_fp8"
_MAX_HEAD_DIM = 256


@differentiable_operator
def scaled_dot_product_attention(
    query: Array,
    key: Array,
    value: Array,
    attn_mask: Array | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    deterministic: bool = False,
) -> Array:
    """As torch's function of this name, on [..., heads, length, dim] tensors of any strides.

    With `is_causal`, query i sees keys 0 to i. Not supported: `attn_mask`, dropout, a scale that
    isn't positive, a head dimension past 256, and values of another width than the keys.

    The query's gradient is summed in an order that varies, unless `deterministic` or
    `torch.use_deterministic_algorithms` is set.
    """
    dtype = element_type(_NAME, query=query, key=key, value=value)
    if attn_mask is not None:
        raise NotImplementedError(
            f"{_NAME} takes no attn_mask; use is_causal, or edit a copy of attention.tile"
        )
    if dropout_p != 0:
        raise NotImplementedError(f"{_NAME} has no dropout, but dropout_p is {dropout_p}")
    _check(_NAME, query, key, value, scale, enable_gqa)
    if needs_gradient(query, key, value):
        return _attend_with_gradients(query, key, value, scale, is_causal, deterministic)
    result = _output(query)
    if shapes_only():
        return result

    def launch(q: Array, k: Array, v: Array, o: Array, factor: float, causal: bool) -> None:
        shipped("attention", T=dtype, Out=dtype, D=q.shape[3], causal=causal)(q, k, v, o, factor)

    _attend(launch, query, key, value, result, scale, is_causal)
    return result


@operator
def scaled_dot_product_attention_fp8(
    query: Array,
    key: Array,
    value: Array,
    query_scale: Array,
    key_scale: Array,
    value_scale: Array,
    *,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    out_dtype: DType = None,
    fast: bool = False,
) -> Array:
    """`scaled_dot_product_attention` in `out_dtype` (bf16), of FP8 tensors times their scales.

    Each f32 scale broadcasts to its tensor's [..., heads], and query and key scales of
    opposite signs give NaN. `fast` leaves the sum over the keys in the tensor cores' short
    accumulator.
    """
    element_type(_FP8_NAME, FP8, query=query, key=key, value=value)
    _check(_FP8_NAME, query, key, value, scale, enable_gqa)
    scaled = {
        "query_scale": (query_scale, query),
        "key_scale": (key_scale, key),
        "value_scale": (value_scale, value),
    }
    for name, (scales, array) in scaled.items():
        element_type(_FP8_NAME, ("f32",), **{name: scales})
        if not _broadcasts(scales.shape, array.shape[:-2]):
            raise ArgumentError(
                f"{_FP8_NAME} needs a scale for each head, but {name} is {list(scales.shape)}, "
                f"which doesn't broadcast to {list(array.shape[:-2])}"
            )
    result = _output(query, chosen_type(_FP8_NAME, "out_dtype", out_dtype, WIDE))
    if shapes_only():
        return result
    batch, dim = tuple(query.shape[:-3]), query.shape[-1]
    spread = (expand(each[..., None, None], *x.shape[:-2], 1, 1) for each, x in scaled.values())
    per_head = [_as_kernel_operand(each, batch)[:, 0, :, 0] for each in spread]
    dtype, out = type_name(query.dtype), type_name(result.dtype)

    def launch(q: Array, k: Array, v: Array, o: Array, factor: float, causal: bool) -> None:
        modes = {"causal": causal, "fast": fast, "sum_by_dot": "auto" if fast else False}
        shipped("attention_fp8", T=dtype, Out=out, D=dim, **modes)(q, k, v, *per_head, o, factor)

    _attend(launch, query, key, value, result, scale, is_causal)
    return result


def _output(query: Array, element: str | None = None) -> Array:
    if query.ndim == 2:
        return empty(query, *query.shape, element=element)
    # In memory a token's heads lie together, as a model's output projection reads them.
    *batch, heads, length, dim = query.shape
    return empty(query, *batch, length, heads, dim, element=element).swapaxes(-2, -3)


def _attend(
    launch: Callable[[Array, Array, Array, Array, float, bool], None],
    query: Array,
    key: Array,
    value: Array,
    result: Array,
    scale: float | None,
    is_causal: bool,
) -> None:
    batch, dim = tuple(query.shape[:-3]), query.shape[-1]
    q, k, v = (_as_kernel_operand(array, batch) for array in (query, key, value))
    o = result.reshape(q.shape[0], q.shape[2], q.shape[1], dim).swapaxes(1, 2)
    factor = softmax_scale(scale, dim)
    if not is_causal or q.shape[1] == k.shape[1]:  # Slicing would cost microseconds.
        launch(q, k, v, o, factor, is_causal)
        return
    for rows, keys, causal in _pieces(q.shape[1], k.shape[1], is_causal):
        launch(q[:, rows], k[:, keys], v[:, keys], o[:, rows], factor, causal)


def _attend_with_gradients(
    query: Array,
    key: Array,
    value: Array,
    scale: float | None,
    is_causal: bool,
    deterministic: bool,
) -> Array:
    """Autograd itself differentiates the views and the broadcasts around the kernel."""
    q, k, v = (_as_kernel_operand(array, tuple(query.shape[:-3])) for array in (query, key, value))
    factor = softmax_scale(scale, query.shape[-1])
    parts = [
        _attention_forward(q[:, rows], k[:, keys], v[:, keys], factor, causal, deterministic)[0]
        for rows, keys, causal in _pieces(q.shape[1], k.shape[1], is_causal)
    ]
    o = parts[0] if len(parts) == 1 else sys.modules["torch"].cat(parts, 1)
    return o.swapaxes(1, 2).reshape(query.shape)


def _pieces(queries: int, keys: int, is_causal: bool) -> list[tuple[slice, slice, bool]]:
    """The queries and the keys of each launch, and whether it is causal.

    The kernel aligns its mask to the last key, and torch to the first. They agree on the leading
    square; no query sees a key past it, and a query past it sees every key.
    """
    whole = slice(None)
    if not is_causal or queries == keys:
        return [(whole, whole, is_causal)]
    if queries < keys:
        return [(whole, slice(queries), True)]
    return [(slice(keys), whole, True), (slice(keys, None), whole, False)]


def _broadcasts(shape: tuple[int, ...], to: tuple[int, ...]) -> bool:
    pairs = zip(reversed(shape), reversed(to), strict=False)
    return len(shape) <= len(to) and all(ours in (1, theirs) for ours, theirs in pairs)


def _heads(array: Array) -> int:
    return int(array.shape[-3]) if array.ndim > 2 else 1


def _check(
    name: str, query: Array, key: Array, value: Array, scale: float | None, enable_gqa: bool
) -> None:
    def needs(rule: str) -> str:
        shapes = f"query is {list(query.shape)}, key {list(key.shape)}, value {list(value.shape)}"
        return f"{name} needs {rule}, but {shapes}"

    if scale is not None and not scale > 0:
        raise NotImplementedError(f"{name} needs a positive scale, not {scale}")
    if min(query.ndim, key.ndim, value.ndim) < 2 or query.shape[-1] != key.shape[-1]:
        raise ArgumentError(needs("shapes [..., length, dim], with one dim for query and key"))
    if key.shape[:-1] != value.shape[:-1]:
        raise ArgumentError(needs("a value for each key"))
    if key.shape[-1] != value.shape[-1]:
        raise NotImplementedError(needs("values as wide as the keys"))
    if not 1 <= query.shape[-1] <= _MAX_HEAD_DIM:
        raise NotImplementedError(needs(f"a head dimension from 1 to {_MAX_HEAD_DIM}"))
    if key.ndim > query.ndim or not _broadcasts(key.shape[:-3], query.shape[:-3]):
        raise ArgumentError(needs("batch axes of key and value that broadcast to the query's"))
    heads, shared = _heads(query), _heads(key)
    if shared not in (1, heads):
        if not enable_gqa:
            raise ArgumentError(needs("enable_gqa=True for fewer heads of keys than of queries"))
        if shared == 0 or heads % shared != 0:
            raise ArgumentError(needs("the key's heads to divide the query's"))


def _as_kernel_operand(array: Array, batch: tuple[int, ...]) -> Array:
    """[..., heads, length, dim] as [batch, length, heads, dim]."""
    if array.ndim != 4 or tuple(array.shape[:1]) != batch:
        inner = _heads(array), *array.shape[-2:]
        array = expand(array, *batch, *inner).reshape(math.prod(batch), *inner)
    return array.swapaxes(1, 2)
