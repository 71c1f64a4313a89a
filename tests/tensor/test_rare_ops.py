"""Families that load on first need, which only a fresh process can show."""

import subprocess
import sys

FIRST_USE = """
import math, sys
import autobit
from autobit.tensor import rare_ops

assert not {f"autobit.{family}" for family in rare_ops.FAMILY_OF.values()} & set(sys.modules)
x = autobit.tensor([[1.0, 4.0, 9.0]])
assert autobit.vmap(lambda row: row.diff())(x).tolist() == [[3.0, 5.0]]
with autobit.device("meta"):
    assert autobit.hann_window(4).is_meta
assert autobit.hann_window(4).is_cpu

step = autobit.compile(lambda x: x.lgamma()[0, 1] + autobit.median(x), fullgraph=True)
for _ in range(3):
    assert math.isclose(step(x).item(), math.log(6) + 4, rel_tol=1e-6)
"""


def test_none_loads_at_the_start_and_the_first_use_may_be_in_any_mode():
    subprocess.run([sys.executable, "-W", "error", "-c", FIRST_USE], check=True)
