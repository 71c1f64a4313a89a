"""The grad modes, under the name that PyTorch has for their module."""

from autobit.core.grad_mode import *  # noqa: F403
