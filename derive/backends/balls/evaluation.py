"""Expressions evaluated in Arb's ball arithmetic, at the current `flint.ctx.prec`."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import sympy as sp
from flint import acb

from resolvent.derive.backends.balls.averages import average
from resolvent.derive.backends.balls.program import Program


@lru_cache(maxsize=1024)
def _program(expressions: tuple[sp.Expr, ...], symbols: tuple[sp.Symbol, ...]) -> Program:
    return Program([sp.sympify(expression, strict=True) for expression in expressions], symbols, average)


def compile_balls(
    expressions: Sequence[sp.Expr], symbols: Sequence[sp.Symbol]
) -> Callable[[Sequence[acb]], list[acb]]:
    """A function from balls for `symbols` to balls that hold every value `expressions` take on them.

    A ball that is not finite means that the expression is, or may be, undefined there.
    """
    return _program(tuple(expressions), tuple(symbols))


def to_ball(value: sp.Expr) -> acb:
    """An exact constant."""
    return compile_balls([value], [])([])[0]
