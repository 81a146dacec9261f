"""Each case in torch: its inputs, its float32 reference, its peers, and how Raddle runs it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

import raddle
from bench import cases
from bench.case import Case

DEVICE = "cuda"

Inputs = tuple[Tensor, ...]
Contender = Callable[..., Tensor]
"""Takes one set of inputs and gives a new result. All that it does is timed."""
Peers = dict[str, Callable[[], Contender]]
"""A function that makes each, as some are costly to set up."""
Call = Callable[[], Any]


@dataclass(frozen=True)
class Yardstick:
    """A peer that solves another problem, on inputs of its own. Its result isn't checked."""

    call: Call

    def __call__(self, *_: Tensor) -> Tensor:
        return self.call()


@dataclass(frozen=True)
class Prepared:
    """A peer that first converts each set of inputs to a form of its own, which isn't timed."""

    prepare: Callable[..., Call]

    def __call__(self, *inputs: Tensor) -> Tensor:
        return self.prepare(*inputs)()


def randn(*shape: int) -> Tensor:
    return torch.randn(shape, device=DEVICE, dtype=torch.bfloat16)


def filled(kernel: raddle.Kernel, inputs: Inputs, result: Tensor, *scalars: float) -> Tensor:
    kernel(*inputs, result, *scalars)
    return result


def tensors_of(result: Any) -> Sequence[Tensor]:
    return [result] if isinstance(result, Tensor) else result


def compiled(function: Contender) -> Contender:
    contender: Contender = torch.compile(function, dynamic=False)
    return contender


def gradients_of(
    y: Tensor, leaves: Sequence[Tensor], dy: Tensor, retain_graph: bool = False
) -> Inputs:
    # Autograd's own thread would build the backward kernels one at a time.
    with torch.autograd.set_multithreading_enabled(False):
        return tuple(torch.autograd.grad(y, leaves, dy, retain_graph=retain_graph))


def flex(
    visible: Callable[[Tensor, Tensor], Tensor], length: int, score_mod: Contender | None = None
) -> Contender:
    """Compiled FlexAttention, which skips the blocks in which no query sees a key."""
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    def mask_mod(_batch: Tensor, _head: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return visible(query, key)

    attention: Any = torch.compile(flex_attention, dynamic=False, fullgraph=True)
    block_mask = create_block_mask(mask_mod, None, None, length, length, device=DEVICE)
    return partial(attention, score_mod=score_mod, block_mask=block_mask)


def sdpa(backend: SDPBackend, q: Tensor, k: Tensor, v: Tensor, **modes: bool) -> Tensor:
    with sdpa_kernel(backend):
        return functional.scaled_dot_product_attention(q, k, v, **modes)


cudnn = partial(sdpa, SDPBackend.CUDNN_ATTENTION)


class Problem(ABC):
    tolerance = 0.01  # rounding to bf16 alone gives 0.002

    def __init__(self, case: Case) -> None:
        self.case = case

    @abstractmethod
    def inputs(self) -> Inputs: ...

    @abstractmethod
    def reference(self, *inputs: Tensor) -> Tensor:
        """The part of the result that `checked` picks."""

    def checked(self, result: Tensor) -> Tensor:
        return result

    @abstractmethod
    def peers(self) -> Peers: ...

    @abstractmethod
    def operator(self) -> Contender | None:
        """The call of `raddle.ops` that solves it, if there is one."""

    @abstractmethod
    def launch(self, kernel: raddle.Kernel, *inputs: Tensor) -> Tensor: ...

    def contender(self, kernel: raddle.Kernel) -> Contender:
        return partial(self.launch, kernel)

    def bind(self, contender: Contender, inputs: Inputs) -> Call:
        """The call that is timed."""
        if isinstance(contender, Prepared):
            return contender.prepare(*inputs)
        return partial(contender, *inputs)

    def more_sets(self, inputs: Inputs, l2_bytes: int) -> int:
        """How many more sets of inputs it takes for no call to find its own in the cache."""
        return 3 * l2_bytes // sum(int(each.nbytes) for each in inputs)

    def reset(self, *inputs: Tensor) -> None:  # noqa: B027
        """Puts back the inputs that a call changes."""

    def spoil(self, result: Any) -> None:
        for each in tensors_of(result):
            each.fill_(math.nan)

    def error(self, result: Any, reference: Any) -> float:
        """Relative, in the Euclidean norm. The largest, where there are several results."""
        pairs = zip(tensors_of(result), tensors_of(reference), strict=True)
        return max(self._error(*pair) for pair in pairs)

    def _error(self, result: Tensor, reference: Tensor) -> float:
        if not bool(result.isfinite().all()):
            return math.inf
        return float((self.checked(result).float() - reference).norm() / reference.norm())


class Product(Problem):
    """Rows of `a` against the rows of each of some weight matrices."""

    case: cases.Product
    weights = 1

    def inputs(self) -> Inputs:
        m, n, k = self.case.m, self.case.n, self.case.k
        return randn(m, k), *(randn(n, k) for _ in range(self.weights))

    def launch(self, kernel: raddle.Kernel, *inputs: Tensor) -> Tensor:
        return filled(kernel, inputs, inputs[0].new_empty((self.case.m, self.case.n)))


def _gemm(a: Tensor, b: Tensor) -> Tensor:
    return torch.mm(a, b.T)


class Gemm(Product):
    def reference(self, *inputs: Tensor) -> Tensor:
        return _gemm(*(each.float() for each in inputs))

    def peers(self) -> Peers:
        return {"cublas": lambda: _gemm}

    def operator(self) -> Contender:
        return lambda a, b: raddle.ops.matmul(a, b.T)


class UnalignedGemm(Gemm):
    case: cases.UnalignedGemm

    def peers(self) -> Peers:
        square = self.case.side, self.case.side
        return {"cublas": lambda: Yardstick(partial(_gemm, randn(*square), randn(*square)))}


def _swiglu(a: Tensor, gate: Tensor, up: Tensor) -> Tensor:
    return functional.silu(a @ gate.T) * (a @ up.T)


class SwiGlu(Product):
    weights = 2

    def reference(self, *inputs: Tensor) -> Tensor:
        return _swiglu(*(each.float() for each in inputs))

    def peers(self) -> Peers:
        return {"eager": lambda: _swiglu, "compile": partial(compiled, _swiglu)}

    def operator(self) -> Contender:
        return raddle.ops.swiglu


class Attention(Problem):
    case: cases.Attention

    def inputs(self) -> Inputs:
        """[batch, heads, length, dim] views of [batch, length, heads, dim], as models hold it."""
        length, dim = self.case.length, self.case.dim
        shape = cases.TOKENS // length, length, cases.HIDDEN // dim, dim
        return tuple(randn(*shape).transpose(1, 2) for _ in range(3))

    def checked(self, result: Tensor) -> Tensor:
        return torch.stack([result[0, 0], result[-1, -1]])

    def reference(self, *inputs: Tensor) -> Tensor:
        q, k, v = (self.checked(each).float() for each in inputs)
        scores = self._capped(q @ k.mT / math.sqrt(self.case.dim))
        if self.case.causal:
            at = torch.arange(self.case.length, device=DEVICE)
            scores.masked_fill_(~self._visible(at[:, None], at), -math.inf)
        return scores.softmax(-1) @ v

    def peers(self) -> Peers:
        if self.case.baseline == "flex":
            return {"flex": self._flex}
        return {
            "cudnn": lambda: partial(cudnn, is_causal=self.case.causal),
            "fa2": lambda: partial(sdpa, SDPBackend.FLASH_ATTENTION, is_causal=self.case.causal),
        }

    def operator(self) -> Contender | None:
        if self.case.window or self.case.softcap:
            return None
        return partial(raddle.ops.scaled_dot_product_attention, is_causal=self.case.causal)

    def launch(self, kernel: raddle.Kernel, *inputs: Tensor) -> Tensor:
        q, k, v = (each.transpose(1, 2) for each in inputs)
        return filled(kernel, (q, k, v), q.new_empty(q.shape), *self.scalars).transpose(1, 2)

    @property
    def scalars(self) -> tuple[float, ...]:
        return 1 / math.sqrt(self.case.dim), *filter(None, (self.case.window, self.case.softcap))

    def _visible(self, query: Tensor, key: Tensor) -> Tensor:
        window = self.case.window
        return (key <= query) & (query - key < window) if window else key <= query

    def _capped(self, score: Tensor) -> Tensor:
        cap = self.case.softcap
        return cap * torch.tanh(score / cap) if cap else score

    def _flex(self) -> Contender:
        def score_mod(score: Tensor, _b: Tensor, _h: Tensor, _q: Tensor, _k: Tensor) -> Tensor:
            return self._capped(score)

        return flex(self._visible, self.case.length, score_mod if self.case.softcap else None)
