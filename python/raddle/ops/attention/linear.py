"""Linear attention by the gated delta rule."""

from typing import Any

from raddle.ops.operands import bind_sizes, element_type
from raddle.ops.operator import differentiable_operator, operator, shapes_only
from raddle.ops.recipe import shipped, shipped_function
from raddle.runtime.tensors import Array, empty
from raddle.torch.schema import Updated


def _parameters(name: str, axes: str, *operands: Array) -> dict[str, Any]:
    query, key, value, gate, beta, state = operands
    keys = f"{axes} key_dim"
    dtype = element_type(name, query=query, key=key, value=value)
    element_type(name, ("f32",), gate=gate, beta=beta, state=state)
    bind_sizes(
        name,
        query=(query, keys),
        key=(key, keys),
        value=(value, f"{axes} value_dim"),
        gate=(gate, keys),
        beta=(beta, axes),
        state=(state, "batch heads key_dim value_dim"),
    )
    return {"T": dtype, "Dk": key.shape[-1], "Dv": value.shape[-1]}


@differentiable_operator
def delta_rule(
    query: Array, key: Array, value: Array, gate: Array, beta: Array, state: Updated
) -> Array:
    """`delta_rule_step` for each token of [batch, length, heads, dim] tensors, in chunks."""
    operands = query, key, value, gate, beta, state
    parameters = _parameters("delta_rule", "batch length heads", *operands)
    return shipped_function("delta_rule_prefill", **parameters)(*operands)


@operator
def delta_rule_step(
    query: Array, key: Array, value: Array, gate: Array, beta: Array, state: Updated
) -> Array:
    """One token of each sequence. Updates `state` in place, and gives `state.T @ query`.

    `gate` is the logarithm of each key channel's decay. The query isn't scaled.
    """
    operands = query, key, value, gate, beta, state
    parameters = _parameters("delta_rule_step", "batch heads", *operands)
    o = empty(value, *value.shape)
    if not shapes_only():
        shipped("delta_rule_decode", **parameters)(*operands, o)
    return o
