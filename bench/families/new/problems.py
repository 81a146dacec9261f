"""Each new kernel in torch, and the settings at which its twin in Triton is timed."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from bench.families.new import cases
from bench.families.problems import DrawnProblem
from bench.problems import Contender, Inputs, Peers, randn

_EXACT = 1e-4  # the tolerance of a result in f32


class Setting(NamedTuple):
    tiles: tuple[int, ...]
    warps: int
    stages: int = 1

    def __str__(self) -> str:
        return f"triton_{'x'.join(map(str, self.tiles))}_w{self.warps}_s{self.stages}"


class NewProblem(DrawnProblem):
    """Both languages' kernels take the inputs and then the outputs."""

    case: cases.New
    settings: ClassVar[tuple[Setting, ...]]

    @abstractmethod
    def outputs(self, *inputs: Tensor) -> Inputs: ...

    def peers(self) -> Peers:
        if self.case.family == cases.TUNED:
            return {cases.TUNED: self._tuned}
        return {str(setting): partial(self._triton, setting) for setting in self.settings}

    def operator(self) -> Contender:
        return partial(self.launch, self.case.recipe().compile())

    def launch(self, kernel: Callable[..., None], *inputs: Tensor) -> Any:
        outputs = self.outputs(*inputs)
        kernel(*inputs, *outputs)
        return outputs

    def _tuned(self) -> Contender:
        kernel, inputs = self.case.recipe().compile_anew(ignore_tuning=False), self.inputs()
        kernel.tune(*inputs, *self.outputs(*inputs))
        return partial(self.launch, kernel)

    def _triton(self, setting: Setting) -> Contender:
        from bench.families.new import triton_kernels  # no other case needs Triton

        recipe = self.case.recipe()
        twin = getattr(triton_kernels, recipe.kernel)
        options = {"num_warps": setting.warps, "num_stages": setting.stages, **recipe.parameters}
        return partial(self.launch, partial(twin, tiles=setting.tiles, **options))


class Nearest(NewProblem):
    case: cases.Nearest
    tolerance = _EXACT
    settings = (
        Setting((128, 128), warps=8, stages=2),
        Setting((128, 64), warps=4, stages=3),
        Setting((64, 128), warps=4, stages=2),
        Setting((256, 64), warps=8, stages=2),
    )

    def inputs(self) -> Inputs:
        case = self.case
        centroids = randn(case.centroids, case.dim)
        return randn(case.points, case.dim), centroids, centroids.float().square().sum(1)

    def outputs(self, *inputs: Tensor) -> Inputs:
        return (inputs[2].new_empty(self.case.points),)

    def checked(self, result: Tensor) -> Tensor:
        return result[:: 1 + 2 * (self.case.points // 8192)]

    def reference(self, *inputs: Tensor) -> Any:
        return (torch.cdist(self.checked(inputs[0]).float(), inputs[1].float()).amin(1).square(),)


class AddNorm(NewProblem):
    case: cases.AddNorm
    settings = (
        Setting((1,), warps=2),
        Setting((1,), warps=4),
        Setting((1,), warps=16),
        Setting((2,), warps=8),
        Setting((4,), warps=4),
    )

    def inputs(self) -> Inputs:
        rows, width = self.case.rows, self.case.width
        # The rows' means differ, so that a wrong one shows.
        residual = randn(rows, width).add_(randn(rows, 1))
        return randn(rows, width), residual, randn(width), randn(width)

    def outputs(self, *inputs: Tensor) -> Inputs:
        return torch.empty_like(inputs[0]), torch.empty_like(inputs[0])

    def reference(self, *inputs: Tensor) -> Any:
        x, residual, gain, bias = (each.float() for each in inputs)
        total = x + residual
        return total, functional.layer_norm(total, gain.shape, gain, bias)


class Gated(NewProblem):
    case: cases.Gated
    settings = (
        Setting((128, 256, 64), warps=8, stages=3),
        Setting((128, 128, 64), warps=8, stages=3),
        Setting((128, 128, 64), warps=4, stages=3),
        Setting((64, 128, 64), warps=4, stages=3),
    )

    def inputs(self) -> Inputs:
        batch, m, n, k = self.case.batch, self.case.m, self.case.n, self.case.k
        return randn(batch, m, k), randn(batch, n, k), randn(batch, m, n)

    def outputs(self, *inputs: Tensor) -> Inputs:
        return (torch.empty_like(inputs[2]),)

    def reference(self, *inputs: Tensor) -> Any:
        a, w, gate = (each.float() for each in inputs)
        return (gate.sigmoid() * (a @ w.mT),)


class ReluAttention(NewProblem):
    case: cases.ReluAttention
    settings = (
        Setting((128, 128), warps=8, stages=3),
        Setting((128, 64), warps=8, stages=3),
        Setting((128, 64), warps=4, stages=2),
        Setting((64, 64), warps=4, stages=3),
    )

    def inputs(self) -> Inputs:
        return tuple(randn(self.case.heads, self.case.length, self.case.dim) for _ in range(3))

    def outputs(self, *inputs: Tensor) -> Inputs:
        return (torch.empty_like(inputs[0]),)

    def checked(self, result: Tensor) -> Tensor:
        return torch.stack([result[0], result[-1]])

    def reference(self, *inputs: Tensor) -> Any:
        q, k, v = (self.checked(each).float() for each in inputs)
        return ((q @ k.mT).relu().square() @ v / (self.case.dim * self.case.length),)


class Moments(NewProblem):
    case: cases.Moments
    tolerance = _EXACT
    settings = (
        Setting((32, 128), warps=4, stages=4),
        Setting((64, 64), warps=4, stages=4),
        Setting((256, 32), warps=8, stages=4),
        Setting((512, 16), warps=8, stages=4),
    )

    def inputs(self) -> Inputs:
        return (randn(self.case.batch, self.case.pixels, self.case.channels),)

    def outputs(self, *inputs: Tensor) -> Inputs:
        shape = self.case.batch, self.case.channels
        return tuple(inputs[0].new_empty(shape, dtype=torch.float32) for _ in range(2))

    def reference(self, *inputs: Tensor) -> Any:
        variance, mean = torch.var_mean(inputs[0].float(), 1, correction=0)
        return mean, variance
