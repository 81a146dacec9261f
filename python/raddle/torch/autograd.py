"""Tells autograd what a kernel writes, and refuses the derivatives that it would lose."""

import sys
from collections.abc import Iterable
from typing import Any
from weakref import WeakValueDictionary

from raddle.torch.tensors import is_torch

FUNCTIONS: WeakValueDictionary[str, Any] = WeakValueDictionary()
"""Each `raddle.Function` by its key, for the graphs that torch traces."""


def refuse_gradients(owner: str, values: Iterable[tuple[str, Any]]) -> None:
    for name, value in values:
        if is_torch(value) and value.requires_grad and sys.modules["torch"].is_grad_enabled():
            raise NotImplementedError(
                f"{owner} computes no gradients, but {name} requires one; call it under "
                "torch.no_grad() or in a torch.autograd.Function, or detach the tensor"
            )


def refuse_tangents(owner: str, values: Iterable[tuple[str, Any]]) -> None:
    torch = sys.modules.get("torch")
    if torch is None or torch.autograd.forward_ad._current_level < 0:
        return
    # A dispatch mode runs below autograd, where torch can't unpack a dual tensor.
    if torch._C._dispatch_tls_is_dispatch_key_excluded(torch.DispatchKey.ADInplaceOrView):
        return
    for name, value in values:
        # A batched tensor can't be unpacked. It is refused later, or vmap passes its slices.
        if not is_torch(value) or torch._C._functorch.is_batchedtensor(value):
            continue
        if torch.autograd.forward_ad.unpack_dual(value).tangent is not None:
            raise NotImplementedError(
                f"{owner} computes no forward-mode derivatives, but {name} has a tangent; "
                "call it in a torch.autograd.Function with a jvp, or detach the tensor"
            )


def refuse_transforms(owner: str) -> None:
    if sys.modules["torch"]._C._are_functorch_transforms_active():
        raise NotImplementedError(f"{owner} has no gradients under torch.func; use torch.autograd")


def refuse_derivatives(owner: str, values: list[tuple[str, Any]]) -> None:
    """Raises if a derivative of either mode would have to pass through these named values."""
    refuse_gradients(owner, values)
    refuse_tangents(owner, values)


def mark_written(arrays: Iterable[Any]) -> None:
    """Bumps the versions, by which autograd knows that a saved tensor was overwritten."""
    for array in filter(is_torch, arrays):
        torch = sys.modules["torch"]
        increment = torch.autograd.graph.increment_version
        if torch.compiler.is_dynamo_compiling():  # A traced graph would drop it.
            increment = torch.compiler.disable(increment)
        increment(array)
