"""Compiles Raddle's contenders before the GPU waits for them."""

import os
import re
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import raddle
from bench.cases import COLD_COMPILES
from bench.options import Options
from bench.report import Json, Report
from bench.variants import variants
from raddle.ops import Recipe


def time_cold_compiles(options: Options, report: Report) -> None:
    """From source to cubin, the median of three; nothing compiled is reused.

    They come first, while the cores are idle.
    """
    for name in options.cold_compiles:
        if name in report.finished:
            continue
        recipe = COLD_COMPILES[name].recipe()
        settings: Json = {"schedule": recipe.schedule, **recipe.parameters}
        try:
            seconds = []
            for _ in range(3):
                began = time.perf_counter()
                raddle.compile(recipe.path, recipe.kernel, ignore_cache=True, **settings).emit(
                    "cubin"
                )
                seconds.append(time.perf_counter() - began)
            report.cold_compile_seconds[name] = round(statistics.median(seconds), 3)
            print(f"{name}: {report.cold_compile_seconds[name]:.3f} s", flush=True)
        except (raddle.Error, OSError) as error:
            report.fail(name, "raddle", str(error))
        report.finished.append(name)


def _build(recipe: Recipe) -> Json:
    built = recipe.compile().report
    return {
        "settings": {**recipe.parameters, **recipe.schedule},
        "registers": built.registers,
        "shared_bytes": built.shared_bytes,
        "spilled_bytes": built.spilled_bytes,
        "notes": sorted(set(re.findall(r"C75\d\d", "\n".join(built.assembler_notes)))),
    }


def build_all(options: Options, report: Report) -> None:
    """Uses every core, builds each recipe once, and records those that fail."""
    wanted = [
        (case.name, name, recipe)
        for case in options.cases
        if case.name not in report.finished
        for name, recipe in variants(case, options.sweeps).items()
        if "failed" not in report.entry(case.name, name)
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        recipes = dict.fromkeys(recipe for _, _, recipe in wanted)
        builds = {recipe: pool.submit(_build, recipe) for recipe in recipes}
    for case, name, recipe in wanted:
        try:
            report.entry(case, name).update(builds[recipe].result())
        except (raddle.Error, OSError) as error:
            report.fail(case, name, str(error))
