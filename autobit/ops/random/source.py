"""What the kernels ask of a source of random numbers. `pcg.py` and `twister.py` answer."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Literal

from autobit.core.layout import Array

# What a draw is for, where PyTorch spends its words in a way that the layout does not tell.
Manner = Literal[
    "singly",  # normal numbers that are never made in blocks
    "coarse",  # float64 fractions of 24 bits
    "by rows",  # fractions in row-major order, whatever the result's
    "coarse by rows",
    "mirrored",  # 1 - u in place of the fraction u
    "unbounded",  # integers for which no bound was given
    None,
]


def components(array: Array) -> Array:
    """A flat real view of dense memory, with two entries for a complex element."""
    return array.ravel(order="K").view(array.real.dtype)


def invalid_state() -> RuntimeError:
    return RuntimeError("set_state: this state is invalid; pass one from get_state()")


class Source(ABC):
    """A place in a stream. The arrays that its methods fill are dense, in any order."""

    STATE_SIZE: ClassVar[int]
    FIRST_SEED: ClassVar[int]  # that of a new generator
    bit_generator: Any  # NumPy's, whose lock is held during each draw

    @abstractmethod
    def __init__(self, seed: int) -> None: ...

    @classmethod
    @abstractmethod
    def unpacked(cls, state: bytes) -> tuple[int, Source]:
        """The seed and the source of a state."""

    @abstractmethod
    def packed(self, seed: int) -> bytes: ...

    @abstractmethod
    def bookmark(self) -> Callable[[], None]:
        """How to come back here."""

    @abstractmethod
    def uniform(self, out: Array, low: float, high: float, manner: Manner) -> None: ...

    @abstractmethod
    def normal(self, out: Array, is_narrow: bool, manner: Manner) -> None:
        """Each component is standard. `is_narrow` tells that they will be rounded to 16 bits."""

    @abstractmethod
    def integers(self, out: Array, first: int, last: int, manner: Manner) -> None: ...

    @abstractmethod
    def permutations(self, out: Array) -> None:
        """One in each row."""

    @abstractmethod
    def kept(self, out: Array, dropped: float) -> None:
        """Dropout's mask."""

    @abstractmethod
    def poisson(self, rate: Array) -> Array: ...

    @abstractmethod
    def binomial(self, count: Array, prob: Array) -> Array: ...

    @abstractmethod
    def standard_gamma(self, concentration: Array) -> Array: ...
