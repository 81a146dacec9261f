"""Attention over whole sequences. Tensors are [batch, length, heads, dim]."""

import itertools
from functools import partial

import torch
from torch import Tensor

import raddle
from bench import problems
from bench.models import cases
from bench.models.cases import DIM, ROPE_DIM
from bench.models.formulas import attend, rope_tables, rotate
from bench.problems import Contender, Inputs, Peers, Problem, Yardstick, cudnn, filled, randn
from raddle.ops import scaled_dot_product_attention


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
