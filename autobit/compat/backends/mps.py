"""Metal, which autobit does not call."""

from autobit.compat.backends.cuda import is_built
from autobit.compat.cuda import is_available

__all__ = ["is_available", "is_built"]
