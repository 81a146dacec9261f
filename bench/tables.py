"""Prints results compactly. Every ratio is between contenders of one case in one run."""

from collections import defaultdict
from statistics import geometric_mean

from bench.case import Bar, Case, FlooredCase
from bench.cases import CASES
from bench.models.cases import ModelCase
from bench.report import Json, Report
from bench.variants import DEFAULT


def _warnings(entry: Json) -> str:
    spill = [f"spills {entry['spilled_bytes']} B"] if entry.get("spilled_bytes") else []
    notes = spill + entry.get("notes", [])
    return f" [{', '.join(notes)}]" if notes else ""


def _is_variant(entry: Json, name: str) -> bool:
    return "settings" in entry and name != DEFAULT


def _peer_rate(case: Case, rates: dict[str, float]) -> float | None:
    """That of the baseline, or of its faster form: `cudnn_rows` is a form of `cudnn`."""
    forms = [rate for name, rate in rates.items() if f"{name}_".startswith(f"{case.baseline}_")]
    return max(forms, default=None)


def _verdict(ratio: float, bar: Bar) -> str:
    stated = f"bar {bar.least:.2f}" + (f" (goal {bar.goal:.2f})" if bar.goal else "")
    return f"{stated}: {'met' if ratio >= bar.least else 'MISSED'}"


def _against_bar(report: Report, case: Case) -> str:
    """Whether the default reaches the case's bar. Nothing, if there is no bar or no ratio."""
    rates = report.rates(case.name)
    peer = _peer_rate(case, rates)
    if not (case.bar and peer and DEFAULT in rates):
        return ""
    text = f"  {_verdict(rates[DEFAULT] / peer, case.bar)}"
    entries = report.cases[case.name]
    if case.bar.memory and (theirs := entries[case.baseline].get("allocated_bytes")):
        share = entries[DEFAULT]["allocated_bytes"] / theirs
        verdict = "met" if share < case.bar.memory else "MISSED"
        text += f"; memory {share:.3f}x, bar {case.bar.memory:.2f}: {verdict}"
    return text


def builds(report: Report) -> str:
    return "\n".join(
        f"{case} {name}: {entry['registers']} registers, {entry['shared_bytes']} B shared"
        + _warnings(entry)
        for case, contenders in report.cases.items()
        for name, entry in contenders.items()
        if "registers" in entry
    )


def case_lines(report: Report, name: str) -> str:
    """The peers and the default on one line, then the variants from the fastest down."""
    case, entries = CASES[name], report.cases.get(name, {})
    burst, solo = report.rates(name), report.rates(name, "solo")
    peer = _peer_rate(case, burst)

    def cell(contender: str) -> str:
        text = f"{contender} {burst[contender]:.0f}"
        if contender in solo:
            text += f" (solo {solo[contender]:.0f})"
        if peer and "settings" in entries[contender]:
            text += f" {burst[contender] / peer:.3f}x"
        return text + _warnings(entries[contender])

    variants = [each for each in burst if _is_variant(entries[each], each)]
    lines = [f"{name} [{case.unit}]  " + "  ".join(cell(c) for c in burst if c not in variants)]
    lines[0] += _against_bar(report, case)
    lines += [f"  {cell(each)}" for each in sorted(variants, key=lambda each: -burst[each])]
    return "\n".join(lines)


def _means(label: str, ratios: list[float]) -> str:
    return (
        f"{label}: geometric mean {geometric_mean(ratios):.3f}, "
        f"least {min(ratios):.3f}, of {len(ratios)}"
    )


def summary(report: Report) -> str:
    width = 1 + max(map(len, ["case", *report.cases]))
    lines = [f"{'case':{width}}{'raddle':>7}{'peer':>7}{'ratio':>7}{'FA2':>7}  best variant"]
    against_peers: dict[str, list[float]] = defaultdict(list)
    against_default: dict[str, list[float]] = defaultdict(list)
    for name, case in CASES.items():
        if isinstance(case, FlooredCase):
            continue
        rates = report.rates(name)
        if DEFAULT not in rates:
            lines += [f"{name:{width}} no result"] if name in report.cases else []
            continue
        ours, peer = rates[DEFAULT], _peer_rate(case, rates)
        ratios = {
            case.baseline: peer and ours / peer,
            "fa2": "fa2" in rates and ours / rates["fa2"],
        }
        line = f"{name:{width}}{ours:7.0f}" + (f"{peer:7.0f}" if peer else " " * 7)
        for rival, ratio in ratios.items():
            line += f"{ratio:7.3f}" if ratio else " " * 7
            if ratio and not isinstance(case, ModelCase):
                against_peers[f"{case.group} / {rival}"].append(ratio)
        if verdict := _against_bar(report, case):
            line = line.rstrip() + verdict
        variants = [each for each in rates if _is_variant(report.cases[name][each], each)]
        for each in variants:
            against_default[f"{case.group} {each} / default"].append(rates[each] / ours)
        if variants:
            best = max(variants, key=rates.__getitem__)
            line += f"  {best} {rates[best] / ours - 1:+.1%}"
        lines.append(line.rstrip())
    if len(lines) == 1:
        lines.clear()  # a heading without rows

    lines += [_means(*each) for each in against_peers.items()]
    lines += [_means(*each) for each in against_default.items() if len(each[1]) > 1]
    lines += [f"{name}: {seconds:.3f} s" for name, seconds in report.cold_compile_seconds.items()]
    return "\n".join(lines)
