"""Everything that people train through, each with its formula in torch.

A case takes `n(tiny, real)`, which picks a size, and `new(*shape)`, which draws a leaf. It gives
our function, the formula, and the tensors that both take.
"""

import itertools
from functools import partial

import torch
from torch.nn import functional

from raddle import ops

CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def wide(new, *shape, scale=1.0):
    return new(*shape, scale=scale, dtype=torch.float32)


def indices(values, like, dtype=torch.int32):
    return torch.as_tensor(values).to(like.device, dtype)


@case
def matmul(n, new):
    k = n(19, 1024)
    return ops.matmul, torch.matmul, [new(2, n(5, 1000), k), new(k, n(21, 1536))]


def gated(x, gate, up):
    return functional.silu(x @ gate.T) * (x @ up.T)


@case
def swiglu(n, new):
    k = n(19, 1024)
    weights = [new(n(21, 2816), k, scale=k**-0.5) for _ in range(2)]
    return ops.swiglu, gated, [new(n(7, 2000), k), *weights]


def norm(ours, theirs, factors, n, new):
    shape = [n(37, 4096)]

    def call(function, x, *rest):
        return function(x, shape, *rest, eps=1e-5)

    operands = [new(3, n(3, 700), *shape), *(new(*shape) for _ in range(factors))]
    return partial(call, ours), partial(call, theirs), operands


CASES["rms_norm"] = partial(norm, ops.rms_norm, functional.rms_norm, 1)
CASES["layer_norm"] = partial(norm, ops.layer_norm, functional.layer_norm, 2)


@case
def softmax(n, new):
    return ops.softmax, partial(torch.softmax, dim=-1), [new(n(5, 1000), n(37, 5000))]


@case
def log_softmax(n, new):
    x = new(n(37, 5000), n(5, 1000))
    return partial(ops.log_softmax, dim=0), partial(torch.log_softmax, dim=0), [x]


def targets(rows, classes, like, dtype):
    chosen = indices(torch.randint(classes, (rows,)), like, dtype)
    chosen[1] = -100
    return chosen


@case
def cross_entropy(n, new):
    x = new(n(5, 1000), n(37, 32000))
    return ops.cross_entropy, functional.cross_entropy, [x, targets(*x.shape, x, torch.int64)]


@case
def token_logprobs(n, new):
    def formula(x, weight, chosen):
        return -functional.cross_entropy(x @ weight.T, chosen.long(), reduction="none")

    k = n(19, 1024)
    x, weight = new(n(7, 2000), k), new(n(141, 32000), k, scale=k**-0.5)
    return ops.token_logprobs, formula, [x, weight, targets(len(x), len(weight), x, torch.int32)]


@case
def grouped_matmul(n, new):
    ends, k = n([3, 3, 10], [700, 700, 1501, 3000]), n(19, 1024)

    def formula(a, b, _):
        parts = [a[i:j] @ w for (i, j), w in zip(itertools.pairwise([0, *ends]), b, strict=True)]
        return functional.pad(torch.cat(parts), (0, 0, 0, 2))

    a = new(ends[-1] + 2, k)
    return ops.grouped_matmul, formula, [a, new(len(ends), k, n(21, 768)), indices(ends, a)]


@case
def moe(n, new):
    experts, hidden, inner, tokens = n(4, 8), n(19, 1024), n(13, 512), n(7, 1000)

    def formula(x, logits, gate, up, down):
        best, chosen = logits.topk(2)
        weights = torch.zeros_like(logits).scatter(1, chosen, best.softmax(1))
        return sum(
            weights[:, e, None] * gated(x, gate[e], up[e]) @ down[e].T for e in range(experts)
        )

    gate, up = (new(experts, inner, hidden, scale=hidden**-0.5) for _ in range(2))
    operands = new(tokens, hidden), wide(new, tokens, experts), gate, up
    return partial(ops.moe, top_k=2), formula, [*operands, new(experts, hidden, inner)]


def attend(q, k, v, adjust=lambda s, distance: s, sinks=None, kept=1):
    """Causal attention on [..., length, heads, dim]. `distance` is from the key to the query."""
    k, v = (each.repeat_interleave(q.shape[-2] // k.shape[-2], -2) for each in (k, v))
    s = torch.einsum("...ihd,...jhd->...hij", q, k) * q.shape[-1] ** -0.5
    i, j = (torch.arange(each, device=q.device) for each in s.shape[-2:])
    distance = i[:, None] + len(j) - len(i) - j
    s = adjust(s, distance).masked_fill(distance < 0, -torch.inf)
    if sinks is not None:
        s = torch.cat([s, sinks[:, None, None].expand(*s.shape[:-1], 1)], -1)
    return torch.einsum("...hij,...jhd->...ihd", s.softmax(-1)[..., : len(j)] * kept, v)


def heads(n, new):
    """Queries, keys and values, with grouped heads."""
    dim = n(16, 128)
    return [new(2, n(19, 1000), 4, dim), *(new(2, n(23, 1100), 2, dim) for _ in range(2))]


@case
def attention(n, new):
    modes = {"is_causal": True, "enable_gqa": True}
    shape = n(37, 2000), n(16, 128)
    return (
        partial(ops.scaled_dot_product_attention, **modes),
        partial(functional.scaled_dot_product_attention, **modes),
        [new(2, 4, *shape), new(2, 2, *shape), new(2, 2, *shape)],
    )


@case
def packed_attention(n, new):
    starts, dim = n([0, 5, 5, 24], [0, 700, 700, 1501, 3000]), n(16, 128)

    def formula(q, k, v, *_):
        parts = [attend(q[i:j], k[i:j], v[i:j]) for i, j in itertools.pairwise(starts)]
        return functional.pad(torch.cat(parts), (0, 0, 0, 0, 0, 2))

    q, k, v = (new(starts[-1] + 2, count, dim) for count in (4, 2, 2))
    ours = partial(ops.packed_attention, is_causal=True)
    return ours, formula, [q, k, v, indices(starts, q), indices(starts, q)]


@case
def latent_prefill(n, new):
    operands = [new(2, n(19, 1000), 2, dim) for dim in n((24, 24, 16), (192, 192, 128))]
    return partial(ops.latent_prefill, is_causal=True), attend, operands


def rotated(x, cos, sin):
    (low, high), cos, sin = x.chunk(2, -1), cos[:, None], sin[:, None]
    return torch.cat([low * cos - high * sin, high * cos + low * sin], -1)


def tables(length, like):
    angles = torch.rand(length, like.shape[-1] // 2, device=like.device) * 6
    return angles.cos(), angles.sin()


@case
def rope(n, new):
    def formula(x, at, cos, sin):
        return rotated(x, cos[at.long()], sin[at.long()])

    x = new(n(7, 4000), n(3, 8), n(16, 128))
    return ops.rope, formula, [x, indices(torch.randint(9, (len(x),)), x), *tables(9, x)]


@case
def rope_attention(n, new):
    def formula(q, k, v, cos, sin):
        return attend(rotated(q, cos[-q.shape[1] :], sin[-q.shape[1] :]), k, v)

    q, k, v = heads(n, new)
    return partial(ops.rope_attention, is_causal=True), formula, [q, k, v, *tables(k.shape[1], k)]


def variant(name, q, *scalars):
    recipe = ops.Recipe(f"attention_{name}", {"D": q.shape[-1], "causal": True})
    function = recipe.compile(lazy=True).as_function()
    return lambda *tensors: function(*tensors, q.shape[-1] ** -0.5, *scalars)


@case
def window(n, new):
    def hide(s, distance):
        return s.masked_fill(distance >= n(7, 300), -torch.inf)

    operands = heads(n, new)
    return variant("window", operands[0], n(7, 300)), partial(attend, adjust=hide), operands


@case
def softcap(n, new):
    formula = partial(attend, adjust=lambda s, _: 1.5 * torch.tanh(s / 1.5))
    operands = heads(n, new)
    return variant("softcap", operands[0], 1.5), formula, operands


@case
def sinks(n, new):
    operands = [*heads(n, new), wide(new, 4)]
    return variant("sinks", operands[0]), lambda q, k, v, s: attend(q, k, v, sinks=s), operands


@case
def alibi(n, new):
    def formula(q, k, v, slopes):
        return attend(q, k, v, lambda s, distance: s - slopes[:, None, None] * distance)

    q, k, v = heads(n, new)
    slopes = torch.logspace(-2, -5, 4, 2, device=q.device).requires_grad_()
    return variant("alibi", q), formula, [q, k, v, slopes]


@case
def bias(n, new):
    def formula(q, k, v, added):
        return attend(q, k, v, lambda s, _: s + added)

    q, k, v = heads(n, new)
    return variant("bias", q), formula, [q, k, v, new(4, q.shape[1], k.shape[1])]


def kept_by(function, q, k):
    """The weights that dropout keeps. With equal scores, values of one 1 each show them."""
    q, k = (torch.zeros_like(each) for each in (q, k))
    picks = torch.eye(k.shape[1], dtype=k.dtype, device=k.device).split(k.shape[3], 1)
    values = (functional.pad(each, (0, k.shape[3] - each.shape[1])) for each in picks)
    shown = [function(q, k, each[:, None].expand_as(k).contiguous()) for each in values]
    return torch.cat(shown, -1)[..., : k.shape[1]].transpose(1, 2) > 0


@case
def dropout(n, new):
    rate, seed = 0.25, 2**40 + 7
    q, k, v = heads(n, new)
    ours = variant("dropout", q, rate, seed)
    return ours, partial(attend, kept=kept_by(ours, q, k) / (1 - rate)), [q, k, v]


@case
def delta_rule(n, new):
    def ours(q, k, v, gate, beta, first):
        state = first.clone()
        return ops.delta_rule(q, k, v, gate, beta, state), state

    def formula(q, k, v, gate, beta, state):
        outputs = []
        for t in range(q.shape[1]):
            state = gate[:, t, ..., None].exp() * state
            error = v[:, t] - (state * k[:, t, ..., None]).sum(-2)
            state = state + (beta[:, t, :, None] * k[:, t])[..., None] * error[..., None, :]
            outputs.append((state * q[:, t, ..., None]).sum(-2))
        return torch.stack(outputs, 1), state

    batch, count, dim = n(1, 2), n(2, 4), n(16, 128)
    tokens = batch, n(19, 300), count
    q, k, v = (new(*tokens, dim, scale=scale) for scale in (1, 0.7 * dim**-0.5, 1))
    gate = (torch.rand(*tokens, dim, device=q.device) * -0.1).requires_grad_()
    beta = torch.rand(tokens, device=q.device).requires_grad_()
    return ours, formula, [q, k, v, gate, beta, wide(new, batch, count, dim, dim)]
