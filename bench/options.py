"""The command line."""

import argparse
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.case import Case
from bench.cases import CASES, COLD_COMPILES
from bench.families.catalog import FAMILIES, MOST_DRAWS, drawn_cases
from bench.variants import Sweep, ablations, read_sweeps


@dataclass(frozen=True)
class Options:
    output: Path
    cases: list[Case]
    cold_compiles: list[str]
    peers: re.Pattern[str]
    solo: re.Pattern[str] | None
    sweeps: list[Sweep]
    peer_seconds: float
    quick: bool
    compile_only: bool


def _regex(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"'{text}' is a bad regex: {error}") from None


def _seconds(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) <= 86400):
        raise argparse.ArgumentTypeError(f"'{text}' is not a count of seconds from 1 to 86400")
    return int(text)


def _draws(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) <= MOST_DRAWS):
        raise argparse.ArgumentTypeError(f"'{text}' is not a count from 1 to {MOST_DRAWS}")
    return int(text)


def parse(arguments: Sequence[str] | None = None) -> Options:
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description="Time Raddle's kernels beside the established ones.",
        epilog="Cases: "
        + " ".join([*COLD_COMPILES, *CASES, *(f"families/{each.name}" for each in FAMILIES)]),
    )
    add = parser.add_argument
    add("-o", "--output", type=Path, default=Path("bench.json"), help="the JSON report")
    add("--only", type=_regex, default="", metavar="REGEX", help="the cases to run")
    add("--seed", type=int, default=0, help="picks the shapes of '--only families' (default: 0)")
    add("--draws", type=_draws, metavar="COUNT", help="how many shapes to draw for each family")
    add(
        "--peers",
        type=_regex,
        default="",
        metavar="REGEX",
        help="which to run of cublas, cudnn, fa2, eager, compile, flex, dense, copy, torch, fla, "
        "humming, plain, padded, handwritten, forward, triton and tuned",
    )
    add(
        "--peer-seconds",
        type=_seconds,
        default=120,
        metavar="SECONDS",
        help="how long a peer may take to compile and warm up (default: 120)",
    )
    add("--quick", action="store_true", help="fewer and shorter bursts")
    add("--solo", type=_regex, metavar="REGEX", help="cases to also time alone, 2 s a contender")
    add(
        "--sweep",
        action="append",
        default=[],
        metavar="'REGEX NAME=VALUE[,VALUE]...'",
        help="on these cases, also time each combination of these parameters and knobs; "
        "the value 'auto' drops a setting",
    )
    add("--sweep-file", type=Path, metavar="FILE", help="sweeps, one a line")
    add(
        "--ablate",
        type=_regex,
        nargs="?",
        const="",
        metavar="REGEX",
        help="also time with each knob, or each that matches, turned off in turn",
    )
    add("--compile-only", action="store_true", help="only build the contenders; needs no GPU")
    given = parser.parse_args(arguments)
    known = CASES | {case.name: case for case in drawn_cases(given.only, given.seed, given.draws)}

    try:
        sweeps = [Sweep.parse(line) for line in given.sweep]
        if given.sweep_file:
            sweeps += read_sweeps(given.sweep_file.read_text(encoding="utf-8-sig"))
    except (ValueError, OSError) as error:
        parser.error(str(error))
    for sweep in sweeps:
        if not any(map(sweep.cases.search, known)):
            parser.error(f"the sweep's '{sweep.cases.pattern}' matches no case; --help lists them")
    if given.ablate:
        sweeps += ablations(given.ablate) or parser.error("--ablate matches no knob")

    cases = [case for name, case in known.items() if given.only.search(name)]
    cold = [name for name in COLD_COMPILES if given.only.search(name)]
    if not (cases or cold):
        parser.error(f"--only '{given.only.pattern}' matches no case; --help lists them")
    if not given.output.parent.is_dir():
        parser.error(f"there is no folder {given.output.parent} for the report")
    return Options(
        given.output,
        cases,
        cold,
        given.peers,
        given.solo,
        sweeps,
        given.peer_seconds,
        given.quick,
        given.compile_only,
    )
