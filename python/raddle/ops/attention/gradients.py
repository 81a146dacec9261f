"""Attention as autograd sees it, on the kernels' [batch, length, heads, dim] tensors.

The two operators are opaque to torch.compile, so the second reads torch's flag for determinism
when it runs, and not when it is traced.
"""

import functools
import sys
from typing import Any

from raddle.ops import defaults
from raddle.ops.attention import plain_recipe
from raddle.ops.operands import element_type, empty
from raddle.ops.operator import differentiable_operator, operator, shapes_only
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
    element_type("scaled_dot_product_attention", query=q, key=k, value=v)
    batch, queries, heads, _ = q.shape
    o = empty(q, *q.shape)
    # Rows of whole 16 bytes, which the backward pass can load ahead.
    lse = empty(q, batch, heads, (queries + 3) // 4 * 4, element="f32")[..., :queries]
    if shapes_only():
        return o, lse
    defaults.with_lse(plain_recipe(q, k, causal)).compile(lazy=True)(q, k, v, o, lse, scale)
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
    recipe = defaults.attention_backward(
        q.shape[3],
        causal=causal,
        deterministic=deterministic or sys.modules["torch"].are_deterministic_algorithms_enabled(),
        dtype=type_name(q.dtype),
    )
    # The gradient of a sum has a stride of 0 along its rows, which TMA can't follow.
    do = do if do.stride(3) == 1 else do.contiguous()
    recipe.compile(lazy=True)(q, k, v, o, lse, do, *gradients, scale)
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
