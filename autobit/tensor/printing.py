"""A tensor as text, and its display in a notebook."""

from __future__ import annotations

import contextlib
import math
import sys
from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from autobit.bits import bit_names
from autobit.core import dtypes
from autobit.core.layout import Array
from autobit.core.loading import load_module
from autobit.core.overriding import overrides
from autobit.core.shapes import as_int
from autobit.dispatch import read, read_unresolved
from autobit.targets.numpy.pointwise import resolved

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["set_printoptions"]

_PREFIX = "tensor("
# With many dimensions, even a summary can be too long to be worth making.
_LONGEST_SUMMARY = 100_000


_DEFAULTS = {"precision": 4, "threshold": 1000, "edgeitems": 3, "linewidth": 80, "sci_mode": None}
_PROFILES: dict[str, dict[str, Any]] = {
    "default": _DEFAULTS,
    "short": {**_DEFAULTS, "precision": 2, "edgeitems": 2},
    "full": {**_DEFAULTS, "threshold": math.inf},
}
# One object for good, since libraries import it and assign to its fields.
_options = SimpleNamespace(**_DEFAULTS)


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Choose how tensors are printed, starting from a `profile`: "default", "short" or "full".

    A tensor of more than `threshold` elements shows `edgeitems` at each end of a dimension.
    `sci_mode` forces or forbids exponents; with None, the values decide.
    """
    if profile is not None and profile not in _PROFILES:
        raise ValueError(f"set_printoptions: profile is {profile!r}; pass one of {[*_PROFILES]}")
    changes: dict[str, Any] = {"sci_mode": sci_mode}
    counts = {"precision": precision, "edgeitems": edgeitems, "linewidth": linewidth}
    for name, count in counts.items():
        if count is not None:
            changes[name] = as_int("set_printoptions", name, count)
            if count < 0:
                raise ValueError(f"set_printoptions: {name} is {count}; pass 0 or more")
    if threshold is not None:
        changes["threshold"] = float(threshold)
    vars(_options).update(({} if profile is None else _PROFILES[profile]) | changes)


def get_printoptions() -> dict[str, Any]:
    """The options in force, as the keywords of `set_printoptions`."""
    return dict(vars(_options))


@contextlib.contextmanager
def printoptions(**options: Any) -> Iterator[None]:
    """`set_printoptions`, for one block."""
    outer = get_printoptions()
    set_printoptions(**options)
    try:
        yield
    finally:
        set_printoptions(**outer)


class _Column:
    """One notation and one width for a set of real numbers, so that they line up."""

    def __init__(self, values: Array) -> None:
        self.spec = ""
        if values.dtype.kind == "f":
            values = values[np.isfinite(values) & (values != 0)].astype(float)
            self.spec = self._notation(np.abs(values))
        self.width = max((len(format(x, self.spec)) for x in values.ravel().tolist()), default=1)

    @staticmethod
    def _notation(sizes: Array) -> str:
        whole = (sizes == np.floor(sizes)).all()
        scientific = _options.sci_mode
        if scientific is None and sizes.size:
            least, most = float(sizes.min()), float(sizes.max())
            scientific = most / least > 1000 or most > 1e8 or least < 1e-4
        if scientific:
            return f".{_options.precision}e"
        return "#.0f" if whole else f".{_options.precision}f"

    def __call__(self, value: Any) -> str:
        return format(value.item(), self.spec).rjust(self.width)


class _ComplexColumn:
    def __init__(self, values: Array) -> None:
        self.real, self.imag = _Column(values.real), _Column(values.imag)
        self.width = self.real.width + self.imag.width + 1

    def __call__(self, value: Any) -> str:
        imag = self.imag(value.imag).lstrip()
        return f"{self.real(value.real)}{'' if imag[0] == '-' else '+'}{imag}j"


def _corners(tensor: Tensor) -> Array | None:
    """The values that a summary shows, with one in the middle for NumPy to leave out."""
    edge = _options.edgeitems
    kept = [
        [*range(edge), 0, *range(n - edge, n)] if n > 2 * edge else range(n)
        for n in tensor._layout.shape
    ]
    if math.prod(map(len, kept)) > _LONGEST_SUMMARY:
        return None
    return resolved(read_unresolved(tensor)[np.ix_(*kept)], tensor._bits)


def _body(tensor: Tensor, prefix: str = _PREFIX) -> str:
    layout = tensor._layout
    if tensor.is_meta:
        return "..."
    if tensor._storage.levels:
        return f"<each of {tensor._storage.levels[-1].size} samples>, size={layout.shape}"
    if not layout.size:
        return "[]"
    summarised = layout.ndim > 0 and layout.size > _options.threshold
    values = _corners(tensor) if summarised else read(tensor, "repr()")
    if values is None:
        return f"[...], size={layout.shape}"
    values = values.astype(tensor._dtype._compute._numpy, copy=False)
    column = (_ComplexColumn if tensor._dtype.is_complex else _Column)(values)
    if not layout.ndim:
        return column(values)
    indent, cell = len(prefix) + layout.ndim, column.width + len(", ")
    per_line = max((_options.linewidth - indent + 1) // cell, 1)
    text = np.array2string(
        values,
        # NumPy counts the closing brackets, but not the last separator.
        max_line_width=indent + per_line * cell - len(", ") + layout.ndim,
        separator=", ",
        prefix=prefix,
        formatter={"all": column},
        threshold=0 if summarised else sys.maxsize,
        edgeitems=_options.edgeitems,
        legacy=False,
    )
    return text.replace(", ...,", ",  ...,")


def values_text(tensor: Tensor, indent: int) -> str:
    """The values alone, laid out to start at the column `indent`."""
    return _body(tensor, " " * indent)


def closed_with(text: str, remarks: Sequence[str], indent: int, force_newline: bool) -> str:
    """A `repr` from its start and its remarks, the first of which may be put on a new line."""
    for position, remark in enumerate(remarks):
        last_line = text.rpartition("\n")[2]
        fits = len(f"{last_line}, {remark}),") <= _options.linewidth
        breaks = not fits or (force_newline and not position)
        text += (",\n" + " " * indent if breaks else ", ") + remark
    return text + ")"


def _remarks(tensor: Tensor) -> list[str]:
    """What the values alone do not tell."""
    layout, remarks = tensor._layout, []
    if tensor.is_cuda:
        remarks.append(f"device='{layout.device}'")
    if tensor.is_meta:
        remarks += ["device='meta'", f"size={layout.shape}"]
    elif not layout.size and layout.ndim > 1:
        remarks.append(f"size={layout.shape}")
    category = tensor._dtype._category if layout.size and not tensor.is_meta else dtypes.FLOATING
    if tensor._dtype is not dtypes.default_of(category):
        remarks.append(f"dtype={tensor._dtype}")
    if tensor.grad_fn is not None:
        remarks.append(f"grad_fn=<{tensor.grad_fn.name()}>")
    elif tensor.requires_grad:
        remarks.append("requires_grad=True")
    return remarks + [f"{name}=True" for name in bit_names(tensor._bits)]


class Methods:
    def __repr__(self: Any, *, tensor_contents: str | None = None) -> str:
        prefix = f"{type(self).__name__}(" if overrides(type(self)) else _PREFIX
        text = prefix + (_body(self, prefix) if tensor_contents is None else tensor_contents)
        return closed_with(text, _remarks(self), len(prefix), False)

    def _repr_html_(self: Any) -> str:
        values = _body(self).replace("\n" + " " * len(_PREFIX), "\n")
        return str(load_module("autobit.display.tensors").tensor_html(self, values))
