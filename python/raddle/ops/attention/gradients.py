"""Attention as autograd sees it, on the kernels' [batch, length, heads, dim] tensors.

The two operators are opaque to torch.compile, so the second reads torch's flag for determinism
when it runs, and not when it is traced.
"""

import functools
import sys
from typing import Any

from raddle.ops.operands import element_type, empty
from raddle.ops.operator import differentiable_operator, operator, shapes_only
from raddle.ops.recipe import shipped
from raddle.runtime.tensors import Array, type_name
from raddle.torch.autograd import needs_gradient


@differentiable_operator
def _attention_forward(
    q: Array, k: Array, v: Array, scale: float, causal: bool, deterministic: bool
) -> tuple[Array, Array]:
    if needs_gradient(q, k, v):
        if sys.modules["torch"]._C._are_functorch_transforms_active():
            raise NotImplementedError(
                "scaled_dot_product_attention has no gradients under torch.func; use torch.autograd"
            )
        o, lse = _autograd_function().apply(q, k, v, scale, causal, deterministic)
        return o, lse
    dtype = element_type("scaled_dot_product_attention", query=q, key=k, value=v)
    batch, queries, heads, dim = q.shape
    o = empty(q, *q.shape)
    # Rows of whole 16 bytes, which the backward pass can load ahead.
    lse = empty(q, batch, heads, (queries + 3) // 4 * 4, element="f32")[..., :queries]
    if shapes_only():
        return o, lse
    shipped("attention_lse", T=dtype, Out=dtype, D=dim, causal=causal)(q, k, v, o, lse, scale)
    return o, lse


@operator
def _attention_backward(
    q: Array,
    k: Array,
    v: Array,
    o: Array,
    lse: Array,
    do: Array,
    scale: float,
    causal: bool,
    deterministic: bool,
) -> tuple[Array, Array, Array]:
    gradients = empty(q, *q.shape), empty(k, *k.shape), empty(v, *v.shape)
    if shapes_only():
        return gradients
    kernel = shipped(
        "attention_backward",
        T=type_name(q.dtype),
        D=q.shape[3],
        causal=causal,
        deterministic=deterministic or sys.modules["torch"].are_deterministic_algorithms_enabled(),
    )
    # The gradient of a sum has a stride of 0 along its rows, which TMA can't follow.
    do = do if do.stride(3) == 1 else do.contiguous()
    kernel(q, k, v, o, lse, do, *gradients, scale)
    return gradients


@functools.cache
def _autograd_function() -> Any:
    import torch

    class Attention(torch.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(ctx: Any, q: Array, k: Array, v: Array, *settings: Any) -> tuple[Array, Array]:
            o, lse = _attention_forward(q, k, v, *settings)
            ctx.save_for_backward(q, k, v, o, lse)
            ctx.settings = settings
            ctx.mark_non_differentiable(lse)
            ctx.set_materialize_grads(False)
            return o, lse

        @staticmethod
        def backward(ctx: Any, do: Array | None, _dlse: None) -> tuple[Array | None, ...]:
            if do is None:
                return (None,) * 6
            if torch.is_grad_enabled():
                raise NotImplementedError(
                    "scaled_dot_product_attention has no second derivative; "
                    "don't pass create_graph=True"
                )
            q, k, v, o, lse = ctx.saved_tensors
            return *_attention_backward(q, k, v, o, lse, do, *ctx.settings), None, None, None

    return Attention
