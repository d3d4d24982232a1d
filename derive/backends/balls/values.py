"""The values of symbols at one point: always as balls, and exactly where that is possible."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import sympy as sp
from flint import acb

from resolvent.derive.backends.balls.evaluation import compile_balls, to_ball

# An exact power is not expanded past this size.
EXACT_BITS, FACTORED_BITS = 50_000, 600
NOT_FINITE = (sp.nan, sp.zoo, sp.oo, -sp.oo, sp.AccumBounds)
FUNCTIONS = (sp.Function, sp.Max, sp.Min)


@lru_cache(maxsize=1024)
def compiled(
    expressions: tuple[sp.Expr, ...],
) -> tuple[tuple[sp.Symbol, ...], Callable[[Sequence[acb]], list[acb]]]:
    """The free symbols of the expressions, and the expressions as a function of them."""
    symbols = tuple(sorted(sp.Tuple(*expressions).free_symbols, key=sp.default_sort_key))
    return symbols, compile_balls(expressions, symbols)


def settle(node: sp.Basic, exact: Mapping[sp.Symbol, sp.Expr]) -> sp.Basic:
    """Substitute exact values, so that ties are decided. A pole anywhere makes the result nan."""
    if node.is_Atom:
        return exact.get(node, node)
    if isinstance(node, sp.Piecewise):
        pieces = [(settle(value, exact), settle(condition, exact)) for value, condition in node.args]
        pieces = [piece for piece in pieces if piece[1] is not sp.nan]
        return sp.Piecewise(*pieces) if pieces else sp.nan
    if not isinstance(node, (sp.Add, sp.Mul, sp.Pow, sp.logic.boolalg.Boolean, *FUNCTIONS)):
        # An expectation keeps its symbols, but no ball can stand for an infinite one.
        return node.xreplace({s: value for s, value in exact.items() if value.is_infinite})
    args = [settle(arg, exact) for arg in node.args]
    if sp.nan in args:
        return sp.nan
    if node.is_Pow and args[1].is_Rational and args[0] not in (0, 1, -1):
        numbers = [abs(part) for n in args[0].atoms(sp.Rational) for part in (n.p, n.q)]
        if max(numbers, default=0).bit_length() * max(abs(args[1].p), args[1].q) > EXACT_BITS:
            return node
        # SymPy tries to factor what stands under a root.
        if not all(n.bit_length() < FACTORED_BITS or sp.integer_nthroot(n, args[1].q)[1] for n in numbers):
            return node
    # Signs of transcendental numbers are left to balls: SymPy guesses them, and hangs on exp(exp(exp(10))).
    nested = isinstance(node, FUNCTIONS) and any(a.has(sp.Function) for a in args)
    nested = nested and not any(a.is_Atom and a.is_infinite for a in args)
    try:
        value = node.func(*args, evaluate=False) if nested else node.func(*args)
    except (TypeError, ValueError):  # An order between values that are not real.
        return sp.nan
    except (MemoryError, OverflowError):  # SymPy tried to write out a tower of exponentials.
        return node
    if (value.is_Mul or value.is_Pow) and value.is_number and value.has(sp.I) and not value.has(sp.Function):
        value = value.expand() if all(abs(p.exp) <= 64 for p in value.atoms(sp.Pow)) else value
    diverges = value.is_Atom and value.is_infinite and not any(a.has(sp.oo, -sp.oo) for a in args)
    return sp.nan if value is sp.zoo or diverges or isinstance(value, sp.AccumBounds) else value


@dataclass
class Values:
    """Balls at the current precision. `formulas` holds what `exact` may still be extended by."""

    balls: dict[sp.Symbol, acb] = field(default_factory=dict)
    exact: dict[sp.Symbol, sp.Expr] = field(default_factory=dict)
    formulas: dict[sp.Symbol, sp.Expr] = field(default_factory=dict)

    def know(self, symbol: sp.Symbol, value: sp.Expr) -> None:
        self.exact[symbol] = value
        self.balls[symbol] = acb("nan") if value.has(*NOT_FINITE) else to_ball(value)

    def known(self) -> Mapping[sp.Symbol, sp.Expr]:
        """Every exact value, those of earlier assignments included."""
        for symbol, formula in self.formulas.items():
            value = settle(formula, self.exact)
            bits = (max(abs(n.p), n.q).bit_length() for n in value.atoms(sp.Rational))
            # Along a chain the digits can double at each level.
            if value.is_number and max(bits, default=0) <= EXACT_BITS and sp.count_ops(value) < 200:
                self.exact[symbol] = value
        self.formulas.clear()
        return self.exact

    def settle(self, expression: sp.Expr) -> sp.Expr:
        return settle(expression, self.known())

    def enclose(self, expressions: Sequence[sp.Expr]) -> list[acb]:
        symbols, function = compiled(tuple(expressions))
        return function([self.balls[symbol] for symbol in symbols])

    def decide(self, expression: sp.Expr) -> acb:
        """An enclosure in which exact ties are decided. It is slower than `enclose`."""
        settled = self.settle(expression)
        return acb("nan") if settled.is_Atom and settled.has(*NOT_FINITE) else self.enclose([settled])[0]
