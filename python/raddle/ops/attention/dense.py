"""Attention, from torch's conventions to those of attention.tile."""

import math
from collections.abc import Callable
from typing import Any

from raddle.errors import ArgumentError
from raddle.ops.operands import (
    FP8,
    WIDE,
    chosen_type,
    element_type,
    expand,
    library,
    shaped,
    softmax_scale,
)
from raddle.ops.operator import differentiable_operator, operator
from raddle.ops.recipe import shipped_function
from raddle.runtime.tensors import Array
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

    Gradients are summed in an order that varies, unless `deterministic` or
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

    def attend(q: Array, k: Array, v: Array, factor: float, causal: bool) -> Array:
        function = shipped_function(
            "attention",
            T=dtype,
            Out=dtype,
            D=q.shape[3],
            causal=causal,
            deterministic=deterministic,
        )
        return function(q, k, v, factor)

    return _attend(attend, query, key, value, scale, is_causal)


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
    dtype = element_type(_FP8_NAME, FP8, query=query, key=key, value=value)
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
    out = chosen_type(_FP8_NAME, "out_dtype", out_dtype, WIDE)
    batch, dim = tuple(query.shape[:-3]), query.shape[-1]
    spread = (expand(each[..., None, None], *x.shape[:-2], 1, 1) for each, x in scaled.values())
    per_head = [_as_kernel_operand(each, batch)[:, 0, :, 0] for each in spread]
    modes: dict[str, Any] = {"fast": fast, "sum_by_dot": "auto" if fast else False}

    def attend(q: Array, k: Array, v: Array, factor: float, causal: bool) -> Array:
        function = shipped_function(
            "attention_fp8", T=dtype, Out=out, D=dim, causal=causal, **modes
        )
        return function(q, k, v, *per_head, factor)

    return _attend(attend, query, key, value, scale, is_causal)


def _attend(
    attend: Callable[[Array, Array, Array, float, bool], Array],
    query: Array,
    key: Array,
    value: Array,
    scale: float | None,
    is_causal: bool,
) -> Array:
    """In memory a token's heads lie together, as a model's output projection reads them."""
    batch = tuple(query.shape[:-3])
    q, k, v = (_as_kernel_operand(array, batch) for array in (query, key, value))
    factor, queries, keys = softmax_scale(scale, query.shape[-1]), q.shape[1], k.shape[1]
    # The kernel aligns its mask to the last key, and torch to the first. They agree on the leading
    # square; no query sees a key past it, and a query past it sees every key.
    if not is_causal or queries == keys:
        o = attend(q, k, v, factor, is_causal)
    elif queries < keys:
        o = attend(q, k[:, :queries], v[:, :queries], factor, True)
    else:
        parts = attend(q[:, :keys], k, v, factor, True), attend(q[:, keys:], k, v, factor, False)
        o = library(q).concatenate(parts, 1)
    return shaped(o.swapaxes(1, 2), *query.shape)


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
