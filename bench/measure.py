"""Checks and times the contenders of each case."""

import faulthandler
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial

import torch

import raddle
from bench import cases, problems, quantized, tables, timing
from bench.case import Case, FlooredCase
from bench.cases import UNITS
from bench.cliffs import cases as cliffs
from bench.cliffs import problems as cliff_problems
from bench.families import tables as family_tables
from bench.families.builds import build_variants
from bench.families.cases import Drawn
from bench.families.registry import DRAWN_PROBLEMS
from bench.gradients.registry import GRADIENT_PROBLEMS
from bench.inference.registry import INFERENCE_PROBLEMS
from bench.models import cases as models
from bench.models import decode, delta_rule, layers, prefill
from bench.options import Options
from bench.problems import Call, Contender, Inputs, Peers, Problem, Yardstick
from bench.report import Json, Report
from bench.variants import DEFAULT, variants
from raddle.ops import Recipe

_RADDLE_SECONDS = 30  # enough to build a few variants, so longer than this is a hang
_SET_UP, _SET_UP_SECONDS = "reference", 60
_BUILD, _BUILD_SECONDS = "build", 30  # for each case that is built ahead

_PROBLEMS: dict[type[Case], type[Problem]] = {
    cases.Gemm: problems.Gemm,
    cases.SkinnyGemm: problems.Gemm,
    cases.UnalignedGemm: problems.UnalignedGemm,
    cases.SwiGlu: problems.SwiGlu,
    cases.Attention: problems.Attention,
    cases.AttentionFp8: quantized.AttentionFp8,
    cases.GemmFp8: quantized.GemmFp8,
    cases.GemmMx: quantized.GemmMx,
    cases.Quantize: quantized.Quantize,
    cliffs.Gemm: cliff_problems.Gemm,
    cliffs.Attention: cliff_problems.Attention,
    models.Packed: prefill.Packed,
    models.LatentPrefill: prefill.LatentPrefill,
    models.RopeAttention: prefill.RopeAttention,
    models.Decode: decode.Decode,
    models.LatentDecode: decode.LatentDecode,
    models.LatentSparse: decode.LatentSparse,
    models.Rope: layers.Rope,
    models.Grouped: layers.Grouped,
    models.Logprobs: layers.Logprobs,
    models.DeltaRule: delta_rule.DeltaRule,
    **INFERENCE_PROBLEMS,
    **GRADIENT_PROBLEMS,
    **DRAWN_PROBLEMS,
}


def environment() -> Json:
    card = torch.cuda.get_device_properties()
    return {
        "card": card.name,
        "sms": card.multi_processor_count,
        "l2_bytes": card.L2_cache_size,
        "raddle": raddle.__version__,
        "torch": str(torch.__version__),
        "cuda": torch.version.cuda,
        "cudnn": torch.backends.cudnn.version(),
    }


class Bench:
    def __init__(self, options: Options, report: Report) -> None:
        self.options, self.report = options, report
        self.burst = timing.QUICK if options.quick else timing.BURST
        report.regimes = {"burst": asdict(self.burst), "solo": asdict(timing.SOLO)}

    def run(self) -> None:
        self._build_ahead()
        for case in self.options.cases:
            if case.name in self.report.finished:
                continue
            self._measure(case)
            self.report.finished.append(case.name)
            self.report.save(self.options.output)
            if isinstance(case, Drawn):
                print(family_tables.case_line(self.report, case), flush=True)
            else:
                print(tables.case_lines(self.report, case.name), flush=True)

    def _build_ahead(self) -> None:
        """A crash is recorded under the first such case. Each then builds its code in its turn."""
        ahead = [case for case in self.options.cases if isinstance(case, Drawn | FlooredCase)]
        left = [_PROBLEMS[type(c)](c) for c in ahead if c.name not in self.report.finished]
        if left:
            build = partial(build_variants, left, self.options.peers)
            self._attempt(ahead[0], _BUILD, _BUILD_SECONDS * len(left), build)

    def _measure(self, case: Case) -> None:
        problem = _PROBLEMS[type(case)](case)
        sets: list[Inputs] = []
        reference = None

        def set_up() -> None:
            nonlocal reference
            torch.manual_seed(0)
            sets.append(problem.inputs())
            more = problem.more_sets(sets[0], self.report.environment["l2_bytes"])
            sets.extend(problem.inputs() for _ in range(more))
            reference = problem.reference(*sets[0])

        if not self._attempt(case, _SET_UP, _SET_UP_SECONDS, set_up):
            self.report.fail(case.name, DEFAULT, "there is no reference to check it against")
            return

        samples = {}

        def admit(name: str, make: Callable[[], Contender]) -> None:
            entry, contender = self.report.entry(case.name, name), make()
            calls = [problem.bind(contender, inputs) for inputs in sets]
            if not isinstance(contender, Yardstick):
                entry["error"] = _check(problem, calls[0], sets[0], reference)
                entry.update(_memory_of(calls[0]))
            samples[name] = timing.make_sample(calls, self.burst)

        for name, make in self._contenders(case, problem).items():
            is_ours = "settings" in self.report.entry(case.name, name)
            limit = _RADDLE_SECONDS if is_ours else self.options.peer_seconds
            self._attempt(case, name, limit, partial(admit, name, make))

        if samples:
            self._time(case, samples, "burst", self.burst)
        if self.options.solo and self.options.solo.search(case.name):
            for name, sample in samples.items():
                self._time(case, {name: sample}, "solo", timing.SOLO)

    def _attempt(self, case: Case, name: str, seconds: float, step: Callable[[], None]) -> bool:
        """Whether the step went well. One that failed in an earlier process isn't tried again."""
        if "failed" not in self.report.entry(case.name, name):
            with self._watched(case, [name], seconds):
                try:
                    step()
                    torch.cuda.synchronize()
                    return True
                except Exception as error:
                    self.report.fail(case.name, name, f"{type(error).__name__}: {error}")
                    self.report.save(self.options.output)
                    torch.cuda.synchronize()  # raises again if the fault has ended the CUDA context
        return False

    def _contenders(self, case: Case, problem: Problem) -> Peers:
        found = {n: make for n, make in problem.peers().items() if self.options.peers.search(n)}

        def ours(name: str, recipe: Recipe) -> Contender:
            operator = problem.operator() if name == DEFAULT else None
            return operator or problem.contender(recipe.compile())

        for name, recipe in variants(case, self.options.sweeps).items():
            found[name] = partial(ours, name, recipe)
        return found

    def _time(
        self, case: Case, samples: dict[str, timing.Sample], label: str, regime: timing.Regime
    ) -> None:
        with self._watched(case, list(samples), _RADDLE_SECONDS + regime.seconds + len(samples)):
            timings = timing.time_interleaved(samples, regime)
        for name, each in timings.items():
            entry = self.report.entry(case.name, name)
            work = case.work if "settings" in entry else case.peer_work
            entry[label] = {
                "rate": round(work / each.seconds / UNITS[case.unit], 1),
                "unit": case.unit,
                "microseconds": round(each.seconds * 1e6, 2),
                "spread_percent": round(100 * each.spread, 2),
            }

    @contextmanager
    def _watched(self, case: Case, names: list[str], seconds: float) -> Iterator[None]:
        """Ends the process at a hang. The report says which contenders were running."""
        self.report.running = case.name, names
        self.report.save(self.options.output)
        faulthandler.dump_traceback_later(seconds, exit=True)
        try:
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()
        self.report.running = None
        self.report.save(self.options.output)


def _memory_of(call: Call) -> Json:
    """What it allocates at its peak, with its result and without."""
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    result_bytes = sum(int(each.nbytes) for each in problems.tensors_of(call()))
    peak = int(torch.cuda.max_memory_allocated() - before)
    return {"allocated_bytes": peak, "extra_bytes": max(peak - result_bytes, 0)}


def _check(problem: Problem, call: Call, inputs: Inputs, reference: torch.Tensor) -> float:
    # The second call reuses the first one's memory, so that must not hold a right answer.
    problem.spoil(call())
    problem.reset(*inputs)
    error = problem.error(call(), reference)
    if not error < problem.tolerance:
        raise ValueError(f"wrong result, with a relative error of {error:.3g}")
    return float(f"{error:.3g}")
