"""Names a build of a shipped kernel."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from raddle.runtime.compile import Setting, compile
from raddle.runtime.kernel import Kernel

_KERNELS = Path(__file__).parent.parent / "kernels"
_compiled: dict["Recipe", Kernel] = {}


@dataclass(frozen=True)
class Recipe:
    """A shipped kernel, with values for some of its parameters and knobs."""

    kernel: str
    parameters: Mapping[str, Setting] = field(default_factory=dict)
    schedule: Mapping[str, Setting] = field(default_factory=dict)

    def __hash__(self) -> int:
        return hash((frozenset(self.parameters.items()), frozenset(self.schedule.items())))

    @property
    def path(self) -> Path:
        return _KERNELS / f"{self.kernel}.tile"

    def compile(self, *, lazy: bool = False) -> Kernel:
        """Equal recipes share one kernel, which is kept until the process ends."""
        if (kernel := _compiled.get(self)) is None:
            options: dict[str, Any] = {"schedule": self.schedule, "lazy": lazy, **self.parameters}
            kernel = _compiled.setdefault(self, compile(self.path, self.kernel, **options))
        return kernel
