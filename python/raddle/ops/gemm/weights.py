"""Linear layers on 4-bit weights, and their preparation from the tensors of a checkpoint."""

import math
from typing import NamedTuple

from raddle.errors import ArgumentError
from raddle.ops.operands import (
    WIDE,
    as_rows,
    bind_sizes,
    cdiv,
    converted,
    element_type,
    is_capturing,
    library,
    synchronize,
)
from raddle.ops.operator import operator, shapes_only
from raddle.ops.recipe import shipped
from raddle.runtime.tensors import Array, empty, reinterpreted, type_name

_MXFP4_GROUP, _NVFP4_GROUP = 32, 16
_ORDERED_RUN = 32  # operand order permutes the inputs in runs of this many
_SLAB = 256  # as in lib/weights.tile
_TMA_ALIGNMENT = 16  # bytes
_ONE_GROUP = 1 << 30  # longer than any row, and a multiple of any tile
_GPTQ_NIBBLES = 0, 1, 2, 3, 4, 5, 6, 7
_AWQ_NIBBLES = 0, 4, 1, 5, 2, 6, 3, 7


class QuantizedWeight(NamedTuple):
    """A matrix of [N, K] in 4 bits, or one for each expert, as the `prepare_` functions make it."""

    codes: Array
    """Pairs in operand order: integers if there are zeros, and else e2m1. A matrix has slabs of
    [cdiv(K, 256), N, 128], and experts have rows of [experts, N, K / 2]."""
    scales: Array
    """[..., groups, N]"""
    inputs: int
    """K"""
    group_size: int
    zeros: Array | None = None
    """Pairs of u4, [groups, N / 2]"""
    tensor_scale: Array | None = None
    """f32 of [1]"""
    order: Array | None = None
    """The input that each column stands for, where they had to be sorted by group."""
    constant: bool = False
    """Promises that no kernel in flight writes the codes, the scales or the zeros."""


def _settled(weight: QuantizedWeight) -> QuantizedWeight:
    """The weight, once the kernels that make it have ended."""
    if is_capturing(weight.codes):
        return weight
    synchronize(weight.codes)
    return weight._replace(constant=True)


def _check_inputs(name: str, k: int) -> None:
    if k % _ORDERED_RUN:
        raise NotImplementedError(
            f"{name} needs a multiple of {_ORDERED_RUN} inputs, but the weight has {k}"
        )


def _ordered(source: Array, n: int, k: int, **parameters: str | bool) -> Array:
    codes = empty(source, cdiv(k, _SLAB), n, _SLAB // 2, element="u8")
    shipped("order_weights", **parameters)(source, codes)
    return codes


def _unpacked(words: Array, nibbles: tuple[int, ...]) -> Array:
    """The eight codes in each word of a matrix, side by side."""
    codes = empty(words, *words.shape, 8, element="u8")
    for place, nibble in enumerate(nibbles):
        codes[..., place] = (words >> 4 * nibble) & 15
    return codes.reshape(words.shape[0], 8 * words.shape[1])


def _paired(codes: Array) -> Array:
    """The codes of a matrix, two to a byte, in rows that TMA can address."""
    rows, width = codes.shape[0], codes.shape[1] // 2
    pairs = empty(codes, rows, cdiv(width, _TMA_ALIGNMENT) * _TMA_ALIGNMENT)[:, :width]
    pairs[...] = codes[:, 0::2] | codes[:, 1::2] << 4
    return pairs


def _group_size(name: str, k: int, groups: int, given: int | None) -> int:
    if groups == 1 and (given is None or given == -1 or given >= k):
        return _ONE_GROUP
    size = k // max(groups, 1) if given is None else given
    if given is None and (size * groups != k or size.bit_count() != 1):
        raise ArgumentError(
            f"{name} can't tell how {k} inputs fall into {groups} groups; pass group_size"
        )
    if size < 1 or cdiv(k, size) != groups:
        raise ArgumentError(
            f"{name} has scales for {groups} groups, which {k} inputs with a group_size of "
            f"{size} don't make"
        )
    if size != 16 and size % _ORDERED_RUN:
        raise NotImplementedError(f"{name} takes groups of 16 or a multiple of 32, not {size}")
    return size


def _integer_sizes(
    name: str, qweight: Array, qzeros: Array, scales: Array, *, packs_inputs: bool
) -> tuple[int, int, int]:
    """The outputs, the inputs and the groups of a checkpoint of GPTQ or AWQ."""
    element_type(name, ("i32",), qweight=qweight, qzeros=qzeros)
    element_type(name, WIDE, scales=scales)
    sizes = bind_sizes(
        name,
        scales=(scales, "groups N"),
        qzeros=(qzeros, "groups N/8"),
        qweight=(qweight, "K/8 N" if packs_inputs else "K N/8"),
    )
    if sizes["N"] != 8 * sizes["N/8"]:
        raise ArgumentError(
            f"{name} needs 4-bit codes, eight to a word, but qzeros has {sizes['N/8']} words "
            f"for {sizes['N']} outputs"
        )
    k = 8 * sizes["K/8"] if packs_inputs else sizes["K"]
    _check_inputs(name, k)
    return sizes["N"], k, sizes["groups"]


def _order_by_group(g_idx: Array, k: int, group_size: int) -> Array | None:
    name = "prepare_gptq"
    element_type(name, ("i32", "i64"), g_idx=g_idx)
    if tuple(g_idx.shape) != (k,):
        raise ArgumentError(f"{name} needs g_idx to be [K], K = {k}, but it is {list(g_idx.shape)}")
    places = library(g_idx).ones_like(g_idx).cumsum(0) - 1
    order = (converted(g_idx, "i64") * k + places).argsort()
    if (g_idx[order] != places // group_size).any():
        raise NotImplementedError(
            f"{name} needs g_idx to give each group {min(group_size, k)} inputs, and the last "
            "the rest; a shard of a reordered layer's inputs doesn't"
        )
    return None if (order == places).all() else order


def prepare_gptq(
    qweight: Array,
    qzeros: Array,
    scales: Array,
    g_idx: Array | None = None,
    *,
    group_size: int | None = None,
    version: int = 1,
) -> QuantizedWeight:
    """The weight in a GPTQ checkpoint's [K / 8, N], [groups, N / 8] and [groups, N].

    Version 1 stores each zero less one, and version 2 ("gptq_v2") as it is. `group_size` is needed
    unless the groups are equal and a power of two; -1 means one group.
    """
    name = "prepare_gptq"
    n, k, groups = _integer_sizes(name, qweight, qzeros, scales, packs_inputs=True)
    if version not in (1, 2):
        raise ArgumentError(f"{name} needs a version of 1 or 2, not {version!r}")
    size = _group_size(name, k, groups, group_size)
    zeros = _paired((_unpacked(qzeros, _GPTQ_NIBBLES) + int(version == 1)) & 15)
    order = None if g_idx is None else _order_by_group(g_idx, k, size)
    if order is None:
        codes = _ordered(qweight, n, k, gptq=True)
    else:
        codes = _ordered(_paired(_unpacked(qweight.T, _GPTQ_NIBBLES)[:, order]), n, k)
    return _settled(QuantizedWeight(codes, converted(scales), k, size, zeros, order=order))


def prepare_awq(
    qweight: Array, qzeros: Array, scales: Array, *, group_size: int | None = None
) -> QuantizedWeight:
    """The weight in an AWQ checkpoint's [K, N / 8], [groups, N / 8] and [groups, N].

    That is its "gemm" version. `group_size` is as for `prepare_gptq`.
    """
    n, k, groups = _integer_sizes("prepare_awq", qweight, qzeros, scales, packs_inputs=False)
    size = _group_size("prepare_awq", k, groups, group_size)
    codes, zeros = _ordered(qweight, n, k, awq=True), _paired(_unpacked(qzeros, _AWQ_NIBBLES))
    return _settled(QuantizedWeight(codes, converted(scales), k, size, zeros))


def _prepare_fp4(name: str, weight: Array, scales: Array, group: int) -> QuantizedWeight:
    """With the scales as bytes."""
    *rows, pairs = weight.shape
    _check_inputs(name, 2 * pairs)
    if list(scales.shape) != (wanted := [*rows, 2 * pairs // group]):
        raise ArgumentError(
            f"{name} needs a scale for each {group} inputs, so {wanted}, "
            f"but scales is {list(scales.shape)}"
        )
    source = converted(as_rows(reinterpreted(weight, "u8")))
    codes = _ordered(source, math.prod(rows), 2 * pairs, W="e2m1")
    if weight.ndim == 3:
        padded = codes.swapaxes(0, 1).reshape(*rows, codes.shape[0] * codes.shape[2])
        codes = converted(padded[..., :pairs])
    columns = converted(reinterpreted(scales, "u8").swapaxes(-1, -2))
    return QuantizedWeight(codes, columns, 2 * pairs, group)


def prepare_mxfp4(weight: Array, scales: Array) -> QuantizedWeight:
    """The weight in pairs of e2m1, [N, K / 2], and e8m0 scales of [N, K / 32].

    Either may be bytes. For `moe_mxfp4`, both have an axis of experts in front.
    """
    name = "prepare_mxfp4"
    element_type(name, ("u8", "e2m1"), weight=weight)
    element_type(name, ("u8", "e8m0"), scales=scales)
    if weight.ndim not in (2, 3):
        raise ArgumentError(
            f"{name} needs a weight of [N, K / 2] or [experts, N, K / 2], not "
            f"{list(weight.shape)}; flatten the blocks of a row"
        )
    return _settled(_prepare_fp4(name, weight, scales, _MXFP4_GROUP))


def prepare_nvfp4(weight: Array, scales: Array, tensor_scale: Array) -> QuantizedWeight:
    """The weight in pairs of e2m1, [N, K / 2], e4m3 scales of [N, K / 16] and one f32 scale.

    An element is the product of the three, as `quantize_nvfp4` makes them.
    """
    name = "prepare_nvfp4"
    element_type(name, ("u8", "e2m1"), weight=weight)
    element_type(name, ("e4m3",), scales=scales)
    element_type(name, ("f32",), tensor_scale=tensor_scale)
    bind_sizes(name, weight=(weight, "N K/2"))
    if math.prod(tensor_scale.shape) != 1:
        raise ArgumentError(f"{name} needs one tensor_scale, not {list(tensor_scale.shape)}")
    prepared = _prepare_fp4(name, weight, scales, _NVFP4_GROUP)
    columns, whole = reinterpreted(prepared.scales, "e4m3"), converted(tensor_scale.reshape(1))
    return _settled(prepared._replace(scales=columns, tensor_scale=whole))


def check_prepared(operator: str, /, **weights: QuantizedWeight) -> None:
    for name, weight in weights.items():
        if not isinstance(weight, QuantizedWeight):
            raise ArgumentError(
                f"{operator} needs {name} to be a QuantizedWeight, as the prepare_ functions "
                f"give, but it is a {type(weight).__name__}"
            )


def linear_4bit(x: Array, weight: QuantizedWeight) -> Array:
    """`x @ weight.T`, accumulated in f32, for `x` of shape [..., K]."""
    check_prepared("linear_4bit", weight=weight)
    return _linear_4bit(x, *weight)


@operator
def _linear_4bit(
    x: Array,
    codes: Array,
    scales: Array,
    inputs: int,
    group_size: int,
    zeros: Array | None,
    tensor_scale: Array | None,
    order: Array | None,
    constant: bool,
) -> Array:
    name = "linear_4bit"
    dtype = element_type(name, x=x)
    shape = [*scales.shape[:-2], *scales.shape[-1:], inputs]
    if len(shape) != 2 or x.ndim == 0 or x.shape[-1] != inputs:
        raise ArgumentError(
            f"{name} needs shapes [..., K] and [N, K], not {list(x.shape)} and {shape}"
        )
    if codes.ndim != 3:
        raise ArgumentError(f"{name} needs a matrix that was prepared alone, not among experts")
    if zeros is not None and list(zeros.shape) != (wanted := [scales.shape[0], shape[0] // 2]):
        raise ArgumentError(f"{name} needs zeros in pairs, so {wanted}, not {list(zeros.shape)}")
    y = empty(x, *x.shape[:-1], shape[0])
    if shapes_only():
        return y
    rows = as_rows(x) if order is None else converted(as_rows(x)[:, order])
    types = {"T": dtype, "W": "e2m1" if zeros is None else "u4", "Scale": type_name(scales.dtype)}
    promised = ("w", "scales", "zeros") if constant else ()
    kernel = shipped("gemm_quantized", **types, G=group_size, constant=promised)
    kernel(rows, codes, scales, as_rows(y), zeros, tensor_scale)
    return y
