"""Runs the benchmarks in a child process, and starts another after a kernel faults or hangs."""

import multiprocessing
import os
import sys
import tempfile
from collections import Counter

from bench import floors, options, tables
from bench.families import tables as family_tables
from bench.report import Report
from bench.variants import DEFAULT
from bench.worker import work

_RESTARTS = 3  # for each case; then the rest of that case is left out


def _supervise(chosen: options.Options) -> bool:
    """Whether the work came to its end."""
    crashes: Counter[str] = Counter()
    while True:
        worker = multiprocessing.get_context("spawn").Process(target=work, args=(chosen,))
        worker.start()
        worker.join()
        report = Report.load(chosen.output)
        if worker.exitcode == 0 or report.running is None:
            break
        case, suspects = report.running
        for name in suspects:
            others = ", or one timed beside it," if len(suspects) > 1 else ""
            report.fail(case, name, f"it{others} hung or crashed (exit code {worker.exitcode})")
        crashes[case] += 1
        if crashes[case] > _RESTARTS:
            report.fail(case, DEFAULT, f"its case was given up after {crashes[case]} crashes")
            report.finished.append(case)
        report.running = None
        report.save(chosen.output)
    if worker.exitcode != 0:
        print(f"bench: stopped early, with exit code {worker.exitcode}", file=sys.stderr)
    return worker.exitcode == 0


def main() -> int:
    chosen = options.parse()
    Report().save(chosen.output)
    # An empty cache makes compiles cold, and holds no tuning records.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        os.environ["RADDLE_CACHE_DIR"] = cache
        complete = _supervise(chosen)
    report = Report.load(chosen.output)
    if chosen.compile_only:
        print(tables.builds(report))
    else:
        summaries = (
            tables.summary(report),
            floors.summary(report, chosen.cases),
            family_tables.summary(report, chosen.cases),
        )
        print("", *filter(None, summaries), sep="\n")
    failed = any("failed" in entries.get(DEFAULT, {}) for entries in report.cases.values())
    return 0 if complete and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
