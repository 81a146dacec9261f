"""The drawn problems that shipped kernels solve. Needs neither torch nor a GPU."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Literal

from bench.case import Case, backward_half
from raddle.ops import Recipe

Order = Literal["nt", "nn", "tn"]
"""Whether each operand of a[m, k] · b[k, n] is the transpose of a row-major matrix."""


@dataclass(frozen=True)
class Drawn(Case):
    family: str = field(default="", kw_only=True)

    @property
    def group(self) -> str:
        return f"families/{self.family}"

    @property
    @abstractmethod
    def traffic(self) -> int:
        """The bytes of the operands and the results."""


@dataclass(frozen=True)
class Gemm(Drawn):
    m: int
    n: int
    k: int
    order: Order = "nt"

    baseline = "cublas"

    @property
    def labels(self) -> list[str]:
        return [f"{self.m}x{self.n}x{self.k}", self.order]

    @property
    def work(self) -> float:
        return 2.0 * self.m * self.n * self.k

    @property
    def traffic(self) -> int:
        return 2 * (self.m * self.k + self.k * self.n + self.m * self.n)

    def recipe(self) -> Recipe:
        return Recipe("gemm")


class UnalignedGemm(Gemm):
    """A second peer multiplies copies that were padded beforehand."""


@dataclass(frozen=True)
class Attention(Drawn):
    batch: int
    queries: int
    keys: int
    heads: int
    key_heads: int
    dim: int
    causal: bool = False
    """The mask is aligned to the last key."""

    baseline = "cudnn"

    @property
    def labels(self) -> list[str]:
        return [
            f"b{self.batch}",
            f"s{self.queries}x{self.keys}",
            f"h{self.heads}x{self.key_heads}",
            f"d{self.dim}",
            "causal" if self.causal else "full",
        ]

    @property
    def work(self) -> float:
        seen = self.keys - self.queries / 2 if self.causal else self.keys
        return 4.0 * self.batch * self.heads * self.queries * seen * self.dim

    @property
    def traffic(self) -> int:
        return 4 * self.batch * self.dim * (self.queries * self.heads + self.keys * self.key_heads)

    def recipe(self) -> Recipe:
        return Recipe("attention", {"D": self.dim, "causal": self.causal})


class TrainedAttention(Attention):
    """The forward pass and the backward pass, which count two products and five."""

    @property
    def work(self) -> float:
        return 3.5 * super().work

    @property
    def traffic(self) -> int:
        return 2 * super().traffic

    def recipe(self) -> Recipe:
        return backward_half(super().recipe(), "q,k,v", "o")


@dataclass(frozen=True)
class RmsNorm(Drawn):
    rows: int
    width: int

    baseline = "torch"
    unit = "GB/s"

    @property
    def labels(self) -> list[str]:
        return [f"{self.rows}x{self.width}"]

    @property
    def work(self) -> float:
        return self.traffic

    @property
    def traffic(self) -> int:
        return 4 * self.rows * self.width + 2 * self.width

    def recipe(self) -> Recipe:
        return Recipe("rmsnorm")
