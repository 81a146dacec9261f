"""Attention under autograd, against torch's in float64."""

from functools import partial

import pytest

from raddle import ops
from raddle.ops import scaled_dot_product_attention as attention

torch = pytest.importorskip("torch", reason="needs torch")


@pytest.fixture
def leaves(device):
    torch.compiler.reset()

    def make(*shapes, dtype=torch.bfloat16):
        return [torch.randn(each, dtype=dtype, device=device).requires_grad_() for each in shapes]

    return make


def assert_gradients_agree(ours, operands, **modes):
    o = ours(*operands, **modes)
    do = torch.randn_like(o)
    wide = [each.detach().double().requires_grad_() for each in operands]
    exact = torch.nn.functional.scaled_dot_product_attention(*wide, **modes)
    found = o, *torch.autograd.grad(o, operands, do)
    expected = exact, *torch.autograd.grad(exact, wide, do.double())
    torch.testing.assert_close([each.double() for each in found], expected, rtol=0.02, atol=0.04)


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize(("dim", "causal"), [(64, True), (128, False), (128, True), (256, True)])
def test_with_grouped_heads(leaves, dim, causal, deterministic):
    operands = leaves((1, 4, 140, dim), *[(1, 2, 140, dim)] * 2)
    ours = partial(attention, deterministic=deterministic)
    assert_gradients_agree(ours, operands, is_causal=causal, enable_gqa=True)


@pytest.mark.parametrize(
    ("query", "key"),
    [
        ((1, 1, 9, 64), (1, 1, 70, 64)),
        ((1, 1, 70, 64), (1, 1, 9, 64)),
        ((2, 2, 2, 9, 64), (2, 1, 9, 64)),
        ((9, 64), (9, 64)),
        ((1, 1, 0, 64), (1, 1, 9, 64)),
        ((0, 1, 9, 64), (0, 1, 9, 64)),
    ],
)
@pytest.mark.filterwarnings("error::raddle.PerformanceWarning")
def test_with_torchs_mask_and_broadcasts(leaves, query, key):
    assert_gradients_agree(attention, leaves(query, key, key), is_causal=True, scale=0.1)


@pytest.mark.gpu
@pytest.mark.parametrize("dim", [64, 128])
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("deterministic", [False, True])
def test_a_full_card_repeats_its_bits(dim, causal, deterministic):
    shape = 2, 2048 // dim, 4096, dim
    q, k, v, do = (torch.randn(shape, device="cuda", dtype=torch.bfloat16) for _ in range(4))
    operands = [each.requires_grad_() for each in (q, k, v)]
    o = attention(*operands, is_causal=causal, deterministic=deterministic)
    first, *others = (torch.autograd.grad(o, operands, do, retain_graph=True) for _ in range(20))
    # Atomic adds leave the order of dq's sum open.
    for position in range(0 if deterministic else 1, 3):
        assert all(torch.equal(first[position], each[position]) for each in others)


def test_in_f16_with_an_odd_width(leaves):
    assert_gradients_agree(attention, leaves(*[(1, 1, 30, 40)] * 3, dtype=torch.float16))


def test_of_a_sum_and_of_one_operand(leaves):
    q, k, v = leaves(*[(1, 1, 9, 64)] * 3)
    attention(q.detach(), k.detach(), value=v, is_causal=True).sum().backward()
    # Each query's weights sum to 1.
    torch.testing.assert_close(v.grad.sum(2), torch.full_like(v[:, :, 0], 9), rtol=0.01, atol=0)


def test_compiles_once_for_all_lengths(leaves):
    compiled = torch.compile(attention, backend="aot_eager", fullgraph=True, dynamic=True)
    for turn, length in enumerate([40, 24]):
        with torch.compiler.set_stance("fail_on_recompile" if turn else "default"):
            operands = leaves((3, 4, length, 64), *[(3, 2, length, 64)] * 2)
            assert_gradients_agree(compiled, operands, is_causal=True, enable_gqa=True)


@pytest.mark.parametrize("compiled", [False, True])
def test_follows_torchs_flag_for_determinism(leaves, compiled, monkeypatch):
    modes = []

    def spy(kernel, **parameters):
        if kernel == "attention_backward":
            modes.append(parameters["deterministic"])
        return ops.recipe.shipped(kernel, **parameters)

    monkeypatch.setattr("raddle.ops.attention.gradients.shipped", spy)
    ours = torch.compile(attention, backend="aot_eager", fullgraph=True) if compiled else attention
    operands = leaves(*[(1, 1, 400, 64)] * 3)

    def gradients():
        return torch.autograd.grad(ours(*operands, is_causal=True).square().sum(), operands)

    gradients()
    torch.use_deterministic_algorithms(True)
    try:
        torch.testing.assert_close(gradients(), gradients(), rtol=0, atol=0)
    finally:
        torch.use_deterministic_algorithms(False)
    assert modes == [False, True, True]


def test_keeps_torchs_rules_for_operators(leaves):
    from raddle.ops.torch_library import OPERATORS

    arguments = *leaves(*[(1, 9, 1, 64)] * 3), 0.125, True, True
    torch.library.opcheck(OPERATORS["_attention_forward"], arguments)


def test_names_what_it_refuses(leaves):
    (x,) = leaves((1, 1, 9, 64))
    with pytest.raises(NotImplementedError, match="has no dropout"):
        attention(x, x, x, dropout_p=0.1)
    with pytest.raises(NotImplementedError, match="takes bf16 or f16, not f32"):
        attention(*[x.float()] * 3)
    with pytest.raises(NotImplementedError, match="no second derivative"):
        torch.autograd.grad(attention(x, x, x, is_causal=True).sum(), x, create_graph=True)
