"""Linear attention by the gated delta rule."""

from raddle.ops.operands import bind_sizes, element_type, empty
from raddle.ops.operator import operator, shapes_only
from raddle.ops.recipe import shipped
from raddle.runtime.tensors import Array, type_name
from raddle.torch.schema import Updated


def _result(name: str, axes: str, *operands: Array) -> Array:
    query, key, value, gate, beta, state = operands
    keys = f"{axes} key_dim"
    element_type(name, query=query, key=key, value=value)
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
    return empty(value, *value.shape)


@operator
def delta_rule(
    query: Array, key: Array, value: Array, gate: Array, beta: Array, state: Updated
) -> Array:
    """`delta_rule_step` for each token of [batch, length, heads, dim] tensors, in chunks."""
    o = _result("delta_rule", "batch length heads", query, key, value, gate, beta, state)
    if shapes_only():
        return o
    kernel = shipped("delta_rule_prefill", T=type_name(o.dtype), Dk=key.shape[3], Dv=value.shape[3])
    kernel(query, key, value, gate, beta, state, o)
    return o


@operator
def delta_rule_step(
    query: Array, key: Array, value: Array, gate: Array, beta: Array, state: Updated
) -> Array:
    """One token of each sequence. Updates `state` in place, and gives `state.T @ query`.

    `gate` is the logarithm of each key channel's decay. The query isn't scaled.
    """
    o = _result("delta_rule_step", "batch heads", query, key, value, gate, beta, state)
    if shapes_only():
        return o
    kernel = shipped("delta_rule_decode", T=type_name(o.dtype), Dk=key.shape[2], Dv=value.shape[2])
    kernel(query, key, value, gate, beta, state, o)
    return o
