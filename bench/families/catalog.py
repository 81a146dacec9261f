"""The families: the kinds of case in each, and the floors that it is held to."""

import re
from dataclasses import dataclass, replace
from random import Random
from typing import NamedTuple

from bench.families import draws
from bench.families.cases import Drawn
from bench.families.new.cases import TUNED

MOST_DRAWS = 200
"""Few enough that no kind runs out of distinct shapes."""
MOST_WORK, MOST_TRAFFIC = 4e12, 4 << 30
"""A larger case is drawn again, so that a call takes a few milliseconds at most."""


class Floor(NamedTuple):
    """The least ratios that will do, to the fastest of some peers."""

    peers: tuple[str, ...]
    mean: float | None = None
    worst: float | None = None


@dataclass(frozen=True)
class Family:
    name: str
    count: int
    """How many cases a run draws by default."""
    kinds: tuple[draws.Draw, ...]
    """They take turns, so that every seed gives the same mix."""
    floors: tuple[Floor, ...]

    def draw(self, seed: int, count: int) -> list[Drawn]:
        """Distinct cases. A greater count gives the same ones first."""
        rng = Random(f"{self.name} {seed}")
        cases: list[Drawn] = []
        while len(cases) < count:
            case = self.kinds[len(cases) % len(self.kinds)](rng)
            if case and case.work <= MOST_WORK and case.traffic <= MOST_TRAFFIC:
                case = replace(case, family=self.name)
                if case not in cases:
                    cases.append(case)
        return cases


_SERVING = *[draws.served_projection] * 6, draws.served_head, draws.served_router
_TRAINING = (
    *[draws.trained_projection] * 3,
    draws.trained_small_layer,
    draws.trained_adapter,
    draws.small_weight_gradient,
)
_TRAINED = draws.prompt, draws.encoder, draws.diffusion, draws.prompt, draws.cross_attention
_ATTENTION = *_TRAINED, draws.decode, draws.chunk, draws.decode
_NEW = draws.nearest, draws.add_norm, draws.gated, draws.relu_attention, draws.moments

_CUBLAS, _FUSED = ("cublas",), ("cudnn", "fa2")

FAMILIES = (
    Family("serving", 40, _SERVING, (Floor(_CUBLAS, 1.05, 0.90),)),
    Family("training", 24, _TRAINING, (Floor(_CUBLAS, 1.02, 0.92),)),
    Family("unaligned", 8, (draws.unaligned,), (Floor(_CUBLAS), Floor(("padded",), worst=0.65))),
    Family("attention", 24, _ATTENTION, (Floor(_FUSED, 1.20, 0.95),)),
    Family("backward", 10, tuple(map(draws.trained, _TRAINED)), (Floor(_FUSED, 1.10, 0.92),)),
    Family("norms", 16, (draws.model_norm, draws.any_norm), (Floor(("torch",), 1.25, 0.95),)),
    Family("new", 15, _NEW, (Floor(("triton",), 1.30, 1.00),)),
    Family(TUNED, 5, _NEW, (Floor((TUNED,), 0.95, 0.85),)),
)


def drawn_cases(only: re.Pattern[str], seed: int, count: int | None) -> list[Drawn]:
    """Those that a pattern may choose from. It must name the families, and the slow one too."""
    return [
        case
        for family in FAMILIES
        if (TUNED if family.name == TUNED else "families") in only.pattern
        for case in family.draw(seed, count or family.count)
    ]
