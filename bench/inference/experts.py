"""A whole mixture-of-experts layer."""

from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

import raddle
from bench import problems
from bench.inference import cases
from bench.inference.formats import around, fp4_values, integers
from bench.problems import Call, Contender, Inputs, Peers, Prepared, Problem, randn
from raddle.ops import QuantizedWeight

_BLOCK = 128


def _layer(x: Tensor, logits: Tensor, gate_up: Tensor, down: Tensor, top_k: int) -> Tensor:
    best, chosen = logits.topk(top_k)
    experts, order = chosen.flatten().int().sort()
    every = torch.arange(len(down), dtype=torch.int32, device=x.device)
    ends = torch.searchsorted(experts, every, right=True, out_int32=True)
    gate, up = torch._grouped_mm(x[order // top_k], gate_up.mT, offs=ends).chunk(2, -1)
    results = torch._grouped_mm(functional.silu(gate) * up, down.mT, offs=ends)
    rows = torch.empty_like(order).scatter(0, order, torch.arange(len(order), device=x.device))
    return (results[rows.view(chosen.shape)] * best.softmax(-1)[..., None]).sum(1).to(x.dtype)


class Experts(Problem):
    """The inputs are x, the logits, the fused gate and up, and down. Then come the scales of those
    two, and for MXFP4 their codes in plain order."""

    case: cases.Experts

    def __init__(self, case: cases.Experts) -> None:
        super().__init__(case)
        if case.format == "fp8":
            self.tolerance = 0.07  # the activations are rounded to e4m3 twice

    def inputs(self) -> Inputs:
        case = self.case
        logits = torch.randn(case.tokens, case.experts, device=problems.DEVICE)
        both = self._weights(2 * case.inner, case.hidden), self._weights(case.hidden, case.inner)
        weights = (each for pair in zip(*both, strict=True) for each in pair)
        return randn(case.tokens, case.hidden), logits, *weights

    def more_sets(self, inputs: Inputs, l2_bytes: int) -> int:
        return super().more_sets(inputs[:4], l2_bytes)

    def reference(self, *inputs: Tensor) -> Tensor:
        x, logits = inputs[:2]
        best, chosen = logits.topk(self.case.top_k)
        weights, y = best.softmax(-1), torch.zeros_like(x, dtype=torch.float32)
        for expert, (gate_up, down) in enumerate(zip(*self._values(*inputs[2:]), strict=True)):
            tokens, choices = (chosen == expert).nonzero(as_tuple=True)
            gate, up = (x[tokens].float() @ gate_up.float().T).chunk(2, -1)
            y[tokens] += (
                (functional.silu(gate) * up) @ down.float().T * weights[tokens, choices, None]
            )
        return y

    def peers(self) -> Peers:
        def compiled(x: Tensor, logits: Tensor, *weights: Tensor) -> Call:
            layer = torch.compile(_layer, dynamic=False, fullgraph=True)
            gate_up, down = (each.bfloat16() for each in self._values(*weights))
            return partial(layer, x, logits, gate_up, down, self.case.top_k)

        return {"compile": lambda: Prepared(compiled)}

    def operator(self) -> Contender:
        def layer(x: Tensor, logits: Tensor, *fused: Tensor) -> Tensor:
            (weights, scales), top_k = self._split(*fused), self.case.top_k
            if self.case.format == "bf16":
                return raddle.ops.moe(x, logits, *weights, top_k=top_k)
            if self.case.format == "fp8":
                return raddle.ops.moe_fp8(x, logits, *weights, *scales, top_k=top_k)
            prepared = (
                QuantizedWeight(codes, own, 2 * codes.shape[-1], 32)
                for codes, own in zip(weights, scales, strict=True)
            )
            return raddle.ops.moe_mxfp4(x, logits, *prepared, top_k=top_k)

        return layer

    def launch(self, kernel: raddle.Kernel, *inputs: Tensor) -> Tensor:
        (weights, scales), y = self._split(*inputs[2:]), torch.empty_like(inputs[0])
        rest = (*scales, y) if self.case.format == "fp8" else (y, *scales)
        kernel(*inputs[:2], *weights, *rest)
        return y

    def _weights(self, n: int, k: int) -> Inputs:
        experts = self.case.experts
        if self.case.format == "bf16":
            return (randn(experts, n, k) * k**-0.5,)
        if self.case.format == "fp8":
            scales = around(k**-0.5, experts, n // _BLOCK, k // _BLOCK)
            return randn(experts, n, k).to(torch.float8_e4m3fn), scales
        pairs = integers(0, 256, experts, n, k // 2)
        weight = raddle.ops.prepare_mxfp4(pairs, integers(118, 122, experts, n, k // 32))
        return weight.codes, weight.scales, pairs

    def _values(self, *weights: Tensor) -> list[Tensor]:
        if self.case.format == "bf16":
            return list(weights)
        if self.case.format == "mxfp4":
            return [fp4_values(weights[4 + at], weights[2 + at].mT) for at in (0, 1)]
        spread = (s.repeat_interleave(_BLOCK, 1).repeat_interleave(_BLOCK, 2) for s in weights[2:])
        return [scales.mul_(w.float()) for w, scales in zip(weights, spread, strict=False)]

    def _split(self, gate_up: Tensor, down: Tensor, *rest: Tensor) -> tuple[Inputs, Inputs]:
        """Gate, up and down, and their scales."""
        axis = 2 if self.case.format == "mxfp4" else 1
        scales = (*rest[0].chunk(2, axis), rest[1]) if rest else ()
        return (*gate_up.chunk(2, 1), down), scales
