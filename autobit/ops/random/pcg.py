"""autobit's own random numbers: NumPy's distributions, on PCG64."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable

import numpy as np

from autobit.core import dtypes
from autobit.core.layout import Array
from autobit.ops.random.source import Manner, Source, components, invalid_state

# The seed; PCG64's state and increment; whether half of a 64-bit draw is left over, and that half.
_STATE = struct.Struct("<Q16s16s?I")


class Pcg(Source):
    STATE_SIZE, FIRST_SEED = _STATE.size, 0

    def __init__(self, seed: int) -> None:
        self.bit_generator = np.random.PCG64(seed)
        self._numpys = np.random.Generator(self.bit_generator)

    @classmethod
    def unpacked(cls, state: bytes) -> tuple[int, Pcg]:
        seed, *words, has_half, half = _STATE.unpack(state)
        place, increment = (int.from_bytes(word, "little") for word in words)
        if increment % 2 == 0:
            # PCG64's is always odd. With zero, the stream would stand still.
            raise invalid_state()
        source = cls(0)
        source.bit_generator.state = {
            "bit_generator": "PCG64",
            "state": {"state": place, "inc": increment},
            "has_uint32": has_half,
            "uinteger": half,
        }
        return seed, source

    def packed(self, seed: int) -> bytes:
        whole = self.bit_generator.state
        words = (whole["state"][name].to_bytes(16, "little") for name in ("state", "inc"))
        return _STATE.pack(seed, *words, whole["has_uint32"], whole["uinteger"])

    def bookmark(self) -> Callable[[], None]:
        return functools.partial(setattr, self.bit_generator, "state", self.bit_generator.state)

    def uniform(self, out: Array, low: float, high: float, manner: Manner) -> None:
        values = components(out)
        if values.itemsize == 2:
            # As many bits as the dtype holds exactly. More could be rounded up to 1.
            steps = 2 ** (dtypes.limits_of(values.dtype).nmant + 1)
            values[:] = self._numpys.integers(steps, size=values.size) / steps
        else:
            self._numpys.random(dtype=values.dtype, out=values)
        if (low, high) != (0, 1):
            first, end = np.array([low, high], values.dtype)
            np.minimum(values * (end - first) + first, np.nextafter(end, first), out=values)

    def normal(self, out: Array, is_narrow: bool, manner: Manner) -> None:
        values = components(out)
        self._numpys.standard_normal(dtype=values.dtype, out=values)

    def integers(self, out: Array, first: int, last: int, manner: Manner) -> None:
        whole = np.uint64 if out.dtype == np.uint64 else np.int64
        out[...] = self._numpys.integers(first, last, out.shape, whole, endpoint=True)

    def permutations(self, out: Array) -> None:
        out[...] = np.arange(out.shape[-1])
        self._numpys.permuted(out, axis=-1, out=out)

    def kept(self, out: Array, dropped: float) -> None:
        np.greater_equal(self._numpys.random(out.shape, np.float32), dropped, out=out)

    def poisson(self, rate: Array) -> Array:
        return np.asarray(self._numpys.poisson(rate))

    def binomial(self, count: Array, prob: Array) -> Array:
        return np.asarray(self._numpys.binomial(count.astype(np.int64), prob))

    def standard_gamma(self, concentration: Array) -> Array:
        return np.asarray(self._numpys.standard_gamma(concentration))
