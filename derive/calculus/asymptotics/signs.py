"""The signs that an expansion depends on.

Each is read at one reference point, and recorded as a condition. The result holds wherever all the conditions
do, so a sign that was misread makes it apply elsewhere or nowhere, and never makes it wrong.
"""

from contextlib import suppress
from functools import total_ordering
from typing import NamedTuple, Protocol

import sympy as sp
from sympy.polys.polyerrors import BasePolynomialError

from resolvent.derive.calculus.identities import Facts, vanishes
from resolvent.derive.calculus.polynomials import factored
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.records import PERIODIC


class NoExpansionError(Exception):
    """The formula is not one that these rules expand."""


class TooShallowError(Exception):
    """Cancellation has used up the terms."""


class Need(NamedTuple):
    """`formula relation 0`, where the relation is >, >=, != or ==."""

    formula: sp.Expr
    relation: str

    def shown(self) -> sp.Rel:
        return sp.Rel(self.formula, 0, self.relation, evaluate=False)

    def negated(self) -> "Need":
        opposite = {">": ">=", ">=": ">", "!=": "==", "==": "!="}[self.relation]
        return Need(-self.formula if ">" in opposite else self.formula, opposite)


def tidy(value: sp.Expr) -> sp.Expr:
    return factored(value) if sp.count_ops(value) < 2000 else value


def is_zero(value: sp.Expr) -> bool:
    if sp.expand(sp.numer(sp.together(value := unfold(value, primitives=True)))) == 0:
        return True
    with suppress(BasePolynomialError, NotImplementedError):
        return value.has(*PERIODIC, sp.log) and vanishes(value, Facts(), 0)
    return False


class ReferencePoint(Protocol):
    """Values of the parameters that do not move with the limit."""

    def sign(self, expression: sp.Expr) -> int | None:
        """0 if it cannot be told from 0, and None if it is not a finite real number."""

    def settle(self, expression: sp.Expr) -> sp.Expr:
        """The expression with the exact values put in."""


class Signs:
    """The conditions that an expansion has used so far, on formulas that do not move with the limit."""

    def __init__(self, reference: ReferencePoint) -> None:
        self.reference = reference
        self.needs: dict[Need, None] = {}
        # Symbols that stand for radicals. They keep the algebra rational, and their signs are established.
        self.roots: dict[sp.Symbol, sp.Expr] = {}

    def need(self, formula: sp.Expr, relation: str) -> None:
        """Record `formula relation 0`, unless it always holds."""
        if relation != ">=" and formula.is_Mul:
            formula = sp.Mul(*(factor for factor in formula.args if not factor.is_positive))
        is_square = formula.is_Pow and formula.exp.is_even and formula.base.is_real
        if (relation == ">" and is_square) or (
            relation in ("==", "!=") and formula.is_Pow and formula.exp.is_positive
        ):
            formula, relation = formula.base, relation.replace(">", "!=")
        obvious = {">": formula.is_positive, "!=": formula.is_nonzero, ">=": formula.is_nonnegative}
        if not obvious.get(relation, formula == 0):
            self.needs[Need(formula.xreplace(self.roots), relation)] = None

    def of(self, value: sp.Expr) -> int:
        """The sign at the reference point. Nothing is recorded."""
        if (sign := self.reference.sign(value)) is None:
            raise NoExpansionError
        return sign

    def exponent(self, formula: sp.Expr) -> "Exponent | sp.Expr":
        formula = formula if formula.is_Atom else sp.expand(formula)
        return formula if formula.is_Rational or formula.is_infinite else Exponent(formula, self)


@total_ordering
class Exponent:
    """An exponent that is not a rational number. Each comparison of it records its outcome as a condition."""

    def __init__(self, formula: sp.Expr, signs: Signs) -> None:
        self.formula, self.signs = formula, signs
        self._hash = hash(sp.expand(signs.reference.settle(formula)))

    def __add__(self, other: object) -> "Exponent | sp.Expr":
        term = formula_of(other)
        return term if term.is_infinite else self.signs.exponent(self.formula + term)

    def __mul__(self, other: object) -> "Exponent | sp.Expr":
        return self.signs.exponent(self.formula * formula_of(other))

    def __neg__(self) -> "Exponent | sp.Expr":
        return self * -1

    def __sub__(self, other: object) -> "Exponent | sp.Expr":
        return self + -formula_of(other)

    def __rsub__(self, other: object) -> "Exponent | sp.Expr":
        return -self + other

    __radd__, __rmul__ = __add__, __mul__

    def _above(self, other: object) -> int:
        if (bound := formula_of(other)).is_infinite:
            return -int(sp.sign(bound))
        gap = tidy(self.formula - bound)
        is_same = self._hash == hash(other if isinstance(other, Exponent) else bound)
        if not (sign := self.signs.of(gap)) and not is_same:
            raise NoExpansionError
        self.signs.need(*((sign * gap, ">") if sign else (gap, "==")))
        return sign

    def __lt__(self, other: object) -> bool:
        return self._above(other) < 0

    def __eq__(self, other: object) -> bool:
        return self._above(other) == 0

    def __hash__(self) -> int:
        return self._hash


def formula_of(exponent: object) -> sp.Expr:
    return exponent.formula if isinstance(exponent, Exponent) else sp.S(exponent)
