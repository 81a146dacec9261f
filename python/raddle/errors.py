"""The exceptions that Raddle raises, and its warning."""


class Error(Exception):
    """The base of Raddle's own exceptions."""


class ArgumentError(Error, ValueError):
    """A call breaks a rule of the kernel: a type, a shape, a `requires`."""


class CompileError(Error):
    """The source, a parameter or a schedule is at fault. The message holds the diagnostics."""


class ArtifactError(Error):
    """An artifact is truncated, altered, or of a newer format."""


class DeviceError(Error, RuntimeError):
    """The driver or the card is missing, or has failed."""


class KernelFault(Error, RuntimeError):
    """The simulator or the interpreter found a fault, such as a race."""


class PerformanceWarning(UserWarning):
    """A variant of a kernel takes a path that the compiler expects to cost over 20%."""


def for_status(status: int) -> type[Exception]:
    """The exception for a `raddle_status` of the C API."""
    return {
        1: ArgumentError,
        2: CompileError,
        3: ArtifactError,
        4: DeviceError,
        5: DeviceError,
        6: KernelFault,
        7: MemoryError,
        8: OSError,
    }.get(status, Error)
