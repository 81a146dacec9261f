"""The GPU timer.

Under sustained load these cards lower their clock within 0.1 s. So contenders are compared in
*bursts*, short samples in shuffled turns with rests between. *Solo* is the rate that one holds
alone. Compare only within one regime of one run.
"""

import random
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import torch

_SPIN_HZ = 2e9  # roughly the boost clock; it only sizes the rests

Events = tuple[torch.cuda.Event, torch.cuda.Event]


@dataclass(frozen=True)
class Regime:
    seconds: float
    """The total length, unless `least_rounds` take longer."""
    least_rounds: int
    discard: float
    """The leading share of the samples that is left out."""
    rest_seconds: float
    sample_seconds: float = 0.004


BURST = Regime(seconds=0.8, least_rounds=10, discard=0.25, rest_seconds=0.02)
QUICK = Regime(seconds=0, least_rounds=6, discard=0.2, rest_seconds=0.01, sample_seconds=0.002)
SOLO = Regime(seconds=2.0, least_rounds=10, discard=0.5, rest_seconds=0)


@dataclass(frozen=True)
class Sample:
    """Back-to-back calls that cycle through the input sets, in a CUDA graph."""

    run: Callable[[], object]
    calls: int
    seconds: float
    """An estimate."""
    alive: object
    """Owns the memory that the graph points into."""


@dataclass(frozen=True)
class Timing:
    seconds: float
    """The median for one call."""
    spread: float
    """The interquartile range over the median."""


def _enqueue_timed(run: Callable[[], object], rest_seconds: float) -> Events:
    """The rest is spent on the GPU, so it also hides the host's launch latency."""
    start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    if rest_seconds:
        torch.cuda._sleep(int(rest_seconds * _SPIN_HZ))
    start.record()
    run()
    stop.record()
    return start, stop


def _elapsed(events: Events) -> float:
    start, stop = events
    stop.synchronize()
    return float(start.elapsed_time(stop)) / 1e3


def leave_default_stream() -> None:
    """Autograd runs a backward pass on the stream of its forward pass. So a graph can hold the
    one alone only if both have the stream that is captured, which can't be the default."""
    torch.cuda.set_stream(torch.cuda.Stream())


def make_sample(calls: Sequence[Callable[[], object]], regime: Regime) -> Sample:
    results: list[object] = [None] * len(calls)  # held, so that the outputs rotate too

    def cycle(times: int) -> None:
        for _ in range(times):
            for index, call in enumerate(calls):
                results[index] = None
                results[index] = call()

    cycle(1)
    cycle_seconds = _elapsed(_enqueue_timed(partial(cycle, 1), rest_seconds=0.005))
    times = max(1, round(regime.sample_seconds / cycle_seconds))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        cycle(times)
    graph.replay()
    torch.cuda.synchronize()
    return Sample(graph.replay, times * len(calls), times * cycle_seconds, (calls, results))


def time_interleaved(samples: Mapping[str, Sample], regime: Regime) -> dict[str, Timing]:
    round_seconds = sum(sample.seconds + regime.rest_seconds for sample in samples.values())
    rounds = max(regime.least_rounds, round(regime.seconds / round_seconds))
    shuffler = random.Random(0)
    events: dict[str, list[Events]] = {name: [] for name in samples}
    for _ in range(rounds):
        for name in shuffler.sample(list(samples), len(samples)):
            events[name].append(_enqueue_timed(samples[name].run, regime.rest_seconds))

    timings = {}
    for name, pairs in events.items():
        times = [_elapsed(pair) / samples[name].calls for pair in pairs]
        low, median, high = statistics.quantiles(times[int(rounds * regime.discard) :], n=4)
        timings[name] = Timing(median, (high - low) / median)
    return timings
