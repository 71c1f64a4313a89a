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

There the op is given by name: a path below `autobit` ("add", "nn.functional.conv2d"), or failing
that a method, property or operator of `Tensor` ("expand", "mT", "__radd__", "copy_"). The method,
in-place and `out=` forms are found from it. Such an op takes every dtype unless told otherwise, and
is held to tighter tolerances and to autobit's conventions on memory.
"""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import Any, Literal

import autobit
from autobit.core import dtypes as dt
from autobit.library import UserOp
from autobit.tensor import Tensor
from autobit.testing.samples import ErrorInput, Maker, Sample, as_sample

__all__ = ["ErrorInput", "Maker", "OpInfo", "Sample"]

Dtypes = tuple[dt.dtype, ...]
Function = Callable[..., Any]

BOOL: Dtypes = (dt.bool,)
SIGNED: Dtypes = (dt.int8, dt.int16, dt.int32, dt.int64)
# The narrowest and the widest stand for the unsigned dtypes between them.
INTEGERS: Dtypes = (dt.uint8, dt.uint64, *SIGNED)
NARROW: Dtypes = (dt.float16, dt.bfloat16)
FLOATS: Dtypes = (*NARROW, dt.float32, dt.float64)
COMPLEX: Dtypes = (dt.complex64, dt.complex128)
INEXACT = FLOATS + COMPLEX
REAL = BOOL + INTEGERS + FLOATS
NUMERIC = INTEGERS + INEXACT
ALL = BOOL + NUMERIC

# A user's op may be a long chain of roundings.
_USERS_TOLERANCES = {
    **dict.fromkeys((dt.float32, dt.complex64), (1e-4, 1e-5)),
    **dict.fromkeys((dt.float64, dt.complex128), (1e-8, 1e-10)),
    dt.float16: (1e-2, 1e-2),
    dt.bfloat16: (8e-2, 8e-2),
}


class OpInfo:
    """What the generated tests need to know about one op. Hand it to `op_tests`.

        def samples(make):
            yield Sample(make((3, 4)), make((4,), low=0.5), scale=2.0)
            yield Sample(make((0, 4)), make(()))

        info = OpInfo(my_op, samples, reference=lambda x, y, scale=1.0: scale * x / y)

    `op` is a function of tensors, an `autograd.Function` class, or an op of `autobit.library`.

    `samples` is called once for each dtype with a `Maker`, which makes random tensors of that
    dtype. It yields the arguments of calls: each a `Sample`, a tuple, or one tensor. Put the most
    general first, since the costly checks take only the first few.

    `reference` takes the same arguments with NumPy arrays in double precision for the tensors, and
    returns what the op should. Without it, values are only compared with the op's own on plain
    tensors.

    `dtypes` are by default those that a library op was registered for, or else float32 and float64.
    Add complex64 and complex128 for an op that takes them: only they can show a missing conjugate.

    - `name` names the tests. By default it is the op's own.
    - `errors` is like `samples`, but yields `ErrorInput`s. It is called once, for float32 if the op
      takes that, and otherwise for its last dtype.
    - `differentiable=False` says that no result requires grad.
    - `random=True` seeds autobit's generator before each call.
    - `writes_to` lists the arguments that the op changes, by position or keyword. A name that ends
      in one underscore implies the first.
    - `check_dtype=False` lets a result have another kind than the reference's (bool, integer,
      float, complex) or another precision than the inputs.
    - `tolerances` maps a result's dtype to `(rtol, atol)`. The defaults are `(1e-4, 1e-5)` in
      single and `(1e-8, 1e-10)` in double precision.
    - `skip` names checks that are reported as skipped, such as `["gradgradcheck"]`.
    """

    # The fields from here on serve autobit's own table, and are promised to nobody else.
    variant: str = ""
    # The op itself, where its name does not lead to it. Then only `out=` is looked for.
    function: Function | None = None
    # Other names of the same op. They must give the same results.
    aliases: tuple[str, ...] = ()
    # "always" shares its first argument's memory and touches no data; "maybe" views or copies.
    view: Literal["never", "maybe", "always"] = "never"
    # Only the shape of an uninitialized result is checked.
    uninitialized: bool = False
    # Forms to leave out, because what has that name takes other arguments or means something else.
    without: tuple[Literal["method", "in_place", "out"], ...] = ()
    # Bits that it refuses with an error, or whose presence it reports.
    refuses_bits: tuple[Literal["neg", "conj"], ...] = ()
    # Whether its meaning or success depends on the strides, so that samples must keep theirs.
    needs_strides: bool = False
    # Whether the reference is given floats in double precision.
    widen: bool = True
    # Whether the sign of a zero must be the reference's.
    signed_zeros: bool = False
    # The dtypes, and perhaps the in-place form, in which a replay still calls some eager kernel.
    eager_in: tuple[dt.dtype | Literal["in_place"], ...] = ()
    # Whether a call may have no replay: it reads values or strides, or they decide its shapes.
    breaks_capture: bool = False
    # Whether some samples cannot run on the meta device, since their values decide the result's
    # shape or reach Python.
    needs_values: bool = False
    # Whether its result is made on the default device. None is "unless it is given a tensor".
    follows_default_device: bool | None = None
    # Whether `vmap` may have to call some kernel once for each sample.
    loops_in_vmap: bool = False
    # Where it cannot pass `check_range`, and why. A key names a dtype, a scale, "values" or
    # "gradients", or several that must all hold, as in "float16 largest". "" is everywhere.
    range_limits: Mapping[str, str] = MappingProxyType({})

    def __init__(
        self,
        op: Any,
        samples: Callable[[Maker], Iterable[Any]],
        reference: Function | None = None,
        dtypes: Iterable[dt.dtype] | None = None,
        *,
        name: str | None = None,
        errors: Callable[[Maker], Iterable[ErrorInput]] | None = None,
        differentiable: bool = True,
        random: bool = False,
        writes_to: Iterable[int | str] = (),
        check_dtype: bool = True,
        tolerances: Mapping[dt.dtype, tuple[float, float]] | None = None,
        skip: Iterable[str] = (),
        **internal: Any,
    ) -> None:
        for field, value in internal.items():
            if field not in OpInfo.__annotations__:
                raise TypeError(f"OpInfo: there is no field {field!r}; see help(OpInfo)")
            setattr(self, field, value)
        # autobit's own ops keep conventions that a correct op of a user's need not.
        self.is_builtin = isinstance(op, str)
        if not self.is_builtin:
            self.function = _callable_of(op)
        self.name = name or (op if self.is_builtin else _name_of(op))
        for field, value in ("samples", samples), ("reference", reference), ("errors", errors):
            if not callable(value) and (value is not None or field == "samples"):
                raise TypeError(
                    f"OpInfo: {field} of {self} is a {type(value).__name__}; pass a function"
                )
        self.samples, self.reference, self.errors = samples, reference, errors
        if dtypes is None and isinstance(op, UserOp):
            dtypes = op.dtypes
        if dtypes is None:
            dtypes = ALL if self.is_builtin else (dt.float32, dt.float64)
        self.dtypes = tuple(dt.as_dtype("OpInfo", dtype) for dtype in _listed(dtypes))
        if not self.dtypes:
            raise ValueError(f"OpInfo: {self} has no dtypes, so nothing would be tested")
        self.differentiable, self.random, self.check_dtype = differentiable, random, check_dtype
        self.writes_to, self.skip = _listed(writes_to), _listed(skip)
        if self.name.endswith("_") and not self.name.endswith("__"):
            self.writes_to = self.writes_to or (0,)
        self.tolerances = ({} if self.is_builtin else _USERS_TOLERANCES) | dict(tolerances or {})

    def __repr__(self) -> str:
        return f"{self.name}-{self.variant}" if self.variant else self.name

    @functools.cached_property
    def op(self) -> Function:
        """The form that the others are compared with."""
        found = self.function or look_up(self.name)
        if found is None:
            raise LookupError(f"OpInfo: autobit has no {self.name!r}; pass the function itself")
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
        try:
            return "out" not in self.without and "out" in inspect.signature(self.op).parameters
        except ValueError:  # written in C
            return False

    def samples_in(self, dtype: dt.dtype, most: int | None = None, seed: int = 0) -> list[Sample]:
        """New tensors, with the same values on every call."""
        given = self.samples(Maker(dtype, seed))
        if given is None or isinstance(given, (Sample, Tensor, tuple)):
            raise TypeError(
                f"OpInfo: samples of {self} returned a {type(given).__name__}; "
                "yield each sample, or return a list of them"
            )
        return list(map(as_sample, itertools.islice(given, most)))


def _callable_of(op: Any) -> Function:
    if isinstance(op, type) and issubclass(op, autobit.autograd.Function):
        return op.apply
    if not callable(op):
        raise TypeError(f"OpInfo: a {type(op).__name__} cannot be called; pass the op itself")
    return op


def _name_of(op: Any) -> str:
    op = op.func if isinstance(op, functools.partial) else op
    name = getattr(op, "__name__", type(op).__name__)
    return getattr(op, "__self__", op).__name__ if name == "apply" else name.strip("<>")


def _listed(items: Any) -> tuple[Any, ...]:
    return (items,) if isinstance(items, (str, int, dt.dtype)) else tuple(items)


def look_up(name: str) -> Function | None:
    """What a name stands for below `autobit`, or else on `Tensor`."""
    found: Any = autobit
    for part in name.split("."):
        found = getattr(found, part, None)
    return found if callable(found) and not name.startswith("__") else _member(name)


def _member(name: str) -> Function | None:
    found = getattr(Tensor, name, None)
    return found.fget if isinstance(found, property) else found
