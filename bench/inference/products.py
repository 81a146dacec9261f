"""Linear layers on 4-bit and 8-bit weights."""

from abc import abstractmethod
from functools import partial

import torch
from torch import Tensor

import raddle
from bench.inference import cases
from bench.inference.formats import around, fp4_values, integer_values, integers, unpacked, words
from bench.problems import Call, Contender, Inputs, Peers, Prepared, Problem, filled, randn
from raddle.ops import QuantizedWeight

_AWQ_ORDER = [0, 2, 4, 6, 1, 3, 5, 7]


class Product(Problem):
    """The first two inputs are the operands as Raddle reads them."""

    case: cases.Product

    @abstractmethod
    def values(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        """What the two operands stand for."""

    def more_sets(self, inputs: Inputs, l2_bytes: int) -> int:
        return super().more_sets(inputs[:2], l2_bytes)

    def reference(self, *inputs: Tensor) -> Tensor:
        x, w = self.values(*inputs)
        return x.float() @ w.T

    def peers(self) -> Peers:
        def cublas(*inputs: Tensor) -> Call:
            x, w = (each.bfloat16() for each in self.values(*inputs))
            return partial(torch.mm, x, w.T)

        return {"cublas": lambda: Prepared(cublas)}

    def result(self, like: Tensor) -> Tensor:
        return like.new_empty((self.case.m, self.case.n), dtype=torch.bfloat16)


class Linear(Product):
    """The inputs are x, the prepared codes and scales, the zeros or the tensor's scale, and the
    codes in their plain order."""

    case: cases.Linear

    def inputs(self) -> Inputs:
        case = self.case
        x, pairs = randn(case.m, case.k), integers(0, 256, case.n, case.k // 2)
        groups, extra = case.k // cases.GROUPS[case.format], around(0.01, 1)
        if case.format == "mxfp4":
            weight = raddle.ops.prepare_mxfp4(pairs, integers(118, 122, case.n, groups))
        elif case.format == "nvfp4":
            scales = around(1, case.n, groups).to(torch.float8_e4m3fn)
            weight = raddle.ops.prepare_nvfp4(pairs, scales, extra)
        else:
            qzeros = words(integers(6, 10, groups, case.n))
            scales, qweight = around(0.01, groups, case.n).bfloat16(), pairs.view(torch.int32).T
            weight = raddle.ops.prepare_gptq(qweight.contiguous(), qzeros, scales, version=2)
            extra = qzeros.view(torch.uint8)
        return x, weight.codes, weight.scales, extra, pairs

    def values(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        x, _, scales, extra, pairs = inputs
        if self.case.format == "w4a16":
            return x, integer_values(pairs, scales, unpacked(extra))
        return x, fp4_values(pairs, scales.T).mul_(extra if self.case.format == "nvfp4" else 1)

    def peers(self) -> Peers:
        if "humming" in self.case.floors:
            return {**super().peers(), "humming": lambda: Prepared(self._humming)}
        return super().peers()

    def operator(self) -> Contender:
        def linear(x: Tensor, codes: Tensor, scales: Tensor, extra: Tensor, _: Tensor) -> Tensor:
            size = cases.GROUPS[self.case.format]
            optional = self._optional(extra)
            weight = QuantizedWeight(codes, scales, self.case.k, size, *optional, constant=True)
            return raddle.ops.linear_4bit(x, weight)

        return linear

    def launch(self, kernel: raddle.Kernel, *inputs: Tensor) -> Tensor:
        y = self.result(inputs[0])
        kernel(*inputs[:3], y, *self._optional(inputs[3]))
        return y

    def _optional(self, extra: Tensor) -> tuple[Tensor | None, Tensor | None]:
        format = self.case.format
        return extra if format == "w4a16" else None, extra if format == "nvfp4" else None

    def _humming(self, *inputs: Tensor) -> Call:
        from humming.layer import HummingLayer

        x, _, scales, zeros, pairs = inputs
        config = {"dtype": "uint4", "group_size": cases.GROUPS["w4a16"], "has_zero_point": True}
        sizes = {"shape_n": self.case.n, "shape_k": self.case.k}
        layer = HummingLayer(**sizes, weight_config=config, torch_dtype=x.dtype).to(x.device)
        layer.load_from_tensors(
            {
                "weight": pairs.view(torch.int32),
                "weight_scale": scales.T,
                "zero_point": zeros.view(torch.int32).T,
            }
        )
        layer.transform()
        return partial(layer, x)


class Checkpoint(Product):
    """The inputs are x, qweight, qzeros and the scales, and then the plain codes and zeros."""

    case: cases.Checkpoint

    def inputs(self) -> Inputs:
        case = self.case
        pairs, groups = integers(0, 256, case.n, case.k // 2), case.k // cases.GROUPS[case.format]
        zeros, scales = integers(6, 10, groups, case.n), around(0.01, groups, case.n).bfloat16()
        if case.format == "gptq":
            packed = [pairs.view(torch.int32).T.contiguous(), words(zeros - 1)]
        else:
            eights = (each.unflatten(1, (-1, 8)) for each in (unpacked(pairs).T, zeros))
            packed = [words(each[..., _AWQ_ORDER].flatten(1)) for each in eights]
        return randn(case.m, case.k), *packed, scales, pairs, zeros

    def values(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        x, _, _, scales, pairs, zeros = inputs
        return x, integer_values(pairs, scales, zeros)

    def operator(self) -> None:
        return None

    def launch(self, kernel: raddle.Kernel, *inputs: Tensor) -> Tensor:
        return filled(kernel, inputs[:4], self.result(inputs[0]))


class Int8(Product):
    """The inputs are a[m, k], b[n, k] and the scales of their rows."""

    def inputs(self) -> Inputs:
        rows = self.case.m, self.case.n
        operands = ((randn(each, self.case.k) * 32).round().clamp(-127, 127) for each in rows)
        return *(each.to(torch.int8) for each in operands), *(around(0.03, each) for each in rows)

    def values(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        a, b, scale_a, scale_b = inputs
        return a * scale_a[:, None], b * scale_b[:, None]

    def operator(self) -> Contender:
        return lambda a, b, sa, sb: raddle.ops.matmul_int8(a, b.T, sa[:, None], sb[None])

    def launch(self, kernel: raddle.Kernel, *inputs: Tensor) -> Tensor:
        return filled(kernel, inputs, self.result(inputs[0]))
