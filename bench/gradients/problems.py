"""Differentiates the problem of a forward case: its reference, its peers and its operator."""

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

import raddle
from bench import problems
from bench.families import problems as families
from bench.gradients import cases
from bench.halves import joined
from bench.models import delta_rule, layers
from bench.problems import Contender, Inputs, Peers, Prepared, Problem, Yardstick, randn


def _backward_of(forward: Contender, *inputs: Tensor) -> Callable[..., Any]:
    """Runs the forward pass. The call gives the gradients of all its operands of floats."""
    *operands, dy = (each.detach() for each in inputs)
    leaves = [each.requires_grad_() for each in operands if each.is_floating_point()]
    return partial(problems.gradients_of, forward(*operands), leaves, dy, retain_graph=True)


class Backward(Problem):
    """The inputs are the forward problem's, and then the gradient of its result."""

    case: cases.Backward
    forward_type: type[Problem]

    def __init__(self, case: cases.Backward) -> None:
        super().__init__(case)
        self.forward: Any = self.forward_type(case.forward)

    @abstractmethod
    def through(self, function: Contender, *operands: Tensor) -> Tensor:
        """The forward pass, by the kernel's `as_function()`."""

    def result_gradient(self, *operands: Tensor) -> Tensor:
        return torch.randn_like(operands[0])

    def timed(self, forward: Contender) -> Contender:
        return Prepared(partial(_backward_of, forward))

    def inputs(self) -> Inputs:
        operands = self.forward.inputs()
        return *operands, self.result_gradient(*operands)

    def checked(self, result: Tensor) -> Tensor:
        """The same part of the result and of each gradient: heads, which don't mix, or all."""
        return self.forward.checked(result)

    def reference(self, *inputs: Tensor) -> Any:
        *operands, dy = (each.float() if each.is_floating_point() else each for each in inputs)
        return [*map(self.checked, _backward_of(self.exact, *operands, self.checked(dy))())]

    def exact(self, *operands: Tensor) -> Tensor:
        return self.forward.reference(*operands)

    def peers(self) -> Peers:
        return {self.case.baseline: lambda: self.timed(self.forward_peer())}

    def forward_peer(self) -> Contender:
        make: Callable[[], Contender] = self.forward.peers()[self.case.baseline]
        return make()

    def operator(self) -> Contender:
        if operator := self.forward.operator():
            return self.timed(operator)
        function = self.case.forward.recipe().compile(lazy=True).as_function()
        return self.timed(partial(self.through, function))

    def launch(self, kernel: raddle.Kernel, *inputs: Tensor) -> Tensor:
        return self.contender(kernel)(*inputs)

    def contender(self, kernel: raddle.Kernel) -> Contender:
        return self.timed(partial(self.through, joined(self.case.recipe(), kernel)))


class Product(Backward):
    def result_gradient(self, *operands: Tensor) -> Tensor:
        return randn(len(operands[0]), len(operands[1]))

    def through(self, function: Contender, *operands: Tensor) -> Tensor:
        return function(*operands)


class Matmul(Product):
    forward_type = problems.Gemm

    def forward_peer(self) -> Contender:
        return problems.compiled(self.forward.peers()["cublas"]())


class SwiGlu(Product):
    forward_type = problems.SwiGlu


class RmsNorm(Backward):
    forward_type = families.RmsNorm

    def forward_peer(self) -> Contender:
        return problems.compiled(self.forward.peers()["torch"]())

    def through(self, function: Contender, *operands: Tensor) -> Tensor:
        return function(*operands, families.EPSILON)


class Logprobs(Backward):
    forward_type = layers.Logprobs

    def inputs(self) -> Inputs:
        x, *rest = super().inputs()
        return 3 * x, *rest  # or the softmax would be too flat to show in the gradients

    def result_gradient(self, *operands: Tensor) -> Tensor:
        return randn(len(operands[0])).float()

    def checked(self, result: Tensor) -> Tensor:
        return result

    def exact(self, *operands: Tensor) -> Tensor:
        return layers.logprobs(*operands)

    def timed(self, forward: Contender) -> Contender:
        return lambda *inputs: _backward_of(forward, *inputs)(retain_graph=False)

    def through(self, function: Contender, *operands: Tensor) -> Tensor:
        return function(*operands)


def _last_head(tensors: Inputs) -> Inputs:
    """Of the last sequence. The sixth tensor is a state, and has no axis of tokens."""
    return tuple(x[-1:, -1:] if i == 5 else x[-1:, :, -1:] for i, x in enumerate(tensors))


class DeltaRule(Backward):
    """The inputs are q, k, v, the gates, beta, the first state, and the result's gradient."""

    forward_type = delta_rule.DeltaRule
    tolerance = delta_rule.DeltaRule.tolerance

    def inputs(self) -> Inputs:
        *operands, _, first, do = super().inputs()
        return *operands, first, do

    def reference(self, *inputs: Tensor) -> Any:
        """For one head, as autograd keeps the state at every token."""
        *operands, do = (each.float() for each in _last_head(inputs))
        return _backward_of(delta_rule.token_by_token, *operands, do[0])()

    def error(self, result: Any, reference: Any) -> float:
        is_finite = all(bool(each.isfinite().all()) for each in result)
        return super().error(_last_head(result), reference) if is_finite else math.inf

    def checked(self, result: Tensor) -> Tensor:
        return result

    def peers(self) -> Peers:
        return {
            "forward": lambda: Yardstick(partial(self.forward.operator(), *self.forward.inputs()))
        }

    def operator(self) -> Contender:
        return self.timed(partial(self.through, raddle.ops.delta_rule))

    def through(self, function: Contender, *operands: Tensor) -> Tensor:
        return function(*operands[:5], operands[5].clone())
