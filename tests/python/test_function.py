"""`Kernel.gradient`, and `Kernel.as_function` under autograd and torch.compile."""

import copy
import gc
import weakref

import numpy as np
import pytest

import raddle

torch = pytest.importorskip("torch", reason="needs torch")

from torch.autograd import forward_ad  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402
from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

pytestmark = pytest.mark.usefixtures("interpreter")

PRODUCT = """
kernel product(a: f32[N], b: f32[N], out y: f32[N], scale: f32, bias: f32[N] = None) {
  parallel n in tiles(N, 32) { y[n] = a[n] * b[n] * scale + (bias == None ? 0.0 : bias[n]) }
}
"""
POWERS = """
kernel powers(x: f32[N], out square: f32[N], out signs: i32[N], out root: f32[N] = None) {
  parallel n in tiles(N, 32) {
    square[n] = x[n] * x[n]
    signs[n] = where(x[n] > 0, 1, 0)
    if root != None { root[n] = sqrt(x[n]) }
  }
}
"""
# Each output has a saved tensor of its own, and those have one shape.
TWO_SUMS = """
kernel two_sums(x: f32[M, N], out first: f32[M], out second: f32[M]) {
  parallel m in tiles(M, 4) {
    var plain, squares = zeros<f32>(4, 1), zeros<f32>(4, 1)
    for n in tiles(N, 8) { plain += rowsum(x[m, n]) }
    for n in tiles(N, 8) { squares += rowsum(x[m, n] * x[m, n]) }
    first[m, None] = sin(plain)
    second[m, None] = sin(squares)
  }
}
"""
DECAY = """
kernel decay(inout state: f32[N], x: f32[N], out y: f32[N], inout calls: i32[N]) {
  parallel n in tiles(N, 32) {
    let old = state[n]
    y[n] = old * old
    state[n] = old * x[n]
    calls[n] = calls[n] + 1
  }
}
"""
SCATTER = """
kernel scatter(x: f32[N], places: i32[N], out y: f32[Bins]) {
  parallel n in tiles(N, 32) { y[places[n]] += x[n] }
}
"""
PAIRS = """
kernel pairs(x: f32[2 * N + 1], out y: f32[cdiv(N, 2), max(N - 3, 2)], times: i32, negate: bool) {
  parallel i in cdiv(N, 2), j in tiles(max(N - 3, 2), 8) {
    y[i, j] = x[j] * x[2 * i] * f32(negate ? -times : times)
  }
}
"""


def function_of(source, **parameters):
    return raddle.compile(source, lazy=True, **parameters).as_function()


def leaves(*shapes):
    return [(torch.rand(each) + 0.5).requires_grad_() for each in shapes]


def compiled(function, backend="aot_eager", **options):
    torch.compiler.reset()
    return torch.compile(function, backend=backend, fullgraph=True, **options)


@pytest.fixture(params=["eager", "compiled"])
def mode(request):
    return (lambda function: function) if request.param == "eager" else compiled


@pytest.fixture
def launched(interpreter, monkeypatch):
    """Each kernel that is launched."""
    kernels, call = [], raddle.Kernel.__call__

    def spy(kernel, *arguments, **named):
        kernels.append(kernel)
        call(kernel, *arguments, **named)

    monkeypatch.setattr(raddle.Kernel, "__call__", spy)
    return kernels


def names(kernel):
    return [each.name for each in kernel.arguments]


def assert_same_gradients(found, expected, operands):
    torch.testing.assert_close(found, expected)
    weights = torch.rand_like(expected)
    ours, theirs = (torch.autograd.grad(y, operands, weights) for y in (found, expected))
    torch.testing.assert_close(ours, theirs)


def test_a_gradient_is_a_kernel():
    kernel = raddle.compile(PRODUCT, lazy=True)
    gradient = kernel.gradient(["b"], bias=None)
    a, b, dy, y, db = torch.rand(5, 7)
    gradient(a, b, y, 2.0, dy=dy, db=db)
    torch.testing.assert_close((y, db), (2 * a * b, 2 * a * dy))
    assert names(kernel.gradient("a,b", half="backward"))[-3:] == ["dy", "da", "db"]
    assert "dsquare" not in names(raddle.compile(POWERS, lazy=True).gradient("x", outputs=["root"]))


def test_a_gradient_is_of_the_source_as_it_was_read(tmp_path):
    (tmp_path / "f.tile").write_text("fn f(x) { return 3 * x }")
    (tmp_path / "k.tile").write_text("""import "f.tile"
        kernel k(x: f32[8], out y: f32[8]) { parallel _ in 1 { y[:] = f(x[:]) } }""")
    function, (x,) = function_of(tmp_path / "k.tile"), leaves(8)
    (tmp_path / "f.tile").write_text("fn f(x) { return 5 * x }")
    (tmp_path / "k.tile").unlink()
    assert_same_gradients(function(x), 3 * x, [x])


def test_what_has_no_gradient_says_why():
    kernel = raddle.compile(PRODUCT, bias=None)
    with pytest.raises(raddle.CompileError, match="'scale' isn't one"):
        kernel.gradient(["scale"])
    with pytest.raises(raddle.ArgumentError, match="this is a gradient"):
        kernel.gradient(["a"]).gradient(["b"])
    function, (a, b) = raddle.load(kernel.emit("artifact")).as_function(), leaves(4, 4)
    with pytest.raises(raddle.ArgumentError, match="an artifact doesn't hold"):
        function(a, b, 1.0)


def test_an_error_of_differentiation_has_its_line():
    function = function_of("""kernel bits(x: f32[8], out y: f32[8], inout total: f32[8]) {
      parallel _ in 4 {
        y[:] += fetch_add(total[:], x[:])
      }
    }""")
    (x,) = leaves(8)
    assert function(x.detach(), torch.zeros(8)).shape == (8,)
    with pytest.raises(raddle.CompileError, match=r":3:\d+: error"):
        function(x, torch.zeros(8))


def test_arguments_go_by_position_or_name(mode):
    product, (a, b, bias) = mode(function_of(PRODUCT)), leaves(7, 7, 7)
    assert_same_gradients(product(a, scale=3, b=b), 3 * a * b, [a, b])
    assert_same_gradients(product(a, b, 0.5, bias), a * b / 2 + bias, [a, b, bias])
    assert_same_gradients(product(a, a, 1.0, None), a * a, [a])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((torch.ones(4),), TypeError, r"product\(a, b, scale, bias\) is missing 'b', 'scale'"),
        ((torch.ones(4), torch.ones(5), 1.0), raddle.ArgumentError, "'b' has extent 5"),
        ((torch.ones(()), torch.ones(2, 2), 1.0), raddle.ArgumentError, "'a' has rank 0"),
        ((torch.ones(4), None, 1.0), raddle.ArgumentError, "'b': expected a torch tensor"),
        ((torch.ones(4), torch.ones(4).half(), 1.0), raddle.ArgumentError, "'b' holds f16"),
        ((*leaves(4, 4), torch.ones(())), raddle.ArgumentError, "'scale': expected a number"),
    ],
)
def test_a_wrong_call_gets_its_message(arguments, error, message):
    with pytest.raises(error, match=message):
        function_of(PRODUCT)(*arguments)


def test_it_takes_numpy_arrays():
    square, signs = function_of(POWERS, root=None)(np.array([-2, 3], np.float32))
    assert (square.tolist(), signs.tolist(), signs.dtype) == ([4, 9], [0, 1], np.int32)


def test_it_packs_and_unpacks_pairs():
    swap = function_of("""kernel swap(x: u4[N], out y: u4[N], out wide: i32[N]) {
      parallel n in tiles(N, 32) { y[n], wide[n] = u4(15 - i32(x[n])), i32(x[n]) }
    }""")
    y, wide = swap(torch.tensor([0x21, 0x43], dtype=torch.uint8))
    assert (y.tolist(), wide.tolist()) == ([0xDE, 0xBC], [1, 2, 3, 4])


def test_the_plain_kernel_runs_where_no_gradient_is_needed(mode, launched):
    kernel, (a, b) = raddle.compile(PRODUCT, lazy=True), leaves(7, 7)
    product = mode(kernel.as_function())
    with torch.no_grad():
        assert not product(a, b, 1.0).requires_grad
    with torch.inference_mode():
        product(a, b, 1.0)
    torch.testing.assert_close(product(a.detach(), b.detach(), 1.0), a * b)
    assert launched == [kernel] * 3


def test_only_the_needed_gradients_are_computed(mode, launched):
    a, b = leaves(7, 7)
    assert_same_gradients(mode(function_of(PRODUCT))(a.detach(), b, 1.0), a * b, [b])
    assert "db" in names(launched[-1]) and "da" not in names(launched[-1])


def test_an_unused_output_is_left_out(launched):
    x = torch.tensor([0.0, -1.0, 2.0], requires_grad=True)  # The root's derivative isn't finite.
    square, signs, _ = function_of(POWERS)(x)
    assert not signs.requires_grad
    assert_same_gradients(square, x * x, [x])
    assert "droot" not in names(launched[-1])


@pytest.mark.parametrize("used", [0, 1])
def test_either_output_finds_its_own_saved_tensor(mode, used):
    (x,), two_sums = leaves((5, 3)), function_of(TWO_SUMS)
    found = mode(lambda x: two_sums(x)[used])(x)
    assert_same_gradients(found, (x ** (used + 1)).sum(1).sin(), [x])


def test_cotangents_have_any_strides():
    (x,), two_sums = leaves((5, 3)), function_of(TWO_SUMS)
    exact = x.sum(1).sin(), x.square().sum(1).sin()
    for cotangent in torch.ones(1).expand(5), torch.rand(10)[::2], torch._neg_view(torch.rand(5)):
        ours, theirs = (
            torch.autograd.grad(y, x, [cotangent] * 2, retain_graph=True)
            for y in (two_sums(x), exact)
        )
        torch.testing.assert_close(ours, theirs)


def test_an_inout_is_updated_in_place(mode):
    decay, (first, x) = function_of(DECAY), leaves(9, 7)
    calls = torch.zeros(7, dtype=torch.int32)

    def twice(first, x, calls):
        state = first.clone()
        return decay(state[2:], x, calls) + decay(state[2:], x, calls) + state[2:]

    s = first[2:]
    exact = s * s + (s * x) ** 2 + s * x * x
    assert_same_gradients(mode(twice)(first, x, calls), exact, [first, x])
    with torch.no_grad():
        torch.testing.assert_close(mode(twice)(first, x, calls), exact)
    assert calls.tolist() == [4] * 7


def test_an_inout_follows_torchs_rule_for_leaves():
    with pytest.raises(RuntimeError, match="a leaf Variable that requires grad"):
        function_of(DECAY)(*leaves(7, 7), torch.zeros(7, dtype=torch.int32))


def test_a_dimension_of_only_the_outputs_is_an_argument(mode, determinism):
    scatter, (x,) = function_of(SCATTER), leaves(4)
    places = torch.tensor([2, 0, 2, 3], dtype=torch.int32)
    exact = torch.zeros(5).index_add(0, places, x)
    with determinism():  # New memory is then NaN, so an output that isn't cleared shows.
        torch.testing.assert_close(mode(scatter)(x.detach(), places, 5), exact)
        assert_same_gradients(mode(scatter)(x, places, Bins=5), exact, [x])
    with pytest.raises(raddle.ArgumentError, match="no given tensor tells the dimension Bins"):
        scatter(x, places)


def test_shapes_follow_the_signature_for_symbols_too():
    pairs = function_of(PAIRS)
    traced = compiled(lambda x, times: pairs(x, times, True), dynamic=True)
    for turn, n in enumerate([7, 10, 13]):
        (x,) = leaves(2 * n + 1)
        exact = x[: n + 1 : 2][: (n + 1) // 2, None] * x[: n - 3] * -(turn + 2)
        with torch.compiler.set_stance("fail_on_recompile" if turn else "default"):
            assert_same_gradients(traced(x, turn + 2), exact, [x])
    assert pairs(torch.ones(3), 1, False).shape == (1, 2)


def test_a_change_after_the_forward_pass_is_noticed():
    product, (a, b) = function_of(PRODUCT), leaves(7, 7)
    # The backward half doesn't read the output, so that may change.
    assert_same_gradients(product(a, b, 1.0).mul_(2), 2 * a * b, [a, b])
    y = product(a, b, 1.0)
    with torch.no_grad():
        b += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_other_derivatives_are_refused():
    product, (a, b) = function_of(PRODUCT), leaves(7, 7)
    with pytest.raises(NotImplementedError, match="product has no second derivative"):
        torch.autograd.grad(product(a, b, 1.0).sum(), a, create_graph=True)
    with pytest.raises(NotImplementedError, match=r"no gradients under torch\.func"):
        torch.func.grad(lambda a: product(a, a, 1.0).sum())(a.detach())
    for other in b, b.detach():
        with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="a has a tangent"):
            product(forward_ad.make_dual(a.detach(), a.detach()), other, 1.0)


def test_it_follows_torchs_flag_for_determinism(mode, determinism, monkeypatch):
    asked, derive = {}, raddle.Kernel._derive

    def spy(kernel, settings, parameters):
        asked[found := derive(kernel, settings, parameters)] = settings["deterministic"]
        return found

    modes, call = [], raddle.Kernel.__call__
    monkeypatch.setattr(raddle.Kernel, "_derive", spy)
    monkeypatch.setattr(
        raddle.Kernel, "__call__", lambda own, *given: (modes.append(asked[own]), call(own, *given))
    )
    kernel, (a, b) = raddle.compile(PRODUCT, lazy=True), leaves(7, 7)
    product = mode(kernel.as_function())
    product(a, b, 1.0).sum().backward()
    with determinism():
        product(a, b, 1.0).sum().backward()
    mode(kernel.as_function(deterministic=True))(a, b, 1.0).sum().backward()
    y = kernel.as_function()(a, b, 1.0).sum()
    with determinism():
        y.backward()
    assert modes == [False, False, True, True, True, True, False, True]


def test_it_works_under_checkpoints_and_dispatch_modes():
    product, (a, b) = function_of(PRODUCT), leaves(7, 7)
    assert_same_gradients(checkpoint(product, a, b, 2.0, use_reentrant=False), 2 * a * b, [a, b])
    with FlopCounterMode(display=False):
        assert_same_gradients(product(a, b, 2.0), 2 * a * b, [a, b])


def test_its_operator_keeps_torchs_rules():
    two_sums = function_of(TWO_SUMS)
    two_sums(torch.ones(2, 2))
    torch.library.opcheck(torch.ops.raddle._function, (two_sums.key, leaves((5, 3)), [], []))


def test_the_copies_of_a_model_share_a_function():
    model = torch.nn.Module()
    model.function = function_of(PRODUCT)
    assert copy.deepcopy(model).function is model.function


def test_a_function_and_its_graph_are_freed():
    function, (x,) = function_of(TWO_SUMS), leaves((5, 3))
    gc.disable()
    try:
        output = weakref.ref(function(x)[0])
        assert output() is None
    finally:
        gc.enable()
    function = weakref.ref(function)
    gc.collect()
    assert function() is None


PICKED = """
kernel picked(a: f32[M], x: f32[M, N], out y: f32[M], s: f32) {
  parallel m in tiles(M, 16) {
    var best, sum = full<f32>(16, 1, -inf), zeros<f32>(16, 1)
    for n in tiles(N, 32) { best = max(best, rowmax(a[m, None] * x[m, n] * s)) }
    for n in tiles(N, 32) { sum += rowsum(where(a[m, None] * x[m, n] * s == best, x[m, n], 0)) }
    y[m, None] = sum
  }
}
"""
PICKED_PRODUCTS = """
kernel picked(a: f32[M, 16], b: f32[N, 16], x: f32[M, N], out y: f32[M]) {
  parallel m in tiles(M, 16) {
    fn scores(n) {
      let early = dot(a[m, :], b[n, :].T)
      return dot(a[m, :] + 1, b[n, :].T) * early * (early + 1)
    }
    var best, sum = full<f32>(16, 1, -inf), zeros<f32>(16, 1)
    for n in tiles(N, 32) { best = max(best, rowmax(scores(n))) }
    for n in tiles(N, 32) { sum += rowsum(where(scores(n) == best, x[m, n], 0)) }
    y[m, None] = sum
  }
}
"""


@pytest.mark.parametrize(
    ("source", "shapes", "scalars"),
    [(PICKED, [16], [0.37]), (PICKED_PRODUCTS, [(16, 16), (64, 16)], [])],
    ids=["elementwise", "products"],
)
def test_a_replayed_value_equals_the_one_that_was_saved(source, shapes, scalars):
    torch.manual_seed(0)
    *others, x = leaves(*shapes, (16, 64))
    function_of(source)(*(each.detach() for each in others), x, *scalars).sum().backward()
    assert x.grad.sum(1).tolist() == [1] * 16
