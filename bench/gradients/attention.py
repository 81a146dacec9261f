"""The backward passes of attention, beside cuDNN's, FlexAttention's and the hand-written one."""

from functools import partial

import torch
from torch import Tensor

from bench import problems
from bench.families import attention as families
from bench.families.attention import heads_first, swapped
from bench.gradients.problems import Backward
from bench.models import prefill
from bench.models.cases import DIM
from bench.problems import Call, Contender, Inputs, Peers, Prepared
from raddle.ops import Recipe


class AttentionVariant(Backward):
    forward_type: type[problems.Problem] = problems.Attention

    def through(self, function: Contender, *operands: Tensor) -> Tensor:
        return heads_first(function, self.forward.scalars, *operands)


class Attention(AttentionVariant):
    deterministic = False

    def peers(self) -> Peers:
        return {**super().peers(), "handwritten": lambda: Prepared(self._handwritten)}

    def operator(self) -> Contender:
        return self.timed(partial(self.forward.operator(), deterministic=self.deterministic))

    def _handwritten(self, *inputs: Tensor) -> Call:
        q, k, v, do = swapped(*inputs)
        batch, length, heads, _ = q.shape
        o, lse = torch.empty_like(q), q.new_empty((batch, heads, length), dtype=torch.float32)
        modes, scalars = self.case.forward.recipe().parameters, self.forward.scalars
        Recipe("attention_lse", modes).compile(lazy=True)(q, k, v, o, lse, *scalars)
        recipe = Recipe("attention_backward", {**modes, "deterministic": self.deterministic})
        kernel = recipe.compile(lazy=True)

        def backward() -> Inputs:
            gradients = [torch.empty_like(each) for each in (q, k, v)]
            kernel(q, k, v, o, lse, do, *gradients, *scalars)
            return swapped(*gradients)

        return backward


class SharedKeys(Attention):
    forward_type = families.Attention


class Deterministic(Attention):
    deterministic = True


class Documents(Backward):
    forward_type = prefill.Packed

    def forward_peer(self) -> Contender:
        lengths = torch.tensor(self.forward.case.lengths, device=problems.DEVICE)
        document = torch.repeat_interleave(lengths).int()

        def visible(query: Tensor, key: Tensor) -> Tensor:
            return (document[query] == document[key]) & (key <= query)

        flex = problems.flex(visible, len(document))
        return lambda q, k, v, _: (
            flex(*swapped(q[None], k[None], v[None])).transpose(1, 2).squeeze(0)
        )

    def through(self, function: Contender, *operands: Tensor) -> Tensor:
        return function(*operands, operands[3], DIM**-0.5)
