"""The kernels, settings and sizes that are timed. Needs neither torch nor a GPU."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

from raddle.ops import Recipe

Sizes = dict[str, int]
Settings = dict[str, object]

_NEW = Path(__file__).parent.parent / "families/new/kernels.tile"
_OWN = Path(__file__).with_name("kernels.tile")
_ROWS = 16, 32, 64, 128, 192, 256
_COLUMNS = tuple(range(16, 257, 16))
_KEYS = _COLUMNS[1:]
_POWERS = tuple(2**power for power in range(15))


@dataclass(frozen=True)
class Workload:
    kernel: str
    fixed: Settings
    tiles: Mapping[str, Sequence[int]]
    draw: Callable[[Random], Sizes]
    shapes: int
    is_held_out: bool = False
    """Whether the fit sees none of it. Of the others, it sees two shapes in three."""
    packs: bool = False
    most_settings: int = 120
    knobs: Sequence[Settings] = ()
    """Those to pick from, in place of the usual ones."""

    @property
    def name(self) -> str:
        return "/".join([self.kernel, *(f"{name}={value}" for name, value in self.fixed.items())])

    @property
    def path(self) -> Path:
        places = Recipe(self.kernel).path, _NEW if self.is_held_out else _OWN
        return next(filter(Path.exists, places))

    def in_its_block(self, knobs: Settings) -> Settings:
        """Tiles such as `BM@2` name the one block that the knobs are for."""
        _, at, block = next(iter(self.tiles)).partition("@")
        return {name + at + block: value for name, value in knobs.items()}

    @property
    def grid(self) -> list[dict[str, int]]:
        values = itertools.product(*self.tiles.values())
        grid = [dict(zip(self.tiles, each, strict=True)) for each in values]
        return [each for each in grid if not _is_padded(each)]

    def settings(self, grid: list[dict[str, int]], sms: int) -> Iterator[tuple[Settings, Settings]]:
        """Each choice of tiles split, and then with knobs at random."""
        rng = Random(self.name)
        multiplies = self.kernel not in _STREAMING
        for turn in range(1 if len(grid) * 2 < self.most_settings else 2, 8):
            for tiles in rng.sample(grid, len(grid)):
                knobs = dict(PLAIN)
                if self.kernel not in _LOOPLESS and (turn == 1 or rng.random() < 0.5):
                    knobs["split"] = sms if multiplies else 4 * sms
                if turn > 1 and multiplies:
                    is_tallest = tiles.get("BM") == 256 and (self.packs or self.knobs)
                    knobs |= rng.choice(self.knobs or _KNOBS) | (_KNOBS[-1] if is_tallest else {})
                elif turn > 1:
                    knobs["consumers"] = rng.choice((1, 2, 4))
                    if self.kernel not in _LOOPLESS and rng.random() < 0.6:
                        knobs |= {"load_ahead": True, "split": rng.choice((1, sms))}
                packed: Settings = dict(tiles)
                if self.packs and turn > 1 and (tiles["BM"] <= 64 or rng.random() < 0.3):
                    pack = min(rng.choice((4, 8)), tiles["BM"] // 2)
                    knobs = {"split": knobs["split"], "pack": pack}
                    packed["BM"] = tiles["BM"] // pack
                yield packed, knobs


def _is_padded(tiles: Mapping[str, int]) -> bool:
    return "BK" in tiles and tiles["BM"] > 64 and tiles["BM"] % 64 != 0 and tiles["BN"] % 64 != 0


PLAIN: Settings = {"split": 1, "pack": 1}
"""Pins that leave the compiler nothing to choose by the sizes."""


_LOOPLESS = "activation", "add_norm"
_ROW_KERNELS = "rmsnorm", "layernorm", "softmax", "cross_entropy", "log_sum_exp", "quantize_rows"
_STREAMING = *_LOOPLESS, *_ROW_KERNELS, "moments", "column_sums"
_KNOBS: tuple[Settings, ...] = (
    {"cluster": 1},
    {"cluster": 2},
    {"cluster": 8},
    {"cluster": 8, "pingpong": False},
    {"cluster": 8, "consumers": 1},
    {"cluster": 1, "pingpong": False},
    {"consumers": 1, "cluster": 1},
    {"consumers": 4},
)


def _size(rng: Random, least: int, most: int, step: int = 1) -> int:
    size = math.exp(rng.uniform(math.log(least), math.log(most)))
    return max(1, round(size / step)) * step


def _product(rng: Random) -> Sizes:
    while True:
        m, n, k = _size(rng, 4, 8192), _size(rng, 256, 32768, 128), _size(rng, 256, 16384, 128)
        if 1e6 < n * k < 1.5e8 and m * n * k < 1.5e11:
            return {"M": m, "N": n, "K": k + 16 * (rng.random() < 0.15)}


def _thin_product(rng: Random) -> Sizes:
    return _product(rng) | {"M": _size(rng, 1, 128)}


def _linear_layer(rng: Random) -> Sizes:
    while True:
        n, k = _size(rng, 1024, 65536, 128), _size(rng, 1024, 16384, 256)
        if 8e6 < n * k < 3e8:
            return {"M": _size(rng, 1, rng.choice((16, 160))), "N": n, "K": k, "Groups": k // 32}


def _tall_product(rng: Random) -> Sizes:
    while True:
        m, n, k = _size(rng, 65, 16384), _size(rng, 256, 32768, 256), _size(rng, 512, 32768, 256)
        if 5e8 < m * n * k < 5e10:
            return {"M": m, "N": n, "K": k}


def _prefill_layer(rng: Random) -> Sizes:
    while (sizes := rng.choice((_tall_product, _large_product))(rng))["N"] * sizes["K"] < 8e6:
        continue
    return sizes | {"Groups": sizes["K"] // 32}


def _deep_product(rng: Random) -> Sizes:
    while True:
        m, n, k = _size(rng, 16, 8192, 16), _size(rng, 256, 8192, 64), _size(rng, 4096, 49152, 256)
        if m * n * k < 5e10:
            return {"M": m, "N": n, "K": k}


def _long_gradient(rng: Random) -> Sizes:
    if rng.random() < 0.3:
        return _large_product(rng)
    m, n = _size(rng, 256, 2048, 64), _size(rng, 256, 2048, 64)
    return {"M": m, "N": n, "K": _size(rng, 8192, 65536, 256)}


def _large_product(rng: Random) -> Sizes:
    while True:
        m, n, k = _size(rng, 256, 65536), _size(rng, 512, 32768, 128), _size(rng, 512, 32768, 256)
        if 5e10 < m * n * k < 2.5e11:
            return {"M": m + -m % 64, "N": n, "K": k}


def _shallow_product(rng: Random) -> Sizes:
    return {
        "M": _size(rng, 512, 32768),
        "N": _size(rng, 256, 2048, 64),
        "K": _size(rng, 128, 2048, 64),
    }


def _attention(rng: Random) -> Sizes:
    while True:
        keys, shared = _size(rng, 128, 32768, 8), rng.choice((1, 2, 4, 8, 12, 16))
        queries = rng.choice((keys, keys, 1, min(keys, _size(rng, 2, 512))))
        batch, heads = _size(rng, 1, 64), shared * rng.choice((1, 1, 4, 8))
        if 1e6 < batch * heads * max(queries, 16) * keys < 4e8 and batch * keys * shared < 1e6:
            return {"B": batch, "Sq": queries, "Sk": keys, "H": heads, "Hkv": shared}


def _self_attention(rng: Random) -> Sizes:
    while (sizes := _attention(rng))["Sq"] != sizes["Sk"]:
        continue
    return sizes


def _long_attention(rng: Random) -> Sizes:
    length = _size(rng, 1024, 8192, 256)
    heads = max(_size(rng, 100_000_000, 300_000_000) // length**2, 1)
    return {"B": 1, "Sq": length, "Sk": length, "H": heads, "Hkv": heads}


def _image_attention(rng: Random) -> Sizes:
    queries, heads = _size(rng, 256, 4096, 64), rng.choice((8, 16))
    keys = rng.choice((queries, _size(rng, 64, 320)))
    batch = _size(rng, 1, max(min(64, 300_000_000 // (heads * queries * keys)), 1))
    return {"B": batch, "Sq": queries, "Sk": keys, "H": heads, "Hkv": heads}


def _matrix(columns: str) -> Callable[[Random], Sizes]:
    def draw(rng: Random) -> Sizes:
        width = _size(rng, 64, 32768, 64)
        # All the sets of a smaller one would stay in L2.
        return {"M": _size(rng, 1_000_000, 300_000_000) // width, columns: width}

    return draw


def _activations(rng: Random) -> Sizes:
    width = _size(rng, 512, 8192, 256)
    return {"M": _size(rng, 8_000_000, 150_000_000) // width, "N": width}


def _logits(rng: Random) -> Sizes:
    width = _size(rng, 16384, 262_144, 64)
    return {"M": _size(rng, 8_000_000, 400_000_000) // width, "V": width}


def _rows(rng: Random) -> Sizes:
    return {"M": _size(rng, 256, 32768)}


def _batched(rng: Random) -> Sizes:
    sizes = {name: _size(rng, 128, 2048, 64) for name in "MNK"}
    return {"B": _size(rng, 1, 32), **sizes}


def _points(rng: Random) -> Sizes:
    return {"M": _size(rng, 1024, 400_000), "N": _size(rng, 256, 8192, 8)}


def _heads(rng: Random) -> Sizes:
    return {"H": _size(rng, 2, 32), "S": _size(rng, 256, 4096, 8)}


def _images(rng: Random) -> Sizes:
    return {"B": _size(rng, 4, 128), "P": _size(rng, 196, 8192), "C": _size(rng, 64, 1280, 64)}


def _latents(rng: Random) -> Sizes:
    return {"B": _size(rng, 1, 64), "H": rng.choice((16, 32, 128)), "S": _size(rng, 512, 8192, 64)}


_COARSE = 16, 32, 64, 96, 128, 160, 192, 256
_GEMM = {"BM": _ROWS, "BN": _COARSE, "BK": (64, 128)}
_THIN = {"BM": _COLUMNS[:4], "BN": (16, 32, 48, *_COARSE[2:]), "BK": (32, 64, 128, 256)}
_DECODED = {"BM": (8, 16, 32, 64, 128), "BN": (64, 128, 192, 256), "BK": (128, 256)}
_TALL_DECODED = {**_DECODED, "BM": (64, 96, 128, 160, 192, 224, 256), "BK": (64, 128)}
_THIN_FORMATS: tuple[Settings, ...] = (
    {"W": "u4"},
    {"W": "u4", "constant": "w,scales,points"},
    {"W": "e2m1", "G": 32, "constant": "w,scales"},
    {"W": "i8"},
)
_FEW_CLUSTERS: tuple[Settings, ...] = {"cluster": 1}, {"cluster": 1, "consumers": 4}, {"cluster": 2}
_WIDE = *_KEYS, 288, 320
_TALL = {"BM": _WIDE, "BN": _WIDE, "BK": (64, 128)}
_LARGE = {"BM": _WIDE[4:], "BN": _WIDE[6:], "BK": (64,)}
_FP8 = {"BM": _ROWS, "BN": (32, 64, 128, 192, 256), "BK": (128, 256)}
_FLASH = {"BM": _ROWS, "BN": (32, 64, 80, 96, 112, 128, 144, 176, 192, 256)}
_TALL_FLASH = {**_FLASH, "BM": _ROWS[2:]}
_LONG_FLASH = {"BM": _ROWS[3:], "BN": _COLUMNS[3:9]}
_PAIRS: tuple[Settings, ...] = {"cluster": 2, "split": 1}, {"cluster": 1, "split": 1}
_SCORES = {"BM": (64, 96, 128, 192, 256), "BN": (32, 64, 96, 128, 192, 256)}
_LATENT = {"BH": _ROWS[:3], "BN": _COARSE[:3]}
_STREAM = {"BM": _POWERS[:8], "BN": _POWERS[6:]}
_WIDE_STREAM = {"BM": _POWERS[:4], "BN": _POWERS[9:]}
_DOWN = {"BM": _POWERS[3:10], "BN": _POWERS[4:10]}
_NORM_BACKWARD: Settings = {"grad.inputs": "x,w", "grad.half": "backward", "BM": 64, "BN": 64}
_BOTH_WAYS = {"BM@2": _POWERS[1:6], "BN@2": _POWERS[8:13]}
_LAYER_BACKWARD = _NORM_BACKWARD | {"grad.inputs": "x,w,bias"}
_LAYER_BOTH_WAYS = {"BM@3": _POWERS[1:6], "BN@3": _POWERS[8:13]}

WORKLOADS = (
    Workload("gemm", {}, _THIN, _thin_product, 30, most_settings=300),
    Workload("gemm", {"T": "bf16"}, _TALL, _tall_product, 60, most_settings=720),
    Workload("gemm", {"BK": 64}, _LARGE, _large_product, 30, most_settings=160),
    Workload("gradient", {"BK": 64}, _LARGE, _long_gradient, 36, most_settings=250),
    Workload("gradient", {}, _TALL, _deep_product, 24, most_settings=420),
    *(
        Workload(
            "decoded", fixed, _DECODED, _linear_layer, 24, most_settings=160, knobs=_FEW_CLUSTERS
        )
        for fixed in _THIN_FORMATS
    ),
    *(
        Workload("decoded", fixed, _TALL_DECODED, _prefill_layer, 24, knobs=_PAIRS)
        for fixed in ({"W": "u4", "G": 128}, {"W": "e2m1", "G": 32}, {"W": "i8", "G": 64})
    ),
    Workload("gemm_bias_gelu", {}, _GEMM, _product, 9),
    Workload("residual_product", {}, _GEMM, _shallow_product, 18),
    Workload("gemm_fp8", {"fast": True}, _FP8, _product, 9, most_settings=80),
    Workload("gemm_fp8", {"fast": False}, _FP8, _product, 9, most_settings=80),
    Workload("attention", {"D": 128, "causal": False}, _FLASH, _attention, 24, packs=True),
    Workload("attention", {"D": 128, "causal": True}, _FLASH, _attention, 18, packs=True),
    Workload("attention", {"D": 64, "causal": False}, _FLASH, _attention, 15, packs=True),
    Workload("attention", {"D": 64, "causal": True}, _FLASH, _self_attention, 15, packs=True),
    Workload("attention", {"D": 256, "causal": True}, _FLASH, _attention, 9, most_settings=40),
    *(
        Workload("attention", {"D": dim}, _TALL_FLASH, _image_attention, 15, most_settings=60)
        for dim in (40, 72)
    ),
    *(
        Workload(
            "attention_backward",
            {"D": dim, "causal": dim == 128},
            {"BM": (32, 64, 80, 96, 128), "BN": (64, 128, 192)},
            _self_attention,
            18,
            most_settings=24,
        )
        for dim in (64, 128)
    ),
    *(
        Workload(name, {"D": 128}, _TALL_FLASH, _self_attention, 9, most_settings=30)
        for name in ("attention_alibi", "attention_softcap")
    ),
    *(
        Workload("attention", {"D": dim}, _LONG_FLASH, _long_attention, 12, knobs=_PAIRS)
        for dim in (64, 128, 256)
    ),
    Workload("latent_decode", {"D": 512, "R": 64}, _LATENT, _latents, 9, most_settings=24),
    Workload("rmsnorm", {}, _STREAM, _matrix("N"), 30, most_settings=160),
    Workload("rmsnorm", _NORM_BACKWARD, _BOTH_WAYS, _activations, 21, most_settings=100),
    Workload("layernorm", {}, _WIDE_STREAM, _activations, 15, most_settings=70),
    Workload("softmax", {}, _WIDE_STREAM, _activations, 15, most_settings=70),
    Workload("cross_entropy", {}, _WIDE_STREAM, _logits, 12, most_settings=70),
    Workload("column_sums", {}, _DOWN, _matrix("N"), 30, most_settings=170),
    Workload("log_sum_exp", {}, _STREAM, _matrix("N"), 18, most_settings=170),
    Workload("activation", {}, _STREAM, _matrix("N"), 12),
    Workload("best_match", {"D": 64}, _SCORES, _points, 9, most_settings=90),
    Workload("best_match", {"D": 192}, _SCORES, _points, 9, most_settings=60),
    Workload("key_mass", {"D": 128}, _SCORES, _points, 9, most_settings=60),
    Workload(
        "layernorm", _LAYER_BACKWARD, _LAYER_BOTH_WAYS, _activations, 9, True, most_settings=70
    ),
    Workload("swiglu", {}, _GEMM, _product, 9, is_held_out=True),
    Workload("gated", {}, _GEMM, _batched, 9, is_held_out=True),
    Workload("nearest", {"D": 64}, _SCORES, _points, 9, is_held_out=True, most_settings=90),
    Workload("nearest", {"D": 128, "down": True}, _SCORES, _points, 9, True, most_settings=90),
    Workload("add_norm", {"N": 1536}, {"BM": _POWERS[:4]}, _rows, 6, is_held_out=True),
    Workload("relu_attention", {"D": 128}, _FLASH, _heads, 9, is_held_out=True, most_settings=80),
    Workload("moments", {}, {"BP": _POWERS[3:10], "BC": _POWERS[4:9]}, _images, 15, True),
    Workload("quantize_rows", {}, {"BM": _POWERS[:7], "BK": _POWERS[7:]}, _matrix("K"), 9, True),
)
