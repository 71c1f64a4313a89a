"""Global switches that PyTorch scripts set."""

from __future__ import annotations

from autobit.core import gpu, subnormals
from autobit.core.deferring import catch_up, veto

# Pickles of release 0.1.0 look for these two here.
from autobit.core.device import get_default_device, set_default_device  # noqa: F401
from autobit.core.dtypes import set_default_dtype
from autobit.core.loading import load_module
from autobit.tensor import constructors

_matmul_precision = "highest"
_deterministic = _warn_only = False


def set_float32_matmul_precision(precision: str) -> None:
    """Note the least precision that is wanted. Products always have the highest."""
    global _matmul_precision
    if precision not in ("highest", "high", "medium"):
        raise ValueError(
            f'set_float32_matmul_precision: got {precision!r}; pass "highest", "high" or "medium"'
        )
    _matmul_precision = precision


def get_float32_matmul_precision() -> str:
    """What `set_float32_matmul_precision` was last given."""
    return _matmul_precision


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Keep every op on its eager kernel, so that a resumed run has the bits of an unbroken one.

    A seeded run repeats bit for bit without it, and much faster.
    """
    global _deterministic, _warn_only
    if not isinstance(mode, bool):
        raise TypeError(f"use_deterministic_algorithms: mode is {mode!r}; pass True or False")
    _deterministic, _warn_only = mode, warn_only
    gpu.State.is_deterministic = mode
    veto("use_deterministic_algorithms", mode)


def are_deterministic_algorithms_enabled() -> bool:
    """The `mode` that `use_deterministic_algorithms` was last given."""
    return _deterministic


def is_deterministic_algorithms_warn_only_enabled() -> bool:
    """The `warn_only` that `use_deterministic_algorithms` was last given."""
    return _warn_only


def set_deterministic_debug_mode(debug_mode: int | str) -> None:
    """`use_deterministic_algorithms`, by level: 0 or "default", 1 or "warn", 2 or "error"."""
    op, names = "set_deterministic_debug_mode", ("default", "warn", "error")
    if debug_mode not in (*names, 0, 1, 2) or isinstance(debug_mode, float):
        error = RuntimeError if isinstance(debug_mode, (int, str)) else TypeError
        raise error(f'{op}: got {debug_mode!r}; pass 0, 1, 2, "default", "warn" or "error"')
    level = names.index(debug_mode) if isinstance(debug_mode, str) else debug_mode
    use_deterministic_algorithms(level > 0, warn_only=level == 1)


def get_deterministic_debug_mode() -> int:
    """The level, as `set_deterministic_debug_mode` takes it."""
    return 0 if not _deterministic else 1 if _warn_only else 2


def set_default_tensor_type(t: type | str) -> None:
    """The older spelling of `set_default_dtype`: it takes `DoubleTensor`, or that class's name."""
    cls = getattr(constructors, t.removeprefix("torch."), None) if isinstance(t, str) else t
    if not hasattr(cls, "dtype"):
        raise TypeError(f"set_default_tensor_type: got {t!r}; pass a CPU type such as FloatTensor")
    set_default_dtype(cls.dtype)  # type: ignore[union-attr]


def set_flush_denormal(mode: bool) -> bool:
    """Have this thread, and the kernels that it shares out, take subnormal numbers for zero.

    That can be much faster where gradients fade. It returns whether the processor can do it.
    """
    if not isinstance(mode, bool):
        raise TypeError(f"set_flush_denormal: got {mode!r}; pass True or False")
    if (switch := load_module("autobit.targets.llvm.float_modes").switch()) is None:
        return False
    catch_up()
    subnormals.switches[:] = [switch]
    switch(mode)
    return True


def get_num_interop_threads() -> int:
    """Always 1: autobit runs one op at a time."""
    return 1


def set_num_interop_threads(threads: int, /) -> None:
    """Does nothing: autobit runs one op at a time."""
