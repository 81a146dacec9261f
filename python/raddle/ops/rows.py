"""Operators along the rows of a matrix: norms, losses and sampling."""

import math
from collections.abc import Sequence

from raddle.errors import ArgumentError
from raddle.ops.operands import WIDE, as_rows, converted, element_type, library, shaped
from raddle.ops.operator import differentiable_operator, operator, shapes_only
from raddle.ops.recipe import shipped, shipped_function
from raddle.runtime.tensors import Array, empty

_F32_MAX = 3.4028234e38
_F32_EPSILON = 2.0**-23


def _flattened(
    name: str, input: Array, normalized_shape: Sequence[int], **factors: Array | None
) -> tuple[str, Array, list[Array | None]]:
    """A norm's type, its input as a matrix, and its weight and bias as vectors."""
    shape = list(normalized_shape)
    given = {key: each for key, each in factors.items() if each is not None}
    dtype = element_type(name, WIDE, input=input, **given)
    if not shape or list(input.shape[-len(shape) :]) != shape:
        raise ArgumentError(
            f"{name} needs normalized_shape to be the last axes of {list(input.shape)}, not {shape}"
        )
    for key, each in given.items():
        if list(each.shape) != shape:
            raise ArgumentError(f"{name} needs {key} to be {shape}, but it is {list(each.shape)}")
    rows, length = math.prod(input.shape[: -len(shape)]), math.prod(shape)
    vectors = [None if each is None else shaped(each, length) for each in factors.values()]
    return dtype, shaped(input, rows, length), vectors


@differentiable_operator
def layer_norm(
    input: Array,
    normalized_shape: Sequence[int],
    weight: Array | None = None,
    bias: Array | None = None,
    eps: float = 1e-5,
) -> Array:
    """As `torch.nn.functional.layer_norm`, computed in f32."""
    dtype, x, vectors = _flattened("layer_norm", input, normalized_shape, weight=weight, bias=bias)
    return shaped(shipped_function("layernorm", T=dtype)(x, eps, *vectors), *input.shape)


@differentiable_operator
def rms_norm(
    input: Array,
    normalized_shape: Sequence[int],
    weight: Array | None = None,
    eps: float | None = None,
) -> Array:
    """As `torch.nn.functional.rms_norm`, computed in f32, whose epsilon is the default `eps`."""
    dtype, x, vectors = _flattened("rms_norm", input, normalized_shape, weight=weight)
    y = shipped_function("rmsnorm", T=dtype)(x, *vectors, _F32_EPSILON if eps is None else eps)
    return shaped(y, *input.shape)


def _softmax(name: str, input: Array, dim: int) -> Array:
    dtype = element_type(name, WIDE, input=input)
    if not -input.ndim <= dim < input.ndim:
        raise ArgumentError(f"{name} needs dim to be an axis of {list(input.shape)}, not {dim}")
    is_last = dim in (-1, input.ndim - 1)
    x = input if is_last else input.swapaxes(dim, -1)
    function = shipped_function("softmax", T=dtype, logarithm=name == "log_softmax")
    y = shaped(function(as_rows(x)), *x.shape)
    return y if is_last else converted(y.swapaxes(dim, -1))


@differentiable_operator
def softmax(input: Array, dim: int = -1) -> Array:
    """As `torch.softmax`, computed in f32. Any axis but the last costs copies."""
    return _softmax("softmax", input, dim)


@differentiable_operator
def log_softmax(input: Array, dim: int = -1) -> Array:
    """The logarithm of `softmax`, which doesn't underflow."""
    return _softmax("log_softmax", input, dim)


@differentiable_operator
def cross_entropy(
    input: Array, target: Array, *, ignore_index: int = -100, reduction: str = "mean"
) -> Array:
    """As `torch.nn.functional.cross_entropy` of [rows, classes] and each row's class, but in f32.

    A target outside the classes, unless it is `ignore_index`, gives NaN.
    """
    name = "cross_entropy"
    dtype = element_type(name, WIDE, input=input)
    index = element_type(name, ("i64", "i32"), target=target)
    if input.ndim > 2:
        raise NotImplementedError(
            f"{name} takes no input of {list(input.shape)}; reshape it to [rows, classes]"
        )
    if input.ndim == 0 or input.shape[:-1] != target.shape:
        raise ArgumentError(
            f"{name} needs shapes [rows, classes] and [rows], not "
            f"{list(input.shape)} and {list(target.shape)}"
        )
    if reduction not in ("mean", "sum", "none"):
        raise ArgumentError(f"{name}'s reduction is 'mean', 'sum' or 'none', not {reduction!r}")
    function = shipped_function(name, T=dtype, Target=index)
    losses = function(as_rows(input), target.reshape(-1), ignore_index)
    if reduction == "none":
        return shaped(losses, *target.shape)
    if reduction == "sum":
        return losses.sum()
    return losses.sum() / (target != ignore_index).sum(dtype=library(input).float32)


def sample(
    logits: Array,
    streams: Array | None = None,
    *,
    seed: int,
    temperature: float = 1.0,
    top_k: int = 0,
    top_p: float = 1.0,
) -> Array:
    """Draws an i64 token from `softmax(logits / temperature)` along the last axis.

    It is among the `top_k` likeliest (0 for all) and, of those, the fewest that hold `top_p` of
    their mass. Ties go to the lower index, NaN counts as -inf, and a temperature of 0 is greedy.

    A row's draw follows from `seed` and its i64 of `streams`, or else its position. The streams
    are read on the device, so a CUDA graph can replay the call with new ones.
    """
    for key, each in (("temperature", temperature), ("top_k", top_k), ("top_p", top_p)):
        if each is None:
            raise ArgumentError(f"sample needs {key} to be a number; leave it out for its default")
        if getattr(each, "ndim", 0):
            raise NotImplementedError(f"sample takes one {key} for all rows")
    # torch.seed() has 64 bits and no sign.
    signed = seed - 2**64 if seed >= 2**63 else seed
    return _sample(logits, streams, signed, temperature, top_k, top_p)


@operator
def _sample(
    logits: Array, streams: Array | None, seed: int, temperature: float, top_k: int, top_p: float
) -> Array:
    name = "sample"
    dtype = element_type(name, WIDE, logits=logits)
    if logits.ndim == 0 or logits.shape[-1] == 0:
        raise ArgumentError(f"{name} needs logits of [..., vocabulary], not {list(logits.shape)}")
    if streams is not None:
        element_type(name, ("i64",), streams=streams)
        if streams.shape != logits.shape[:-1]:
            raise ArgumentError(
                f"{name} needs a stream for each row, so {list(logits.shape[:-1])}, "
                f"but streams is {list(streams.shape)}"
            )
    tokens = empty(logits, *logits.shape[:-1], element="i64")
    if shapes_only():
        return tokens
    if not 0 <= temperature <= _F32_MAX:
        raise ArgumentError(f"{name} needs a finite temperature of 0 or more, not {temperature}")
    if top_k < 0:
        raise ArgumentError(f"{name} needs a positive top_k, or 0 for all tokens, not {top_k}")
    if not 0 < top_p <= 1:
        raise ArgumentError(f"{name} needs a top_p above 0 and up to 1, not {top_p}")
    settings = temperature, min(top_k, logits.shape[-1]), top_p, seed
    own = None if streams is None else streams.reshape(-1)
    shipped(name, T=dtype)(as_rows(logits), tokens.reshape(-1), *settings, own)
    return tokens
