"""What is special to torch: its tensors, streams, graphs and operators."""

import gc
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import pytest
from lent import Lent

import raddle

torch = pytest.importorskip("torch", reason="needs torch")


@pytest.fixture(scope="module")
def gemm() -> raddle.Kernel:
    return raddle.ops.Recipe("gemm", {"BM": 64, "BN": 64}).compile(lazy=True)


def small_integers(device: str, *shape: int) -> "torch.Tensor":
    return torch.randint(-1, 2, shape, device=device).bfloat16()


@pytest.mark.parametrize("wrap", [lambda tensor: tensor, Lent], ids=["torch", "dlpack"])
def test_takes_views(gemm: raddle.Kernel, device: str, wrap: type) -> None:
    a, b = small_integers(device, 80, 72)[8:], small_integers(device, 72, 40).T
    c = a.new_zeros(72, 48)
    gemm(wrap(a), wrap(b), wrap(c[:, :40]))
    assert torch.equal(c[:, :40], a @ b.T)
    assert not c[:, 40:].any()


def test_is_an_operator_that_torch_can_trace(gemm: raddle.Kernel, device: str) -> None:
    operator = gemm.as_torch_op(f"raddle_test::gemm_{device}")

    def square(a: "torch.Tensor") -> "torch.Tensor":
        c = a.new_empty(64, 64)
        operator(a, a, c)
        return c + 1

    a = small_integers(device, 64, 64)
    assert torch.equal(torch.compile(square, backend="aot_eager", fullgraph=True)(a), a @ a.T + 1)


def attend(q: "torch.Tensor", kv: "torch.Tensor") -> "torch.Tensor":
    return raddle.ops.scaled_dot_product_attention(q, kv, kv, is_causal=True, enable_gqa=True)


def layer(x: "torch.Tensor", weight: "torch.Tensor") -> "torch.Tensor":
    """Takes [length, 64] through each operator, with work for the compiler between them."""
    q = raddle.ops.matmul(x * 2, weight.T).view(1, -1, 2, 64).transpose(1, 2)
    o = attend(q, x[None, None]).transpose(1, 2).reshape(-1, 128) * 2
    return raddle.ops.swiglu(o, weight.view(64, 128), weight.view(64, 128)) * 2


@pytest.mark.parametrize(
    ("device", "options"),
    [
        ("cpu", {"backend": "aot_eager"}),
        pytest.param("cuda", {"mode": "reduce-overhead"}, marks=pytest.mark.gpu),
    ],
)
def test_operators_compile_once_for_all_lengths(device: str, options: dict) -> None:
    torch.compiler.reset()
    compiled = torch.compile(layer, fullgraph=True, **options)
    weight = small_integers(device, 128, 64) / 8
    for turn, length in enumerate([40, 40, 40, 24]):  # The third call replays a CUDA graph.
        x = small_integers(device, length, 64)
        torch._dynamo.mark_dynamic(x, 0)
        with torch.compiler.set_stance("fail_on_recompile" if turn else "default"):
            assert torch.equal(compiled(x, weight), layer(x, weight))


def test_operators_keep_torchs_rules_for_operators() -> None:
    from raddle.ops.torch_library import OPERATORS

    a, q = small_integers("cpu", 16, 64), small_integers("cpu", 2, 2, 8, 64)
    samples = {"matmul": (q, a.T), "swiglu": (q, a, a), "scaled_dot_product_attention": (q, q, q)}
    for name, arguments in samples.items():
        torch.library.opcheck(OPERATORS[name], arguments)


def test_operators_are_registered_while_torch_traces() -> None:
    program = """
import raddle, torch
a = torch.ones(8, 8).bfloat16()
square = torch.compile(lambda a: raddle.ops.matmul(a, a), backend="eager", fullgraph=True)
assert (square(a) == 8).all()
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_operators_name_what_they_refuse() -> None:
    q = small_integers("cpu", 1, 1, 8, 64)
    with pytest.raises(NotImplementedError, match="takes no attn_mask"):
        raddle.ops.scaled_dot_product_attention(query=q, key=q, value=q, attn_mask=q)
    with pytest.raises(raddle.ArgumentError, match="needs shapes"):
        raddle.ops.matmul(q, q[0, 0])


@pytest.mark.parametrize(("queries", "keys"), [(9, 70), (70, 9)])
def test_attention_agrees_with_torchs(device: str, queries: int, keys: int) -> None:
    q, kv = small_integers(device, 1, 4, queries, 64), small_integers(device, 1, 2, keys, 64)
    expected = torch.nn.functional.scaled_dot_product_attention(
        q.float(), kv.float(), kv.float(), is_causal=True, enable_gqa=True
    )
    torch.testing.assert_close(attend(q, kv).float(), expected, atol=2**-7, rtol=0)


SHIFT = """
kernel shift(x: f32[N], out y: f32[N], real: f32, whole: i64, flag: bool) {
  parallel n in tiles(N, 32) { y[n] = x[n] + real + f32(whole) + (flag ? 0.25 : 0.0) }
}
"""


@pytest.mark.skipif(not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"), reason="old torch")
def test_a_plain_call_takes_the_fast_path(device: str, monkeypatch: pytest.MonkeyPatch) -> None:
    shift = raddle.compile(SHIFT, lazy=True)
    x, y = torch.arange(9.0, device=device)[3::2], torch.empty(3, device=device)
    shift.prepare(x, y, 0.5, -2, True)  # a call that builds a variant looks for its warnings
    monkeypatch.delattr("raddle.runtime.kernel.Call")
    with torch.no_grad():
        shift(torch.nn.Parameter(x), y, 0.5, -2, True)
    assert y.tolist() == [1.75, 3.75, 5.75]
    with pytest.raises(raddle.ArgumentError, match="'whole' is the float"):
        shift(x, y, 0.5, 1.5, True)


class Doubled(torch.Tensor):
    """Its values are not those in its memory."""

    @classmethod
    def __torch_dispatch__(cls, *_: object, **__: object) -> object:
        return NotImplemented


def freed() -> "torch.Tensor":
    view = torch.ones(8)[5:]
    view.untyped_storage().resize_(0)
    return view


@pytest.mark.filterwarnings("ignore:The PyTorch API of")
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (freed, "its storage has no memory"),
        (lambda: torch.Tensor._make_subclass(Doubled, torch.ones(3)), "it is a Doubled"),
        (lambda: torch._subclasses.FakeTensorMode().from_tensor(torch.ones(3)), "a FakeTensor"),
        (lambda: torch.masked.masked_tensor(torch.ones(3), torch.ones(3) > 0), "a MaskedTensor"),
        (lambda: torch.nested.nested_tensor([torch.ones(3)]), "it is nested"),
        (lambda: torch.ones(3).cfloat().conj(), "its elements are complex64"),
    ],
)
def test_refuses_memory_that_is_not_the_values(make: Callable[[], object], message: str) -> None:
    with pytest.raises(raddle.ArgumentError, match=message):
        raddle.compile(SHIFT, lazy=True)(make(), torch.empty(3), 0.0, 0, False)


@pytest.mark.parametrize("transform", [torch.vmap, torch.func.functionalize])
def test_refuses_a_transformed_tensor(transform: Callable[..., Any]) -> None:
    shift = raddle.compile(SHIFT, lazy=True)
    with pytest.raises(raddle.ArgumentError, match=r"a transform of torch\.func wraps it"):
        transform(lambda x: shift(x.flatten()[-3:], torch.empty(3), 0.0, 0, False))(
            torch.ones(2, 4)
        )


def test_an_operator_resolves_a_negated_view() -> None:
    a = torch.ones(8, 8).half()
    assert (raddle.ops.matmul(torch._neg_view(a), a) == -8).all()


@pytest.mark.parametrize(
    ("x", "whole", "message"),
    [
        (torch.ones(3).cfloat().conj().imag, 0, "lazily negated"),
        (torch.ones(3).int(), 0, "holds i32"),
        (torch.ones([1] * 9), 0, "has rank 9"),
        (torch.ones(3), 2**63, "does not fit in 64 bits"),
        (torch.ones(3), torch.ones(()), "expected a number"),
        (1.0, 0, "expected a torch"),
    ],
)
def test_an_odd_call_gets_its_message(x: object, whole: object, message: str) -> None:
    with pytest.raises(raddle.ArgumentError, match=message):
        raddle.compile(SHIFT, lazy=True)(x, torch.empty(3), 0.0, whole, False)


def test_a_torch_type_is_a_parameter() -> None:
    kernel = raddle.ops.Recipe("gemm", {"T": torch.float16}).compile(lazy=True)
    assert kernel.arguments[0].type == "f16"


def test_refuses_tensors_without_plain_memory(gemm: raddle.Kernel) -> None:
    a = small_integers("cpu", 8, 8)
    with pytest.raises(raddle.ArgumentError, match="'a': it is on the device 'meta'"):
        gemm(a.to("meta"), a, a.clone())
    with pytest.raises(raddle.ArgumentError, match="'a': its layout is"):
        gemm(a.to_sparse(), a, a.clone())


@pytest.mark.gpu
def test_refuses_mixed_devices(gemm: raddle.Kernel) -> None:
    a = small_integers("cuda", 8, 8)
    with pytest.raises(raddle.ArgumentError, match="'b': it is on the host, but 'a' is on GPU 0"):
        gemm(a, a.cpu(), a.clone())


@pytest.mark.gpu
@pytest.mark.parametrize("how", ["current", "after a DLPack tensor", "named"])
def test_runs_in_order_on_the_stream(gemm: raddle.Kernel, how: str) -> None:
    a = torch.zeros(64, 64, device="cuda", dtype=torch.bfloat16)
    c, ones = torch.empty_like(a), torch.ones_like(a)
    gemm(a, a, c)
    torch.cuda.synchronize()
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(50_000_000)
        a.fill_(1)
        if how != "named":
            gemm(a if how == "current" else Lent(ones), a, c)
    if how == "named":
        gemm(a, a, c, stream=stream)
    torch.cuda.synchronize()
    assert (c == 64).all()


@pytest.mark.gpu
def test_two_calls_replay_from_one_graph() -> None:
    a, b = small_integers("cuda", 512, 128), small_integers("cuda", 512, 128)
    raddle.ops.matmul(a, a.T)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        first, second = raddle.ops.matmul(a, a.T), raddle.ops.matmul(b, a.T)
    for _ in range(2):
        a.copy_(small_integers("cuda", 512, 128))
        graph.replay()
        assert torch.equal(first, a @ a.T)
        assert torch.equal(second, b @ a.T)


@pytest.mark.gpu
def test_a_graph_outlives_its_kernel() -> None:
    x, y = torch.zeros(2, 64, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        raddle.compile(SHIFT)(x, y, 1.0, 0, False)
    raddle.compile(SHIFT)(x, y, 5.0, 0, False)
    gc.collect()
    graph.replay()
    assert (y == 1).all()


@pytest.mark.gpu
def test_a_first_call_can_be_captured() -> None:
    kernel = raddle.compile(SHIFT, lazy=True)
    x, y = torch.zeros(2, 64, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        kernel(x, y, 1.0, 0, False)
    x.fill_(2)
    graph.replay()
    assert (y == 3).all()


@pytest.mark.gpu
def test_tuning_reads_its_arguments_and_keeps_the_result_right() -> None:
    kernel = raddle.ops.Recipe("gemm", {"BM": 128, "BK": 64}).compile(lazy=True)
    a = small_integers("cuda", 512, 128)
    c = a.new_zeros(512, 512)
    assert "BN=128" in kernel.tune(a, a, c)
    assert not c.any()
    kernel(a, a, c)
    assert torch.equal(c, a @ a.T)
