"""What every distribution offers, and the checks on its parameters and samples."""

from __future__ import annotations

import copy
import operator
import warnings
from collections.abc import Sequence
from typing import Any, Self

from autobit.core.grad_mode import no_grad
from autobit.core.shapes import Size, broadcast
from autobit.distributions.constraints import Constraint, is_dependent, positive, real
from autobit.distributions.utils import lazy_property
from autobit.distributions.validation import require
from autobit.ops.pointwise.kind import REAL_FLOATING, Pointwise
from autobit.tensor import Tensor

__all__ = ["Distribution"]


def _is_pending(owner: object, name: str) -> bool:
    """Whether this attribute would first have to be derived from one that was given."""
    found = getattr(type(owner), name, None)
    if isinstance(found, forwarded):
        return _is_pending(found.holder(owner), name)
    return isinstance(found, lazy_property) and name not in vars(owner)


class Distribution:
    """A batch of distributions, of shape `batch_shape`, over values of shape `event_shape`.

    Unless `validate_args` is off, parameters are checked against `arg_constraints`, and the values
    given to `log_prob` against `support`.
    """

    has_rsample = False
    has_enumerate_support = False
    _validate_args = __debug__

    def __init__(
        self,
        batch_shape: Sequence[int] = (),
        event_shape: Sequence[int] = (),
        validate_args: bool | None = None,
    ) -> None:
        self._batch_shape, self._event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args:
            for name, constraint in self.arg_constraints.items():
                if not is_dependent(constraint) and not _is_pending(self, name):
                    self._require(f"parameter {name}", getattr(self, name), constraint)
        super().__init__()  # a subclass may be a module too

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Choose whether distributions check their arguments where `validate_args` is not given."""
        if value not in (True, False):
            raise ValueError(f"set_default_validate_args: got {value!r}; pass True or False")
        Distribution._validate_args = value

    @property
    def batch_shape(self) -> Size:
        """The shape over which the parameters vary."""
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        """The shape of one value of one distribution."""
        return self._event_shape

    @property
    def arg_constraints(self) -> dict[str, Constraint]:
        """For each parameter's name, the set in which it must lie."""
        return {}

    @property
    def support(self) -> Constraint | None:
        """The set in which samples lie, if it is known."""
        return None

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        raise self._lacks("mean")

    @property
    def mode(self) -> Tensor:
        """The most likely value."""
        raise self._lacks("mode")

    @property
    def variance(self) -> Tensor:
        """The variance of each element."""
        raise self._lacks("variance")

    @property
    def stddev(self) -> Tensor:
        """The standard deviation of each element."""
        return self.variance.sqrt()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Samples of shape `sample_shape + batch_shape + event_shape`, with no gradient."""
        with no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Like `sample`, but differentiable in the parameters."""
        raise self._lacks("rsample")

    def sample_n(self, n: int) -> Tensor:
        """The former spelling of `sample((n,))`."""
        warnings.warn("sample_n is deprecated; call sample((n,))", FutureWarning, stacklevel=2)
        return self.sample((n,))

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the probability, at `value`."""
        raise self._lacks("log_prob")

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a sample that is at most `value`."""
        raise self._lacks("cdf")

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        raise self._lacks("icdf")

    def entropy(self) -> Tensor:
        """The entropy of each distribution, in nats."""
        raise self._lacks("entropy")

    def perplexity(self) -> Tensor:
        """The exponential of the entropy."""
        return self.entropy().exp()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """All values along dimension 0, repeated over the batch if `expand`."""
        raise self._lacks("enumerate_support")

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Self:
        """The distribution repeated over a larger batch, on views of the parameters."""
        raise self._lacks("expand")

    def __repr__(self) -> str:
        given = {
            name: getattr(self, name)
            for name in self.arg_constraints
            if not _is_pending(self, name) and hasattr(self, name)
        }
        listed = (
            f"{name}: {x.shape if isinstance(x, Tensor) and x.numel() != 1 else x}"
            for name, x in given.items()
        )
        return f"{type(self).__name__}({', '.join(listed)})"

    def _lacks(self, name: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} does not define {name}")

    def _extended_shape(self, sample_shape: Sequence[int] = ()) -> Size:
        return Size((*sample_shape, *self._batch_shape, *self._event_shape))

    def _over_batch(self, values: Tensor, expand: bool) -> Tensor:
        """A list of events, with room for the batch after dimension 0."""
        spaced = values.reshape(len(values), *[1] * len(self._batch_shape), *self._event_shape)
        return spaced.expand(self._extended_shape((-1,))) if expand else spaced

    def _require(self, what: str, value: Tensor, constraint: Constraint) -> None:
        require(type(self).__name__, what, value, constraint)

    def _check_sample(self, value: Tensor) -> None:
        if self._validate_args:
            self._validate_sample(value)

    def _validate_sample(self, value: Tensor) -> None:
        name, event = type(self).__name__, self._event_shape
        whole = (*self._batch_shape, *event)
        if not isinstance(value, Tensor):
            raise ValueError(f"{name}: the value is a {type(value).__name__}; pass a tensor")
        shape = tuple(value.shape)
        pairs = () if shape == whole else zip(shape[::-1], whole[::-1])
        clash = any(1 not in (n, m) and n != m for n, m in pairs)
        if clash or shape[len(shape) - len(event) :] != event:
            raise ValueError(
                f"{name}: the value has shape {list(shape)}; pass one that ends in the event shape "
                f"{list(event)} and broadcasts with {list(whole)}"
            )
        if (support := self.support) is not None:
            self._require("the value, to be within the support,", value, support)

    def _get_checked_instance(self, cls: type, _instance: Any = None) -> Any:
        """The object that a subclass's `expand` fills in."""
        if _instance is None and type(self).__init__ is not cls.__init__:  # type: ignore[misc]
            raise self._lacks("expand for its own __init__")
        return object.__new__(type(self)) if _instance is None else _instance


class Parametric(Distribution):
    """A distribution whose tensors and parts named in `_batched` start with the batch shape."""

    _batched: tuple[str, ...] = ()

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Self:
        """The distribution repeated over a larger batch, on views of the parameters."""
        shape, kept = Size(batch_shape), len(self._batch_shape)
        if broadcast("expand", (self._batch_shape, shape)) != shape:
            raise RuntimeError(
                f"expand: batch shape {list(self._batch_shape)} cannot be expanded to "
                f"{list(shape)}; pass a shape to which it broadcasts"
            )
        new = copy.copy(self) if _instance is None else _instance
        state = vars(new)
        for name, value in vars(self).items():
            if name in self._batched:
                own = value.shape if isinstance(value, Tensor) else value.batch_shape
                state[name] = value.expand(shape + own[kept:])
            elif not isinstance(getattr(type(self), name, None), lazy_property):
                state.setdefault(name, value)
            elif _instance is None:
                del state[name]  # it was computed for the former shape
        state["_batch_shape"] = shape
        return new


class forwarded(property):
    """An attribute of a distribution that one of its parts holds, at this dotted path."""

    def __init__(self, path: str, name: str) -> None:
        super().__init__(operator.attrgetter(f"{path}.{name}"))
        self.holder = operator.attrgetter(path)
        self.__doc__ = f"The `{name}` that the distribution was made with, or that follows from it."


# From halves, so that the difference fits.
STANDARDIZED: Pointwise = Pointwise(
    "standardized",
    lambda value, loc, scale: (value / 2 - loc / 2) / scale * 2,
    REAL_FLOATING,
    lambda grad, scale: grad / scale,
    lambda grad, scale: -grad / scale,
    lambda grad, value, loc, scale: -grad * STANDARDIZED(value, loc, scale) / scale,
)


class LocationScale(Parametric):
    """A distribution on the reals that peaks at `loc`, is even around it, and widens by `scale`."""

    arg_constraints = {"loc": real, "scale": positive}
    support = real
    has_rsample = True
    _batched: tuple[str, ...] = ("loc", "scale")
    loc: Tensor
    scale: Tensor

    @property
    def mean(self) -> Tensor:
        return self.loc

    mode = mean

    def _standardized(self, value: Tensor) -> Tensor:
        return STANDARDIZED(value, self.loc, self.scale)
