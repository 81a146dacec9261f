"""The inputs are those of `plain`, and then what the kernel takes besides."""

import math
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

import raddle
from bench import problems
from bench.cliffs import cases
from bench.problems import Inputs, Peers, Problem, Yardstick, filled, randn


class _Plain(Yardstick):
    """Unchecked, but on the case's inputs, so that it misses the cache as often."""

    def __call__(self, *inputs: Tensor) -> Tensor:
        return partial(self.call, *inputs)()


class _Cliff(Problem):
    case: cases.Cliff
    operands: int
    """How many `plain` reads."""

    def peers(self) -> Peers:
        def plain() -> Yardstick:
            kernel = replace(self.case, kernel="plain").recipe().compile()
            return _Plain(lambda *x: filled(kernel, x[: self.operands], torch.empty_like(x[0])))

        return {"plain": plain}

    def operator(self) -> None:
        return None

    def shuffled(self) -> Tensor:
        return torch.randperm(self.case.length, device=problems.DEVICE).int()

    def kept(self, rows: int, columns: int) -> Tensor:
        """All blocks but the first: enough to show in the result, and too little in the time."""
        shape = self.case.length // rows, self.case.length // columns
        keep = torch.ones(shape, dtype=torch.int32, device=problems.DEVICE)
        keep[0, 0] = 0
        return keep


class Gemm(_Cliff):
    operands = 2

    def inputs(self) -> Inputs:
        n = self.case.length
        more = {
            "two_loops": lambda: [randn(n, 64), randn(n, 64)],
            "gathered": lambda: [self.shuffled()],
            "skipping": lambda: [self.kept(256, 64)],
            "gained": lambda: [randn(n)],
            "widened": lambda: [(randn(n, n) * 16).to(torch.int8)],
            "residual": lambda: [randn(n, n) * 16],
        }.get(self.case.kernel, list)()
        if self.case.kernel == "residual":
            more.append(more[0].clone())
        return randn(n, n), randn(n, n), *more

    def reference(self, *inputs: Tensor) -> Tensor:
        a, b, *more = (each.float() for each in inputs)
        match self.case.kernel:
            case "two_loops":
                return a @ b.T + more[0] @ more[1].T
            case "residual":
                return a @ b.T + more[1]
            case "gathered":
                a = a[inputs[2]]
            case "skipping":
                b[:256, :64] = 0
            case "gained":
                a = a * more[0]
            case "widened":
                b = more[0]
            case "two_blocks":
                a = a.relu()
        return a @ b.T

    def reset(self, *inputs: Tensor) -> None:
        if self.case.kernel == "residual":
            inputs[2].copy_(inputs[3])

    def launch(self, kernel: raddle.Kernel, *inputs: Tensor) -> Tensor:
        if self.case.kernel == "residual":
            return filled(kernel, inputs[:2], inputs[2])
        operands = inputs[::2] if self.case.kernel == "widened" else inputs
        return filled(kernel, operands, torch.empty_like(inputs[0]))


class Attention(_Cliff):
    case: cases.Attention
    operands = 3

    def inputs(self) -> Inputs:
        n = self.case.length
        more = {
            "gathered": lambda: [self.shuffled()],
            "skipping": lambda: [self.kept(128, 128)],
            "documents": lambda: [(torch.arange(n, device=problems.DEVICE) >= n - 8).int()],
            "biased": lambda: [randn(n, n)],
        }.get(self.case.kernel, list)()
        return *(randn(self.case.heads, n, cases.DIM) for _ in range(3)), *more

    def checked(self, result: Tensor) -> Tensor:
        return torch.stack([result[0], result[-1]])

    def reference(self, *inputs: Tensor) -> Tensor:
        """The order of the keys doesn't matter, so `gathered` gives what `plain` does."""
        q, k, v = (self.checked(each).float() for each in inputs[:3])
        scores = q @ k.mT * 0.088
        match self.case.kernel:
            case "skipping":
                scores[:, :128, :128] = -math.inf
            case "documents":
                scores.masked_fill_(inputs[3][:, None] != inputs[3], -math.inf)
            case "biased":
                scores += inputs[3]
        return scores.softmax(-1) @ v

    def launch(self, kernel: raddle.Kernel, *inputs: Tensor) -> Tensor:
        if self.case.kernel == "two_loops":
            (k0, k), (v0, v) = (each.chunk(2, 1) for each in inputs[1:])
            inputs = inputs[0], k0, v0, k, v
        return filled(kernel, inputs, torch.empty_like(inputs[0]))
