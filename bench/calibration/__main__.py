"""Writes a line for each timing, in the form that bench/fit_model.cpp reads."""

import argparse
import faulthandler
import itertools
import math
import os
import re
import time
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

import torch

import raddle
from bench.calibration.workloads import PLAIN, WORKLOADS, Settings, Workload

_ROTATED_BYTES, _MOST_SETS = 128 << 20, 32
_FLOATS = {"bf16": torch.bfloat16, "f32": torch.float32, "e4m3": torch.float8_e4m3fn}
_CODES_IN_BYTE = {"u4": 2, "e2m1": 2, "i8": 1}
_TOLERANCE = 0.03
_SLOWEST, _START = (
    1.7,
    20,
)  # a setting is timed within this factor of the best, and microseconds more
_REST = 6  # times as long as a timing, or else the card throttles and large ones vary by a fifth
_LEAST_TIMED = 150  # microseconds, beside which the graph's own start is little
_PATIENCE = 30  # seconds for one shape, after which a kernel is taken to hang


def _flags(letter: str, settings: Settings) -> list[str]:
    return [f"-{letter}{name}={str(value).lower()}" for name, value in settings.items()]


def _build(workload: Workload, settings: tuple[Settings, Settings]) -> raddle.Kernel | None:
    """Nothing for what the compiler would never choose."""
    parameters: dict[str, Any] = {**workload.fixed, **settings[0]}
    try:
        kernel = raddle.compile(workload.path, workload.kernel, schedule=settings[1], **parameters)
    except raddle.CompileError:
        return None
    # The model sees the schedule as it was before ptxas made the compiler give up its overlap.
    lost_overlap = any("with it, ptxas" in remark for remark in kernel.remarks)
    is_flawed = lost_overlap or kernel.report.spilled_bytes or kernel.report.assembler_notes
    return None if is_flawed else kernel


def _kernels(workload: Workload, pool: Executor, sms: int) -> dict[str, raddle.Kernel]:
    """By their flags."""
    built: dict[str, raddle.Kernel] = {}

    def add(batch: list[tuple[Settings, Settings]]) -> list[raddle.Kernel | None]:
        batch = [(tiles, workload.in_its_block(knobs)) for tiles, knobs in batch]
        kernels = list(pool.map(partial(_build, workload), batch))
        for (tiles, knobs), kernel in zip(batch, kernels, strict=True):
            if kernel:
                built[" ".join(_flags("D", workload.fixed | tiles) + _flags("S", knobs))] = kernel
        return kernels

    fit = add([(dict(tiles), PLAIN) for tiles in workload.grid])
    waiting = workload.settings(list(itertools.compress(workload.grid, fit)), sms)
    while len(built) < workload.most_settings and (batch := list(itertools.islice(waiting, 30))):
        add(batch)
    return built


def _arguments(kernel: raddle.Kernel, sizes: Settings) -> list[Any]:
    def extent(text: str) -> Any:
        return sizes.get(text, 1)  # All that aren't names are 1.

    values: list[Any] = []
    for each in kernel.arguments:
        if each.shape is None:
            values.append(0.088 if each.type in _FLOATS else -1)  # a scale, or an ignored target
            continue
        shape = [extent(text) for text in each.shape]
        if each.type in _CODES_IN_BYTE:
            shape[-1] //= _CODES_IN_BYTE[each.type]
            codes = torch.randint(0, 256, shape, device="cuda", dtype=torch.uint8)
            values.append(codes.view(torch.int8) if each.type == "i8" else codes)
        elif each.type == "i32":  # lengths, which kernels clamp
            values.append(torch.full(shape, 1 << 30, device="cuda", dtype=torch.int32))
        elif each.type == "i64":  # targets
            values.append(torch.randint(0, 1024, shape, device="cuda"))
        else:
            normal = torch.randn(shape, device="cuda", dtype=torch.bfloat16)
            values.append(normal.to(_FLOATS[each.type]))
    return values


def _microseconds(kernel: raddle.Kernel, sets: Sequence[list[Any]], roughly: float) -> float:
    graph, calls = torch.cuda.CUDAGraph(), max(len(sets), 2, math.ceil(_LEAST_TIMED / roughly))
    graph.capture_begin()
    for arguments in itertools.islice(itertools.cycle(sets), calls):
        kernel(*arguments)
    graph.capture_end()
    start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    graph.replay()
    torch.cuda._sleep(200_000)  # hides the launch of the next
    start.record()
    graph.replay()
    stop.record()
    stop.synchronize()
    milliseconds = float(start.elapsed_time(stop))
    time.sleep(_REST * max(milliseconds * 1e3 - 2 * _LEAST_TIMED, 0) * 1e-6)
    return milliseconds * 1e3 / calls


def _timings(
    kernels: dict[str, raddle.Kernel], sizes: Settings, pool: Executor
) -> Iterator[tuple[str, float]]:
    first = next(iter(kernels.values()))
    sets = [_arguments(first, sizes)]
    bytes_ = sum(each.nbytes for each in sets[0] if isinstance(each, torch.Tensor))
    sets += [_arguments(first, sizes) for _ in range(min(_ROTATED_BYTES // bytes_, _MOST_SETS - 1))]
    result = sets[0][next(at for at, each in enumerate(first.arguments) if each.access != "in")]
    # Odd sizes may make another layout class, for which each kernel is built anew.
    list(pool.map(lambda kernel: kernel.prepare(*sets[0]), kernels.values()))
    first(*sets[0])
    expected, least = result.float().clone(), math.inf
    start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    for flags, kernel in kernels.items():
        result.zero_()
        torch.cuda._sleep(200_000)  # hides the host's share of the call
        start.record()
        kernel(*sets[0])
        stop.record()
        if not (error := float((result.float() - expected).norm() / expected.norm())) < _TOLERANCE:
            print(f"{flags} at {sizes}: the results differ by {error:.3g}", flush=True)
        elif start.elapsed_time(stop) * 1e3 < _SLOWEST * least + _START:
            microseconds = _microseconds(kernel, sets, min(least, 100))
            least = min(least, microseconds)
            yield flags, microseconds


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.calibration", description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--only", default="", metavar="REGEX", help="the workloads to time")
    parser.add_argument("--seed", type=int, default=0, help="picks the sizes")
    options = parser.parse_args()
    warnings.simplefilter("ignore", raddle.PerformanceWarning)
    card = torch.cuda.get_device_properties()
    workloads = [each for each in WORKLOADS if re.search(options.only, each.name)]
    with (
        ThreadPoolExecutor(max(len(os.sched_getaffinity(0)) - 1, 1)) as pool,
        ThreadPoolExecutor(1) as ahead,
        options.output.open("w", encoding="utf-8") as output,
        torch.cuda.stream(torch.cuda.Stream()),
    ):
        print(card.name, file=output)
        builds = ahead.map(lambda each: _kernels(each, pool, card.multi_processor_count), workloads)
        for workload, kernels in zip(workloads, builds, strict=True):
            rng = Random(f"{workload.name} {options.seed}")
            path = os.path.relpath(workload.path.resolve())
            for index in range(workload.shapes):
                faulthandler.dump_traceback_later(_PATIENCE, exit=True)
                sizes = workload.draw(rng)
                role = "kernel" if workload.is_held_out else "shape" if index % 3 == 2 else "fit"
                listed = " ".join(f"{name}={size}" for name, size in sizes.items())
                for flags, microseconds in _timings(kernels, {**workload.fixed, **sizes}, pool):
                    fields = role, workload.name, path, flags, listed, f"{microseconds:.2f}"
                    print(*fields, sep="\t", file=output, flush=True)
                torch.cuda.empty_cache()
            faulthandler.cancel_dump_traceback_later()
            print(f"{workload.name}: {len(kernels)} settings", flush=True)


if __name__ == "__main__":
    main()
