"""Run by `mpiexec -n 2`: rank 1 fails in the way that the argument names."""

import os
import sys
import time
from datetime import timedelta

import autobit as ab
from autobit import distributed as dist

(way,) = sys.argv[1:]
if way == "raises first" and os.environ["PMI_RANK"] == "1":
    raise KeyError("before MPI starts")
dist.init_process_group()
if way == "stalls":
    dist.destroy_process_group()
    dist.init_process_group(timeout=timedelta(seconds=1))
try:
    if dist.get_rank() == 1:
        if way == "raises":
            raise KeyError("the fault of rank 1")
        if way == "stalls":
            time.sleep(1000)
        sys.exit(1)
    if way == "raises":
        time.sleep(1000)
    dist.all_reduce(ab.ones(1))
    print("rank 0 went on")
finally:
    dist.destroy_process_group()
