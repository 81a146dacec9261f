"""The gated delta rule, beside flash-linear-attention where that is installed."""

import importlib

import torch
from torch import Tensor
from torch.nn import functional

import raddle
from bench import problems
from bench.models import cases
from bench.models.cases import DIM
from bench.problems import Contender, Inputs, Peers, Problem, filled, randn


def token_by_token(*operands: Tensor) -> Tensor:
    """The last sequence's result, in float32. The last operand is the first state."""
    state, outputs = operands[5][-1], []
    tokens = (each[-1, ..., None].float() for each in operands[:5])
    for q, k, v, gate, beta in zip(*tokens, strict=True):
        state = state * gate.exp()
        state = state + beta[..., None] * k * (v.mT - k.mT @ state)
        outputs.append((q.mT @ state)[:, 0])
    return torch.stack(outputs)


class DeltaRule(Problem):
    """The inputs are q, k, v, the gates and beta, as [batch, length, heads, ...]; the state that
    Raddle updates; and the first state, from which the peer makes a new one."""

    case: cases.DeltaRule
    tolerance = 0.015  # the peer rounds a chunk's products to bf16 several times over

    def inputs(self) -> Inputs:
        batch, heads = self.case.batch, self.case.heads
        shape = batch, self.case.length, heads, DIM
        q, k = (functional.normalize(randn(*shape), dim=-1) for _ in range(2))
        gate = functional.logsigmoid(randn(*shape).float() + 3)
        beta, first = torch.rand(shape[:3], device=problems.DEVICE), randn(batch, heads, DIM, DIM)
        return q, k, randn(*shape), gate, beta, first.float(), first.float()

    def reset(self, *inputs: Tensor) -> None:
        inputs[5].copy_(inputs[6])

    def checked(self, result: Tensor) -> Tensor:
        return result.reshape(self.case.batch, self.case.length, self.case.heads, DIM)[-1]

    def reference(self, *inputs: Tensor) -> Tensor:
        return token_by_token(*inputs[:5], inputs[6])

    def peers(self) -> Peers:
        return {"fla": self._fla}

    def operator(self) -> Contender:
        rule = raddle.ops.delta_rule if self.case.length > 1 else raddle.ops.delta_rule_step
        return lambda *inputs: rule(*self._ours(inputs))

    def launch(self, kernel: raddle.Kernel, *inputs: Tensor) -> Tensor:
        operands = self._ours(inputs)
        return filled(kernel, operands, torch.empty_like(operands[2]))

    def _ours(self, inputs: Inputs) -> Inputs:
        return *(each.squeeze(1) for each in inputs[:5]), inputs[5]

    def _fla(self) -> Contender:
        kda = importlib.import_module("fla.ops.kda")
        rule = kda.chunk_kda if self.case.length > 1 else kda.fused_recurrent_kda
        return lambda *inputs: rule(
            *inputs[:5], scale=1.0, initial_state=inputs[6], output_final_state=True
        )[0]
