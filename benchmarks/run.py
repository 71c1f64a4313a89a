"""Rewrite the tables of docs/performance.md. Name some suites to run only those."""

import argparse

import arithmetic
import chart
import gradchecks
import kernels
import per_sample
import profiling
import ranks
import startup
import stress
import training

SUITES = {
    "steps": training.steps,
    "more": training.more_steps,
    "chart": chart.draw,
    "tiny": kernels.tiny_ops,
    "hundredth": startup.hundredth_step,
    "batch": stress.larger_batch,
    "width": stress.larger_width,
    "busy": stress.busy_core,
    "peak": arithmetic.share_of_peak,
    "unary": kernels.unary_ops,
    "bits": kernels.bits,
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
    parser.add_argument("suites", nargs="*", choices=[*SUITES, []], default=[])
    for name in parser.parse_args().suites or SUITES:
        SUITES[name]()
