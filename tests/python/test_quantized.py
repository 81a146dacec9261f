"""The operators on 8- and 4-bit types, on the simulator, against float64 formulas."""

from collections.abc import Callable

import numpy as np
import pytest
from formulas import attend, wide
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2
from test_ops import normal

import raddle
from bench import accuracy
from raddle.ops import Recipe, matmul_fp8, matmul_mx, quantize
from raddle.ops import scaled_dot_product_attention_fp8 as attention

RANDOM = np.random.default_rng(0)


def scales(*shape: int) -> np.ndarray:
    return np.asarray(RANDOM.uniform(0.25, 1, shape), np.float32)


def error(result: np.ndarray, exact: np.ndarray) -> float:
    assert result.shape == exact.shape
    return float(np.linalg.norm(wide(result) - exact) / np.linalg.norm(exact))


@pytest.mark.parametrize(("left", "right"), [((), ()), ((70, 1), (1, 40)), ((1,), (1, 40))])
def test_matmul_fp8_takes_scales_by_tensor_and_by_row(left: tuple, right: tuple) -> None:
    a, b = normal(70, 96, dtype=float8_e4m3fn), normal(96, 40, dtype=float8_e5m2)
    scale_a, scale_b = scales(*left), scales(*right)
    c = matmul_fp8(a, b, scale_a, scale_b)
    assert c.dtype == bfloat16
    assert error(c, (wide(a) * scale_a) @ (wide(b) * scale_b)) < 2**-8


def test_matmul_fp8_takes_the_blocks_that_quantize_makes() -> None:
    x, weight = normal(9, 300), normal(130, 300)
    weight[128:] *= 100
    (a, scale_a), (b, scale_b) = quantize(x, block=(1, 128)), quantize(weight, block=(128, 128))
    assert (a.dtype, scale_a.shape, scale_b.shape) == (float8_e4m3fn, (9, 3), (2, 3))
    c = matmul_fp8(a, b.T, scale_a, scale_b.T, out_dtype=np.float32)
    magnitudes = [*[1] * 128, 100, 100]
    assert error(c / magnitudes, wide(x) @ wide(weight).T / magnitudes) < 0.04


def test_attention_takes_a_scale_for_each_head() -> None:
    sizes = (4, 30), (2, 20), (2, 20)
    q, k, v = (normal(2, heads, length, 64, dtype=float8_e4m3fn) for heads, length in sizes)
    each = scales(2, 4), scales(2), scales()
    real = (wide(x) * scale[..., None, None] for x, scale in zip((q, k, v), each, strict=True))
    result = attention(q, k, v, *each, is_causal=True, enable_gqa=True)
    assert result.dtype == bfloat16
    assert error(result, attend(*real, diagonal=0)) < 0.03


@pytest.mark.parametrize("dim", [128, 256])
def test_the_attention_that_is_chosen_for_blackwell(dim: int) -> None:
    q, k, v = (normal(1, 270, 1, dim, dtype=float8_e4m3fn) for _ in range(3))
    o, one = np.zeros(q.shape, bfloat16), np.ones((1, 1), np.float32)
    recipe = Recipe("attention_fp8", {"D": dim, "causal": True})
    kernel = raddle.compile(recipe.path, target="sm_100a", lazy=True, **recipe.parameters)
    kernel(q, k, v, one, one, one, o, dim**-0.5, on="sim")
    exact = attend(*(each.swapaxes(1, 2) for each in (q, k, v)), diagonal=0)
    assert error(o.swapaxes(1, 2), exact) < 0.03


def test_the_accuracy_table() -> None:
    rows = {row.name: row for row in accuracy.products(accuracy.Host(), rows=16, depth=2048)}
    assert rows["bf16"].total < 0.003
    for name in ("e4m3 by tensor", "e4m3 by row", "e4m3 by block", "MXFP8"):
        assert rows[name].total < 0.045
        assert rows[name].kernel < 3e-4
    assert rows["e4m3 by row, fast"].kernel > 3 * rows["e4m3 by row"].kernel
    assert rows["NVFP4"].total < rows["MXFP4"].total < 0.25
    assert max(rows["NVFP4"].kernel, rows["MXFP4"].kernel) < 1e-5


A, ONE = normal(4, 64, dtype=float8_e4m3fn), scales()


@pytest.mark.parametrize(
    ("call", "raised", "message"),
    [
        (lambda: matmul_fp8(A, A, ONE, ONE), raddle.ArgumentError, r"\[M, K\] and \[K, N\]"),
        (lambda: matmul_fp8(A, A.T, scales(4), ONE), raddle.ArgumentError, r"scale_a is \[4\]"),
        (lambda: matmul_fp8(A, normal(64, 4), ONE, ONE), NotImplementedError, "not f16, for b"),
        (lambda: matmul_fp8(A, A.T, ONE, ONE, out_dtype=np.int8), NotImplementedError, "out_dtype"),
        (lambda: matmul_mx(A, A.T, ONE, ONE), NotImplementedError, "e8m0 or e4m3, not f32"),
        (lambda: matmul_mx(A, A.T, A, A), raddle.ArgumentError, r"\[4, 4\] and \[4, 4\]"),
        (lambda: quantize(normal(2, 2, 2)), raddle.ArgumentError, "needs a matrix"),
        (lambda: quantize(normal(2, 3), "e2m1"), raddle.ArgumentError, "even rows"),
        (lambda: quantize(normal(2, 2), block=(0, 2)), raddle.ArgumentError, r"not \(0, 2\)"),
        (lambda: quantize(normal(2, 2), scale_dtype="e8m0"), raddle.ArgumentError, "needs a block"),
        (lambda: attention(A, A, A, ONE, scales(4), ONE), raddle.ArgumentError, "key_scale"),
    ],
)
def test_names_what_it_refuses(call: Callable, raised: type, message: str) -> None:
    with pytest.raises(raised, match=message):
        call()


def test_torch_traces_the_operators() -> None:
    torch = pytest.importorskip("torch")

    def layer(x: torch.Tensor) -> tuple:
        a, scale = quantize(x)
        pairs, groups = quantize(
            x, torch.float4_e2m1fn_x2, block=(1, 32), scale_dtype=torch.float8_e8m0fnu
        )
        return (
            matmul_fp8(a, a.T, scale, scale.T, out_dtype=torch.float32),
            matmul_mx(pairs, pairs.T, groups, groups.T, alpha=0.5),
        )

    x = torch.from_numpy(normal(8, 64, dtype=np.float32))
    by_rows, by_groups = torch.compile(layer, backend="aot_eager", fullgraph=True)(x)
    exact = (x @ x.T).numpy()
    assert error(by_rows.numpy(), exact) < 0.04
    assert error(2 * by_groups.float().numpy(), exact) < 0.2
