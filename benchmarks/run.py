"""Rewrite the tables of docs/performance.md. Name some suites to run only those."""

import argparse
import os

import arithmetic
import chart
import gradchecks
import kernels
import libraries
import per_sample
import profiling
import ranks
import recurrences
import startup
import stress
import sweep
import training
import unmodified

# The suite `loops` is all of these.
LOOPS = {
    "steady": unmodified.steady,
    "more-steady": unmodified.more_steady,
    "varying": unmodified.varying,
    "more-varying": unmodified.more_varying_loops,
    "search": unmodified.search,
    "short": unmodified.short_scripts,
    "loop-memory": unmodified.memory,
}
SUITES = {
    **LOOPS,
    "chart": chart.draw,
    "larger": unmodified.larger,
    "recurrent": recurrences.first_calls,
    "subnormal": recurrences.subnormals,
    "libraries": libraries.libraries,
    "steps": training.steps,
    "more": training.more_steps,
    "replay": training.replay_cost,
    "tiny": kernels.tiny_ops,
    "hundredth": startup.hundredth_step,
    "batch": stress.larger_batch,
    "width": stress.larger_width,
    "busy": stress.busy_core,
    "peak": arithmetic.share_of_peak,
    "unary": kernels.unary_ops,
    "bits": kernels.bits,
    "sweep": sweep.sweep,
    "import": startup.imports,
    "compiling": startup.compiling,
    "memory": startup.memory,
    "gradcheck": gradchecks.gradchecks,
    "vmap": per_sample.per_sample,
    "profiler": profiling.profiler_cost,
    "ranks": ranks.ranks,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", choices=["loops", *SUITES, []], default=[])
    names, jobs = parser.parse_args().suites or SUITES, [*unmodified.LOOPS, *training.BUILDERS]
    jobs += libraries.LIBRARIES
    if unknown := set(os.environ.get("JOBS", jobs[0]).split(",")) - set(jobs):
        parser.error(f"JOBS names {sorted(unknown)}; choose from {jobs}")
    for name in names:
        for suite in LOOPS.values() if name == "loops" else [SUITES[name]]:
            suite()
