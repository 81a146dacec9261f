"""Rotary position embeddings."""

from raddle.errors import ArgumentError
from raddle.ops.operands import bind_sizes, element_type, softmax_scale
from raddle.ops.operator import differentiable_operator
from raddle.ops.recipe import shipped_function
from raddle.runtime.tensors import Array


def _check_tables(name: str, cos: Array, sin: Array, dim: int) -> None:
    element_type(name, ("f32",), cos=cos, sin=sin)
    pairs = bind_sizes(name, cos=(cos, "length pairs"), sin=(sin, "length pairs"))["pairs"]
    if dim != 2 * pairs:
        raise ArgumentError(f"{name} needs an angle per pair of {dim} channels, but has {pairs}")


@differentiable_operator
def rope(x: Array, positions: Array, cos: Array, sin: Array, *, interleaved: bool = False) -> Array:
    """Rotates each token of `x`, [tokens, heads, dim], by its position's row of `cos` and `sin`.

    A pair is two neighbouring channels if `interleaved`, and otherwise i and i + dim / 2.
    A position outside the tables gives NaN.
    """
    dtype = element_type("rope", x=x)
    element_type("rope", ("i32",), positions=positions)
    sizes = bind_sizes("rope", x=(x, "tokens heads dim"), positions=(positions, "tokens"))
    _check_tables("rope", cos, sin, sizes["dim"])
    rotate = shipped_function("rope", T=dtype, D=sizes["dim"], interleaved=interleaved)
    return rotate(x, positions, cos, sin)


@differentiable_operator
def rope_attention(
    query: Array,
    key: Array,
    value: Array,
    cos: Array,
    sin: Array,
    *,
    interleaved: bool = False,
    is_causal: bool = False,
    scale: float | None = None,
) -> Array:
    """Attention on [batch, length, heads, dim] tensors, which rotates its queries as `rope` does.

    The keys are rotated already. Key j has position j, and the last query has the last key's.
    """
    name, keys = "rope_attention", "batch keys key_heads dim"
    dtype = element_type(name, query=query, key=key, value=value)
    sizes = bind_sizes(
        name, query=(query, "batch queries heads dim"), key=(key, keys), value=(value, keys)
    )
    _check_tables(name, cos, sin, sizes["dim"])
    if not sizes["queries"] <= sizes["keys"] <= cos.shape[0]:
        raise ArgumentError(
            f"{name} needs a key for each query and a row of angles for each key, but has "
            f"{sizes['queries']} queries, {sizes['keys']} keys and {cos.shape[0]} rows"
        )
    dim = sizes["dim"]
    attend = shipped_function(
        "attention_rope", T=dtype, D=dim, causal=is_causal, interleaved=interleaved
    )
    return attend(query, key, value, cos, sin, softmax_scale(scale, dim))
