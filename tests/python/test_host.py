"""What a compilation leaves of its process, and of its folders."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import raddle

PACKAGES = Path(raddle.__file__).parents[1]
MOCK_DRIVER = PACKAGES.parent / "tests/mock_driver"

PRELUDE = """
import numpy as np, raddle
source = "kernel k(inout y: f32[N]) { parallel n in tiles(N, 32) { y[n] = y[n] * 2 } }"
y = np.ones(8, np.float32)
"""


def run(folder: Path, program: str, **variables: str | Path) -> int:
    return subprocess.run(
        [sys.executable, "-c", PRELUDE + program],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": PACKAGES} | variables,
        check=False,
    ).returncode


@pytest.mark.skipif(not MOCK_DRIVER.exists(), reason="needs the mock driver of the build")
@pytest.mark.parametrize(
    ("program", "starts"),
    [
        ("raddle.compile(source, lazy=True).emit('tile')", False),
        ("raddle.compile(source, lazy=True)(y, on='interp')", False),
        ("raddle.load(raddle.compile(source, target='sm_90a').emit('artifact'))(y)", False),
        ("assert 'sm_100a' in str(raddle.compile(source, lazy=True).emit('artifact'))", True),
    ],
)
def test_the_driver_starts_only_when_it_is_needed(
    tmp_path: Path, program: str, starts: bool
) -> None:
    assert run(tmp_path, program, LD_LIBRARY_PATH=MOCK_DRIVER, MOCK_CUDA_STARTED="started") == 0
    assert (tmp_path / "started").exists() == starts


@pytest.mark.parametrize("name", ["INT", "TERM", "KILL"])
def test_a_signal_during_assembly_leaves_no_file(tmp_path: Path, name: str) -> None:
    ptxas = tmp_path / "ptxas"
    ptxas.write_text(f"#!/bin/sh\nkill -{name} $PPID\n")
    ptxas.chmod(0o755)
    program = "import signal; signal.signal(signal.SIGINT, signal.SIG_DFL)\n"
    program += "raddle.compile(source, ignore_cache=True)"
    status = run(tmp_path, program, RADDLE_PTXAS=ptxas, TMPDIR=tmp_path)
    assert status == -signal.Signals[f"SIG{name}"]
    assert list(tmp_path.iterdir()) == [ptxas]


ON_A_MOCK_GPU = """
import ctypes
from test_arrays import GPU, Producer
from raddle.runtime.call import device_at

memory, used, Device = device_at(0).allocate(3 << 13), [], raddle._native.Device
halves = np.ctypeslib.as_array((ctypes.c_uint16 * (3 << 12)).from_address(memory.address))
abc = [Producer(each, (2, 16, 1), device=GPU) for each in halves.reshape(3, 64, 64)]
for name in "allocate", "synchronize":
    def spy(*arguments, name=name, method=getattr(Device, name)):
        used.append(name)
        return method(*arguments)
    setattr(Device, name, spy)
"""
WITH_TICKETS = "raddle.ops.Recipe('gemm', {'T': 'f16'}, {'tickets': True, 'cluster': 1}).compile()"
WITH_SCRATCH = """raddle.compile('''kernel k(a: f16[M, 64], b: f16[M, 64], out c: f16[M, 64]) {
  scratch sum: f16[M, 64]
  parallel m in M { sum[m, :] = a[m, :] + b[m, :] }
  parallel m in M { c[m, :] = sum[m, :] }
}''', lazy=True)"""


@pytest.mark.skipif(not MOCK_DRIVER.exists(), reason="needs the mock driver of the build")
@pytest.mark.parametrize("required", [False, True])
def test_a_call_waits_only_for_a_workspace_that_it_requires(tmp_path: Path, required: bool) -> None:
    program = f"""{ON_A_MOCK_GPU}
kernel = {WITH_SCRATCH if required else WITH_TICKETS}
assert kernel.workspace_size(*abc) > 0
kernel(*abc)
assert used == ["allocate", "synchronize"] * {required}, used
"""
    paths = f"{PACKAGES}:{Path(__file__).parent}"
    assert run(tmp_path, program, LD_LIBRARY_PATH=MOCK_DRIVER, PYTHONPATH=paths) == 0
