"""At the edges of a caller's data, an operator gives the right value, NaN or an error."""

import contextlib
import functools

import formulas
import numpy as np
import pytest

import raddle
from raddle import ops
from raddle.ops import recipe

torch = pytest.importorskip("torch")

E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2
_BLACKWELL_KERNELS = {}


@pytest.fixture(
    autouse=True, params=["sm_90a", "sm_100a", pytest.param("cuda", marks=pytest.mark.gpu)]
)
def target(request, monkeypatch):
    """Deterministic mode makes torch fill new memory with NaN, which shows any unwritten row."""
    if request.param == "sm_100a":
        monkeypatch.setattr(recipe, "compile", functools.partial(raddle.compile, target="sm_100a"))
        monkeypatch.setattr(recipe, "_compiled", _BLACKWELL_KERNELS)
    recipe.shipped.cache_clear()
    recipe.shipped_invariant.cache_clear()
    torch.manual_seed(0)
    torch.use_deterministic_algorithms(True, warn_only=True)
    with torch.device("cuda" if request.param == "cuda" else "cpu"):
        yield
    torch.use_deterministic_algorithms(False)
    recipe.shipped.cache_clear()
    recipe.shipped_invariant.cache_clear()


def normal(*shape, dtype=torch.bfloat16):
    return torch.randn(shape).to(dtype)


def integers(*values):
    return torch.tensor(values, dtype=torch.int32)


def assert_near(result, exact, tolerance=0.02):
    exact = torch.as_tensor(exact).double().expand(result.shape)
    torch.testing.assert_close(result.double(), exact, rtol=0.01, atol=tolerance, equal_nan=True)


def error(result, exact):
    return float((result.double() - exact).norm() / exact.double().norm())


def attend(q, k, v):
    """On [tokens, heads, dim], with one head of keys."""
    scores = q.double() @ k[:, 0].double().T * q.shape[-1] ** -0.5
    return scores.softmax(-1) @ v[:, 0].double()


@pytest.mark.parametrize(
    ("query_starts", "key_starts", "sequences"),
    [
        ((0, 40), (0, 40), [((0, 40), (0, 40))]),
        ((7, 20, 200), (3, 9, 30), [((7, 20), (3, 9)), ((20, 150), (9, 30))]),
        ((-5, 150), (-9, 2**31 - 1), [((0, 150), (0, 50))]),
        ((0, 30, 0, 0), (0, 30, 0, 0), [((0, 30), (0, 30))]),
        ((5, 30, -1, -1), (2, 9, -1, -1), [((5, 30), (2, 9))]),
    ],
    ids=["padded", "late_start", "past_the_tensors", "starts_padded_with_0", "with_minus_1"],
)
def test_queries_of_no_sequence_give_zeros(query_starts, key_starts, sequences):
    q, (k, v) = normal(150, 2, 64), normal(2, 50, 1, 64)
    exact = torch.zeros(q.shape)
    for rows, keys in ((slice(*a), slice(*b)) for a, b in sequences):
        exact[rows] = attend(q[rows], k[keys], v[keys])
    assert_near(
        ops.packed_attention(q, k, v, integers(*query_starts), integers(*key_starts)), exact
    )


@pytest.mark.parametrize(
    "ends", [(10, 30, 30), (0, 0, 0), (-4, 90, 500), (100, 120, -1), (9, 0, 0)]
)
@pytest.mark.parametrize("scaled", [False, True])
def test_rows_of_no_group_give_zeros(ends, scaled):
    dtype = E4M3 if scaled else torch.bfloat16
    a, b = normal(140, 64), normal(3, 64, 48, dtype=dtype)
    exact, start = torch.zeros(140, 48), 0
    for weights, end in zip(b, ends, strict=True):
        rows = slice(start, start := max(start, end))
        exact[rows] = a[rows].to(dtype).float() @ weights.float()
    a[start:] = torch.nan
    if scaled:
        c = ops.grouped_matmul_fp8(
            a.to(E4M3), b, torch.ones(140), torch.ones(3, 48), integers(*ends)
        )
    else:
        c = ops.grouped_matmul(a, b, integers(*ends))
    assert_near(c, exact)


def test_a_packed_query_before_every_key_gives_zeros_whatever_the_values():
    q, (k, v) = normal(8, 1, 64), normal(2, 3, 1, 64)
    v[2] = torch.inf
    o = ops.packed_attention(q, k, v, integers(0, 8), integers(0, 3), is_causal=True)
    assert not o[:5].any()


def test_an_fp8_query_before_every_key_gives_zeros_whatever_the_values():
    q, (k, v) = normal(1, 8, 1, 128, dtype=E4M3), normal(2, 1, 3, 1, 128, dtype=E4M3)
    v.view(torch.uint8)[0, 2] = 0x7F  # NaN
    o, one = normal(1, 8, 1, 128), torch.ones(1, 1)
    kernel = ops.Recipe("attention_fp8", {"causal": True}).compile(lazy=True)
    kernel(q, k, v, one, one, one, o, 0.1)
    assert not o[0, :5].any()


def test_lengths_in_place_of_starts_give_nan_or_an_error():
    x, lengths = normal(60, 1, 64), integers(0, 30, 10, 20)
    with contextlib.suppress(raddle.KernelFault):  # The simulator sees two stores to one row.
        assert ops.packed_attention(x, x, x, lengths, lengths)[30:].isnan().all()
    with contextlib.suppress(raddle.KernelFault):
        assert ops.grouped_matmul(x[:, 0], normal(3, 64, 48), lengths[1:])[30:].isnan().all()


def test_a_target_outside_the_vocabulary_gives_nan_unless_it_is_ignored():
    x, weight = normal(6, 64), normal(300, 64)
    y = ops.token_logprobs(x, weight, integers(5, -100, -1, 300, 511, 2**31 - 1))
    assert_near(y[0], (x[0].double() @ weight.double().T).log_softmax(0)[5])
    assert_near(y[1:], [0, *[torch.nan] * 4], tolerance=0)


def test_a_position_outside_the_tables_gives_nan():
    x, ones = normal(4, 2, 32), torch.ones(9, 16)
    y = ops.rope(x, integers(8, 9, -1, 2**31 - 1), ones, 0 * ones)
    assert_near(y[0], x[0])
    assert y[1:].isnan().all()


def test_a_page_outside_the_cache_gives_nan_if_it_is_read():
    q, (k, v) = normal(3, 4, 64), normal(2, 2, 16, 1, 64)
    table = integers(1, 2, 1, -1, 1, 2).view(3, 2)
    o = ops.paged_attention(q, k, v, table, integers(17, 20, 16))
    assert o[:2].isnan().all()
    assert_near(o[2:], attend(q[2:], k[1], v[1]))


def test_keys_before_every_window_reach_nothing():
    q, (k, v), o = normal(1, 1, 1, 64), normal(2, 1, 300, 1, 64), normal(1, 1, 1, 64)
    k[:, :200] = v[:, :200] = torch.nan
    ops.Recipe("attention_window", {"D": 64, "causal": True}).compile()(q, k, v, o, 0.125, 100)
    assert_near(o[0], attend(q[0], k[0, 200:], v[0, 200:]))


@pytest.mark.parametrize("hidden", [slice(0, 256), slice(256, 512), slice(512, 600)])
def test_whole_tiles_of_minus_infinity_drop_out(hidden):
    x, weight = normal(2, 64).abs(), normal(600, 64)
    weight[hidden] = -torch.inf
    target = hidden.stop % 600
    exact = (x.double() @ weight.double().T).log_softmax(1)[:, target]
    assert_near(ops.token_logprobs(x, weight, integers(target, target)), exact)

    q, k, v = x[None, :, None], weight[None, :, None], normal(1, 600, 1, 64)
    ones, exact = torch.ones(600, 32), attend(q[0], k[0], v[0])
    assert_near(ops.rope_attention(q, k, v, ones, 0 * ones)[0], exact)
    assert_near(ops.latent_prefill(q, k, v)[0], exact)


def delta_rule_reference(*tokens):
    arrays = (each[None, :, None].double().cpu().numpy() for each in tokens)
    o, state = formulas.delta_rule(*arrays, np.zeros((1, 1, 64, 64)))
    return torch.tensor(o[0, :, 0]), torch.tensor(state[0, 0])


def delta_rule(*tokens):
    state = torch.zeros(1, 1, 64, 64)
    return ops.delta_rule(*(each[None, :, None] for each in tokens), state)[0, :, 0], state[0, 0]


@pytest.mark.parametrize(
    ("beta", "gate", "distinct"),
    [(0.5, -0.05, 1), (1, 0, 1), (1.9, -0.01, 1), (2, 0, 1), (2, 0, 2)],
)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_the_delta_rule_takes_repeated_keys(dtype, beta, gate, distinct):
    q, v = normal(2, 200, 64, dtype=dtype)
    k = torch.nn.functional.normalize(torch.randn(distinct, 64)).repeat(200 // distinct, 1)
    tokens = q, k.to(dtype), v, torch.full((200, 64), float(gate)), torch.full((200,), float(beta))
    for result, exact in zip(delta_rule(*tokens), delta_rule_reference(*tokens), strict=True):
        assert error(result, exact) < 0.005


@pytest.mark.parametrize("poisoned", range(5), ids=["query", "key", "value", "gate", "beta"])
def test_the_delta_rule_keeps_nan_from_earlier_tokens(poisoned):
    q, k, v = normal(3, 70, 64) / 8
    tokens = q, k, v, -torch.rand(70, 64), torch.rand(70)
    tokens[poisoned][45:] = torch.nan
    assert_near(delta_rule(*tokens)[0], delta_rule_reference(*tokens)[0], tolerance=0.001)


def unpacked(pairs):
    magnitudes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], dtype=torch.float64)
    codes = pairs.view(torch.uint8).long()
    return torch.cat([magnitudes, -magnitudes])[
        torch.stack([codes % 16, codes // 16], 2).flatten(1)
    ]


@pytest.mark.parametrize("deviation", [1e-12, 1e-3, 1, 1e4, 1e12])
def test_nvfp4_holds_any_magnitude(deviation):
    x = torch.randn(40, 128) * deviation
    q, scales, whole = ops.quantize_nvfp4(x)
    held = unpacked(q) * scales.double().repeat_interleave(16, 1) * whole
    assert error(held, x) < 0.11
    c = ops.matmul_nvfp4(q, q.T, scales, scales.T, whole, whole, out_dtype=torch.float32)
    assert error(c, held @ held.T) < 1e-5


def test_nvfp4_holds_zeros():
    q, scales, whole = ops.quantize_nvfp4(torch.zeros(3, 32))
    assert not ops.matmul_nvfp4(q, q.T, scales, scales.T, whole, whole).any()


def test_scales_of_e4m3_alone_refuse_what_they_cannot_hold():
    x = torch.randn(8, 64)
    quantize = functools.partial(ops.quantize, block=(1, 16), scale_dtype=E4M3)
    for deviation in 0.02, 1, 100:
        q, scales = quantize(x * deviation, torch.float4_e2m1fn_x2)
        assert error(unpacked(q) * scales.double().repeat_interleave(16, 1), x * deviation) < 0.13
    for deviation in 1e-3, 1e4:
        with pytest.raises(raddle.ArgumentError, match="use quantize_nvfp4"):
            quantize(x * deviation, torch.float4_e2m1fn_x2)


@pytest.mark.parametrize(
    ("sink", "gap"), [(0, 7), (0, 8), (0, 13), (2000, 12), (4095, 13), (0, 100)]
)
@pytest.mark.parametrize("dtype", [E4M3, E5M2])
def test_fp8_weighs_the_keys_behind_a_sink(dtype, sink, gap):
    q, k, v = torch.zeros(1, 1, 64), torch.zeros(4096, 1, 64), torch.ones(4096, 1, 64)
    q[..., 0], k[sink, 0, 0], v[sink, 0, 0] = 8, gap, 0  # The first channel is the others' weight.
    k, v, one = k.to(dtype), v.to(dtype), torch.ones(1)
    exact = attend(q, k, v)
    heads_first = (each.transpose(0, 1) for each in (q.to(dtype), k, v))
    whole = ops.scaled_dot_product_attention_fp8(*heads_first, one, one, one)
    pages = (each.view(64, 64, 1, 64) for each in (k, v))
    table = integers(*range(64))[None]
    paged = ops.paged_attention(q.bfloat16(), *pages, table, integers(4096), one, one)
    for o in whole, paged:
        assert_near(o, exact, tolerance=0.01)


def test_fp8_scales_of_opposite_signs_give_nan():
    x, one = normal(1, 20, 64, dtype=E4M3), torch.ones(1)
    assert ops.scaled_dot_product_attention_fp8(x, x, x, -one, one, one).isnan().all()


@pytest.mark.parametrize(
    ("page", "dim"), [(256, 256), (512, 128), (1000, 64), (100, 256), (48, 512), (16, 512)]
)
def test_paged_attention_takes_large_pages_and_heads(page, dim):
    q, (k, v), length = normal(1, 4, dim), normal(2, 3, page, 1, dim), page + page // 3
    k[0, page // 3 :] = v[0, page // 3 :] = torch.nan
    o = ops.paged_attention(q, k, v, integers(2, 0, 7)[None], integers(length))
    assert_near(o, attend(q, *(each[[2, 0]].flatten(0, 1)[:length] for each in (k, v))))


@pytest.mark.parametrize("dim", [320, 512])
def test_prefill_takes_wide_heads(dim):
    q, k, v = normal(3, 70, 1, dim)
    starts, ones, exact = integers(0, 70), torch.ones(70, dim // 2), attend(q, k, v)
    assert_near(ops.packed_attention(q, k, v, starts, starts), exact)
    assert_near(ops.rope_attention(q[None], k[None], v[None], ones, 0 * ones)[0], exact)


@pytest.mark.parametrize("dim", [192, 576])
def test_latent_prefill_takes_wide_values(dim):
    (q, k), v = normal(2, 1, 70, 1, dim), normal(1, 70, 1, 512)
    assert_near(ops.latent_prefill(q, k, v)[0], attend(q[0], k[0], v[0]))
