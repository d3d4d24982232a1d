"""The values of symbols at one point: always as balls, and exactly where that is possible."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import sympy as sp
from flint import acb, arb

from resolvent.derive.backends.balls.evaluation import compile_balls, to_ball
from resolvent.derive.language.substitution import EXACT_BITS, settle

NOT_FINITE = (sp.nan, sp.zoo, sp.oo, -sp.oo, sp.AccumBounds)


def sign_of(ball: acb | arb) -> int:
    """The sign of the real part, or 0 if the ball does not tell."""
    return int(ball.real > 0) - int(ball.real < 0)


@lru_cache(maxsize=1024)
def compiled(
    expressions: tuple[sp.Expr, ...],
) -> tuple[tuple[sp.Symbol, ...], Callable[[Sequence[acb]], list[acb]]]:
    """The free symbols of the expressions, and the expressions as a function of them."""
    symbols = tuple(sorted(sp.Tuple(*expressions).free_symbols, key=sp.default_sort_key))
    return symbols, compile_balls(expressions, symbols)


@dataclass
class Values:
    """Balls at the current precision. `formulas` holds what `exact` may still be extended by."""

    balls: dict[sp.Symbol, acb] = field(default_factory=dict)
    exact: dict[sp.Symbol, sp.Expr] = field(default_factory=dict)
    formulas: dict[sp.Symbol, sp.Expr] = field(default_factory=dict)

    @classmethod
    def of(cls, exact: Mapping[sp.Symbol, sp.Expr]) -> "Values":
        values = cls()
        for symbol, value in exact.items():
            values.know(symbol, value)
        return values

    def know(self, symbol: sp.Symbol, value: sp.Expr) -> None:
        self.exact[symbol] = value
        self.balls[symbol] = acb("nan") if value.has(*NOT_FINITE) else to_ball(value)

    def known(self) -> Mapping[sp.Symbol, sp.Expr]:
        """Every exact value, those of earlier assignments included."""
        for symbol, formula in self.formulas.items():
            value = self._settled(formula)
            bits = (max(abs(n.p), n.q).bit_length() for n in value.atoms(sp.Rational))
            # Along a chain the digits can double at each level.
            if value.is_number and max(bits, default=0) <= EXACT_BITS and sp.count_ops(value) < 200:
                self.exact[symbol] = value
        self.formulas.clear()
        return self.exact

    def settle(self, expression: sp.Expr) -> sp.Expr:
        self.known()
        value = self._settled(expression)
        if value.is_Piecewise and any(case.expr.is_infinite for case in value.args):
            # No ball is infinite, so that case has to be chosen here.
            tests = [x for x in value.atoms(sp.Rel) if x.free_symbols <= self.balls.keys()]
            signs = {test: self.sign(test.lhs - test.rhs) for test in tests}
            return value.xreplace({test: test.func(sign, 0) for test, sign in signs.items() if sign})
        return value

    def _settled(self, expression: sp.Expr) -> sp.Expr:
        """With the exact values put in, unless that cancels a part that may have no value."""
        doubtful: list[sp.Basic] = []
        value = settle(expression, self.exact, doubtful)
        lost = [
            x for x in dict.fromkeys(doubtful) if not value.has(x) and x.free_symbols <= self.balls.keys()
        ]
        is_sound = value is sp.nan or not lost or all(ball.is_finite() for ball in self.enclose(lost))
        return value if is_sound else expression

    def enclose(self, expressions: Sequence[sp.Expr]) -> list[acb]:
        symbols, function = compiled(tuple(expressions))
        return function([self.balls[symbol] for symbol in symbols])

    def sign(self, expression: sp.Expr) -> int | None:
        """0 if its ball holds 0, and None if it is not a finite real number."""
        (ball,) = self.enclose([expression])
        return sign_of(ball) if ball.is_finite() and ball.imag.contains(0) else None

    def decide(self, expression: sp.Expr) -> acb:
        """An enclosure in which exact ties are decided. It is slower than `enclose`."""
        settled = self.settle(expression)
        return acb("nan") if settled.is_Atom and settled.has(*NOT_FINITE) else self.enclose([settled])[0]
