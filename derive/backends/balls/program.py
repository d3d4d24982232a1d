"""Expressions as a straight line of operations on balls."""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import sympy as sp
from flint import acb, arb, ctx, fmpq

from resolvent.derive.backends.balls.enclosures import ENCLOSURES
from resolvent.derive.language import arithmetic, records, work
from resolvent.derive.language.arithmetic import INF, NAN, ZERO, Ball, narrowed
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import Defined
from resolvent.derive.language.operators import Exists
from resolvent.derive.language.shared import Shared, reached

# Turns an expectation into an operation on the balls of its `symbols`.
Averaging = Callable[[Expectation], Any]

# For a class of nodes, the operation on balls that a node stands for, and the formulas of its operands.
# The operation need not be holomorphic. If it only estimates, it runs inside `rigour.approximation`.
EXTERNAL: dict[type, Callable[[Any], tuple[Callable[..., Any], Sequence[sp.Basic]]]] = {}

STEP_WORK = 1e-6
_OPERATIONS: dict[type, Callable[..., Any]] = {
    **{kind: record.ball for kind, record in records.BY_CLASS.items() if record.ball},
    **{kind: arithmetic.rule(kind.__name__) for kind in records.RECIPROCALS},
    **arithmetic.CONDITIONS,
    **ENCLOSURES,
    sp.DiracDelta: lambda x, *_: ZERO if arithmetic.real(x) != 0 else NAN,
    Exists: lambda x: ZERO if x.is_finite() else NAN,
}
_PLAIN: dict[type, Callable[..., Any]] = {
    sp.Add: operator.add,
    sp.Mul: operator.mul,
    sp.exp: lambda x: x.exp() if x.is_finite() else NAN,
    sp.tanh: lambda x: x.tanh() if x.is_finite() else NAN,
}
_CONSTANTS: dict[sp.Basic, Callable[[], Any]] = {
    sp.pi: arb.pi,
    sp.E: arb.const_e,
    sp.EulerGamma: arb.const_euler,
    sp.I: lambda: acb(0, 1),
    sp.oo: lambda: INF,
    -sp.oo: lambda: -INF,
    sp.zoo: lambda: NAN,
    sp.nan: lambda: NAN,
    sp.true: lambda: True,
    sp.false: lambda: False,
}


class Step(NamedTuple):
    """Fills `slot` from the slots `operands`. `kind` is the SymPy class that the operation stands for."""

    slot: int
    operation: Callable[..., Any]
    operands: tuple[int, ...]
    kind: type


def run(steps: Sequence[Step], values: list[Any]) -> list[Any]:
    work.spend((len(steps) + 4) * STEP_WORK * (1 + ctx.prec / 500) ** 1.5)
    for slot, operation, operands, _ in steps:
        if len(operands) == 2:
            value = operation(values[operands[0]], values[operands[1]])
        else:
            value = operation(*[values[i] for i in operands])
        values[slot] = value.real if type(value) is acb and value.imag.is_zero() else value
    return values


class Program:
    """One slot for each symbol and each distinct subexpression."""

    def __init__(
        self,
        expressions: Sequence[sp.Basic],
        symbols: Sequence[sp.Symbol],
        average: Averaging,
        definitions: Mapping[sp.Symbol, sp.Expr] | None = None,
    ) -> None:
        self.arity = len(symbols)
        self.steps: list[Step] = []
        self._average = average
        self._slots: dict[sp.Basic, int] = {symbol: i for i, symbol in enumerate(symbols)}
        for symbol, value in (definitions or {}).items():
            self._slots[symbol] = self._slot(value)
        self.results = [self._slot(expression) for expression in expressions]

    def __call__(self, arguments: Sequence[Ball]) -> list[acb]:
        values = run(self.steps, self.load(arguments))
        return [acb(values[i]) for i in self.results]

    def load(self, arguments: Sequence[Ball]) -> list[Any]:
        """The slots before any step has run."""
        if len(arguments) != self.arity:
            raise TypeError(f"expected {self.arity} balls, got {len(arguments)}")
        return [narrowed(acb(argument)) for argument in arguments] + [NAN] * len(self.steps)

    def depending_on(self, slots: Sequence[int]) -> list[Step]:
        reached, steps = set(slots), []
        for step in self.steps:
            if reached.intersection(step.operands):
                reached.add(step.slot)
                steps.append(step)
        return steps

    def _emit(self, node: sp.Basic, operation: Callable[..., Any], *operands: int) -> int:
        self.steps.append(Step(self.arity + len(self.steps), operation, operands, type(node)))
        return self.steps[-1].slot

    def _slot(self, node: sp.Basic) -> int:
        if node not in self._slots:
            self._slots[node] = self._translate(node)
        return self._slots[node]

    def _translate(self, node: sp.Basic) -> int:
        if node.is_Rational or node.is_Float:
            exact = sp.Rational(node)
            return self._emit(node, partial(arb, fmpq(exact.p, exact.q)))
        if node in _CONSTANTS:
            return self._emit(node, _CONSTANTS[node])
        if node.is_Add or node.is_Mul:
            operation: Callable[..., Any] = arithmetic.add if node.is_Add else arithmetic.multiply
            total, *rest = map(self._slot, node.args)
            for slot in rest:
                total = self._emit(node, operation, total, slot)
            return total
        if node.is_Pow:
            base, exponent = map(self._slot, node.args)
            if node.exp.is_Integer:
                n = int(node.exp)
                return self._emit(node, lambda x, _: arithmetic.integer_power(x, n), base, exponent)
            if node.exp == sp.S.Half:
                return self._emit(node, lambda x, _: arithmetic.sqrt(x), base, exponent)
            return self._emit(node, arithmetic.power, base, exponent)
        if isinstance(node, sp.Piecewise):
            first = len(self.steps)
            operands = [self._slot(part) for pair in node.args for part in pair]
            # A branch that is not taken may hold an expectation that diverges.
            for i, step in enumerate(self.steps[first:], first):
                if step.kind is Expectation:
                    self.steps[i] = step._replace(operation=cast(Any, step.operation).tolerant())
            return self._emit(node, arithmetic.piecewise, *operands)
        if isinstance(node, Expectation):
            average = self._average(node)
            return self._emit(node, average, *map(self._slot, average.symbols))
        if type(node) in EXTERNAL:
            operation, formulas = EXTERNAL[type(node)](node)
            return self._emit(node, operation, *map(self._slot, formulas))
        if type(node) in _OPERATIONS:
            return self._emit(node, _OPERATIONS[type(node)], *map(self._slot, node.args))
        if isinstance(node, Shared):
            for link in reached(node, self._slots):
                self._slots[link] = self._slot(link.value)
            return self._slots[node]
        if type(node) in records.NAMESAKES:
            return self._slot(records.NAMESAKES[type(node)].build(*node.args, evaluate=False))
        if isinstance(node, Defined):
            return self._slot(node.definition())
        if node.is_Symbol:
            raise InputError(f"{node} has no value. Give it one.")
        raise InputError(f"{type(node).__name__} cannot be evaluated to high precision, in {node}.")


class Restriction:
    """A program of one result, as a function of its last `count` arguments while the others stay fixed."""

    def __init__(self, program: Program, count: int) -> None:
        self.program, self.result, self.count = program, program.results[0], count
        self.moving = slice(program.arity - count, program.arity)
        self.steps = program.depending_on(range(program.arity)[self.moving])
        # The same steps with Arb's own arithmetic, which is quicker, and as tight on narrow finite balls.
        self.plain = [step._replace(operation=_PLAIN.get(step.kind, step.operation)) for step in self.steps]
        slots = {step.slot for step in self.steps}
        self._fixed = [step for step in program.steps if step.slot not in slots]

    def load(self, fixed: Sequence[Ball]) -> list[Any]:
        """The slots once the steps that do not move have run."""
        return run(self._fixed, self.program.load([*fixed, *[NAN] * self.count]))
