"""Attention of one new token of each sequence to a full cache, or to rows picked from one."""

from functools import partial

import torch
from torch import Tensor

import raddle
from bench import problems
from bench.models import cases
from bench.models.cases import DIM, LATENT_DIM, ROPE_DIM
from bench.models.formulas import attend
from bench.models.yardsticks import yardstick
from bench.problems import Contender, Inputs, Peers, Problem, cudnn, filled, randn

_FP8_SCALE = 1 / 32  # a power of two, so that bf16 holds the same values
_LATENT_SCALE = (DIM + ROPE_DIM) ** -0.5


def _lengths(case: cases.Decode | cases.LatentDecode) -> Tensor:
    return torch.full((case.batch,), case.length, dtype=torch.int32, device=problems.DEVICE)


class Decode(Problem):
    """The inputs are q; k and v unpaged, for the peers; k and v in shuffled pages; the table, the
    lengths and the scales."""

    case: cases.Decode

    @property
    def grouped(self) -> tuple[int, ...]:
        return self.case.batch, self.case.key_heads, self.case.heads // self.case.key_heads, DIM

    def inputs(self) -> Inputs:
        case, scaled = self.case, self.case.cache != "bf16"
        pages = case.batch * case.length // case.page
        table = torch.randperm(pages, device=problems.DEVICE).view(case.batch, -1)
        same = paged = [randn(pages, case.page, case.key_heads, DIM) for _ in range(2)]
        if scaled:
            paged = [(each / _FP8_SCALE).to(torch.float8_e4m3fn) for each in paged]
            same = [each.bfloat16() * _FP8_SCALE for each in paged]
        unpaged = (each[table].flatten(1, 2).transpose(1, 2) for each in same)
        scales = torch.full((case.key_heads * scaled,), _FP8_SCALE, device=problems.DEVICE)
        q = randn(case.batch, case.heads, DIM)
        return q, *unpaged, *paged, table.int(), _lengths(case), scales

    def reference(self, *inputs: Tensor) -> Tensor:
        q, k, v = inputs[:3]
        return attend(q.view(self.grouped), k, v).flatten(1, 2)

    def peers(self) -> Peers:
        def by_heads(q: Tensor, k: Tensor, v: Tensor, *_: Tensor) -> Tensor:
            return cudnn(q[:, None].transpose(1, 2), k, v, enable_gqa=True)[:, :, 0]

        def as_rows(q: Tensor, k: Tensor, v: Tensor, *_: Tensor) -> Tensor:
            return cudnn(q.view(self.grouped), k, v)

        return {"cudnn": lambda: by_heads, "cudnn_rows": lambda: as_rows}

    def checked(self, result: Tensor) -> Tensor:
        return result.reshape(self.case.batch, self.case.heads, DIM)

    def operator(self) -> Contender:
        def decode(*inputs: Tensor) -> Tensor:
            scales = [] if self.case.cache == "bf16" else [inputs[7]] * 2
            operands = inputs[0], *inputs[3:7], *scales
            return raddle.ops.paged_attention(*operands, invariant=self.case.invariant)

        return decode

    def launch(self, kernel: raddle.Kernel, *inputs: Tensor) -> Tensor:
        q, (k, v, table, lengths, scales) = inputs[0].view(self.grouped), inputs[3:]
        operands = q, k, v, scales, scales, table, lengths
        return filled(kernel, operands, torch.empty_like(q), DIM**-0.5)


class LatentDecode(Problem):
    """The latent and the rotated channels of a token lie together."""

    case: cases.LatentDecode

    def inputs(self) -> Inputs:
        case, dims = self.case, [LATENT_DIM, ROPE_DIM]
        q, cache = (randn(case.batch, rows, sum(dims)) for rows in (case.heads, case.length))
        return *q.split(dims, -1), *cache.split(dims, -1), _lengths(case)

    def checked(self, result: Tensor) -> Tensor:
        return torch.stack([result[0], result[-1]])

    def reference(self, *inputs: Tensor) -> Tensor:
        parts = [self.checked(each) for each in inputs[:4]]
        q, k = torch.cat(parts[:2], -1), torch.cat(parts[2:], -1)
        return attend(q, k, parts[2], scale=_LATENT_SCALE)

    def peers(self) -> Peers:
        return yardstick(self.case.baseline)

    def operator(self) -> Contender:
        return lambda *inputs: raddle.ops.latent_decode(*inputs, scale=_LATENT_SCALE)

    def launch(self, kernel: raddle.Kernel, *inputs: Tensor) -> Tensor:
        o = inputs[0].new_empty(inputs[0].shape)
        return filled(kernel, inputs, o, _LATENT_SCALE)


class LatentSparse(Problem):
    case: cases.LatentSparse

    def inputs(self) -> Inputs:
        case, dims = self.case, [LATENT_DIM, ROPE_DIM]
        queries = (randn(case.tokens, case.heads, dim) for dim in dims)
        cache = (randn(case.length, dim) for dim in dims)
        picked = torch.randint(case.length, (case.tokens, case.picked), device=problems.DEVICE)
        return *queries, *cache, picked.int()

    def checked(self, result: Tensor) -> Tensor:
        return torch.stack([result[0], result[-1]])

    def reference(self, *inputs: Tensor) -> Tensor:
        q = torch.cat([self.checked(each) for each in inputs[:2]], -1)
        k = torch.cat(inputs[2:4], -1)[self.checked(inputs[4])]
        return attend(q, k, k[..., :LATENT_DIM], scale=_LATENT_SCALE)

    def peers(self) -> Peers:
        return yardstick(self.case.baseline)

    def operator(self) -> Contender:
        return partial(raddle.ops.latent_sparse, scale=_LATENT_SCALE)

    def launch(self, kernel: raddle.Kernel, *inputs: Tensor) -> Tensor:
        return filled(kernel, inputs, torch.empty_like(inputs[0]), _LATENT_SCALE)
