"""The cases on 8- and 4-bit types in torch, as problems.py has the others."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

import raddle
from bench import cases, problems
from bench.problems import Contender, Inputs, Peers, Problem, filled, randn

_TYPES = {name: getattr(torch, theirs) for name, theirs in cases.TORCH_TYPES.items()}
_E4M3_MAX = 448.0

Block = tuple[int, int]


def _quantize(x: Tensor, block: Block) -> tuple[Tensor, Tensor]:
    """To e4m3, with f32 scales. The block divides the matrix."""
    blocks = x.unflatten(1, (-1, block[1])).unflatten(0, (-1, block[0])).float()
    scales = blocks.abs().amax((1, 3), keepdim=True) / _E4M3_MAX
    return (blocks / scales).to(_TYPES["e4m3"]).view(x.shape), scales[:, 0, :, 0]


def _dequantize(q: Tensor, scales: Tensor) -> Tensor:
    if q.dtype == _TYPES["e2m1"]:
        values = torch.tensor(cases.E2M1_VALUES, device=q.device)
        pairs = q.view(torch.uint8).int()
        q = values[torch.stack([pairs & 15, pairs >> 4], -1).flatten(1)]
    rows, columns = scales.shape
    blocks = q.float().view(rows, q.shape[0] // rows, columns, -1)
    return (blocks * scales.float()[:, None, :, None]).view(q.shape)


class ScaledGemm(Problem):
    """The inputs start with a[m, k], b[n, k] and the scales of each."""

    case: cases.Product

    def reference(self, *inputs: Tensor) -> Tensor:
        a, b, scale_a, scale_b = inputs[:4]
        return _dequantize(a, scale_a) @ _dequantize(b, scale_b).T

    def result(self) -> Tensor:
        return torch.empty(self.case.m, self.case.n, device=problems.DEVICE, dtype=torch.bfloat16)


class GemmFp8(ScaledGemm):
    case: cases.GemmFp8

    def __init__(self, case: cases.GemmFp8) -> None:
        super().__init__(case)
        if case.fast:
            self.tolerance = 0.02

    def inputs(self) -> Inputs:
        m, n, k = self.case.m, self.case.n, self.case.k
        left, right = {
            "tensor": ((m, k), (n, k)),
            "row": ((1, k), (1, k)),
            "block": ((1, 128), (128, 128)),
        }[self.case.scaling]
        (a, scale_a), (b, scale_b) = _quantize(randn(m, k), left), _quantize(randn(n, k), right)
        if self.case.scaling == "block":  # cuBLAS needs them by columns
            scale_a = scale_a.T.contiguous().T
        return a, b, scale_a, scale_b

    def peers(self) -> Peers:
        return {"cublas": lambda: partial(self._call, torch._scaled_mm, "use_fast_accum")}

    def operator(self) -> Contender:
        return partial(self._call, raddle.ops.matmul_fp8, "fast")

    def launch(self, kernel: raddle.Kernel, *inputs: Tensor) -> Tensor:
        a, b, *scales = inputs
        scales = [each if self.case.scaling == "block" else each[:, 0] for each in scales]
        return filled(kernel, (a, b, *scales), self.result())

    def _call(self, product: Contender, fast: str, *inputs: Tensor) -> Tensor:
        a, b, scale_a, scale_b = inputs
        options = {"out_dtype": torch.bfloat16, fast: self.case.fast}
        return product(a, b.T, scale_a, scale_b.T, **options)


class GemmMx(ScaledGemm):
    """Hopper has no such instruction, so the peer multiplies the same values in bf16."""

    case: cases.GemmMx

    def inputs(self) -> Inputs:
        element, scale, group = cases.MX_FORMATS[self.case.scaling]
        a, b = (
            raddle.ops.quantize(
                randn(rows, self.case.k),
                _TYPES[element],
                block=(1, group),
                scale_dtype=_TYPES[scale],
            )
            for rows in (self.case.m, self.case.n)
        )
        return a[0], b[0], a[1], b[1], _dequantize(*a).bfloat16(), _dequantize(*b).bfloat16()

    def peers(self) -> Peers:
        return {"cublas_bf16": lambda: lambda *inputs: torch.mm(inputs[4], inputs[5].T)}

    def operator(self) -> Contender:
        return lambda a, b, scale_a, scale_b, *_: raddle.ops.matmul_mx(a, b.T, scale_a, scale_b.T)

    def launch(self, kernel: raddle.Kernel, *inputs: Tensor) -> Tensor:
        return filled(kernel, inputs[:4], self.result(), 1.0)


class Quantize(Problem):
    """A result is the elements and their scales."""

    case: cases.Quantize
    tolerance = 0.03  # rounding to e4m3 alone gives 0.026

    @property
    def block(self) -> Block:
        return self.case.block or (1, self.case.k)

    def inputs(self) -> Inputs:
        return (randn(self.case.m, self.case.k),)

    def reference(self, *inputs: Tensor) -> Tensor:
        return inputs[0].float()

    def peers(self) -> Peers:
        def quantize(x: Tensor) -> Any:
            return _quantize(x, self.block)

        return {"compile": partial(torch.compile, quantize, dynamic=False)}

    def operator(self) -> Contender:
        return partial(raddle.ops.quantize, block=self.case.block)

    def launch(self, kernel: raddle.Kernel, *inputs: Tensor) -> Any:
        (x,) = inputs
        q = torch.empty_like(x, dtype=_TYPES["e4m3"])
        rows, columns = self.case.m // self.block[0], self.case.k // self.block[1]
        scales = x.new_empty((columns, rows), dtype=torch.float32).T
        kernel(x, q, scales)
        return q, scales

    def error(self, result: Any, reference: Tensor) -> float:
        return super().error(_dequantize(*result), reference)


class AttentionFp8(problems.Attention):
    """The inputs are q, k and v in bf16 for the peers, then in e4m3, then their scales."""

    case: cases.AttentionFp8
    tolerance = 0.04  # rounding the weights to e4m3 alone gives 0.026

    def inputs(self) -> Inputs:
        wide = super().inputs()
        scales = [each.abs().amax((2, 3), keepdim=True).float() / _E4M3_MAX for each in wide]
        # Elementwise results keep the order in memory, so v is not transposed beforehand.
        narrow = [(x / scale).to(_TYPES["e4m3"]) for x, scale in zip(wide, scales, strict=True)]
        same = [(x.float() * scale).bfloat16() for x, scale in zip(narrow, scales, strict=True)]
        return *same, *narrow, *(each[:, :, 0, 0] for each in scales)

    def reference(self, *inputs: Tensor) -> Tensor:
        return super().reference(*inputs[:3])

    def peers(self) -> Peers:
        cudnn = super().peers()["cudnn"]()
        return {"cudnn": lambda: lambda *inputs: cudnn(*inputs[:3])}

    def operator(self) -> Contender:
        return lambda *inputs: raddle.ops.scaled_dot_product_attention_fp8(
            *inputs[3:], is_causal=self.case.causal, fast=self.case.fast
        )

    def launch(self, kernel: raddle.Kernel, *inputs: Tensor) -> Tensor:
        o = torch.empty_like(inputs[0])
        q, k, v = (each.transpose(1, 2) for each in inputs[3:6])
        kernel(q, k, v, *inputs[6:], o.transpose(1, 2), 1 / math.sqrt(self.case.dim))
        return o
