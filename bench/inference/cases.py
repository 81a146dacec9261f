"""The problems, the work that each counts, and its floors. Needs neither torch nor a GPU."""

from dataclasses import dataclass

from bench.case import FlooredCase, Floors
from raddle.ops import Recipe

GROUPS = {"w4a16": 128, "gptq": 128, "awq": 128, "mxfp4": 32, "nvfp4": 16}
"""How many inputs share a scale."""
_CONSTANT = {"constant": "w,scales,zeros"}  # as linear_4bit declares prepared weights


class InferenceCase(FlooredCase):
    @property
    def name(self) -> str:
        return f"inference/{super().name}"


@dataclass(frozen=True)
class Product(InferenceCase):
    """x[m, k] · w[n, k]ᵀ into bf16."""

    m: int
    n: int
    k: int

    baseline = "cublas"

    @property
    def labels(self) -> list[str]:
        return [f"{self.m}x{self.n}x{self.k}"]

    @property
    def work(self) -> float:
        return 2.0 * self.m * self.n * self.k


@dataclass(frozen=True)
class Linear(Product):
    """On prepared 4-bit weights. Few rows are counted in the bytes of the codes."""

    format: str = "w4a16"

    @property
    def group(self) -> str:
        return self.format

    @property
    def unit(self) -> str:
        return "GB/s" if self.m <= 16 else "TFLOP/s"

    @property
    def work(self) -> float:
        return self.n * self.k / 2 if self.m <= 16 else super().work

    @property
    def floors(self) -> Floors:
        if self.format != "w4a16":
            return super().floors
        if self.m <= 16:
            return {"cublas": 2.6, "humming": 1.15}
        if self.m <= 256:
            return {"cublas": None, "humming": 1.0}
        return {"cublas": 0.92, "humming": None}

    def recipe(self) -> Recipe:
        if self.format == "w4a16":
            return Recipe("gemm_quantized", {"zeros": "required", "factor": None, **_CONSTANT})
        scale, factor = ("u8", None) if self.format == "mxfp4" else ("e4m3", "required")
        types = {"W": "e2m1", "Scale": scale, "zeros": None, "factor": factor}
        return Recipe("gemm_quantized", {**types, "G": GROUPS[self.format], **_CONSTANT})


class Checkpoint(Linear):
    """Straight from the tensors of "gptq" or "awq", which have no operator."""

    @property
    def group(self) -> str:
        return f"checkpoint/{self.format}"

    def recipe(self) -> Recipe:
        return Recipe("gemm_checkpoint", {"T": "bf16", "awq": self.format == "awq"})


class Int8(Product):
    group = "int8"

    @property
    def floors(self) -> Floors:
        return {"cublas": 1.7}

    def recipe(self) -> Recipe:
        return Recipe("gemm_int8")


@dataclass(frozen=True, kw_only=True)
class Experts(InferenceCase):
    """The peer runs in bf16 whatever the format."""

    format: str
    tokens: int
    experts: int = 128
    hidden: int = 2048
    inner: int = 768
    top_k: int = 8

    group = "moe"
    baseline = "compile"

    @property
    def labels(self) -> list[str]:
        return [self.format, f"t{self.tokens}"]

    @property
    def work(self) -> float:
        return 6.0 * self.tokens * self.top_k * self.hidden * self.inner

    @property
    def floors(self) -> Floors:
        return {"compile": 1.25 if self.format == "bf16" else None}

    def recipe(self) -> Recipe:
        sizes = {"E": self.experts, "top_k": self.top_k}
        if self.format == "fp8":
            return Recipe("moe_fp8", sizes)
        element, given = ("e2m1", "required") if self.format == "mxfp4" else ("bf16", None)
        scales = dict.fromkeys(("gate_scales", "up_scales", "down_scales"), given)
        return Recipe("moe", {"W": element, **sizes, **scales})


@dataclass(frozen=True, kw_only=True)
class Sample(InferenceCase):
    """Counted in the bytes of the logits, which are f32."""

    top_k: int = 0
    top_p: float = 0.9
    rows: int = 32
    vocabulary: int = 128256

    group = "sample"
    baseline = "torch"
    unit = "GB/s"

    @property
    def labels(self) -> list[str]:
        limits = f"top_k{self.top_k}_top_p" if self.top_k else "top_p"
        return [limits, f"{self.rows}x{self.vocabulary}"]

    @property
    def work(self) -> float:
        return 4.0 * self.rows * self.vocabulary

    @property
    def floors(self) -> Floors:
        return {"torch": None if self.top_k else 5.0}

    def recipe(self) -> Recipe:
        return Recipe("sample", {"streams": None})


@dataclass(frozen=True)
class Rows(InferenceCase):
    """Counted in the bytes of the matrices that it reads and writes."""

    rows: int
    columns: int

    baseline = "compile"
    unit = "GB/s"

    @property
    def labels(self) -> list[str]:
        return [f"{self.rows}x{self.columns}"]

    @property
    def work(self) -> float:
        return 4.0 * self.rows * self.columns


class LayerNorm(Rows):
    group = "layer_norm"

    def recipe(self) -> Recipe:
        return Recipe("layernorm", {"w": "required", "bias": "required"})


class Softmax(Rows):
    group = "softmax"

    def recipe(self) -> Recipe:
        return Recipe("softmax")


class CrossEntropy(Rows):
    group = "cross_entropy"

    @property
    def work(self) -> float:
        return super().work / 2

    def recipe(self) -> Recipe:
        return Recipe("cross_entropy")


_LAYERS = (14336, 4096), (28672, 8192)

INFERENCE_CASES: tuple[InferenceCase, ...] = (
    *(Linear(m, *layer) for layer in _LAYERS for m in (1, 4, 16, 64, 256, 4096)),
    *(Linear(m, *_LAYERS[0], format) for format in ("mxfp4", "nvfp4") for m in (1, 4096)),
    *(Checkpoint(16, *_LAYERS[0], format) for format in ("gptq", "awq")),
    *(Int8(side, side, side) for side in (4096, 8192)),
    Sample(),
    Sample(top_k=50),
    Sample(top_k=500),
    # Last, as their peers compile for seconds.
    *(
        Experts(format=format, tokens=tokens)
        for format in ("bf16", "fp8", "mxfp4")
        for tokens in (16, 16384)
    ),
    LayerNorm(16384, 4096),
    Softmax(16384, 4096),
    CrossEntropy(4096, 128256),
)
