"""What all drawn problems share, and the products and the norm in torch."""

from abc import abstractmethod

import torch
from torch import Tensor
from torch.nn import functional

import raddle
from bench.families import cases
from bench.problems import Contender, Inputs, Peers, Problem, filled, randn

_MOST_SETS = 1024  # a graph of more takes long to capture
EPSILON = 1e-6


class DrawnProblem(Problem):
    case: cases.Drawn

    def more_sets(self, inputs: Inputs, l2_bytes: int) -> int:
        """Results count too: each set holds one, and an adapter's is far larger than its inputs."""
        return min(3 * l2_bytes // self.case.traffic, _MOST_SETS - 1)

    @abstractmethod
    def operator(self) -> Contender:
        """What a user would call: an operator, or else the kernel itself."""


class Gemm(DrawnProblem):
    """The inputs are a[m, k] and b[k, n]."""

    case: cases.Gemm

    def inputs(self) -> Inputs:
        case = self.case
        a = randn(case.k, case.m).T if case.order[0] == "t" else randn(case.m, case.k)
        b = randn(case.n, case.k).T if case.order[1] == "t" else randn(case.k, case.n)
        return a, b

    def reference(self, *inputs: Tensor) -> Tensor:
        return inputs[0].float() @ inputs[1].float()

    def peers(self) -> Peers:
        return {"cublas": lambda: lambda a, b, *_: torch.mm(a, b)}

    def operator(self) -> Contender:
        return lambda a, b, *_: raddle.ops.matmul(a, b)

    def launch(self, kernel: raddle.Kernel, *inputs: Tensor) -> Tensor:
        a, b = inputs[:2]
        return filled(kernel, (a, b.T), a.new_empty((self.case.m, self.case.n)))


def _padded(matrix: Tensor) -> Tensor:
    rows, columns = matrix.shape
    return functional.pad(matrix, (0, -columns % 8, 0, -rows % 8))


class UnalignedGemm(Gemm):
    """After a and b come their copies with zeros added, up to multiples of 16 bytes."""

    def inputs(self) -> Inputs:
        a, b = super().inputs()
        return a, b, _padded(a), _padded(b.T).T

    def peers(self) -> Peers:
        def padded(*inputs: Tensor) -> Tensor:
            return torch.mm(*inputs[2:])[: self.case.m, : self.case.n]

        return {**super().peers(), "padded": lambda: padded}


def _rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return functional.rms_norm(x, weight.shape, weight, EPSILON)


class RmsNorm(DrawnProblem):
    case: cases.RmsNorm

    def inputs(self) -> Inputs:
        # Rows of one size would all but hide a wrong sum.
        rows, width = self.case.rows, self.case.width
        return randn(rows, width).mul_(randn(rows, 1).exp()), randn(width)

    def reference(self, *inputs: Tensor) -> Tensor:
        return _rms_norm(*(each.float() for each in inputs))

    def peers(self) -> Peers:
        return {"torch": lambda: _rms_norm}

    def operator(self) -> Contender:
        return lambda x, weight: raddle.ops.rms_norm(x, weight.shape, weight, EPSILON)

    def launch(self, kernel: raddle.Kernel, *inputs: Tensor) -> Tensor:
        return filled(kernel, inputs, torch.empty_like(inputs[0]), EPSILON)
