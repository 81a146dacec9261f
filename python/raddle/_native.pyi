from collections.abc import Callable

DLPACK_VERSION: tuple[int, int]

def version() -> str: ...

class Buffer:
    @property
    def address(self) -> int: ...

class Device:
    def allocate(self, size: int, /) -> Buffer: ...
    def synchronize(self, stream: int, /) -> None: ...

def open_device(kind: int, ordinal: int, /) -> Device: ...

class Tensor:
    @staticmethod
    def from_address(
        address: int, type: str, shape: tuple[int, ...], strides: tuple[int, ...], packed: str, /
    ) -> Tensor: ...
    @staticmethod
    def from_dlpack(capsule: object, ordinal: int, written: bool, packed: str, /) -> Tensor: ...

def memory_of(capsule: object, ordinal: int, /) -> tuple[int, int]: ...

_Values = list[Tensor | int | float | None]

class Kernel:
    def name(self) -> str: ...
    def signature(self) -> str: ...
    def arguments(self) -> list[tuple[str, str, tuple[str, ...] | None, str]]: ...
    def optional(self) -> list[str]: ...
    def workspace_size(self, values: _Values, /) -> int: ...
    def prepare(self, device: Device, values: _Values, /) -> None: ...
    def warm(
        self,
        device: Device,
        values: _Values,
        ranges: list[tuple[str, int, int]],
        no_workspace: bool,
        /,
    ) -> None: ...
    def launch(
        self,
        device: Device,
        values: _Values,
        stream: int,
        workspace: int,
        workspace_bytes: int,
        max_sms: int,
        seed: int,
        /,
    ) -> None: ...
    def variant_count(self) -> int: ...
    def call_directly(
        self,
        arguments: tuple[object, ...],
        known: int,
        device_at: Callable[[int], Device],
        allocate: Callable[[int, int], object],
        /,
    ) -> bool: ...
    def tune(self, device: Device, values: _Values, stream: int, max_sms: int, /) -> bytes: ...
    def emit(self, format: int, values: _Values, /) -> bytes: ...
    def report(self, values: _Values, /) -> tuple[int, int, int, str, str, bool]: ...

def compile(
    source: bytes,
    is_path: bool,
    name: str,
    parameters: list[tuple[str, str]],
    schedule: list[tuple[str, str]],
    targets: str,
    debug_barriers: bool,
    lazy: bool,
    ignore_tuning: bool,
    ignore_cache: bool,
    imports: list[tuple[bytes, bool]],
    ranges: list[tuple[str, int, int]],
    /,
) -> Kernel: ...
def load(artifact: bytes, /) -> Kernel: ...
