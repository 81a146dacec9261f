"""Prints each case's time beside its peers' and their floors."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from statistics import geometric_mean
from typing import NamedTuple

from bench.case import Case, FlooredCase
from bench.report import Report
from bench.variants import DEFAULT


class _Row(NamedTuple):
    label: str
    peer: str
    ratio: float | None
    floor: float | None
    ours: str = ""
    theirs: str = ""

    @property
    def verdict(self) -> str:
        if not self.floor:
            return ""
        return "not judged" if not self.ratio else "met" if self.ratio >= self.floor else "MISSED"


def _compared(
    label: str, peer: str, ours: float | None, theirs: float | None, floor: float | None
) -> _Row:
    shown = (f"{each:.1f}" if each else "no result" for each in (ours, theirs))
    return _Row(label, peer, theirs / ours if ours and theirs else None, floor, *shown)


def _time_row(report: Report, case: FlooredCase, peer: str) -> _Row:
    entries = report.cases.get(case.name, {})
    ours, theirs = (
        entries.get(who, {}).get("burst", {}).get("microseconds") for who in (DEFAULT, peer)
    )
    return _compared(case.name, peer, ours, theirs, case.floors[peer])


def _memory_row(report: Report, case: FlooredCase) -> _Row:
    entries = report.cases.get(case.name, {})
    sizes = (entries.get(who, {}).get("extra_bytes") for who in (DEFAULT, case.baseline))
    ours, theirs = (None if size is None else max(size, 1) / 2**20 for size in sizes)
    return _compared("  its extra memory, in MiB", case.baseline, ours, theirs, case.memory_floor)


def _rows(report: Report, cases: list[FlooredCase]) -> Iterator[_Row]:
    means: dict[tuple[str, str, float], list[float | None]] = defaultdict(list)
    for case in cases:
        for index, peer in enumerate(case.floors):
            row = _time_row(report, case, peer)
            yield row._replace(label="", ours="") if index else row
            if floor := case.mean_floors.get(peer):
                means[case.group, peer, floor].append(row.ratio)
        if case.memory_floor:
            yield _memory_row(report, case)
    for (group, peer, floor), ratios in means.items():
        mean = geometric_mean(filter(None, ratios)) if all(ratios) else None
        yield _Row(f"{group}: geometric mean of {len(ratios)}", peer, mean, floor)


def summary(report: Report, chosen: Iterable[Case]) -> str:
    """A row for each peer. A ratio is its time, or its memory, over Raddle's."""
    rows = list(_rows(report, [case for case in chosen if isinstance(case, FlooredCase)]))
    if not rows:
        return ""
    width = 1 + max(len(row.label) for row in rows)
    lines = [f"{'case':{width}}{'raddle µs':>10}  {'peer':12}{'µs':>10}{'ratio':>8}{'floor':>7}"]
    for row in rows:
        line = f"{row.label:{width}}{row.ours:>10}  {row.peer:12}{row.theirs:>10}"
        line += f"{row.ratio:8.3f}" if row.ratio else " " * 8
        lines.append(f"{line}{row.floor:7.3f}  {row.verdict}" if row.floor else line.rstrip())
    verdicts = Counter(row.verdict for row in rows if row.floor)
    counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items())
    return "\n".join(lines + [f"floors: {counts}"] * bool(verdicts))
