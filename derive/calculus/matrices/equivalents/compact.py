"""How long a rational function is when it is factored and collected, and that formula."""

from collections import Counter
from collections.abc import Callable
from math import prod

import sympy as sp

from resolvent.derive.calculus.matrices.equivalents.scalars import (
    GENERATORS,
    Polynomial,
    Ratio,
    by_powers,
    factorised,
    terms,
    variables,
)

# A difference can lose digits and hides a sign, so it counts as this many more characters.
DIFFERENCE = 6
# A longer polynomial is measured as it stands, and a longer dividend is not split.
MAX_COLLECTED, MAX_SPLIT = 60, 24

Name = Callable[[int], sp.Expr]


def _plain_length(polynomial: Polynomial) -> int:
    return len(str(polynomial))


def _collected(polynomial: Polynomial, variable: int) -> list[Polynomial]:
    return [c * GENERATORS[variable] ** k for k, c in enumerate(by_powers(polynomial, variable)) if c != 0]


def _differences(polynomial: Polynomial) -> int:
    subtracted = sum(c < 0 for c in polynomial.coeffs())
    return min(subtracted, len(polynomial) - subtracted, 3)


def _constant(polynomial: Polynomial) -> int:
    """Its last term, if that is a number."""
    return int(polynomial.coeffs()[-1]) if "x" not in str(polynomial).rpartition(" ")[2] else 0


def orientation(factor: Polynomial) -> int:
    return -1 if _constant(factor) < 0 else 1


class Compact:
    """Remembers its results. A polynomial in `named` counts as one symbol."""

    def __init__(self) -> None:
        self.named: dict[str, sp.Expr] = {}
        self._best: dict[str, tuple[int, int | None]] = {}

    def _product_length(self, polynomial: Polynomial, of_sum: Callable[[Polynomial], int]) -> int:
        number, factors = factorised(polynomial)
        length = (len(str(abs(number))) + 1) * (abs(number) != 1 or not factors)
        for factor, power in factors:
            is_symbol = len(factor) == 1 or str(factor) in self.named
            length += (5 if is_symbol else of_sum(factor) + 3) + 3 * (power > 1)
        return length

    def _collected_length(
        self, polynomial: Polynomial, variable: int, of_sum: Callable[[Polynomial], int]
    ) -> int:
        parts = _collected(polynomial, variable)
        return sum(self._product_length(part, of_sum) + 2 for part in parts) - 3

    def _sum(self, polynomial: Polynomial) -> tuple[int, int | None]:
        """The length of an irreducible sum, and the variable to collect it in."""
        if (key := str(polynomial)) not in self._best:
            best: tuple[int, int | None] = len(key), None
            counts = Counter(name[:3] for name in key.split("x")[1:])
            if len(polynomial) > 2 and (shared := [int(name) for name, n in counts.most_common(6) if n > 1]):
                variable = min(shared, key=lambda v: self._collected_length(polynomial, v, _plain_length))
                length = self._collected_length(polynomial, variable, lambda p: self._sum(p)[0])
                best = min(best, (length, variable), key=lambda pair: pair[0])
            self._best[key] = best
        return self._best[key]

    def length(self, value: Ratio, is_quick: bool = False) -> int:
        def of_sum(factor: Polynomial) -> int:
            is_plain = is_quick or len(factor) > MAX_COLLECTED
            return (_plain_length(factor) if is_plain else self._sum(factor)[0]) + DIFFERENCE * _differences(
                factor
            )

        return sum(self._product_length(side, of_sum) for side in (value.top, value.bottom))

    def _written_sum(self, polynomial: Polynomial, sign: int, name: Name) -> sp.Expr:
        if str(polynomial) in self.named:
            return sign * self.named[str(polynomial)]
        if (variable := self._sum(polynomial)[1]) is None:
            return sp.Add(
                *(sp.Mul(sign * c, *(name(v) ** k for v, k in t.items())) for c, t in terms(polynomial))
            )
        return sp.Add(*(self.written(Ratio(sign * part), name) for part in _collected(polynomial, variable)))

    def written(self, value: Ratio, name: Name) -> sp.Expr:
        """A constant term is shown as added, and a difference with none is turned so that no sign leads."""
        if not value:
            return sp.S.Zero
        (above, top), (below, bottom) = factorised(value.top), factorised(value.bottom)
        factors = [*top, *((factor, -power) for factor, power in bottom)]
        signs = [orientation(factor) for factor, _ in factors]
        number = sp.Rational(above, below) * prod(
            s ** abs(p) for s, (_, p) in zip(signs, factors, strict=True)
        )
        for k, (factor, power) in enumerate(factors):
            is_free = str(factor) not in self.named and _constant(factor) == 0 and _differences(factor)
            if number < 0 and power % 2 and is_free:
                number, signs[k] = -number, -signs[k]
        parts = (self._written_sum(x, s, name) ** power for s, (x, power) in zip(signs, factors, strict=True))
        return number * sp.Mul(*parts)

    def split(self, value: Ratio) -> list[Ratio]:
        """As a sum, if a part of the dividend cancels against the divisor and that is shorter."""
        options = [[value]]
        for variable in variables(value.top) if len(value.bottom) > 1 and len(value.top) < MAX_SPLIT else ():
            parts = [Ratio(part, value.bottom) for part in _collected(value.top, variable)]
            if any(len(part.bottom) < len(value.bottom) for part in parts):
                options.append(parts)
        return min(options, key=lambda parts: sum(map(self.length, parts)))
