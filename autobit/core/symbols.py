"""Sizes that are not known yet, and what code has assumed of them.

Note [Sizes as symbols]
A `Sym` is a polynomial in the sizes `s[0]`, `s[1]` and so on, each of which is at least 2. It
stands in for an int in layouts and parameters, so the code that works out shapes runs on it
unchanged. A comparison that does not hold for all sizes is answered for the `Scope`'s sample, and
that answer becomes a guard. Any other use as a number pins it to the sample, by a guard too. So
whatever is worked out in a scope is right for all sizes that pass its guards.

Caches would lose guards, so the symbols of one scope are equal to those of no other.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from numbers import Integral, Number
from typing import Any

# By monomial, its coefficient. A factor is the text of a size, or that of a quotient.
Terms = dict[tuple[str, ...], int]
Sizes = tuple[Any, ...]

SMALLEST = 2
_NO_NAMES: dict[str, Any] = {"__builtins__": {}}


class Unsized(Exception):
    """Code that has to serve all sizes needs the value of one."""


class Scope:
    """One run of some code on symbols.

    The compiler's scope `is_strict`: there, a pin raises `Unsized`, and two different formulas
    count as unequal with no guard, since the passes only ever gain from an equality.
    """

    def __init__(self, sample: Iterable[int] = (), *, is_strict: bool = False) -> None:
        self.sample: list[int] = []
        self.symbols: Sizes = ()
        self.guards: dict[str, None] = {}
        self.is_strict, self.is_pinned, self.is_open = is_strict, False, True
        self.extend(sample)

    def extend(self, sample: Iterable[int]) -> None:
        """Add symbols, until there is one for each of these sizes."""
        for value in [*sample][len(self.sample) :]:
            self.sample.append(value)
            self.symbols += (_from_terms({(f"s[{len(self.symbols)}]",): 1}, self),)

    def decide(self, claim: str) -> bool:
        if not self.is_open:
            raise Unsized(f"{claim} is asked after the guards have been collected")
        holds = evaluator(claim)(self.sample)
        self.guards[claim if holds else f"not {claim}"] = None
        return holds


@functools.lru_cache(maxsize=1 << 14)
def evaluator(text: str) -> Callable[[Sequence[Any]], Any]:
    """A formula as a function of the sizes. All such text is written in this module."""
    return eval(f"lambda s: {text}", _NO_NAMES)


def all_hold(guards: Iterable[str]) -> Callable[[Sequence[int]], bool]:
    """In order, since one may keep a later one from dividing by zero."""
    return evaluator(" and ".join(guards) or "True")


def _text_of(terms: Terms) -> str:
    return "+".join(
        ["*".join(x if n == 1 and x else (str(n), *x)) for x, n in sorted(terms.items())]
    )


def _from_terms(terms: Terms, scope: Scope) -> Any:
    terms = {x: n for x, n in terms.items() if n}
    return Sym(terms, scope) if any(terms) else terms.get((), 0)


def _terms_of(x: Any) -> Terms | None:
    if type(x) is Sym:
        return x.terms
    return {(): int(x)} if type(x) is int or isinstance(x, Integral) else None


def _least(terms: Terms) -> float:
    """A lower bound. Quotients are never negative."""
    shifted: Counter[tuple[str, ...]] = Counter()
    for factors, n in terms.items():
        for kept in itertools.product((False, True), repeat=len(factors)):
            floors = [SMALLEST * (x[0] == "s") for x, k in zip(factors, kept) if not k]
            shifted[tuple(itertools.compress(factors, kept))] += n * math.prod(floors)
    return shifted[()] if all(n >= 0 for x, n in shifted.items() if x) else -math.inf


@functools.lru_cache(maxsize=4096)
def _range(terms: tuple[tuple[tuple[str, ...], int], ...]) -> tuple[float, float]:
    return _least(dict(terms)), -_least({x: -n for x, n in terms})


def _exact_quotient(dividend: Any, divisor: Any, scope: Scope) -> Any:
    """By long division; None if it leaves anything over."""

    def leading(x: Any) -> tuple[Counter[str], int]:
        terms: Any = _terms_of(x)
        factors = min(terms, key=lambda x: (-len(x), x))
        return Counter(factors), terms[factors]

    quotient, (factors, n) = 0, leading(divisor)
    while type(dividend) is Sym or dividend:
        own, m = leading(dividend)
        if m % n or factors - own:
            return None
        term = _from_terms({tuple(sorted((own - factors).elements())): m // n}, scope)
        quotient, dividend = quotient + term, dividend - term * divisor
    return quotient


class Formula:
    """A real number that follows from the sizes, such as one over a count."""

    __slots__ = ("scope", "text")
    __array_ufunc__ = None  # so that a NumPy scalar on the left gives way

    def __init__(self, text: str, scope: Scope) -> None:
        self.text, self.scope = text, scope

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # for the checks of arguments, which use `isinstance`
        return float

    @property
    def sample(self) -> Any:
        return evaluator(self.text)(self.scope.sample)

    def pinned(self) -> Any:
        if self.scope.is_strict:
            raise Unsized(f"it needs the value of {self.text}")
        self.scope.is_pinned = True
        self.scope.decide(f"{self.text} == {self.sample!r}")
        return self.sample

    def _with(self, symbol: str, other: Any, *, is_right: bool = False) -> Any:
        if hasattr(other, "_layout"):
            return NotImplemented  # a tensor takes it as it is
        if not isinstance(other, (Integral, float)) or not math.isfinite(sample_of(other)):
            pair = (other, self.pinned()) if is_right else (self.pinned(), other)
            return evaluator(f"s[0] {symbol} s[1]")(pair)
        texts = [f"({text_of(x)})" for x in (self, other)]
        text = symbol.join(texts[::-1] if is_right else texts)
        return self.scope.decide(text) if symbol[0] in "<>=" else Formula(text, self.scope)

    def __repr__(self) -> str:
        return self.text

    def __hash__(self) -> int:
        return hash((self.text, id(self.scope)))

    def __eq__(self, other: object) -> bool:
        if is_symbolic(other) and (other.text == self.text or other.scope is not self.scope):  # type: ignore[attr-defined]
            return other.scope is self.scope  # type: ignore[attr-defined]
        return self._with("==", other) if isinstance(other, Number) else NotImplemented

    def __bool__(self) -> bool:
        return self != 0

    def __float__(self) -> float:
        return float(self.pinned())

    def __int__(self) -> int:
        return int(self.pinned())

    def __floor__(self) -> int:
        return math.floor(self.pinned())

    def __ceil__(self) -> int:
        return math.ceil(self.pinned())

    def __abs__(self) -> Any:
        return self if self >= 0 else -self

    def __neg__(self) -> Any:
        return self * -1

    def __add__(self, other: Any) -> Any:
        return self._with("+", other)

    def __sub__(self, other: Any) -> Any:
        return self._with("-", other)

    def __mul__(self, other: Any) -> Any:
        return self._with("*", other)

    def __radd__(self, other: Any) -> Any:
        return self + other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __rmul__(self, other: Any) -> Any:
        return self * other

    def __truediv__(self, other: Any) -> Any:
        return self._with("/", other) if other != 0 else self.pinned() / other

    def __rtruediv__(self, other: Any) -> Any:
        return self._with("/", other, is_right=True) if self else other / self.pinned()

    def __pow__(self, other: Any) -> Any:
        is_tame = type(other) is float and abs(other) <= 2 and self > 0
        return self._with("**", other) if is_tame else self.pinned() ** other

    def __ge__(self, other: Any) -> bool:
        return self._with(">=", other)

    def __le__(self, other: Any) -> bool:
        return self._with("<=", other)

    def __gt__(self, other: Any) -> bool:
        return self._with(">", other)

    def __lt__(self, other: Any) -> bool:
        return self._with("<", other)

    def conjugate(self) -> Any:
        return self

    real, imag = property(conjugate), 0


class Sym(Formula):
    """An integer that follows from the sizes. One that does not depend on any is a plain int."""

    __slots__ = ("terms",)

    def __init__(self, terms: Terms, scope: Scope) -> None:
        self.terms, self.text, self.scope = terms, _text_of(terms), scope

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return int

    __hash__ = Formula.__hash__

    @property
    def range(self) -> tuple[float, float]:
        """Bounds that hold for all sizes."""
        return _range(tuple(self.terms.items()))

    @property
    def sample(self) -> int:
        sizes = self.scope.sample
        return sum([n * math.prod([evaluator(y)(sizes) for y in x]) for x, n in self.terms.items()])

    def __index__(self) -> int:
        return self.pinned()

    def __add__(self, other: Any) -> Any:
        if (terms := _terms_of(other)) is None:
            return Formula.__add__(self, other)
        sums = {x: self.terms.get(x, 0) + n for x, n in terms.items()}
        return _from_terms(self.terms | sums, self.scope)

    def __sub__(self, other: Any) -> Any:
        return Formula.__sub__(self, other) if _terms_of(other) is None else self + -other

    def __mul__(self, other: Any) -> Any:
        if type(other) is int:
            terms = {x: n * other for x, n in self.terms.items()}
            return self if other == 1 else other and Sym(terms, self.scope)
        if (terms := _terms_of(other)) is None:  # type: ignore[assignment]
            return Formula.__mul__(self, other)
        products: Terms = {}
        for (first, m), (second, n) in itertools.product(self.terms.items(), terms.items()):
            factors = tuple(sorted(first + second))
            products[factors] = products.get(factors, 0) + m * n
        return _from_terms(products, self.scope)

    def __pow__(self, other: Any) -> Any:
        is_whole = type(other) is int and 0 <= other <= 4
        return math.prod([self] * other) if is_whole else Formula.__pow__(self, other)

    def _quotient(self, dividend: Any, divisor: Any) -> Any:
        if _terms_of(dividend) is None or _terms_of(divisor) is None or not divisor:
            self.pinned()
            return sample_of(dividend) // sample_of(divisor)
        if (exact := _exact_quotient(dividend, divisor, self.scope)) is not None:
            return exact
        if divisor < 0:
            dividend, divisor = -dividend, -divisor
        terms: Any = _terms_of(dividend)
        if _least(terms) < 0 and dividend < 0:
            return -self._quotient(divisor - 1 - dividend, divisor)
        if type(divisor) is not Sym and all(n % divisor == 0 for x, n in terms.items() if x):
            return _from_terms({x: n // divisor for x, n in terms.items()}, self.scope)
        return Sym({(f"(({text_of(dividend)})//({text_of(divisor)}))",): 1}, self.scope)

    def __floordiv__(self, other: Any) -> Any:
        return self._quotient(self, other)

    def __rfloordiv__(self, other: Any) -> Any:
        return self._quotient(other, self)

    def __mod__(self, other: Any) -> Any:
        return self - self // other * other

    def __rmod__(self, other: Any) -> Any:
        if _terms_of(other) is not None and -self <= other < self:
            return other if other >= 0 else other + self
        return other - other // self * self

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def _is_at_least(self, difference: Any, bound: int) -> bool:
        if type(difference) is not Sym:
            return difference >= bound
        least, most = difference.range
        if least >= bound or most < bound:
            return least >= bound
        return self.scope.decide(f"{difference.text} >= {bound}")

    def __ge__(self, other: Any) -> bool:
        return self._is_at_least(self - other, 0) if _terms_of(other) else self._with(">=", other)

    def __gt__(self, other: Any) -> bool:
        return self._is_at_least(self - other, 1) if _terms_of(other) else self._with(">", other)

    def __le__(self, other: Any) -> bool:
        return self._is_at_least(other - self, 0) if _terms_of(other) else self._with("<=", other)

    def __lt__(self, other: Any) -> bool:
        return self._is_at_least(other - self, 1) if _terms_of(other) else self._with("<", other)

    def __eq__(self, other: Any) -> bool:
        if self is other or (type(other) is int and other < self.range[0]):
            return self is other
        if _terms_of(other) is None or (type(other) is Sym and other.scope is not self.scope):
            return Formula.__eq__(self, other)
        if type(difference := self - other) is not Sym:
            return not difference
        if difference.range[0] > 0 or difference.range[1] < 0:
            return False
        if self.scope.is_strict and (type(other) is Sym or other not in (0, 1)):
            return False
        common = math.gcd(*difference.terms.values())
        return self.scope.decide(
            f"{_text_of({x: n // common for x, n in difference.terms.items()})} == 0"
        )


def is_symbolic(x: Any) -> bool:
    return type(x) is Sym or type(x) is Formula


def text_of(x: Any) -> str:
    """Of a number or a formula."""
    return x.text if is_symbolic(x) else repr(float(x) if isinstance(x, float) else int(x))


def sample_of(x: Any) -> Any:
    """A number that a formula has been, for choices that every size may live with."""
    return x.sample if is_symbolic(x) else x


def as_index(x: Any) -> int:
    """`operator.index`, which pins nothing."""
    return x if type(x) is Sym else operator.index(x)  # type: ignore[return-value]


def exact_quotient(dividend: Any, divisor: Any) -> Any:
    """None unless the divisor goes into it for all sizes."""
    for x in dividend, divisor:
        if type(x) is Sym:
            return _exact_quotient(dividend, divisor, x.scope)
    return None if dividend % divisor else dividend // divisor


def by_threshold(x: Formula, bound: float, below: Any, otherwise: Any) -> Any:
    """A choice that is made anew for each set of sizes, and so needs no guard."""
    return Formula(f"({text_of(below)} if {x.text} < {bound} else {text_of(otherwise)})", x.scope)
