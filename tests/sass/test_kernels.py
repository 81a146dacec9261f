"""ptxas has reused no A register that a WGMMA needs, in shipped and in generated kernels."""

import contextlib
import itertools
import re
import subprocess
from pathlib import Path

import pytest
from hazards import disassemble, hazards_in

import raddle
from bench.cases import CASES
from raddle.ops import Recipe

ROOT = Path(__file__).resolve().parents[2]
SEEDS = 50


def recipes():
    """The files' own parameters, the benchmarks', and the operators' for the usual heads."""
    yield from (Recipe(path.stem) for path in ROOT.glob("examples/kernels/*.tile"))
    yield from (case.recipe() for case in CASES.values())
    for rows, kind in itertools.product((1, 64), ({}, {"W": "e2m1", "Scale": "u8", "G": 32})):
        yield Recipe("gemm_quantized", kind, sizes={"M": rows, "N": 28672, "K": 8192})
    for dim, causal in itertools.product((64, 128, 256), (False, True)):
        usual = {"D": dim, "causal": causal}
        for name in "attention", "attention_lse", "attention_rope", "attention_varlen":
            yield Recipe(name, usual)
        yield Recipe("attention", usual, sizes={"Sq": 1024, "Sk": 1024})
        yield Recipe("attention", usual, sizes={"B": 1, "Sq": 1, "H": 32, "Hkv": 4})
        for fast in False, True:
            yield Recipe("attention_fp8", {**usual, "fast": fast})
        for deterministic in False, True:
            yield Recipe("attention_backward", {**usual, "deterministic": deterministic})
        for group, cache in itertools.product((4, 32), ("bf16", "e4m3")):
            yield Recipe("attention_decode", {"D": dim, "G": group, "Cache": cache})
        yield Recipe("delta_rule_prefill", {"Dk": dim, "Dv": dim})


def name_of(recipe):
    settings = {**recipe.parameters, **recipe.schedule, **recipe.sizes}
    return "-".join([recipe.kernel, *(f"{name}={value}" for name, value in settings.items())])


def check(kernel):
    """Returns whether there was any WGMMA with A in registers."""
    ptx = kernel.emit("ptx")
    if "wgmma.mma_async" not in ptx:
        return False
    code = disassemble(kernel.emit("cubin"))
    has_operand = bool(re.search(r"wgmma\.mma_async[^;{]*\{[^}]*\},\s*\{", ptx))
    unknown = "the checker doesn't know this form of WGMMA"
    assert any(each.operand_a if has_operand else each.sum for each in code), unknown
    assert hazards_in(code) == []
    return has_operand


@pytest.mark.parametrize("recipe", sorted(set(recipes()), key=name_of), ids=name_of)
def test_a_shipped_kernel(recipe):
    options = {"schedule": recipe.schedule, "target": "sm_90a", **recipe.parameters}
    check(raddle.compile(recipe.path, recipe.kernel, sizes=recipe.sizes, **options))


CHAIN = """
kernel chain<computed = false, D = 32>(
    q: bf16[M, D], k: bf16[N, D], v: bf16[N, 64], out o: f32[M, 64]) {
  parallel m in tiles(M, 128) {
    let queries = computed ? q[m, :] * q[m, :] : q[m, :]
    var acc = zeros<f32>(128, 64)
    for n in tiles(N, 64) { acc += dot(bf16(dot(queries, k[n, :].T)), v[n, :]) }
    o[m, :] = acc
  }
}
"""


@pytest.mark.parametrize("computed", [False, True])
@pytest.mark.parametrize("depth", [16, 32, 64])
@pytest.mark.parametrize("overlap", [False, True])
def test_an_operand_from_before_the_loop(computed, depth, overlap):
    options = {"schedule": {"overlap": overlap}, "target": "sm_90a"}
    assert check(raddle.compile(CHAIN, computed=computed, D=depth, **options))


def test_an_operand_that_is_made_in_the_loop_and_never_changes():
    path = ROOT / "tests/generated/regressions/unchanging_operand.tile"
    assert check(raddle.compile(path, target="sm_90a"))


def test_a_sum_of_two_products_with_a_branch_before_their_waits():
    path = ROOT / "tests/generated/regressions/sum_behind_a_branch.tile"
    code = disassemble(raddle.compile(path, target="sm_90a").emit("cubin"))
    assert any(each.sum for each in code)
    assert hazards_in(code) == []


def test_generated_kernels():
    command = ["generated_kernels", "--print", "--count", str(SEEDS)]
    sources = subprocess.check_output(command, text=True).split("# run:")[1:]
    checked = 0
    for source in sources:
        launch, _, kernel = source.partition("\n")
        pins = dict(re.findall(r"-S (\w+)=(\w+)", launch))
        # A few are refused, for want of registers or for a pin.
        with contextlib.suppress(raddle.CompileError):
            checked += check(raddle.compile(kernel, schedule=pins, target="sm_90a", lazy=True))
    assert checked >= SEEDS // 10
