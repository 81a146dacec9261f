"""Sampling, and the norms and losses along rows, against torch in float64."""

import math

import numpy as np
import pytest

import raddle
from raddle import ops

torch = pytest.importorskip("torch")
functional = torch.nn.functional


def assert_near(result, exact):
    step = max(torch.finfo(result.dtype).eps, 2e-5)
    torch.testing.assert_close(result.double(), exact, rtol=step, atol=step / 4, equal_nan=True)


@pytest.mark.parametrize(
    ("shape", "axes", "dtype"),
    [
        ((2, 3, 77), 1, torch.bfloat16),
        ((3, 5, 1001), 2, torch.float16),
        ((0, 77), 1, torch.bfloat16),
    ],
)
def test_layer_norm(device, shape, axes, dtype):
    x = torch.randn(shape, device=device).to(dtype)
    weight, bias = torch.randn(2, *shape[-axes:], device=device).to(dtype)
    exact = functional.layer_norm(x.double(), weight.shape, weight.double(), bias.double(), 0.1)
    assert_near(ops.layer_norm(x, weight.shape, weight, bias, 0.1), exact)


def test_layer_norm_of_a_huge_constant_is_zero(device):
    assert not ops.layer_norm(torch.full((2, 1001), 1e30, device=device), [1001]).any()


def test_layer_norm_keeps_the_variance_beside_a_large_mean(device):
    x = 1e4 + torch.randn(3, 300, device=device)
    assert_near(ops.layer_norm(x, [300]), functional.layer_norm(x.double(), [300]))


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@pytest.mark.parametrize(
    ("shape", "dim", "dtype"), [((3, 5001), -1, torch.float32), ((2, 77, 3), 1, torch.bfloat16)]
)
def test_softmax(device, name, shape, dim, dtype):
    x = (30 * torch.randn(shape, device=device)).to(dtype)
    x[0, :-9] = -math.inf
    x[1, 4] = math.nan
    x[2:] = -math.inf
    assert_near(getattr(ops, name)(x, dim), getattr(torch, name)(x.double(), dim))


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize("ignored", [-100, 7])
def test_cross_entropy(device, reduction, ignored):
    logits = (5 * torch.randn(5, 3001, device=device)).bfloat16()
    logits[0, 1:2500] = -math.inf
    target = torch.tensor([0, ignored, 3000, 12, ignored], device=device)
    options = {"ignore_index": ignored, "reduction": reduction}
    loss = ops.cross_entropy(logits, target, **options)
    assert loss.dtype == torch.float32
    assert_near(loss, functional.cross_entropy(logits.double(), target, **options))


def test_cross_entropy_of_unknown_targets_or_of_none_is_nan(device):
    logits = torch.zeros(3, 9, device=device)
    target = torch.tensor([9, -1, -100], dtype=torch.int32, device=device)
    assert ops.cross_entropy(logits, target, reduction="none").isnan().tolist() == [1, 1, 0]
    assert ops.cross_entropy(logits[2:], target[2:]).isnan()


def test_they_take_numpy_arrays():
    logits, target = np.zeros((3, 9), np.float32), np.array([1, 2, -100], np.int32)
    loss = ops.cross_entropy(logits, target)
    assert loss.dtype == np.float32
    assert loss == pytest.approx(math.log(9))
    np.testing.assert_allclose(ops.softmax(logits, 0), 1 / 3, rtol=1e-6)
    assert ops.sample(logits, seed=0, temperature=0).tolist() == [0, 0, 0]


def chances(logits, temperature=1.0, top_k=0, top_p=1.0):
    """Of each token of each row. Those outside the set have exactly 0."""
    scores = logits.cpu().double().nan_to_num(-math.inf, neginf=-math.inf) / temperature
    ranked, tokens = scores.sort(dim=-1, descending=True, stable=True)
    ranked[..., top_k or logits.shape[-1] :] = -math.inf
    shares = ranked.softmax(-1)
    shares[shares.cumsum(-1) - shares >= top_p + 1e-6] = 0
    return torch.zeros_like(scores).scatter(-1, tokens, shares / shares.sum(-1, keepdim=True))


LIMITS = [{}, {"top_k": 4}, {"top_p": 0.6}, {"top_k": 6, "top_p": 0.7, "temperature": 2.0}]


@pytest.mark.parametrize("limits", [*LIMITS[1:], {"top_k": 1}, {"top_p": 1e-6}, {"top_k": 2**40}])
def test_every_draw_is_of_the_set(device, limits):
    logits = (3 * torch.randn(2, 3, 1500, device=device)).round()  # with many ties
    logits[0, 0], logits[0, 1, :1100], logits[1, :, ::3] = 1, -math.inf, math.nan
    tokens = ops.sample(logits, seed=1, **limits)
    assert chances(logits, **limits).gather(-1, tokens.cpu()[..., None]).all()


@pytest.mark.parametrize("limits", LIMITS)
def test_the_frequencies_match(device, limits):
    draws = 48 if device == "cpu" else 100_000
    logits = torch.full((1100,), -math.inf, device=device)
    places = [3, 200, 511, 512, 700, 1023, 1024, 1099]  # in three chunks
    logits[places] = torch.tensor([0.0, 1, 2.5, 0, 1, -1, 1.5, 1], device=device)
    tokens = ops.sample(logits.expand(draws, -1), seed=2, **limits)
    counts, expected = tokens.cpu().bincount(minlength=1100), draws * chances(logits, **limits)
    assert not counts[expected == 0].any()
    # Pearson's statistic passes this once in 10,000 times at 7 degrees of freedom.
    assert ((counts - expected) ** 2 / expected)[expected > 0].sum() < 30


@pytest.mark.parametrize("top_k", [7, 150])
def test_the_likeliest_share_bins(device, top_k):
    logits = torch.randn(9000, device=device) - 20
    likeliest = torch.arange(top_k + 2, device=device)
    places = likeliest // 3 * 5 + likeliest % 3 * 4096
    logits[places] = -likeliest / 1000
    draws = 3 if device == "cpu" else 20_000
    tokens = ops.sample(logits.expand(draws, -1), seed=3, top_k=top_k, top_p=0.5)
    allowed = set(chances(logits, top_k=top_k, top_p=0.5).nonzero().flatten().tolist())
    drawn = set(tokens.tolist())
    assert drawn <= allowed if device == "cpu" else drawn == allowed


@pytest.mark.parametrize("top_k", [128, 129, 130])
def test_top_p_is_a_share_of_exactly_k_tokens(device, top_k):
    logits = torch.full((3 * 4096,), -math.inf, device=device)
    rest = torch.arange(129, device=device)  # three to a bin
    logits[:2], logits[2 + rest // 3 + rest % 3 * 4096] = 5, -rest / 1000
    first = chances(logits, top_k=top_k)[0].item()
    for top_p, drawn in (first * 0.999, {0}), (first * 1.001, {0, 1}):
        tokens = ops.sample(logits.expand(4, -1), seed=1, top_k=top_k, top_p=top_p)
        assert set(tokens.tolist()) == drawn


@pytest.mark.parametrize("tied", [-1.0, -0.3])
def test_many_ties_with_the_kth_leave_top_p_exact(device, tied):
    logits = torch.full((20_000 if device == "cpu" else 128_000,), tied, device=device)
    logits[7] = 0
    first = chances(logits, top_k=2)[7].item()
    for top_p, drawn in (first - 2e-6, {7}), (first + 2e-6, {0, 7}):
        tokens = ops.sample(logits.expand(10, -1), seed=2, top_k=2, top_p=top_p)
        assert set(tokens.tolist()) == drawn


def test_a_temperature_of_zero_takes_the_first_maximum(device):
    logits = torch.randn(4, 1500, device=device).bfloat16()
    logits[0, [600, 601, 1400]], logits[1, 5], logits[2, [9, 900]] = 9, math.nan, math.inf
    expected = logits.float().nan_to_num(-math.inf).argmax(-1)
    assert torch.equal(ops.sample(logits, seed=0, temperature=0, top_p=0.5), expected)


@pytest.mark.parametrize("limits", LIMITS[::3])
def test_rows_without_a_finite_maximum(device, limits):
    logits = torch.zeros(3, 700, device=device)
    logits[0], logits[1], logits[2, 600] = -math.inf, math.nan, math.inf
    assert ops.sample(logits, seed=0, **limits).tolist() == [0, 0, 600]


def test_the_least_finite_logit_beats_minus_infinity(device):
    logits = torch.full((4, 3), torch.finfo(torch.float32).min, device=device)
    logits[:, 0] = -math.inf
    assert ops.sample(logits, seed=2**64 - 1).all()


def test_a_certain_class_has_no_negative_loss(device):
    logits = torch.zeros(8, 4, device=device)
    logits[:, 0] = 30 + 1.37 * torch.arange(8)
    losses = ops.cross_entropy(logits, logits.argmax(1), reduction="none")
    assert 0 <= losses.min() <= losses.max() < 1e-5


def test_a_draw_follows_its_seed_and_its_stream(device):
    logits, streams = torch.zeros(4, 700, device=device), torch.arange(4, device=device)
    tokens = ops.sample(logits, seed=3)
    assert torch.equal(ops.sample(logits[:2], streams[2:], seed=3), tokens[2:])
    assert len({*tokens.tolist(), *ops.sample(logits, seed=-(2**63)).tolist()}) > 6
    assert ops.sample(logits[:0], seed=3).shape == (0,)


def test_random_is_philox(device):
    source = "kernel draw(out y: f32[N]) { parallel n in N { y[n] = random(0, n) } }"
    y = torch.empty(1, device=device)
    raddle.compile(source)(y)
    assert y.item() * 2**24 == 0x6627E8D5 >> 8  # Random123's vector for a counter and a key of 0


def test_refusals():
    x, target = torch.zeros(2, 3), torch.zeros(2, dtype=torch.int64)
    for message, call in {
        r"last axes of \[2, 3\]": lambda: ops.layer_norm(x, [2]),
        r"bias to be \[3\]": lambda: ops.layer_norm(x, [3], bias=x),
        r"an axis of \[2, 3\]": lambda: ops.softmax(x, 2),
        r"not \[3, 2\] and \[2\]": lambda: ops.cross_entropy(x.T, target),
        "not 'max'": lambda: ops.cross_entropy(x, target, reduction="max"),
        r"\[..., vocabulary\]": lambda: ops.sample(x[:, :0], seed=0),
        "a stream for each row": lambda: ops.sample(x, target[:1], seed=0),
        "finite temperature": lambda: ops.sample(x, seed=0, temperature=math.nan),
        "positive top_k": lambda: ops.sample(x, seed=0, top_k=-1),
        "top_k to be a number": lambda: ops.sample(x, seed=0, top_k=None),
        "top_p above 0": lambda: ops.sample(x, seed=0, top_p=0),
    }.items():
        with pytest.raises(raddle.ArgumentError, match=message):
            call()
