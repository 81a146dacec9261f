"""A case for each kernel of kernels.tile. Needs neither torch nor a GPU."""

import functools
from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import raddle
from bench.families.cases import Drawn
from raddle.ops import Recipe

TUNED = "tuned"
"""The family, and its peer: the same kernel after `tune`."""


class NewRecipe(Recipe):
    path = Path(__file__).with_name("kernels.tile")

    def compile(self, *, lazy: bool = False) -> raddle.Kernel:
        """It ignores tuning, as the records of the tuned peer lie in the same cache."""
        return _untuned(self)

    def compile_anew(self, *, ignore_tuning: bool) -> raddle.Kernel:
        settings: dict[str, Any] = {"schedule": self.schedule, **self.parameters}
        return raddle.compile(
            self.path, self.kernel, lazy=True, ignore_tuning=ignore_tuning, **settings
        )


@functools.cache
def _untuned(recipe: NewRecipe) -> raddle.Kernel:
    return recipe.compile_anew(ignore_tuning=True)


class New(Drawn):
    @property
    def baseline(self) -> str:
        return TUNED if self.family == TUNED else "triton"

    @abstractmethod
    def recipe(self) -> NewRecipe: ...


class _BoundByMemory(New):
    unit = "GB/s"

    @property
    def work(self) -> float:
        return self.traffic


@dataclass(frozen=True)
class Nearest(New):
    points: int
    centroids: int
    dim: int
    down: bool

    @property
    def labels(self) -> list[str]:
        sizes = f"{self.points}x{self.centroids}x{self.dim}"
        return ["nearest", sizes, "down" if self.down else "along"]

    @property
    def work(self) -> float:
        return 2.0 * self.points * self.centroids * self.dim

    @property
    def traffic(self) -> int:
        return (self.points + self.centroids) * (2 * self.dim + 4)

    def recipe(self) -> NewRecipe:
        return NewRecipe("nearest", {"D": self.dim, "down": self.down})


@dataclass(frozen=True)
class AddNorm(_BoundByMemory):
    rows: int
    width: int

    @property
    def labels(self) -> list[str]:
        return ["add_norm", f"{self.rows}x{self.width}"]

    @property
    def traffic(self) -> int:
        return (8 * self.rows + 4) * self.width

    def recipe(self) -> NewRecipe:
        return NewRecipe("add_norm", {"N": self.width})


@dataclass(frozen=True)
class Gated(New):
    batch: int
    m: int
    n: int
    k: int

    @property
    def labels(self) -> list[str]:
        return ["gated", f"b{self.batch}", f"{self.m}x{self.n}x{self.k}"]

    @property
    def work(self) -> float:
        return 2.0 * self.batch * self.m * self.n * self.k

    @property
    def traffic(self) -> int:
        return 2 * self.batch * ((self.m + self.n) * self.k + 2 * self.m * self.n)

    def recipe(self) -> NewRecipe:
        return NewRecipe("gated")


@dataclass(frozen=True)
class ReluAttention(New):
    heads: int
    length: int
    dim: int

    @property
    def labels(self) -> list[str]:
        return ["relu_attention", f"h{self.heads}", f"s{self.length}", f"d{self.dim}"]

    @property
    def work(self) -> float:
        return 4.0 * self.heads * self.length**2 * self.dim

    @property
    def traffic(self) -> int:
        return 8 * self.heads * self.length * self.dim

    def recipe(self) -> NewRecipe:
        return NewRecipe("relu_attention", {"D": self.dim})


@dataclass(frozen=True)
class Moments(_BoundByMemory):
    batch: int
    pixels: int
    channels: int

    @property
    def labels(self) -> list[str]:
        return ["moments", f"b{self.batch}", f"{self.pixels}x{self.channels}"]

    @property
    def traffic(self) -> int:
        return self.batch * self.channels * (2 * self.pixels + 8)

    def recipe(self) -> NewRecipe:
        return NewRecipe("moments")
