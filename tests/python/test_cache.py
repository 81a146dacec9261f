"""The disk cache of compiled code."""

import ctypes
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import raddle

PR_CAPBSET_DROP, CAP_DAC_OVERRIDE = 24, 1

SOURCE = """import "step.tile"
kernel apply<BN = 32>(inout y: f32[M, N]) {
  parallel m in M, n in tiles(N, BN) { y[m, n] = step(y[m, n]) }
}
kernel other<BN = 32>(inout y: f32[M, N]) {
  parallel m in M, n in tiles(N, BN) { y[m, n] = -step(y[m, n]) }
}
"""

# Compiles as one rank of a distributed job would. Its argument is the handler of SIGXFSZ, which a
# write past the file size limit raises.
RANK = """
import signal, sys, raddle
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[1]))
sys.stdout.buffer.write(raddle.compile("main.tile", "apply").emit("cubin"))
"""


@pytest.fixture(autouse=True)
def code(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """The folder of the entries, which doesn't exist yet."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RADDLE_CACHE_DIR", str(tmp_path / "100% é"))
    monkeypatch.delenv("RADDLE_PTXAS_CACHE_DIR", raising=False)
    Path("main.tile").write_text(SOURCE)
    Path("step.tile").write_text("fn step(x) { return x * 2 }")
    return tmp_path / "100% é" / "code"


@pytest.fixture
def runs(monkeypatch: pytest.MonkeyPatch) -> Path:
    """A file that grows by a byte whenever ptxas runs."""
    real = shutil.which("ptxas") or pytest.skip("needs ptxas on the path")
    wrapper = Path("ptxas").absolute()
    wrapper.write_text(f'#!/bin/sh\necho >> runs\nexec "{real}" "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("RADDLE_PTXAS", str(wrapper))
    return Path("runs")


def result(kernel: raddle.Kernel, columns: int = 8) -> float:
    y = np.ones((2, columns), np.float32)
    kernel(y)
    return float(y.mean())


def hits(expected: float = 2, kernel: str = "apply", **options: object) -> bool:
    compiled = raddle.compile("main.tile", kernel, **options)
    assert result(compiled) == expected
    return compiled.report.from_cache


def start_rank(max_file_bytes: int = -1, past_it: str = "SIG_DFL") -> subprocess.Popen[bytes]:
    def limit() -> None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        # Even root then obeys a folder's permissions.
        ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE)

    return subprocess.Popen(
        [sys.executable, "-c", RANK, past_it],
        stdout=subprocess.PIPE,
        env={**os.environ, "PYTHONPATH": str(Path(raddle.__file__).parents[1])},
        preexec_fn=limit,
    )


def test_a_hit_gives_what_the_compiler_gave() -> None:
    built, found = (raddle.compile("main.tile", "apply") for _ in range(2))
    assert (built.report.from_cache, found.report.from_cache) == (False, True)
    assert vars(found.report) == vars(built.report) | {"from_cache": True}
    for stage in "artifact", "tile", "sched":
        assert found.emit(stage) == built.emit(stage)


@pytest.mark.parametrize(
    "change",
    [
        {"BN": 64},
        {"schedule": {"persistent": False}},
        {"debug_barriers": True},
        {"kernel": "other", "expected": -2},
    ],
)
def test_each_option_has_its_own_entry(change: dict) -> None:
    assert [hits(), hits(**change), hits(), hits(**change)] == [False, False, True, True]


def test_an_edit_is_seen_whatever_the_size_and_time_of_its_file() -> None:
    hits()
    for name, old, new, expected in ("step", "2", "3", 3), ("main", "= step", "=-step", -3):
        path = Path(f"{name}.tile")
        before = path.stat()
        path.write_text(path.read_text().replace(old, new))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert [hits(expected), hits(expected)] == [False, True]
    Path("step.tile").unlink()
    with pytest.raises(raddle.CompileError, match=r"step\.tile"):
        hits()


def test_a_later_variant_is_built_from_the_sources_as_they_were() -> None:
    hits()
    kernel = raddle.compile("main.tile", "apply")
    Path("step.tile").write_text("fn step(x) { return x * 3 }")
    assert result(kernel, columns=7) == 2
    assert result(raddle.compile("main.tile", "apply"), columns=7) == 3


def test_a_hit_runs_no_ptxas_and_another_ptxas_misses(runs: Path) -> None:
    for count in 1, 2:
        assert [hits(), hits()] == [False, True]
        assert len(runs.read_text()) == count
        with Path("ptxas").open("a") as wrapper:
            wrapper.write("# another release\n")


def test_the_same_ptx_is_assembled_once(runs: Path) -> None:
    first = raddle.compile("main.tile", "apply")
    Path("main.tile").write_text(SOURCE + "\n")
    second = raddle.compile("main.tile", "apply")
    assert (second.report, second.emit("cubin")) == (first.report, first.emit("cubin"))
    assert len(runs.read_text()) == 1
    raddle.compile("main.tile", "apply", target="sm_103a")
    raddle.compile("main.tile", "apply", ignore_cache=True)
    assert len(runs.read_text()) == 3


def test_a_folder_for_ptxas_serves_other_checkouts_that_ignore_the_cache(
    runs: Path, code: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("RADDLE_PTXAS_CACHE_DIR", "assembled")

    def cubin(checkout: str) -> bytes:
        Path(checkout).mkdir()
        for name in "main.tile", "step.tile":
            shutil.copy(name, checkout)
        return raddle.compile(f"{checkout}/main.tile", "apply", ignore_cache=True).emit("cubin")

    assert cubin("one") == cubin("another")
    assert len(runs.read_text()) == 1
    assert not code.exists()
    (entry,) = Path("assembled/cubins").iterdir()
    entry.write_bytes(entry.read_bytes()[:-1])
    assert cubin("third") == cubin("fourth")
    assert len(runs.read_text()) == 2


def test_another_build_of_the_compiler_misses_but_runs_no_ptxas(tmp_path: Path, runs: Path) -> None:
    maps = Path("/proc/self/maps").read_text().splitlines()
    library = Path(next(line for line in maps if "libraddle_jit" in line).split(maxsplit=5)[-1])
    image = bytearray(library.read_bytes())

    def command_hits() -> bool:
        (tmp_path / library.name).write_bytes(image)
        command = [sys.executable, "-m", "raddle", "compile", "main.tile", "-k", "apply", "-v"]
        paths = {"LD_LIBRARY_PATH": tmp_path, "PYTHONPATH": Path(raddle.__file__).parents[1]}
        run = subprocess.run(command, env=os.environ | paths, capture_output=True, check=True)
        return b"from the cache" in run.stderr

    assert [command_hits(), command_hits()] == [False, True]
    build_id_note = b"\x03\0\0\0GNU\0"
    image[image.index(build_id_note) + len(build_id_note)] ^= 1
    assert not command_hits()
    assert len(runs.read_text()) == 1


@pytest.mark.parametrize("damage", ["emptied", "truncated", "altered", "swapped"])
def test_a_damaged_entry_is_rebuilt(code: Path, damage: str) -> None:
    hits()
    whole = {entry: entry.read_bytes() for entry in code.iterdir()}
    first, *rest = whole.values()
    for (entry, own), others in zip(whole.items(), [*rest, first], strict=True):
        altered = own[:-9] + bytes([own[-9] ^ 1]) + own[-8:]
        forms = {"emptied": b"", "truncated": own[:-1], "altered": altered, "swapped": others}
        entry.write_bytes(forms[damage])
    assert [hits(), hits()] == [False, True]


def test_eight_processes_fill_a_cold_cache_at_once(code: Path) -> None:
    ranks = [start_rank() for _ in range(8)]
    cubins = {rank.communicate()[0] for rank in ranks}
    assert [rank.returncode for rank in ranks] == [0] * 8
    assert hits()
    assert cubins == {raddle.compile("main.tile", "apply").emit("cubin")}
    assert len(list(code.iterdir())) == 4  # The outline, the choice, the cubin and the variant.


@pytest.mark.parametrize(
    ("past_limit", "status"), [("SIG_DFL", -signal.SIGXFSZ), ("SIG_IGN", 0)], ids=["killed", "full"]
)
def test_a_write_that_stops_short_leaves_nothing(code: Path, past_limit: str, status: int) -> None:
    hits()
    size = max(entry.stat().st_size for entry in code.iterdir())
    shutil.rmtree(code)
    rank = start_rank(size - 100, past_limit)
    rank.communicate()
    assert (rank.returncode, len(list(code.iterdir()))) == (status, 2)
    assert [hits(), hits()] == [False, True]


def test_a_folder_that_cannot_be_written_only_warns(code: Path) -> None:
    code.parent.write_text("a file where the folder belongs")
    assert [hits(), hits()] == [False, False]
    assert "can't be cached" in raddle.compile("main.tile", "apply").remarks[-1]


def test_a_read_only_folder_stops_no_one(code: Path) -> None:
    code.mkdir(parents=True)
    code.chmod(0o555)
    rank = start_rank()
    cubin, _ = rank.communicate()
    code.chmod(0o755)
    assert rank.returncode == 0
    if os.geteuid() == 0 and any(code.iterdir()):
        pytest.skip("root can't give up its right to write here")
    assert not any(code.iterdir())
    assert cubin == raddle.compile("main.tile", "apply").emit("cubin")


def test_what_was_used_longest_ago_makes_room(code: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("RADDLE_CACHE_MAX_MIB", "1")
    hits()
    for entry in code.iterdir():
        os.utime(entry, (1, 1))
    leftover, older, newer, foreign = "a" * 32 + ".1F", "b" * 32, "c" * 32, "notes.txt"
    for age, name in enumerate([foreign, leftover, older, newer]):
        (code / name).write_bytes(bytes(600_000))
        os.utime(code / name, (10 + age, 10 + age))
    assert [hits(), hits(BN=64), hits()] == [True, False, True]
    kept = [(code / name).exists() for name in (leftover, older, newer, foreign)]
    assert kept == [False, False, True, True]


def test_can_be_turned_off(code: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    assert not hits(ignore_cache=True)
    monkeypatch.setenv("RADDLE_CACHE_MAX_MIB", "0")
    assert not hits()
    assert not code.exists()
    monkeypatch.setenv("RADDLE_CACHE_MAX_MIB", "1G")
    with pytest.raises(raddle.ArgumentError, match="must be a whole number"):
        hits()
