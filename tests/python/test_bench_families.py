"""The draws of bench/families, and each kind of case, made tiny, through all but the timer."""

import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import pytest

import raddle
from bench import options
from bench.builds import build_all
from bench.families import tables
from bench.families.cases import Attention, Gemm, RmsNorm, TrainedAttention, UnalignedGemm
from bench.families.catalog import FAMILIES, MOST_DRAWS, MOST_TRAFFIC, MOST_WORK
from bench.families.new.cases import AddNorm, Gated, Moments, Nearest, ReluAttention
from bench.report import Report
from bench.variants import Sweep

BY_NAME = {family.name: family for family in FAMILIES}

TINY_NEW = [
    Nearest(70, 200, 96, down=False, family="new"),
    Nearest(70, 200, 64, down=True, family="new"),
    AddNorm(5, 320, family="new"),
    Gated(2, 70, 136, 72, family="new"),
    ReluAttention(2, 150, 96, family="new"),
    Moments(2, 300, 40, family="new"),
]
TINY = [
    *(Gemm(24, 40, 72, order, family="training") for order in ("nt", "nn", "tn")),
    UnalignedGemm(24, 39, 70, family="unaligned"),
    Attention(2, 20, 77, 2, 2, 40, family="attention"),
    Attention(1, 50, 50, 4, 2, 64, causal=True, family="attention"),
    Attention(1, 20, 80, 4, 2, 64, causal=True, family="attention"),
    TrainedAttention(2, 21, 77, 1, 1, 64, family="backward"),
    TrainedAttention(1, 50, 50, 4, 2, 64, causal=True, family="backward"),
    RmsNorm(5, 320, family="norms"),
    *TINY_NEW,
]


def many(name):
    return BY_NAME[name].draw(seed=1, count=MOST_DRAWS)


def python(*arguments, **variables):
    root = Path(__file__).parents[2]
    command = [sys.executable, *arguments]
    return subprocess.check_output(command, cwd=root, env=os.environ | variables, text=True)


@pytest.mark.parametrize("name", BY_NAME)
def test_a_seed_decides_the_draws(name):
    family = BY_NAME[name]
    assert family.draw(1, 10) == many(name)[:10]
    assert len(set(family.draw(1, 10)) & set(family.draw(2, 10))) < 3


def test_another_process_draws_the_same_without_torch():
    script = """if True:
        import sys
        from bench import options
        print(*(case.name for case in options.parse(["--only", "families"]).cases))
        assert "torch" not in sys.modules"""
    names = [case.name for case in options.parse(["--only", "families"]).cases]
    assert python("-c", script).split() == names


@pytest.mark.parametrize("name", BY_NAME)
def test_draws_are_distinct_and_bounded(name):
    cases = many(name)
    assert len({case.name for case in cases}) == MOST_DRAWS
    assert all(0 < case.work <= MOST_WORK and case.traffic <= MOST_TRAFFIC for case in cases)


def test_products_stay_in_their_ranges():
    for case in many("serving"):
        assert 1 <= case.m <= 4096 and 256 <= case.n <= 152064 and 512 <= case.k <= 30000
    for case in many("training"):
        tokens, *widths = (
            (case.k, case.m, case.n) if case.order == "tn" else (case.m, case.n, case.k)
        )
        assert 4096 <= tokens <= 65536
        assert max(widths) >= 320 and (min(widths) >= 320 or min(widths) in (8, 16, 32, 64))
    assert {case.order for case in many("training")} == {"nt", "nn", "tn"}
    for case in many("serving") + many("training"):
        assert case.n % 8 == case.k % 8 == 0
    for case in many("unaligned"):
        assert sum(extent % 8 != 0 for extent in (case.m, case.n, case.k)) == 1


def test_attention_and_norms_stay_in_their_ranges():
    for case in many("attention") + many("backward"):
        assert case.batch >= 1 and 1 <= case.queries <= 8192 and 49 <= case.keys <= 32768
        assert case.heads % case.key_heads == 0 and case.heads <= 8 * case.key_heads
        assert case.queries <= case.keys or not case.causal
    assert {case.dim for case in many("attention")} == {32, 40, 64, 72, 80, 96, 128, 160, 256}
    assert all(case.queries == case.keys for case in many("backward") if case.causal)
    assert all(16 <= case.rows <= 262144 and 128 <= case.width <= 65536 for case in many("norms"))


@pytest.mark.parametrize(
    ("only", "families"),
    [
        ("", set()),
        ("attention", set()),
        ("families", set(BY_NAME) - {"tuned"}),
        ("families/(norms|tuned)", {"norms", "tuned"}),
        ("families|tuned", set(BY_NAME)),
    ],
)
def test_families_run_only_when_named(only, families):
    cases = options.parse(["--only", only, "--seed", "7", "--draws", "2"]).cases
    drawn = {case for case in cases if case.name.startswith("families/")}
    assert drawn == {case for name in families for case in BY_NAME[name].draw(7, 2)}


@pytest.mark.parametrize("count", ["0", "many", str(MOST_DRAWS + 1)])
def test_a_wrong_count_is_refused(count, capsys):
    with pytest.raises(SystemExit, match="2"):
        options.parse(["--only", "families", "--draws", count])
    assert "not a count from 1" in capsys.readouterr().err


def test_the_summary_holds_the_faster_peer_to_the_floors():
    cases, report = BY_NAME["attention"].draw(0, 3), Report()
    times = [{"cudnn": 50, "fa2": 40, "raddle": 10}, {"fa2": 9, "raddle": 10}, {"fa2": 9}]
    for case, own in zip(cases, times, strict=True):
        for name, time in own.items():
            report.entry(case.name, name).update(burst={"microseconds": time})
    assert tables.summary(report, cases).splitlines() == [
        "attention / cudnn or fa2, 2 of 3 cases",
        "  geometric mean 1.897 (floor 1.20: met)",
        f"  worst          0.900 (floor 0.95: MISSED) at {'/'.join(cases[1].labels)}",
        f"  NO RATIO at {'/'.join(cases[2].labels)}",
    ]


@pytest.fixture
def run(monkeypatch, tmp_path):
    """On the host, where every call takes as long and torch stands in for cuDNN."""
    torch = pytest.importorskip("torch", reason="needs torch")
    from bench import measure, problems, timing
    from bench.families import attention

    def time(samples, regime):
        return dict.fromkeys(samples, timing.Timing(1e-6, 0))

    for module, name, value in [
        (problems, "DEVICE", "cpu"),
        (attention, "cudnn", torch.nn.functional.scaled_dot_product_attention),
        (torch.cuda, "synchronize", lambda: None),
        (torch.cuda, "reset_peak_memory_stats", lambda: None),
        (torch.cuda, "max_memory_allocated", lambda: 1),
        (torch.cuda, "memory_allocated", lambda: 0),
        (sys, "stderr", sys.__stderr__),  # the watchdog needs a real file
        (measure, "_RADDLE_SECONDS", 3600),
        (measure, "_SET_UP_SECONDS", 3600),
        (measure, "_BUILD_SECONDS", 3600),
        (timing, "make_sample", lambda calls, *_: calls[0]),
        (timing, "time_interleaved", time),
    ]:
        monkeypatch.setattr(module, name, value)

    def measured(case, peers="^(?!triton)"):
        output = str(tmp_path / "report.json")
        given = options.parse(["-o", output, "--peers", peers, "--peer-seconds", "3600"])
        given = dataclasses.replace(given, cases=[case], sweeps=[Sweep.parse(". stages=auto")])
        report = Report(environment={"sms": 132, "l2_bytes": 0})
        build_all(given, report)
        measure.Bench(given, report).run()
        return report

    return measured


def failures(report, case):
    return {
        who: each["failed"] for who, each in report.cases[case.name].items() if "failed" in each
    }


@pytest.mark.parametrize("case", TINY, ids=lambda case: case.name)
def test_the_operator_the_kernel_and_the_peers_agree_with_the_reference(run, case):
    report = run(case)
    assert not failures(report, case)
    assert {"raddle", "stages=auto"} <= set(report.rates(case.name))
    assert case.family == "new" or "NO RATIO" not in tables.summary(report, [case])


def test_a_peer_that_fails_leaves_the_other_to_be_compared(run, monkeypatch):
    monkeypatch.setattr("bench.families.attention.cudnn", lambda *_, **__: 1 / 0)
    case = Attention(1, 1, 64, 2, 1, 64, family="attention")
    report = run(case)
    assert set(failures(report, case)) == {"cudnn"}
    assert "1 of 1 cases" in tables.summary(report, [case])


def test_the_tuned_peer_is_another_instance(run, monkeypatch):
    tuned = []
    monkeypatch.setattr(raddle.Kernel, "tune", lambda kernel, *_: tuned.append(kernel))
    case = AddNorm(5, 320, family="tuned")
    assert "1 of 1 cases" in tables.summary(run(case), [case])
    assert len(tuned) == 1 and tuned[0] is not case.recipe().compile()


def test_the_triton_kernels_agree_with_the_references():
    """Triton picks its interpreter when it is imported, so this takes a process of its own."""
    pytest.importorskip("torch", reason="needs torch")
    pytest.importorskip("triton", reason="needs Triton")
    script = "import runpy, sys; runpy.run_path(sys.argv[1])['interpret_triton']()"
    python("-c", script, __file__, TRITON_INTERPRET="1")


def interpret_triton():
    import torch

    from bench import problems
    from bench.families.registry import DRAWN_PROBLEMS

    problems.DEVICE = "cpu"
    for case in TINY_NEW:
        problem = DRAWN_PROBLEMS[type(case)](case)
        # The interpreter has no arithmetic on bf16.
        inputs = [x.half() if x.dtype == torch.bfloat16 else x for x in problem.inputs()]
        for name, make in problem.peers().items():
            error = problem.error(make()(*inputs), problem.reference(*inputs))
            assert error < problem.tolerance, (case.name, name, error)
