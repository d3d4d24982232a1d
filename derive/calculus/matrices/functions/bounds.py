"""A bound on the limiting spectrum of a matrix, from the norms of its factors."""

import sympy as sp

from resolvent.derive.calculus.matrices import words as w
from resolvent.derive.calculus.matrices.functions.context import Context
from resolvent.derive.calculus.matrices.products import X
from resolvent.derive.language import traces
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.printing import text
from resolvent.derive.language.validity import Condition
from resolvent.derive.language.valued_traces import is_semidefinite


class Bounds:
    def __init__(self, context: Context) -> None:
        self._context = context

    def norm(self, factor: w.Factor) -> sp.Expr:
        match factor:
            case w.Sum():
                return sp.Add(*(abs(c) * sp.Mul(*map(self.norm, word)) for c, word in factor.terms))
            case w.Random():
                return sp.Add(
                    *(sp.sqrt(self._context.proportion(sp.Add(*x))) for x in (factor.rows, factor.columns))
                )
            case w.Grid():
                return sp.sqrt(sp.Add(*(self.norm(cell) ** 2 for row in factor.cells for cell in row)))
            case w.Fixed() if factor.values:
                lines = (line for value in factor.values for line in (*value.tolist(), *value.T.tolist()))
                return sp.Max(*{sp.Add(*map(abs, line)) for line in lines})
            case w.Fixed():
                return self._of_form(factor.form)
        raise InputError(
            "a function of a matrix that holds a random inverse is derived only if that matrix is a function "
            "of the inverted one."
        )

    def _of_form(self, form: sp.Expr) -> sp.Expr:
        if not form.has(traces.Letter):
            return abs(form)
        if form.is_Add or form.is_Mul:
            return form.func(*map(self._of_form, form.args))
        if isinstance(form, traces.Letter):
            return traces.Largest(form)
        if form.is_Pow and form.exp.is_positive:
            return self._of_form(form.base) ** form.exp
        if form.is_Pow:
            shift, rest = form.base.as_independent(traces.Letter, as_Add=True)
            if shift.is_positive and is_semidefinite(rest):
                return shift**form.exp
        if isinstance(form, traces.Applied) and is_semidefinite(form.form):
            scalar, varying = form.function(X).as_independent(X, as_Add=False)
            base, power = varying.as_base_exp()
            if base == X and not power.has(X):
                breach = f"{text(traces.as_matrix(form))} is a negative power, whose norm has no known bound"
                self._context.require(Condition(power, sp.Ge, breach, True))
                return abs(scalar) * self._of_form(form.form) ** power
        raise InputError(
            f"{text(traces.as_matrix(form))} stands inside a function of a random matrix, and no bound on "
            "its norm is known. Declare it as a covariance of its own."
        )


def vanishes_without_noise(matrix: w.Sum) -> bool:
    """Whether each term has a random factor. Then the spectrum has no atom, unless at 0."""
    return all(
        any(isinstance(x, w.Random) or (isinstance(x, w.Sum) and vanishes_without_noise(x)) for x in word)
        for _, word in matrix.terms
    )
