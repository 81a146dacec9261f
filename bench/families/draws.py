"""How each kind of case is drawn. A draw gives None where its sizes leave the family's range."""

from collections.abc import Callable
from dataclasses import asdict
from random import Random

from bench.families import sizes
from bench.families.cases import Attention, Drawn, Gemm, RmsNorm, TrainedAttention, UnalignedGemm
from bench.families.new.cases import AddNorm, Gated, Moments, Nearest, ReluAttention

Draw = Callable[[Random], Drawn | None]

_SHARDS = 1, 2, 4, 8
_MODEL_WIDTHS = sorted({model.width for model in sizes.LANGUAGE_MODELS})
_WIDTHS = *sizes.SMALL_WIDTHS, *_MODEL_WIDTHS


def _between(rng: Random, least: int, most: int, step: int = 1) -> int:
    """A multiple of `step` whose logarithm is uniform."""
    return round(least * float((most / least) ** rng.random()) / step) * step


def _projection(rng: Random) -> tuple[int, int]:
    return rng.choice(rng.choice(sizes.LANGUAGE_MODELS).projections(rng.choice(_SHARDS)))


def _served(rng: Random, n: int, k: int) -> Gemm | None:
    in_range = 256 <= n <= 152064 and 512 <= k <= 30000
    return Gemm(_between(rng, 1, 4096), n, k) if in_range else None


def served_projection(rng: Random) -> Gemm | None:
    return _served(rng, *_projection(rng))


def served_router(rng: Random) -> Gemm | None:
    return _served(rng, *rng.choice(sizes.ROUTERS))


def served_head(rng: Random) -> Gemm | None:
    model = rng.choice(sizes.LANGUAGE_MODELS)
    # Servers pad the vocabulary, so that each shard's rows stay aligned.
    return _served(rng, -(-model.vocabulary // rng.choice(_SHARDS) // 8) * 8, model.width)


def _products(rng: Random, outputs: int, inputs: int) -> list[Gemm]:
    """A linear layer's result, its input's gradient and its weight's gradient."""
    tokens = _between(rng, 4096, 65536, step=256)
    return [
        Gemm(tokens, outputs, inputs, "nt"),
        Gemm(tokens, inputs, outputs, "nn"),
        Gemm(outputs, inputs, tokens, "tn"),
    ]


def _small_layer(rng: Random) -> tuple[int, int]:
    width = rng.choice(sizes.SMALL_WIDTHS)
    return rng.choice([(width, width), (3 * width, width), (4 * width, width), (width, 4 * width)])


def trained_projection(rng: Random) -> Gemm | None:
    weight = _projection(rng)
    return rng.choice(_products(rng, *weight)) if min(weight) >= 320 else None


def trained_small_layer(rng: Random) -> Gemm:
    return rng.choice(_products(rng, *_small_layer(rng))[:2])


def small_weight_gradient(rng: Random) -> Gemm:
    return _products(rng, *_small_layer(rng))[2]


def trained_adapter(rng: Random) -> Gemm:
    rank, width = rng.choice((8, 16, 32, 64)), rng.choice(_WIDTHS)
    return rng.choice(_products(rng, *rng.choice([(rank, width), (width, rank)])))


def unaligned(rng: Random) -> Gemm:
    extents = [_between(rng, 1024, 8192, step=128) for _ in range(3)]
    extents[rng.randrange(3)] -= rng.choice((1, 2, 4))
    m, n, k = extents
    return UnalignedGemm(m, n, k)


def _unmasked(batch: int, layer: sizes.Layer, keys: int) -> Attention:
    return Attention(batch, layer.tokens, keys, layer.heads, layer.heads, layer.dim)


def encoder(rng: Random) -> Attention:
    layer = rng.choice(sizes.ENCODERS)
    return _unmasked(_between(rng, 1, 65536 // layer.tokens), layer, layer.tokens)


def diffusion(rng: Random) -> Attention:
    layer = rng.choice(sizes.DIFFUSION)
    return _unmasked(_between(rng, 1, 16), layer, layer.tokens)


def cross_attention(rng: Random) -> Attention:
    layer = rng.choice([each for each in sizes.DIFFUSION if each.text])
    return _unmasked(_between(rng, 1, 16), layer, layer.text)


def _decoder(rng: Random, batch: int, queries: int, keys: int, causal: bool) -> Attention | None:
    model, shards = rng.choice(sizes.LANGUAGE_MODELS), rng.choice((1, *_SHARDS))
    if model.key_heads % shards or model.heads > 8 * model.key_heads:
        return None
    heads = model.heads // shards, model.key_heads // shards
    return Attention(batch, queries, keys, *heads, model.dim, causal)


def prompt(rng: Random) -> Attention | None:
    length = _between(rng, 200, 8192)
    return _decoder(rng, 1, length, length, causal=True)


def chunk(rng: Random) -> Attention | None:
    queries, keys = _between(rng, 64, 2048), _between(rng, 4096, 32768, step=16)
    return _decoder(rng, _between(rng, 1, 4), queries, keys, causal=True)


def decode(rng: Random) -> Attention | None:
    queries, keys = rng.choice((1, rng.randint(2, 8))), _between(rng, 1024, 32768)
    return _decoder(rng, _between(rng, 1, 64), queries, keys, causal=False)


def trained(forward: Callable[[Random], Attention | None]) -> Draw:
    def draw(rng: Random) -> TrainedAttention | None:
        case = forward(rng)
        return TrainedAttention(**asdict(case)) if case else None

    return draw


def model_norm(rng: Random) -> RmsNorm:
    return RmsNorm(_between(rng, 16, 262144), rng.choice(_WIDTHS))


def any_norm(rng: Random) -> RmsNorm:
    return RmsNorm(_between(rng, 16, 262144), _between(rng, 128, 65536, step=128))


def nearest(rng: Random) -> Nearest:
    points, centroids = _between(rng, 16384, 1 << 20), _between(rng, 256, 16384, step=8)
    return Nearest(points, centroids, rng.choice((64, 96, 128, 256)), down=rng.random() < 0.5)


def add_norm(rng: Random) -> AddNorm:
    widths = [width for width in _WIDTHS if width <= 8192]
    return AddNorm(_between(rng, 256, 65536), rng.choice(widths))


def gated(rng: Random) -> Gated:
    n, k = (rng.choice((128, 256, *sizes.SMALL_WIDTHS, 2048)) for _ in range(2))
    return Gated(_between(rng, 4, 64), _between(rng, 128, 4096), n, k)


def relu_attention(rng: Random) -> ReluAttention:
    heads, length = _between(rng, 8, 256, step=4), _between(rng, 256, 8192)
    return ReluAttention(heads, length, rng.choice((64, 96, 128)))


def moments(rng: Random) -> Moments:
    channels = rng.choice((128, 256, *sizes.SMALL_WIDTHS))
    return Moments(_between(rng, 8, 256), _between(rng, 14, 128) ** 2, channels)
