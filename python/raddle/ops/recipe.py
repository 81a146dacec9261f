"""Names a build of a shipped kernel."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import index
from pathlib import Path
from typing import Any

from raddle.runtime.compile import Setting, compile
from raddle.runtime.function import Function
from raddle.runtime.kernel import Kernel
from raddle.torch.autograd import FUNCTIONS

_KERNELS = Path(__file__).parent.parent / "kernels"
_INVARIANT_PART = 8  # iterations, enough to repay the start of a work item
_compiled: dict["Recipe", Kernel] = {}


@dataclass(frozen=True)
class Recipe:
    """A shipped kernel, with values for some of its parameters and knobs."""

    kernel: str
    parameters: Mapping[str, Setting] = field(default_factory=dict)
    schedule: Mapping[str, Setting] = field(default_factory=dict)
    sizes: Mapping[str, int] = field(default_factory=dict)

    def __hash__(self) -> int:
        return hash((self.kernel, frozenset(self.parameters), frozenset(self.schedule)))

    def invariant(self, **sizes: int) -> "Recipe":
        """The same with bits that follow only `sizes`. Its loop is cut at fixed places."""
        schedule = {**self.schedule, "split_every": _INVARIANT_PART}
        return Recipe(self.kernel, {**self.parameters, "invariant": True}, schedule, sizes)

    @property
    def path(self) -> Path:
        return _KERNELS / f"{self.kernel}.tile"

    def compile(self, *, lazy: bool = False) -> Kernel:
        """Equal recipes share one kernel, which is kept until the process ends."""
        if (kernel := _compiled.get(self)) is None:
            options: dict[str, Any] = {"schedule": self.schedule, "sizes": self.sizes}
            options |= {"lazy": lazy, **self.parameters}
            kernel = _compiled.setdefault(self, compile(self.path, self.kernel, **options))
        return kernel


@functools.lru_cache(maxsize=None, typed=True)
def shipped(kernel: str, /, **parameters: Setting) -> Kernel:
    """The kernel behind an operator."""
    return Recipe(kernel, parameters).compile(lazy=True)


def shipped_function(kernel: str, /, *, deterministic: bool = False, **parameters: Any) -> Function:
    """The differentiable function behind an operator. A symbol of torch's is fixed at its value."""
    try:
        return _function(kernel, deterministic, **parameters)
    except TypeError:  # Symbols have no hash.
        plain = {
            key: each if isinstance(each, str | bool) else index(each)
            for key, each in parameters.items()
        }
        return _function(kernel, deterministic, **plain)


@functools.lru_cache(maxsize=None, typed=True)
def _function(kernel: str, deterministic: bool, /, **parameters: Setting) -> Function:
    key = f"{kernel} {parameters} {deterministic=}"
    own = shipped(kernel, **parameters)
    function = Function(own, deterministic=deterministic, key=key, is_total=True)
    first: Function = FUNCTIONS[function.key]  # Another thread may have been here meanwhile.
    return first


@functools.lru_cache(maxsize=None, typed=True)
def shipped_invariant(kernel: str, /, *sizes: tuple[str, int], **parameters: Setting) -> Kernel:
    return Recipe(kernel, parameters).invariant(**dict(sizes)).compile(lazy=True)
