"""The attention operators."""

from raddle.ops import defaults
from raddle.ops.operands import on_blackwell
from raddle.ops.recipe import Recipe
from raddle.runtime.tensors import Array, type_name


def plain_recipe(q: Array, k: Array, causal: bool) -> Recipe:
    """That of attention.tile for these [batch, length, heads, dim] tensors."""
    (_, queries, _, dim), dtype = q.shape, type_name(q.dtype)
    return defaults.attention(
        dim, queries, k.shape[1], causal=causal, dtype=dtype, blackwell=on_blackwell(q)
    )
