"""Formulas in normalised traces, brought to a few traces between which no relation is left."""

from collections.abc import Sequence
from contextlib import suppress

import sympy as sp

from resolvent.derive.calculus.matrices.coefficients import Ratio
from resolvent.derive.calculus.matrices.cyclic import relate_traces
from resolvent.derive.calculus.matrices.letters import Algebra
from resolvent.derive.calculus.matrices.rewriting import order, times
from resolvent.derive.calculus.polynomials import factored
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import BeyondMethod, InputError
from resolvent.derive.language.expectation import outermost
from resolvent.derive.language.traces import Applied, MeanTrace, Pseudo, as_matrix, letters
from resolvent.derive.proofs.eigenvalues import form_of, with_mean_traces

# The overlaps to resolve, and the words of traces to explore, before each attempt.
ROUNDS = ((20, 20), (80, 80))


def traces_in(formula: sp.Basic) -> list[MeanTrace]:
    """Those that stand in no other."""
    return list(dict.fromkeys(outermost(formula, lambda node: isinstance(node, MeanTrace))))


class _Traces(Algebra):
    """The matrix algebra, with a MeanTrace as a scalar.

    No symbol is free: the equations may tie the unknowns to a divisor's zeros, where continuity says nothing.
    """

    def __init__(self, formulas: sp.Basic) -> None:
        super().__init__(formulas.free_symbols)
        self._scalars: dict[sp.Expr, Ratio] = {}

    def _as_matrix(self, form: sp.Expr, size: sp.Expr) -> m.Matrix:
        """A trace among the form's scalars is hidden, as its letters are not the form's."""
        inner = {trace: sp.Dummy() for trace in traces_in(form)}
        self._scalars |= {name: self.scalar(trace) for trace, name in inner.items()}
        return as_matrix(form.xreplace(inner), size)

    def _logarithm(self, node: MeanTrace) -> Ratio:
        """A positive factor leaves a logarithm, so that proportional matrices share one atom."""
        p = self(self._as_matrix(node.form.form, node.order))
        scale = p[max(p, key=order)]
        if not (factor := self.field.shown(scale)).is_positive:
            return self.field.atom(node, node)
        form = form_of(self.shown(times(scale**-1, p), (node.order, node.order)))
        return self.scalar(sp.log(factor)) + self.field.atom(
            form, MeanTrace(Applied(node.form.function, form))
        )

    def _mean(self, node: MeanTrace) -> Ratio:
        if not letters(form := node.form):
            return self.scalar(form)
        if isinstance(form, Applied) and form.function.expr == sp.log(form.function.variables[0]):
            return self._logarithm(node)
        if form.has(Applied, Pseudo):
            return self.field.atom(node, node)
        return self.scalar(m.Trace(self._as_matrix(form, node.order)) / node.order)

    def scalar(self, node: sp.Expr) -> Ratio:
        if node not in self._scalars:
            self._scalars[node] = self._mean(node) if isinstance(node, MeanTrace) else super().scalar(node)
        return self._scalars[node]

    def formula(self, value: Ratio) -> sp.Expr:
        """In MeanTraces again. The orders that they bring cancel."""
        shown = with_mean_traces(self.field.shown(self.field.settled(value)))
        return shown.xreplace(dict.fromkeys(shown.free_symbols & shown.atoms(m.Size), sp.S.One))


def in_generators(
    formulas: Sequence[sp.Expr], zeros: Sequence[sp.Expr], nonzero: Sequence[sp.Expr] = ()
) -> tuple[list[sp.Expr], list[sp.Expr]]:
    """The formulas where the `zeros` vanish and all are defined, and the zeros that could not be used.

    Each zero is solved for a trace where it can be. The result is 0 for a formula that this shows to vanish.
    """
    algebra = _Traces(sp.Tuple(*formulas, *zeros, *nonzero))
    for divisor in (x for x in nonzero if not x.has(MeanTrace) and x.is_rational_function()):
        with suppress(BeyondMethod):
            algebra.field.assume_nonzero(algebra.scalar(divisor))
    with suppress(BeyondMethod, InputError):
        known, values = list(map(algebra.scalar, zeros)), list(map(algebra.scalar, formulas))
        traces = {trace: algebra.scalar(trace) for trace in traces_in(sp.Tuple(*formulas, *zeros))}
        for overlaps, words in ROUNDS:
            algebra.rewriting.complete(overlaps)
            relate_traces(algebra, words)
            for zero in known:
                algebra.field.learn(zero)
            if not any(map(algebra.field.settled, values)):
                return [sp.S.Zero] * len(formulas), []
        rule = {trace: algebra.formula(value) for trace, value in traces.items()}
        pairs = zip(formulas, map(algebra.field.settled, values), strict=True)
        moved = (zero.xreplace(rule) for zero in zeros)
        return [f.xreplace(rule) if v else sp.S.Zero for f, v in pairs], [
            x for x in moved if factored(x) != 0
        ]
    return list(formulas), list(zeros)
