"""Running a user's kernel, which may break every rule that autobit's own keep."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autobit.bits import is_conjugated, is_negated
from autobit.core import dtypes
from autobit.core.layout import Array, Layout, address, memory_of
from autobit.core.promotion import promote_types
from autobit.library.calls import Call
from autobit.tensor import Tensor

_Parameter = inspect.Parameter
# How NumPy and Numba say that they have no loop for some dtypes.
_NO_LOOP = ("No matching definition", "not supported for the input types", "not contain a loop")


class Bits(NamedTuple):
    """What a native kernel is told of one tensor."""

    neg: bool
    conj: bool


class Kernel:
    """A function on arrays, and the signature with which its op is called."""

    def __init__(self, op: str, function: Callable[..., Any], native: bool) -> None:
        if not callable(function):
            raise TypeError(f"{op}: the kernel is a {type(function).__name__}; pass a function")
        self.function = function
        parameters = _parameters_of(op, function)
        if native:
            if not parameters or parameters[-1].name != "bits":
                raise TypeError(
                    f"{op}: a kernel with bits='native' must take `bits` as its last parameter, "
                    f"but its signature is {inspect.Signature(parameters)}"
                )
            parameters.pop()
        self.signature = inspect.Signature(parameters)
        # Numba's explicit signatures refuse read-only arrays, and its gufuncs write to them.
        self._gets_copies = getattr(function, "_can_compile", True) is False or (
            hasattr(function, "nin") and bool(getattr(function, "signature", None))
        )

    def prepare(self, array: Array) -> Any:
        """What the function is handed, through which it cannot change a tensor."""
        if self._gets_copies:
            return array.copy()
        view = array.view()
        view.flags.writeable = False
        return view

    def __call__(self, call: Call, arrays: Sequence[Array], bits: Sequence[int] | None) -> Any:
        bound = call.with_values([self.prepare(array) for array in arrays])
        more = {}
        if bits is not None:
            more["bits"] = tuple([Bits(is_negated(x), is_conjugated(x)) for x in bits])
        try:
            return self.function(*bound.args, **bound.kwargs, **more)
        except Exception as error:
            given = ", ".join(f"{x.dtype}{list(x.shape)}" for x in arrays)
            said = str(error)
            if any(words in said for words in _NO_LOOP) or said == "float16":
                raise NotImplementedError(
                    f"{call.op}: there is no kernel for ({given}): {said}; convert the tensors, "
                    "or add one with register_kernel"
                ) from error
            if "read-only" in said or "modify readonly" in said:
                raise RuntimeError(
                    f"{call.op}: the kernel needs to write to a read-only array, as its inputs "
                    "are; start it with `x = x.copy()`"
                ) from error
            error.add_note(f"in the kernel of {call.op}, on ({given})")
            raise


def _parameters_of(op: str, function: Any) -> list[inspect.Parameter]:
    if getattr(function, "is_dynamic", False):
        raise TypeError(
            f"{op}: a guvectorize kernel without types cannot allocate its result; "
            'give it some, as in guvectorize(["void(f8[:], f8[:])"], "(n)->(n)")'
        )
    is_ufunc = hasattr(function, "nin")
    if is_ufunc and not hasattr(function, "__wrapped__"):
        names = [f"x{n + 1}" for n in range(function.nin)] if function.nin > 1 else ["x"]
        return [_Parameter(name, _Parameter.POSITIONAL_OR_KEYWORD) for name in names]
    try:
        parameters = inspect.signature(getattr(function, "pyfunc", function)).parameters.values()
    except ValueError:
        raise TypeError(f"{op}: the kernel has no signature; wrap it in a lambda") from None
    return [x.replace(annotation=x.empty) for x in parameters][: function.nin if is_ufunc else None]


def widest(arrays: Iterable[Array]) -> dtypes.dtype:
    """The dtype that the operands promote to, which picks the kernel."""
    return functools.reduce(promote_types, [dtypes.FROM_NUMPY[x.dtype] for x in arrays])


def new_memory(op: str, returned: Any, dtype: dtypes.dtype) -> Array | tuple[Array, ...]:
    """Copies of what a kernel returned, which may be its input, or a buffer that it uses again."""
    several = isinstance(returned, tuple) or (
        isinstance(returned, list) and any(isinstance(x, (np.ndarray, Tensor)) for x in returned)
    )
    if several and returned:
        return tuple([_copy(op, item, dtype) for item in returned])
    return _copy(op, returned, dtype)


def _copy(op: str, returned: Any, dtype: dtypes.dtype) -> Array:
    array = None
    if not isinstance(returned, (Tensor, np.ma.MaskedArray)):
        try:
            array = np.asarray(returned)
        except ValueError as error:
            raise TypeError(f"{op}: the kernel's result is no array: {error}") from None
    if array is None or (array.dtype.hasobject and not isinstance(returned, np.ndarray)):
        raise TypeError(
            f"{op}: the kernel returned a {type(returned).__name__}; "
            "return a plain NumPy array or a number, or a tuple of them"
        )
    wanted = array.dtype.newbyteorder("=")
    if dtypes.of_numpy(wanted) is None:
        raise TypeError(
            f"{op}: the kernel returned {array.dtype}, which autobit lacks; convert it with astype"
        )
    if type(returned) in (float, complex, list) and wanted.kind in "fc":
        # Python's numbers have no precision of their own, and Numba returns them for float32 too.
        like = dtype if dtypes.is_inexact(dtype) else dtypes.get_default_dtype()
        wanted = (like.to_complex() if wanted.kind == "c" else like.to_real())._numpy
    return np.array(array, dtypes.FROM_NUMPY[wanted]._numpy, order="K")


def view_of(op: str, returned: Any, source: Array) -> Array:
    """A view that a kernel made of its read-only input, as a view of `source` itself."""
    if isinstance(returned, np.ndarray) and returned.dtype == source.dtype:
        if not returned.size:
            return Layout(source.dtype, returned.shape, (0,) * returned.ndim).over(
                memory_of(source)
            )
        offset, layout = address(returned) - address(source), Layout.of(returned)
        if min((offset, *returned.strides)) >= 0 and offset + layout.span <= Layout.of(source).span:
            return layout.within(source, offset)
    raise RuntimeError(
        f"{op}: with bits='fall_through' the kernel must return one view of its input, in the same "
        f"dtype and with no negative stride, but for the strides {source.strides} it did not; "
        "leave out bits= to get a copy"
    )
