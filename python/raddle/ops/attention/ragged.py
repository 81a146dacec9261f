"""Attention over sequences whose lengths are read on the device."""

from raddle.errors import ArgumentError
from raddle.ops.operands import FP8, bind_sizes, element_type, expand, softmax_scale
from raddle.ops.operator import differentiable_operator, operator, shapes_only
from raddle.ops.recipe import shipped, shipped_function, shipped_invariant
from raddle.runtime.tensors import Array, empty


@differentiable_operator
def packed_attention(
    query: Array,
    key: Array,
    value: Array,
    query_starts: Array,
    key_starts: Array,
    *,
    is_causal: bool = False,
    scale: float | None = None,
) -> Array:
    """Attention within each sequence of a packed batch, on [tokens, heads, dim] tensors.

    Sequence b has the tokens from `starts[b]` up to `starts[b + 1]`, clamped to the tensor. With
    `is_causal`, its last query is aligned to its last key. A query of no sequence gives zeros.
    """
    name, keys = "packed_attention", "keys key_heads dim"
    dtype = element_type(name, query=query, key=key, value=value)
    element_type(name, ("i32",), query_starts=query_starts, key_starts=key_starts)
    bind_sizes(
        name,
        query=(query, "queries heads dim"),
        key=(key, keys),
        value=(value, keys),
        query_starts=(query_starts, "batch+1"),
        key_starts=(key_starts, "batch+1"),
    )
    dim = query.shape[2]
    attend = shipped_function("attention_varlen", T=dtype, D=dim, causal=is_causal)
    return attend(query, key, value, query_starts, key_starts, softmax_scale(scale, dim))


@operator
def paged_attention(
    query: Array,
    key_cache: Array,
    value_cache: Array,
    page_table: Array,
    lengths: Array,
    key_scale: Array | None = None,
    value_scale: Array | None = None,
    *,
    scale: float | None = None,
    invariant: bool = False,
) -> Array:
    """One new token of each sequence attends to the first `lengths[b]` keys of its pages.

    A length is clamped to the table, and a page of it that is outside the cache gives NaN.
    Caches of FP8 are multiplied by their f32 scales: one, or one for each key head.
    With `invariant`, a sequence's bits don't depend on the rest of the batch.
    """
    name, cache = "paged_attention", "pages page_size key_heads dim"
    dtype = element_type(name, query=query)
    cached = element_type(name, (dtype, *FP8), key_cache=key_cache, value_cache=value_cache)
    element_type(name, ("i32",), page_table=page_table, lengths=lengths)
    bind_sizes(
        name,
        query=(query, "batch heads dim"),
        key_cache=(key_cache, cache),
        value_cache=(value_cache, cache),
        page_table=(page_table, "batch slots"),
        lengths=(lengths, "batch"),
    )
    for which, scales in ("key_scale", key_scale), ("value_scale", value_scale):
        if (scales is None) == (cached in FP8):
            verb = "needs a" if scales is None else "takes no"
            raise ArgumentError(f"{name} {verb} {which} for a cache of {cached}")
        if scales is not None:
            element_type(name, ("f32",), **{which: scales})
            if tuple(scales.shape) not in ((), (1,), (key_cache.shape[2],)):
                raise ArgumentError(
                    f"{name} needs one {which}, or one for each of {key_cache.shape[2]} key heads, "
                    f"but it is {list(scales.shape)}"
                )
    o = empty(query, *query.shape)
    if shapes_only():
        return o
    (batch, heads, dim), (page, shared) = query.shape, key_cache.shape[1:3]
    grouped = batch, shared, heads // shared, dim
    sizes = {"D": dim, "G": heads // shared, "PAGE": page}
    build = shipped_invariant if invariant else shipped
    kernel = build("attention_decode", T=dtype, Cache=cached, **sizes)
    if key_scale is None:
        scales = [empty(query, 0, element="f32")] * 2
    else:
        scales = [expand(each, shared) for each in (key_scale, value_scale)]
    kernel(
        query.reshape(grouped),
        key_cache,
        value_cache,
        *scales,
        page_table,
        lengths,
        o.reshape(grouped),
        softmax_scale(scale, dim),
    )
    return o
