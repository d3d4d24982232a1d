"""Truncated series in real powers of a small positive quantity ω."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import sympy as sp

from resolvent.derive.calculus.asymptotics.signs import Exponent

T = sp.Dummy("t", positive=True)
# log t. Where ω is t, a coefficient may be a formula in it.
LOG = sp.Dummy("log_t", negative=True)


@dataclass(frozen=True)
class Series:
    """Σ terms[p]·ωᵖ, with a remainder below ω^order times what varies more slowly than any power of ω.

    A power is a rational or an Exponent. A coefficient varies that slowly too, and may vanish.
    """

    terms: Mapping[Any, sp.Expr]
    order: Any = sp.oo

    @staticmethod
    def of(terms: Mapping[Any, sp.Expr], order: Any = sp.oo) -> "Series":
        kept = sorted(p for p, c in terms.items() if c != 0 and p < order)
        return Series({sp.S(p) if isinstance(p, int) else p: sp.S(terms[p]) for p in kept}, order)

    @property
    def valuation(self) -> Any:
        """A lower bound on the power of ω that the series behaves like."""
        return next(iter(self.terms), self.order)

    @property
    def is_rational(self) -> bool:
        return not any(isinstance(p, Exponent) for p in self.terms)

    def __add__(self, other: "Series") -> "Series":
        terms = {p: self.terms.get(p, 0) + other.terms.get(p, 0) for p in [*self.terms, *other.terms]}
        return Series.of(terms, min(self.order, other.order))

    def __sub__(self, other: "Series") -> "Series":
        return self + other.scaled(sp.S.NegativeOne)

    def scaled(self, factor: sp.Expr, power: Any = sp.S.Zero) -> "Series":
        """The series times factor·ω^power."""
        return Series.of({p + power: c * factor for p, c in self.terms.items()}, self.order + power)

    def times(self, other: "Series", depth: Any) -> "Series":
        """The product, to at most `depth` powers beyond its first."""
        order = min(self.order + other.valuation, other.order + self.valuation)
        # To compare a parameter with the depth would split its domain for nothing.
        cut = self.valuation + other.valuation + depth if self.is_rational and other.is_rational else sp.oo
        terms: dict[Any, sp.Expr] = defaultdict(int)
        for p, a in self.terms.items():
            for q, b in other.terms.items():
                if p + q < cut:
                    terms[p + q] += a * b
                else:
                    order = min(order, p + q)
        return Series.of(terms, order)

    def into(self, coefficient: Callable[[int], "sp.Expr | Series"], depth: sp.Expr) -> "Series":
        """Σ coefficient(k)·selfᵏ, for a series that tends to 0 and the Taylor coefficients of a function."""

        def term(k: int) -> Series:
            return found if isinstance(found := coefficient(k), Series) else constant(found)

        first = self.valuation
        reach = (
            min(first + depth, first * (2 + 6 * depth)) if self.is_rational else first * sp.ceiling(1 + depth)
        )
        total, power, k, end = term(0), self, 1, min(self.order, reach)
        while power.valuation < end:
            total += power.times(term(k), sp.oo)
            power, k = power.times(self, end - power.valuation), k + 1
        return Series.of(total.terms, min(total.order, end))


def constant(value: sp.Expr) -> Series:
    return Series.of({sp.S.Zero: value})
