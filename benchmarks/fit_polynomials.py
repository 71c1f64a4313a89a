"""Fit the polynomials of the vector math. Needs mpmath.

python benchmarks/fit_polynomials.py > autobit/ir/scalar/coefficients.py
"""

import mpmath as mp
import numpy as np

mp.mp.dps = 80
NODES, REWEIGHTINGS = 96, 6
TOLERANCE = 0.4  # the error that a fit may add, in units of the dtype's relative rounding error

HEADER = '''"""Polynomials for the vector math, lowest power first, by the size of a float in bytes.

Written by `benchmarks/fit_polynomials.py`. Each is the shortest whose share of the relative error
of its function stays under half a rounding. It is a least-squares fit on Chebyshev nodes,
reweighted toward minimax, whose coefficients are rounded one by one while the rest make up for it.
"""
'''


def fits(single):
    """Name, meaning, interval, and x -> (P(x), the relative error that a unit error of P makes)."""
    quarter = (1.01 * mp.pi / 4) ** 2

    def expm1(r):
        return (mp.expm1(r) - r) / r**2, r**2 / mp.expm1(r)

    def log(z):
        return (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z, z / 2

    def odd(function):
        def target(z):
            ratio = function(mp.sqrt(z)) / mp.sqrt(z)
            return (ratio - 1) / z, z / ratio

        return target

    def cos(z):
        return (mp.cos(mp.sqrt(z)) - 1) / z, z / mp.cos(mp.sqrt(z))

    def erf(x):
        return -mp.log(mp.erfc(x)) / x - 1, x * mp.erfc(x) / mp.erf(x)

    def erfc(q):
        t = (q + 1) / 2
        x = 3 * t / (1 - t)
        scaled = (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)
        return (scaled - 1) / t, t / scaled

    return [
        ("EXPM1", "expm1(r) = r + r^2 P(r), for |r| <= log(2) / 2", -0.347, 0.347, expm1),
        ("LOG", "log((1 + s) / (1 - s)) = 2 s + s^3 P(s^2), for |s| <= 0.172", 0, 0.0295, log),
        ("SIN", "sin(r) = r + r^3 P(r^2), for |r| <= pi / 4", 0, quarter, odd(mp.sin)),
        ("COS", "cos(r) = 1 + r^2 P(r^2), for |r| <= pi / 4", 0, quarter, cos),
        ("ATAN", "atan(t) = t + t^3 P(t^2), for |t| <= 1", 0, 1, odd(mp.atan)),
        ("ERF", "erf(x) = -expm1(-x - x P(x)), for 0 <= x <= 4 or 6", 0, 4 if single else 6, erf),
        (
            "ERFC",
            "erfc(x) = exp(-x^2) (1 + t P(2 t - 1)) / (1 + 2 x), for t = x / (x + 3)",
            -1,
            0.55 if single else 0.81,
            erfc,
        ),
    ]


def solve(basis, wanted, weights):
    weighted = basis.T * weights
    found = mp.lu_solve(mp.matrix((weighted @ basis).tolist()), mp.matrix(list(weighted @ wanted)))
    return np.array(list(found))


def fit(low, high, target, dtype):
    turns = [(1 - mp.cospi((n + mp.mpf(0.5)) / NODES)) / 2 for n in range(NODES)]
    nodes = np.array([low + (high - low) * turn for turn in turns])
    values, effects = np.array([target(x) for x in nodes]).T
    allowed = TOLERANCE * float(np.finfo(dtype).eps) / 2
    for terms in range(2, 30):
        basis = np.array([effects * nodes**power for power in range(terms)]).T
        wanted, weights = effects * values, np.ones(NODES, object)
        for _ in range(REWEIGHTINGS):
            errors = abs(basis @ solve(basis, wanted, weights) - wanted)
            if errors.max() > 4 * allowed:
                break
            weights = weights * errors / errors.max()
        if errors.max() <= allowed:
            rounded = []
            for power in range(terms):
                rounded.append(dtype(float(solve(basis[:, power:], wanted, weights)[0])))
                wanted = wanted - basis[:, power] * float(rounded[-1])
            return rounded
    raise RuntimeError(f"no polynomial fits {target.__name__}")


if __name__ == "__main__":
    print(HEADER + "\n# fmt: off")
    for single, double in zip(fits(True), fits(False)):
        print(f"# {single[1]}\n{single[0]} = {{")
        for (_, _, *problem), dtype in ((single, np.float32), (double, np.float64)):
            numbers = [f"{c!s}," for c in fit(*problem, dtype)]
            step = 5 if dtype is np.float32 else 3
            rows = [" ".join(numbers[n : n + step]) for n in range(0, len(numbers), step)]
            print(f"    {dtype().itemsize}: (", *rows, sep="\n        ", end="\n    ),\n")
        print("}")
