"""The layers around attention: RoPE, the experts and the output projection."""

from functools import partial

import torch
from torch import Tensor

import raddle
from bench import problems
from bench.models import cases
from bench.models.formulas import rope_tables, rotate
from bench.models.yardsticks import yardstick
from bench.problems import Contender, Inputs, Peers, Problem, compiled, filled, randn

_ROW_STEP = 16  # so that torch's kernels find each group's rows and scales aligned


class Rope(Problem):
    case: cases.Rope

    def inputs(self) -> Inputs:
        case = self.case
        positions = torch.arange(case.length, dtype=torch.int32, device=problems.DEVICE)
        x = randn(case.batch * case.length, case.heads, cases.DIM)
        return x, positions.repeat(case.batch), *rope_tables(case.length)

    def reference(self, *inputs: Tensor) -> Tensor:
        x, positions, cos, sin = inputs
        return rotate(x, cos[positions], sin[positions], self.case.interleaved)

    def peers(self) -> Peers:
        return yardstick("copy")

    def operator(self) -> Contender:
        return partial(raddle.ops.rope, interleaved=self.case.interleaved)

    def launch(self, kernel: raddle.Kernel, *inputs: Tensor) -> Tensor:
        return filled(kernel, inputs, torch.empty_like(inputs[0]))


class Grouped(Problem):
    """The inputs are a[m, k], w[experts, n, k], for FP8 the scales of their rows, and the ends."""

    case: cases.Grouped

    def inputs(self) -> Inputs:
        case = self.case
        shares = (0.25 + 1.5 * torch.rand(case.experts, device=problems.DEVICE)).cumsum(0)
        ends = (shares / shares[-1] * (case.m // _ROW_STEP)).round().int() * _ROW_STEP
        operands = randn(case.m, case.k), randn(case.experts, case.n, case.k)
        if case.dtype == "bf16":
            return *operands, ends
        scales = (0.5 + torch.rand(each.shape[:-1], device=problems.DEVICE) for each in operands)
        return *(each.to(torch.float8_e4m3fn) for each in operands), *scales, ends

    def reference(self, *inputs: Tensor) -> Tensor:
        a, w, *scales, ends = inputs
        rows = a.float() * scales[0][:, None] if scales else a.float()
        return torch.cat(
            [
                own @ w[expert].float().T * (scales[1][expert] if scales else 1)
                for expert, own in enumerate(rows.tensor_split(ends[:-1].tolist()))
            ]
        )

    def peers(self) -> Peers:
        def grouped(a: Tensor, w: Tensor, *rest: Tensor) -> Tensor:
            *scales, ends = rest
            if not scales:
                return torch._grouped_mm(a, w.mT, offs=ends)
            return torch._scaled_grouped_mm(a, w.mT, *scales, offs=ends, out_dtype=torch.bfloat16)

        return {"torch": lambda: grouped}

    def operator(self) -> Contender:
        product: Contender = raddle.ops.grouped_matmul
        if self.case.dtype != "bf16":
            product = raddle.ops.grouped_matmul_fp8
        return lambda a, w, *rest: product(a, w.mT, *rest)

    def launch(self, kernel: raddle.Kernel, *inputs: Tensor) -> Tensor:
        c = inputs[0].new_empty((self.case.m, self.case.n), dtype=torch.bfloat16)
        return filled(kernel, inputs, c)


def logprobs(x: Tensor, weight: Tensor, targets: Tensor) -> Tensor:
    return (x @ weight.T).float().log_softmax(-1).gather(1, targets.long()[:, None])[:, 0]


class Logprobs(Problem):
    case: cases.Logprobs
    tolerance = 0.002  # most of a result is the log of the vocabulary's size

    def inputs(self) -> Inputs:
        case = self.case
        targets = torch.randint(case.vocabulary, (case.tokens,), device=problems.DEVICE).int()
        x = randn(case.tokens, case.width) * case.width**-0.5
        return x, randn(case.vocabulary, case.width), targets

    def checked(self, result: Tensor) -> Tensor:
        return result[::17]

    def reference(self, *inputs: Tensor) -> Tensor:
        x, weight, targets = inputs
        return logprobs(self.checked(x).float(), weight.float(), self.checked(targets))

    def peers(self) -> Peers:
        return {"compile": partial(compiled, logprobs)}

    def operator(self) -> Contender:
        return raddle.ops.token_logprobs

    def launch(self, kernel: raddle.Kernel, *inputs: Tensor) -> Tensor:
        return filled(kernel, inputs, inputs[0].new_empty(self.case.tokens, dtype=torch.float32))
