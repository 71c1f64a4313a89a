"""The default generator's functions, under PyTorch's module name."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from autobit.ops.random.generator import (
    default_generator,
    get_rng_state,
    initial_seed,
    manual_seed,
    seed,
    set_rng_state,
)

__all__ = [
    "default_generator",
    "fork_rng",
    "get_rng_state",
    "initial_seed",
    "manual_seed",
    "seed",
    "set_rng_state",
]


@contextmanager
def fork_rng(
    devices: object = None, enabled: bool = True, *, device_type: str = "cuda"
) -> Iterator[None]:
    """A block after which the default generator is back where it was. There is no other device."""
    state = get_rng_state()
    try:
        yield
    finally:
        if enabled:
            set_rng_state(state)
