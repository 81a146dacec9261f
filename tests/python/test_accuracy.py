"""On the GPU, each shipped kernel errs from float64 at most twice as far as torch's own does."""

import math
from collections.abc import Callable

import pytest

import raddle
from raddle.ops import Recipe

torch = pytest.importorskip("torch", reason="needs torch and a GPU")
functional = torch.nn.functional
Tensor = torch.Tensor

pytestmark = pytest.mark.gpu
DEVICE = "cuda"

PRODUCTS = [
    (1, 1, 1),
    (3, 5, 7),
    (16, 520, 4096),
    (129, 257, 511),
    (1000, 776, 328),
    (4000, 2312, 520),
]
LENGTHS = [(1, 1), (5, 2), (17, 300), (333, 130), (1000, 1000)]


@pytest.fixture(autouse=True)
def _seed() -> None:
    torch.manual_seed(0)


def normal(*shape: int, scale: float = 1.0, dtype: "torch.dtype" = torch.bfloat16) -> Tensor:
    return (torch.randn(shape, device=DEVICE) * scale).to(dtype)


def poisoned(*shape: int) -> Tensor:
    return torch.full(shape, math.nan, device=DEVICE, dtype=torch.bfloat16)


def assert_accurate(
    ours: Tensor, formula: Callable, *inputs: Tensor, peer: Callable | None = None
) -> None:
    """The peer is torch's result on the same inputs: by default, the formula in their own type."""
    exact = formula(*(each.double() for each in inputs))
    theirs = (peer or formula)(*inputs)
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    our_error, their_error = (float((each - exact).abs().max()) for each in (ours, theirs))
    assert our_error <= 2 * their_error


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=["bf16", "f16"])
@pytest.mark.parametrize("transposed", [False, True], ids=["kn", "nk"])
@pytest.mark.parametrize(("m", "n", "k"), PRODUCTS)
def test_matmul(m: int, n: int, k: int, transposed: bool, dtype: "torch.dtype") -> None:
    a = normal(m, k, dtype=dtype)
    b = normal(n, k, dtype=dtype).T if transposed else normal(k, n, dtype=dtype)
    assert_accurate(raddle.ops.matmul(a, b), torch.matmul, a, b)


@pytest.mark.parametrize(("m", "n", "k"), PRODUCTS)
def test_gemm_as_written(m: int, n: int, k: int) -> None:
    a, b, c = normal(m, k), normal(n, k), poisoned(m, n)
    Recipe("gemm").compile(lazy=True)(a, b, c)
    assert_accurate(c, functional.linear, a, b)


@pytest.mark.parametrize(("m", "n", "k"), PRODUCTS)
def test_gemm_bias_gelu(m: int, n: int, k: int) -> None:
    a, b, bias, c = normal(m, k), normal(n, k, scale=k**-0.5), normal(n), poisoned(m, n)
    Recipe("gemm_bias_gelu").compile(lazy=True)(a, b, bias, c)
    assert_accurate(c, lambda *each: functional.gelu(functional.linear(*each)), a, b, bias)


@pytest.mark.parametrize(("m", "n", "k"), PRODUCTS)
def test_swiglu(m: int, n: int, k: int) -> None:
    def formula(x: Tensor, gate: Tensor, up: Tensor) -> Tensor:
        return functional.silu(x @ gate.T) * (x @ up.T)

    inputs = normal(m, k), normal(n, k, scale=k**-0.5), normal(n, k, scale=k**-0.5)
    assert_accurate(raddle.ops.swiglu(*inputs), formula, *inputs)


@pytest.mark.parametrize(("m", "n"), [(1, 1), (3, 7), (129, 511), (1000, 4096)])
def test_rmsnorm(m: int, n: int) -> None:
    def formula(x: Tensor, weight: Tensor) -> Tensor:
        return x / (x.square().mean(-1, keepdim=True) + 1e-5).sqrt() * weight

    x, weight, y = normal(m, n), normal(n), poisoned(m, n)
    Recipe("rmsnorm").compile(lazy=True)(x, weight, y, 1e-5)
    assert_accurate(y, formula, x, weight, peer=lambda x, w: functional.rms_norm(x, (n,), w, 1e-5))


def assert_attends(ours: Tensor, q: Tensor, k: Tensor, v: Tensor, diagonal: int | None) -> None:
    """Query i sees the keys up to i + diagonal, or all of them. One that sees none gives zeros."""
    visible = torch.ones(q.shape[2], k.shape[2], device=DEVICE, dtype=torch.bool)
    if diagonal is not None:
        visible = visible.tril(diagonal)
    blind = ~visible.any(-1, keepdim=True)

    def formula(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        scores = (q @ k.mT / math.sqrt(q.shape[-1])).masked_fill(~visible, -math.inf)
        return scores.softmax(-1).masked_fill(blind, 0) @ v

    def fused(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        backends = torch.nn.attention.SDPBackend
        mask = {"attn_mask": visible} if diagonal else {"is_causal": diagonal == 0}
        with torch.nn.attention.sdpa_kernel(
            [backends.FLASH_ATTENTION, backends.EFFICIENT_ATTENTION]
        ):
            return functional.scaled_dot_product_attention(q, k, v, **mask).masked_fill(blind, 0)

    k, v = (each.repeat_interleave(q.shape[1] // k.shape[1], 1) for each in (k, v))
    assert_accurate(ours, formula, q, k, v, peer=fused)


@pytest.mark.parametrize(("queries", "keys"), LENGTHS)
@pytest.mark.parametrize("causal", [False, True], ids=["full", "causal"])
@pytest.mark.parametrize("dim", [64, 128, 256])
class TestAttention:
    @pytest.mark.parametrize("key_heads", [12, 3])
    def test_operator(
        self, dim: int, causal: bool, queries: int, keys: int, key_heads: int
    ) -> None:
        q = normal(2, 12, queries, dim)
        k, v = normal(2, key_heads, keys, dim), normal(2, key_heads, keys, dim)
        ours = raddle.ops.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=True)
        assert_attends(ours, q, k, v, 0 if causal else None)

    def test_kernel(self, dim: int, causal: bool, queries: int, keys: int) -> None:
        q, k, v = normal(2, queries, 6, dim), normal(2, keys, 2, dim), normal(2, keys, 2, dim)
        o = poisoned(*q.shape)
        Recipe("attention", {"D": dim, "causal": causal}).compile()(q, k, v, o, dim**-0.5)
        heads_first = (each.transpose(1, 2) for each in (o, q, k, v))
        assert_attends(*heads_first, diagonal=keys - queries if causal else None)
