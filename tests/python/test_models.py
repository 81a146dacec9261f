"""The kernels of real models against float64 formulas: on both simulated targets, and on a GPU."""

import functools

import formulas
import numpy as np
import placement
import pytest
from formulas import wide
from ml_dtypes import bfloat16, float8_e4m3fn

import raddle
from raddle.ops import Recipe
from raddle.runtime.tensors import library_type

RANDOM = np.random.default_rng(0)
LAYOUTS = {
    "among_nan": placement.padded,
    "huge_outside": placement.spread(0),
    "huge_inside": placement.spread(1),
}


@functools.cache
def compiled(name, target, split_every=None, **parameters):
    pins = {"split_every": split_every} if split_every else {}
    path = Recipe(name).path
    return raddle.compile(path, name, target=target, schedule=pins, lazy=True, **parameters)


@pytest.fixture(params=["sm_90a", "sm_100a", pytest.param(None, id="gpu", marks=pytest.mark.gpu)])
def run_plainly(request):
    RANDOM.bit_generator.state = np.random.default_rng(0).bit_generator.state

    def launch(name, *arguments, strides=placement.row_major, **parameters):
        kernel = compiled(name, request.param, **parameters)
        placement.launch(kernel, arguments, strides, None if request.param else "cuda")

    return launch


@pytest.fixture(params=LAYOUTS)
def run(request, run_plainly):
    return functools.partial(run_plainly, strides=LAYOUTS[request.param])


def normal(*shape, dtype=bfloat16):
    return RANDOM.standard_normal(shape).astype(dtype)


def poisoned(*shape, dtype=bfloat16):
    return np.full(shape, np.nan, dtype)


def integers(*values):
    return np.array(values, np.int32)


attend = functools.partial(formulas.attend, scale=0.125)


@pytest.mark.parametrize("causal", [False, True])
def test_packed_sequences_see_only_themselves(run, causal):
    # The second has no query and holds NaN, and the third has no key.
    q_starts, k_starts = integers(0, 70, 70, 75, 210), integers(0, 90, 100, 100, 230)
    q, k, v, o = normal(210, 2, 64), normal(230, 1, 64), normal(230, 1, 64), poisoned(210, 2, 64)
    k[90:100] = v[90:100] = np.nan
    run("attention_varlen", q, k, v, q_starts, k_starts, o, 0.125, D=64, causal=causal)
    for b in 0, 2, 3:
        rows, keys = slice(*q_starts[b : b + 2]), slice(*k_starts[b : b + 2])
        diagonal = len(k[keys]) - len(q[rows]) if causal else None
        for h in range(2):
            exact = attend(q[rows, h], k[keys, 0], v[keys, 0], diagonal)
            np.testing.assert_allclose(wide(o[rows, h]), exact, atol=0.02)


@pytest.mark.parametrize("cache", [bfloat16, float8_e4m3fn])
@pytest.mark.parametrize("page", [16, 64])
def test_decode_reads_its_pages_and_ignores_the_batch(run, page, cache):
    slots = 224 // page + 1
    lengths = integers(197, 0, page)
    table = RANDOM.permutation(3 * slots).astype(np.int32).reshape(3, slots)
    q, (k, v) = normal(3, 2, 4, 64), normal(2, 3 * slots, page, 2, 64, dtype=cache)
    q[0, 0, 0] = 0
    for pages, length in zip(table, lengths, strict=True):
        unused = np.arange(length, slots * page)
        k[pages[unused // page], unused % page] = v[pages[unused // page], unused % page] = np.nan
    table[1:, 1:4] = 2**31 - 1, -(2**31), -1
    scales = np.ones((2, 2), np.float32) if cache is bfloat16 else np.float32([[2, 0.3], [1, 0.7]])
    given = scales[:, :0] if cache is bfloat16 else scales

    def decode(count):
        o = poisoned(count, 2, 4, 64)
        batch = table[:count], lengths[:count], o, 0.125
        parameters = {"D": 64, "PAGE": page, "Cache": cache, "BN": 64}
        fixed = {"invariant": True, "split_every": 2}
        run("attention_decode", q[:count], k, v, *given, *batch, **parameters, **fixed)
        return wide(o)

    o = decode(3)
    for b, g in np.ndindex(3, 2):
        at = np.arange(lengths[b])
        keys, values = (wide(each[table[b, at // page], at % page, g]) for each in (k, v))
        exact = attend(q[b, g], keys * scales[0, g], values * scales[1, g])
        np.testing.assert_allclose(o[b, g], exact, atol=0.02)
    np.testing.assert_array_equal(decode(1), o[:1])


def decode_one_head(launch, q, k, v, scale):
    """`k` and `v` hold whole pages of 64 keys, in order."""
    o, pages = poisoned(1, 1, 4, 64), len(k) // 64
    scales = np.ones(0 if k.dtype == bfloat16 else 1, np.float32)
    cache = (each.reshape(pages, 64, 1, 64) for each in (k, v))
    batch = np.arange(pages, dtype=np.int32)[None], integers(len(k)), o, scale
    parameters = {"D": 64, "PAGE": 64, "Cache": k.dtype.type}
    launch("attention_decode", q[None, None], *cache, scales, scales, *batch, **parameters)
    return wide(o[0, 0])


@pytest.mark.parametrize(("query", "key"), [(-120, 119), (120_000, 119_000)])
def test_decode_averages_under_extreme_scores(run_plainly, query, key):
    q, k, v = np.full((4, 64), query, bfloat16), np.full((192, 64), key, bfloat16), normal(192, 64)
    o = decode_one_head(run_plainly, q, k, v, 0.11)
    np.testing.assert_allclose(o, np.tile(wide(v).mean(0), (4, 1)), atol=0.002)


@pytest.mark.parametrize(
    ("keys", "leaders", "lead"),
    [(32768, slice(0), 1), (128, slice(64), 2.7), (128, slice(64, 128), 2.7), (4096, slice(1), 7)],
    ids=["long_sum", "high_first", "high_last", "underflow"],
)
def test_decode_in_fp8_averages_ones_to_one(run_plainly, keys, leaders, lead):
    q, k = np.zeros((4, 64), bfloat16), np.zeros((keys, 64), float8_e4m3fn)
    q[:, 0] = k[leaders, 0] = 1
    o = decode_one_head(run_plainly, q, k, np.ones_like(k), lead)
    np.testing.assert_allclose(o, 1, atol=0.01)


def test_decode_joins_more_parts_than_it_loads_at_once(run_plainly):
    q, (k, v), o = normal(1, 1, 4, 64), normal(2, 70, 16, 1, 64), poisoned(1, 1, 4, 64)
    k[-1] *= 4  # The maximum then grows in the last part.
    none, table = np.float32([]), np.arange(70, dtype=np.int32)[None]
    arguments = q, k, v, none, none, table, integers(1120), o, 0.125
    run_plainly("attention_decode", *arguments, D=64, PAGE=16, BN=64, split_every=1)
    exact = attend(q[0, 0], k.reshape(-1, 64), v.reshape(-1, 64))
    np.testing.assert_allclose(wide(o[0, 0]), exact, atol=0.02)


@pytest.mark.parametrize("interleaved", [False, True])
def test_rope_rotates_by_each_token_position(run, interleaved):
    x, y = normal(40, 3, 64), poisoned(40, 3, 64)
    positions = RANDOM.integers(0, 100, 40).astype(np.int32)
    turns = np.exp(1j * np.outer(np.arange(100), 1e4 ** -np.linspace(0, 1, 32)))
    tables = (np.array(each, np.float32) for each in (turns.real, turns.imag))
    run("rope", x, positions, *tables, y, D=64, interleaved=interleaved)
    real, imaginary = np.s_[0::2, 1::2] if interleaved else np.s_[:32, 32:]
    before, after = (wide(t)[..., real] + 1j * wide(t)[..., imaginary] for t in (x, y))
    np.testing.assert_allclose(after, before * turns[positions, None], atol=0.03)


@pytest.mark.parametrize("scaled", [False, True])
def test_grouped_products_take_uneven_and_empty_groups(run, scaled):
    ends = integers(0, 130, 130, 135, 263, 263)
    dtype = float8_e4m3fn if scaled else bfloat16
    a, w, c = normal(270, 144, dtype=dtype), normal(6, 40, 144, dtype=dtype), poisoned(270, 40)
    a[263:] = w[0] = w[2] = w[5] = np.nan
    if scaled:
        sa, sw = (np.float32(RANDOM.uniform(0.1, 1, each.shape[:-1])) for each in (a, w))
        run("gemm_grouped_fp8", a, w, sa, sw, ends, c, BN=64)
        a, w = wide(a) * sa[..., None], wide(w) * sw[..., None]
    else:
        run("gemm_grouped", a, w, ends, c, BN=64)
    experts = np.searchsorted(ends, np.arange(263), side="right")
    exact = np.einsum("mk,mnk->mn", wide(a[:263]), wide(w)[experts])
    np.testing.assert_allclose(wide(c[:263]), exact, rtol=2**-8, atol=0.02 if scaled else 1e-3)
    np.testing.assert_array_equal(wide(c[263:]), 0)


def test_logprobs_are_those_of_the_softmax(run):
    x, w, y = normal(140, 72), normal(600, 72), poisoned(140, dtype=np.float32)
    targets = RANDOM.integers(0, 600, 140).astype(np.int32)
    run("logprobs", x, w, targets, y)
    logits = wide(x) @ wide(w).T
    exact = logits[np.arange(140), targets] - np.logaddexp.reduce(logits, 1)
    np.testing.assert_allclose(y, exact, atol=1e-3)


def test_the_delta_rule_steps_its_state(run):
    q, k, v, o = normal(2, 3, 64), normal(2, 3, 64), normal(2, 3, 48), poisoned(2, 3, 48)
    gate, beta = -RANDOM.exponential(5, (2, 3, 64)), RANDOM.uniform(0, 1, (2, 3))
    gate, beta, state = np.float32(gate), np.float32(beta), normal(2, 3, 64, 48, dtype=np.float32)
    exact, stepped = formulas.delta_rule(*(x[:, None] for x in (q, k, v, gate, beta)), state)
    run("delta_rule_decode", q, k, v, gate, beta, state, o, Dk=64, Dv=48)
    np.testing.assert_allclose(state, stepped, rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(wide(o), exact[:, 0], rtol=2**-8, atol=1e-3)


def unit_vectors(*shape, shared=0):
    vectors = RANDOM.standard_normal(shape) + shared * RANDOM.standard_normal(shape[-1])
    return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype(bfloat16)


def assert_chunks_follow_the_recurrence(run, k, gate, beta, tolerance=0.01, **parameters):
    batch, length, heads, dim = k.shape
    q, v = unit_vectors(*k.shape), normal(batch, length, heads, 80)
    state, o = normal(batch, heads, dim, 80, dtype=np.float32), poisoned(*v.shape)
    exact, last = formulas.delta_rule(q, k, v, gate, beta, state)
    operands = q, k, v, np.float32(gate), np.float32(beta), state, o
    run("delta_rule_prefill", *operands, Dk=dim, Dv=80, BV=64, **parameters)
    for result, expected in (o, exact), (state, last):
        assert np.linalg.norm(wide(result) - expected) < tolerance * np.linalg.norm(expected)
        assert np.abs(wide(result) - expected).max() < 2 * tolerance * np.abs(expected).max()


def test_the_chunked_delta_rule_follows_the_recurrence(run):
    shape = 2, 70, 2, 64
    gate, beta = -RANDOM.exponential(0.05, shape), RANDOM.uniform(0, 1, shape[:3])
    assert_chunks_follow_the_recurrence(run, unit_vectors(*shape), gate, beta)


GATES = {
    "none": np.zeros,
    "strong": lambda shape: -RANDOM.exponential(30, shape),
    "by_channel": lambda shape: -RANDOM.exponential(1, shape) * np.logspace(-6, 6, shape[-1]),
    "sudden": lambda shape: RANDOM.choice([-np.inf, -1e30, -0.01], shape, p=[0.01, 0.01, 0.98]),
}


@pytest.mark.parametrize("gates", GATES)
def test_the_chunked_delta_rule_takes_any_decay(run_plainly, gates):
    # Keys that are nearly parallel make the powers of the triangular matrix huge.
    shape = 1, 150, 1, 64
    k, beta = unit_vectors(*shape, shared=2), RANDOM.uniform(0, 2, shape[:3])
    assert_chunks_follow_the_recurrence(run_plainly, k, GATES[gates](shape), beta, tolerance=0.02)


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize(("causal", "queries", "dim"), [(False, 70, 64), (True, 150, 128)])
def test_attention_gradients_follow_the_chain_rule(run, causal, queries, dim, deterministic):
    # With more queries than keys, the first ones see no key, and their log-sum-exp is -inf.
    q, do, k, v = (normal(1, *size, dim) for size in [(queries, 2)] * 2 + [(140, 1)] * 2)
    o, lse = poisoned(*q.shape), poisoned(1, 2, queries, dtype=np.float32)
    dq, dk, dv = (poisoned(*each.shape) for each in (q, k, v))
    run("attention_lse", q, k, v, o, lse, 0.125, D=dim, causal=causal)
    settings = {"D": dim, "causal": causal, "deterministic": deterministic}
    run("attention_backward", q, k, v, o, lse, do, dq, dk, dv, 0.125, **settings)

    diagonal = 140 - queries if causal else None
    keys, values, dkeys, dvalues = wide(k[0, :, 0]), wide(v[0, :, 0]), 0, 0
    for h in range(2):
        p, douts = attend(q[0, :, h], keys, np.eye(140), diagonal), wide(do[0, :, h])
        dp = douts @ values.T
        ds = p * (dp - (p * dp).sum(1, keepdims=True)) * 0.125
        np.testing.assert_allclose(wide(dq[0, :, h]), ds @ keys, rtol=0.01, atol=0.03)
        dkeys, dvalues = dkeys + ds.T @ wide(q[0, :, h]), dvalues + p.T @ douts
    np.testing.assert_allclose(wide(dk[0, :, 0]), dkeys, rtol=0.01, atol=0.03)
    np.testing.assert_allclose(wide(dv[0, :, 0]), dvalues, rtol=0.01, atol=0.03)


def test_attention_gradients_keep_their_weights_under_huge_scores(run_plainly):
    q, k, v, do = (np.round(normal(1, 64, 1, 64)) for _ in range(4))
    k[0, :, 0, 0], q[0, :, 0, 0] = np.arange(64) / 128, 1  # no two scores of a query are equal
    o, lse = poisoned(*q.shape), poisoned(1, 1, 64, dtype=np.float32)
    dq, dk, dv = (poisoned(*q.shape) for _ in range(3))
    run_plainly("attention_lse", q, k, v, o, lse, 1e8, D=64)
    run_plainly("attention_backward", q, k, v, o, lse, do, dq, dk, dv, 1e8, D=64)
    chosen = np.eye(64)[(wide(q[0, :, 0]) @ wide(k[0, :, 0]).T).argmax(1)]
    np.testing.assert_array_equal(wide(dv[0, :, 0]), chosen.T @ wide(do[0, :, 0]))


def test_latent_prefill_has_narrower_values(run):
    q, k, v = normal(1, 130, 1, 192), normal(1, 140, 1, 192), normal(1, 140, 1, 128)
    o = poisoned(1, 130, 1, 128)
    run("latent_prefill", q, k, v, o, 0.125)
    exact = attend(q[0, :, 0], k[0, :, 0], v[0, :, 0], diagonal=10)
    np.testing.assert_allclose(wide(o[0, :, 0]), exact, atol=0.02)


def test_latent_decode_takes_its_values_from_its_keys(run):
    q, cache, o = normal(3, 20, 576), normal(3, 200, 576), poisoned(3, 20, 512)
    lengths = integers(200, 0, 131)
    cache[1], cache[2, 131:] = np.nan, np.nan
    parts = (each[..., part] for each in (q, cache) for part in np.s_[:512, 512:])
    run("latent_decode", *parts, lengths, o, 0.125)
    for b, length in enumerate(lengths):
        exact = attend(q[b], cache[b, :length], cache[b, :length, :512])
        np.testing.assert_allclose(wide(o[b]), exact, atol=0.03)


@pytest.mark.parametrize("keys", [32, 64])
def test_latent_sparse_leaves_out_what_is_outside_the_cache(run, keys):
    q, cache, o = normal(3, 20, 576), normal(200, 576), poisoned(3, 20, 512)
    picked = RANDOM.integers(1, 200, (3, 100), np.int32)
    picked[1], picked[2, :70], picked[2, 90], cache[0] = -1, -1, 200, np.nan
    parts = (each[..., part] for each in (q, cache) for part in np.s_[:512, 512:])
    run("latent_sparse", *parts, picked, o, 0.125, BN=keys)
    for n, listed in enumerate(picked):
        rows = cache[listed[(listed >= 0) & (listed < 200)]]
        np.testing.assert_allclose(wide(o[n]), attend(q[n], rows, rows[:, :512]), atol=0.03)


@pytest.mark.parametrize("interleaved", [False, True])
def test_attention_rotates_its_queries_as_rope_does(run, interleaved):
    q, k, v = normal(1, 130, 1, 64), normal(1, 140, 1, 64), normal(1, 140, 1, 64)
    angles = RANDOM.uniform(0, 7, (140, 32)).astype(np.float32)
    tables, rotated, o = (np.cos(angles), np.sin(angles)), poisoned(130, 1, 64), poisoned(*q.shape)
    settings = {"D": 64, "interleaved": interleaved}
    run("rope", q[0], integers(*range(10, 140)), *tables, rotated, **settings)
    run("attention_rope", q, k, v, *tables, o, 0.125, **settings)
    exact = attend(rotated[:, 0], k[0, :, 0], v[0, :, 0])
    np.testing.assert_allclose(wide(o[0, :, 0]), exact, atol=0.02)


# For each kernel: its parameters, the sizes that aren't 2, and the sizes to try at 0. The
# parameters are those of the tests above, so that no more code is built.
EMPTIED = {
    "attention_varlen": ({"D": 64, "causal": True}, {"B": 1}, "Tq Tk H"),
    "attention_decode": ({"D": 64, "PAGE": 16, "Cache": bfloat16}, {"G": 4}, "B Slots Hkv"),
    "attention_backward": ({"D": 64, "causal": False, "deterministic": False}, {}, "B Sq Sk H"),
    "attention_rope": ({"D": 64, "interleaved": False}, {}, "B Sq H"),
    "latent_prefill": ({}, {"D": 192, "Dv": 128}, "B Sq Sk H"),
    "latent_decode": ({}, {"D": 512, "R": 64}, "B S H"),
    "latent_sparse": ({"BN": 64}, {"D": 512, "R": 64}, "N S H K"),
    "rope": ({"D": 64, "interleaved": False}, {}, "Tokens H"),
    "gemm_grouped": ({"BN": 64}, {"N": 16, "K": 16}, "M N K"),
    "gemm_grouped_fp8": ({"BN": 64}, {"N": 16, "K": 16}, "M N K"),
    "logprobs": ({}, {"K": 16}, "M"),
    "delta_rule_decode": ({"Dk": 64, "Dv": 48}, {}, "B H"),
    "delta_rule_prefill": ({"Dk": 64, "Dv": 80, "BV": 64}, {}, "B S H"),
}


@pytest.mark.parametrize("name", EMPTIED)
def test_an_empty_size_gives_zeros_or_nothing(run_plainly, name):
    parameters, usual, emptied = EMPTIED[name]
    for dimension in emptied.split():
        sizes = {"scale": 1, **parameters, **usual, dimension: 0}
        sizes |= {"B + 1": sizes.get("B", 2) + 1, "D / 2": 32, "Cache == T ? 0 : Hkv": 0}
        contents = {"q_starts": [0, sizes.get("Tq", 2)], "k_starts": [0, sizes.get("Tk", 2)]}
        contents["ends"] = sizes.get("M", 2)

        declared, arguments = compiled(name, "sm_90a", **parameters).arguments, []
        for each in declared:
            value = np.nan if each.access == "out" else contents.get(each.name, 1)
            dtype = library_type(each.type, of_torch=False)
            shape = [sizes.get(extent, 2) for extent in each.shape or ()]
            arguments.append(np.full(shape, value, dtype) if shape else sizes[each.name])
        run_plainly(name, *arguments, **parameters)
        for each, result in zip(declared, arguments, strict=True):
            if each.access != "in":
                assert (result == (each.access == "inout")).all(), (dimension, each.name)


def test_a_batch_of_no_sequences_or_groups_gives_zeros(run_plainly):
    x, o, c, none = normal(2, 2, 64), poisoned(2, 2, 64), poisoned(2, 64), integers(0)
    run_plainly("attention_varlen", x, x, x, none, none, o, 1.0, D=64, causal=True)
    run_plainly("gemm_grouped", x[0], normal(0, 64, 64), integers(), c, BN=64)
    np.testing.assert_array_equal(wide(o), 0)
    np.testing.assert_array_equal(wide(c), 0)


def test_logprobs_of_no_channels_are_uniform(run_plainly):
    y = poisoned(2, dtype=np.float32)
    run_plainly("logprobs", normal(2, 0), normal(300, 0), integers(0, 299), y)
    np.testing.assert_allclose(y, -np.log(300), rtol=1e-5)
