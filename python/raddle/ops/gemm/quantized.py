"""Quantization, and matrix products of what it makes."""

import math
from collections.abc import Sequence
from typing import Literal

from raddle.errors import ArgumentError
from raddle.ops.operands import FP8, WIDE, cdiv, chosen_type, element_type, expand, is_capturing
from raddle.ops.operator import operator, shapes_only
from raddle.ops.recipe import shipped
from raddle.runtime.tensors import Array, empty, library_type, type_name
from raddle.torch.schema import DType
from raddle.torch.tensors import is_torch

_BLOCK = 128
_MAX_BLOCK_ELEMENTS = 128 * 128
_GROUPS = {"e8m0": 32, "e4m3": 16}
_E4M3_NAN = 0x7F
_INT8 = "i8", "u8"


def _elements(name: str, x: Array, element: str) -> Array:
    element_type(name, WIDE, x=x)
    if x.ndim != 2:
        raise ArgumentError(f"{name} needs a matrix, not shape {list(x.shape)}; reshape it")
    m, k = x.shape
    if element == "e2m1" and k % 2:
        raise ArgumentError(f"{name} packs e2m1 in pairs, so it needs even rows, not {k} long")
    return empty(x, m, k // 2 if element == "e2m1" else k, element=element)


def _scales(x: Array, block: Sequence[int] | None, scale: str) -> Array:
    m, k = x.shape
    if block is None:
        if scale != "f32":
            raise ArgumentError(f"quantize needs a block for scales of {scale}, such as (1, 32)")
        return empty(x, m, 1, element=scale)
    if len(block) != 2 or min(block) < 1 or math.prod(block) > _MAX_BLOCK_ELEMENTS:
        raise ArgumentError(
            f"quantize needs a block of (rows, columns) with 1 to {_MAX_BLOCK_ELEMENTS} elements, "
            f"not {tuple(block)}"
        )
    rows, columns = cdiv(m, block[0]), cdiv(k, block[1])
    # Column-major, since each step of the product reads one column. cuBLAS wants the same.
    if scale == "f32" and block[0] == 1:
        return empty(x, columns, rows, element=scale).T
    return empty(x, rows, columns, element=scale)


@operator
def quantize(
    x: Array, dtype: DType = None, *, block: Sequence[int] | None = None, scale_dtype: DType = None
) -> tuple[Array, Array]:
    """The matrix `x` as elements of `dtype` (e4m3), and their scales of `scale_dtype` (f32).

    There is a scale for each `block` of (rows, columns), or else for each row. It takes the largest
    magnitude there to that of `dtype`. e2m1 comes in pairs, so its matrix is half as wide. i8 is
    symmetric, from -127 to 127, and takes no block.

    Scales of e4m3 hold only values near 1, so the call waits to see that they did, and raises if
    not; in a CUDA graph such rows get scales of NaN. `quantize_nvfp4` takes any magnitude.
    """
    element = chosen_type("quantize", "dtype", dtype, (*FP8, "e2m1", "i8"))
    if element == "i8" and block is not None:
        raise NotImplementedError("quantize takes no block for i8, which has a scale for each row")
    scale = chosen_type("quantize", "scale_dtype", scale_dtype, ("f32", *_GROUPS))
    q, scales = _elements("quantize", x, element), _scales(x, block, scale)
    if shapes_only():
        return q, scales
    types = {"T": type_name(x.dtype), "Q": element}
    if block is None:
        shipped("quantize_rows", **types)(x, q, scales)
    else:
        shipped("quantize", **types, Scale=scale, GM=block[0], GK=block[1])(x, q, scales)
    if scale == "e4m3" and not is_capturing(x):
        _check_range(x, scales)
    return q, scales


def _check_range(x: Array, scales: Array) -> None:
    """The kernel gives a row that it can't hold a scale of NaN. A NaN in `x` is no error."""
    marked = (scales.view(library_type("u8", is_torch(x))) == _E4M3_NAN).any()
    if marked and not (x != x).any():
        raise ArgumentError(
            "quantize can't hold x with scales of e4m3 alone, as a row of it is too large or too "
            "small; use quantize_nvfp4, which adds a scale for the tensor, or another scale_dtype"
        )


@operator
def quantize_nvfp4(x: Array) -> tuple[Array, Array, Array]:
    """The matrix `x` as pairs of e2m1, an e4m3 scale for each 16 of a row, and one f32 scale.

    An element is about the product of the three.
    """
    q = _elements("quantize_nvfp4", x, "e2m1")
    scales, tensor_scale = _scales(x, (1, _GROUPS["e4m3"]), "e4m3"), empty(x, element="f32")
    if shapes_only():
        return q, scales, tensor_scale
    shipped("quantize_nvfp4", T=type_name(x.dtype))(x, q, scales, tensor_scale.reshape(1))
    return q, scales, tensor_scale


def _unpacked(element: str) -> str:
    return "e2m1" if element == "u8" else element


def _shapes(**arrays: Array) -> str:
    return ", ".join(f"{name} is {list(array.shape)}" for name, array in arrays.items())


def _scaling(
    a: Array, b: Array, scale_a: Array, scale_b: Array
) -> Literal["tensor", "row", "block"]:
    (m, k), n = a.shape, b.shape[1]
    left, right = tuple(scale_a.shape), tuple(scale_b.shape)
    singles = math.prod(left) == 1, math.prod(right) == 1
    if all(singles):
        return "tensor"
    if (singles[0] or left == (m, 1)) and (singles[1] or right == (1, n)):
        return "row"
    steps, columns = cdiv(k, _BLOCK), cdiv(n, _BLOCK)
    if left == (m, steps) and right == (steps, columns):
        return "block"
    raise ArgumentError(
        f"matmul_fp8 needs scales of one element, or {[m, 1]} and {[1, n]}, or {[m, steps]} and "
        f"{[steps, columns]}, but {_shapes(scale_a=scale_a, scale_b=scale_b)}"
    )


@operator
def matmul_fp8(
    a: Array,
    b: Array,
    scale_a: Array,
    scale_b: Array,
    *,
    out_dtype: DType = None,
    fast: bool = False,
) -> Array:
    """`(a * scale_a) @ (b * scale_b)` in `out_dtype` (bf16), for FP8 [M, K] and [K, N].

    As in `torch._scaled_mm`, the f32 scales are one for each tensor; or [M, 1] and [1, N]; or one
    for each 1×128 block of `a` and each 128×128 block of `b`. `fast` leaves the sum in the tensor
    cores' short accumulator, which block scales never do. `b` is fastest with K contiguous.
    """
    element_type("matmul_fp8", FP8, a=a)
    element_type("matmul_fp8", FP8, b=b)
    element_type("matmul_fp8", ("f32",), scale_a=scale_a, scale_b=scale_b)
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[0]:
        raise ArgumentError(f"matmul_fp8 needs shapes [M, K] and [K, N], but {_shapes(a=a, b=b)}")
    scaling = _scaling(a, b, scale_a, scale_b)
    out = chosen_type("matmul_fp8", "out_dtype", out_dtype, WIDE)
    c = empty(a, a.shape[0], b.shape[1], element=out)
    if shapes_only():
        return c
    types = {"A": type_name(a.dtype), "B": type_name(b.dtype), "Out": out}
    if scaling == "block":
        shipped("gemm_fp8_block", **types)(a, b.T, scale_a, scale_b.T, c)
        return c
    rows, columns = c.shape if scaling == "row" else (1, 1)
    scales = expand(scale_a.reshape(-1), rows), expand(scale_b.reshape(-1), columns)
    shipped("gemm_fp8", **types, rowwise=scaling == "row", fast=fast)(a, b.T, *scales, c)
    return c


@operator
def matmul_int8(
    a: Array, b: Array, scale_a: Array, scale_b: Array, *, out_dtype: DType = None
) -> Array:
    """`(a * scale_a) @ (b * scale_b)` in `out_dtype` (bf16), for 8-bit integers [M, K] and [K, N].

    The sum is exact, in i32. Either f32 scale is one for the tensor, or else they are [M, 1] and
    [1, N]. `b` is fastest with K contiguous.
    """
    name = "matmul_int8"
    types = {"A": element_type(name, _INT8, a=a), "B": element_type(name, _INT8, b=b)}
    element_type(name, ("f32",), scale_a=scale_a, scale_b=scale_b)
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[0]:
        raise ArgumentError(f"{name} needs shapes [M, K] and [K, N], but {_shapes(a=a, b=b)}")
    m, n = a.shape[0], b.shape[1]
    for scale, whole in (scale_a, (m, 1)), (scale_b, (1, n)):
        if tuple(scale.shape) != whole and math.prod(scale.shape) != 1:
            raise ArgumentError(
                f"{name} needs scales of one element, or {[m, 1]} and {[1, n]}, but "
                + _shapes(scale_a=scale_a, scale_b=scale_b)
            )
    c = empty(a, m, n, element=chosen_type(name, "out_dtype", out_dtype, WIDE))
    if shapes_only():
        return c
    scales = expand(scale_a.reshape(-1), m), expand(scale_b.reshape(-1), n)
    shipped("gemm_int8", **types, Out=type_name(c.dtype))(a, b.T, *scales, c)
    return c


def _microscaled_result(
    name: str,
    types: tuple[str, str, str],
    a: Array,
    b: Array,
    scale_a: Array,
    scale_b: Array,
    out_dtype: DType,
) -> Array:
    left, right, scale = types
    per_a, per_b = (2 if each == "e2m1" else 1 for each in (left, right))
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] * per_a != b.shape[0] * per_b:
        raise ArgumentError(
            f"{name} needs shapes [M, K] and [K, N], with K halved for pairs of e2m1, but "
            + _shapes(a=a, b=b)
        )
    m, n, groups = a.shape[0], b.shape[1], cdiv(a.shape[1] * per_a, _GROUPS[scale])
    if tuple(scale_a.shape) != (m, groups) or tuple(scale_b.shape) != (groups, n):
        raise ArgumentError(
            f"{name} needs an {scale} scale for each {_GROUPS[scale]} of K, so {[m, groups]} "
            f"and {[groups, n]}, but {_shapes(scale_a=scale_a, scale_b=scale_b)}"
        )
    return empty(a, m, n, element=chosen_type(name, "out_dtype", out_dtype, WIDE))


@operator
def matmul_mx(
    a: Array,
    b: Array,
    scale_a: Array,
    scale_b: Array,
    *,
    alpha: float = 1.0,
    out_dtype: DType = None,
) -> Array:
    """`alpha * a @ b` in `out_dtype` (bf16), for [M, K] and [K, N] with a scale for each G of K.

    The scales are plain matrices, [M, K/G] and [K/G, N], where G is 32 for e8m0 and 16 for e4m3.
    An operand of e2m1 holds pairs along K, which must be its contiguous axis.
    """
    name, elements = "matmul_mx", (*FP8, "e2m1", "u8")
    types = (
        _unpacked(element_type(name, elements, a=a)),
        _unpacked(element_type(name, elements, b=b)),
        element_type(name, tuple(_GROUPS), scale_a=scale_a, scale_b=scale_b),
    )
    c = _microscaled_result(name, types, a, b, scale_a, scale_b, out_dtype)
    if shapes_only():
        return c
    kernel = shipped("gemm_mx", A=types[0], B=types[1], Scale=types[2], Out=type_name(c.dtype))
    kernel(a, b.T, scale_a, scale_b.T, c, alpha)
    return c


@operator
def matmul_nvfp4(
    a: Array,
    b: Array,
    scale_a: Array,
    scale_b: Array,
    tensor_scale_a: Array,
    tensor_scale_b: Array,
    *,
    out_dtype: DType = None,
) -> Array:
    """`matmul_mx` of what `quantize_nvfp4` makes. The tensors' scales are read on the device."""
    name = "matmul_nvfp4"
    whole = {"tensor_scale_a": tensor_scale_a, "tensor_scale_b": tensor_scale_b}
    element_type(name, ("e2m1", "u8"), a=a, b=b)
    element_type(name, ("e4m3",), scale_a=scale_a, scale_b=scale_b)
    element_type(name, ("f32",), **whole)
    if any(math.prod(each.shape) != 1 for each in whole.values()):
        raise ArgumentError(f"{name} needs one scale for each tensor, but {_shapes(**whole)}")
    c = _microscaled_result(name, ("e2m1", "e2m1", "e4m3"), a, b, scale_a, scale_b, out_dtype)
    if shapes_only():
        return c
    alphas = tensor_scale_a.reshape(1), tensor_scale_b.reshape(1)
    shipped("gemm_nvfp4", Out=type_name(c.dtype))(a, b.T, scale_a, scale_b.T, *alphas, c)
    return c
