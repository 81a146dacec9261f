"""The two halves of a gradient, and what passes from one to the other."""

import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from raddle.runtime.stage import Stage
from raddle.runtime.tensors import DIFFERENTIABLE


class Request(NamedTuple):
    """Names a stage of a function. Without a `half`, that is the kernel itself."""

    absent: tuple[str, ...] = ()
    half: str | None = None
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] | None = None
    deterministic: bool = False

    def encode(self) -> str:
        return json.dumps(self)

    @staticmethod
    def decode(text: str) -> "Request":
        fields: list[Any] = [tuple(f) if isinstance(f, list) else f for f in json.loads(text)]
        return Request(*fields)


class Half(NamedTuple):
    stage: Stage
    request: str
    """Finds the stage again from inside a traced graph."""


class Derivation:
    """The gradient of a function's `outputs` by the inputs that `request` names."""

    def __init__(self, stage_of: Callable[[Request], Stage], request: Request) -> None:
        plain = stage_of(Request(request.absent))
        self.name, self.inputs = plain.name, request.inputs
        self.results = [each.name for each in plain.results]
        """The `out`s and then the `inout`s."""
        written = {each.name for each in plain.results if each.type in DIFFERENTIABLE}
        # In the source's order, which the backward half takes their gradients in.
        self.outputs = tuple(each.name for each in plain.declared if each.name in written)
        self._stage_of, self._request = stage_of, request._replace(outputs=self.outputs)
        self._backward: dict[tuple[tuple[str, ...], bool], Half | None] = {}
        self.forward = self._half("forward", self._request)
        stage = self.forward.stage
        self.given = [each.name for each in stage.taken]
        self.found = [each.name for each in stage.results]
        """What the forward half gives, the saved tensors among it."""
        self._saved = stage.made[len(plain.made) :]
        reads = self._half("backward", self._request).stage.taken[: -len(self.outputs)]
        self.kept = [each.name for each in reads if each.shape is not None]
        """The tensors that a backward half may take."""
        self.scalars = [each.name for each in reads if each.shape is None]

    def backward(self, outputs: tuple[str, ...], deterministic: bool) -> Half | None:
        """From the gradients of only these outputs; None if what is kept isn't enough for that."""
        key = outputs, deterministic or self._request.deterministic
        if key not in self._backward:
            request = self._request._replace(outputs=outputs, deterministic=key[1])
            half = self._half("backward", request)
            self._backward[key] = half if self._can_feed(half.stage, request) else None
        return self._backward[key]

    def _half(self, half: str, request: Request) -> Half:
        request = request._replace(half=half)
        return Half(self._stage_of(request), request.encode())

    def _can_feed(self, backward: Stage, request: Request) -> bool:
        if request == self._request:
            return True
        reads = backward.taken[: -len(request.outputs or ())]
        if any(each.shape is not None and each.name not in self.kept for each in reads):
            return False
        # Saved tensors are numbered, so where fewer are saved a name may pass to a similar one.
        saved = {each.name for each in self._saved}
        kinds = {(each.type, each.shape) for each in reads if each.name in saved}

        def similar(stage: Stage) -> Sequence[Any]:
            return [
                (each, stage.declared[each])
                for each in stage.made
                if (each.type, each.shape) in kinds
            ]

        if not kinds:
            return True
        return similar(self._half("forward", request).stage) == similar(self.forward.stage)
