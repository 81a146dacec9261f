"""A kernel as a function that returns its outputs, and that autograd can differentiate."""

import functools
import uuid
from collections.abc import Sequence
from typing import Any, Protocol

from raddle.runtime import shapes
from raddle.runtime.call import Argument, in_order
from raddle.runtime.derivation import Derivation, Request
from raddle.runtime.shapes import Formula
from raddle.runtime.stage import Stage
from raddle.runtime.tensors import PACKED
from raddle.torch.autograd import FUNCTIONS, refuse_gradients
from raddle.torch.tensors import is_torch


class Source(Protocol):
    """What a function needs of its `Kernel`."""

    name: str
    optional: frozenset[str]

    def __call__(self, /, *arguments: Any, **named: Any) -> None: ...
    def _derive(self, asked: dict[str, Any], parameters: dict[str, Any]) -> "Source": ...
    def _formulas(self) -> dict[Argument, list[Formula]]: ...
    def _absent(self) -> list[str]: ...
    def _unfilled(self, absent: Sequence[str]) -> list[str]: ...


class Function:
    """Made by `Kernel.as_function`.

    `key` names it in traced graphs, which torch caches on disk. The default is new in each process,
    as the kernel's source may have been edited. `is_total` promises that it fills its outputs.
    """

    def __init__(
        self,
        kernel: Source,
        *,
        on: str = "auto",
        deterministic: bool = False,
        key: str | None = None,
        is_total: bool = False,
    ) -> None:
        self._kernel, self._on, self._is_total = kernel, on, is_total
        self._stages: dict[Request, Stage] = {}
        self._plain: dict[tuple[str, ...], Stage] = {}  # Making a request would cost each call.
        self._derivations: dict[tuple[Any, ...], Derivation] = {}
        self.name, self.deterministic = kernel.name, deterministic
        declared = kernel._formulas()
        self._absent_outputs = tuple(
            each.name for each in declared if each.access == "out" and each.name in kernel._absent()
        )
        self._free = _free_dimensions(declared, kernel.optional, self._absent_outputs)
        self.taken = [*(each for each in declared if each.access != "out"), *self._free]
        self._optional = kernel.optional | {each.name for each in self._free}
        self._optional_tensors = [
            (at, each.name) for at, each in enumerate(self.taken) if each.name in kernel.optional
        ]
        self._tensors = [at for at, each in enumerate(self.taken) if each.shape is not None]
        self.signature = f"{self.name}({', '.join(each.name for each in self.taken)})"
        self.key = key or f"{self.name} {uuid.uuid4().hex}"
        FUNCTIONS.setdefault(self.key, self)

    def __repr__(self) -> str:
        return f"<raddle.Function {self.signature}>"

    def __deepcopy__(self, _: object) -> "Function":
        """The copies of a model share it, as they do Python's functions."""
        return self

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        values = in_order(self.signature, self.taken, arguments, named, self._optional)
        if any(map(is_torch, values)):
            # This imports torch. Dynamo runs an import statement, so it also works inside a trace.
            import raddle.torch.function

            outputs = raddle.torch.function.call(self, values)
        else:
            stage = self.plain(values)
            stage.check_arrays(values)
            outputs = stage(values)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def plain(self, values: Sequence[Any]) -> Stage:
        """The kernel itself."""
        absent = self._absent_in(values)
        if absent not in self._plain:
            self._plain[absent] = self._stage(Request(absent))
        return self._plain[absent]

    def derivation(self, values: Sequence[Any], deterministic: bool) -> Derivation:
        """The gradient by those of torch's tensors that require one."""
        needed = [at for at in self._tensors if getattr(values[at], "requires_grad", False)]
        absent, deterministic = self._absent_in(values), deterministic or self.deterministic
        key = absent, deterministic, *needed
        if (found := self._derivations.get(key)) is None:
            packed = [at for at in needed if self.taken[at].type in PACKED]
            owner = f"For pairs of 4-bit elements, {self.name}"
            refuse_gradients(owner, ((self.taken[at].name, values[at]) for at in packed))
            inputs = tuple(self.taken[at].name for at in needed)
            request = Request(absent, inputs=inputs, deterministic=deterministic)
            found = self._derivations[key] = Derivation(self._stage, request)
        return found

    def stage(self, request: str) -> Stage:
        return self._stage(Request.decode(request))

    def _absent_in(self, values: Sequence[Any]) -> tuple[str, ...]:
        if not self._optional_tensors:
            return ()
        return tuple(name for at, name in self._optional_tensors if values[at] is None)

    def _stage(self, request: Request) -> Stage:
        if (stage := self._stages.get(request)) is None:
            stage = self._stages.setdefault(request, self._build(request))
        return stage

    def _build(self, request: Request) -> Stage:
        kernel = self._kernel
        roles: dict[str, Any] = {"absent": request.absent + self._absent_outputs}
        if request.half is None:
            roles["unfilled"] = () if self._is_total else kernel._unfilled(request.absent)
        else:
            asked = request._asdict()
            kernel = kernel._derive(asked, dict.fromkeys(asked.pop("absent")))
        declared = kernel._formulas()
        if request.half == "backward":
            roles["models"] = [each for each in self.taken if each.name in request.inputs]
        else:
            saved = declared.keys() - self._kernel._formulas().keys()
            roles |= {"free": self._free, "padded": {each.name for each in saved}}
        launch = kernel if self._on == "auto" else functools.partial(kernel, on=self._on)
        return Stage(self.name, launch, declared, **roles)


def _free_dimensions(
    declared: dict[Argument, list[Formula]], optional: frozenset[str], absent: Sequence[str]
) -> list[Argument]:
    """Those of the outputs that no required input tells, as arguments of their own."""
    scalars = [each.name for each in declared if each.shape is None]
    extents = {
        f"{each.name}.shape[{axis}]": formula
        for each, shape in declared.items()
        if each.access != "out" and each.name not in optional
        for axis, formula in enumerate(shape)
    }
    told = {*scalars, *shapes.solve(extents, scalars)}
    used = shapes.names_in(
        formula
        for each, shape in declared.items()
        if each.access == "out" and each.name not in absent
        for formula in shape
    )
    return [Argument(name, "i64", None, "in") for name in dict.fromkeys(used) if name not in told]
