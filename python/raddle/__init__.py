"""Compile tile kernels, and run them on torch, numpy or any DLPack tensors."""

from raddle import _native, ops
from raddle.errors import (
    ArgumentError,
    ArtifactError,
    CompileError,
    DeviceError,
    Error,
    KernelFault,
    PerformanceWarning,
)
from raddle.runtime.compile import Setting, compile, load
from raddle.runtime.function import Function
from raddle.runtime.kernel import Argument, Kernel, Report

__version__ = _native.version()

__all__ = [
    "Argument",
    "ArgumentError",
    "ArtifactError",
    "CompileError",
    "DeviceError",
    "Error",
    "Function",
    "Kernel",
    "KernelFault",
    "PerformanceWarning",
    "Report",
    "Setting",
    "compile",
    "load",
    "ops",
]
