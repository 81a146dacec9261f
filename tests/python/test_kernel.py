"""Compiling and calling kernels, on numpy arrays."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from lent import Lent

import raddle

GEMM = Path(raddle.__file__).parent / "kernels" / "gemm.tile"

AXPY = """
kernel axpy<T = f32, BN = 128, twice = false>(x: T[M, N], inout y: T[M, N], alpha: f32, rows: i64)
  requires rows <= M {
  parallel m in rows, n in tiles(N, BN) {
    let factor = twice ? 2 * alpha : alpha
    y[m, n] = T(f32(x[m, n]) * factor + f32(y[m, n]))
  }
}
"""


@pytest.fixture(scope="module")
def axpy() -> raddle.Kernel:
    return raddle.compile(AXPY, lazy=True)


@pytest.fixture(scope="module")
def gemm() -> raddle.Kernel:
    return raddle.compile(GEMM, "gemm", T=np.float16, BM=64, BN=64)


def counting(*shape: int) -> np.ndarray:
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def small_integers(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(np.float16)


@pytest.mark.parametrize("on", ["auto", "sim", "interp"])
def test_runs_on_the_host(gemm: raddle.Kernel, on: str) -> None:
    a, b, c = small_integers(70, 72), small_integers(40, 72), np.zeros((70, 40), np.float16)
    gemm(a, b, c, on=on)
    np.testing.assert_array_equal(c, a @ b.T)


def test_describes_itself(axpy: raddle.Kernel) -> None:
    assert axpy.name == "axpy"
    assert axpy.signature == "axpy(x: f32[M, N], inout y: f32[M, N], alpha: f32, rows: i64)"
    assert axpy.arguments[1:3] == (("y", "f32", ("M", "N"), "inout"), ("alpha", "f32", None, "in"))


def test_takes_keywords_numpy_scalars_and_any_strides(axpy: raddle.Kernel) -> None:
    x, y = counting(5, 3).T[::-1], np.ones((3, 5), np.float32)
    axpy(x, rows=np.int32(2), alpha=np.float32(0.5), y=y)
    np.testing.assert_array_equal(y, [*(x[:2] / 2 + 1), np.ones(5)])


def test_takes_dlpack_tensors(axpy: raddle.Kernel) -> None:
    x, y = counting(5, 3).T, np.zeros((3, 5), np.float32)
    axpy(Lent(x), Lent(y), 2, 3)
    np.testing.assert_array_equal(y, 2 * x)


def test_takes_empty_tensors(axpy: raddle.Kernel) -> None:
    y = np.ones((2, 4), np.float32)
    axpy(counting(2, 0), y[:, :0], 1.0, 2)
    assert (y == 1).all()


def test_parameters_are_python_values() -> None:
    kernel = raddle.compile(AXPY, T="f16", BN=np.int64(64), twice=True, lazy=True)
    y = np.zeros((1, 3), np.float16)
    kernel(np.ones_like(y), y, 1.5, 1, on="interp")
    assert (y == 3).all()


def test_takes_a_workspace(gemm: raddle.Kernel) -> None:
    a, c = small_integers(64, 64), np.zeros((64, 64), np.float16)
    workspace = np.empty(gemm.workspace_size(a, a, c) + 16, np.uint8)
    gemm(a, a, c, workspace=workspace, max_sms=1, sim_seed=7)
    np.testing.assert_array_equal(c, a @ a.T)
    with pytest.raises(raddle.ArgumentError, match="workspace: it must be contiguous"):
        gemm(a, a, c, workspace=workspace[::2])


def test_reports_and_emits(gemm: raddle.Kernel) -> None:
    assert 0 < gemm.report.registers <= 255
    assert gemm.report.spilled_bytes == 0
    assert gemm.remarks
    assert "wgmma" in gemm.emit("ptx")
    assert gemm.emit("cubin").startswith(b"\x7fELF")
    a, c = small_integers(64, 64), np.zeros((64, 64), np.float16)
    assert gemm.emit("ptx", a, a, c) == gemm.emit("ptx", c, c, a) != gemm.emit("ptx", a, a.T, c)
    with pytest.raises(raddle.ArgumentError, match="choose from tile, sched"):
        gemm.emit("sass")


def test_warms_a_range_of_sizes(gemm: raddle.Kernel) -> None:
    b = small_integers(64, 64)
    gemm.warm(b, b, np.zeros((64, 64), np.float16), sizes={"M": (1, 64)})
    built = gemm._native.variant_count()
    for rows in 1, 20, 64:
        a, c = small_integers(rows, 64), np.zeros((rows, 64), np.float16)
        gemm(a, b, c)
        np.testing.assert_array_equal(c, a @ b.T)
    assert gemm._native.variant_count() == built
    with pytest.raises(raddle.ArgumentError, match="an int or a tuple"):
        gemm.warm(a, b, c, sizes={"M": "many"})


def test_loads_an_artifact(gemm: raddle.Kernel, tmp_path: Path) -> None:
    artifact = gemm.emit("artifact")
    (tmp_path / "gemm").write_bytes(artifact)
    a, c = small_integers(64, 64), np.zeros((64, 64), np.float16)
    raddle.load(tmp_path / "gemm")(a, a, c)
    np.testing.assert_array_equal(c, a @ a.T)
    with pytest.raises(raddle.ArtifactError):
        raddle.load(artifact[:-1])


def test_a_table_of_scalars_needs_no_alignment() -> None:
    source = """
    kernel head(x: f32[B, N], lengths: i32[B], out y: f32[B, N]) {
      parallel b in B, n in tiles(lengths[b], 128) { y[b, n] = x[b, n] }
    }"""
    kernel = raddle.compile(source, target="sm_90a")
    fast = raddle.load(kernel.emit("artifact_no_fallback"))
    for batch in 3, 4:
        x, y = small_integers(batch, 256).astype(np.float32), np.zeros((batch, 256), np.float32)
        lengths = np.full(batch + 1, 256, np.int32)[1:]
        fast(x, lengths, y)
        np.testing.assert_array_equal(y, x)
        assert kernel.emit("ptx", x, lengths, y) == kernel.emit("ptx")


def test_threads_compile_and_run_at_once() -> None:
    def run(width: int) -> float:
        y = np.zeros((1, 300), np.float32)
        raddle.compile(AXPY, BN=width)(np.ones_like(y), y, width, 1)
        return float(y.mean())

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, [32, 64, 128, 256])) == [32, 64, 128, 256]


def test_a_path_may_hold_any_character(tmp_path: Path) -> None:
    path = tmp_path / "{é} axpy.tile"
    path.write_text(AXPY)
    assert raddle.compile(str(path), lazy=True).name == "axpy"
    with pytest.raises(FileNotFoundError):
        raddle.compile(tmp_path / "missing.tile")


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (AXPY.replace("* factor", "* factr"), {}, r"6:\d+: error: .*factr"),
        (AXPY, {"kernel": "saxpy"}, "saxpy"),
        (AXPY, {"BX": 4}, "BX"),
        (AXPY, {"BN": [64]}, "BN"),
        (AXPY, {"schedule": {"stagse": 4}}, "stagse"),
    ],
    ids=["name", "kernel", "parameter", "value", "knob"],
)
def test_a_bad_compile_names_its_cause(source: str, options: dict, message: str) -> None:
    with pytest.raises(raddle.Error, match=message):
        raddle.compile(source, **options)


READ_ONLY = np.broadcast_to(counting(2, 3), (2, 3))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": [[1.0]]}, "'x': expected a torch, numpy or DLPack tensor, not list"),
        ({"x": np.zeros((2, 3))}, "'x': its elements are float64; convert it to one of"),
        ({"x": np.zeros((2, 3), ">f4")}, "'x': its bytes are swapped"),
        ({"x": np.zeros((2, 3), np.float16)}, "f16"),
        ({"x": counting(2, 4)}, "N"),
        ({"y": READ_ONLY}, "'y': the kernel writes it, but it is read-only"),
        ({"y": Lent(READ_ONLY)}, "'y': the kernel writes it, but it is read-only"),
        ({"alpha": "1"}, "'alpha': expected a number, not str"),
        ({"rows": 1.5}, "rows"),
        ({"rows": 2**63}, "'rows': .* does not fit"),
        ({"rows": 3}, "rows <= M"),
        ({"on": "gpu"}, "needs tensors on a GPU, but they are on the host"),
        ({"on": "cpu"}, "none of"),
        ({"max_sms": -1}, "max_sms must be an int from 0"),
    ],
)
def test_a_bad_argument_names_its_cause(axpy: raddle.Kernel, change: dict, message: str) -> None:
    good = {"x": counting(2, 3), "y": counting(2, 3), "alpha": 1.0, "rows": 2}
    with pytest.raises(raddle.ArgumentError, match=message):
        axpy(**good | change)
    np.testing.assert_array_equal(good["y"], counting(2, 3))


@pytest.mark.parametrize(
    ("count", "named", "message"),
    [
        (5, {}, "takes 4 arguments, not 5"),
        (2, {}, "is missing 'alpha', 'rows'"),
        (4, {"x": 1}, "two values for 'x'"),
        (4, {"beta": 1}, "no argument 'beta'"),
    ],
)
def test_calls_follow_python_rules(
    axpy: raddle.Kernel, count: int, named: dict, message: str
) -> None:
    with pytest.raises(TypeError, match=message):
        axpy(*[0] * count, **named)


def test_a_race_is_a_fault() -> None:
    source = "kernel race(out y: f32[N]) {\n parallel i in N {\n y[0] = f32(i)\n }\n}"
    with pytest.raises(raddle.KernelFault):
        raddle.compile(source, lazy=True)(counting(2), on="interp")
