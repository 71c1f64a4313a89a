"""`OpInfo`: all that the generated checks need to know about one op.

A file in `registry/` lists those of its family in `OPINFOS`:

    def _flip_samples(make: Maker) -> Iterator[Sample]:
        yield Sample(make((2, 3)), (0, 1))
        yield Sample(make((0, 3)), dims=(1,))

    def _flip_errors(make: Maker) -> Iterator[ErrorInput]:
        yield ErrorInput(Sample(make((2, 3)), (2,)), IndexError, "out of range")

    OPINFOS = [
        OpInfo("flip", _flip_samples, lambda x, dims: np.flip(x, dims), errors=_flip_errors),
        unary("log", np.log, domain=(0.1, 4)),
        binary("maximum", np.maximum, dtypes=REAL),
    ]

Put the most general sample first: the costly checks take only the first few.
"""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

import autobit
from autobit.core import dtypes as dt
from autobit.tensor import Tensor
from autobit.testing.samples import ErrorInput, Maker, Sample

__all__ = ["ErrorInput", "Maker", "OpInfo", "Sample"]

Dtypes = tuple[dt.dtype, ...]
Function = Callable[..., Any]

BOOL: Dtypes = (dt.bool,)
INTEGERS: Dtypes = (dt.uint8, dt.int8, dt.int16, dt.int32, dt.int64)
FLOATS: Dtypes = (dt.float16, dt.float32, dt.float64)
COMPLEX: Dtypes = (dt.complex64, dt.complex128)
INEXACT = FLOATS + COMPLEX
REAL = BOOL + INTEGERS + FLOATS
NUMERIC = INTEGERS + INEXACT
ALL = BOOL + NUMERIC


@dataclass(eq=False)
class OpInfo:
    """One op, or one `variant` of it.

    `name` is a path below `autobit` ("add", "nn.functional.conv2d"), or failing that a method,
    property or operator of `Tensor` ("expand", "mT", "__radd__", "copy_"). The method, in-place and
    `out=` forms are found from it. `function` gives the op directly, and then only `out=` is
    looked for.

    `samples` and `errors` take a `Maker`; that of `errors` makes float32, or else the last dtype.

    `reference` takes a sample's arguments, with private NumPy arrays for tensors and NumPy dtypes
    for dtypes, and returns what the op should. It is given floats in double precision unless
    `widen` is off, and its result is rounded to the op's dtype. The op's dtype must be of the same
    kind (bool, integer, float, complex) and have the precision of the inputs, unless `check_dtype`
    is off.
    """

    name: str
    samples: Callable[[Maker], Iterable[Sample]]
    reference: Function | None
    dtypes: Dtypes = ALL
    _: KW_ONLY
    variant: str = ""
    function: Function | None = None
    errors: Callable[[Maker], Iterable[ErrorInput]] | None = None
    # Other names of the same op, written like `name`. They must give the same results.
    aliases: tuple[str, ...] = ()
    # "always" shares its first argument's memory and touches no data; "maybe" views or copies.
    view: Literal["never", "maybe", "always"] = "never"
    # The arguments that it changes, by position or keyword. A name like "copy_" implies (0,).
    writes_to: tuple[int | str, ...] = ()
    # Off where a floating-point result must not require grad, as for a factory.
    differentiable: bool = True
    # A random op is seeded before each call. Only the shape of an uninitialized result is checked.
    random: bool = False
    uninitialized: bool = False
    # Forms to leave out, because what has that name takes other arguments or means something else.
    without: tuple[Literal["method", "in_place", "out"], ...] = ()
    # Bits that it refuses with an error, or whose presence it reports.
    refuses_bits: tuple[Literal["neg", "conj"], ...] = ()
    # Whether its meaning or success depends on the strides, so that samples must keep theirs.
    needs_strides: bool = False
    widen: bool = True
    check_dtype: bool = True
    # Whether the sign of a zero must be the reference's.
    signed_zeros: bool = False
    # (rtol, atol) by the dtype of the result, where the mathematics loses more than a few digits.
    tolerances: Mapping[dt.dtype, tuple[float, float]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.name.endswith("_") and not self.name.endswith("__"):
            self.writes_to = self.writes_to or (0,)

    def __repr__(self) -> str:
        return f"{self.name}-{self.variant}" if self.variant else self.name

    @functools.cached_property
    def op(self) -> Function:
        """The form that the others are compared with."""
        found = self.function or look_up(self.name)
        if found is None:
            raise LookupError(f"{self}: neither autobit nor Tensor has this name; pass function=")
        return found

    @functools.cached_property
    def method(self) -> Function | None:
        """`Tensor.name`."""
        return None if self.function or "method" in self.without else _member(self.name)

    @functools.cached_property
    def in_place(self) -> Function | None:
        """`Tensor.name_`, `name_` beside the function, or the augmented operator."""
        if self.function or self.writes_to or "in_place" in self.without:
            return None
        if self.name.startswith("__"):
            return _member(f"__i{self.name[2:]}")
        return _member(f"{self.name}_") or look_up(f"{self.name}_")

    @functools.cached_property
    def takes_out(self) -> bool:
        """Whether the function has an `out` parameter."""
        return "out" not in self.without and "out" in inspect.signature(self.op).parameters

    def samples_in(self, dtype: dt.dtype, most: int | None = None) -> list[Sample]:
        """New tensors, with the same values on every call."""
        return list(itertools.islice(self.samples(Maker(dtype)), most))


def look_up(name: str) -> Function | None:
    """What a name stands for below `autobit`, or else on `Tensor`."""
    found: Any = autobit
    for part in name.split("."):
        found = getattr(found, part, None)
    return found if callable(found) and not name.startswith("__") else _member(name)


def _member(name: str) -> Function | None:
    found = getattr(Tensor, name, None)
    return found.fget if isinstance(found, property) else found
