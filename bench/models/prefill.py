"""Attention over whole sequences, and its gradients. Tensors are [batch, length, heads, dim]."""

import itertools
import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

import raddle
from bench import problems
from bench.models import cases
from bench.models.cases import DIM, ROPE_DIM
from bench.models.formulas import attend, rope_tables, rotate
from bench.problems import Call, Contender, Inputs, Peers, Problem, Yardstick, cudnn, filled, randn
from raddle.ops import Recipe, scaled_dot_product_attention


def _heads_first(attention: Contender, q: Tensor, k: Tensor, v: Tensor, **modes: bool) -> Tensor:
    return attention(*(each.transpose(1, 2) for each in (q, k, v)), **modes).transpose(1, 2)


def _operands(case: cases.Prefill, *dims: int) -> Inputs:
    return tuple(randn(case.batch, case.length, case.heads, dim) for dim in dims)


class _TwoHeads(Problem):
    def checked(self, result: Tensor) -> Tensor:
        return torch.stack([result[0, :, 0], result[-1, :, -1]])


class Packed(Problem):
    """Its tensors are [tokens, heads, dim]."""

    case: cases.Packed

    def inputs(self) -> Inputs:
        starts = list(itertools.accumulate(self.case.lengths, initial=0))
        operands = (each.flatten(0, 1) for each in _operands(self.case, DIM, DIM, DIM))
        return *operands, torch.tensor(starts, dtype=torch.int32, device=problems.DEVICE)

    def checked(self, result: Tensor) -> Tensor:
        return result[:, -1]

    def reference(self, *inputs: Tensor) -> Tensor:
        q, k, v = (self.checked(each).split(self.case.lengths) for each in inputs[:3])
        return torch.cat([attend(*each, self.case.causal) for each in zip(q, k, v, strict=True)])

    def peers(self) -> Peers:
        def dense(*inputs: Tensor) -> Tensor:
            operands = (each.unflatten(0, (self.case.batch, -1)) for each in inputs[:3])
            o = _heads_first(scaled_dot_product_attention, *operands, is_causal=self.case.causal)
            return o.flatten(0, 1)

        if self.case.varied:
            return {"dense": lambda: Yardstick(partial(dense, *self.inputs()))}
        return {"dense": lambda: dense}

    def operator(self) -> Contender:
        return lambda q, k, v, starts: raddle.ops.packed_attention(
            q, k, v, starts, starts, is_causal=self.case.causal
        )

    def launch(self, kernel: raddle.Kernel, *inputs: Tensor) -> Tensor:
        q, k, v, starts = inputs
        return filled(kernel, (q, k, v, starts, starts), torch.empty_like(q), DIM**-0.5)


class LatentPrefill(_TwoHeads):
    case: cases.LatentPrefill

    def inputs(self) -> Inputs:
        return _operands(self.case, DIM + ROPE_DIM, DIM + ROPE_DIM, DIM)

    def reference(self, *inputs: Tensor) -> Tensor:
        q, k, v = map(self.checked, inputs)
        return attend(q, k, v, self.case.causal)

    def peers(self) -> Peers:
        return {"cudnn": lambda: partial(_heads_first, cudnn, is_causal=self.case.causal)}

    def operator(self) -> Contender:
        return partial(raddle.ops.latent_prefill, is_causal=self.case.causal)

    def launch(self, kernel: raddle.Kernel, *inputs: Tensor) -> Tensor:
        return filled(kernel, inputs, torch.empty_like(inputs[2]), (DIM + ROPE_DIM) ** -0.5)


class RopeAttention(_TwoHeads):
    """The inputs are q, k, v and the tables, and then q as it is after its rotation."""

    case: cases.RopeAttention

    def inputs(self) -> Inputs:
        (q, k, v), tables = _operands(self.case, DIM, DIM, DIM), rope_tables(self.case.length)
        return q, k, v, *tables, rotate(q, *tables, self.case.interleaved).bfloat16()

    def reference(self, *inputs: Tensor) -> Tensor:
        q, k, v = map(self.checked, (inputs[5], *inputs[1:3]))
        return attend(q, k, v, self.case.causal)

    def peers(self) -> Peers:
        dense = partial(_heads_first, scaled_dot_product_attention, is_causal=self.case.causal)
        return {"dense": lambda: lambda *inputs: dense(inputs[5], *inputs[1:3])}

    def operator(self) -> Contender:
        return lambda *inputs: raddle.ops.rope_attention(
            *inputs[:5], interleaved=self.case.interleaved, is_causal=self.case.causal
        )

    def launch(self, kernel: raddle.Kernel, *inputs: Tensor) -> Tensor:
        return filled(kernel, inputs[:5], torch.empty_like(inputs[0]), DIM**-0.5)


class Backward(Problem):
    """The inputs are q, k, v and the result's gradient. A contender runs the forward pass, untimed,
    and gives the call that computes the three gradients."""

    case: cases.Backward
    graphed = False  # autograd would run on the forward pass's stream

    def inputs(self) -> Inputs:
        case = self.case
        heads = case.heads, case.heads // case.sharing, case.heads // case.sharing, case.heads
        return tuple(randn(case.batch, case.length, each, case.dim) for each in heads)

    def bind(self, contender: Contender, inputs: Inputs) -> Call:
        call: Call = contender(*inputs)
        return call

    def reference(self, *inputs: Tensor) -> Any:
        *operands, do = (each.float() for each in self._last_group(*inputs))
        q, k, v = (each.requires_grad_() for each in operands)
        return torch.autograd.grad(attend(q, k, v, self.case.causal), (q, k, v), do)

    def peers(self) -> Peers:
        return {"cudnn": lambda: partial(self._through_autograd, cudnn)}

    def operator(self) -> Contender:
        ours = partial(scaled_dot_product_attention, deterministic=self.case.deterministic)
        return partial(self._through_autograd, ours)

    def launch(self, kernel: raddle.Kernel, *inputs: Tensor) -> Any:
        case, (q, k, v, do) = self.case, inputs
        o, scale = torch.empty_like(q), case.dim**-0.5
        lse = q.new_empty((case.batch, case.heads, case.length), dtype=torch.float32)
        forward = Recipe("attention_lse", {"D": case.dim, "causal": case.causal})
        forward.compile(lazy=True)(q, k, v, o, lse, scale)

        def backward() -> list[Tensor]:
            gradients = [torch.empty_like(each) for each in (q, k, v)]
            kernel(q, k, v, o, lse, do, *gradients, scale)
            return gradients

        return backward

    def error(self, result: Any, reference: Any) -> float:
        if not all(bool(each.isfinite().all()) for each in result):
            return math.inf
        return max(map(super().error, self._last_group(*result), reference))

    def _last_group(self, *tensors: Tensor) -> list[Tensor]:
        """The last key head of the last sequence, or the heads that share it; heads first."""
        key_heads = self.case.heads // self.case.sharing
        return [each[-1].transpose(0, 1).chunk(key_heads)[-1] for each in tensors]

    def _through_autograd(self, attention: Contender, *inputs: Tensor) -> Call:
        q, k, v = (each.detach().requires_grad_() for each in inputs[:3])
        modes = {"is_causal": self.case.causal, "enable_gqa": self.case.sharing > 1}
        o = _heads_first(attention, q, k, v, **modes)
        return partial(torch.autograd.grad, o, (q, k, v), inputs[3], retain_graph=True)
