"""The parts of bench/ that need no GPU."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from bench import __main__ as program
from bench import floors, options, tables
from bench.cases import CASES
from bench.report import Report
from bench.variants import ABLATIONS, read_sweeps, variants

CUBE = "gemm/4096x4096x4096"


def test_a_sweep_gives_each_combination_on_its_cases() -> None:
    sweeps = read_sweeps("# tiles\r\n\r\n4096x4096x4096 BN=128,auto stages=3 # why\r\nd64 BM=64")
    found = variants(CASES[CUBE], sweeps)
    assert list(found) == ["raddle", "BN=128 stages=3", "BN=auto stages=3"]
    assert found["BN=128 stages=3"].parameters == {**found["raddle"].parameters, "BN": "128"}
    assert found["BN=128 stages=3"].schedule["stages"] == "3"
    assert "BN" not in found["BN=auto stages=3"].parameters


def test_a_sweep_may_name_a_block_of_a_backward_half() -> None:
    case = CASES["gradients/matmul/8192x4096x4096"]
    recipe = variants(case, read_sweeps("matmul BM@2=64 stages@1=3"))["BM@2=64 stages@1=3"]
    assert recipe.parameters == {**case.recipe().parameters, "BM@2": "64"}
    assert recipe.schedule == {"stages@1": "3"}


def test_an_ablation_turns_off_one_knob_at_a_time() -> None:
    def names(*arguments: str) -> list[str]:
        return list(variants(CASES[CUBE], options.parse(arguments).sweeps))[1:]

    assert names("--ablate") == [f"{knob}={off}" for knob, off in ABLATIONS.items()]
    assert names("--ablate", "pingpong|cluster") == ["pingpong=false", "cluster=1"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--only", "conv"], "matches no case"),
        (["--peers", "("], "bad regex"),
        (["--sweep", "BN=128"], "needs a case regex"),
        (["--sweep", "gemm BN"], "'BN' in the sweep"),
        (["--sweep", "conv BN=128"], "matches no case"),
        (["--sweep-file", "missing.txt"], "missing.txt"),
        (["--peer-seconds", "0"], "not a count of seconds"),
        (["--ablate", "magic"], "matches no knob"),
    ],
)
def test_a_wrong_call_is_refused(
    arguments: list, message: str, capsys: pytest.CaptureFixture
) -> None:
    with pytest.raises(SystemExit, match="2"):
        options.parse(arguments)
    assert message in capsys.readouterr().err


def test_the_summary_gives_ratios_and_their_means() -> None:
    report = Report()
    for case, rates in {
        CUBE: {"cublas": 800, "raddle": 400, "stages=2": 440},
        "gemm/8192x8192x8192": {"cublas": 400, "raddle": 800, "stages=2": 880},
        "attention/d128/s4096/full": {"cudnn": 677, "fa2": 290, "raddle": 725},
    }.items():
        for name, rate in rates.items():
            ours = {} if name.startswith(("cu", "fa")) else {"settings": {}}
            report.entry(case, name).update(ours, burst={"rate": rate})
    summary = tables.summary(report)
    assert "gemm / cublas: geometric mean 1.000, least 0.500, of 2" in summary
    assert "attention / fa2: geometric mean 2.500" in summary
    assert "gemm stages=2 / default: geometric mean 1.100" in summary
    assert tables.case_lines(report, CUBE).endswith("raddle 400 0.500x\n  stages=2 440 0.550x")


def test_a_kernel_of_models_is_held_to_its_bar() -> None:
    report = Report()
    decode, logprobs = "models/decode/e4m3/b16/s8192/page16", "models/logprobs/8192x4096x128256"
    for case, name, rate, allocated in [
        (decode, "cudnn", 1000, 0),
        (decode, "cudnn_rows", 3000, 0),
        (decode, "raddle", 2400, 0),
        (logprobs, "compile", 700, 2000),
        (logprobs, "raddle", 735, 32),
    ]:
        report.entry(case, name).update(burst={"rate": rate}, allocated_bytes=allocated)
    summary = tables.summary(report)
    assert "0.800  bar 0.90 (goal 1.00): MISSED" in summary
    assert "1.050  bar 1.00 (goal 1.10): met; memory 0.016x, bar 0.05: met" in summary


def test_gradients_are_held_to_floors_on_means_on_memory_and_on_their_forward_pass() -> None:
    only = "gradients/(attention/d64/s4096|delta_rule|logprobs|window)"
    cases, report = options.parse(["--only", only]).cases, Report()
    times = [
        {"raddle": 100, "cudnn": 90, "handwritten": 90},
        {"raddle": 100, "cudnn": 160, "handwritten": 100},
        {"raddle": 340, "forward": 100},
        {"raddle": 100, "compile": 80},
        {"raddle": 100},
    ]
    for case, own in zip(cases, times, strict=True):
        for name, time in own.items():
            entry = report.entry(case.name, name)
            entry.update(burst={"microseconds": time}, extra_bytes=(110 - time) << 20)
    rows = [" ".join(row.split()) for row in floors.summary(report, cases).splitlines()]
    assert rows[5:] == [
        "gradients/delta_rule/prefill/s4096/b4 340.0 forward 100.0 0.294 0.286 met",
        "gradients/logprobs/8192x4096x128256 100.0 compile 80.0 0.800 0.750 met",
        "its extra memory, in MiB 10.0 compile 30.0 3.000 4.000 MISSED",
        "gradients/window/d128/s8192/causal 100.0 flex no result 1.500 not judged",
        "attention: geometric mean of 2 cudnn 1.200 1.050 met",
        "attention: geometric mean of 2 handwritten 0.949 0.970 MISSED",
        "floors: 3 met, 2 MISSED, 1 not judged",
    ]


def test_the_shipped_sweeps_name_cases_that_exist() -> None:
    sweeps = Path(program.__file__).parent / "models/sweeps.txt"
    assert options.parse(["--sweep-file", str(sweeps)]).sweeps


def test_a_case_that_keeps_crashing_is_given_up(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    chosen = options.parse(["-o", str(tmp_path / "report.json")])
    Report().save(chosen.output)
    worker = SimpleNamespace(join=lambda: None)

    def start() -> None:
        report = Report.load(chosen.output)
        left = [case for case in ("first", "second") if case not in report.finished]
        report.running = (left[0], ["peer"]) if left else None
        report.save(chosen.output)
        worker.exitcode = len(left)

    worker.start = start
    context = SimpleNamespace(Process=lambda **_: worker)
    monkeypatch.setattr(program.multiprocessing, "get_context", lambda _: context)
    assert program._supervise(chosen)
    assert "given up" in Report.load(chosen.output).cases["second"]["raddle"]["failed"]


def test_a_contender_that_fails_to_compile_is_reported_and_skipped(tmp_path: Path) -> None:
    output = tmp_path / "report.json"
    command = [sys.executable, "-m", "bench", "--compile-only", "-o", output]
    command += ["--only", f"{CUBE}|compile/gemm", "--sweep", "gemm stages=3,1000"]
    printed = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)
    assert f"FAILED {CUBE} stages=1000" in printed
    report = Report.load(output)
    assert report.cases[CUBE]["stages=3"]["registers"] > 0
    assert report.cold_compile_seconds["compile/gemm"] > 0
