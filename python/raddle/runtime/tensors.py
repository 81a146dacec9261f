"""Describes the tensors of other libraries to the runtime. It imports none of them."""

import functools
import importlib
import sys
from typing import Any

from raddle._native import DLPACK_VERSION, Tensor, memory_of
from raddle.torch.tensors import check_plain, is_torch

Array = Any
"""A torch tensor, a numpy or CuPy array, or anything with `__dlpack__`."""

HOST = -1
"""The ordinal that stands for host memory."""

PACKED = ("e2m1", "i4", "u4")
"""The types whose elements lie two to a byte."""

DIFFERENTIABLE = ("f32", "tf32", "bf16", "f16", "e4m3", "e5m2")
"""The types of the outputs that autograd follows."""

_DLPACK_HOST = (1, 3)  # pageable, pinned
_DLPACK_CUDA = (2, 13)  # device, managed
_DLPACK_DEFAULT_STREAM = 1

_TYPE_NAMES = {
    "bool": "bool",
    "int4": "i4",
    "uint4": "u4",
    "int8": "i8",
    "uint8": "u8",
    "int32": "i32",
    "uint32": "u32",
    "int64": "i64",
    "float32": "f32",
    "float16": "f16",
    "bfloat16": "bf16",
    "float8_e4m3fn": "e4m3",
    "float8_e5m2": "e5m2",
    "float8_e8m0fnu": "e8m0",
    "float4_e2m1fn": "e2m1",
    "float4_e2m1fn_x2": "e2m1",
}


def is_numpy(array: object) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(array, numpy.ndarray)


def is_cupy(array: object) -> bool:
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(array, cupy.ndarray)


def is_array(array: object) -> bool:
    """Whether it is of a library in which Raddle can allocate."""
    return is_torch(array) or is_numpy(array) or is_cupy(array)


@functools.cache
def type_name(dtype: object) -> str:
    """The tile language's name for a torch or numpy type; where it has none, the library's."""
    name = str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")
    return _TYPE_NAMES.get(name, name)


@functools.cache
def library_type(name: str, of_torch: bool) -> Any:
    """The torch or numpy type for one of the language's. That for 4 bits holds pairs."""
    if name in PACKED:
        spelled = "float4_e2m1fn_x2" if of_torch and name == "e2m1" else "uint8"
    else:
        stored = "f32" if name == "tf32" else name
        spelled = next(theirs for theirs, ours in _TYPE_NAMES.items() if ours == stored)
    library = sys.modules["torch" if of_torch else "numpy"]
    return getattr(library, spelled, None) or getattr(importlib.import_module("ml_dtypes"), spelled)


def empty(like: Array, *shape: int, element: str | None = None) -> Array:
    """A row-major array of the library and on the device of `like`, by default of its type."""
    of_torch = is_torch(like)
    dtype = library_type(element, of_torch) if element else like.dtype
    if of_torch:
        if element == "e2m1":  # In its deterministic mode torch fills new memory, but no FP4.
            return empty(like, *shape, element="u8").view(dtype)
        return like.new_empty(shape, dtype=dtype)
    if is_cupy(like):
        with like.device:
            return sys.modules["cupy"].empty(shape, dtype)
    return sys.modules["numpy"].empty(shape, dtype)


def reinterpreted(array: Array, element: str) -> Array:
    return array.view(library_type(element, is_torch(array)))


def locate(array: Array) -> int:
    """The ordinal of the GPU that holds the array, or HOST."""
    if is_torch(array):
        if not (array.is_cuda or array.is_cpu):
            raise TypeError(f"it is on the device '{array.device}'; move it to 'cuda' or 'cpu'")
        return int(array.get_device())
    if is_cupy(array):
        return int(array.device.id)
    if not (hasattr(array, "__dlpack__") and hasattr(array, "__dlpack_device__")):
        raise TypeError(f"expected a torch, numpy or DLPack tensor, not {type(array).__name__}")
    kind, ordinal = array.__dlpack_device__()
    if kind in _DLPACK_CUDA:
        return int(ordinal)
    if kind in _DLPACK_HOST:
        return HOST
    raise TypeError(f"it is on DLPack's device type {int(kind)}; move it to CUDA or the host")


def is_masked(array: object) -> bool:
    masked = sys.modules.get("numpy.ma")
    return masked is not None and isinstance(array, masked.MaskedArray)


def describe(array: Array, ordinal: int, stream: int, written: bool, packed: str) -> Tensor:
    """`ordinal` is what `locate` gave. On a GPU, `stream` is the one that will use the array.

    Unless `packed` is empty, an array of bytes is taken as pairs of the type that it names.
    """
    # These bypass DLPack, which is slow in torch and lacks bf16 in numpy and CuPy.
    if is_torch(array):
        check_plain(array)
        element = type_name(array.dtype)
        return Tensor.from_address(array.data_ptr(), element, array.shape, array.stride(), packed)
    if is_numpy(array):
        _check_numpy(array, written)
        address = array.ctypes.data
    elif is_cupy(array):
        if any(stride % array.itemsize for stride in array.strides):
            raise TypeError("its elements are not aligned to their size; copy it")
        address = array.data.ptr
    else:
        return Tensor.from_dlpack(_export(array, ordinal, stream), ordinal, written, packed)
    strides = tuple(stride // max(array.itemsize, 1) for stride in array.strides)
    return Tensor.from_address(address, type_name(array.dtype), array.shape, strides, packed)


def as_memory(array: Array, ordinal: int, stream: int) -> tuple[int, int]:
    """The address and the size of a contiguous array of any type."""
    if is_torch(array):
        check_plain(array)
        if not array.is_contiguous():
            raise TypeError("it must be contiguous")
        return array.data_ptr(), array.nbytes
    if is_cupy(array):
        if not array.flags.c_contiguous:
            raise TypeError("it must be contiguous")
        return array.data.ptr, array.nbytes
    return memory_of(_export(array, ordinal, stream), ordinal)


def _check_numpy(array: Array, written: bool) -> None:
    if is_masked(array):
        raise TypeError("a kernel would ignore its mask; pass its filled() or its data")
    if written and not array.flags.writeable:
        raise TypeError("the kernel writes it, but it is read-only")
    if not array.flags.aligned:
        raise TypeError("its elements are not aligned to their size; copy it")
    if not array.dtype.isnative:
        raise TypeError("its bytes are swapped; convert it with astype(dtype.newbyteorder('='))")
    if type_name(array.dtype) == "e2m1":
        raise TypeError("it has a byte for each element; pack them in pairs, as uint8")


def _export(array: Array, ordinal: int, stream: int) -> object:
    """The array's capsule. On a GPU, `stream` then waits for whatever is still producing it."""
    options = {} if ordinal == HOST else {"stream": stream or _DLPACK_DEFAULT_STREAM}
    try:
        try:
            return array.__dlpack__(**options, max_version=DLPACK_VERSION)
        except TypeError:  # A library from before DLPack 1 takes no max_version.
            return array.__dlpack__(**options)
    except BufferError as error:
        raise TypeError(f"its library can't export it through DLPack: {error}") from None
