"""Registers a function that launches kernels as an operator of torch's dispatcher."""

from collections.abc import Callable
from typing import Any

import torch

from raddle.torch import autograd

_libraries: dict[str, torch.library.Library] = {}

# The keys of a call on dense tensors that nothing traces, transforms or intercepts.
_EAGER = {
    torch.DispatchKeySet(backend).add(autograd).raw_repr()
    for backend, autograd in [
        (torch.DispatchKey.CPU, torch.DispatchKey.AutogradCPU),
        (torch.DispatchKey.CUDA, torch.DispatchKey.AutogradCUDA),
    ]
}


def define(
    qualified_name: str,
    schema: str,
    run: Callable[..., Any],
    fake: Callable[..., Any],
    differentiable: bool = False,
) -> Any:
    """Defines the operator "namespace::name", in place of any that was so defined before.

    `fake` takes the tensors that have no memory. If `differentiable`, `run` also takes those that
    need a gradient; any other derivative is refused. torch.library.custom_op isn't used, as it
    would give zeros for a tangent, and no gradient through a tensor that is written.
    """
    namespace, _, name = qualified_name.partition("::")
    if not (namespace.isidentifier() and name):
        raise ValueError(f"an operator needs a name like 'my::gemm', not {qualified_name!r}")
    if earlier := _libraries.pop(qualified_name, None):
        earlier._destroy()
    library = _libraries[qualified_name] = torch.library.Library(namespace, "FRAGMENT")
    library.define(name + schema, tags=torch.Tag.pt2_compliant_tag)
    library.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(qualified_name, fake, lib=library)

    packet, _, overload = name.partition(".")
    operator = getattr(getattr(getattr(torch.ops, namespace), packet), overload or "default")
    library.impl(
        name, _autograd_kernel(operator, run, differentiable), "Autograd", with_keyset=True
    )
    return operator


def _autograd_kernel(
    operator: Any, run: Callable[..., Any], differentiable: bool
) -> Callable[..., Any]:
    """Each level of torch.func passes through this, so none can lose a derivative."""
    name, declared = operator._opname, operator._schema.arguments
    names = [argument.name for argument in declared]
    written = [
        at for at, each in enumerate(declared) if each.alias_info and each.alias_info.is_write
    ]
    lists = [at for at, each in enumerate(declared) if str(each.type) == "List[Optional[Tensor]]"]

    def kernel(keys: torch.DispatchKeySet, /, *arguments: Any, **named: Any) -> Any:
        values = [*zip(names, arguments, strict=False), *named.items()]
        # torch's test for gradients skips a list that holds None.
        listed = [each for at in lists for each in arguments[at]]
        values += (("a tensor", each) for each in listed)
        autograd.refuse_tangents(name, values)
        if torch.is_grad_enabled() and torch._C._any_requires_grad(*arguments, *listed, **named):
            if differentiable:
                autograd.refuse_transforms(name)
                return run(*arguments, **named)
            autograd.refuse_gradients(name, values)
        # These may be wrappers, and the launch marks only the tensors inside them.
        if written:
            autograd.mark_written(arguments[at] for at in written if at < len(arguments))
        if keys.raw_repr() in _EAGER:  # A second dispatch would take several microseconds.
            return run(*arguments, **named)
        with torch._C._AutoDispatchBelowAutograd():
            return operator.redispatch(keys & torch._C._after_autograd_keyset, *arguments, **named)

    return kernel
