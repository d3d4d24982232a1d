"""What the limit of a trace of matrix functions needs from the limits around it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import sympy as sp

from resolvent.derive.calculus.matrices import scaling
from resolvent.derive.calculus.matrices.scaling import Growth
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.steps import Step
from resolvent.derive.language.validity import Condition


@dataclass(frozen=True)
class Context:
    sizes: Mapping[sp.Symbol, sp.Expr]
    # The leading terms of one trace, and of any scalar.
    functional: Callable[[m.Functional], Growth]
    leading: Callable[[sp.Expr], Growth]
    steps: list[Step]
    conditions: list[Condition]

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
