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
