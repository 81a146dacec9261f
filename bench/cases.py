"""The problems that are timed, and the work that each counts. Needs neither torch nor a GPU."""

from dataclasses import dataclass
from typing import cast

from bench.models.cases import MODEL_CASES, ModelCase
from raddle.ops import Recipe, defaults

TOKENS = 16384
HIDDEN = 2048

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
class Gemm:
    """a[m, k] · b[n, k]ᵀ in bf16. A skinny one is bound by memory, so it is counted in bytes."""

    m: int
    n: int
    k: int
    skinny: bool = False

    group = "gemm"
    baseline = "cublas"

    @property
    def name(self) -> str:
        return f"gemm/{self.m}x{self.n}x{self.k}"

    @property
    def unit(self) -> str:
        return "GB/s" if self.skinny else "TFLOP/s"

    @property
    def work(self) -> float:
        if self.skinny:
            return 2.0 * (self.m * self.k + self.n * self.k + self.m * self.n)
        return 2.0 * self.m * self.n * self.k

    def recipe(self, sms: int) -> Recipe:
        return defaults.gemm(self.m, self.n, self.k, sms=sms)


@dataclass(frozen=True)
class SwiGlu:
    m: int
    n: int
    k: int

    group = "swiglu"
    baseline = "compile"
    unit = "TFLOP/s"

    @property
    def name(self) -> str:
        return f"swiglu/{self.m}x{self.n}x{self.k}"

    @property
    def work(self) -> float:
        return 4.0 * self.m * self.n * self.k

    def recipe(self, sms: int) -> Recipe:
        return defaults.swiglu(self.m, self.n, self.k, sms=sms)


@dataclass(frozen=True)
class Attention:
    """Forward self-attention over `TOKENS` tokens of width `HIDDEN`."""

    dim: int
    length: int
    causal: bool
    window: int = 0
    """With `causal`: the keys that each query sees, itself included."""
    softcap: float = 0.0

    unit = "TFLOP/s"

    @property
    def group(self) -> str:
        return "window" if self.window else "softcap" if self.softcap else "attention"

    @property
    def baseline(self) -> str:
        return "cudnn" if self.group == "attention" else "flex"

    @property
    def name(self) -> str:
        return f"{self.group}/d{self.dim}/s{self.length}/{'causal' if self.causal else 'full'}"

    @property
    def work(self) -> float:
        if self.window:
            return 4.0 * TOKENS * HIDDEN * (self.window - self.window**2 / (2 * self.length))
        return 4.0 * TOKENS * HIDDEN * self.length / (2 if self.causal else 1)

    def recipe(self, sms: int) -> Recipe:
        if self.group == "attention":
            return defaults.attention(self.dim, self.length, self.length, causal=self.causal)
        return Recipe(f"attention_{self.group}", {"D": self.dim, "causal": self.causal})


@dataclass(frozen=True)
class ScaledGemm:
    """a[m, k] · b[n, k]ᵀ into bf16, on operands that were quantized beforehand."""

    m: int
    n: int
    k: int
    scaling: str
    """One of `defaults.Scaling` for e4m3, or of `MX_FORMATS`."""
    fast: bool = False

    unit = "TFLOP/s"

    @property
    def group(self) -> str:
        kind = self.scaling if self.scaling in MX_FORMATS else f"fp8_{self.scaling}"
        return f"gemm_{kind}{'_fast' if self.fast else ''}"

    @property
    def baseline(self) -> str:
        return "cublas_bf16" if self.scaling in MX_FORMATS else "cublas"

    @property
    def name(self) -> str:
        return f"{self.group}/{self.m}x{self.n}x{self.k}"

    @property
    def work(self) -> float:
        return 2.0 * self.m * self.n * self.k

    def recipe(self, sms: int) -> Recipe:
        if self.scaling in MX_FORMATS:
            element, scale, _ = MX_FORMATS[self.scaling]
            return defaults.gemm_mx(element, element, scale)
        scaling = cast(defaults.Scaling, self.scaling)
        return defaults.gemm_fp8(self.m, self.n, self.k, scaling, fast=self.fast, sms=sms)


@dataclass(frozen=True)
class Quantize:
    """bf16 [m, k] to e4m3, with an f32 scale for each block, or else for each row."""

    m: int
    k: int
    block: tuple[int, int] | None

    group = "quantize"
    baseline = "compile"
    unit = "GB/s"

    @property
    def name(self) -> str:
        return f"quantize/{self.m}x{self.k}/{'x'.join(map(str, self.block or ['row']))}"

    @property
    def work(self) -> float:
        return 3.0 * self.m * self.k

    def recipe(self, sms: int) -> Recipe:
        return defaults.quantize(self.block)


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

    def recipe(self, sms: int) -> Recipe:
        return defaults.attention_fp8(self.dim, self.length, causal=self.causal, fast=self.fast)


Case = Gemm | SwiGlu | Attention | ScaledGemm | Quantize | ModelCase

_CASES: tuple[Case, ...] = (
    Gemm(1024, 1024, 1024),
    Gemm(2048, 2048, 2048),
    Gemm(4096, 4096, 4096),
    Gemm(8192, 8192, 8192),
    Gemm(4096, 14336, 4096),
    Gemm(4096, 4096, 14336),
    Gemm(8192, 6144, 4096),
    Gemm(4000, 4104, 4056),
    Gemm(16, 14336, 4096, skinny=True),
    Gemm(128, 4096, 14336, skinny=True),
    *(
        Attention(dim, length, causal)
        for dim in (64, 128, 256)
        for length in (1024, 4096, 16384)
        for causal in (False, True)
    ),
    *(
        ScaledGemm(*sizes, scaling, fast)
        for scaling, fast in (
            ("tensor", False),
            ("tensor", True),
            ("row", False),
            ("row", True),
            ("block", False),
        )
        for sizes in ((4096, 4096, 4096), (8192, 8192, 8192), (4096, 14336, 4096))
    ),
    *(ScaledGemm(4096, 4096, 4096, scaling) for scaling in MX_FORMATS),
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
    *MODEL_CASES,
)
CASES = {case.name: case for case in _CASES}

COLD_COMPILES: dict[str, Case] = {
    "compile/gemm": Gemm(4096, 4096, 4096),
    "compile/attention": Attention(128, 4096, causal=True),
}
