"""Training in several processes, which `mpiexec` starts and MPI connects."""

from autobit.distributed import collectives, job, objects
from autobit.distributed.collectives import *
from autobit.distributed.job import *
from autobit.distributed.objects import *
from autobit.distributed.process_group import ProcessGroup, ReduceOp

__all__ = ["ProcessGroup", "ReduceOp"]
__all__ += collectives.__all__
__all__ += job.__all__
__all__ += objects.__all__
