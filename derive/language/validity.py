"""What must hold of a law's parameters for it to be a law. A closed form need not notice a breach."""

from itertools import combinations
from typing import NamedTuple

import sympy as sp

from resolvent.derive.calculus.expectations.forms import factored, may_be_complex
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.laws import Discrete, Law, MarchenkoPastur, Semicircle, Uniform
from resolvent.derive.language.normal import Normal
from resolvent.derive.language.printing import text


class Condition(NamedTuple):
    """`relation(margin, 0)` must hold. `breach` says what is wrong if it does not."""

    margin: sp.Expr
    relation: type[sp.Rel]
    breach: str
    # Whether only the derivation needs it. The statement then has a meaning where it fails.
    is_shortcut: bool = False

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


def _covariance(matrix: sp.ImmutableMatrix) -> list[Condition]:
    if matrix.rows == 1:
        return [Condition(matrix[0], sp.Ge, f"the variance {text(matrix[0])} is negative")]
    breach = f"the covariance {text(matrix.tolist())} is not positive semidefinite"
    # The leading minors alone do not settle a singular matrix.
    subsets = (list(s) for size in range(matrix.rows) for s in combinations(range(matrix.rows), size + 1))
    return [Condition(matrix.extract(s, s).det(method="berkowitz"), sp.Ge, breach) for s in subsets]


def _stated(law: Law) -> list[Condition]:
    match law:
        case Normal():
            return _covariance(law.covariance)
        case MarchenkoPastur():
            return [Condition(law.ratio, sp.Gt, f"the ratio of {text(law)} must be positive")]
        case Semicircle():
            return [Condition(law.variance, sp.Ge, f"the variance of {text(law)} is negative")]
        case Uniform():
            return [Condition(law.high - law.low, sp.Ge, f"the low end of {text(law)} is above its high end")]
        case Discrete():
            weights = text(list(law.weights))
            return [
                *(Condition(w, sp.Ge, f"the weight {text(w)} in {weights} is negative") for w in law.weights),
                Condition(sp.Add(*law.weights) - 1, sp.Eq, f"the weights {weights} do not sum to 1"),
            ]
    return []


def open_conditions(law: Law) -> list[Condition]:
    """The conditions that depend on the point. Raises InputError if one never holds."""
    if any(may_be_complex(part) for part in law.atoms(sp.Symbol, type(sp.I))):
        raise InputError("the parameters of a law must be real")
    verdicts = {condition: condition.decided() for condition in _stated(law)}
    for condition, holds in verdicts.items():
        if holds is False:
            raise InputError(condition.breach)
    return [condition for condition, holds in verdicts.items() if not holds]


def conditions_in(expression: sp.Basic) -> list[Condition]:
    """The open conditions of every law in the expression, in its free symbols."""
    if not expression.has(Expectation):
        return []
    if not isinstance(expression, Expectation):
        return list(dict.fromkeys(c for part in expression.args for c in conditions_in(part)))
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
