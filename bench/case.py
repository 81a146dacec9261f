"""What every case says of itself."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from raddle.ops import Recipe


class Bar(NamedTuple):
    """Ratios to the peer's rate: the least that will do, and the one aimed at."""

    least: float
    goal: float | None = None
    memory: float | None = None
    """The largest share of the memory that the peer allocates."""


def backward_half(recipe: Recipe, inputs: str, output: str) -> Recipe:
    request = {"grad.inputs": inputs, "grad.outputs": output, "grad.half": "backward"}
    return Recipe(recipe.kernel, {**recipe.parameters, **request})


class Case(ABC):
    @property
    def name(self) -> str:
        return "/".join([self.group, *self.labels])

    @property
    @abstractmethod
    def group(self) -> str: ...

    @property
    @abstractmethod
    def labels(self) -> list[str]: ...

    @property
    @abstractmethod
    def baseline(self) -> str: ...

    @property
    def bar(self) -> Bar | None:
        return None

    @property
    def unit(self) -> str:
        return "TFLOP/s"

    @property
    @abstractmethod
    def work(self) -> float: ...

    @property
    def peer_work(self) -> float:
        """A peer that solves another problem is compared by its rate on that."""
        return self.work

    @abstractmethod
    def recipe(self) -> Recipe: ...


Floors = dict[str, float | None]
"""For each peer, the least ratio of its time to Raddle's that will do."""


class FlooredCase(Case):
    """It has a row for each peer in the table of floors."""

    memory_floor: float | None = None
    """The least ratio of the baseline's extra memory to Raddle's."""

    @property
    def floors(self) -> Floors:
        return {self.baseline: None}

    @property
    def mean_floors(self) -> dict[str, float]:
        """As `floors`, for the geometric mean over its group."""
        return {}
