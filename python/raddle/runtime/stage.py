"""A kernel, or one half of its gradient, that allocates its own outputs."""

import functools
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from raddle.errors import ArgumentError
from raddle.runtime import shapes, tensors
from raddle.runtime.call import Argument
from raddle.runtime.shapes import Formula, Size
from raddle.runtime.tensors import PACKED, Array

_ROW_BYTES = 16  # TMA can follow strides that are multiples of this.
_REMEMBERED_SIZES = 256

Layout = tuple[list[Size], Size | None]
"""A shape, and the length that its rows are then cut to, if they are padded."""


class Stage:
    """Takes the arguments that aren't `out`, then the free dimensions, and gives the `out`s.

    Tensors that are `absent` are None, and aren't allocated. The `unfilled` start as zeros, and the
    `padded` get rows of whole 16 bytes. With `models`, each output lies in memory as its model
    does, and a model that the kernel doesn't take is taken before its arguments.
    """

    def __init__(
        self,
        name: str,
        launch: Callable[..., None],
        declared: Mapping[Argument, list[Formula]],
        *,
        free: Sequence[Argument] = (),
        absent: Collection[str] = (),
        unfilled: Collection[str] = (),
        padded: Collection[str] = (),
        models: Sequence[Argument] = (),
    ) -> None:
        self.name, self._launch, self.declared = name, launch, declared
        self._free, self._unfilled, self._padded = free, unfilled, padded
        own = [each for each in declared if each.access != "out"]
        named = {each.name for each in own}
        lent = [each._replace(access="in") for each in models if each.name not in named]
        self.taken = [*lent, *own, *free]
        self.made = [each for each in declared if each.access == "out" and each.name not in absent]
        present = [(at, each) for at, each in enumerate(self.taken) if each.name not in absent]
        self.updated = [at for at, each in present if each.access == "inout"]
        """Positions in `taken`."""
        self.results = [*self.made, *(self.taken[at] for at in self.updated)]
        """What `on_copies` gives."""
        self._tensors = [at for at, each in present if each.shape is not None]
        if not self._tensors:
            raise ArgumentError(f"{name} is given no tensor, which would tell its outputs' device")
        self._packed = [
            (index, at) for index, at in enumerate(self._tensors) if self.taken[at].type in PACKED
        ]
        names = [each.name for each in (*self.taken, *self.made)]
        self._models = [names.index(each.name) for each in models]
        self._order = [names.index(each.name) if each.name in names else -1 for each in declared]
        used = set(shapes.names_in(extent for shape in declared.values() for extent in shape))
        self._sizing = [at for at, each in present if each.shape is None and each.name in used]
        self._solutions: dict[tuple[str, ...], dict[str, Formula]] = {}
        self._remembered_layouts = functools.lru_cache(_REMEMBERED_SIZES)(self._layouts)

    def __call__(self, values: Sequence[Any]) -> list[Array]:
        """It updates the `inout`s in place."""
        outputs = self.allocate(values)
        pool = [*values, *outputs, None]
        self._launch(*map(pool.__getitem__, self._order))
        return outputs

    def on_copies(self, values: Sequence[Any], *, launches: bool = True) -> list[Array]:
        """Leaves torch's tensors as they are, and gives the new `inout`s after the `out`s."""
        values = list(values)
        for at in self.updated:
            values[at] = values[at].clone()
        outputs = self(values) if launches else self.allocate(values)
        return outputs + [values[at] for at in self.updated]

    def allocate(self, values: Sequence[Any]) -> list[Array]:
        if self._models:
            pairs = zip(self._models, self.made, strict=True)
            return [_empty_like(values[at], each.type) for at, each in pairs]
        try:
            sizes = [values[at].shape for at in self._tensors]
        except AttributeError:
            self.check_arrays(values)
            raise
        for index, at in self._packed:
            sizes[index] = tuple(shapes.unpacked_shape(values[at]))
        for at in self._sizing:
            sizes.append(values[at])
        try:
            layouts = self._remembered_layouts(*sizes)
        except TypeError:  # Symbols have no hash.
            layouts = self._layouts(*sizes)
        like = values[self._tensors[0]]
        outputs = []
        for each, (shape, length) in zip(self.made, layouts, strict=True):
            array = tensors.empty(like, *shape, element=each.type)
            if each.name in self._unfilled:
                (tensors.reinterpreted(array, "u8") if each.type in PACKED else array)[...] = 0
            outputs.append(array if length is None else array[..., :length])
        return outputs

    def check_arrays(self, values: Sequence[Any]) -> None:
        for at in self._tensors:
            if not tensors.is_array(values[at]):
                raise ArgumentError(
                    f"argument '{self.taken[at].name}': expected a torch tensor, or a numpy or "
                    f"CuPy array, not {type(values[at]).__name__}"
                )

    def _layouts(self, *sizes: Any) -> list[Layout]:
        known = self._bind(sizes)
        layouts: list[Layout] = []
        for each in self.made:
            formulas = self.declared[each]
            shape = [max(shapes.evaluate(formula, known), 0) for formula in formulas]
            if each.type in PACKED:
                shape[-1] //= 2
            length = None
            # A row of a fixed length is one tile's, which the compiler has chosen.
            if each.name in self._padded and len(shape) > 1 and not isinstance(formulas[-1], int):
                length, shape[-1] = shape[-1], _padded(shape[-1], each.type)
            layouts.append((shape, length))
        return layouts

    def _bind(self, sizes: Sequence[Any]) -> dict[str, Size]:
        """The dimensions and the scalars, from the shapes and then the `_sizing` values."""
        known: dict[str, Size] = {}
        extents: dict[str, Formula] = {}
        for at, given in zip(self._tensors + self._sizing, sizes, strict=True):
            each = self.taken[at]
            if each.shape is not None:
                for axis, pair in enumerate(zip(self.declared[each], given, strict=False)):
                    label = f"{each.name}.shape[{axis}]"
                    extents[label], known[label] = pair
            elif not (each in self._free and (given is None or given < 0)):
                known[each.name] = float(given) if each.type == "f32" else given
        if (solved := self._solutions.get(tuple(known))) is None:
            solved = self._solutions[tuple(known)] = shapes.solve(extents, known)
        for name, formula in solved.items():
            known[name] = shapes.evaluate(formula, known)
        for name in (each.name for each in self._free if each.name not in known):
            raise ArgumentError(
                f"{self.name}: no given tensor tells the dimension {name}, which an output has; "
                f"pass it as a keyword, as in {name}=8"
            )
        return known


def _padded(length: Size, element: str) -> Size:
    unit = _ROW_BYTES // tensors.library_type(element, True).itemsize
    return (length + unit - 1) // unit * unit


def _empty_like(model: Array, element: str) -> Array:
    """Autograd would copy a parameter's gradient that lay otherwise."""
    return sys.modules["torch"].empty_like(model, dtype=tensors.library_type(element, True))
