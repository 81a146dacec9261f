"""What the operators need of their operands, alike for torch, numpy and CuPy."""

import math
import sys
from types import ModuleType

from raddle.errors import ArgumentError
from raddle.runtime.call import Argument, Call
from raddle.runtime.tensors import Array, empty, is_array, is_cupy, type_name
from raddle.torch.tensors import is_torch

FP8 = "e4m3", "e5m2"
WIDE = "bf16", "f16", "f32"


def element_type(
    operator: str, allowed: tuple[str, ...] = ("bf16", "f16"), /, **operands: Array
) -> str:
    """Checks that the operator can take these operands, and gives the type that they share."""
    types = {}
    for name, array in operands.items():
        if not is_array(array):
            raise ArgumentError(
                f"{operator} takes torch tensors, or numpy or CuPy arrays, "
                f"but {name} is a {type(array).__name__}"
            )
        types[name] = type_name(array.dtype)
    shared, *others = set(types.values())
    if others:
        listed = ", ".join(f"{name} is {each}" for name, each in types.items())
        raise ArgumentError(f"{operator} needs operands of one type, but {listed}")
    if shared not in allowed:
        raise NotImplementedError(
            f"{operator} takes {' or '.join(allowed)}, not {shared}, for {', '.join(types)}"
        )
    return shared


def bind_sizes(operator: str, /, **operands: tuple[Array, str]) -> dict[str, int]:
    """Checks each operand against the names of its axes, and gives the size of each name.

    An axis named "key_heads" must also divide "heads". This repeats checks of the runtime's, since
    torch traces with symbolic sizes, and the messages name the operator's arguments.
    """
    sizes: dict[str, int] = {}
    for name, (array, axes) in operands.items():
        names = axes.split()
        known = [axis for axis in names if axis in sizes]
        if array.ndim != len(names) or any(
            sizes.setdefault(axis, size) != size
            for axis, size in zip(names, array.shape, strict=True)
        ):
            where = "".join(f", {axis} = {sizes[axis]}" for axis in known)
            raise ArgumentError(
                f"{operator} needs {name} to be [{', '.join(names)}]{where}, "
                f"but it is {list(array.shape)}"
            )
    shared = sizes.get("key_heads")
    if shared is not None and (shared == 0 or sizes["heads"] % shared != 0):
        raise ArgumentError(
            f"{operator} needs the {shared} key heads to divide the {sizes['heads']} of query"
        )
    return sizes


def softmax_scale(scale: float | None, dim: int) -> float:
    return float(max(dim, 1) ** -0.5 if scale is None else scale)


def chosen_type(operator: str, keyword: str, dtype: object, allowed: tuple[str, ...]) -> str:
    """The type that the caller asks for; by default, the first that is allowed."""
    name = allowed[0] if dtype is None else type_name(dtype)
    if name not in allowed:
        raise NotImplementedError(
            f"{operator} takes {' or '.join(allowed)}, not {name}, for {keyword}"
        )
    return name


def library(array: Array) -> ModuleType:
    return sys.modules["torch" if is_torch(array) else "cupy" if is_cupy(array) else "numpy"]


def converted(array: Array, element: str | None = None) -> Array:
    """A row-major copy, by default of the same type."""
    copy = empty(array, *array.shape, element=element)
    copy[...] = array
    return copy


def shaped(array: Array, *shape: int) -> Array:
    if array.ndim == len(shape) and array.shape == shape:  # A view would cost microseconds.
        return array
    view = array.reshape(shape)
    # torch refuses to record an in-place update of a view that was made under no_grad.
    return view.detach() if is_torch(view) and not view.requires_grad else view


def as_rows(array: Array) -> Array:
    return array if array.ndim == 2 else array.reshape(math.prod(array.shape[:-1]), array.shape[-1])


def expand(array: Array, *shape: int) -> Array:
    if is_torch(array):
        return array.expand(shape)
    return library(array).broadcast_to(array, shape)


def is_capturing(array: Array) -> bool:
    """Whether a CUDA graph is being captured, so that the host can't wait for the array."""
    if is_cupy(array):
        return bool(sys.modules["cupy"].cuda.get_current_stream().is_capturing())
    on_gpu = is_torch(array) and array.is_cuda
    return bool(on_gpu and sys.modules["torch"].cuda.is_current_stream_capturing())


def synchronize(array: Array) -> None:
    """Waits for the launches that have been started on the array's stream."""
    call = Call([Argument("array", type_name(array.dtype), (), "in")], [array], None, ())
    call.device("auto").synchronize(call.stream)


def cdiv(a: int, b: int) -> int:
    return -(-a // b)
