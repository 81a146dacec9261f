"""The operators on quantized weights, and the layers of experts, against float64.

The checkpoints are packed here from the formats' definitions, with none of the operators' code.
"""

import ml_dtypes
import numpy as np
import pytest

import raddle
from raddle import ops
from raddle.runtime.tensors import library_type, type_name

torch = pytest.importorskip("torch")

E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], dtype=torch.float64)
AWQ_COLUMNS = 0, 2, 4, 6, 1, 3, 5, 7  # those of a word's nibbles, from the lowest up


def normal(*shape, dtype=torch.bfloat16):
    return torch.randn(shape).to(dtype)


def on(device, *tensors):
    return [each.to(device) for each in tensors]


def assert_near(result, exact, tolerance=0.01):
    """Each row on its own, in the Euclidean norm."""
    assert result.shape == exact.shape
    errors = (result.cpu().double() - exact).norm(dim=-1)
    assert (errors <= tolerance * exact.norm(dim=-1)).all()


def words(codes, columns=range(8)):
    """Each eight codes of a row in an i32."""
    packed = sum(codes[:, column::8] << 4 * nibble for nibble, column in enumerate(columns))
    return (packed - (packed >> 31 << 32)).int().contiguous()


def integer_weight(n, k, group, dtype=torch.float16, shuffled=False):
    """Codes [k, n], zeros and scales [groups, n], each input's group, and the values [n, k]."""
    g_idx = (torch.randperm(k) if shuffled else torch.arange(k)) // group
    groups = int(g_idx.max()) + 1
    codes, zeros = torch.randint(16, (k, n)), torch.randint(16, (groups, n))
    zeros[0, :2] = torch.tensor([0, 15])
    scales = (0.01 + torch.rand(groups, n) / 50).to(dtype)
    return codes, zeros, scales, g_idx.int(), ((codes - zeros[g_idx]) * scales[g_idx].double()).T


def gptq(codes, zeros, scales, version=1):
    return words(codes.T).T.contiguous(), words((zeros - 1) % 16 if version == 1 else zeros), scales


def awq(codes, zeros, scales):
    return words(codes, AWQ_COLUMNS), words(zeros, AWQ_COLUMNS), scales


def fp4_weight(*shape):
    """The bytes, and the values before any scale."""
    codes = torch.randint(16, shape)
    pairs = (codes[..., 0::2] + 16 * codes[..., 1::2]).to(torch.uint8)
    return pairs, E2M1[codes % 8] * (1 - 2 * (codes // 8))


def mxfp4_weight(*shape):
    pairs, values = fp4_weight(*shape)
    powers = torch.randint(-7, -3, (*shape[:-1], shape[-1] // 32))
    return pairs, (powers + 127).to(torch.uint8), values * 2.0 ** powers.repeat_interleave(32, -1)


def check_linear(device, weight, values, dtype=torch.float16, rows=(5,)):
    x = normal(*rows, values.shape[1], dtype=dtype)
    y = ops.linear_4bit(x.to(device), weight)
    assert y.dtype == dtype
    assert_near(y, x.double() @ values.T)


@pytest.mark.parametrize(
    ("k", "group", "options"),
    [
        (256, 128, {}),
        (256, 128, {"version": 2}),
        (160, 16, {}),
        (288, 128, {"group_size": 128}),
        (288, 96, {"group_size": 96}),
        (288, 288, {"group_size": -1}),
    ],
)
def test_gptq(device, k, group, options):
    *parts, g_idx, values = integer_weight(72, k, group)
    checkpoint = on(device, *gptq(*parts, options.get("version", 1)), g_idx)
    weight = ops.prepare_gptq(*checkpoint, **options)
    assert weight.order is None
    check_linear(device, weight, values)


def test_gptq_with_reordered_inputs(device):
    *parts, g_idx, values = integer_weight(72, 288, 128, shuffled=True)
    weight = ops.prepare_gptq(*on(device, *gptq(*parts), g_idx), group_size=128)
    check_linear(device, weight, values)


@pytest.mark.parametrize(
    ("dtype", "rows"),
    [(torch.float16, ()), (torch.float16, (0,)), (torch.bfloat16, (2, 35))],
    ids=["vector", "empty", "batch"],
)
def test_awq(device, dtype, rows):
    *parts, _, values = integer_weight(72, 256, 128)
    check_linear(device, ops.prepare_awq(*on(device, *awq(*parts))), values, dtype, rows)


@pytest.mark.parametrize("pack", [gptq, awq])
def test_a_kernel_reads_a_checkpoint_as_it_is(device, pack):
    *parts, _, values = integer_weight(72, 200, 64)
    x, y = normal(5, 200, dtype=torch.float16), torch.empty(5, 72, device=device).half()
    kernel = ops.Recipe("gemm_checkpoint", {"awq": pack is awq, "G": 64}).compile(lazy=True)
    kernel(*on(device, x, *pack(*parts)), y)
    assert_near(y, x.double() @ values.T)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_mxfp4(device, dtype):
    pairs, scales, values = mxfp4_weight(37, 160)
    pairs, scales = on(device, pairs, scales)
    if dtype == torch.float16:
        pairs, scales = pairs.view(torch.float4_e2m1fn_x2), scales.view(torch.float8_e8m0fnu)
    check_linear(device, ops.prepare_mxfp4(pairs, scales), values, dtype)


def test_nvfp4(device):
    pairs, values = fp4_weight(37, 160)
    scales, whole = (448 * torch.rand(37, 10)).to(torch.float8_e4m3fn), torch.tensor(3e-4)
    values = values * scales.double().repeat_interleave(16, 1) * whole
    weight = ops.prepare_nvfp4(*on(device, pairs, scales, whole))
    check_linear(device, weight, values, torch.bfloat16)


@pytest.mark.parametrize("by_row", [True, False])
def test_int8_sums_exactly(device, by_row):
    a, b = (torch.randint(-128, 128, (rows, 300), dtype=torch.int8) for rows in (19, 70))
    shapes = ((19, 1), (1, 70)) if by_row else ((), (1,))
    scale_a, scale_b = (2.0 ** torch.randint(-4, 4, shape) for shape in shapes)
    c = ops.matmul_int8(*on(device, a, b.T, scale_a, scale_b), out_dtype=torch.float32)
    assert torch.equal(c.cpu().double(), a.double() @ b.double().T * scale_a * scale_b)


def test_quantize_rounds_to_the_nearest_int8(device):
    x = normal(5, 300)
    x[3] = 0
    q, scales = on("cpu", *ops.quantize(x.to(device), torch.int8))
    assert q.abs().amax(1).tolist() == [127, 127, 127, 0, 127]
    assert ((q * scales.double() - x).abs() <= 0.5001 * scales).all()


def exact_layer(x, logits, gate, up, down, top_k, renormalize=True):
    chosen = logits.double().argsort(dim=-1, descending=True, stable=True)[..., :top_k]
    weights = logits.double().softmax(-1).gather(-1, chosen)
    weights = weights / weights.sum(-1, keepdim=True) if renormalize else weights
    gated, linear = (torch.einsum("...h,eih->...ei", x.double(), w.double()) for w in (gate, up))
    results = torch.einsum("...ei,ehi->...eh", gated * gated.sigmoid() * linear, down.double())
    return (results.take_along_dim(chosen[..., None], -2) * weights[..., None]).sum(-2)


def routed(*tokens, experts=5):
    """Logits with ties, by which expert 1 gets no token and expert 2 gets all."""
    logits = torch.randint(4, (*tokens, experts)) / 2
    logits[..., 1], logits[..., 2] = -torch.inf, 2
    return logits


@pytest.mark.parametrize(
    ("tokens", "dtype", "renormalize"),
    [((0,), torch.bfloat16, True), ((2, 35), torch.bfloat16, True), ((3,), torch.float16, False)],
)
def test_moe(device, tokens, dtype, renormalize):
    x, logits = normal(*tokens, 72, dtype=dtype), routed(*tokens).to(dtype)
    fused, down = normal(5, 2 * 40, 72, dtype=dtype) / 8, normal(5, 72, 40, dtype=dtype) / 8
    halves = fused.to(device).chunk(2, 1)
    options = {"top_k": 3, "renormalize": renormalize}
    y = ops.moe(*on(device, x, logits, *halves, down), **options)
    assert_near(y, exact_layer(x, logits, *fused.chunk(2, 1), down, **options))


def test_moe_of_odd_sizes_with_every_expert(device):
    x, logits, weights = normal(3, 33), torch.randn(3, 3), normal(3, 3, 33, 33) / 6
    y = ops.moe(*on(device, x, logits, *weights), top_k=3)
    assert_near(y, exact_layer(x, logits, *weights, 3))


@pytest.mark.parametrize("tokens", [0, 7])
def test_moe_fp8(device, tokens):
    x, logits = normal(tokens, 144), routed(tokens)
    shapes = (160, 144), (160, 144), (144, 160)
    weights = [normal(5, *shape, dtype=torch.float8_e4m3fn) for shape in shapes]
    scales = 0.02 + torch.rand(3, 5, 2, 2) / 8
    spread = scales.repeat_interleave(128, 2).repeat_interleave(128, 3)
    values = [
        w.double() * spread[at, :, : w.shape[1], : w.shape[2]] for at, w in enumerate(weights)
    ]
    y = ops.moe_fp8(*on(device, x, logits, *weights, *scales), top_k=2)
    assert_near(y, exact_layer(x, logits, *values, 2), tolerance=0.1)  # e4m3 activations


def test_moe_mxfp4(device):
    x, logits = normal(7, 96), routed(7)
    *fused, fused_values = mxfp4_weight(5, 2 * 32, 96)
    *down, down_values = mxfp4_weight(5, 96, 32)
    halves = ([each[:, half::2] for each in on(device, *fused)] for half in (0, 1))
    weights = (ops.prepare_mxfp4(*each) for each in (*halves, on(device, *down)))
    y = ops.moe_mxfp4(*on(device, x, logits), *weights, top_k=2)
    values = fused_values[:, 0::2], fused_values[:, 1::2], down_values
    assert_near(y, exact_layer(x, logits, *values, 2))


def as_numpy(tensor):
    dtype = library_type(type_name(tensor.dtype), of_torch=False)
    return tensor.reshape(-1).view(torch.uint8).numpy().view(dtype).reshape(tensor.shape)


def test_numpy_gives_the_bits_that_torch_does():
    *parts, g_idx, _ = integer_weight(72, 256, 128, shuffled=True)
    scales = torch.rand(37, 10).to(torch.float8_e4m3fn)
    for prepare, checkpoint, x in [
        (ops.prepare_gptq, (*gptq(*parts), g_idx), normal(5, 256, dtype=torch.float16)),
        (ops.prepare_awq, awq(*parts), normal(5, 256, dtype=torch.float16)),
        (ops.prepare_mxfp4, mxfp4_weight(37, 160)[:2], normal(5, 160)),
        (ops.prepare_nvfp4, (fp4_weight(37, 160)[0], scales, torch.tensor(0.5)), normal(5, 160)),
    ]:
        y = ops.linear_4bit(as_numpy(x), prepare(*map(as_numpy, checkpoint)))
        assert y.dtype in (np.float16, ml_dtypes.bfloat16)
        np.testing.assert_array_equal(y, as_numpy(ops.linear_4bit(x, prepare(*checkpoint))))


@pytest.mark.parametrize("convert", [torch.Tensor.numpy, torch.Tensor.detach])
def test_a_constant_may_be_what_an_earlier_call_on_the_host_wrote(convert):
    kernel = ops.Recipe("gemm", {"T": "f16", "constant": ["b"]}).compile(lazy=True)
    assert "constant b: f16[N, K]" in kernel.signature
    identity, twice, result = map(convert, torch.eye(64).half().repeat(3, 1, 1))
    for _ in range(2):  # The first call of a kernel takes another path than later ones.
        kernel(identity + identity, identity, twice)
        kernel(twice, twice, result)
        assert (result == 4 * identity).all()


def test_torch_traces_them_for_any_count_of_tokens():
    *parts, g_idx, _ = integer_weight(72, 256, 128, shuffled=True)
    weight, experts = ops.prepare_gptq(*gptq(*parts), g_idx), normal(3, 5, 72, 72) / 8

    def model(x, seed):
        hidden = ops.layer_norm(ops.linear_4bit(x, weight), [72])
        logits = ops.log_softmax(ops.moe(hidden, hidden[:, :5], *experts, top_k=3))
        return ops.cross_entropy(logits, ops.sample(logits, seed=seed, top_p=0.9))

    torch.compiler.reset()
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    for turn in range(3):  # The second makes the count and the seed symbols.
        x = normal(2 + turn, 256)
        with torch.compiler.set_stance("fail_on_recompile" if turn == 2 else "default"):
            assert torch.equal(compiled(x, 5 + turn), model(x, 5 + turn))


def test_the_rows_of_zeros_are_aligned_for_tma():
    *parts, _, _ = integer_weight(48, 256, 128)
    assert ops.prepare_awq(*awq(*parts)).zeros.stride() == (32, 1)


def test_refusals():
    *parts, g_idx, _ = integer_weight(16, 288, 128)
    qweight, qzeros, scales = checkpoint = gptq(*parts)
    pairs, powers, _ = mxfp4_weight(4, 64)
    weight, x, logits = ops.prepare_mxfp4(pairs, powers), normal(2, 64), torch.zeros(2, 3)
    experts, int8 = normal(3, 3, 64, 64), torch.zeros(4, 4, dtype=torch.int8)
    fp8 = *experts.to(torch.float8_e4m3fn), *torch.ones(3, 3, 1, 2)
    for message, call in {
        "pass group_size": lambda: ops.prepare_gptq(*checkpoint),
        "scales for 3 groups": lambda: ops.prepare_gptq(*checkpoint, group_size=64),
        "version of 1 or 2": lambda: ops.prepare_gptq(*checkpoint, version=0),
        "needs 4-bit codes": lambda: ops.prepare_gptq(qweight, qzeros.repeat(1, 2), scales),
        r"qweight to be \[K, N/8\]": lambda: ops.prepare_awq(*checkpoint),
        r"so \[4, 2\]": lambda: ops.prepare_mxfp4(pairs, powers.T),
        "prepared alone": lambda: ops.linear_4bit(x, weight._replace(codes=pairs)),
        "zeros in pairs": lambda: ops.linear_4bit(x, weight._replace(zeros=int8)),
        "to be a QuantizedWeight": lambda: ops.linear_4bit(x, pairs),
        r"not \[2, 32\] and \[4, 64\]": lambda: ops.linear_4bit(x[:, :32], weight),
        r"or \[4, 1\] and \[1, 4\]": lambda: ops.matmul_int8(int8, int8, *torch.ones(2, 4)),
        "top_k from 1 to the 3": lambda: ops.moe(x, logits, *experts, top_k=4),
        "experts = 2": lambda: ops.moe(x, logits[:, :2], *experts, top_k=1),
        r"gate_scales is \[3, 1, 2\]": lambda: ops.moe_fp8(x, logits, *fp8, top_k=1),
        "an axis of experts": lambda: ops.moe_mxfp4(x, logits, weight, weight, weight, top_k=1),
    }.items():
        with pytest.raises(raddle.ArgumentError, match=message):
            call()
    for message, call in {
        "multiple of 32 inputs": lambda: ops.prepare_gptq(qweight[1:], qzeros, scales),
        "each group 128 inputs": lambda: ops.prepare_gptq(*checkpoint, g_idx * 0, group_size=128),
        "a multiple of 32, not 100": lambda: ops.prepare_gptq(*checkpoint, group_size=100),
        "no block for i8": lambda: ops.quantize(x, torch.int8, block=(1, 32)),
    }.items():
        with pytest.raises(NotImplementedError, match=message):
            call()
