"""Functions, constants, queries and optional tensors, and the library that is built from them."""

from pathlib import Path

import numpy as np
import pytest

import raddle

KERNELS = Path(raddle.__file__).parent / "kernels"
everywhere = pytest.mark.parametrize(
    ("on", "target"), [("interp", "sm_90a"), ("sim", "sm_90a"), ("sim", "sm_100a")]
)

NAMES = """
let WIDE = 2 * NARROW
let NARROW, Wide = 4, f32

fn adder(n, times = 1) {
  fn add(x) { return x + n * times }
  return add
}

kernel names(
    x: i32[M, WIDE], cuts: i32[2], out y: x.dtype[x.shape[0], WIDE], out sizes: i64[M, 3]) {
  let n = 1
  fn first() { return n }
  let n = 10
  fn triangle(k) { return k == 0 ? 0 : k + triangle(k - 1) }
  parallel m in M {
    var max = 100  # neither hides the function, nor keeps `row` from calling it
    let held = max
    max += 1
    fn row() { return max(x[m, None, :], 0) + held }
    let t = adder(n, times = 2)(row()) + first() + triangle(3)
    y[m, None, :] = y.dtype(zeros<Wide>(t.shape) + Wide(t))
    sizes[m, 0] = x[cuts[0]:cuts[1]].shape[0]
    sizes[m, 1] = x[m:cuts[m]].shape[0]
    sizes[m, 2] = x[cuts[m], 2:cuts[1]].shape[0]
  }
}
"""

SHIFT = """
fn same(x) { return x }
kernel shift<f = same>(x: f32[N], out y: f32[N], bias: f32[N] = None, out copy: f32[N] = None) {
  parallel n in tiles(N, 32) {
    y[n] = f(bias == None ? x[n] : x[n] + bias[n])
    if copy != None { copy[n] = x[n] }
  }
}
"""

PARTS = """
kernel parts<kind, PAGE = 16, causal = true, twice = false>(
    q: f16[Sq, 64], k: f16[Pages, PAGE, 1, 64], v: f16[Pages, PAGE, 1, 64],
    flat_k: f16[Tk, 1, 64], flat_v: f16[Tk, 1, 64], pages: i32[Slots], out o: f32[Sq, 64],
    out lse: f32[Sq], Sk: i32, blocks: i32[Listed] = None, sink: f32[1] = None) {
  parallel i in tiles(Sq, 64) {
    let keys = kind == paged ? paged(k, v, 0, pages, Sk) : packed(flat_k, flat_v, 0, 5, Sk)
    let near = band(i, Sq, Sk, 64, causal, window = 100)
    let listed = blocks == None ? near : only_blocks(near, blocks, Listed)
    let mask = twice ? only_blocks(listed, pages, Slots) : listed
    let sums = attend(q[i, :], keys, mask, soft_capped(0.25, 3.0), alibi(0.01, i, Sk - Sq))
    let own = sink == None ? None : sink[0]
    o[i, :], lse[i] = softmax_mean(sums, own), log_sum_exp(sums, own)
  }
}
"""


def softmax(scores: np.ndarray, values: np.ndarray, sink: float) -> tuple[np.ndarray, np.ndarray]:
    """The weighted values and the log-sum-exp."""
    lse = np.logaddexp(np.logaddexp.reduce(scores, -1), sink)
    return np.exp(scores - np.where(lse == -np.inf, 0, lse)[:, None]) @ values, lse


@everywhere
def test_names_mean_what_the_manual_says(on: str, target: str) -> None:
    x = np.arange(-4, 36, dtype=np.int32).reshape(5, 8)
    y, sizes = np.zeros_like(x), np.zeros((5, 3), np.int64)
    raddle.compile(NAMES, target=target)(x, np.array([2, 7], np.int32), y, sizes, on=on)
    np.testing.assert_array_equal(y, np.maximum(x, 0) + 100 + 20 + 1 + 6)
    np.testing.assert_array_equal(sizes.T, [[3] * 5, [2, 4, 0, 0, 0], [5] * 5])


@pytest.mark.parametrize("how", ["interp", "sim", "artifact"])
def test_optional_tensors_may_be_none_or_left_out(how: str) -> None:
    kernel = raddle.compile(SHIFT)
    if how == "artifact":
        kernel, how = raddle.load(kernel.emit("artifact")), "sim"
    assert kernel.optional == {"bias", "copy"}
    x, bias = np.arange(40, dtype=np.float32), np.ones(40, np.float32)
    y, copy = np.zeros((2, 40), np.float32)
    kernel(x, y, bias, None, on=how)
    assert (y == x + 1).all() and not copy.any()
    kernel(x, y, copy=copy, on=how)
    assert (y == x).all() and (copy == x).all()
    with pytest.raises(raddle.ArgumentError, match="argument 'x'"):
        kernel(None, y, on=how)


def test_optional_tensors_may_be_fixed() -> None:
    x, y, copy = np.ones((3, 8), np.float32)
    fixed = raddle.compile(SHIFT, bias=None, copy="required")
    chosen = raddle.load(raddle.compile(SHIFT).emit("artifact", x, y, copy=copy))
    for kernel in fixed, chosen:
        kernel(x, y, copy=copy)
        with pytest.raises(raddle.ArgumentError, match=r"'bias' .* compiled without it"):
            kernel(x, y, x, copy)
        with pytest.raises(TypeError, match="missing 'copy'"):
            kernel(x, y)


def test_optional_tensors_of_torch() -> None:
    torch = pytest.importorskip("torch")
    kernel = raddle.compile(SHIFT)
    x, y = torch.arange(8.0), torch.zeros(8)
    for call in kernel, kernel.as_torch_op("test_language::shift"):
        call(x, y, x, None)
        assert y.equal(2 * x)
        call(x, y)
        assert y.equal(x)


@pytest.mark.parametrize("as_file", [False, True])
def test_an_import_reaches_the_cache_key(as_file: bool, tmp_path: Path) -> None:
    x, y = np.ones((2, 8), np.float32)
    for factor, is_cached in (2, False), (3, False), (3, True):
        text, file = f"fn own(x) {{ return {factor} * x }}", tmp_path / "own.tile"
        file.write_text(text)
        kernel = raddle.compile(SHIFT, imports=[file if as_file else text], f="own")
        assert kernel.report.from_cache == is_cached
        file.unlink()  # The code for another choice of tensors still comes from what was read.
        kernel(x, y)
        assert (y == factor).all()


def test_an_error_quotes_imported_text() -> None:
    with pytest.raises(raddle.CompileError, match=r"<import 1>:1:20: .*'z'\nfn own\(x\)"):
        raddle.compile(SHIFT, imports="fn own(x) { return z }", f="own")


@everywhere
@pytest.mark.parametrize(
    ("kind", "page", "causal", "blocks", "sink", "twice"),
    [
        ("paged", 16, True, None, 1.5, False),
        ("paged", 48, False, None, None, False),
        ("paged", 128, True, [3, -1, 1], 200.0, False),
        ("packed", 16, True, [3, 0], None, False),
        ("packed", 48, True, [3, 0], None, True),
    ],
)
def test_the_parts_of_attention_combine(
    on: str,
    target: str,
    kind: str,
    page: int,
    causal: bool,
    blocks: list[int] | None,
    sink: float | None,
    twice: bool,
) -> None:
    random = np.random.default_rng(0)
    queries, length, slots = 90, 250, -(-250 // page)
    q, k, v = (
        random.standard_normal((n, 64)).astype(np.float16) for n in (queries, length, length)
    )
    pages = random.permutation(slots + 2)[:slots].astype(np.int32)
    caches = np.full((2, slots + 2, page, 1, 64), np.nan, np.float16)
    flat = np.full((2, length + 20, 1, 64), np.nan, np.float16)
    j = np.arange(length)
    stored = np.where(j[:, None] > length - queries - 100, [k, v], np.nan)  # Before every window.
    caches[:, pages[j // page], j % page, 0] = flat[:, 5 : 5 + length, 0] = stored
    o, lse = np.zeros((queries, 64), np.float32), np.zeros(queries, np.float32)

    library = KERNELS / "lib/attention.tile"
    settings = {"kind": kind, "PAGE": page, "causal": causal, "twice": twice}
    kernel = raddle.compile(PARTS, imports=library, target=target, lazy=True, **settings)
    listed = None if blocks is None else np.array(blocks, np.int32)
    sinks = None if sink is None else np.array([sink], np.float32)
    kernel(q, *caches, *flat, pages, o, lse, length, listed, sinks, on=on)

    behind = np.arange(queries)[:, None] + length - queries - j
    visible = (behind < 100) & ((behind >= 0) | (not causal)) & np.isin(j // 64, blocks or j)
    visible &= np.isin(j // 64, pages) | (not twice)
    scores = 3 * np.tanh(q.astype(float) @ k.T * 0.25 / 3) - 0.01 * abs(behind)
    expected = softmax(np.where(visible, scores, -np.inf), v, -np.inf if sink is None else sink)
    np.testing.assert_allclose(o, expected[0], atol=3e-3)
    np.testing.assert_allclose(lse, expected[1], atol=3e-3)


@everywhere
def test_the_shipped_kernel_takes_a_score_and_a_mask(on: str, target: str) -> None:
    own = """
    fn tilted(s, b, h, i, j) { return s + f32(i - j) / 64 }
    fn dilated(b, h, i, j) { return (i + j + h) % 3 == 0 }
    """
    parameters = {"score": "tilted", "mask": "dilated", "T": "f16", "Out": "f32", "D": 64}
    kernel = raddle.compile(
        KERNELS / "attention_flex.tile", imports=own, target=target, lazy=True, **parameters
    )
    q, k, v = np.random.default_rng(0).standard_normal((3, 1, 150, 2, 64)).astype(np.float16)
    o, lse = np.zeros(q.shape, np.float32), np.zeros((1, 2, 150), np.float32)
    sinks = np.array([0.5, 4], np.float32)
    kernel(q, k, v, o, 0.125, sinks, lse, on=on)
    i, j = np.ogrid[:150, :150]
    for h in range(2):
        scores = q[0, :, h].astype(float) @ k[0, :, h].T / 8 + (i - j) / 64
        expected = softmax(np.where((i + j + h) % 3 == 0, scores, -np.inf), v[0, :, h], sinks[h])
        np.testing.assert_allclose(o[0, :, h], expected[0], atol=3e-3)
        np.testing.assert_allclose(lse[0, h], expected[1], atol=3e-3)


@everywhere
def test_fp8_keeps_the_keys_behind_a_sink_whatever_the_track(on: str, target: str) -> None:
    source = """
    kernel sunk(q: f32[64, 64], k: f32[S, 1, 64], v: f32[S, 1, 64], out o: f32[64, 64]) {
      parallel i in tiles(64, 64) {
        fn keys(j) { return e4m3(k[j, 0, :]) }
        fn values(j, first) { return e4m3(v[j, 0, :]) }
        o[i, :] = softmax_mean(attend(e4m3(q[i, :]), [keys, values, 64, false], band(i, 64, S, 64),
                                      scaled(1), track = lazy_max))
      }
    }
    """
    q, k = np.zeros((64, 64), np.float32), np.zeros((1024, 1, 64), np.float32)
    v, o = np.ones_like(k), np.zeros_like(q)
    q[:, 0], k[0, 0, 0], k[64, 0, 0], v[0] = 1, 4, 8, 0  # The second peak is within lazy's slack.
    library = KERNELS / "lib/attention.tile"
    raddle.compile(source, imports=library, target=target, lazy=True)(q, k, v, o, on=on)
    expected, _ = softmax(q.astype(float) @ k[:, 0].T, v[:, 0], -np.inf)
    np.testing.assert_allclose(o, expected, atol=0.01)


@pytest.mark.parametrize("target", ["sm_90a", "sm_100a"])
def test_paged_values_under_a_window_go_by_tma(target: str) -> None:
    library = KERNELS / "lib/attention.tile"
    kernel = raddle.compile(PARTS, imports=library, target=target, kind="paged")
    assert "load: v goes to shared memory by TMA" in "".join(kernel.report.remarks)


def test_latent_prefill_in_fp8_keeps_the_keys_behind_a_sink() -> None:
    torch = pytest.importorskip("torch")
    q, k, v = torch.zeros(1, 1, 1, 192), torch.zeros(1, 4096, 1, 192), torch.ones(1, 4096, 1, 128)
    q[..., 0], k[0, 0, 0, 0], v[0, 0] = 1, 8, 0
    q, k, v, o = (each.to(torch.float8_e4m3fn) for each in (q, k, v, torch.zeros(1, 1, 1, 128)))
    raddle.compile(KERNELS / "latent_prefill.tile", T="e4m3", lazy=True)(q, k, v, o, 1.0, on="sim")
    np.testing.assert_allclose(o.float(), 4095 / (4095 + np.exp(8)), atol=1 / 32)  # Half an ulp.


@everywhere
def test_a_negative_axis_counts_from_the_last(on, target):
    source = """
    kernel back(x: f32[4, 8], out sums: f32[1, 8], out best: i64[4, 1], out turned: f32[8, 4]) {
      parallel _ in 1 {
        let t = x[:, :]
        sums[:, :], best[:, :], turned[:, :] = sum(t, -2), argmax(t, -1), permute(t, -1, 0)
      }
    }"""
    x = np.random.default_rng(0).permutation(32).reshape(4, 8).astype(np.float32)
    sums, turned = np.empty((1, 8), np.float32), np.empty((8, 4), np.float32)
    best = np.empty((4, 1), np.int64)
    raddle.compile(source, target=target)(x, sums, best, turned, on=on)
    np.testing.assert_array_equal(sums, x.sum(-2, keepdims=True))
    np.testing.assert_array_equal(best, x.argmax(-1, keepdims=True))
    np.testing.assert_array_equal(turned, x.T)
