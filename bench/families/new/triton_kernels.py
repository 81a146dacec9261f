"""The twins of kernels.tile. Each takes its tensors, its parameters and Triton's launch options.

Those with a dot load by TMA, which fills the outside of a tensor with zeros as Raddle does. Each is
compiled for the length of its loop.
"""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

import triton
import triton.language as tl
from torch import Tensor
from triton import cdiv, next_power_of_2
from triton.language import constexpr
from triton.tools.tensor_descriptor import TensorDescriptor

Tiles = tuple[int, ...]


def _boxes(tensor: Tensor, *box: int) -> TensorDescriptor:
    return TensorDescriptor.from_tensor(tensor, list(box))


@triton.jit
def _nearest(
    x, centroids, norms, y, M, N: constexpr, BM: constexpr, BN: constexpr, DOWN: constexpr
):
    first = tl.program_id(0) * BM
    points = x.load([first, 0])
    squares = tl.sum(points.to(tl.float32) * points.to(tl.float32), 1)
    least = tl.full((BM,), float("inf"), tl.float32)
    for start in range(0, N, BN):
        n = start + tl.arange(0, BN)
        norm = tl.load(norms + n, n < N, float("inf"))
        tile = centroids.load([start, 0])
        if DOWN:
            least = tl.minimum(least, tl.min(norm[:, None] - 2 * tl.dot(tile, points.T), 0))
        else:
            least = tl.minimum(least, tl.min(norm[None, :] - 2 * tl.dot(points, tile.T), 1))
    m = first + tl.arange(0, BM)
    tl.store(y + m, least + squares, m < M)


def nearest(*tensors: Tensor, tiles: Tiles, D: int, down: bool, **options: int) -> None:
    (x, centroids, norms, y), (bm, bn), width = tensors, tiles, next_power_of_2(D)
    operands = _boxes(x, bm, width), _boxes(centroids, bn, width), norms, y
    _nearest[(cdiv(len(x), bm),)](*operands, len(x), len(centroids), bm, bn, down, **options)


@triton.jit
def _add_norm(x, residual, gain, bias, total, y, M, N: constexpr, BM: constexpr, BN: constexpr):
    m = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    n = tl.arange(0, BN)[None, :]
    at, inside = m * N + n, (m < M) & (n < N)
    t = tl.load(x + at, inside, 0).to(tl.float32) + tl.load(residual + at, inside, 0).to(tl.float32)
    tl.store(total + at, t, inside)
    centered = tl.where(n < N, t - tl.sum(t, 1, keep_dims=True) / N, 0)
    scale = tl.rsqrt(tl.sum(centered * centered, 1, keep_dims=True) / N + 1e-5)
    tl.store(y + at, centered * scale * tl.load(gain + n, n < N) + tl.load(bias + n, n < N), inside)


def add_norm(*tensors: Tensor, tiles: Tiles, N: int, **options: int) -> None:
    rows, (bm,) = len(tensors[0]), tiles
    _add_norm[(cdiv(rows, bm),)](*tensors, rows, N, bm, next_power_of_2(N), **options)


@triton.jit
def _gated(a, w, gate, c, K: constexpr, BM: constexpr, BN: constexpr, BK: constexpr):
    n, m, b = tl.program_id(0) * BN, tl.program_id(1) * BM, tl.program_id(2)
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        acc = tl.dot(a.load([b, m, k]).reshape(BM, BK), w.load([b, n, k]).reshape(BN, BK).T, acc)
    acc *= tl.sigmoid(gate.load([b, m, n]).reshape(BM, BN).to(tl.float32))
    c.store([b, m, n], acc.to(c.dtype).reshape(1, BM, BN))


def gated(*tensors: Tensor, tiles: Tiles, **options: int) -> None:
    (a, w, gate, c), (bm, bn, bk) = tensors, tiles
    batch, m, n = c.shape
    operands = _boxes(a, 1, bm, bk), _boxes(w, 1, bn, bk)
    results = _boxes(gate, 1, bm, bn), _boxes(c, 1, bm, bn)
    _gated[cdiv(n, bn), cdiv(m, bm), batch](*operands, *results, a.shape[2], *tiles, **options)


@triton.jit
def _relu_attention(q, k, v, o, S: constexpr, scale, BM: constexpr, BN: constexpr, D: constexpr):
    i, h = tl.program_id(0) * BM, tl.program_id(1)
    queries = q.load([h, i, 0]).reshape(BM, D)
    acc = tl.zeros((BM, D), tl.float32)
    for j in range(0, S, BN):
        s = tl.maximum(tl.dot(queries, k.load([h, j, 0]).reshape(BN, D).T), 0)
        acc = tl.dot((s * s).to(v.dtype), v.load([h, j, 0]).reshape(BN, D), acc)
    o.store([h, i, 0], (acc * scale).to(o.dtype).reshape(1, BM, D))


def relu_attention(*tensors: Tensor, tiles: Tiles, D: int, **options: int) -> None:
    (heads, length, _), (bm, bn), width = tensors[0].shape, tiles, next_power_of_2(D)
    boxes = (_boxes(t, 1, rows, width) for t, rows in zip(tensors, (bm, bn, bn, bm), strict=True))
    grid = cdiv(length, bm), heads
    _relu_attention[grid](*boxes, length, 1 / (D * length), bm, bn, width, **options)


@triton.jit
def _moments(x, mean, variance, P: constexpr, C, BP: constexpr, BC: constexpr, STAGES: constexpr):
    c, b = tl.program_id(0) * BC + tl.arange(0, BC), tl.program_id(1)
    image = x + b.to(tl.int64) * P * C
    # Sums by element, so that threads exchange nothing inside the loop.
    sums = tl.zeros((BP, BC), tl.float32)
    squares = tl.zeros((BP, BC), tl.float32)
    for start in tl.range(0, P, BP, num_stages=STAGES):
        p = start + tl.arange(0, BP)[:, None]
        t = tl.load(image + p * C + c[None, :], (p < P) & (c[None, :] < C), 0).to(tl.float32)
        sums += t
        squares += t * t
    average = tl.sum(sums, 0) / P
    tl.store(mean + b * C + c, average, c < C)
    tl.store(variance + b * C + c, tl.sum(squares, 0) / P - average * average, c < C)


def moments(*tensors: Tensor, tiles: Tiles, num_stages: int, **options: int) -> None:
    """The launch's `num_stages` pipelines only loads that feed a dot, so the loop is given it."""
    batch, pixels, channels = tensors[0].shape
    grid = cdiv(channels, tiles[1]), batch
    _moments[grid](*tensors, pixels, channels, *tiles, num_stages, **options)
