"""The two ways to get a kernel."""

import numbers
import os
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path

from raddle import _native
from raddle.errors import ArgumentError
from raddle.runtime.kernel import Kernel, Sizes, as_ranges
from raddle.runtime.tensors import type_name

Setting = object
"""A bool, a number, a torch or numpy type, or text as it would stand in source, such as "f16"."""

Source = str | os.PathLike[str]


def _as_source(value: Setting) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool) or type(value).__name__ in ("bool", "bool_"):  # numpy's too
        return "true" if value else "false"
    if isinstance(value, list | tuple) and all(isinstance(each, str) for each in value):
        return ",".join(value)  # the names for `constant`
    if isinstance(value, numbers.Real):
        return str(value)
    return type_name(value) if isinstance(value, Hashable) else str(value)


def _settings(values: Mapping[str, Setting]) -> list[tuple[str, str]]:
    return [(name, _as_source(value)) for name, value in values.items()]


def _encode(source: Source, marks: str) -> tuple[bytes, bool]:
    """Its bytes, and whether they are a path. Text holds one of `marks`, and names no file."""
    if isinstance(source, str) and set(marks) & set(source) and not os.path.isfile(source):
        return source.encode(errors="surrogateescape"), False
    os.stat(source)  # raises Python's usual FileNotFoundError
    return os.fsencode(source), True


def compile(
    source: Source,
    kernel: str | None = None,
    *,
    imports: Source | Sequence[Source] = (),
    schedule: Mapping[str, Setting] | None = None,
    sizes: Sizes | None = None,
    target: str | None = None,
    debug_barriers: bool = False,
    lazy: bool = False,
    ignore_tuning: bool = False,
    ignore_cache: bool = False,
    **parameters: Setting,
) -> Kernel:
    """Compiles a kernel, letting other Python threads run meanwhile.

    `source` is a path, or source text, which is any string that holds a `{` and names no file.
    `kernel` is needless where the source has only one. `schedule` pins knobs, and the remaining
    keywords set the kernel's parameters. `target` defaults to the GPU present, else "sm_90a".
    `imports` are more paths or texts, whose functions and constants those parameters can name.
    `sizes`, such as {"M": (1, 8192), "K": 4096}, are those that an artifact is to be fast at.
    With `debug_barriers`, a wait times out and names its barrier instead of hanging. With `lazy`,
    no code is built until some is needed. With `ignore_tuning`, calls don't use what `tune` kept.
    With `ignore_cache`, the disk cache of compiled code is neither read nor filled.
    """
    if isinstance(imports, str | os.PathLike):
        imports = [imports]
    elif not isinstance(imports, Sequence):  # A kernel may have a parameter of this name.
        parameters["imports"], imports = imports, ()
    if not isinstance(sizes, Mapping | None):  # Likewise.
        parameters["sizes"], sizes = sizes, None
    added = [_encode(each, '{="') for each in imports]
    if any(b"\0" in text for text, _ in added):
        raise ArgumentError("imports: source text can't hold a zero byte")
    ranges = as_ranges(sizes or {})

    def build(
        text: tuple[bytes | _native.Kernel, bool],
        own: Mapping[str, Setting],
        knobs: Mapping[str, Setting] | None,
        is_lazy: bool,
    ) -> Kernel:
        native = _native.compile(
            *text,
            kernel or "",
            _settings(own),
            _settings(knobs or {}),
            target or "",
            debug_barriers,
            is_lazy,
            ignore_tuning,
            ignore_cache,
            added,
            ranges,
        )
        return Kernel(native, lambda more, pins: build((native, False), more, pins, True))

    compiled = build(_encode(source, "{"), parameters, schedule, lazy)
    if not lazy:
        compiled._warn_of_slow_paths()
    return compiled


def load(artifact: str | os.PathLike[str] | bytes) -> Kernel:
    """Loads an artifact from its path or its bytes."""
    data = artifact if isinstance(artifact, bytes) else Path(artifact).read_bytes()
    return Kernel(_native.load(data))
