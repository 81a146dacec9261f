"""The process that does the work. It resumes from whatever the report already holds."""

import sys
from concurrent.futures import ThreadPoolExecutor

from bench import builds
from bench.options import Options
from bench.report import Report


def work(options: Options) -> None:
    report = Report.load(options.output)
    builds.time_cold_compiles(options, report)
    if options.compile_only or not options.cases:
        builds.build_all(options, report)
        report.save(options.output)
        return

    # Importing torch takes seconds, in which the other cores can compile.
    with ThreadPoolExecutor(1) as pool:
        building = pool.submit(builds.build_all, options, report)
        try:
            import torch
        except ImportError:
            sys.exit("bench: timing needs torch; --compile-only does not")
        if not torch.cuda.is_available():
            sys.exit("bench: timing needs a GPU; --compile-only does not")
        from bench import measure, timing

        environment = measure.environment()
        building.result()
    if not report.environment:
        print(", ".join(f"{key} {value}" for key, value in environment.items()), flush=True)
    report.environment = environment
    timing.leave_default_stream()
    measure.Bench(options, report).run()
