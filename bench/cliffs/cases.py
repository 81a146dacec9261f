"""The kernels, and the bar of each. Needs neither torch nor a GPU."""

from dataclasses import dataclass
from pathlib import Path

from bench.case import Bar, Case
from raddle.ops import Recipe

DIM = 128


class _GemmRecipe(Recipe):
    path = Path(__file__).with_name("gemm.tile")


class _AttentionRecipe(Recipe):
    path = Path(__file__).with_name("attention.tile")


@dataclass(frozen=True)
class Cliff(Case):
    """It counts the work of its file's `plain`, so the ratio is one of times."""

    kernel: str
    length: int = 4096

    baseline = "plain"

    @property
    def labels(self) -> list[str]:
        return [self.kernel]

    @property
    def bar(self) -> Bar:
        moves_more = self.kernel in ("widened", "two_blocks", "biased", "gathered")
        return Bar(0.80 if moves_more else 0.92)


class Gemm(Cliff):
    group = "cliffs/gemm"

    @property
    def work(self) -> float:
        return 2.0 * self.length**3

    def recipe(self) -> Recipe:
        # The weights are widened once for each tile of rows, so a tall tile halves that work.
        tiles = {"BM": 256, "BN": 128} if self.kernel == "widened" else {}
        return _GemmRecipe(self.kernel, tiles)


@dataclass(frozen=True)
class Attention(Cliff):
    heads: int = 66  # whole waves on 132 SMs

    group = "cliffs/attention"

    @property
    def work(self) -> float:
        return 4.0 * self.heads * self.length**2 * DIM

    def recipe(self) -> Recipe:
        return _AttentionRecipe(self.kernel)


_SHARED = "plain", "two_loops", "gathered", "skipping"

CLIFF_CASES: tuple[Cliff, ...] = (
    *map(Gemm, (*_SHARED, "gained", "widened", "residual", "two_blocks")),
    *map(Attention, (*_SHARED, "branching", "documents", "biased")),
)
