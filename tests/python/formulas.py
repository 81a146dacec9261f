"""The float64 formulas that tests on numpy arrays compare with."""

import numpy as np


def wide(array):
    return array.astype(np.float64)


def attend(q, k, v, diagonal=None, scale=None):
    """Attention on [length, dim], or on [..., heads, length, dim] with grouped heads.

    Query i sees the keys up to i + diagonal, or all of them. One that sees none gives zeros.
    """
    if q.ndim > 2:
        k, v = (np.repeat(each, q.shape[-3] // k.shape[-3], -3) for each in (k, v))
    scores = wide(q) @ wide(k).swapaxes(-1, -2) * (scale or q.shape[-1] ** -0.5)
    if diagonal is not None:
        scores = np.where(np.tri(*scores.shape[-2:], diagonal, bool), scores, -np.inf)
    weights = np.exp(scores - np.nan_to_num(scores.max(-1, keepdims=True, initial=-np.inf)))
    return weights @ wide(v) / np.maximum(weights.sum(-1, keepdims=True), 1e-300)


def delta_rule(q, k, v, gate, beta, state):
    """The outputs and the last state, for tokens of [batch, length, heads, dim]."""
    outputs = np.empty(v.shape)
    for t in range(q.shape[1]):
        state = np.exp(wide(gate[:, t]))[..., None] * state
        error = wide(v[:, t]) - np.einsum("bhkv,bhk->bhv", state, wide(k[:, t]))
        state += np.einsum("bh,bhk,bhv->bhkv", beta[:, t], wide(k[:, t]), error)
        outputs[:, t] = np.einsum("bhkv,bhk->bhv", state, wide(q[:, t]))
    return outputs, state
