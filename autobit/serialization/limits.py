"""Keeps the work of opening a pickle in proportion to its length.

A reference to an earlier object takes two bytes, so a short pickle can describe a tuple of 2**100
leaves, or one a million levels deep. Holding such a thing is harmless. Hashing, copying or printing
it is not, so whatever is about to be read is walked first, at a price.
"""

from __future__ import annotations

import argparse
import collections
import datetime
import types
from collections.abc import Collection, Iterable
from typing import IO, Any

import numpy as np

from autobit.serialization.errors import CheckpointError, expect

MOST_DEPTH = 100
MOST_LINKS = 1000
_FREE_STEPS, _STEPS_PER_BYTE, _BYTES_PER_STEP = 1 << 18, 8, 16

_SEQUENCES = (tuple, list, set, frozenset, collections.deque)
# What the constructor of a plain value takes. A tensor is not here, since a constructor would run
# through it, and with strides of zero it may have any length.
_ARGUMENTS = (
    *(type(None), int, float, str, bytes, bytearray, tuple, list, dict, type),
    *(np.dtype, np.number, datetime.timedelta, datetime.tzinfo),
)
# Python frees a chain of these by recursion, with no check on the depth of the C stack.
_LINKS = (collections.deque, collections.defaultdict)


def _contents(value: Any) -> Collection[Any]:
    if isinstance(value, _SEQUENCES):
        return value
    if isinstance(value, dict):
        return [*dict.keys(value), *dict.values(value)]
    if isinstance(value, argparse.Namespace | types.SimpleNamespace):
        return (vars(value),)
    return (value.start, value.stop, value.step) if isinstance(value, slice | range) else ()


def _bytes_in(value: Any) -> int:
    if isinstance(value, str | bytes | bytearray):
        return len(value)
    return value.bit_length() // 8 if isinstance(value, int) else 0


class Budget:
    """The steps that a pickle may cost, which grow as more of `file` is read."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._counted_to = file, file.tell()
        self._steps = _FREE_STEPS
        self._links: dict[int, object] = {}

    def spend(self, steps: int) -> None:
        """Pay for work that is about to be done."""
        self._steps -= steps
        if self._steps < 0:
            start, self._counted_to = self._counted_to, self._file.tell()
            self._steps += _STEPS_PER_BYTE * (self._counted_to - start)
        if self._steps < 0:
            raise CheckpointError("it reuses its values so often that opening it would take ages")

    def walk(self, values: Iterable[Any], depth: int = 0) -> None:
        """Pay for reading these values whole, with each part as often as it occurs."""
        for value in values:
            if depth > MOST_DEPTH:
                raise CheckpointError(f"it has a key or argument over {MOST_DEPTH} levels deep")
            self.spend(1 + _bytes_in(value) // _BYTES_PER_STEP)
            if type(value) is not str:
                self.walk(_contents(value), depth + 1)

    def construct(self, maker: object, arguments: Collection[Any]) -> None:
        """Pay for a plain value that is made from these arguments."""
        if maker is collections.defaultdict and len(arguments) == 1:
            return  # its factory, which is only kept
        for argument in arguments:
            if maker is not slice:
                expect(argument, _ARGUMENTS, "the argument of a constructor")
            if maker is dict and type(argument) is dict:
                self.walk(argument)
            elif maker in (dict, collections.OrderedDict, collections.defaultdict):
                # Python 2 wrote the items this way. Only their keys are read.
                pairs = expect(argument, (list, tuple), "the items of a dict")
                self.walk(expect(pair, (list, tuple), "an item of a dict")[0] for pair in pairs)
            else:
                self.walk([argument])

    def nest(self, container: object, items: Iterable[Any]) -> None:
        """Hear that these items are about to be put into a container."""
        if isinstance(container, _LINKS) and any(isinstance(item, _LINKS) for item in items):
            self._links[id(container)] = container
            if len(self._links) > MOST_LINKS:
                raise CheckpointError(
                    f"over {MOST_LINKS} of its deques and defaultdicts hold others of their kind"
                )
