"""The operators over the kernels of test_models.py, against torch in float64."""

import pytest

import raddle
from raddle import ops

torch = pytest.importorskip("torch")


def normal(device, *shape, dtype=torch.bfloat16):
    return torch.randn(shape, device=device).to(dtype)


def integers(device, *values):
    return torch.tensor(values, dtype=torch.int32, device=device)


def assert_near(result, exact):
    torch.testing.assert_close(result.double(), exact, rtol=0.01, atol=0.02)


def attend(q, k, v, causal=False):
    heads_first = (each.double().transpose(0, 1) for each in (q, k, v))
    attention = torch.nn.functional.scaled_dot_product_attention
    return attention(*heads_first, is_causal=causal, enable_gqa=True).transpose(0, 1)


@pytest.mark.parametrize("dim", [64, 256])
def test_packed_attention(device, dim):
    q, k, v = normal(device, 150, 2, dim), normal(device, 150, 1, dim), normal(device, 150, 1, dim)
    starts = integers(device, 0, 17, 150)
    o = ops.packed_attention(q, k, v, starts, starts, is_causal=True)
    for own in slice(17), slice(17, 150):
        assert_near(o[own], attend(q[own], k[own], v[own], causal=True))


@pytest.mark.parametrize("invariant", [False, True])
def test_paged_attention(device, invariant):
    q, k, v = normal(device, 2, 6, 64), normal(device, 20, 32, 2, 64), normal(device, 20, 32, 2, 64)
    table, lengths = torch.randperm(20, device=device).int().view(2, 10), integers(device, 300, 7)
    o = ops.paged_attention(q, k, v, table, lengths, invariant=invariant)
    for b, length in enumerate(lengths):
        keys, values = (each[table[b]].flatten(0, 1)[:length] for each in (k, v))
        assert_near(o[b, None], attend(q[b, None], keys, values))


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])
def test_paged_attention_scales_a_cache_of_fp8(device, dtype):
    q, (k, v) = normal(device, 1, 6, 64) * 100, normal(device, 2, 3, 32, 2, 64, dtype=dtype)
    sk, sv = torch.tensor([0.01, 0.02], device=device), torch.tensor(0.5, device=device)
    o = ops.paged_attention(q, k, v, integers(device, 0, 1, 2)[None], integers(device, 90), sk, sv)
    keys, values = (each.double().flatten(0, 1)[:90] for each in (k, v))
    assert_near(o, attend(q, keys * sk[:, None], values * sv))


def test_invariant_paged_attention_has_the_same_bits_in_any_batch(device):
    q, (k, v) = normal(device, 70, 6, 64), normal(device, 2, 40, 32, 2, 64)
    table = torch.randperm(40, device=device).int().expand(70, 40)
    lengths = integers(device, 1100, *[0] * 68, 1030)

    def decode(rows, slots=40):
        batch = q[rows], k, v, table[rows, :slots], lengths[rows]
        return ops.paged_attention(*batch, invariant=True)

    assert torch.equal(decode(slice(None))[::69], torch.cat([decode([0]), decode([69], slots=33)]))


def test_rope(device):
    x, angles = normal(device, 3, 2, 32), normal(device, 9, 16, dtype=torch.float32)
    positions = integers(device, 8, 0, 3)
    y = ops.rope(x, positions, angles.cos(), angles.sin())
    exact = torch.complex(*x.double().chunk(2, -1)) * (1j * angles[positions, None]).exp()
    assert_near(y, torch.cat([exact.real, exact.imag], -1))


def test_rope_attention(device):
    q, (k, v) = normal(device, 1, 20, 2, 64), normal(device, 2, 1, 20, 1, 64)
    angles = normal(device, 30, 32, dtype=torch.float32)
    o = ops.rope_attention(q, k, v, angles.cos(), angles.sin(), interleaved=True, is_causal=True)
    pairs = torch.view_as_complex(q[0].double().unflatten(2, (32, 2)))
    rotated = torch.view_as_real(pairs * (1j * angles[:20, None]).exp()).flatten(2)
    assert_near(o[0], attend(rotated, k[0], v[0], causal=True))


def test_latent_prefill(device):
    (q, k), v = normal(device, 2, 1, 20, 2, 192), normal(device, 1, 20, 2, 128)
    assert_near(ops.latent_prefill(q, k, v, is_causal=True)[0], attend(q[0], k[0], v[0], True))


@pytest.mark.parametrize("heads", [16, 24, 80])
def test_latent_decode(device, heads):
    q, cache = normal(device, 1, heads, 576), normal(device, 1, 300, 576)
    parts = *q.split(512, -1), *cache.split(512, -1)
    o = ops.latent_decode(*parts, integers(device, 270), scale=576**-0.5)
    assert_near(o, attend(q, cache[0, :270, None], cache[0, :270, None, :512]))


@pytest.mark.filterwarnings("error::raddle.PerformanceWarning")
@pytest.mark.parametrize("heads", [16, 24, 80])
def test_latent_sparse(device, heads):
    q, cache = normal(device, 3, heads, 576), normal(device, 300, 576)
    indices = torch.randint(1, 300, (3, 150), dtype=torch.int32, device=device)
    indices[1, :70], indices[1, 100], indices[2], cache[0] = -1, 300, -1, torch.nan
    sparse = torch.compile(ops.latent_sparse, backend="aot_eager", fullgraph=True)
    o = sparse(*q.split(512, -1), *cache.split(512, -1), indices, scale=576**-0.5)
    for token, listed in enumerate(indices[:2]):
        keys = cache[listed[(listed >= 0) & (listed < 300)], None]
        assert_near(o[token, None], attend(q[token, None], keys, keys[..., :512]))
    assert not o[2].any()


@pytest.mark.gpu
def test_latent_sparse_at_a_models_size():
    q, cache = normal("cuda", 300, 128, 576), normal("cuda", 8192, 576)
    indices = torch.randint(8192, (300, 2048), dtype=torch.int32, device="cuda")
    o = ops.latent_sparse(*q.split(512, -1), *cache.split(512, -1), indices, scale=576**-0.5)
    for token in 0, 150, 299:
        keys = cache[indices[token], None]
        assert_near(o[token, None], attend(q[token, None], keys, keys[..., :512]))


def test_grouped_matmul_fp8(device):
    a, b = (normal(device, *shape, dtype=torch.float8_e4m3fn) for shape in [(50, 64), (3, 64, 48)])
    sa, sb = torch.rand(50, device=device), torch.rand(3, 48, device=device)
    c = ops.grouped_matmul_fp8(a, b, sa, sb, integers(device, 9, 9, 50), out_dtype=torch.float32)
    a, b = a.double() * sa[:, None], b.double() * sb[:, None]
    assert c.dtype == torch.float32
    assert_near(c, torch.cat([a[:9] @ b[0], a[9:] @ b[2]]))


def test_grouped_matmul(device):
    a, b = normal(device, 50, 64), normal(device, 3, 64, 40)
    c = ops.grouped_matmul(a, b, integers(device, 9, 9, 50))
    assert_near(c, torch.cat([a[:9].double() @ b[0].double(), a[9:].double() @ b[2].double()]))


def test_token_logprobs(device):
    x, weight, targets = normal(device, 3, 64), normal(device, 300, 64), integers(device, 299, 0, 7)
    exact = (x.double() @ weight.double().T).log_softmax(1)[range(3), targets]
    assert_near(ops.token_logprobs(x, weight, targets), exact)


def test_a_compiled_delta_rule_step_updates_its_state(device):
    q, k, v = normal(device, 1, 2, 32), normal(device, 1, 2, 32), normal(device, 1, 2, 16)
    gate, beta = torch.zeros(1, 2, 32, device=device), torch.ones(1, 2, device=device)
    state = torch.zeros(1, 2, 32, 16, device=device)
    step = torch.compile(ops.delta_rule_step, backend="aot_eager", fullgraph=True)
    o = step(q, k, v, gate, beta, state)
    assert_near(state, k.double()[..., None] * v.double()[..., None, :])
    assert_near(o, (q.double() * k.double()).sum(-1, keepdim=True) * v.double())


def delta_rule_operands(device, *shape):
    q, k = torch.nn.functional.normalize(normal(device, 2, *shape), dim=-1)
    gate, beta = -torch.rand(shape, device=device) / 4, torch.rand(shape[:-1], device=device)
    return q, k, normal(device, *shape), gate, beta


def test_a_compiled_delta_rule_agrees_with_its_steps(device):
    tokens = delta_rule_operands(device, 1, 70, 1, 128)
    state = normal(device, 1, 1, 128, 128, dtype=torch.float32)
    stepped = state.clone()
    steps = [ops.delta_rule_step(*(each[:, t] for each in tokens), stepped) for t in range(70)]
    o = torch.compile(ops.delta_rule, backend="aot_eager", fullgraph=True)(*tokens, state)
    assert_near(o, torch.stack(steps, 1).double())
    assert_near(state, stepped.double())


def test_every_sequence_of_a_huge_batch_is_computed(device):
    """Copies of one sequence give its result. The simulator takes too long for more than a few."""
    count = 65536 if device == "cuda" else 3
    x, wider = normal(device, 1, 2, 1, 64), normal(device, 1, 2, 1, 192)
    table, lengths = integers(device, 0)[None], integers(device, 2)
    angles, pages = normal(device, 2, 32, dtype=torch.float32), normal(device, 1, 16, 1, 64)
    tokens, state = delta_rule_operands(device, 1, 2, 1, 32), normal(device, 1, 1, 32, 32).float()

    def ends(x):
        return torch.arange(0, 2 * len(x) + 1, 2, dtype=torch.int32, device=device)

    def gradients(x):
        o = ops.scaled_dot_product_attention(*[x.requires_grad_().transpose(1, 2)] * 3)
        return torch.autograd.grad(o, x, o)[0]

    def packed(x):
        return ops.packed_attention(*[x.flatten(0, 1)] * 3, ends(x), ends(x))

    def latent(q, q_rope, lengths):
        return ops.latent_decode(
            q[:, 0], q_rope[:, 0], q[:, :, 0], q_rope[:, :, 0], lengths, scale=1
        )

    for call, *batched in [
        (packed, x),
        (gradients, x),
        (latent, wider, x, lengths),
        (ops.latent_prefill, wider, wider, x),
        (ops.delta_rule, *tokens, state),
        (ops.delta_rule_step, *(each[:, 0] for each in tokens), state),
        (lambda q, *rest: ops.paged_attention(q, pages, pages, *rest), x[:, 0], table, lengths),
        (lambda x: ops.rope_attention(x, x, x, angles, angles), x),
        (lambda x, at: ops.rope(x, at, angles, angles), x[:, 0], lengths - 1),
        (lambda x, at: ops.token_logprobs(x, pages[0, :, 0], at), x[:, 0, 0], lengths),
        (lambda x: ops.grouped_matmul(x, pages[:, :, 0].mT, lengths // 2 * len(x)), x[:, 0, 0]),
    ]:
        one, many = (call(*(each.repeat_interleave(n, 0) for each in batched)) for n in (1, count))
        assert one.any()
        assert_near(many.view(count, -1), one.double().view(1, -1).expand(count, -1))


X, ENDS = normal("cpu", 4, 3, 8), integers("cpu", 1, 2, 3, 4)
PAGED = X, *[normal("cpu", 1, 16, 3, 8)] * 2, ENDS[:, None], ENDS
PAGED_FP8 = X, *[PAGED[1].to(torch.float8_e4m3fn)] * 2, *PAGED[3:]
SCALES, TABLES = torch.ones(2), [torch.ones(3, 4)] * 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.grouped_matmul(X, X, ENDS), r"a to be \[M, K\], but"),
        (lambda: ops.grouped_matmul(X[0], X, ENDS), r"K = 8, but it is \[4,"),
        (lambda: ops.latent_sparse(X, X, X[0], X[0], ENDS, scale=1), r"\[tokens, picked\]"),
        (lambda: ops.latent_sparse(X, X, X[0], X[0, :2], PAGED[3], scale=1), "keys = 3"),
        (lambda: ops.rope(X, ENDS, *X[:2].float()), "8 channels, but has 8"),
        (lambda: ops.paged_attention(*PAGED, SCALES), "takes no key_scale"),
        (lambda: ops.paged_attention(*PAGED_FP8), "needs a key_scale for"),
        (lambda: ops.paged_attention(*PAGED_FP8, SCALES), "each of 3 key"),
        (lambda: ops.rope_attention(*[X[None]] * 3, *TABLES), "4 queries, 4 keys and 3 rows"),
        (
            lambda: ops.delta_rule(X, X, X, X.float(), X.float(), X.float()),
            r"query to be \[batch, length, heads, key_dim\]",
        ),
        (
            lambda: ops.packed_attention(X, X[:, :2], X[:, :2], ENDS, ENDS),
            "2 key heads to divide the 3",
        ),
    ],
)
def test_names_what_it_refuses(call, message):
    with pytest.raises(raddle.ArgumentError, match=message):
        call()


def test_names_a_type_that_it_lacks():
    with pytest.raises(NotImplementedError, match="for targets"):
        ops.token_logprobs(X[0], X[0], ENDS.long())
    with pytest.raises(NotImplementedError, match="for indices"):
        ops.latent_sparse(X, X, X[0], X[0], ENDS[:, None].long(), scale=1)
