"""Run the random-program tests with fresh seeds for a long time, eager, compiled and deferred.

    python tests/faults/soak.py --minutes 30
    python tests/faults/soak.py --minutes 0 --seed 12345    # that round alone, again

Each round is a process of its own, so that a crash in native code is one more failure.
A random loop may be chaotic: if its difference grows steadily from the last bit, nothing is wrong.
"""

import argparse
import os
import re
import secrets
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

TESTS = Path(__file__).parents[1]
# Each suite's file, and the examples that it takes about half a minute to check.
SUITES = {
    "eager": ("test_random_programs.py", 600),
    "compiled": ("programs/lowering/test_random_programs.py", 60),
    "loops": ("stream/test_random_loops.py", 25),
}
WITH_A_FRESH_PROFILE = """
import sys, hypothesis, pytest
hypothesis.settings.register_profile(
    "fresh", derandomize=False, deadline=None, database=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
sys.exit(pytest.main(["--hypothesis-profile=fresh", *sys.argv[1:]]))
"""


def run_round(file, examples, seed):
    options = ["-q", "-Wignore::pytest.PytestAssertRewriteWarning", "--hypothesis-show-statistics"]
    command = [sys.executable, "-c", WITH_A_FRESH_PROFILE, TESTS / file, *options]
    return subprocess.run(
        [*command, f"--hypothesis-seed={seed}"],
        env=os.environ
        | {"AUTOBIT_RANDOM_PROGRAMS": str(examples), "AUTOBIT_RANDOM_SEED": str(seed)},
        cwd=TESTS.parent,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--seed", type=int, default=secrets.randbits(31), help="of the first round")
    options = parser.parse_args()
    deadline, seed = time.monotonic() + 60 * options.minutes, options.seed
    passed, failed_rounds = Counter(), 0
    while seed == options.seed or time.monotonic() < deadline:
        for name, (file, examples) in SUITES.items():
            outcome = run_round(file, examples, seed)
            examples_counted = re.findall(r"(\d+) passing", outcome.stdout)  # by Hypothesis
            counts = examples_counted or re.findall(r"(\d+) passed", outcome.stdout)
            passed[name] += sum(map(int, counts))
            if outcome.returncode:
                failed_rounds += 1
                print(outcome.stdout, f"FAILED: {name}, seed {seed}", sep="\n")
        print(f"seed {seed}: passed so far {dict(passed)}, failed {failed_rounds}", flush=True)
        seed += 1
    return bool(failed_rounds)


if __name__ == "__main__":
    sys.exit(main())
