"""The gradients of the operators and of attention's variants, against torch's in float64."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from raddle import ops
from raddle.ops import scaled_dot_product_attention as attention

torch = pytest.importorskip("torch", reason="needs torch")

from torch.nn import functional  # noqa: E402
from trained import CASES, kept_by  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::raddle.PerformanceWarning")


def leaf(*shape, scale=1.0, dtype=torch.bfloat16, device="cpu"):
    return (torch.randn(shape, device=device) * scale).to(dtype).requires_grad_()


def build(name, device="cpu"):
    torch.manual_seed(0)
    return CASES[name](lambda *sizes: sizes[device == "cuda"], partial(leaf, device=device))


def derive(function, operands):
    """The results, and the gradients for fixed cotangents that bf16 holds."""
    results = function(*operands)
    results = results if isinstance(results, tuple) else (results,)
    draws = torch.Generator(results[0].device).manual_seed(1)
    cotangents = [
        torch.randn(each.shape, generator=draws, device=each.device).bfloat16().to(each.dtype)
        for each in results
    ]
    leaves = [each for each in operands if each.requires_grad]
    return *results, *torch.autograd.grad(results, leaves, cotangents)


def assert_agree(ours, formula, operands):
    wide = [
        each.detach().double().requires_grad_(each.requires_grad)
        if each.is_floating_point()
        else each
        for each in operands
    ]
    pairs = zip(derive(ours, operands), derive(formula, wide), strict=True)
    for position, (found, exact) in enumerate(pairs):
        assert found.shape == exact.shape
        if exact.numel():
            error = found.double() - exact
            assert error.norm() <= 0.012 * exact.norm(), f"result {position}"
            assert error.abs().max() <= 0.03 * exact.abs().max(), f"result {position}"


@pytest.mark.parametrize("name", CASES)
def test_in_the_interpreter(name, interpreter):
    assert_agree(*build(name))


@pytest.mark.parametrize("name", ["matmul", "rms_norm", "attention"])
def test_on_the_simulator(name):
    assert_agree(*build(name))


@pytest.mark.parametrize("name", ["rms_norm", "attention", "token_logprobs", "moe"])
def test_in_deterministic_mode(name, interpreter, determinism):
    with determinism():
        assert_agree(*build(name))


@pytest.fixture(scope="module")
def on_the_card(determinism):
    """Each case at a real size. Their code is built side by side, which saves minutes."""
    cases = {name: build(name, "cuda") for name in CASES}

    def warm(case):
        with torch.autograd.set_multithreading_enabled(False):
            derive(case[0], case[2])

    def warm_all():
        with ThreadPoolExecutor(len(cases)) as pool:
            for each in cases.values():
                pool.submit(warm, each)  # A failure shows again in the case's own test.

    warm_all()
    with determinism():
        warm_all()
    return cases


@pytest.mark.gpu
@pytest.mark.parametrize("name", CASES)
def test_at_a_real_size(name, on_the_card):
    assert_agree(*on_the_card[name])


@pytest.mark.gpu
@pytest.mark.parametrize("name", CASES)
def test_deterministic_mode_repeats_its_bits(name, on_the_card, determinism):
    ours, _, operands = on_the_card[name]
    with determinism():
        first, *others = (derive(ours, operands) for _ in range(5))
    for each in others:
        torch.testing.assert_close(each, first, rtol=0, atol=0)
    for found, usual in zip(first, derive(ours, operands), strict=True):
        assert (found.double() - usual).norm() <= 0.01 * usual.double().norm()


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["attention", "token_logprobs", "moe"])
def test_a_graph_replays_both_passes(name, on_the_card):
    ours, _, built = on_the_card[name]
    operands = [each.detach().clone().requires_grad_(each.requires_grad) for each in built]

    def step():
        return torch.autograd.grad(ours(*operands).float().square().sum(), operands[:2])

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        replayed = step()
    operands[0].detach().normal_()
    graph.replay()
    for found, eager in zip(replayed, step(), strict=True):
        assert (found.double() - eager).norm() <= 0.01 * eager.double().norm()


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["attention", "rms_norm"])
def test_under_inductor(name, on_the_card):
    ours, formula, operands = on_the_card[name]
    torch.compiler.reset()
    assert_agree(torch.compile(lambda *each: ours(*each), fullgraph=True), formula, operands)


@pytest.mark.parametrize("name", ["swiglu", "layer_norm", "cross_entropy", "delta_rule", "bias"])
def test_in_a_compiled_graph(name, interpreter):
    ours, formula, operands = build(name)
    torch.compiler.reset()
    options = {"backend": "aot_eager", "fullgraph": True, "dynamic": True}
    assert_agree(torch.compile(lambda *each: ours(*each), **options), formula, operands)


def assert_attention_agrees(ours, operands, **modes):
    formula = functional.scaled_dot_product_attention
    assert_agree(partial(ours, **modes), partial(formula, **modes), operands)


@pytest.mark.parametrize(
    ("query", "key"),
    [
        ((1, 1, 9, 16), (1, 1, 20, 16)),
        ((1, 1, 20, 16), (1, 1, 9, 16)),
        ((2, 2, 2, 9, 16), (2, 1, 9, 16)),
        ((9, 16), (9, 16)),
        ((1, 1, 0, 16), (1, 1, 9, 16)),
        ((0, 1, 9, 16), (0, 1, 9, 16)),
    ],
)
def test_attention_with_torchs_mask_and_broadcasts(query, key, interpreter):
    operands = [leaf(*query), leaf(*key), leaf(*key)]
    assert_attention_agrees(attention, operands, is_causal=True, scale=0.1)


def test_attention_in_f16_with_an_odd_width(interpreter):
    operands = [leaf(1, 1, 30, 40, dtype=torch.float16) for _ in range(3)]
    assert_attention_agrees(partial(attention, deterministic=True), operands)


def test_attention_compiles_once_for_all_lengths(interpreter):
    torch.compiler.reset()
    compiled = torch.compile(attention, backend="aot_eager", fullgraph=True, dynamic=True)
    for turn, length in enumerate([21, 10]):
        with torch.compiler.set_stance("fail_on_recompile" if turn else "default"):
            operands = [leaf(3, heads, length, 16) for heads in (4, 2, 2)]
            assert_attention_agrees(compiled, operands, is_causal=True, enable_gqa=True)


@pytest.mark.parametrize("name", ["layer_norm", "rms_norm"])
def test_a_norm_without_weights(name, interpreter):
    ours, formula = (
        partial(getattr(each, name), normalized_shape=[3, 7]) for each in (ops, functional)
    )
    assert_agree(ours, formula, [leaf(5, 3, 7, dtype=torch.float32)])


def test_dropout_draws_independently_at_its_rate(interpreter):
    attend = ops.Recipe("attention_dropout", {"D": 64}).compile(lazy=True).as_function()
    x = leaf(2, 64, 2, 64)
    seeds = [kept_by(partial(attend, scale=1, rate=0.25, seed=each), x, x) for each in (0, 1)]
    deviations = torch.stack(seeds).double() - 0.75
    limit = 4 * (0.25 * 0.75 / deviations.numel()) ** 0.5
    assert deviations.mean().abs() < limit
    for axis in range(deviations.ndim):
        assert (deviations * deviations.roll(1, axis)).mean().abs() < limit


def test_dropouts_offset_is_added_to_its_seed(interpreter):
    attend = ops.Recipe("attention_dropout", {"D": 16}).compile(lazy=True).as_function()
    x = leaf(1, 9, 1, 16)
    moved, same, other = (
        derive(lambda x, rest=rest: attend(x, x, x, 0.25, 0.5, *rest), [x])
        for rest in [(3, torch.tensor([4])), (7,), (3,)]
    )
    torch.testing.assert_close(moved, same, rtol=0, atol=0)
    assert not torch.equal(moved[0], other[0])


def test_a_gradient_lies_in_memory_as_its_tensor_does(interpreter):
    x, weight = leaf(5, 8), leaf(8, 16)
    (gradient,) = torch.autograd.grad(ops.matmul(x, weight).sum(), weight)
    assert gradient.is_contiguous()


def test_a_frozen_layers_result_can_be_added_to(interpreter):
    x = leaf(2, 3, 8)
    with torch.no_grad():
        y = ops.softmax(x)
    y += x
    assert (torch.autograd.grad(y.sum(), x)[0] == 1).all()


def test_meta_tensors_get_shapes():
    weight = torch.nn.Parameter(torch.empty(4, 8, dtype=torch.bfloat16, device="meta"))
    ops.matmul(weight, weight.T).sum().backward()
    assert weight.grad.is_meta and weight.grad.shape == (4, 8)


def test_the_delta_rule_passes_gradients_through_its_state(interpreter):
    _, formula, operands = build("delta_rule")

    def in_two_parts(*given):
        state = given[-1].clone()
        parts = [
            ops.delta_rule(*(each[:, part] for each in given[:-1]), state)
            for part in (slice(7), slice(7, None))
        ]
        return torch.cat(parts, 1)

    assert_agree(in_two_parts, lambda *given: formula(*given)[0], operands)


def test_operators_keep_torchs_rules_for_operators(interpreter):
    from raddle.ops.torch_library import OPERATORS

    torch.library.opcheck(OPERATORS["rms_norm"], (leaf(2, 3, 8), [8], leaf(8)))


def test_attention_names_what_it_refuses(interpreter):
    x = leaf(1, 1, 9, 16)
    with pytest.raises(NotImplementedError, match="has no dropout"):
        attention(x, x, x, dropout_p=0.1)
    with pytest.raises(NotImplementedError, match="takes bf16 or f16, not f32"):
        attention(*[x.float()] * 3)
    with pytest.raises(NotImplementedError, match="no second derivative"):
        torch.autograd.grad(attention(x, x, x, is_causal=True).sum(), x, create_graph=True)
