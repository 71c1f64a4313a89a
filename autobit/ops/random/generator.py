"""Streams of random numbers, and the default one."""

from __future__ import annotations

import os
from collections.abc import Callable
from threading import get_ident
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeVar

import numpy as np

from autobit.core import dtypes
from autobit.core.base import layout_of
from autobit.core.deferring import restart_in_main_thread
from autobit.core.device import CPU, CUDA, DeviceLike, device as Device, with_values
from autobit.core.events import announce
from autobit.core.forking import hold_across_forks
from autobit.core.loading import on_first_need
from autobit.dispatch import read
from autobit.ops.creation.from_data import CONSTANT
from autobit.ops.random.pcg import Pcg
from autobit.ops.random.source import Source, invalid_state

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = [
    "Generator",
    "default_generator",
    "get_rng_state",
    "initial_seed",
    "manual_seed",
    "seed",
    "set_rng_state",
]

_seeded_kind: type[Source] = Pcg  # what a seed starts

_RESEEDING = "makes a random generator, or sets or reads the state of one", "seed it outside"

Result = TypeVar("Result")


@on_first_need
def _twister() -> type[Source]:
    from autobit.ops.random import twister

    return twister.Twister


def _kind_of_state(size: int) -> type[Source] | None:
    kind = Pcg if size == Pcg.STATE_SIZE else _twister()
    return kind if size == kind.STATE_SIZE else None


class Generator:
    """A stream of random numbers. The same seed gives the same numbers.

    Under `autobit run` and `install_as_torch` they are those that PyTorch draws on a CPU, from a
    Mersenne Twister. Otherwise they come from NumPy's PCG64, and a new generator has seed 0.
    A saved state goes on with the kind that it was taken from.
    """

    __module__ = "autobit"
    device = CPU

    def __init__(self, device: DeviceLike = "cpu") -> None:
        announce("unrepeatable", *_RESEEDING)
        self.device = with_values("Generator", device)
        self._seed, self._kind = _seeded_kind.FIRST_SEED, self._seeded_kind
        # The stream that threads share is under None, and one of `_aside` under its thread.
        self._streams: dict[int | None, Source] = {}

    @property
    def _seeded_kind(self) -> type[Source]:
        """PyTorch's numbers on a GPU depend on the model of GPU, so they are not followed."""
        return Pcg if self.device is CUDA else _seeded_kind

    @property
    def _stream(self) -> Source:
        streams = self._streams
        # Started on first use, since `numpy.random` is slow to import.
        return (
            streams.get(get_ident())
            or streams.get(None)
            or streams.setdefault(None, self._kind(self._seed))
        )

    def _aside(self, state: bytes, function: Callable[[], Result]) -> tuple[Result, bytes]:
        """Call a function that draws from `state`, while other threads keep the shared stream.

        It returns the result, and the state that was reached.
        """
        thread = get_ident()
        outer = self._streams.get(thread)
        try:
            self._streams[thread] = _unpacked(state)[1]
            return function(), self.__getstate__()
        finally:
            if outer is None:
                self._streams.pop(thread, None)
            else:
                self._streams[thread] = outer

    def manual_seed(self, seed: int) -> Generator:
        """Restart the stream from `seed`. A negative one counts back from 2**64."""
        announce("unrepeatable", *_RESEEDING)
        try:
            seed = int(seed)
        except (TypeError, ValueError, OverflowError):
            raise TypeError(f"manual_seed: the seed is {seed!r}; pass an integer") from None
        if not -(2**63) <= seed < 2**64:
            raise ValueError(f"manual_seed: {seed} overflows; pass a seed of at most 64 bits")
        self._seed, self._kind = seed % 2**64, self._seeded_kind
        if self is default_generator:
            # What follows a seed then rounds alike, whatever ran before it.
            restart_in_main_thread()
        if get_ident() in self._streams:
            self._streams[get_ident()] = self._kind(self._seed)
        else:
            self._streams.pop(None, None)
        return self

    def seed(self) -> int:
        """Restart the stream from a seed that the operating system picks, and return that."""
        return self.manual_seed(int.from_bytes(os.urandom(8))).initial_seed()

    def initial_seed(self) -> int:
        """The seed from which the stream started."""
        announce("unrepeatable", *_RESEEDING)
        return self._seed

    def get_state(self) -> Tensor:
        """The place in the stream, as a uint8 tensor for `set_state`."""
        return CONSTANT(array=np.frombuffer(self.__getstate__(), np.uint8))

    def set_state(self, new_state: Tensor) -> Generator:
        """Go to a place in a stream that `get_state` gave."""
        shape = layout_of("set_state", new_state).shape
        if new_state._dtype is not dtypes.uint8 or len(shape) != 1 or not _kind_of_state(shape[0]):
            raise (RuntimeError if new_state._dtype is dtypes.uint8 else TypeError)(
                f"set_state: got {new_state._dtype} of shape {list(shape)}; "
                f"pass the {self._stream.STATE_SIZE} bytes that get_state() returned"
            )
        self.__setstate__(read(new_state, "set_state()").tobytes())
        return self

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if self.device is CPU:
            return super().__reduce_ex__(protocol)
        return type(self), (str(self.device),), self.__getstate__()

    def __getstate__(self) -> bytes:
        announce("unrepeatable", *_RESEEDING)
        return self._stream.packed(self._seed)

    def __setstate__(self, packed: bytes) -> None:
        announce("unrepeatable", *_RESEEDING)
        streams = vars(self).setdefault("_streams", {})  # unpickling leaves `__init__` out
        self._seed, streams[get_ident() if get_ident() in streams else None] = _unpacked(packed)


def _unpacked(packed: bytes) -> tuple[int, Source]:
    if (kind := _kind_of_state(len(packed))) is None:
        raise invalid_state()
    return kind.unpacked(packed)


default_generator, cuda_generator = Generator(), Generator(CUDA)
default_generator.seed()
cuda_generator.seed()


def _lock_of(generator: Generator) -> Any:
    stream = generator._streams.get(None)
    return None if stream is None else stream.bit_generator.lock


hold_across_forks(lambda: _lock_of(default_generator))
hold_across_forks(lambda: _lock_of(cuda_generator))


def generator_or_default(
    op: str, given: Generator | None, device: Device | None = None
) -> Generator:
    """For a draw on this device."""
    if given is None:
        return cuda_generator if device is CUDA else default_generator
    if not isinstance(given, Generator):
        raise TypeError(f"{op}: generator is a {type(given).__name__}; pass an autobit.Generator")
    if device in (CPU, CUDA) and given.device is not device:
        raise RuntimeError(
            f"{op}: expected a generator on {device}, but it is on {given.device}; "
            f'make one with Generator("{device}")'
        )
    return given


def follow_pytorch() -> None:
    """From now on a seed gives PyTorch's numbers. The default generator restarts from its own."""
    global _seeded_kind
    if not seeds_follow_pytorch():
        _seeded_kind = _twister()
        default_generator.manual_seed(default_generator._seed)


def seeds_follow_pytorch() -> bool:
    return _seeded_kind is not Pcg


def follows_pytorch(op: str, given: Generator | None) -> bool:
    """For the few composites that PyTorch builds from other draws than autobit does."""
    return type(generator_or_default(op, given)._stream) is not Pcg


def manual_seed(seed: int) -> Generator:
    """Restart the default generators from `seed`, and return the CPU's."""
    cuda_generator.manual_seed(seed)
    return default_generator.manual_seed(seed)


def seed() -> int:
    """Restart the default generators from a seed that the operating system picks; return that."""
    return manual_seed(default_generator.seed()).initial_seed()


def initial_seed() -> int:
    """The seed from which the default generator started."""
    return default_generator.initial_seed()


def get_rng_state() -> Tensor:
    """The state of the default generator, for `set_rng_state`."""
    return default_generator.get_state()


def set_rng_state(new_state: Tensor) -> None:
    """Take the default generator back to a state that `get_rng_state` gave."""
    default_generator.set_state(new_state)
