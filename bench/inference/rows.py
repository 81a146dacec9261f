"""Sampling, and the norms and losses along rows."""

from abc import abstractmethod
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import raddle
from bench import problems
from bench.inference import cases
from bench.problems import Contender, Inputs, Peers, Problem, compiled, filled, randn

_EPS, _IGNORED = 1e-5, -100


class Sample(Problem):
    """The reference marks the tokens that may be drawn, and the error is the share of others."""

    case: cases.Sample

    def inputs(self) -> Inputs:
        return (3 * torch.randn(self.case.rows, self.case.vocabulary, device=problems.DEVICE),)

    def reference(self, *inputs: Tensor) -> Tensor:
        _, ahead, tokens = self._ranked(inputs[0].double())
        allowed = ahead < self.case.top_p + 1e-4
        return torch.zeros_like(inputs[0], dtype=torch.bool).scatter(1, tokens, allowed)

    def spoil(self, result: Any) -> None:
        result.fill_(-1)

    def error(self, result: Tensor, reference: Tensor) -> float:
        if not bool(((result >= 0) & (result < self.case.vocabulary)).all()):
            return 1.0
        return 1 - float(reference.gather(1, result[:, None]).float().mean())

    def peers(self) -> Peers:
        def draw(logits: Tensor) -> Tensor:
            chances, ahead, tokens = self._ranked(logits)
            chances.masked_fill_(ahead >= self.case.top_p, 0)
            # What torch.multinomial does, without its checks.
            places = chances.div_(torch.empty_like(chances).exponential_()).argmax(-1, keepdim=True)
            return tokens.gather(1, places)[:, 0]

        return {"torch": lambda: draw}

    def operator(self) -> Contender:
        return partial(raddle.ops.sample, seed=0, top_k=self.case.top_k, top_p=self.case.top_p)

    def launch(self, kernel: raddle.Kernel, *inputs: Tensor) -> Tensor:
        tokens = inputs[0].new_empty(self.case.rows, dtype=torch.int64)
        return filled(kernel, inputs, tokens, 1.0, self.case.top_k, self.case.top_p, 0)

    def _ranked(self, logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From the likeliest down: each one's chance, the mass ahead of it, and its token."""
        top_k = self.case.top_k
        values, tokens = logits.topk(top_k) if top_k else logits.sort(descending=True)
        chances = values.softmax(-1)
        return chances, chances.cumsum(-1) - chances, tokens


class Rows(Problem):
    case: cases.Rows

    @staticmethod
    @abstractmethod
    def formula(*inputs: Tensor) -> Tensor: ...

    def inputs(self) -> Inputs:
        return (randn(self.case.rows, self.case.columns),)

    def reference(self, *inputs: Tensor) -> Tensor:
        return self.formula(*(x.float() if x.is_floating_point() else x for x in inputs))

    def peers(self) -> Peers:
        return {"compile": partial(compiled, self.formula)}


class LayerNorm(Rows):
    @staticmethod
    def formula(*inputs: Tensor) -> Tensor:
        x, weight, bias = inputs
        return functional.layer_norm(x, weight.shape, weight, bias, _EPS)

    def inputs(self) -> Inputs:
        return *super().inputs(), randn(self.case.columns), randn(self.case.columns)

    def operator(self) -> Contender:
        return lambda x, weight, bias: raddle.ops.layer_norm(x, weight.shape, weight, bias, _EPS)

    def launch(self, kernel: raddle.Kernel, *inputs: Tensor) -> Tensor:
        y = torch.empty_like(inputs[0])
        kernel(inputs[0], y, _EPS, *inputs[1:])
        return y


class Softmax(Rows):
    @staticmethod
    def formula(*inputs: Tensor) -> Tensor:
        return inputs[0].softmax(-1)

    def operator(self) -> Contender:
        return raddle.ops.softmax

    def launch(self, kernel: raddle.Kernel, *inputs: Tensor) -> Tensor:
        return filled(kernel, inputs, torch.empty_like(inputs[0]))


class CrossEntropy(Rows):
    tolerance = 1e-4

    @staticmethod
    def formula(*inputs: Tensor) -> Tensor:
        logits, targets = inputs
        return functional.cross_entropy(logits.float(), targets, reduction="none")

    def inputs(self) -> Inputs:
        targets = torch.randint(self.case.columns, (self.case.rows,), device=problems.DEVICE)
        return *super().inputs(), targets

    def operator(self) -> Contender:
        return partial(raddle.ops.cross_entropy, reduction="none")

    def launch(self, kernel: raddle.Kernel, *inputs: Tensor) -> Tensor:
        losses = inputs[0].new_empty(self.case.rows, dtype=torch.float32)
        return filled(kernel, inputs, losses, _IGNORED)
