"""Prints each case's time beside its peers' and their floors."""

from collections.abc import Iterable

from bench.case import Case
from bench.inference.cases import InferenceCase
from bench.report import Report
from bench.variants import DEFAULT


def _microseconds(report: Report, case: Case, contender: str) -> float | None:
    burst = report.cases.get(case.name, {}).get(contender, {}).get("burst")
    return burst["microseconds"] if burst else None


def summary(report: Report, chosen: Iterable[Case]) -> str:
    """A row for each peer. A ratio is its time over Raddle's."""
    cases = [case for case in chosen if isinstance(case, InferenceCase)]
    if not cases:
        return ""
    width = 1 + max(len(case.name) for case in cases)
    lines = [f"{'case':{width}}{'raddle µs':>10}  {'peer':8}{'µs':>10}{'ratio':>8}{'floor':>7}"]
    verdicts = []
    for case in cases:
        ours = _microseconds(report, case, DEFAULT)
        start = f"{case.name:{width}}" + (f"{ours:10.1f}" if ours else f"{'no result':>10}")
        for peer, floor in case.floors.items():
            theirs = _microseconds(report, case, peer)
            ratio = theirs / ours if ours and theirs else None
            line = f"{start}  {peer:8}" + (f"{theirs:10.1f}" if theirs else f"{'no result':>10}")
            line += f"{ratio:8.3f}" if ratio else " " * 8
            if floor:
                verdicts.append(
                    "not judged" if not ratio else "met" if ratio >= floor else "MISSED"
                )
                line += f"{floor:7.2f}  {verdicts[-1]}"
            lines.append(line.rstrip())
            start = " " * len(start)
    counts = (f"{verdicts.count(each)} {each}" for each in dict.fromkeys(verdicts))
    return "\n".join(lines + [f"floors: {', '.join(counts)}"] * bool(verdicts))
