"""The backward passes of other cases, and their floors. Needs neither torch nor a GPU."""

from dataclasses import dataclass, replace
from typing import ClassVar

from bench.case import Case, FlooredCase, Floors, backward_half
from raddle.ops import Recipe


@dataclass(frozen=True)
class Backward(FlooredCase):
    forward: Case

    baseline = "compile"
    cost = 2.0
    """Its work, over that of the forward pass."""
    tensors: ClassVar[tuple[str, str]]
    """The kernel's names for the inputs that get gradients, and for the output."""

    @property
    def name(self) -> str:
        return f"gradients/{super().name}"

    @property
    def labels(self) -> list[str]:
        return self.forward.labels

    @property
    def unit(self) -> str:
        return self.forward.unit

    @property
    def work(self) -> float:
        return self.cost * self.forward.work

    @property
    def floors(self) -> Floors:
        return {"compile": 1.0}

    def recipe(self) -> Recipe:
        return backward_half(self.forward.recipe(), *self.tensors)


class Matmul(Backward):
    group = "matmul"
    tensors = "a,b", "c"


class SwiGlu(Backward):
    group = "swiglu"
    tensors = "a,w1,w2", "c"


class RmsNorm(Backward):
    group = "rms_norm"
    cost = 1.5
    tensors = "x,w", "y"


class Attention(Backward):
    """It counts five products, however many a contender computes."""

    group = "attention"
    baseline = "cudnn"
    cost = 2.5
    tensors = "q,k,v", "o"

    @property
    def floors(self) -> Floors:
        return {"cudnn": None, "handwritten": None}

    @property
    def mean_floors(self) -> dict[str, float]:
        return {"cudnn": 1.05, "handwritten": 0.97}


class AttentionMode(Attention):
    """It has no floor, and is left out of the mean."""

    @property
    def mean_floors(self) -> dict[str, float]:
        return {}


class SharedKeys(AttentionMode):
    group = "shared_keys"


class Deterministic(AttentionMode):
    group = "deterministic"

    def recipe(self) -> Recipe:
        recipe = super().recipe()
        return replace(recipe, parameters={**recipe.parameters, "grad.deterministic": True})


class AttentionVariant(Backward):
    baseline = "flex"
    cost, tensors = Attention.cost, Attention.tensors

    @property
    def group(self) -> str:
        return self.forward.group

    @property
    def floors(self) -> Floors:
        return {"flex": 1.5}


class Documents(AttentionVariant):
    group = "documents"


class Logprobs(Backward):
    """Both passes. It counts three products, though the logits are computed twice."""

    group = "logprobs"
    cost = 3.0
    tensors = "x,w", "y"
    memory_floor = 4.0

    @property
    def floors(self) -> Floors:
        return {"compile": 0.75}


class DeltaRule(Backward):
    """Its peer is its own forward pass, and both count the bytes of that."""

    group = "delta_rule"
    baseline = "forward"
    cost = 1.0
    tensors = "q,k,v,gate,beta,state", "o"

    @property
    def floors(self) -> Floors:
        return {"forward": 1 / 3.5}
