"""What the limit of a trace of matrix functions needs from the limits around it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Protocol

import sympy as sp

from resolvent.derive.calculus.matrices import scaling
from resolvent.derive.calculus.matrices.scaling import Growth
from resolvent.derive.calculus.matrices.words import Sum
from resolvent.derive.kernel.stages import Assignment, Stage
from resolvent.derive.language import matrices as m
from resolvent.derive.language.domains import Domain
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.model import Model
from resolvent.derive.language.steps import Step, equal
from resolvent.derive.language.validity import Condition


class Engine(Protocol):
    """The limits of traces, whose stages are kept apart."""

    conditions: list[Condition]
    jumps: list[Condition]

    def leading(self, expression: sp.Expr) -> Growth: ...


@dataclass
class Context:
    # It has the sizes, and the values of the covariances.
    model: Model
    domains: Mapping[sp.Symbol, Domain]
    stages: list[Stage]
    steps: list[Step]
    conditions: list[Condition]
    taken: set[str]
    # The leading terms of one trace, and of any scalar.
    functional: Callable[[m.Functional], Growth]
    leading: Callable[[sp.Expr], Growth]
    # A matrix as words of order one, and its order. The parts that lose terms are added to the set.
    in_words: Callable[[m.Functional, set[sp.Basic]], tuple[Sum, sp.Rational]]
    nested: Callable[[list[Stage]], Engine]
    _held: dict[sp.Expr, sp.Symbol] = field(default_factory=dict)

    @property
    def sizes(self) -> Mapping[sp.Symbol, sp.Expr]:
        return self.model.sizes

    def bare_leading(self, formula: sp.Expr) -> Growth:
        """The same with no conditions, for a formula in an eigenvalue that lands on a jump with chance 0."""
        return scaling.leading(formula, self.sizes, self.functional)

    def proportion(self, size: sp.Expr) -> sp.Expr:
        return self.leading(size).coefficient

    def require(self, condition: Condition) -> None:
        if (holds := condition.decided()) is False:
            raise InputError(f"{condition.breach}.")
        if not holds:
            self.conditions.append(condition)

    def require_value(self, value: sp.Expr, breach: str, unless: sp.Basic = sp.false) -> None:
        """The condition holds wherever the formula has a value, and keeps the equations that tell."""
        exists = sp.Add(1, sp.Abs(value), evaluate=False)
        if value.is_Piecewise:
            exists = sp.Piecewise(*((int(x is not sp.nan), where) for x, where in value.args))
        self.conditions.append(Condition(sp.Piecewise((1, unless), (exists, True)), sp.Ne, breach))

    def fresh(self, stem: str) -> str:
        self.taken |= {x.name for stage in self.stages for x in stage.symbols} | {x.name for x in self.sizes}
        name = next(name for k in count(1) if (name := stem + str(k) * (k > 1)) not in self.taken)
        self.taken.add(name)
        return name

    def held(self, stem: str, value: sp.Expr, reason: str) -> sp.Expr:
        """A name for a constant of a path, on which no integral along it depends."""
        if value.is_Rational:
            return value
        if value not in self._held:
            symbol = self._held[value] = sp.Dummy(self.fresh(stem), real=True)
            self.stages.append(Assignment(symbol, value, is_held=True))
            self.steps.append(Step(reason, (equal(symbol, value),)))
        return self._held[value]
