"""raddle.ops on the simulator, against float64 formulas."""

import re

import numpy as np
import pytest
from formulas import attend, wide
from ml_dtypes import bfloat16

import raddle
from raddle import ArgumentError
from raddle.ops import matmul, swiglu
from raddle.ops import scaled_dot_product_attention as attention

RANDOM = np.random.default_rng(0)


def normal(*shape: int, dtype: type = np.float16) -> np.ndarray:
    return RANDOM.standard_normal(shape).astype(dtype)


def assert_near(result: np.ndarray, exact: np.ndarray, dtype: type = np.float16) -> None:
    assert (result.shape, result.dtype) == (exact.shape, dtype)
    step = 2.0**-7 if dtype is bfloat16 else 2.0**-10
    np.testing.assert_allclose(wide(result), exact, atol=step * np.abs(exact).max(initial=0))


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
@pytest.mark.parametrize("transposed", [False, True])
def test_matmul_takes_b_in_either_order(dtype: type, transposed: bool) -> None:
    a = normal(70, 88, dtype=dtype)
    b = normal(72, 88, dtype=dtype).T if transposed else normal(88, 72, dtype=dtype)
    assert_near(matmul(a, b), wide(a) @ wide(b), dtype)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((2, 3, 8), (8, 16)),
        ((8,), (8, 16)),
        ((5, 8), (8,)),
        ((8,), (8,)),
        ((4, 0), (0, 8)),
        ((0, 8), (8, 8)),
    ],
)
def test_matmul_shapes_its_result_like_the_operator(left: tuple, right: tuple) -> None:
    a, b = normal(*left), normal(*right)
    assert_near(matmul(a, b), wide(a) @ wide(b))


def test_swiglu() -> None:
    x, gate, up = normal(2, 20, 72), normal(80, 72), normal(80, 72)
    gated = wide(x) @ wide(gate).T
    assert_near(swiglu(x, gate, up), gated / (1 + np.exp(-gated)) * (wide(x) @ wide(up).T))


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("queries", "keys"), [(40, 40), (9, 150), (50, 7)])
def test_attention_masks_from_the_first_key(queries: int, keys: int, causal: bool) -> None:
    q, k, v = normal(1, 2, queries, 64), normal(1, 1, keys, 64), normal(1, 1, keys, 64)
    result = attention(q, k, v, is_causal=causal, enable_gqa=True)
    assert_near(result, attend(q, k, v, diagonal=0 if causal else None))


@pytest.mark.parametrize(
    ("query", "key"), [((), ()), ((4,), (2,)), ((2, 1), (1, 1)), ((2, 2, 1), (2, 1))]
)
def test_attention_takes_any_batch_axes(query: tuple, key: tuple) -> None:
    q, k, v = normal(*query, 5, 64), normal(*key, 6, 64), normal(*key, 6, 64)
    assert_near(attention(q, k, v, enable_gqa=True), attend(q, k, v))


def test_attention_takes_a_scale() -> None:
    q, k, v = normal(5, 64), normal(6, 64), normal(6, 64)
    assert_near(attention(q, k, v, scale=1 / 16), attend(q, k, v, scale=1 / 16))


Q = normal(1, 4, 8, 64)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: matmul(normal(2, 3), normal(4, 2)), ArgumentError, r"\[2, 3\] and \[4, 2\]"),
        (lambda: matmul(Q, Q), NotImplementedError, "no batch of matrices"),
        (lambda: matmul(Q, wide(Q)), ArgumentError, "a is f16, b is float64"),
        (lambda: matmul(wide(Q), wide(Q)), NotImplementedError, "bf16 or f16, not float64"),
        (lambda: matmul([1], Q), ArgumentError, "a is a list"),
        (lambda: swiglu(Q, normal(8, 64), normal(9, 64)), ArgumentError, r"\[9, 64\]"),
        (lambda: attention(Q, Q, Q, attn_mask=Q), NotImplementedError, "attn_mask"),
        (lambda: attention(Q, Q, Q, dropout_p=0.1), NotImplementedError, "dropout"),
        (lambda: attention(Q, Q, Q, scale=-1), NotImplementedError, "positive scale"),
        (lambda: attention(Q, Q, Q[..., :32]), NotImplementedError, "as wide as the keys"),
        (lambda: attention(Q, Q, Q[:, :, :4]), ArgumentError, "a value for each key"),
        (lambda: attention(Q, Q[:, :2], Q[:, :2]), ArgumentError, "enable_gqa=True"),
        (lambda: attention(Q, Q[:, :3], Q[:, :3], enable_gqa=True), ArgumentError, "divide"),
    ],
)
def test_names_what_it_refuses(call: object, error: type, message: str) -> None:
    with pytest.raises(error, match=message):
        call()


def test_gemm_tiles_shrink_to_keep_the_card_busy() -> None:
    def area(size: int) -> int:
        sizes = dict.fromkeys("MNK", size)
        kernel = raddle.compile(raddle.ops.Recipe("gemm").path, sizes=sizes, target="sm_90a")
        tiles = dict(re.findall(r"-D (B[MN])=(\d+)", str(kernel.remarks)))
        return int(tiles["BM"]) * int(tiles["BN"])

    assert area(256) < area(1024) < area(8192)
