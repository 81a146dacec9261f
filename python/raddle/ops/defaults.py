"""The parameters that `raddle.ops` picks for each shape, without tuning."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

from raddle.ops.recipe import Recipe
from raddle.runtime.compile import Setting

SMS = 132
"""The SMs of an H100 or H200, assumed where no card can be asked."""

Scaling = Literal["tensor", "row", "block"]
"""What each scale of an FP8 product covers."""

_Tile = tuple[int, int, float]
"""BM, BN, and the rate relative to the best tile's when every SM is busy."""

_GEMM_TILES = (
    (128, 256, 1.0),
    (256, 128, 0.99),
    (128, 208, 0.97),
    (128, 192, 0.97),
    (128, 128, 0.93),
    (64, 128, 0.62),
    (64, 64, 0.42),
)
# Memory bounds these, so their rates follow the bytes of a step rather than its products.
_SKINNY_TILES = ((16, 128, 1.0), (16, 64, 0.9), (32, 128, 1.8), (32, 64, 1.5))
# A promoted sum needs registers for its product too. The largest tile computes that in two halves.
_PROMOTED_TILES = ((256, 128, 1.0), (128, 128, 0.89), (64, 128, 0.62), (64, 64, 0.42))
_SWIGLU_TILES = ((128, 128, 1.0), (128, 64, 0.88), (64, 64, 0.62))
_ITEM_KEYS = 128
"""What it costs to start and to join a work item of a decode, counted in keys."""
_MOST_PAGES = 16
"""The most pages in a tile that get a TMA copy each."""
_WIDE_HEAD_TILE = 64, 32
"""The queries and keys of a tile for heads past 256, which fill the registers and shared memory."""


def cdiv(a: int, b: int) -> int:
    return -(-a // b)


@lru_cache(maxsize=1024)
def _product(
    kernel: str, tiles: tuple[_Tile, ...], m: int, n: int, k: int, dtype: str, sms: int
) -> Recipe:
    """Large tiles run fastest, but may leave SMs idle in the last wave, or in the only one."""

    def waves(tile: _Tile) -> int:
        return cdiv(cdiv(m, tile[0]) * cdiv(n, tile[1]), sms)

    def time(tile: _Tile) -> float:
        rows, columns, rate = tile
        # Rows that straddle cache lines double the requests, which only multicast makes up for.
        # Pairs of CTAs share the larger operand, and need an even number of tiles to do so.
        if k % 64 and (cdiv(m, rows) if columns > rows else cdiv(n, columns)) % 2:
            rate *= 0.7
        return waves(tile) * rows * columns / rate

    rows, columns, _ = best = min(tiles, key=time)
    schedule: dict[str, Setting] = {}
    if waves(best) <= 1:
        # With one item a CTA there is no epilogue to hide, and a cluster is slower to start.
        schedule["pingpong"] = False
        if k <= 2048 or m <= rows:
            schedule["cluster"] = 1
    depth = 128 if rows * columns <= 64 * 64 and k >= 1024 else 64
    return Recipe(kernel, {"T": dtype, "BM": rows, "BN": columns, "BK": depth}, schedule)


def gemm(m: int, n: int, k: int, *, dtype: str = "bf16", sms: int = SMS) -> Recipe:
    return _product("gemm", _SKINNY_TILES if m <= 32 else _GEMM_TILES, m, n, k, dtype, sms)


def swiglu(m: int, n: int, k: int, *, dtype: str = "bf16", sms: int = SMS) -> Recipe:
    return _product("swiglu", _SWIGLU_TILES, m, n, k, dtype, sms)


def gemm_fp8(
    m: int,
    n: int,
    k: int,
    scaling: Scaling,
    *,
    fast: bool = False,
    types: tuple[str, str, str] = ("e4m3", "e4m3", "bf16"),
    sms: int = SMS,
) -> Recipe:
    """The tile of a 16-bit product with as many bytes. `types` are those of a, b and the result."""
    tiles: tuple[_Tile, ...] = _SKINNY_TILES if m <= 32 else _GEMM_TILES
    if scaling == "block" or not fast:
        tiles = _SKINNY_TILES if m <= 32 else _PROMOTED_TILES
    wide = _product("gemm", tiles, m, n, cdiv(k, 2), "bf16", sms)
    parameters: dict[str, Setting] = dict(zip(("A", "B", "Out"), types, strict=True))
    parameters |= {name: wide.parameters[name] for name in ("BM", "BN")}
    if scaling == "block":
        # Its loop waits on arithmetic rather than on loads, and pairs would wait for each other.
        alone: dict[str, Setting] = {} if k % 128 else {"cluster": 1}
        return Recipe("gemm_fp8_block", parameters, {**wide.schedule, **alone})
    # The promotion's additions are too few to pay for pingpong's barriers.
    schedule = wide.schedule if fast else {**wide.schedule, "pingpong": False}
    parameters |= {"rowwise": scaling == "row", "fast": fast}
    return Recipe("gemm_fp8", parameters, schedule)


def gemm_mx(a: str, b: str, scale: str, *, out: str = "bf16") -> Recipe:
    return Recipe("gemm_mx", {"A": a, "B": b, "Scale": scale, "Out": out})


def quantize(
    block: Sequence[int] | None, dtype: str = "bf16", element: str = "e4m3", scale: str = "f32"
) -> Recipe:
    if block is None:
        return Recipe("quantize_rows", {"T": dtype, "Q": element})
    rows, columns = block
    return Recipe("quantize", {"T": dtype, "Q": element, "Scale": scale, "GM": rows, "GK": columns})


def quantize_nvfp4(*, dtype: str = "bf16") -> Recipe:
    return Recipe("quantize_nvfp4", {"T": dtype})


def gemm_nvfp4(*, out: str = "bf16") -> Recipe:
    return Recipe("gemm_nvfp4", {"Out": out})


def attention(
    dim: int, queries: int, keys: int, *, causal: bool, dtype: str = "bf16", blackwell: bool = False
) -> Recipe:
    """Wide tiles run fastest, but waste more at the diagonal and the tail of a short sequence."""
    schedule: dict[str, Setting] = {}
    if dim > 256:
        rows, columns = _WIDE_HEAD_TILE
    elif blackwell:
        # Two tiles of queries where TMEM holds them. These sizes have not been timed.
        rows, columns = (256 if queries > 128 else 128, 128) if dim <= 128 else (128, 64)
    elif dim <= 64 and 128 < queries <= (4096 if causal else 2048):
        rows, columns, schedule = 256, 64, {"consumers": 4}
    elif dim <= 64:
        rows, columns = (192 if queries > 128 else 128), 128
    elif dim <= 128:
        rows, columns = 128, 128 if keys < 8192 else 192
    else:
        rows, columns = 128, 64 if causal else 80
        if not causal and min(queries, keys) >= 4096 and dim % 64 == 0:
            schedule["cluster"] = 2
    return Recipe(
        "attention",
        {"T": dtype, "Out": dtype, "D": dim, "causal": causal, "BM": rows, "BN": columns},
        schedule,
    )


def attention_fp8(
    dim: int,
    keys: int,
    *,
    causal: bool,
    fast: bool,
    dtype: str = "e4m3",
    out: str = "bf16",
    blackwell: bool = False,
) -> Recipe:
    """Only a sum that isn't promoted leaves registers for wider tiles."""
    rows, columns = 128, 128
    if fast and dim <= 128 and keys >= 8192:
        columns = 192
    if blackwell:
        rows, columns = 256 if dim <= 128 else 128, 128
    # With narrow heads the threads are busier than the tensor cores, which then sum the weights.
    sum_by_dot = fast and dim <= 128 and not blackwell
    return Recipe(
        "attention_fp8",
        {
            "T": dtype,
            "Out": out,
            "D": dim,
            "causal": causal,
            "fast": fast,
            "sum_by_dot": sum_by_dot,
            "BM": rows,
            "BN": columns,
        },
        {"pingpong": False} if sum_by_dot else {},
    )


def with_lse(plain: Recipe) -> Recipe:
    """The tiles and the schedule of a recipe from `attention`, for attention_lse.tile."""
    return Recipe("attention_lse", plain.parameters, plain.schedule)


def with_rope(plain: Recipe, *, interleaved: bool) -> Recipe:
    """Likewise for attention_rope.tile."""
    shared = {name: value for name, value in plain.parameters.items() if name != "Out"}
    return Recipe("attention_rope", shared | {"interleaved": interleaved}, plain.schedule)


def attention_backward(
    dim: int, *, causal: bool, deterministic: bool = False, dtype: str = "bf16"
) -> Recipe:
    """Registers hold two sums for each key of a tile."""
    columns = 128 if dim <= 128 else 64
    modes = {"causal": causal, "deterministic": deterministic}
    return Recipe("attention_backward", {"T": dtype, "D": dim, **modes, "BN": columns})


def packed_attention(dim: int, *, causal: bool, dtype: str = "bf16") -> Recipe:
    rows, columns = _WIDE_HEAD_TILE if dim > 256 else (128, 128 if dim <= 128 else 64)
    sizes = {"D": dim, "BM": rows, "BN": columns}
    return Recipe("attention_varlen", {"T": dtype, "causal": causal, **sizes})


def paged_attention(
    dim: int,
    group: int,
    page: int,
    *,
    dtype: str = "bf16",
    cache: str = "bf16",
    invariant: bool = False,
    blackwell: bool = False,
) -> Recipe:
    """`group` heads share each key head. A few of them leave registers for 32 KB of keys."""
    row_bytes = dim * (2 if cache == dtype else 1)
    keys = 64 if blackwell or group > 16 else min(max(32768 // row_bytes // 64, 1), 4) * 64
    # A tile holds whole pages, unless one is too large for it.
    if dim > 256:
        keys = _WIDE_HEAD_TILE[1]
        keys = keys // page * page or keys
    elif 2 * page <= 3 * keys:
        keys = page * min(cdiv(keys, page), max(_MOST_PAGES, cdiv(64, page)))
    sizes = {"D": dim, "G": group, "PAGE": page, "BN": keys, "BP": 64 if invariant else 16}
    return Recipe("attention_decode", {"T": dtype, "Cache": cache, **sizes})


def paged_chunk(
    slots: int, page: int, rows: int, *, invariant: bool, step: int | None = None, sms: int = SMS
) -> int:
    """`decode_chunk` for a table of pages. `step` is the recipe's `BN`, or else the kernel's."""
    step = step or cdiv(64, page) * page
    return decode_chunk(slots * page, step, rows, invariant=invariant, sms=sms)


def latent_prefill(dim: int, value_dim: int, *, causal: bool, dtype: str = "bf16") -> Recipe:
    rows, columns = 128, 128 if dim + value_dim <= 320 else 64
    if max(dim, value_dim) > 256:
        rows, columns = _WIDE_HEAD_TILE
    sizes = {"D": dim, "Dv": value_dim, "BM": rows, "BN": columns}
    return Recipe("latent_prefill", {"T": dtype, "causal": causal, **sizes})


def latent_decode(heads: int, dim: int, rope_dim: int, *, dtype: str = "bf16") -> Recipe:
    """Each tile of heads reads the whole cache, so the fewer tiles the better."""
    rows = 16 if heads <= 16 or dim > 768 else 32 if heads <= 32 else 64
    sizes = {"D": dim, "R": rope_dim, "BH": rows, "BN": 64 if dim + rope_dim <= 576 else 32}
    return Recipe("latent_decode", {"T": dtype, **sizes})


def latent_sparse(
    heads: int, dim: int, rope_dim: int, *, dtype: str = "bf16", blackwell: bool = False
) -> Recipe:
    """Each tile of heads gathers all of a token's keys, so it has the tiles of `latent_decode`."""
    parameters = dict(latent_decode(heads, dim, rope_dim, dtype=dtype).parameters)
    if blackwell:  # More keys would leave no shared memory to load their indices ahead.
        parameters["BN"] = 32
    return Recipe("latent_sparse", parameters)


def latent_chunk(batch: int, heads: int, keys: int, *, invariant: bool, sms: int = SMS) -> int:
    """`decode_chunk` for the tiles of `latent_decode`."""
    return decode_chunk(keys, 64, batch * cdiv(heads, 64), invariant=invariant, sms=sms)


@lru_cache(maxsize=1024)
def decode_chunk(keys: int, step: int, rows: int, *, invariant: bool, sms: int = SMS) -> int:
    """The keys of a work item, in whole steps, such that `rows` sequences fill whole waves."""

    def whole(wanted: int) -> int:
        return cdiv(wanted, step) * step

    def time(chunk: int) -> int:
        return cdiv(rows * cdiv(keys, chunk), sms) * (chunk + _ITEM_KEYS)

    if invariant:
        return whole(1024)
    return min((whole(max(256, cdiv(keys, parts))) for parts in range(1, sms + 1)), key=time)


def rope(dim: int, *, interleaved: bool, dtype: str = "bf16") -> Recipe:
    """One warpgroup has runs long enough to load each half of a head in whole vectors."""
    schedule: dict[str, Setting] = {"consumers": 1} if dim <= 128 else {}
    return Recipe("rope", {"T": dtype, "D": dim, "interleaved": interleaved}, schedule)


def gemm_grouped(m: int, groups: int, *, dtype: str = "bf16") -> Recipe:
    """A group leaves half a tile of rows empty on average, so small groups get short tiles."""
    return Recipe("gemm_grouped", {"T": dtype, "Out": dtype, "BM": 64 if m <= 32 * groups else 128})


def gemm_grouped_fp8(
    m: int,
    groups: int,
    *,
    fast: bool = False,
    types: tuple[str, str, str] = ("e4m3", "e4m3", "bf16"),
) -> Recipe:
    """`types` are those of a, b and the result."""
    parameters: dict[str, Setting] = dict(zip(("A", "B", "Out"), types, strict=True))
    rows = gemm_grouped(m, groups).parameters["BM"]
    if not fast and m >= 1024 * groups:
        rows = _PROMOTED_TILES[0][0]
    # As in `gemm_fp8`.
    schedule: dict[str, Setting] = {} if fast else {"pingpong": False}
    return Recipe("gemm_grouped_fp8", parameters | {"fast": fast, "BM": rows}, schedule)


def logprobs(*, dtype: str = "bf16") -> Recipe:
    return Recipe("logprobs", {"T": dtype})


def delta_rule(
    key_dim: int, value_dim: int, states: int, *, dtype: str = "bf16", sms: int = SMS
) -> Recipe:
    """One CTA walks a state, unless there are SMs enough for one CTA for each half."""
    columns = 64 if value_dim <= 64 or key_dim > 128 or states * cdiv(value_dim, 64) <= sms else 128
    return Recipe("delta_rule_prefill", {"T": dtype, "Dk": key_dim, "Dv": value_dim, "BV": columns})


def delta_rule_step(key_dim: int, value_dim: int, *, dtype: str = "bf16") -> Recipe:
    """Its sums run across all warps, so the fewer warps the better."""
    schedule: dict[str, Setting] = {"consumers": 1} if key_dim <= 128 else {}
    return Recipe("delta_rule_decode", {"T": dtype, "Dk": key_dim, "Dv": value_dim}, schedule)
