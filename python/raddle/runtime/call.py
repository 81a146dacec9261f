"""Turns the arguments of a Python call into a launch's values, device and stream."""

import functools
import numbers
import sys
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from raddle import _native
from raddle.errors import ArgumentError
from raddle.runtime import tensors
from raddle.runtime.tensors import HOST, Array
from raddle.torch.tensors import is_torch

_DEVICE_KINDS = {"gpu": 1, "sim": 2, "interp": 3}

_open_device = functools.cache(_native.open_device)


@functools.cache
def device_at(ordinal: int) -> _native.Device:
    """The GPU of that ordinal, or the simulator for HOST."""
    return _open_device(_DEVICE_KINDS["sim" if ordinal == HOST else "gpu"], max(ordinal, 0))


def torch_memory(size: int, ordinal: int) -> Array:
    """Memory that torch reuses only after the work now on its current stream."""
    torch = sys.modules["torch"]
    return torch.empty(size, dtype=torch.uint8, device="cpu" if ordinal == HOST else ordinal)


class Argument(NamedTuple):
    """One argument of a kernel."""

    name: str
    type: str
    shape: tuple[str, ...] | None
    """Each extent as the author wrote it; None for a scalar."""
    access: str
    """'in', 'out' or 'inout'."""


def in_order(
    signature: str,
    arguments: Sequence[Argument],
    given: Sequence[Any],
    named: Mapping[str, Any],
    optional: Collection[str],
) -> Sequence[Any]:
    """Merges positional and keyword arguments by Python's rules."""
    if len(given) == len(arguments) and not named:
        return given
    if len(given) > len(arguments):
        raise TypeError(f"{signature} takes {len(arguments)} arguments, not {len(given)}")
    names = [argument.name for argument in arguments]
    for name in named:
        if name not in names:
            raise TypeError(f"{signature} has no argument '{name}'")
        if name in names[: len(given)]:
            raise TypeError(f"{signature} got two values for '{name}'")
    rest = names[len(given) :]
    if missing := [f"'{name}'" for name in rest if name not in named and name not in optional]:
        raise TypeError(f"{signature} is missing {', '.join(missing)}")
    return [*given, *(named.get(name) for name in rest)]


def _scalar(value: object) -> int | float:
    if isinstance(value, float):
        return value
    if type(value).__module__ == "numpy" and getattr(value, "ndim", None) == 0:
        value = value.item()  # type: ignore[attr-defined]
    if isinstance(value, numbers.Integral):
        if not -(2**63) <= int(value) < 2**63:
            raise TypeError(f"{value} does not fit in 64 bits")
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    raise TypeError(f"expected a number, not {type(value).__name__}")


def _place(ordinal: int) -> str:
    return "the host" if ordinal == HOST else f"GPU {ordinal}"


def _current_stream(library: str, ordinal: int) -> Any:
    cuda = sys.modules[library].cuda
    return cuda.current_stream(ordinal) if library == "torch" else cuda.get_current_stream(ordinal)


def _handle(stream: Any) -> int:
    # torch's streams have `cuda_stream`, and CuPy's have `ptr`.
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not isinstance(handle, int | None):
        raise ArgumentError(f"stream: expected a stream or its handle, not {stream!r}")
    return handle or 0


class Call:
    """The values of one launch, and where it runs."""

    def __init__(
        self,
        arguments: Sequence[Argument],
        given: Sequence[Any],
        stream: Any,
        optional: Collection[str],
    ) -> None:
        self.ordinal = HOST
        self.stream = 0
        self._library: str | None = None  # that of GPU tensors, if it has streams and a pool
        self._first: str | None = None
        self._stream_object = stream
        self._given = given
        self.values = [
            None if value is None and each.name in optional else self._convert(each, value)
            for each, value in zip(arguments, given, strict=True)
        ]

    def device(self, on: str) -> _native.Device:
        if on == "auto":
            on = "sim" if self.ordinal == HOST else "gpu"
        if on not in _DEVICE_KINDS:
            raise ArgumentError(f"on={on!r} is none of 'auto', 'gpu', 'sim' and 'interp'")
        if (on == "gpu") == (self.ordinal == HOST):
            needed = "a GPU" if on == "gpu" else "the host"
            raise ArgumentError(
                f"on={on!r} needs tensors on {needed}, but they are on {_place(self.ordinal)}"
            )
        return _open_device(_DEVICE_KINDS[on], max(self.ordinal, 0))

    @property
    def has_pool(self) -> bool:
        """Whether the tensors' library can supply a workspace."""
        return self._library is not None

    def empty(self) -> list[int]:
        """The positions of the tensors that show a shape without elements."""
        return [at for at, each in enumerate(self._given) if 0 in getattr(each, "shape", ())]

    def borrow(self, workspace: Array) -> tuple[int, int]:
        """The address and size of the caller's workspace."""
        try:
            self._check_device("workspace", workspace)
            return tensors.as_memory(workspace, self.ordinal, self.stream)
        except TypeError as error:
            raise ArgumentError(f"workspace: {error}") from None

    def pooled_workspace(self, size: int, captured: list[Array]) -> Array | None:
        """Memory that the tensors' library reuses only after the work on this call's stream."""
        if self._library == "torch":
            cuda = sys.modules["torch"].cuda
            stream = (
                cuda.ExternalStream(self.stream, self.ordinal)
                if self.stream
                else cuda.default_stream(self.ordinal)
            )
            with cuda.stream(stream):
                return torch_memory(size, self.ordinal)
        if self._library == "cupy" and hasattr(self._stream_object, "ptr"):
            cupy = sys.modules["cupy"]
            with cupy.cuda.Device(self.ordinal), self._stream_object:
                memory = cupy.empty(size, "uint8")
                if self._stream_object.is_capturing():
                    captured.append(memory)  # CuPy's pool doesn't hold memory back for a graph.
            return memory
        return None

    def _convert(self, argument: Argument, value: Any) -> _native.Tensor | int | float:
        try:
            if argument.shape is None:
                return _scalar(value)
            self._check_device(argument.name, value)
            written = argument.access != "in"
            packed = argument.type if argument.type in tensors.PACKED else ""
            return tensors.describe(value, self.ordinal, self.stream, written, packed)
        except TypeError as error:
            raise ArgumentError(f"argument '{argument.name}': {error}") from None

    def _check_device(self, name: str, array: Array) -> None:
        """The first tensor settles the device, and the others must agree."""
        ordinal = tensors.locate(array)
        if self._first is not None:
            if ordinal != self.ordinal:
                raise TypeError(
                    f"it is on {_place(ordinal)}, but '{self._first}' is on "
                    f"{_place(self.ordinal)}; move them to one device"
                )
            return
        self._first, self.ordinal = name, ordinal
        if ordinal != HOST:
            self._choose_stream()

    def _choose_stream(self) -> None:
        """torch and CuPy bypass DLPack's ordering of streams, so their current one is used."""
        libraries = [
            library
            for library, owns in (("torch", is_torch), ("cupy", tensors.is_cupy))
            if any(map(owns, self._given))
        ]
        self._library = libraries[0] if libraries else None
        if self._stream_object is None and libraries:
            current = [_current_stream(library, self.ordinal) for library in libraries]
            if len(set(map(_handle, current))) > 1:
                raise ArgumentError(
                    "torch and CuPy have different current streams; pass the one to use as `stream`"
                )
            self._stream_object = current[0]
        self.stream = _handle(self._stream_object)
