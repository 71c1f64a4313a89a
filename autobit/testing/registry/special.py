"""The gamma, Bessel and other special functions."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special, stats

from autobit.core import dtypes as dt
from autobit.testing.opinfo import ALL, FLOATS, Function, Maker, OpInfo, Sample
from autobit.testing.tables import refusals

# These all go through one mechanism, so a float and an integer stand for the other dtypes.
_DTYPES = (dt.int32, dt.float32, dt.float64)
# The others are SciPy's, or loops over the degree, and keep their eager kernels in a replay.
_LOWERED = {f"special.{name}" for name in ("xlog1py", "entr", "ndtr", "spherical_bessel_j0")}
_WHOLE_LINE, _POSITIVE = (-4, 4), (1, 5)


def _of_one(name: str, reference: Function, domain: tuple[float, float], *edges: float) -> OpInfo:
    def samples(make: Maker) -> Iterator[Sample]:
        yield Sample(make((2, 3), low=domain[0], high=domain[1]))
        if edges and make.dtype.is_floating_point:
            yield Sample(make.of([*edges, math.nan])).values_only()

    return OpInfo(
        name,
        samples,
        lambda x: reference(x * 1.0),
        _DTYPES,
        eager_in=() if name in _LOWERED else ALL,
    )


def _of_two(name: str, reference: Function, *, varies_first: bool = False) -> OpInfo:
    def samples(make: Maker) -> Iterator[Sample]:
        first = make((2, 3), low=2, high=5, constant=not varies_first)
        yield Sample(first, make(3, low=1, high=5))
        yield Sample(0 if varies_first else 2.5, make(2, low=1, high=5))

    return OpInfo(
        name,
        samples,
        lambda x, y: reference(x * 1.0, y * 1.0),
        _DTYPES,
        eager_in=() if name in _LOWERED else ALL,
    )


def _polygamma_samples(make: Maker) -> Iterator[Sample]:
    for order in (2, 0, 1):
        yield Sample(order, make(3, low=1, high=4))


def _mvlgamma_samples(make: Maker) -> Iterator[Sample]:
    for dimension in (3, 1):
        yield Sample(make(3, low=2, high=5), dimension)


def _degrees(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 1), low=-1, high=2), make.of([-1, 0, 1, 2, 4], dtype=dt.int64))
    yield Sample(make(()), 3.7)


def _polynomial(name: str, of_degree: Function, *, shifted: bool = False) -> OpInfo:
    def reference(x: Any, n: Any) -> Any:
        at = np.vectorize(lambda x, n: float(of_degree(int(n), x)) if n >= 0 else 0.0)
        return at(2.0 * x - 1 if shifted else x * 1.0, n)

    return OpInfo(
        f"special.{'shifted_' * shifted}{name}", _degrees, reference, FLOATS[2:], eager_in=ALL
    )


_CHEBYSHEV: dict[str, Function] = {
    "t": special.eval_chebyt,
    "u": special.eval_chebyu,
    "v": lambda n, x: special.eval_chebyu(n, x) - special.eval_chebyu(n - 1, x),
    "w": lambda n, x: special.eval_chebyu(n, x) + special.eval_chebyu(n - 1, x),
}

OPINFOS = [
    _of_one("lgamma", np.vectorize(math.lgamma), _POSITIVE, -2.5, math.inf, -math.inf),
    _of_one("digamma", special.psi, _POSITIVE, 0, -0.0, -1, -0.5),
    OpInfo(
        "polygamma",
        _polygamma_samples,
        special.polygamma,
        _DTYPES,
        without=("method", "in_place"),
        eager_in=ALL,
    ),
    OpInfo(
        "polygamma_",
        lambda make: [Sample(make(3, low=1, high=4), 1)],
        lambda x, n: special.polygamma(n, x),
        FLOATS,
        errors=refusals(([(2,), -1], RuntimeError, "not negative")),
        eager_in=ALL,
    ),
    OpInfo(
        "mvlgamma",
        _mvlgamma_samples,
        special.multigammaln,
        _DTYPES,
        errors=refusals(([(2,), 0], RuntimeError, "p=0")),
        eager_in=ALL,
    ),
    _of_two("igamma", lambda x, y: stats.gamma.cdf(y, x)),
    _of_two("igammac", lambda x, y: stats.gamma.sf(y, x)),
    _of_two("special.zeta", special.zeta),
    _of_two("special.xlog1py", special.xlog1py, varies_first=True),
    _of_one("special.entr", special.entr, _POSITIVE, 0, -1, math.inf),
    _of_one("special.erfcx", special.erfcx, (-1, 4), 1e6),
    _of_one("special.ndtr", special.ndtr, _WHOLE_LINE, -math.inf, math.inf),
    _of_one("special.log_ndtr", special.log_ndtr, _WHOLE_LINE, -100, 100),
    _of_one("special.ndtri", special.ndtri, (0, 1), 0, 1, 2),
    _of_one("i0", np.i0, _WHOLE_LINE, 0),
    _of_one("special.i1", lambda x: special.iv(1, x), _WHOLE_LINE, 0),
    _of_one("special.i0e", lambda x: special.ive(0, x), _WHOLE_LINE, 0, 1e4),
    _of_one("special.i1e", lambda x: special.ive(1, x), _WHOLE_LINE, 0, -1e4),
    _of_one("special.bessel_j0", lambda x: special.jv(0, x), _WHOLE_LINE),
    _of_one("special.bessel_j1", lambda x: special.jv(1, x), _WHOLE_LINE),
    _of_one("special.bessel_y0", lambda x: special.yv(0, x), _POSITIVE, 0, -1),
    _of_one("special.bessel_y1", lambda x: special.yv(1, x), _POSITIVE, 0, -1),
    _of_one("special.modified_bessel_k0", lambda x: special.kv(0, x), _POSITIVE, 0, -1),
    _of_one("special.modified_bessel_k1", lambda x: special.kv(1, x), _POSITIVE, 0, -1),
    _of_one("special.scaled_modified_bessel_k0", lambda x: special.kve(0, x), _POSITIVE),
    _of_one("special.scaled_modified_bessel_k1", lambda x: special.kve(1, x), _POSITIVE),
    _of_one(
        "special.spherical_bessel_j0",
        lambda x: special.spherical_jn(0, abs(x)),
        _WHOLE_LINE,
        0,
        math.inf,
    ),
    _of_one("special.airy_ai", lambda x: special.airy(x)[0], _WHOLE_LINE),
    *(
        _polynomial(f"chebyshev_polynomial_{kind}", of_degree, shifted=shifted)
        for kind, of_degree in _CHEBYSHEV.items()
        for shifted in (False, True)
    ),
    _polynomial("hermite_polynomial_h", special.eval_hermite),
    _polynomial("hermite_polynomial_he", special.eval_hermitenorm),
    _polynomial("laguerre_polynomial_l", special.eval_laguerre),
    _polynomial("legendre_polynomial_p", special.eval_legendre),
]
