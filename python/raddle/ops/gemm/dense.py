"""Matrix products."""

from raddle.errors import ArgumentError
from raddle.ops.operands import FP8, WIDE, as_rows, bind_sizes, chosen_type, element_type, shaped
from raddle.ops.operator import differentiable_operator, operator, shapes_only
from raddle.ops.recipe import shipped, shipped_function
from raddle.runtime.tensors import Array, empty, type_name
from raddle.torch.schema import DType


@differentiable_operator
def matmul(a: Array, b: Array) -> Array:
    """`a @ b`, accumulated in f32, for `a` of shape [..., K] and `b` of [K, N] or [K].

    `b` may have any strides, so `matmul(x, weight.T)` copies nothing.
    """
    dtype = element_type("matmul", a=a, b=b)
    if b.ndim > 2:
        raise NotImplementedError(
            f"matmul takes no batch of matrices for b, whose shape is {list(b.shape)}"
        )
    if a.ndim == 0 or b.ndim == 0 or a.shape[-1] != b.shape[0]:
        raise ArgumentError(
            f"matmul needs shapes [..., K] and [K, N], not {list(a.shape)} and {list(b.shape)}"
        )
    c = shipped_function("gemm", T=dtype)(as_rows(a), b.T if b.ndim == 2 else b[None])
    return shaped(c, *a.shape[:-1], *b.shape[1:])


@differentiable_operator
def swiglu(x: Array, gate: Array, up: Array) -> Array:
    """`silu(x @ gate.T) * (x @ up.T)`, for `x` of shape [..., K] and weights of [N, K]."""
    dtype = element_type("swiglu", x=x, gate=gate, up=up)
    if x.ndim == 0 or gate.shape != up.shape or tuple(gate.shape[1:]) != (x.shape[-1],):
        raise ArgumentError(
            "swiglu needs shapes [..., K], [N, K] and [N, K], not "
            f"{list(x.shape)}, {list(gate.shape)} and {list(up.shape)}"
        )
    y = shipped_function("swiglu", T=dtype)(as_rows(x), gate, up)
    return shaped(y, *x.shape[:-1], gate.shape[0])


@differentiable_operator
def grouped_matmul(a: Array, b: Array, ends: Array) -> Array:
    """`a[ends[g - 1]:ends[g]] @ b[g]` for each group g, and zeros past the last end.

    Ends are clamped to `a`, and their list may be padded with 0 or -1.
    """
    dtype = element_type("grouped_matmul", a=a, b=b)
    element_type("grouped_matmul", ("i32",), ends=ends)
    bind_sizes("grouped_matmul", a=(a, "M K"), b=(b, "groups K N"), ends=(ends, "groups"))
    return shipped_function("gemm_grouped", T=dtype, Out=dtype)(a, b.swapaxes(1, 2), ends)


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


@differentiable_operator
def token_logprobs(x: Array, weight: Array, targets: Array) -> Array:
    """`log_softmax(x @ weight.T)` at each token's target, in f32, without storing the logits.

    A target of -100 gives 0, as in torch's losses, and any other outside the vocabulary NaN.
    """
    name = "token_logprobs"
    dtype = element_type(name, x=x, weight=weight)
    element_type(name, ("i32",), targets=targets)
    bind_sizes(
        name, x=(x, "tokens K"), weight=(weight, "vocabulary K"), targets=(targets, "tokens")
    )
    return shipped_function("logprobs", T=dtype)(x, weight, targets)
