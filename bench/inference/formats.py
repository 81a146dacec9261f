"""Random weights in the formats of checkpoints, and the values that they stand for."""

import torch
from torch import Tensor

from bench import problems
from bench.cases import E2M1_VALUES


def integers(low: int, high: int, *shape: int, dtype: torch.dtype = torch.uint8) -> Tensor:
    return torch.randint(low, high, shape, dtype=dtype, device=problems.DEVICE)


def around(size: float, *shape: int) -> Tensor:
    return size * (0.5 + torch.rand(shape, device=problems.DEVICE))


def unpacked(pairs: Tensor) -> Tensor:
    return torch.stack([pairs & 15, pairs >> 4], -1).flatten(-2)


def words(codes: Tensor) -> Tensor:
    """Each eight codes of a row as an i32, the first in the lowest bits."""
    codes = codes.to(torch.uint8)
    return (codes[:, 0::2] | codes[:, 1::2] << 4).contiguous().view(torch.int32)


def integer_values(pairs: Tensor, scales: Tensor, zeros: Tensor) -> Tensor:
    """`pairs` is [n, k / 2], and the others are [groups, n]."""
    groups = unpacked(pairs).float().unflatten(1, (len(scales), -1))
    return groups.sub_(zeros.T[..., None]).mul_(scales.T[..., None]).flatten(1)


def fp4_values(pairs: Tensor, scales: Tensor) -> Tensor:
    """`pairs` is [..., n, k / 2], and `scales` [..., n, groups]. Bytes stand for e8m0."""
    factors = torch.exp2(scales.float() - 127) if scales.dtype == torch.uint8 else scales.float()
    values = torch.tensor(E2M1_VALUES, device=pairs.device)[unpacked(pairs).int()]
    return values.unflatten(-1, (scales.shape[-1], -1)).mul_(factors[..., None]).flatten(-2)
