"""Expressions evaluated in Arb's ball arithmetic, at the current `flint.ctx.prec`."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import sympy as sp
from flint import acb, arb

from resolvent.derive.backends.balls.averages import average
from resolvent.derive.backends.balls.company import Company
from resolvent.derive.backends.balls.program import EXTERNAL, Program
from resolvent.derive.backends.balls.proximal import ProximalPoint
from resolvent.derive.backends.balls.traces import largest_operation, trace_operation
from resolvent.derive.backends.balls.vectors import entries, values_of
from resolvent.derive.language.proximal import Proximal
from resolvent.derive.language.valued_traces import ValuedLargest, ValuedTrace
from resolvent.derive.language.vectors import Entry, Length

EXTERNAL[Proximal] = lambda node: (ProximalPoint(node.penalty, average), node.args[1:])
EXTERNAL[ValuedTrace] = trace_operation
EXTERNAL[ValuedLargest] = largest_operation
EXTERNAL[Entry] = lambda node: (entries(node.vector), [node.index])
EXTERNAL[Length] = lambda node: (partial(arb, len(values_of(node.vector))), [])


@lru_cache(maxsize=1024)
def _program(expressions: tuple[sp.Expr, ...], symbols: tuple[sp.Symbol, ...]) -> Program:
    return Program(
        [sp.sympify(expression, strict=True) for expression in expressions], symbols, Company(symbols)
    )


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
