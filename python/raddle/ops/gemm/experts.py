"""Whole mixture-of-experts layers, from the router's logits to the weighted sum."""

from typing import Any

from raddle.errors import ArgumentError
from raddle.ops.gemm.weights import QuantizedWeight, check_prepared
from raddle.ops.operands import WIDE, as_rows, cdiv, element_type, shaped
from raddle.ops.operator import differentiable_operator, operator, shapes_only
from raddle.ops.recipe import shipped, shipped_function
from raddle.runtime.tensors import Array, empty
from raddle.torch.tensors import wants_determinism

_BLOCK = 128


def _parameters(
    name: str,
    x: Array,
    logits: Array,
    shapes: list[list[int]],
    top_k: int,
    renormalize: bool,
) -> dict[str, Any]:
    """`shapes` are those of gate, up and down, in elements."""
    types = {"T": element_type(name, x=x), "Logit": element_type(name, WIDE, logits=logits)}
    if x.ndim == 0 or logits.ndim == 0 or x.shape[:-1] != logits.shape[:-1]:
        raise ArgumentError(
            f"{name} needs x of [..., hidden] and logits of [..., experts], not "
            f"{list(x.shape)} and {list(logits.shape)}"
        )
    gate, up, down = shapes
    experts, hidden, inner = logits.shape[-1], x.shape[-1], gate[1] if len(gate) == 3 else -1
    if not (gate == up == [experts, inner, hidden] and down == [experts, hidden, inner]):
        raise ArgumentError(
            f"{name} needs gate and up of [experts, inner, hidden] and down of [experts, hidden, "
            f"inner], experts = {experts}, hidden = {hidden}, but they are {gate}, {up} and {down}"
        )
    if not 1 <= top_k <= experts:
        raise ArgumentError(f"{name} needs a top_k from 1 to the {experts} experts, not {top_k}")
    return {**types, "E": experts, "top_k": top_k, "renormalize": renormalize}


@differentiable_operator
def moe(
    x: Array,
    logits: Array,
    gate: Array,
    up: Array,
    down: Array,
    *,
    top_k: int,
    renormalize: bool = True,
) -> Array:
    """Each token's weighted sum of `swiglu(x, gate[e], up[e]) @ down[e].T` over its best experts.

    Those have the `top_k` largest logits; a tie goes to the lower index. The weights are the
    softmax of the chosen logits, or without `renormalize` their part of the softmax of all.
    `gate` and `up` may be views of one tensor.
    """
    element_type("moe", x=x, gate=gate, up=up, down=down)
    shapes = [list(each.shape) for each in (gate, up, down)]
    parameters = _parameters("moe", x, logits, shapes, top_k, renormalize)
    layer = shipped_function("moe", **parameters, ordered=wants_determinism(x))
    return shaped(layer(as_rows(x), as_rows(logits), gate, up, down), *x.shape)


@operator
def moe_fp8(
    x: Array,
    logits: Array,
    gate: Array,
    up: Array,
    down: Array,
    gate_scales: Array,
    up_scales: Array,
    down_scales: Array,
    *,
    top_k: int,
    renormalize: bool = True,
) -> Array:
    """`moe` on weights of e4m3, times an f32 scale for each block of 128×128.

    The activations are quantized to e4m3 on the way, with a scale for each 128 of a row.
    """
    name, weights = "moe_fp8", (gate, up, down)
    scales = {"gate_scales": gate_scales, "up_scales": up_scales, "down_scales": down_scales}
    element_type(name, ("e4m3",), gate=gate, up=up, down=down)
    element_type(name, ("f32",), **scales)
    shapes = [list(each.shape) for each in weights]
    parameters = _parameters(name, x, logits, shapes, top_k, renormalize)
    for (keyword, given), (experts, n, k) in zip(scales.items(), shapes, strict=True):
        if list(given.shape) != (wanted := [experts, cdiv(n, _BLOCK), cdiv(k, _BLOCK)]):
            raise ArgumentError(
                f"{name} needs a scale for each block of {_BLOCK}×{_BLOCK}, so {wanted}, "
                f"but {keyword} is {list(given.shape)}"
            )
    y = empty(x, *x.shape)
    if shapes_only():
        return y
    shipped(name, **parameters)(as_rows(x), as_rows(logits), *weights, *scales.values(), as_rows(y))
    return y


def moe_mxfp4(
    x: Array,
    logits: Array,
    gate: QuantizedWeight,
    up: QuantizedWeight,
    down: QuantizedWeight,
    *,
    top_k: int,
    renormalize: bool = True,
) -> Array:
    """`moe` on weights from `prepare_mxfp4`. The activations keep their type."""
    check_prepared("moe_mxfp4", gate=gate, up=up, down=down)
    codes, scales = (gate.codes, up.codes, down.codes), (gate.scales, up.scales, down.scales)
    return _moe_mxfp4(x, logits, *codes, *scales, top_k=top_k, renormalize=renormalize)


@operator
def _moe_mxfp4(
    x: Array,
    logits: Array,
    gate: Array,
    up: Array,
    down: Array,
    gate_scales: Array,
    up_scales: Array,
    down_scales: Array,
    *,
    top_k: int,
    renormalize: bool,
) -> Array:
    name, weights = "moe_mxfp4", (gate, up, down)
    if any(each.ndim != 3 for each in (gate_scales, up_scales, down_scales)):
        raise ArgumentError(f"{name} needs weights that were prepared with an axis of experts")
    shapes = [[*each.shape[:-1], 2 * each.shape[-1]] for each in weights]
    parameters = _parameters(name, x, logits, shapes, top_k, renormalize)
    y = empty(x, *x.shape)
    if shapes_only():
        return y
    kernel = shipped("moe", W="e2m1", **parameters)
    kernel(as_rows(x), as_rows(logits), *weights, as_rows(y), gate_scales, up_scales, down_scales)
    return y
