"""The problems, the work that each counts, and its bar. Needs neither torch nor a GPU."""

from dataclasses import dataclass

from bench.case import Bar, Case
from raddle.ops import Recipe

DIM = 128
"""The width of a head, where a case doesn't say."""
LATENT_DIM, ROPE_DIM = 512, 64
COPY_BYTES, CUBE_SIDE = 2 << 30, 8192
"""The sizes of the two yardsticks: an elementwise copy, and cuBLAS."""


def _mask(causal: bool) -> str:
    return "causal" if causal else "full"


def _pairing(interleaved: bool) -> str:
    return "interleaved" if interleaved else "halves"


class ModelCase(Case):
    @property
    def name(self) -> str:
        return f"models/{super().name}"

    @property
    def peer_work(self) -> float:
        yardsticks = {"copy": 2.0 * COPY_BYTES, "cublas": 2.0 * CUBE_SIDE**3}
        return yardsticks.get(self.baseline, self.work)


@dataclass(frozen=True, kw_only=True)
class Prefill(ModelCase):
    """Self-attention within each of `batch` sequences."""

    batch: int = 4
    length: int = 4096
    heads: int = 16
    causal: bool

    @property
    def labels(self) -> list[str]:
        return [f"s{self.length}", _mask(self.causal)]

    def products(self, lengths: list[int]) -> float:
        """The operations for each channel of the queries, and for each of the values."""
        return (1.0 if self.causal else 2.0) * self.heads * sum(each**2 for each in lengths)

    @property
    def work(self) -> float:
        return 2 * DIM * self.products([self.length] * self.batch)


@dataclass(frozen=True, kw_only=True)
class Packed(Prefill):
    """The peer is Raddle's own kernel on as many tokens, in sequences of one length."""

    varied: bool = False

    group = "packed"
    baseline = "dense"
    bar = Bar(0.90, 1.0)

    @property
    def labels(self) -> list[str]:
        return super().labels + ["varied"] * self.varied

    @property
    def lengths(self) -> list[int]:
        """If `varied`, they differ from `length` by up to a half, in pairs that cancel."""
        pairs = range(1, self.batch // 2 + 1) if self.varied else range(0)
        gaps = [(self.length // 2 - 1) * pair // len(pairs) for pair in pairs]
        lengths = [self.length + sign * gap for gap in gaps for sign in (1, -1)]
        return lengths + [self.length] * (self.batch - len(lengths))

    @property
    def work(self) -> float:
        return 2 * DIM * self.products(self.lengths)

    @property
    def peer_work(self) -> float:
        return super().work

    def recipe(self) -> Recipe:
        return Recipe("attention_varlen", {"D": DIM, "causal": self.causal})


@dataclass(frozen=True, kw_only=True)
class LatentPrefill(Prefill):
    group = "latent_prefill"
    baseline = "cudnn"
    bar = Bar(0.95, 1.1)

    @property
    def work(self) -> float:
        return (2 * DIM + ROPE_DIM) * self.products([self.length] * self.batch)

    def recipe(self) -> Recipe:
        return Recipe("latent_prefill", {"D": DIM + ROPE_DIM, "Dv": DIM, "causal": self.causal})


@dataclass(frozen=True, kw_only=True)
class RopeAttention(Prefill):
    """The peer is Raddle's own kernel on queries that were rotated beforehand."""

    interleaved: bool

    group = "rope_attention"
    baseline = "dense"
    bar = Bar(0.97)

    @property
    def labels(self) -> list[str]:
        return [*super().labels, _pairing(self.interleaved)]

    def recipe(self) -> Recipe:
        modes = {"causal": self.causal, "interleaved": self.interleaved}
        return Recipe("attention_rope", {"D": DIM, **modes})


@dataclass(frozen=True, kw_only=True)
class Decode(ModelCase):
    """Counted in the cache's bytes. The peer reads an unpaged cache of bf16."""

    batch: int
    length: int
    page: int
    cache: str = "bf16"
    invariant: bool = False
    heads: int = 32
    key_heads: int = 8

    group = "decode"
    baseline = "cudnn"
    bar = Bar(0.90, 1.0)
    unit = "GB/s"

    @property
    def labels(self) -> list[str]:
        sizes = [f"b{self.batch}", f"s{self.length}", f"page{self.page}"]
        return [self.cache, *sizes] + ["invariant"] * self.invariant

    @property
    def work(self) -> float:
        return self.peer_work / (1 if self.cache == "bf16" else 2)

    @property
    def peer_work(self) -> float:
        return 4.0 * self.batch * self.length * self.key_heads * DIM

    def recipe(self) -> Recipe:
        sizes = {"D": DIM, "G": self.heads // self.key_heads, "PAGE": self.page}
        recipe = Recipe("attention_decode", {"Cache": self.cache, **sizes})
        return recipe.invariant() if self.invariant else recipe


@dataclass(frozen=True, kw_only=True)
class LatentDecode(ModelCase):
    """Few heads are bound by memory, and many by the tensor cores."""

    heads: int
    batch: int = 128
    length: int = 4096

    group = "latent_decode"

    @property
    def labels(self) -> list[str]:
        return [f"h{self.heads}"]

    @property
    def baseline(self) -> str:
        return "copy" if self.heads <= 32 else "cublas"

    @property
    def bar(self) -> Bar:
        return Bar(0.75, 0.90) if self.baseline == "copy" else Bar(0.63, 0.83)

    @property
    def unit(self) -> str:
        return "GB/s" if self.baseline == "copy" else "TFLOP/s"

    @property
    def work(self) -> float:
        if self.baseline == "copy":
            return 2.0 * self.batch * self.length * (LATENT_DIM + ROPE_DIM)
        return 2.0 * self.batch * self.length * self.heads * (2 * LATENT_DIM + ROPE_DIM)

    def recipe(self) -> Recipe:
        return Recipe("latent_decode", {"D": LATENT_DIM, "R": ROPE_DIM})


@dataclass(frozen=True, kw_only=True)
class LatentSparse(ModelCase):
    """Each token attends to `picked` random rows of a cache of `length`."""

    heads: int = 128
    tokens: int = 4096
    length: int = 8192
    picked: int = 2048

    group = "latent_sparse"
    baseline = "cublas"
    bar = Bar(0.65)

    @property
    def labels(self) -> list[str]:
        return [f"h{self.heads}", f"k{self.picked}"]

    @property
    def work(self) -> float:
        return 2.0 * self.tokens * self.picked * self.heads * (2 * LATENT_DIM + ROPE_DIM)

    def recipe(self) -> Recipe:
        return Recipe("latent_sparse", {"D": LATENT_DIM, "R": ROPE_DIM})


@dataclass(frozen=True, kw_only=True)
class Rope(ModelCase):
    """The tables of angles aren't counted."""

    interleaved: bool
    batch: int = 4
    length: int = 4096
    heads: int = 32

    group = "rope"
    baseline = "copy"
    bar = Bar(0.85)
    unit = "GB/s"

    @property
    def labels(self) -> list[str]:
        return [_pairing(self.interleaved)]

    @property
    def work(self) -> float:
        return 4.0 * self.batch * self.length * self.heads * DIM

    def recipe(self) -> Recipe:
        return Recipe("rope", {"D": DIM, "interleaved": self.interleaved})


@dataclass(frozen=True, kw_only=True)
class Grouped(ModelCase):
    """`m` rows, split unevenly among the experts. FP8 sums are promoted."""

    dtype: str
    experts: int
    n: int
    k: int
    m: int = 16384

    group = "grouped"
    baseline = "torch"
    bar = Bar(0.95, 1.1)

    @property
    def labels(self) -> list[str]:
        return [self.dtype, f"{self.experts}x{self.n}x{self.k}"]

    @property
    def work(self) -> float:
        return 2.0 * self.m * self.n * self.k

    def recipe(self) -> Recipe:
        return Recipe("gemm_grouped" if self.dtype == "bf16" else "gemm_grouped_fp8")


@dataclass(frozen=True, kw_only=True)
class Logprobs(ModelCase):
    tokens: int = 8192
    width: int = 4096
    vocabulary: int = 128256

    group = "logprobs"
    baseline = "compile"
    bar = Bar(1.0, 1.1, memory=1 / 20)

    @property
    def labels(self) -> list[str]:
        return [f"{self.tokens}x{self.width}x{self.vocabulary}"]

    @property
    def work(self) -> float:
        return 2.0 * self.tokens * self.width * self.vocabulary

    def recipe(self) -> Recipe:
        return Recipe("logprobs")


@dataclass(frozen=True, kw_only=True)
class DeltaRule(ModelCase):
    """Counted in the bytes of its operands, its result and its state. A length of 1 is decode."""

    batch: int
    length: int
    heads: int = 32

    group = "delta_rule"
    baseline = "fla"
    bar = Bar(1.0, 2.0)
    unit = "GB/s"

    @property
    def labels(self) -> list[str]:
        return ["decode" if self.length == 1 else f"prefill/s{self.length}", f"b{self.batch}"]

    @property
    def work(self) -> float:
        return self.batch * self.heads * DIM * (12.0 * self.length + 8 * DIM)

    def recipe(self) -> Recipe:
        kernel = "delta_rule_decode" if self.length == 1 else "delta_rule_prefill"
        return Recipe(kernel, {"Dk": DIM, "Dv": DIM})


_BOTH = False, True
_CACHES = (16, 8192), (1, 131072)

MODEL_CASES: tuple[ModelCase, ...] = (
    *(Packed(causal=causal, varied=varied) for varied in _BOTH for causal in _BOTH),
    *(
        Decode(batch=batch, length=length, page=page, cache=cache)
        for cache in ("bf16", "e4m3")
        for batch, length in _CACHES
        for page in (16, 64)
    ),
    *(Decode(batch=batch, length=length, page=64, invariant=True) for batch, length in _CACHES),
    LatentDecode(heads=128),
    LatentDecode(heads=16),
    LatentSparse(),
    LatentPrefill(causal=True),
    *(Rope(interleaved=interleaved) for interleaved in _BOTH),
    *(RopeAttention(causal=True, interleaved=interleaved) for interleaved in _BOTH),
    *(
        Grouped(dtype=dtype, experts=experts, n=n, k=k)
        for dtype in ("bf16", "e4m3")
        for experts, n, k in ((8, 14336, 4096), (64, 2048, 7168))
    ),
    # Last, as their peers compile for seconds, and the very last for minutes.
    Logprobs(),
    DeltaRule(batch=128, length=1),
    DeltaRule(batch=4, length=4096),
)
