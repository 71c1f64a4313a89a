"""Points that fill the unit cube more evenly than random ones."""

from __future__ import annotations

from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.core.layout import Array
from autobit.core.loading import on_first_need
from autobit.core.shapes import as_int
from autobit.ops.copies.writes import deliver
from autobit.ops.creation.from_data import tensor
from autobit.ops.random.from_shapes import randint
from autobit.ops.random.generator import Generator
from autobit.tensor import Tensor

__all__ = ["SobolEngine"]

_BITS = 30
_POWERS = 1 << np.arange(_BITS)


@on_first_need
def _qmc() -> Any:
    from scipy import stats

    return stats.qmc


def _random_bits(generator: Generator | None, *shape: int) -> Array:
    return randint(2, shape, generator=generator, device="cpu").to(dtypes.uint8).numpy()


def _scrambled(directions: Array, matrices: Array) -> Array:
    """Multiply the binary digits, highest first, by unit lower triangular matrices, modulo 2."""
    digits = (directions[:, None, :] & _POWERS[::-1, None] > 0).astype(np.uint8)
    mixed = (np.tril(matrices, -1) @ digits + digits) & 1
    return np.asarray(_POWERS[::-1] @ mixed)


class SobolEngine:
    """A Sobol sequence of at most 2**30 points in `dimension` dimensions.

    `scramble` randomizes it and keeps it as even, from `seed` or else the default generator.
    """

    MAXBIT = _BITS
    MAXDIM = 21201

    def __init__(self, dimension: int, scramble: bool = False, seed: int | None = None) -> None:
        dimension = as_int("SobolEngine", "dimension", dimension)
        if not 1 <= dimension <= self.MAXDIM:
            raise ValueError(
                f"SobolEngine: dimension is {dimension}; pass one from 1 to {self.MAXDIM}"
            )
        self.dimension, self.scramble, self.seed = dimension, scramble, seed
        self.num_generated = 0
        # SciPy's public way to the direction numbers would walk through all the points.
        self._directions = _qmc().Sobol(dimension, scramble=False, bits=_BITS)._sv.astype(np.int64)
        self._shift = np.zeros(dimension, np.int64)
        if scramble:
            generator = None if seed is None else Generator().manual_seed(seed)
            self._shift = _random_bits(generator, dimension, _BITS) @ _POWERS
            matrices = _random_bits(generator, dimension, _BITS, _BITS)
            self._directions = _scrambled(self._directions, matrices)

    def draw(
        self, n: int = 1, out: Tensor | None = None, dtype: dtypes.dtype | None = None
    ) -> Tensor:
        """The next `n` points, one in each row."""
        end = self._after("draw", n)
        dtype = dtypes.get_default_dtype() if dtype is None else dtype
        if not isinstance(dtype, dtypes.dtype) or not dtype.is_floating_point:
            raise TypeError(f"SobolEngine.draw: dtype is {dtype}; pass a floating point dtype")
        places = np.arange(self.num_generated, end)
        gray_codes = places ^ places >> 1
        points = np.tile(self._shift, (len(places), 1))
        for bit in range(max(end - 1, 0).bit_length()):
            points ^= (gray_codes >> bit & 1)[:, None] * self._directions[:, bit]
        result = tensor(points / 2**_BITS, dtype=dtype, device="cpu")
        result = deliver("SobolEngine.draw", result, out)
        self.num_generated = end
        return result

    def draw_base2(
        self, m: int, out: Tensor | None = None, dtype: dtypes.dtype | None = None
    ) -> Tensor:
        """The next `2**m` points. They must bring the count to a power of two, where it is even."""
        end = self._after("draw_base2", 2**m)
        if end.bit_count() != 1:
            raise ValueError(
                f"SobolEngine.draw_base2: {self.num_generated} points and 2**{m} more make {end}, "
                "which is no power of two; call reset() first, or use draw()"
            )
        return self.draw(2**m, out, dtype)

    def reset(self) -> SobolEngine:
        """Go back to the first point."""
        self.num_generated = 0
        return self

    def fast_forward(self, n: int) -> SobolEngine:
        """Skip `n` points."""
        self.num_generated = self._after("fast_forward", n)
        return self

    def _after(self, method: str, n: int) -> int:
        op, left = f"SobolEngine.{method}", 2**_BITS - self.num_generated
        n = as_int(op, "the number of points", n)
        if not 0 <= n <= left:
            raise RuntimeError(f"{op}: cannot go on by {n} points; ask for 0 to {left}")
        return self.num_generated + n

    def __repr__(self) -> str:
        scramble = ", scramble=True" if self.scramble else ""
        seed = "" if self.seed is None else f", seed={self.seed}"
        return f"SobolEngine(dimension={self.dimension}{scramble}{seed})"
