"""The 8- and 4-bit types, held against those of ml_dtypes and torch."""

import re
from typing import Any

import ml_dtypes
import numpy as np
import pytest
from lent import Lent

import raddle

CONVERT = """
kernel convert<From, To>(x: From[M, N], out y: To[M, N]) {
  parallel m in tiles(M, 8), n in tiles(N, 64) { y[m, n] = To(x[m, n]) }
}
"""
BYTE_TYPES = [
    np.int8,
    np.uint8,
    ml_dtypes.float8_e4m3fn,
    ml_dtypes.float8_e5m2,
    ml_dtypes.float8_e8m0fnu,
]
CODES = np.arange(256, dtype=np.uint8).reshape(16, 16)
PAIRS = np.stack([CODES & 15, CODES >> 4], axis=-1).reshape(16, 32)
PAIR_VALUES = PAIRS.view(ml_dtypes.float4_e2m1fn).astype(np.float32)


def widen(x: Any, element: object, shape: tuple[int, ...]) -> np.ndarray:
    y = np.empty(shape, np.float32)
    raddle.compile(CONVERT, lazy=True, From=element, To="f32")(x, y, on="interp")
    return y


@pytest.mark.parametrize("dtype", BYTE_TYPES)
def test_every_code_has_its_value(dtype: type) -> None:
    x = CODES.view(dtype).T
    np.testing.assert_array_equal(widen(x, dtype, x.shape), x.astype(np.float32))


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
def test_casts_round_to_nearest_even_and_saturate(dtype: type) -> None:
    x = np.arange(1 << 16, dtype=np.uint16).view(np.float16).reshape(-1, 64)
    y: np.ndarray = np.empty(x.shape, dtype)
    raddle.compile(CONVERT, lazy=True, From="f16", To=dtype)(x, y, on="interp")
    largest = float(ml_dtypes.finfo(dtype).max)
    with np.errstate(invalid="ignore"):
        expected: np.ndarray = x.astype(np.float32).clip(-largest, largest).astype(dtype)
    np.testing.assert_array_equal(y.astype(np.float32), expected.astype(np.float32))


def test_bytes_stand_for_pairs_of_e2m1() -> None:
    np.testing.assert_array_equal(widen(CODES, "e2m1", (16, 32)), PAIR_VALUES)
    np.testing.assert_array_equal(widen(Lent(CODES[::2].T), "e2m1", (32, 8)), PAIR_VALUES[::2].T)
    packed = np.zeros_like(CODES)
    raddle.compile(CONVERT, lazy=True, From="f32", To="e2m1")(PAIR_VALUES, packed, on="interp")
    np.testing.assert_array_equal(packed, CODES)


def test_e2m1_must_be_packed() -> None:
    with pytest.raises(raddle.ArgumentError, match="pack them in pairs"):
        widen(PAIRS.view(ml_dtypes.float4_e2m1fn), "e2m1", (16, 32))
    with pytest.raises(raddle.ArgumentError, match="needs an axis of stride 1"):
        widen(CODES[:, ::2], "e2m1", (16, 16))


@pytest.mark.parametrize("storage", [np.uint8, np.int8])
@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
def test_bytes_stand_for_pairs_of_integers(dtype: type, storage: type) -> None:
    codes: np.ndarray = CODES.view(storage)
    values = PAIRS.view(dtype).astype(np.float32)
    np.testing.assert_array_equal(widen(codes, dtype, (16, 32)), values)
    np.testing.assert_array_equal(widen(Lent(codes[::2].T), dtype, (32, 8)), values[::2].T)
    packed = np.zeros_like(codes)
    raddle.compile(CONVERT, lazy=True, From="f32", To=dtype)(values, packed, on="interp")
    np.testing.assert_array_equal(packed, codes)
    with pytest.raises(raddle.ArgumentError, match="pack them in pairs"):
        widen(PAIRS.view(dtype), dtype, (16, 32))
    with pytest.raises(raddle.ArgumentError, match=r"[iu]4 packs .* an axis of stride 1"):
        widen(codes[:, ::2], dtype, (16, 16))


FLIP = """
kernel flip(x: u32[N], mask: u32, out y: u32[N]) {
  parallel n in tiles(N, 64) { y[n] = x[n] ^ mask }
}
"""


@pytest.mark.parametrize("on", ["interp", "sim"])
def test_u32_has_no_sign(on: str) -> None:
    x = CODES.view(np.uint32).ravel()
    y = np.empty_like(x)
    kernel = raddle.compile(FLIP, lazy=True)
    kernel(Lent(x), 2**32 - 1, y, on=on)
    np.testing.assert_array_equal(y, ~x)
    for mask in (-1, 2**32):
        with pytest.raises(raddle.ArgumentError, match="a u32 is from 0 to 4294967295"):
            kernel(x, mask, y, on=on)


@pytest.mark.parametrize("lend", [False, True], ids=["torch", "dlpack"])
def test_the_types_of_torch(lend: bool) -> None:
    torch = pytest.importorskip("torch")
    codes = torch.from_numpy(CODES)
    for dtype in (torch.int8, torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e8m0fnu):
        x = codes.view(dtype)
        np.testing.assert_array_equal(widen(Lent(x) if lend else x, dtype, x.shape), x.float())
    x = codes.view(torch.float4_e2m1fn_x2)
    np.testing.assert_array_equal(widen(Lent(x) if lend else x, x.dtype, (16, 32)), PAIR_VALUES)


ARITHMETIC = """
kernel arithmetic<T = bf16>(a: T[M, 64], b: T[M, 64], out y: T[4, M, 64]) {
  parallel m in tiles(M, 64) {
    let left, right = a[m, :], b[m, :]
    y[0, m, :] = left + right
    y[1, m, :] = left - right
    y[2, m, :] = left * right
    y[3, m, :] = left * right + left
  }
}
"""


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_16_bit_arithmetic_takes_pairs_and_rounds_each_step(dtype: type) -> None:
    a, b = np.random.default_rng(0).integers(2**16, size=(2, 128, 64), dtype=np.uint16).view(dtype)
    y = np.empty((4, 128, 64), dtype)
    kernel = raddle.compile(ARITHMETIC, T=dtype, lazy=True)
    kernel(a, b, y)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(np.float32(y), np.float32([a + b, a - b, a * b, a * b + a]))
    assert re.search(r"mul\.rn\.b?f16x2", kernel.emit("ptx"))
