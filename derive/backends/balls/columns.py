"""A program at many values of its moving arguments at once."""

import operator
from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from typing import Any

import sympy as sp
from flint import arb, ctx
from sympy.logic.boolalg import Boolean

from resolvent.derive.backends.balls.program import STEP_WORK, Program, Restriction, Step, run
from resolvent.derive.language import functions, work
from resolvent.derive.language.arithmetic import ONE, ZERO, Ball, narrowed

Column = list[Ball]

# Arb's own operations, and their work in steps. On finite real balls they enclose the value or are NaN.
_QUICK: dict[type, tuple[Callable[..., arb], float]] = {
    sp.Add: (operator.add, 0.2),
    sp.Mul: (operator.mul, 0.2),
    sp.Pow: (operator.pow, 0.5),
    sp.Abs: (abs, 0.3),
    sp.erf: (arb.erf, 7),
    sp.erfc: (arb.erfc, 7),
    functions.sigmoid: (lambda x: ONE / (ONE + (-x).exp()), 1.3),
    functions.softplus: (lambda x: x + (-x).exp().log1p() if x > ZERO else x.exp().log1p(), 1.5),
    **{
        kind: (getattr(arb, kind.__name__), 0.8)
        for kind in (sp.exp, sp.log, sp.sin, sp.cos, sp.atan, sp.sinh, sp.cosh, sp.tanh, sp.sech)
    },
}
_CAREFUL_WORK = 2


def _is_plain(values: Ball) -> bool:
    """Whether a ball, or each of a column, is real and finite."""
    total: Ball = sum(values, ZERO) if type(values) is list else values
    return type(total) is arb and total.is_finite()


def _mapped(operation: Callable[..., Any], operands: Sequence[Any]) -> Iterable[Any]:
    return map(operation, *(x if type(x) is list else repeat(x) for x in operands))


def _quickly(step: Step, operands: list[Any]) -> Column | None:
    operation = _QUICK[step.kind][0]
    if step.kind is sp.Pow and type(power := operands[1]) is arb:
        if power == 2:
            operation, operands = operator.mul, [operands[0], operands[0]]
        elif power == -1:
            operation, operands = operator.truediv, [ONE, operands[0]]
        elif power == 0.5:
            operation, operands = arb.sqrt, operands[:1]
    column = list(_mapped(operation, operands))
    return column if step.kind in (sp.Add, sp.Mul) or _is_plain(column) else None


class Columns(Restriction):
    """The results of a program for whole columns of its last `count` arguments."""

    def __init__(self, program: Program, count: int) -> None:
        super().__init__(program, count)
        self.inputs = {i for step in self.steps for i in step.operands} - {step.slot for step in self.steps}
        self.work = STEP_WORK * (
            1 + sum(_QUICK[x.kind][1] if x.kind in _QUICK else _CAREFUL_WORK for x in self.steps)
        )
        self._quick = [
            (x.slot, _QUICK[x.kind][0] if x.kind in _QUICK else x.operation, x.operands) for x in self.steps
        ]

    def at(self, loaded: list[Any], x: arb) -> list[Ball]:
        """The results at one value of its one moving argument. It writes to `loaded`."""
        loaded[self.moving.start] = x
        work.spend(2 * self.work * (0.8 + ctx.prec / 500) ** 1.5)
        for slot, operation, operands in self._quick:
            loaded[slot] = value = operation(*[loaded[i] for i in operands])
            if type(value) is not arb or not value.is_finite():
                run(self.steps, loaded)
                break
        return [loaded[i] for i in self.program.results]

    def __call__(self, loaded: list[Any], *columns: Column) -> list[Column]:
        values, count = list(loaded), len(columns[0])
        values[self.moving] = columns
        work.spend((count * self.work + 2 * len(self.steps) * STEP_WORK) * (0.8 + ctx.prec / 500) ** 1.5)
        odd = {i for i in self.inputs if not _is_plain(values[i])}
        for step in self.steps:
            operands = [values[i] for i in step.operands]
            is_quick = step.kind in _QUICK and odd.isdisjoint(step.operands)
            if not is_quick or (column := _quickly(step, operands)) is None:
                column = list(map(narrowed, _mapped(step.operation, operands)))
                if issubclass(step.kind, Boolean) or not _is_plain(column):
                    odd.add(step.slot)
            values[step.slot] = column
        return [values[i] if type(values[i]) is list else [values[i]] * count for i in self.program.results]
