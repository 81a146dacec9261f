"""Differentiates through a given backward half, which a sweep has changed."""

from typing import Any

import torch
from torch import Tensor

import raddle
from bench.problems import Contender, tensors_of
from raddle.ops import Recipe


def _names(kernel: raddle.Kernel, *, outputs: bool) -> list[str]:
    return [each.name for each in kernel.arguments if (each.access == "out") == outputs]


def joined(recipe: Recipe, backward: raddle.Kernel) -> Contender:
    """As a kernel's `as_function()`, for one output. `recipe` is the unchanged backward half."""
    half = Recipe(recipe.kernel, {**recipe.parameters, "grad.half": "forward"})
    forward = half.compile(lazy=True)
    taken = _names(forward, outputs=False)

    class Joined(torch.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(context: Any, *values: Any) -> Tensor:
            made = tensors_of(forward.as_function()(*values))
            names = taken + _names(forward, outputs=True)
            context.known = dict(zip(names, (*values, *made), strict=True))
            return made[0].detach()

        @staticmethod
        def backward(context: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
            known = (context.known[name] for name in _names(backward, outputs=False)[:-1])
            made = tensors_of(backward.as_function()(*known, dy))
            gradients = dict(zip(_names(backward, outputs=True), made, strict=True))
            return tuple(gradients.get(f"d{name}") for name in taken)

    function: Contender = Joined.apply
    return function
