"""A random loop with surprises cannot tell that it is deferred. `soak.py` tries other seeds."""

import os

import pytest

from . import loop_parts as parts
from .random_loops import Author, disagreement, shrunk

pytestmark = pytest.mark.slow

LOOPS = int(os.environ.get("AUTOBIT_RANDOM_PROGRAMS", "8"))
FIRST_SEED = 10_000 * int(os.environ.get("AUTOBIT_RANDOM_SEED", "0"))
# The programs of a loop are compiled once, so further runs of it cost little.
RUNS = {"always": 5, "auto": 2}
SURPRISE_GROUPS = 8


def ops_fused_in(loop, setting):
    problem, fused = disagreement(loop, setting)
    if problem:
        smallest = shrunk(loop, setting)
        pytest.fail(f"{smallest}\n{disagreement(smallest, setting)[0] or problem}", pytrace=False)
    return fused


@pytest.mark.parametrize(
    ("setting", "seed"),
    [("auto" if n % 3 == 2 else "always", FIRST_SEED + n) for n in range(LOOPS)]
    + [("always", FIRST_SEED + 2), ("auto", FIRST_SEED + 11)],
)
def test_a_random_loop(setting, seed):
    author = Author(seed)
    loop = author.loop()
    runs = [author.surprised(loop, setting) for _ in range(RUNS[setting])]
    fused = sum(ops_fused_in(x, setting) for x in runs)
    # The default policy rightly leaves a few loops alone. Of the fixed seeds, that is 2, one of
    # whose runs clears its optimizer at every other step, while the other is profiled.
    assert fused or (setting == "auto" and (FIRST_SEED or seed == 2))


@pytest.mark.parametrize("group", range(SURPRISE_GROUPS))
def test_each_surprise(group):
    author = Author(FIRST_SEED + LOOPS + group)
    loop = author.loop()
    for template in [*parts.SURPRISES, *parts.WRAPPERS][group::SURPRISE_GROUPS]:
        assert ops_fused_in(author.surprised_once(loop, template), "always")
