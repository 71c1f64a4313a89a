"""MKL, which autobit does not call."""

from autobit.compat.cuda import is_available

__all__ = ["is_available"]
