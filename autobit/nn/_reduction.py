"""A loss's `reduction` as a string or a number, under the names that libraries import."""

from __future__ import annotations

from autobit.core.events import warn

REDUCTIONS = "none", "mean", "sum"


def get_enum(reduction: str) -> int:
    """The number that `autobit.kl_div` and its kin take for this reduction."""
    if reduction not in REDUCTIONS:
        raise ValueError(f"reduction is {reduction!r}; pass 'mean', 'sum' or 'none'")
    return REDUCTIONS.index(reduction)


def legacy_get_string(
    size_average: bool | None, reduce: bool | None, emit_warning: bool = True
) -> str:
    """The reduction that the two deprecated flags stand for."""
    averaged = "mean" if size_average is None or size_average else "sum"
    reduction = averaged if reduce is None or reduce else "none"
    if emit_warning:
        warn(f"size_average and reduce are deprecated; pass reduction={reduction!r}")
    return reduction


def legacy_get_enum(
    size_average: bool | None, reduce: bool | None, emit_warning: bool = True
) -> int:
    """`legacy_get_string`, as a number."""
    return get_enum(legacy_get_string(size_average, reduce, emit_warning))
