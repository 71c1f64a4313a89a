"""The GPU: whether there is one, its memory and its random numbers. See docs/cuda.md."""

from autobit.compat.cuda import amp as amp, calls, streams
from autobit.compat.cuda.calls import *
from autobit.compat.cuda.streams import *

__all__ = [*calls.__all__, *streams.__all__]
