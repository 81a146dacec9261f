"""Matrix products."""

from raddle.errors import ArgumentError
from raddle.ops.operands import FP8, WIDE, as_rows, bind_sizes, chosen_type, element_type, empty
from raddle.ops.operator import operator, shapes_only
from raddle.ops.recipe import shipped
from raddle.runtime.tensors import Array, type_name
from raddle.torch.schema import DType


@operator
def matmul(a: Array, b: Array) -> Array:
    """`a @ b`, accumulated in f32, for `a` of shape [..., K] and `b` of [K, N] or [K].

    `b` may have any strides, so `matmul(x, weight.T)` copies nothing.
    """
    element_type("matmul", a=a, b=b)
    if b.ndim > 2:
        raise NotImplementedError(
            f"matmul takes no batch of matrices for b, whose shape is {list(b.shape)}"
        )
    if a.ndim == 0 or b.ndim == 0 or a.shape[-1] != b.shape[0]:
        raise ArgumentError(
            f"matmul needs shapes [..., K] and [K, N], not {list(a.shape)} and {list(b.shape)}"
        )
    c = empty(a, *a.shape[:-1], *b.shape[1:])
    if shapes_only():
        return c
    rows, columns = as_rows(a), b.T if b.ndim == 2 else b[None]
    shipped("gemm", T=type_name(a.dtype))(rows, columns, c.reshape(rows.shape[0], columns.shape[0]))
    return c


@operator
def swiglu(x: Array, gate: Array, up: Array) -> Array:
    """`silu(x @ gate.T) * (x @ up.T)`, for `x` of shape [..., K] and weights of [N, K]."""
    element_type("swiglu", x=x, gate=gate, up=up)
    if x.ndim == 0 or gate.shape != up.shape or tuple(gate.shape[1:]) != (x.shape[-1],):
        raise ArgumentError(
            "swiglu needs shapes [..., K], [N, K] and [N, K], not "
            f"{list(x.shape)}, {list(gate.shape)} and {list(up.shape)}"
        )
    y = empty(x, *x.shape[:-1], gate.shape[0])
    if shapes_only():
        return y
    shipped("swiglu", T=type_name(x.dtype))(as_rows(x), gate, up, as_rows(y))
    return y


@operator
def grouped_matmul(a: Array, b: Array, ends: Array) -> Array:
    """`a[ends[g - 1]:ends[g]] @ b[g]` for each group g, and zeros past the last end.

    Ends are clamped to `a`, and their list may be padded with 0 or -1.
    """
    element_type("grouped_matmul", a=a, b=b)
    element_type("grouped_matmul", ("i32",), ends=ends)
    sizes = bind_sizes("grouped_matmul", a=(a, "M K"), b=(b, "groups K N"), ends=(ends, "groups"))
    c = empty(a, sizes["M"], sizes["N"])
    if shapes_only():
        return c
    dtype = type_name(a.dtype)
    shipped("gemm_grouped", T=dtype, Out=dtype)(a, b.swapaxes(1, 2), ends, c)
    return c


@operator
def grouped_matmul_fp8(
    a: Array,
    b: Array,
    scale_a: Array,
    scale_b: Array,
    ends: Array,
    *,
    out_dtype: DType = None,
    fast: bool = False,
) -> Array:
    """`grouped_matmul` in `out_dtype` (bf16), of FP8 operands times their f32 scales.

    As in `torch._scaled_grouped_mm`, there is one for each row of `a` and each column of each
    `b[g]`. `fast` leaves the sum in the tensor cores' short accumulator.
    """
    name = "grouped_matmul_fp8"
    element_type(name, FP8, a=a)
    element_type(name, FP8, b=b)
    element_type(name, ("f32",), scale_a=scale_a, scale_b=scale_b)
    element_type(name, ("i32",), ends=ends)
    sizes = bind_sizes(
        name,
        a=(a, "M K"),
        b=(b, "groups K N"),
        scale_a=(scale_a, "M"),
        scale_b=(scale_b, "groups N"),
        ends=(ends, "groups"),
    )
    c = empty(a, sizes["M"], sizes["N"], element=chosen_type(name, "out_dtype", out_dtype, WIDE))
    if shapes_only():
        return c
    types = {"A": type_name(a.dtype), "B": type_name(b.dtype), "Out": type_name(c.dtype)}
    shipped("gemm_grouped_fp8", fast=fast, **types)(a, b.swapaxes(1, 2), scale_a, scale_b, ends, c)
    return c


@operator
def token_logprobs(x: Array, weight: Array, targets: Array) -> Array:
    """`log_softmax(x @ weight.T)` at each token's target, in f32, without storing the logits.

    A target of -100 gives 0, as in torch's losses, and any other outside the vocabulary NaN.
    """
    name = "token_logprobs"
    element_type(name, x=x, weight=weight)
    element_type(name, ("i32",), targets=targets)
    bind_sizes(
        name, x=(x, "tokens K"), weight=(weight, "vocabulary K"), targets=(targets, "tokens")
    )
    y = empty(x, x.shape[0], element="f32")
    if shapes_only():
        return y
    shipped("logprobs", T=type_name(x.dtype))(x, weight, targets, y)
    return y
