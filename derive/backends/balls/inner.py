"""A Solved node in balls: its Kernel at the middle of the arguments, and once more to estimate the radius."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import sympy as sp
from flint import acb, arb, ctx

from resolvent.derive.backends.balls.loops import ON_PATH
from resolvent.derive.backends.balls.means import are_sharp
from resolvent.derive.backends.balls.recursion import is_broken
from resolvent.derive.calculus.subproblems import kernel_of
from resolvent.derive.kernel.stages import Kernel
from resolvent.derive.language import work
from resolvent.derive.language.arithmetic import NAN, Ball
from resolvent.derive.language.calls import Solved
from resolvent.derive.language.errors import UndefinedError
from resolvent.derive.language.model import Point
from resolvent.derive.language.rigour import approximation

# Formulas in the symbols of a kernel, at a point and at the current precision.
Evaluator = Callable[[Kernel, Point, Sequence[sp.Expr]], list[acb]]
# On an argument that is known to fewer bits than this, two values say too little of the others.
LEAST_BITS = 12
# The exact algebra of one solve, which reports no work of its own. A step along a path has none.
SOLVE_WORK = 0.004
PATH_CONDITION = 2**20


def _exact(x: acb) -> sp.Expr:
    real, imag = (int(m) * sp.Integer(2) ** int(e) for m, e in (p.mid().man_exp() for p in (x.real, x.imag)))
    return real + sp.I * imag


def _is_usable(x: acb) -> bool:
    if not x.is_finite() or not (x.contains(0) or 2**-4096 < abs(x.mid()) < 2**4096):
        return False
    return bool(x.is_exact() or x.rel_accuracy_bits() >= LEAST_BITS or abs(x) < arb(2) ** (-ctx.prec // 2))


def solved_operation(evaluator: Evaluator, node: Solved) -> tuple[Callable[..., Any], Sequence[sp.Basic]]:
    kernel = kernel_of(node.subproblem)
    names = [parameter.name for parameter in kernel.parameters]

    @lru_cache(maxsize=4096)
    def at(point: tuple[sp.Expr, ...], _: int) -> acb:
        work.spend(SOLVE_WORK * (ON_PATH.get() is None))
        formulas = [kernel.outputs["value"], *(condition.margin for condition in kernel.conditions)]
        value, *margins = evaluator(kernel, dict(zip(names, point, strict=True)), formulas)
        for condition, margin in zip(kernel.conditions, margins, strict=True):
            if is_broken(condition, margin):
                raise UndefinedError(f"{kernel.origin or kernel.name}: in {node}, {condition.breach}.")
        return value

    def operation(*arguments: Ball) -> Ball:
        balls = [acb(x) for x in arguments]
        if not all(map(_is_usable, balls)):
            return NAN
        with approximation():
            value = at(tuple(map(_exact, balls)), ctx.prec)
            if all(x.is_exact() for x in balls):
                return value
            if ON_PATH.get() is not None and are_sharp(balls):
                # A path keeps away from the spectrum, where the value is well conditioned.
                share = sum(x.rad() / abs(x.mid()) for x in balls if not x.is_exact())
                error = arb(0, (abs(value) * share * PATH_CONDITION).upper())
                return value + acb(error, error)
            # Each argument moves by another share of its radius, so that their effects do not cancel.
            shares = (arb(2) ** -k * (-1) ** k for k in range(len(balls)))
            moved = (_exact(x) + _exact(acb(x.rad() * share)) for x, share in zip(balls, shares, strict=True))
            gap = (at(tuple(moved), ctx.prec).mid() - value.mid()).abs_upper() + value.rad()
            error = arb(0, gap * 2 ** (len(balls) + 1))
            return value + acb(error, 0 if value.imag.is_zero() else error)

    return operation, node.args[1:]
