"""How long a rational function is when it is factored and collected, and that formula."""

from collections import Counter
from collections.abc import Callable

import sympy as sp

from resolvent.derive.calculus.matrices.equivalents.scalars import (
    GENERATORS,
    Polynomial,
    Ratio,
    by_powers,
    factorised,
    terms,
)

# A difference can lose digits and hides a sign, so it counts as this many more characters.
DIFFERENCE = 6
# A longer polynomial is measured as it stands.
MAX_COLLECTED = 60

Name = Callable[[int], sp.Expr]


def _plain_length(polynomial: Polynomial) -> int:
    return len(str(polynomial))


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
        parts = [
            c * GENERATORS[variable] ** k for k, c in enumerate(by_powers(polynomial, variable)) if c != 0
        ]
        return sum(self._product_length(part, of_sum) + 2 for part in parts) - 3

    def _sum(self, polynomial: Polynomial) -> tuple[int, int | None]:
        """The length of an irreducible sum, and the variable to collect it in."""
        if (key := str(polynomial)) not in self._best:
            best: tuple[int, int | None] = len(key), None
            counts = Counter(name[:3] for name in key.split("x")[1:])
            if 2 < len(polynomial) and (shared := [int(name) for name, n in counts.most_common(6) if n > 1]):
                variable = min(shared, key=lambda v: self._collected_length(polynomial, v, _plain_length))
                length = self._collected_length(polynomial, variable, lambda p: self._sum(p)[0])
                best = min(best, (length, variable), key=lambda pair: pair[0])
            self._best[key] = best
        return self._best[key]

    def length(self, value: Ratio, is_quick: bool = False) -> int:
        def of_sum(factor: Polynomial) -> int:
            is_plain = is_quick or len(factor) > MAX_COLLECTED
            differences = sum(c < 0 for c in factor.coeffs()) > 0
            return (_plain_length(factor) if is_plain else self._sum(factor)[0]) + DIFFERENCE * differences

        return sum(self._product_length(side, of_sum) for side in (value.top, value.bottom))

    def _written_sum(self, polynomial: Polynomial, name: Name) -> sp.Expr:
        if str(polynomial) in self.named:
            return self.named[str(polynomial)]
        if (variable := self._sum(polynomial)[1]) is None:
            return sp.Add(*(sp.Mul(c, *(name(v) ** k for v, k in t.items())) for c, t in terms(polynomial)))
        parts = (
            c * GENERATORS[variable] ** k for k, c in enumerate(by_powers(polynomial, variable)) if c != 0
        )
        return sp.Add(*(self.written(Ratio(part), name) for part in parts))

    def written(self, value: Ratio, name: Name, sign: Callable[[Polynomial], int] = lambda _: 1) -> sp.Expr:
        """`sign` says which of a factor and its negative to show."""
        if not value:
            return sp.S.Zero
        number, parts = sp.S.One, []
        for side, direction in ((value.top, 1), (value.bottom, -1)):
            c, factors = factorised(side)
            number *= sp.Integer(c) ** direction
            for factor, power in factors:
                s = sign(factor) if len(factor) > 1 and str(factor) not in self.named else 1
                number *= s**power
                parts.append((s * self._written_sum(factor, name)) ** (direction * power))
        return number * sp.Mul(*parts)
