"""A compiled kernel."""

import functools
import json
import operator
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, overload

from raddle import _native
from raddle.errors import ArgumentError, PerformanceWarning
from raddle.runtime.call import Argument, Call, device_at, in_order, torch_memory
from raddle.runtime.function import Function
from raddle.runtime.shapes import Formula
from raddle.runtime.tensors import HOST, Array
from raddle.torch import autograd

__all__ = ["Argument", "Kernel", "Report"]

Where = Literal["auto", "gpu", "sim", "interp"]
Sizes = Mapping[str, int | tuple[int, int]]
"""For some dimensions, one size, or the least and the most."""
Again = Callable[[Mapping[str, object], Mapping[str, object] | None], "Kernel"]
"""Compiles a kernel's source lazily, with more parameters and with other knobs."""
_TEXTS = ("tile", "sched", "llvm", "ptx")
_FORMATS = (*_TEXTS, "cubin", "artifact", "artifact_no_fallback")  # in raddle_format's order
_SLOW_PATH = "% longer)"  # ends the compiler's warning of one


def _check_count(name: str, value: int, bits: int) -> None:
    if not (isinstance(value, int) and 0 <= value < 1 << bits):
        raise ArgumentError(f"{name} must be an int from 0 to 2**{bits} - 1, not {value!r}")


def as_ranges(sizes: Sizes) -> list[tuple[str, int, int]]:
    ranges = []
    for name, given in sizes.items():
        try:
            least, most = map(operator.index, given if isinstance(given, tuple) else (given, given))
        except (TypeError, ValueError):
            raise ArgumentError(
                f"the sizes of {name!r} must be an int or a tuple (least, most), not {given!r}"
            ) from None
        for size in least, most:
            _check_count(f"a size of {name!r}", size, bits=31)
        ranges.append((str(name), least, most))
    return ranges


def _is_accepted(launch: Callable[[], None]) -> bool:
    """The runtime refuses arguments, such as a missing workspace, before it starts anything."""
    try:
        launch()
    except ArgumentError:
        return False
    return True


@dataclass(frozen=True)
class Report:
    """What the compiler and ptxas say of one variant of a kernel's code."""

    registers: int
    spilled_bytes: int
    shared_bytes: int
    assembler_notes: tuple[str, ...]
    """ptxas's C75xx lines, each a lost optimization."""
    remarks: tuple[str, ...]
    """A line for each scheduling decision, and any warnings."""
    from_cache: bool
    """Whether the code came from the disk cache."""


class Kernel:
    """Made by `raddle.compile` or `raddle.load`. It may be called from several threads at once.

    A kernel has variants of its code, for the ways that its tensors lie in memory and for classes
    of sizes. Where a method's arguments only choose a variant, leaving them all out stands for
    large, aligned, row-major tensors.
    """

    def __init__(self, native: _native.Kernel, again: Again | None = None) -> None:
        self._native = native
        self._again = again  # an artifact has no source, and no reports
        self._functions: dict[tuple[str, bool], Function] = {}
        self._warned: set[str] = set()
        self._known_variants = 0  # a call that builds another must look for its warnings
        self._captured: list[Array] = []  # the workspaces of launches in CuPy's graphs
        self.name = native.name()
        self.signature = native.signature()
        self.arguments = tuple(Argument(*fields) for fields in native.arguments())
        self.optional = frozenset(native.optional() + native.absent())
        """The names of the tensors that a call may leave out, or pass None for."""

    def __repr__(self) -> str:
        return f"<raddle.Kernel {self.signature}>"

    def __call__(
        self,
        /,
        *arguments: Any,
        on: Where = "auto",
        stream: Any = None,
        workspace: Array | None = None,
        max_sms: int = 0,
        sim_seed: int = 0,
        **named: Any,
    ) -> None:
        """Runs the kernel, which writes its `out` and `inout` tensors.

        GPU tensors run on their GPU, on `stream` or else their library's current stream.
        Host tensors run on the simulator, whose interleaving `sim_seed` picks, or with
        `on="interp"` on the interpreter. `max_sms` sizes a persistent grid for part of the card.

        Autograd learns of the writes. A tensor that needs a gradient or has a tangent is refused.
        """
        plain = on == "auto" and stream is workspace is None and max_sms == sim_seed == 0
        if (
            plain
            and not named
            and self._native.call_directly(arguments, self._known_variants, device_at, torch_memory)
        ):
            return
        _check_count("max_sms", max_sms, bits=31)
        _check_count("sim_seed", sim_seed, bits=64)
        given = in_order(self.signature, self.arguments, arguments, named, self.optional)
        pairs = list(zip(self.arguments, given, strict=True))
        autograd.refuse_derivatives(
            self.name, [*((each.name, value) for each, value in pairs), ("workspace", workspace)]
        )
        call = Call(self.arguments, given, stream, self.optional)
        device = call.device(on)
        size = 0 if on == "interp" else self._native.workspace_size(call.values)
        if on != "interp":
            self._warn_of_slow_paths(call)
        autograd.mark_written([*(value for each, value in pairs if each.access != "in"), workspace])
        if (
            call.ordinal == HOST
        ):  # Earlier calls have ended, so the simulator must not overlap them.
            device.synchronize(call.stream)
        launch = functools.partial(self._native.launch, device, call.values, call.stream)

        if workspace is not None:
            launch(*call.borrow(workspace), max_sms, sim_seed)
        elif not size:
            launch(0, 0, max_sms, sim_seed)
        elif (memory := call.pooled_workspace(size, self._captured)) is not None:
            launch(*call.borrow(memory), max_sms, sim_seed)
        elif call.ordinal == HOST or not _is_accepted(lambda: launch(0, 0, max_sms, sim_seed)):
            # Freeing this waits for the GPU, which costs more than an optional workspace saves.
            buffer = device.allocate(size)
            launch(buffer.address, size, max_sms, sim_seed)
            device.synchronize(call.stream)

    def tune(self, /, *arguments: Any, stream: Any = None, max_sms: int = 0, **named: Any) -> str:
        """Finds the fastest parameters and schedule for these GPU tensors, which it only reads.

        The winner serves later calls of this source on such a card at similar sizes, in any
        process. What was given to `raddle.compile` stays pinned. Gives a table of the candidates.
        """
        _check_count("max_sms", max_sms, bits=31)
        call = self._call(arguments, named, stream)
        return self._native.tune(call.device("auto"), call.values, call.stream, max_sms).decode(
            errors="replace"
        )

    def prepare(self, /, *arguments: Any, on: Where = "auto", **named: Any) -> None:
        """Builds and loads the code that a call with these arguments would, without running it."""
        call = self._call(arguments, named)
        self._native.prepare(call.device(on), call.values)
        if on != "interp":
            self._warn_of_slow_paths(call)

    def warm(self, /, *arguments: Any, sizes: Sizes, on: Where = "auto", **named: Any) -> None:
        """`prepare` for all these sizes, such as {"M": (1, 8192)}, on all cores.

        The arguments give the other dimensions, and the order of each tensor's axes in memory.
        """
        if not isinstance(sizes, Mapping):
            raise ArgumentError(f'sizes must be a dict such as {{"M": (1, 8192)}}, not {sizes!r}')
        call = self._call(arguments, named)
        self._native.warm(call.device(on), call.values, as_ranges(sizes), False)
        if call.ordinal != HOST and not call.has_pool:
            self._native.warm(call.device(on), call.values, as_ranges(sizes), True)

    def workspace_size(self, /, *arguments: Any, **named: Any) -> int:
        """The bytes of workspace that a call with these arguments can use."""
        call = self._call(arguments, named)
        size = self._native.workspace_size(call.values)
        self._warn_of_slow_paths(call)
        return size

    @property
    def report(self) -> Report:
        return self.report_for()

    @property
    def remarks(self) -> tuple[str, ...]:
        return self.report.remarks

    def report_for(self, /, *arguments: Any, **named: Any) -> Report:
        """The report on the variant that these arguments choose."""
        registers, spilled, shared, notes, remarks, from_cache = self._native.report(
            self._variant(arguments, named)
        )
        return Report(
            registers,
            spilled,
            shared,
            tuple(notes.splitlines()),
            tuple(remarks.splitlines()),
            from_cache,
        )

    @overload
    def emit(
        self, stage: Literal["tile", "sched", "llvm", "ptx"], /, *arguments: Any, **named: Any
    ) -> str: ...
    @overload
    def emit(
        self,
        stage: Literal["cubin", "artifact", "artifact_no_fallback"],
        /,
        *arguments: Any,
        **named: Any,
    ) -> bytes: ...
    def emit(self, stage: str, /, *arguments: Any, **named: Any) -> str | bytes:
        """The code of the variant that these arguments choose."""
        if stage not in _FORMATS:
            raise ArgumentError(f"there is no stage {stage!r}; choose from {', '.join(_FORMATS)}")
        code = self._native.emit(_FORMATS.index(stage), self._variant(arguments, named))
        return code.decode(errors="replace") if stage in _TEXTS else code

    def gradient(
        self,
        inputs: str | Sequence[str],
        *,
        outputs: str | Sequence[str] | None = None,
        half: Literal["forward", "backward"] | None = None,
        deterministic: bool = False,
        schedule: Mapping[str, object] | None = None,
        **parameters: object,
    ) -> "Kernel":
        """The kernel that also computes the gradients of `inputs`, from those of `outputs`.

        By default all outputs of floats have one. `half` keeps only one pass. This kernel's
        parameters carry over, but not its knobs, nor what it sets for single blocks: `schedule`
        and `parameters` are for the gradient's blocks. Its code is built when some is needed.
        """
        asked = {"inputs": inputs, "outputs": outputs, "half": half, "deterministic": deterministic}
        return self._derive(asked, parameters, schedule)

    def as_function(self, *, on: Where = "auto", deterministic: bool = False) -> Function:
        """A function that takes the arguments that aren't `out`, and returns those that are.

        It allocates them, and gives a lone one as itself. Torch's autograd can differentiate it,
        eagerly and in torch.compile. A dimension that only the outputs have is one more argument.
        With `deterministic`, gradients repeat their bits whatever torch's flag says.
        """
        if (key := (on, deterministic)) not in self._functions:
            self._functions[key] = Function(self, on=on, deterministic=deterministic)
        return self._functions[key]

    def as_torch_op(self, name: str) -> Callable[..., None]:
        """Registers the kernel as the operator "namespace::name", which torch.compile can trace."""
        from raddle.torch.library import define

        def declare(index: int, argument: Argument) -> str:
            if argument.shape is None:
                kind = {"bool": "bool", "i32": "SymInt", "u32": "SymInt", "i64": "SymInt"}.get(
                    argument.type, "float"
                )
            else:
                kind = "Tensor" if argument.access == "in" else f"Tensor(a{index}!)"
            # A schema allows defaults only at its end.
            default = "=None" * all(later.name in self.optional for later in self.arguments[index:])
            return f"{kind}{'?' * (argument.name in self.optional)} {argument.name}{default}"

        def run(*arguments: Any) -> None:
            self(*arguments)

        schema = ", ".join(declare(*each) for each in enumerate(self.arguments))
        operator: Callable[..., None] = define(name, f"({schema}) -> ()", run, lambda *_: None)
        return operator

    def _derive(
        self,
        asked: dict[str, Any],
        parameters: dict[str, Any],
        schedule: Mapping[str, object] | None = None,
    ) -> "Kernel":
        if self._again is None:
            raise ArgumentError(
                f"{self.name}: a gradient needs the kernel's source, which an artifact doesn't hold"
            )
        settings = {f"grad.{name}": value for name, value in asked.items() if value is not None}
        return self._again(parameters | settings, schedule)

    def _formulas(self) -> dict[Argument, list[Formula]]:
        return dict(zip(self.arguments, json.loads(self._native.shape_formulas()), strict=True))

    def _absent(self) -> list[str]:
        return self._native.absent()

    def _unfilled(self, absent: Sequence[str]) -> list[str]:
        """The outputs that a call without these tensors may not store all of."""
        if self._again is None:
            return [each.name for each in self.arguments if each.access == "out"]
        return (self._again(dict.fromkeys(absent), None) if absent else self)._native.unfilled()

    def _warn_of_slow_paths(self, call: Call | None = None) -> None:
        """Once for each cause, at the line that called the caller."""
        remarks = self._native.report(call.values if call else [])[4] if self._again else ""
        self._known_variants = self._native.variant_count()
        if _SLOW_PATH not in remarks:
            return
        # An empty tensor never counts as aligned, but costs nothing to load.
        idle = [f": {self.arguments[at].name} is " for at in call.empty()] if call else []
        causes = {
            line.rpartition(" (")[0]: line.replace("warning: ", "", 1)
            for line in remarks.splitlines()
            if line.endswith(_SLOW_PATH) and not any(each in line for each in idle)
        }
        if lines := [line for cause, line in causes.items() if cause not in self._warned]:
            self._warned.update(causes)
            warnings.warn("\n".join(lines), PerformanceWarning, stacklevel=3)

    def _call(self, given: tuple[Any, ...], named: dict[str, Any], stream: Any = None) -> Call:
        ordered = in_order(self.signature, self.arguments, given, named, self.optional)
        return Call(self.arguments, ordered, stream, self.optional)

    def _variant(
        self, given: tuple[Any, ...], named: dict[str, Any]
    ) -> list[_native.Tensor | int | float | None]:
        return self._call(given, named).values if given or named else []
