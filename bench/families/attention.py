"""Attention in torch, on [batch, heads, length, dim] views of [batch, length, heads, dim]."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend
from torch.nn.attention.bias import causal_lower_right

import raddle
from bench import problems
from bench.families import cases
from bench.families.problems import DrawnProblem
from bench.halves import joined
from bench.problems import Contender, Inputs, Peers, cudnn, filled, randn, sdpa
from raddle.ops import scaled_dot_product_attention

_fa2: Contender = partial(sdpa, SDPBackend.FLASH_ATTENTION)


def swapped(*tensors: Tensor) -> Inputs:
    """Between torch's order of axes and the kernels'."""
    return tuple(each.transpose(1, 2) for each in tensors)


def heads_first(function: Contender, scalars: tuple[float, ...], *operands: Tensor) -> Tensor:
    """Calls a kernel's function with torch's order of axes."""
    return function(*swapped(*operands), *scalars).transpose(1, 2)


class Attention(DrawnProblem):
    case: cases.Attention

    def inputs(self) -> Inputs:
        case = self.case
        q = randn(case.batch, case.queries, case.heads, case.dim)
        k, v = (randn(case.batch, case.keys, case.key_heads, case.dim) for _ in range(2))
        return swapped(q, k, v)

    def checked(self, result: Tensor) -> Tensor:
        """The first key head of the first sequence and the last of the last, or their queries."""
        groups = result.unflatten(1, (self.case.key_heads, -1))
        return torch.stack([groups[0, 0], groups[-1, -1]])

    def reference(self, *inputs: Tensor) -> Tensor:
        return self._attend(*(self.checked(each).float() for each in inputs))

    def peers(self) -> Peers:
        if not self._is_chunk:
            modes = self._modes
            return {"cudnn": lambda: partial(cudnn, **modes), "fa2": lambda: partial(_fa2, **modes)}

        def masked(attention: Contender, mask: Tensor) -> Contender:
            return partial(attention, attn_mask=mask, enable_gqa=self._modes["enable_gqa"])

        # For cuDNN, torch would build the mask of causal_lower_right anew in each call.
        return {
            "cudnn": lambda: masked(cudnn, self._bias().bfloat16()),
            "fa2": lambda: masked(_fa2, causal_lower_right(self.case.queries, self.case.keys)),
        }

    def operator(self) -> Contender:
        if self._is_chunk:
            return partial(self.launch, self.case.recipe().compile(lazy=True))
        return partial(scaled_dot_product_attention, **self._modes)

    def launch(self, kernel: raddle.Kernel, *inputs: Tensor) -> Tensor:
        q, k, v = swapped(*inputs)
        return filled(kernel, (q, k, v), torch.empty_like(q), *self.scalars).transpose(1, 2)

    @property
    def scalars(self) -> tuple[float, ...]:
        return (self.case.dim**-0.5,)

    @property
    def _is_chunk(self) -> bool:
        """Whether `is_causal`, which aligns the mask to the first key, would be wrong."""
        return self.case.causal and self.case.queries != self.case.keys

    @property
    def _modes(self) -> dict[str, bool]:
        return {"is_causal": self.case.causal, "enable_gqa": self.case.heads > self.case.key_heads}

    def _bias(self) -> Tensor:
        queries, keys = self.case.queries, self.case.keys
        hidden = torch.full((queries, keys), -math.inf, device=problems.DEVICE)
        return hidden.triu(keys - queries + 1)

    def _attend(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        scores = q * self.case.dim**-0.5 @ k.mT
        return (scores + self._bias() if self.case.causal else scores).softmax(-1) @ v


def _both_passes(attention: Contender, *inputs: Tensor) -> Inputs:
    q, k, v = (each.detach().requires_grad_() for each in inputs[:3])
    o = attention(q, k, v)
    return o.detach(), *problems.gradients_of(o, (q, k, v), inputs[3])


class TrainedAttention(Attention):
    """The inputs are q, k, v and the result's gradient, and the results o, dq, dk and dv."""

    def inputs(self) -> Inputs:
        q, k, v = super().inputs()
        return q, k, v, torch.randn_like(q)

    def reference(self, *inputs: Tensor) -> Any:
        return _both_passes(self._attend, *(self.checked(each).float() for each in inputs))

    def peers(self) -> Peers:
        def trained(name: str) -> Contender:
            return partial(_both_passes, forward[name]())

        forward = super().peers()
        return {name: partial(trained, name) for name in forward}

    def operator(self) -> Contender:
        return partial(_both_passes, super().operator())

    def launch(self, kernel: raddle.Kernel, *inputs: Tensor) -> Any:
        attention = partial(heads_first, joined(self.case.recipe(), kernel), self.scalars)
        return _both_passes(attention, *inputs)
