"""Linear attention by the gated delta rule."""

from functools import partial

from raddle.ops import defaults
from raddle.ops.operands import bind_sizes, element_type, empty, sm_count
from raddle.ops.operator import operator
from raddle.runtime.tensors import Array, type_name

_SCHEMA = (
    "(Tensor query, Tensor key, Tensor value, Tensor gate, Tensor beta, Tensor(a!) state) -> Tensor"
)


def _result(
    name: str,
    axes: str,
    query: Array,
    key: Array,
    value: Array,
    gate: Array,
    beta: Array,
    state: Array,
) -> Array:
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


_sequence_result = partial(_result, "delta_rule", "batch length heads")
_step_result = partial(_result, "delta_rule_step", "batch heads")


@operator(_SCHEMA, _sequence_result)
def delta_rule(
    query: Array, key: Array, value: Array, gate: Array, beta: Array, state: Array
) -> Array:
    """`delta_rule_step` for each token of [batch, length, heads, dim] tensors, in chunks."""
    o = _sequence_result(query, key, value, gate, beta, state)
    batch, heads, key_dim, value_dim = state.shape
    recipe = defaults.delta_rule(
        key_dim, value_dim, batch * heads, dtype=type_name(o.dtype), sms=sm_count(query)
    )
    recipe.compile(lazy=True)(query, key, value, gate, beta, state, o)
    return o


@operator(_SCHEMA, _step_result)
def delta_rule_step(
    query: Array, key: Array, value: Array, gate: Array, beta: Array, state: Array
) -> Array:
    """One token of each sequence. Updates `state` in place, and gives `state.T @ query`.

    `gate` is the logarithm of each key channel's decay. The query isn't scaled.
    """
    o = _step_result(query, key, value, gate, beta, state)
    recipe = defaults.delta_rule_step(key.shape[2], value.shape[2], dtype=type_name(o.dtype))
    recipe.compile(lazy=True)(query, key, value, gate, beta, state, o)
    return o
