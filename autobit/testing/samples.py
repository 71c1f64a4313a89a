"""The arguments of one call, and the maker of the tensors among them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from autobit.core import dtypes
from autobit.core.base import alias, stored_values, wrap
from autobit.core.layout import Array
from autobit.core.trees import leaves_of, mapped
from autobit.tensor import Tensor
from autobit.testing.creation import random_array

Size = int | tuple[int, ...]


class Maker:
    """The `make` that an OpInfo's `samples` is given. Its tensors are the same on every run.

    `make((2, 3), low=0.5, high=2)` has random values in `make.dtype`, the dtype under test; the
    bounds hold for both parts of a complex number. `make.of(values)` has chosen values,
    `make.distinct(shape)` has no ties, `make.index(shape, n)` holds positions below `n`, and
    `make.mask(shape)` holds bools. `make.rng` is a NumPy generator.

    Floating-point and complex tensors are differentiated unless they are made with `constant=True`.
    """

    def __init__(self, dtype: dtypes.dtype, seed: int = 0) -> None:
        self.dtype = dtype
        self.rng = np.random.default_rng(seed)

    def __call__(
        self,
        shape: Size,
        *,
        low: float | None = None,
        high: float | None = None,
        dtype: dtypes.dtype | None = None,
        exclude_zero: bool = False,
        constant: bool = False,
    ) -> Tensor:
        """Uniform values in [low, high): by default within 2 of zero, or 9 for integers."""
        dtype = dtype or self.dtype
        reach = 2 if dtypes.is_inexact(dtype) else 9
        if low is None:
            low = -reach if high is None or high > -reach else high - reach
        if high is None:
            high = reach if low < reach else low + reach
        array = random_array(self.rng, _as_tuple(shape), dtype, low, high, exclude_zero)
        return self.of(array, dtype=dtype, constant=constant)

    def of(
        self, values: Any, *, dtype: dtypes.dtype | None = None, constant: bool = False
    ) -> Tensor:
        """These values: a number, nested lists or an array."""
        with np.errstate(all="ignore"):
            tensor = wrap(np.array(values).astype((dtype or self.dtype)._numpy))
        vars(tensor)["is_constant"] = constant
        return tensor

    def distinct(self, shape: Size) -> Tensor:
        """Values without ties, where the dtype has enough of them."""
        ranks = self.rng.permutation(int(np.prod(shape))).reshape(shape)
        if not dtypes.is_inexact(self.dtype):
            return self.of(ranks - ranks.size // 2 if self.dtype.is_signed else ranks)
        values = (ranks - ranks.size / 2 + 0.25) / 4
        return self.of(values * (1 + 0.5j) if self.dtype.is_complex else values)

    def index(self, shape: Size, high: int, *, low: int = 0) -> Tensor:
        """int64 positions in [low, high)."""
        return self(shape, low=low, high=high, dtype=dtypes.int64)

    def mask(self, shape: Size) -> Tensor:
        """Bools, about half of them true."""
        return self(shape, dtype=dtypes.bool)


def _as_tuple(shape: Size) -> tuple[int, ...]:
    return (shape,) if isinstance(shape, int) else tuple(shape)


class Sample:
    """The arguments of one call. Tensors may lie anywhere in lists, tuples and dicts.

    `Sample(x).values_only()` is left out of the checks of derivatives.
    """

    def __init__(self, /, *args: Any, **kwargs: Any) -> None:
        self.args, self.kwargs = args, kwargs
        self.is_smooth = True

    def values_only(self) -> Sample:
        """Leave this sample out of the gradient checks: it has a kink, a tie or an infinity."""
        self.is_smooth = False
        return self

    @property
    def tensors(self) -> list[Tensor]:
        """Each tensor once, in order."""
        found = leaves_of((self.args, self.kwargs))
        return list({id(x): x for x in found if isinstance(x, Tensor)}.values())

    def map(self, function: Callable[[Tensor], Any]) -> Sample:
        """The sample with each tensor replaced. One that occurs twice is replaced once."""
        return self.replacing(self.tensors, [function(x) for x in self.tensors])

    def replacing(self, old: list[Tensor], new: Any) -> Sample:
        """The sample with each tensor of `old` swapped for its partner in `new`."""
        partners = {id(x): partner for x, partner in zip(old, new)}
        args, kwargs = mapped(lambda x: partners.get(id(x), x), (self.args, self.kwargs))
        sample = Sample(*args, **kwargs)
        sample.is_smooth = self.is_smooth
        return sample

    def __repr__(self) -> str:
        args, kwargs = mapped(_summary, (self.args, self.kwargs))
        listed = [*map(str, args), *(f"{name}={value}" for name, value in kwargs.items())]
        return f"Sample({', '.join(listed)})"


def as_sample(arguments: Any) -> Sample:
    """A sample, a tuple of arguments or a lone argument, as a sample off the tape."""
    if not isinstance(arguments, Sample):
        arguments = Sample(*arguments) if type(arguments) is tuple else Sample(arguments)
    attached = [x for x in arguments.tensors if x.requires_grad]
    return arguments.replacing(attached, map(alias, attached)) if attached else arguments


def _summary(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    bits = " neg view" * value.is_neg() + " conj view" * value.is_conj()
    return f"<{value._layout.dtype}{list(value.shape)}{bits}>"


class ErrorInput(NamedTuple):
    """A call that must raise `type`, with a message in which the pattern `match` is found."""

    sample: Sample
    type: type[Exception] = RuntimeError
    match: str = ""


def shown(tensor: Tensor) -> Array:
    """A copy of the values that a tensor shows, worked out without the kernels under test."""
    array = stored_values(tensor, "shown").copy(order="K")
    if tensor.is_conj():
        np.conjugate(array, out=array)
    if tensor.is_neg():
        np.negative(array, out=array)
    return array
