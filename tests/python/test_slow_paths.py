"""A costly slow path is a warning, and the operators take none on aligned tensors."""

import warnings

import numpy as np
import pytest

import raddle
from bench.cases import CASES
from bench.cliffs.cases import CLIFF_CASES

pytestmark = pytest.mark.filterwarnings("error::raddle.PerformanceWarning")

SOURCE = """
kernel k<K = 1024>(a: f16[M, K], b: f16[64, 1024], out c: f32[M, 64]) {
  parallel m in tiles(M, 64) {
    var acc = zeros<f32>(64, 64)
    for k in tiles(K, 64) { acc += dot(a[m, k], b[:, k].T) }
    c[m, :] = acc
  }
}
"""


def operands(width=1024, padding=0):
    a = np.ones((64, width + padding), np.float16)[:, :width]
    return a, np.ones((64, 1024), np.float16), np.zeros((64, 64), np.float32)


def warns():
    return pytest.warns(raddle.PerformanceWarning, match=r":5:\d+: load: a is copied .* longer\)$")


def test_compiling_warns_even_from_the_cache():
    for _ in range(2):
        with warns() as caught:
            kernel = raddle.compile(SOURCE, K=1001)
        assert [each.filename for each in caught] == [__file__]
    kernel(*operands(1001))
    raddle.load(kernel.emit("artifact"))(*operands(1001))


@pytest.mark.parametrize("how", ["numpy", "torch", "prepare"])
def test_the_first_use_of_a_slow_variant_warns(how):
    kernel, fast, slow = raddle.compile(SOURCE), operands(), operands(padding=1)
    if how == "torch":
        slow = [pytest.importorskip("torch").from_numpy(each) for each in slow]
    use = kernel.prepare if how == "prepare" else kernel
    use(*fast)
    use(*slow, on="interp")
    with warns() as caught:
        use(*slow)
    assert [each.filename for each in caught] == [__file__]
    use(*slow)


def test_sizing_the_workspace_of_a_slow_variant_warns():
    kernel = raddle.compile(SOURCE)
    with warns() as caught:
        kernel.workspace_size(*operands(padding=1))
    assert [each.filename for each in caught] == [__file__]


def test_a_warning_made_an_error_comes_before_the_launch():
    torch = pytest.importorskip("torch")
    kernel = raddle.compile(SOURCE)
    a, b, c = (torch.from_numpy(each) for each in operands(padding=1))
    with warnings.catch_warnings(), pytest.raises(raddle.PerformanceWarning):
        warnings.simplefilter("error", raddle.PerformanceWarning)
        kernel(a, b, c.fill_(7))
    assert (c == 7).all()


def test_an_empty_tensor_is_no_cause():
    a, b, c = operands()
    raddle.compile(SOURCE)(a[:0], b, c[:0])


RECIPES = {each.recipe(): name for name, each in CASES.items() if each not in CLIFF_CASES}


@pytest.mark.parametrize("recipe", RECIPES, ids=RECIPES.values())
def test_an_operators_kernel_has_no_slow_path(recipe):
    raddle.compile(recipe.path, recipe.kernel, schedule=recipe.schedule, **recipe.parameters)


def test_a_narrow_cache_of_fp8_has_no_slow_path():
    raddle.compile(raddle.ops.Recipe("attention_decode").path, D=64, G=4, PAGE=32, Cache="e4m3")
