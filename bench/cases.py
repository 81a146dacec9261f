"""The problems that are timed, and the work that each counts. Needs neither torch nor a GPU."""

from dataclasses import dataclass
from typing import Literal, get_args

from bench.case import Bar, Case
from bench.cliffs.cases import CLIFF_CASES
from bench.families import cases as families
from bench.gradients import cases as gradients
from bench.inference.cases import INFERENCE_CASES
from bench.models import cases as models
from raddle.ops import Recipe

TOKENS = 16384
HIDDEN = 2048

Scaling = Literal["tensor", "row", "block"]
"""What each scale of an FP8 product covers."""

UNITS = {"TFLOP/s": 1e12, "GB/s": 1e9}

MX_FORMATS = {
    "mxfp8": ("e4m3", "e8m0", 32),
    "mxfp4": ("e2m1", "e8m0", 32),
    "nvfp4": ("e2m1", "e4m3", 16),
}
"""The type of the elements and of the scales, and how many elements share a scale."""

TORCH_TYPES = {
    "f32": "float32",
    "e4m3": "float8_e4m3fn",
    "e2m1": "float4_e2m1fn_x2",
    "e8m0": "float8_e8m0fnu",
}
E2M1_VALUES = [sign * size for sign in (1, -1) for size in (0, 0.5, 1, 1.5, 2, 3, 4, 6)]


@dataclass(frozen=True)
class Product(Case):
    """a[m, k] · b[n, k]ᵀ into bf16."""

    m: int
    n: int
    k: int

    @property
    def labels(self) -> list[str]:
        return [f"{self.m}x{self.n}x{self.k}"]

    @property
    def work(self) -> float:
        return 2.0 * self.m * self.n * self.k


class Gemm(Product):
    group = "gemm"
    baseline = "cublas"

    def recipe(self) -> Recipe:
        return Recipe("gemm")


class SkinnyGemm(Gemm):
    """Bound by memory, so counted in bytes."""

    unit = "GB/s"

    @property
    def work(self) -> float:
        return 2.0 * (self.m * self.k + self.n * self.k + self.m * self.n)


@dataclass(frozen=True)
class UnalignedGemm(Gemm):
    """Some rows are no multiple of 16 bytes. The peer multiplies aligned squares of `side`."""

    side: int = 4096

    group = "unaligned"
    bar = Bar(0.65)

    @property
    def peer_work(self) -> float:
        return 2.0 * self.side**3


class SwiGlu(Product):
    group = "swiglu"
    baseline = "compile"

    @property
    def work(self) -> float:
        return 2 * super().work

    def recipe(self) -> Recipe:
        return Recipe("swiglu")


@dataclass(frozen=True)
class Attention(Case):
    """Forward self-attention over `TOKENS` tokens of width `HIDDEN`."""

    dim: int
    length: int
    causal: bool
    window: int = 0
    """With `causal`: the keys that each query sees, itself included."""
    softcap: float = 0.0

    @property
    def group(self) -> str:
        return "window" if self.window else "softcap" if self.softcap else "attention"

    @property
    def baseline(self) -> str:
        return "cudnn" if self.group == "attention" else "flex"

    @property
    def labels(self) -> list[str]:
        return [f"d{self.dim}", f"s{self.length}", "causal" if self.causal else "full"]

    @property
    def work(self) -> float:
        if self.window:
            return 4.0 * TOKENS * HIDDEN * (self.window - self.window**2 / (2 * self.length))
        return 4.0 * TOKENS * HIDDEN * self.length / (2 if self.causal else 1)

    def recipe(self) -> Recipe:
        kernel = "attention" if self.group == "attention" else f"attention_{self.group}"
        return Recipe(kernel, {"D": self.dim, "causal": self.causal})


@dataclass(frozen=True)
class GemmFp8(Product):
    """On e4m3 that was quantized beforehand."""

    scaling: Scaling
    fast: bool = False

    baseline = "cublas"

    @property
    def group(self) -> str:
        return f"gemm_fp8_{self.scaling}{'_fast' if self.fast else ''}"

    def recipe(self) -> Recipe:
        if self.scaling == "block":
            return Recipe("gemm_fp8_block")
        return Recipe("gemm_fp8", {"rowwise": self.scaling == "row", "fast": self.fast})


@dataclass(frozen=True)
class GemmMx(Product):
    scaling: str
    """One of `MX_FORMATS`."""

    baseline = "cublas_bf16"

    @property
    def group(self) -> str:
        return f"gemm_{self.scaling}"

    def recipe(self) -> Recipe:
        element, scale, _ = MX_FORMATS[self.scaling]
        return Recipe("gemm_mx", {"A": element, "Scale": scale})


@dataclass(frozen=True)
class Quantize(Case):
    """bf16 [m, k] to e4m3, with an f32 scale for each block, or else for each row."""

    m: int
    k: int
    block: tuple[int, int] | None

    group = "quantize"
    baseline = "compile"
    unit = "GB/s"

    @property
    def labels(self) -> list[str]:
        return [f"{self.m}x{self.k}", "x".join(map(str, self.block or ["row"]))]

    @property
    def work(self) -> float:
        return 3.0 * self.m * self.k

    def recipe(self) -> Recipe:
        if self.block is None:
            return Recipe("quantize_rows")
        return Recipe("quantize", {"GM": self.block[0], "GK": self.block[1]})


@dataclass(frozen=True)
class AttentionFp8(Attention):
    """On e4m3 with a scale for each head, quantized beforehand. Its peers run in bf16."""

    fast: bool = False

    @property
    def group(self) -> str:
        return "attention_fp8_fast" if self.fast else "attention_fp8"

    @property
    def baseline(self) -> str:
        return "cudnn"

    def recipe(self) -> Recipe:
        return Recipe("attention_fp8", {"D": self.dim, "causal": self.causal, "fast": self.fast})


GRADIENT_CASES: tuple[gradients.Backward, ...] = (
    *(
        gradients.Attention(Attention(dim, length, causal))
        for dim in (64, 128)
        for length in (4096, 16384)
        for causal in (False, True)
    ),
    gradients.SharedKeys(families.Attention(4, 4096, 4096, 16, 4, 128, causal=True)),
    gradients.Deterministic(Attention(128, 4096, causal=True)),
    gradients.DeltaRule(models.DeltaRule(batch=4, length=4096)),
    # Last, as their peers compile for seconds.
    gradients.Matmul(Gemm(8192, 4096, 4096)),
    gradients.Matmul(Gemm(8192, 14336, 4096)),
    gradients.SwiGlu(SwiGlu(8192, 14336, 4096)),
    gradients.SwiGlu(SwiGlu(16384, 8192, 2048)),
    gradients.RmsNorm(families.RmsNorm(16384, 4096)),
    gradients.RmsNorm(families.RmsNorm(32768, 2048)),
    gradients.Logprobs(models.Logprobs()),
    gradients.AttentionVariant(Attention(128, 8192, causal=True, softcap=50.0)),
    gradients.AttentionVariant(Attention(128, 8192, causal=True, window=1024)),
    gradients.Documents(models.Packed(batch=8, length=2048, causal=True, varied=True)),
)

_CASES: tuple[Case, ...] = (
    Gemm(1024, 1024, 1024),
    Gemm(2048, 2048, 2048),
    Gemm(4096, 4096, 4096),
    Gemm(8192, 8192, 8192),
    Gemm(4096, 14336, 4096),
    Gemm(4096, 4096, 14336),
    Gemm(8192, 6144, 4096),
    Gemm(4000, 4104, 4056),
    SkinnyGemm(16, 14336, 4096),
    SkinnyGemm(128, 4096, 14336),
    *(UnalignedGemm(4096, 4096, k) for k in (4095, 4098)),
    *(UnalignedGemm(4096, n, 4096) for n in (4095, 4098)),
    UnalignedGemm(4097, 4097, 4097),
    *CLIFF_CASES,
    *(
        Attention(dim, length, causal)
        for dim in (64, 128, 256)
        for length in (1024, 4096, 16384)
        for causal in (False, True)
    ),
    *(
        GemmFp8(*sizes, scaling, fast)
        for scaling in get_args(Scaling)
        for fast in ([False] if scaling == "block" else [False, True])
        for sizes in ((4096, 4096, 4096), (8192, 8192, 8192), (4096, 14336, 4096))
    ),
    *(GemmMx(4096, 4096, 4096, scaling) for scaling in MX_FORMATS),
    *(
        AttentionFp8(dim, length, causal, fast=fast)
        for fast in (False, True)
        for dim in (128, 256)
        for length in (1024, 4096, 16384)
        for causal in (False, True)
    ),
    # Last, as their peers take seconds to compile.
    *(Quantize(8192, 8192, block) for block in (None, (1, 128), (128, 128))),
    SwiGlu(4096, 14336, 4096),
    Attention(128, 8192, causal=True, softcap=50.0),
    Attention(128, 8192, causal=True, window=1024),
    *INFERENCE_CASES,
    *GRADIENT_CASES,
    *models.MODEL_CASES,
)
CASES = {case.name: case for case in _CASES}

COLD_COMPILES: dict[str, Case] = {
    "compile/gemm": Gemm(4096, 4096, 4096),
    "compile/attention": Attention(128, 4096, causal=True),
}
