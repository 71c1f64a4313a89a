"""Print the tables of docs/performance.md. Name some suites to run only those."""

import argparse

import kernels
import startup
import training

SUITES = {
    "steps": training.steps,
    "unary": kernels.unary_ops,
    "bits": kernels.bits,
    "import": startup.imports,
    "compiling": startup.compiling,
    "memory": startup.memory,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", choices=[*SUITES, []], default=[])
    for name in parser.parse_args().suites or SUITES:
        SUITES[name]()
