"""Autograd learns of every write, and a derivative that isn't computed raises."""

import contextlib

import pytest

import raddle
from raddle import ops

torch = pytest.importorskip("torch", reason="needs torch")

from torch.autograd import forward_ad  # noqa: E402
from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

TRIPLE = """
kernel triple(x: f32[N], out y: f32[N], inout calls: i32[N]) {
  parallel n in tiles(N, 32) {
    y[n] = 3 * x[n]
    calls[n] = calls[n] + 1
  }
}
"""
OVERWRITTEN = "modified by an inplace operation"


@pytest.fixture(scope="module")
def kernel():
    return raddle.compile(TRIPLE, lazy=True)


@pytest.fixture(params=["direct", "keywords", "interpreter", "operator"])
def launch(request, kernel):
    if request.param == "operator":
        return kernel.as_torch_op("raddle_test::triple")
    return {
        "direct": kernel,
        "keywords": lambda x, y, calls: kernel(calls=calls, y=y, x=x),
        "interpreter": lambda *tensors: kernel(*tensors, on="interp"),
    }[request.param]


def counts():
    return torch.zeros(4, dtype=torch.int32)


def tripling(launch):
    def triple(x):
        y = torch.zeros_like(x)
        launch(x, y, counts())
        return y

    return triple


def test_only_what_is_written_gets_a_new_version(launch):
    tensors = torch.ones(4), torch.ones(4), counts()
    launch(*tensors)
    assert [each._version > 0 for each in tensors] == [False, True, True]


@pytest.mark.parametrize("mode", [contextlib.nullcontext, torch.no_grad, torch.inference_mode])
def test_overwriting_part_of_a_saved_tensor_is_noticed(launch, mode):
    saved = torch.ones(8)
    loss = (torch.ones(8, requires_grad=True) * saved).sum()
    with mode():
        launch(torch.ones(4), saved[4:], counts())
    with pytest.raises(RuntimeError, match=OVERWRITTEN):
        loss.backward()


def test_a_workspace_gets_a_new_version(kernel):
    workspace = torch.zeros(16)
    kernel(torch.ones(4), torch.ones(4), counts(), workspace=workspace)
    assert workspace._version > 0


def test_inference_tensors_have_no_version_and_work(launch):
    with torch.inference_mode():
        x, y, calls = torch.ones(4), torch.ones(4), counts()
        launch(x, y, calls)
    launch(x, y, calls)
    assert (y.tolist(), calls.tolist()) == ([3] * 4, [2] * 4)


@pytest.mark.parametrize("name", ["x", "y"])
def test_a_parameter_is_refused_until_gradients_are_off(launch, name):
    tensors = {"x": torch.ones(4), "y": torch.ones(4), "calls": counts()}
    tensors[name] = torch.nn.Parameter(tensors[name])
    with pytest.raises(NotImplementedError, match=f"no gradients, but {name} requires one"):
        launch(*tensors.values())
    assert not tensors["calls"].any()
    with torch.no_grad():
        launch(*tensors.values())
    assert tensors["y"].tolist() == [3] * 4


def test_a_parameter_may_choose_a_variant(kernel):
    assert kernel.workspace_size(torch.nn.Parameter(torch.ones(4)), torch.ones(4), counts()) == 0


def with_a_dual(function, x):
    with torch.no_grad(), forward_ad.dual_level():
        return function(forward_ad.make_dual(x, x))


def total(function):
    return lambda x: function(x).float().sum()


def hidden_from_the_inner_level(function, x):
    return torch.func.grad(lambda w: (w * function(x)).float().sum())(torch.ones(()))


DERIVATIVES = {
    "backward": lambda f, x: f(x.requires_grad_()),
    "dual": with_a_dual,
    "jvp": lambda f, x: torch.func.jvp(f, (x,), (x,)),
    "grad": lambda f, x: torch.func.grad(total(f))(x),
    "vjp": torch.func.vjp,
    "grad of vmap": lambda f, x: torch.func.grad(total(torch.vmap(f)))(x[None]),
    "jvp of vmap": lambda f, x: torch.func.jvp(torch.vmap(f), (x[None],), (x[None],)),
    "jvp around grad": lambda f, x: torch.func.jvp(
        lambda x: hidden_from_the_inner_level(f, x), (x,), (x,)
    ),
}


@pytest.mark.parametrize("derivative", DERIVATIVES)
def test_a_kernel_refuses_every_derivative(launch, derivative):
    with pytest.raises((RuntimeError, raddle.ArgumentError), match=r"triple|torch\.func"):
        DERIVATIVES[derivative](tripling(launch), torch.ones(4))


def ones(*shape):
    return torch.ones(shape, dtype=torch.float16)


@pytest.mark.filterwarnings("ignore:There is a performance drop")
@pytest.mark.parametrize("derivative", DERIVATIVES)
@pytest.mark.parametrize("through_torch", [False, True])
def test_an_operator_for_inference_refuses_every_derivative(derivative, through_torch):
    from raddle.ops.torch_library import OPERATORS

    quantize = OPERATORS["quantize_nvfp4"] if through_torch else ops.quantize_nvfp4
    with pytest.raises(NotImplementedError, match="quantize_nvfp4 computes no"):
        DERIVATIVES[derivative](lambda x: quantize(x=x)[2], ones(8, 16))


def attend(v):
    return ops.scaled_dot_product_attention(ones(8, 64), ones(8, 64), v)


@pytest.mark.filterwarnings("ignore:There is a performance drop")
@pytest.mark.parametrize("derivative", [name for name in DERIVATIVES if name != "backward"])
def test_attention_refuses_all_but_a_backward_pass(derivative):
    with pytest.raises(NotImplementedError, match=r"scaled_dot_product_attention \w+ no"):
        DERIVATIVES[derivative](attend, ones(8, 64))


def test_attention_refuses_a_tangent_of_its_gradient():
    v = ones(8, 64).requires_grad_()
    o = attend(v)
    with pytest.raises(NotImplementedError, match="do has a tangent"):
        with_a_dual(lambda do: torch.autograd.grad(o, v, do), ones(8, 64))


def test_a_learned_scale_is_refused():
    x, scale = ones(8, 64), torch.tensor(0.5, requires_grad=True)
    with pytest.raises(NotImplementedError, match="scale computes no gradients"):
        ops.scaled_dot_product_attention(x, x, x, scale=scale)


@pytest.mark.parametrize("mode", [contextlib.nullcontext, lambda: FlopCounterMode(display=False)])
def test_an_operators_state_gets_a_new_version(mode):
    x, state = ones(1, 1, 64) / 8, torch.ones(1, 1, 64, 64)
    loss = (torch.ones((), requires_grad=True) * state).sum()
    with mode():
        ops.delta_rule_step(x, x, x, -x.float(), torch.ones(1, 1), state)
    with pytest.raises(RuntimeError, match=OVERWRITTEN):
        loss.backward()


def test_constants_pass_while_other_tensors_have_derivatives(launch):
    a = ones(8, 8)
    with forward_ad.dual_level():
        assert tripling(launch)(torch.ones(4)).tolist() == [3] * 4
        with FlopCounterMode(display=False):
            assert (ops.matmul(a, a) == 8).all()
    assert hidden_from_the_inner_level(lambda a: ops.matmul(a, a), a) == 512
    assert (torch.func.jvp(lambda x: x * ops.matmul(a, a), (a,), (a,))[1] == 8).all()


def test_an_autograd_function_gives_a_kernel_derivatives(launch):
    triple = tripling(launch)

    class Triple(torch.autograd.Function):
        forward = backward = jvp = staticmethod(lambda _, x: triple(x))

    x = torch.ones(4, requires_grad=True)
    assert torch.autograd.grad(Triple.apply(x), x, torch.ones(4))[0].tolist() == [3] * 4
    tangent = with_a_dual(lambda x: forward_ad.unpack_dual(Triple.apply(x)).tangent, torch.ones(4))
    assert tangent.tolist() == [3] * 4
    with pytest.raises(NotImplementedError, match="no gradients"):
        torch.autograd.grad(Triple.apply(x).square().sum(), x, create_graph=True)


def test_a_compiled_caller_keeps_these_rules(launch):
    torch.compiler.reset()
    compiled = torch.compile(lambda x, y: launch(x * 2, y, counts()), backend="aot_eager")
    y = torch.ones(4)
    compiled(torch.ones(4), y)
    assert y.tolist() == [6] * 4 and y._version > 0
    with pytest.raises(RuntimeError, match="no gradients"):
        compiled(torch.ones(4, requires_grad=True), y)
