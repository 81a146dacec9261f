"""Prints the drawn cases by their times, since the rates of small ones round to nothing."""

from collections.abc import Sequence
from statistics import geometric_mean

from bench.case import Case
from bench.families.cases import Drawn
from bench.families.catalog import FAMILIES, Family, Floor
from bench.report import Report
from bench.variants import DEFAULT


def _times(report: Report, case: Drawn, regime: str = "burst") -> dict[str, float]:
    entries = report.cases.get(case.name, {})
    return {name: each[regime]["microseconds"] for name, each in entries.items() if regime in each}


def _ratio(times: dict[str, float], floor: Floor, ours: str = DEFAULT) -> float | None:
    """The fastest peer's time over ours. `triton_64x64_w4_s3` is a form of `triton`."""
    theirs = [time for name, time in times.items() if name.partition("_")[0] in floor.peers]
    return min(theirs) / times[ours] if theirs and ours in times else None


def case_line(report: Report, case: Drawn) -> str:
    floor = next(family.floors[0] for family in FAMILIES if family.name == case.family)
    burst, solo = _times(report, case), _times(report, case, "solo")

    def cell(name: str) -> str:
        text = f"{name} {burst[name]:.1f}" + (f" (solo {solo[name]:.1f})" if name in solo else "")
        ratio = "settings" in report.cases[case.name][name] and _ratio(burst, floor, name)
        return f"{text} {ratio:.3f}x" if ratio else text

    return "  ".join([f"{case.name} [µs]", *map(cell, burst)])


def _beside(ratio: float, least: float | None) -> str:
    verdict = f" (floor {least:.2f}: {'met' if ratio >= least else 'MISSED'})" if least else ""
    return f"{ratio:.3f}{verdict}"


def _family_lines(report: Report, family: Family, floor: Floor, cases: list[Drawn]) -> list[str]:
    found = {case: _ratio(_times(report, case), floor) for case in cases}
    ratios = {case: ratio for case, ratio in found.items() if ratio}
    lines = [f"{family.name} / {' or '.join(floor.peers)}, {len(ratios)} of {len(cases)} cases"]
    if ratios:
        worst = min(ratios, key=ratios.__getitem__)
        lines += [
            f"  geometric mean {_beside(geometric_mean(ratios.values()), floor.mean)}",
            f"  worst          {_beside(ratios[worst], floor.worst)} at {'/'.join(worst.labels)}",
        ]
    return lines + [f"  NO RATIO at {'/'.join(c.labels)}" for c in cases if c not in ratios]


def summary(report: Report, cases: Sequence[Case]) -> str:
    """Each family that has some of these cases, beside its floors."""
    lines = []
    for family in FAMILIES:
        own = [case for case in cases if isinstance(case, Drawn) and case.family == family.name]
        for floor in family.floors if own else ():
            lines += _family_lines(report, family, floor, own)
    return "\n".join(lines)
