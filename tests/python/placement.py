"""Runs a kernel on copies of numpy arrays, laid out in a chosen way on the host or on a GPU."""

import math
import mmap

import numpy as np

from raddle.runtime.tensors import library_type, type_name

_GARBAGE = 0xFF  # NaN in every float type, and -1 in the integers
_MARGIN = 1 << 16  # elements before and after a tensor
_NO_RESERVE = 0x4000


def row_major(shape):
    return [math.prod(max(extent, 1) for extent in shape[axis + 1 :]) for axis in range(len(shape))]


def padded(shape):
    """Strides that leave room past the end of every axis, and keep the rows' alignment."""
    return row_major([*(extent + 3 for extent in shape[:-1]), shape[-1] + 16])


def spread(choice):
    """Strides that take one axis past 2³¹ elements. `choice` picks a leading axis longer than 1."""

    def strides(shape):
        long = [axis for axis, extent in enumerate(shape[:-1]) if extent > 1]
        found = row_major(shape)
        if long:
            axis = long[min(choice, len(long) - 1)]
            found[axis] += (2**27 // (shape[axis] - 1) + 1) * 16
        return found

    return strides


class _Placed:
    """The bytes of an array, in a memory of their own. A large one is mapped but not touched."""

    def __init__(self, array, strides, gpu):
        self.array, self.gpu, width = array, gpu, array.itemsize
        span = sum(max(n - 1, 0) * step for n, step in zip(array.shape, strides, strict=True))
        size, start = (span + 1 + 2 * _MARGIN) * width, _MARGIN * width
        shape, steps = (*array.shape, width), (*(step * width for step in strides), 1)
        given = np.array(array, order="C")[..., None].view(np.uint8)
        if gpu:
            import torch

            self.memory = torch.empty(size, dtype=torch.uint8, device=gpu)
            self.bytes, given = self.memory.as_strided(shape, steps, start), torch.tensor(given)
            elements = self.memory.view(library_type(type_name(array.dtype), of_torch=True))
            self.tensor = elements.as_strided(array.shape, strides, _MARGIN)
        else:
            flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE
            self.memory = np.frombuffer(mmap.mmap(-1, size, flags), np.uint8)
            self.bytes = np.ndarray(shape, np.uint8, self.memory, start, steps)
            self.tensor = np.ndarray(array.shape, array.dtype, self.memory, start, steps[:-1])
        self.is_fenced = size < 2**30
        if self.is_fenced:
            self.memory[:] = _GARBAGE
        self.bytes[...] = given

    def copy_back(self):
        found = self.bytes.cpu().numpy() if self.gpu else self.bytes
        self.array[...] = np.ascontiguousarray(found).view(self.array.dtype)[..., 0]
        self.bytes[...] = _GARBAGE
        assert not self.is_fenced or (self.memory == _GARBAGE).all(), "a store missed its tensor"


def launch(kernel, arguments, strides=row_major, gpu=None):
    """NaN surrounds the tensors. They lie on torch's device `gpu`, or else on the host."""
    placed = {
        position: _Placed(each, strides(each.shape), gpu)
        for position, each in enumerate(arguments)
        if isinstance(each, np.ndarray)
    }
    kernel(*(placed[at].tensor if at in placed else each for at, each in enumerate(arguments)))
    for position, each in placed.items():
        if kernel.arguments[position].access != "in":
            each.copy_back()
