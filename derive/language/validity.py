"""What must hold of a law's parameters for it to be a law. A closed form need not notice a breach."""

from typing import NamedTuple

import sympy as sp
from sympy.core.symbol import Str

from resolvent.derive.language.errors import InputError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.forms import factored, may_be_complex
from resolvent.derive.language.laws import Law
from resolvent.derive.language.operators import Operator


class Condition(NamedTuple):
    """`relation(margin, 0)` must hold. `breach` says what is wrong if it does not."""

    margin: sp.Expr
    relation: type[sp.Rel]
    breach: str
    # Whether only the derivation needs it. The statement then has a meaning where it fails.
    is_shortcut: bool = False
    # For a shortcut: whether the point stays refused when terms of lower order in the size are kept.
    is_final: bool = False

    @property
    def formula(self) -> sp.Rel:
        return self.relation(self.margin, 0, evaluate=False)

    def decided(self) -> bool | None:
        """Whether it holds, if the signs of the symbols tell."""
        for margin in (self.margin, factored(self.margin)):
            holds = {sp.Ge: margin.is_nonnegative, sp.Gt: margin.is_positive, sp.Eq: margin.is_zero}
            holds[sp.Ne] = None if margin.is_zero is None else not margin.is_zero
            if (answer := holds[self.relation]) is not None:
                return bool(answer)
        return None


class Needs(Operator):
    """A condition as a term whose value is 0. So it travels with its formula, also into a mean."""

    is_real = True

    @classmethod
    def of(cls, condition: Condition) -> sp.Expr:
        """0 if it always holds. Raises InputError if it never does."""
        if (holds := condition.decided()) is False:
            raise InputError(f"{condition.breach}.")
        relation = Str(condition.relation.rel_op)
        return sp.S.Zero if holds else cls(condition.margin, relation, Str(condition.breach))

    @property
    def condition(self) -> Condition:
        margin, relation, breach = self.args
        return Condition(margin, sp.Rel.ValidRelationOperator[relation.name], breach.name)

    @staticmethod
    def written(latex: bool, *_: str) -> str:
        return "0"


def open_conditions(law: Law) -> list[Condition]:
    """The conditions that depend on the point. Raises InputError if one never holds."""
    if any(may_be_complex(part) for part in law.atoms(sp.Symbol, type(sp.I))):
        raise InputError("the parameters of a law must be real")
    verdicts = {c: c.decided() for c in (Condition(*stated) for stated in law.requirements())}
    for condition, holds in verdicts.items():
        if holds is False:
            raise InputError(condition.breach)
    return [condition for condition, holds in verdicts.items() if not holds]


def conditions_in(expression: sp.Basic) -> list[Condition]:
    """The open conditions of every law in the expression and all that it `Needs`, in its free symbols."""
    if not expression.has(Expectation, Needs):
        return []
    if isinstance(expression, Needs):
        return [expression.condition]
    if not isinstance(expression, Expectation):
        # What a formula needs comes first, as its other conditions may have no value without it.
        parts = sorted(expression.args, key=lambda part: not isinstance(part, Needs))
        return list(dict.fromkeys(c for part in parts for c in conditions_in(part)))
    found = [*conditions_in(expression.law), *open_conditions(expression.law)]
    for condition in conditions_in(expression.integrand):
        margin = condition.margin
        if margin.free_symbols.isdisjoint(expression.variables):
            found.append(condition)
            continue
        # It must hold for almost every value of the outer variables: the mean shortfall is 0.
        shortfall = sp.Abs(margin) if condition.relation is sp.Eq else sp.Max(-margin, 0)
        mean = Expectation(shortfall, expression.variables, expression.law)
        found.append(Condition(-mean, sp.Ge, f"{condition.breach} for some values of the outer variable"))
    return found
