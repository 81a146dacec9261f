"""Each case that has a bar, made tiny, through all of the harness but its timer."""

import dataclasses
import re
import sys
from functools import partial, partialmethod

import pytest

torch = pytest.importorskip("torch", reason="needs torch")

from bench import builds, floors, measure, options, problems, tables, timing  # noqa: E402
from bench.cases import CASES, GRADIENT_CASES, Attention, Product, UnalignedGemm  # noqa: E402
from bench.cliffs import cases as cliffs  # noqa: E402
from bench.families import attention as drawn_attention  # noqa: E402
from bench.families import cases as drawn  # noqa: E402
from bench.inference import cases as inference  # noqa: E402
from bench.models import cases, decode, layers, prefill  # noqa: E402
from bench.report import Report  # noqa: E402
from bench.variants import Sweep  # noqa: E402
from raddle import Kernel  # noqa: E402
from raddle.ops import Recipe  # noqa: E402

_TINY = {
    cases.Prefill: {"batch": 2, "length": 48, "heads": 4},
    cases.Decode: {"batch": 2, "length": 128, "heads": 8, "key_heads": 2},
    cases.LatentDecode: {"batch": 2, "length": 64},
    cases.LatentSparse: {"tokens": 2, "length": 100, "picked": 64},
    cases.Rope: {"batch": 2, "length": 20, "heads": 2},
    cases.Grouped: {"experts": 2, "n": 32, "k": 128, "m": 128},
    cases.Logprobs: {"tokens": 40, "width": 64, "vocabulary": 300},
    cases.DeltaRule: {"batch": 2, "heads": 1},
    cliffs.Gemm: {"length": 256},
    cliffs.Attention: {"length": 256, "heads": 1},
    Attention: {"length": 48},
    Product: {"m": 24, "n": 40, "k": 64},
    drawn.Attention: {"batch": 1, "queries": 48, "keys": 48, "heads": 4, "key_heads": 2},
    drawn.RmsNorm: {"rows": 5, "width": 320},
}


def _tiny(case):
    sizes = next(sizes for kind, sizes in _TINY.items() if isinstance(case, kind))
    if isinstance(case, cases.DeltaRule):
        sizes = {**sizes, "length": min(case.length, 70)}
    return dataclasses.replace(case, **sizes)


TINY_CASES = {each.name: each for each in map(_tiny, cases.MODEL_CASES + cliffs.CLIFF_CASES)}
TINY_CASES["unaligned/65x65x65"] = UnalignedGemm(65, 65, 65, side=8)


@pytest.fixture
def run(monkeypatch, tmp_path):
    """On the host, where every call takes as long and torch stands in for cuDNN."""

    def time(samples, regime):
        for call in samples.values():
            call()
        return dict.fromkeys(samples, timing.Timing(1e-12, 0))

    attention = torch.nn.functional.scaled_dot_product_attention
    for module, name, value in [
        (problems, "DEVICE", "cpu"),
        (problems, "cudnn", attention),
        (drawn_attention, "cudnn", attention),
        (prefill, "cudnn", attention),
        (decode, "cudnn", attention),
        (cases, "COPY_BYTES", 64),
        (cases, "CUBE_SIDE", 8),
        (torch, "compile", partial(torch.compile, backend="eager")),
        (torch.cuda, "synchronize", lambda: None),
        (torch.cuda, "reset_peak_memory_stats", lambda: None),
        (torch.cuda, "max_memory_allocated", lambda: 1),
        (torch.cuda, "memory_allocated", lambda: 0),
        (sys, "stderr", sys.__stderr__),  # the watchdog needs a real file
        (measure, "_RADDLE_SECONDS", 3600),
        (measure, "_BUILD_SECONDS", 3600),
        (measure, "_SET_UP_SECONDS", 3600),
        (timing, "make_sample", lambda calls, *_: calls[0]),
        (timing, "time_interleaved", time),
    ]:
        monkeypatch.setattr(module, name, value)

    def measured(*chosen, sweep=". stages=auto"):
        for case in chosen:
            monkeypatch.setitem(CASES, case.name, case)
        given = options.parse(["-o", str(tmp_path / "report.json"), "--peer-seconds", "3600"])
        given = dataclasses.replace(given, cases=chosen, sweeps=[Sweep.parse(sweep)])
        report = Report(environment={"sms": 132, "l2_bytes": 0})
        builds.build_all(given, report)
        measure.Bench(given, report).run()
        return report

    return measured


@pytest.mark.parametrize("name", TINY_CASES)
def test_the_operator_the_kernel_and_the_peer_agree_with_the_reference(run, name):
    case = TINY_CASES[name]
    report = run(case)
    failures = {who: each["failed"] for who, each in report.cases[name].items() if "failed" in each}
    if case.baseline == "fla" or "grouped/e4m3" in name:  # These peers run only on a GPU.
        del failures[case.baseline]
    elif case.bar:
        assert f"bar {case.bar.least:.2f}" in tables.summary(report)
    assert not failures
    assert {"raddle", "stages=auto"} <= set(report.rates(name))


def _tiny_inference(case):
    if isinstance(case, inference.Product):
        return dataclasses.replace(case, m=min(case.m, 16), n=64, k=256)
    if isinstance(case, inference.Experts):
        return dataclasses.replace(case, tokens=3, experts=4, hidden=128, inner=128, top_k=2)
    if isinstance(case, inference.Sample):
        return dataclasses.replace(case, rows=2, vocabulary=600)
    return dataclasses.replace(case, rows=3, columns=200)


# The last of each kind stands for its sizes.
TINY_INFERENCE = {
    each.name.rpartition("/")[0]: each for each in map(_tiny_inference, inference.INFERENCE_CASES)
}


@pytest.mark.parametrize("kind", TINY_INFERENCE)
def test_the_cases_of_inference_agree_with_their_references(run, monkeypatch, kind):
    monkeypatch.setitem(sys.modules, "humming", None)  # It runs only on a GPU.
    timed = timing.Timing(1e-6, 0)
    monkeypatch.setattr(timing, "time_interleaved", lambda each, _: dict.fromkeys(each, timed))
    case = TINY_INFERENCE[kind]
    report = run(case)
    entries = report.cases[case.name]
    failures = {who: each["failed"] for who, each in entries.items() if "failed" in each}
    assert bool(failures.pop("humming", None)) == ("humming" in case.floors)
    assert not failures
    assert set(report.rates(case.name)) == {"raddle", "stages=auto", case.baseline}
    table = floors.summary(report, [case])
    assert ("not judged" in table) == ("humming" in case.floors)


def _tiny_gradient(case):
    forward = _tiny(case.forward)
    if isinstance(forward, Attention) and forward.window:
        forward = dataclasses.replace(forward, window=20)
    return dataclasses.replace(case, forward=forward)


_compile = Recipe.compile
TINY_GRADIENTS = {each.group: each for each in map(_tiny_gradient, GRADIENT_CASES)}


@pytest.mark.filterwarnings("ignore:flex_attention called without")
@pytest.mark.parametrize("group", TINY_GRADIENTS)
def test_the_gradients_agree_with_their_references(run, monkeypatch, group):
    monkeypatch.setattr("bench.cases.TOKENS", 48)
    monkeypatch.setattr("bench.cases.HIDDEN", 256)
    if group != "rms_norm":  # One goes the whole way. The others' searches would take minutes.
        monkeypatch.setattr(builds, "_build", lambda _: {"settings": {}})
        monkeypatch.setattr(Recipe, "compile", lambda recipe, **_: _compile(recipe, lazy=True))
        monkeypatch.setattr(Kernel, "__call__", partialmethod(Kernel.__call__, on="interp"))
    # On the host, FlexAttention has gradients only uncompiled, and then refuses them.
    monkeypatch.setattr("torch.nn.attention.flex_attention._validate_device", lambda *_: None)
    timed = timing.Timing(1e-6, 0)
    monkeypatch.setattr(timing, "time_interleaved", lambda each, _: dict.fromkeys(each, timed))
    case = TINY_GRADIENTS[group]
    report = run(case)
    entries = report.cases[case.name]
    assert not {who: each["failed"] for who, each in entries.items() if "failed" in each}
    assert set(report.rates(case.name)) == {"raddle", "stages=auto", *case.floors}
    assert "not judged" not in floors.summary(report, [case])


def test_a_case_that_fails_leaves_the_next_to_run(run, monkeypatch):
    monkeypatch.setattr(layers.Rope, "reference", lambda *_: 1 / 0)
    rope, latent = TINY_CASES["models/rope/halves"], TINY_CASES["models/latent_decode/h16"]
    report = run(rope, latent, sweep="latent split_every=1,0,many")
    assert "ZeroDivisionError" in report.cases[rope.name]["reference"]["failed"]
    assert re.search(f"{rope.name} +no result", tables.summary(report))
    assert set(report.rates(latent.name)) == {"copy", "raddle", "split_every=1"}
