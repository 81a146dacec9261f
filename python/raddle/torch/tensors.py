"""Recognizes torch's tensors."""

import sys
from typing import Any


def is_torch(array: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor)


def wants_determinism(array: object) -> bool:
    return is_torch(array) and sys.modules["torch"].are_deterministic_algorithms_enabled()


def check_plain(tensor: Any) -> None:
    """Refuses a tensor whose memory doesn't hold its values as they are."""
    torch = sys.modules["torch"]
    if tensor.is_nested:
        raise TypeError("it is nested; pass its values, or pad it")
    if tensor.layout != torch.strided:
        raise TypeError(f"its layout is {tensor.layout}; make it dense")
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise TypeError(
            f"it is a {type(tensor).__name__}, whose values need not lie in its memory; pass a "
            "plain tensor, or call the kernel through as_torch_op()"
        )
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        raise TypeError("a transform of torch.func wraps it; call the kernel outside the transform")
    if tensor.is_neg():
        raise TypeError("it is a lazily negated view; call resolve_neg() on it")
    if tensor.data_ptr() == tensor.storage_offset() * tensor.itemsize and tensor.numel():
        raise TypeError("its storage has no memory; pass a tensor that is allocated")
