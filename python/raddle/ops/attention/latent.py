"""Multi-head latent attention."""

from raddle.ops.operands import bind_sizes, element_type, softmax_scale
from raddle.ops.operator import differentiable_operator, operator, shapes_only
from raddle.ops.recipe import shipped, shipped_function, shipped_invariant
from raddle.runtime.tensors import Array, empty, type_name


@differentiable_operator
def latent_prefill(
    query: Array, key: Array, value: Array, *, is_causal: bool = False, scale: float | None = None
) -> Array:
    """Attention on [batch, length, heads, dim] tensors, with values of a width of their own.

    With `is_causal`, the last query is aligned to the last key.
    """
    dtype = element_type("latent_prefill", query=query, key=key, value=value)
    bind_sizes(
        "latent_prefill",
        query=(query, "batch queries heads dim"),
        key=(key, "batch keys heads dim"),
        value=(value, "batch keys heads value_dim"),
    )
    dim, value_dim = query.shape[3], value.shape[3]
    attend = shipped_function("latent_prefill", T=dtype, D=dim, Dv=value_dim, causal=is_causal)
    return attend(query, key, value, softmax_scale(scale, dim))


@operator
def latent_decode(
    query: Array,
    query_rope: Array,
    latents: Array,
    key_rope: Array,
    lengths: Array,
    *,
    scale: float,
    invariant: bool = False,
) -> Array:
    """One new token of each sequence attends to its first `lengths[b]` latents.

    A score is `scale * (query · latent + query_rope · key_rope)`, and the values are the latents.
    `scale` has no default, as it follows the width that the heads had before they were absorbed.
    With `invariant`, a sequence's bits don't depend on the rest of the batch.
    """
    name = "latent_decode"
    element_type(name, query=query, query_rope=query_rope, latents=latents, key_rope=key_rope)
    element_type(name, ("i32",), lengths=lengths)
    bind_sizes(
        name,
        query=(query, "batch heads dim"),
        query_rope=(query_rope, "batch heads rope_dim"),
        latents=(latents, "batch keys dim"),
        key_rope=(key_rope, "batch keys rope_dim"),
        lengths=(lengths, "batch"),
    )
    o = empty(query, *query.shape)
    if shapes_only():
        return o
    dtype, dim, rope_dim = type_name(o.dtype), query.shape[2], key_rope.shape[2]
    if invariant:
        kernel = shipped_invariant(name, ("H", query.shape[1]), T=dtype, D=dim, R=rope_dim)
    else:
        kernel = shipped(name, T=dtype, D=dim, R=rope_dim)
    kernel(query, query_rope, latents, key_rope, lengths, o, float(scale))
    return o


@operator
def latent_sparse(
    query: Array,
    query_rope: Array,
    latents: Array,
    key_rope: Array,
    indices: Array,
    *,
    scale: float,
) -> Array:
    """Each token attends to the rows of the cache that `indices[token]` lists.

    Scores, values and `scale` are as in `latent_decode`. An index outside the cache, such as -1,
    is left out, and a token with no other gives zeros.
    """
    name = "latent_sparse"
    element_type(name, query=query, query_rope=query_rope, latents=latents, key_rope=key_rope)
    element_type(name, ("i32",), indices=indices)
    bind_sizes(
        name,
        query=(query, "tokens heads dim"),
        query_rope=(query_rope, "tokens heads rope_dim"),
        latents=(latents, "keys dim"),
        key_rope=(key_rope, "keys rope_dim"),
        indices=(indices, "tokens picked"),
    )
    o = empty(query, *query.shape)
    if shapes_only():
        return o
    kernel = shipped(name, T=type_name(o.dtype), D=query.shape[2], R=key_rope.shape[1])
    kernel(query, query_rope, latents, key_rope, indices, o, float(scale))
    return o
