"""Formulas under a mean, rewritten by the relations between their inverses."""

from collections.abc import Sequence

import sympy as sp

from resolvent.derive.calculus.matrices.cyclic import relate_traces
from resolvent.derive.calculus.matrices.normal_form import pinned_symbols
from resolvent.derive.calculus.matrices.tensors.algebra import TensorAlgebra
from resolvent.derive.calculus.matrices.tensors.contraction import contracted
from resolvent.derive.language import matrices as m

_OVERLAPS, _WORDS = 40, 80


def reduced(formulas: Sequence[sp.Basic], searches: bool = True) -> list[dict[m.Matrix, sp.Expr]]:
    """For formulas of one shape, the coefficient of each product that is left. A scalar multiplies I."""
    formulas = contracted(sp.Tuple(*formulas), thorough=True).args
    algebra = TensorAlgebra(pinned_symbols(*formulas))
    size = formulas[0].shape[0] if isinstance(formulas[0], m.Matrix) else sp.S.One
    found = [algebra(x) if isinstance(x, m.Matrix) else {"": algebra.scalar(x)} for x in formulas]
    if searches:
        algebra.rewriting.complete(_OVERLAPS)
        relate_traces(algebra, _WORDS + 2 * len(algebra.traces))
    field, left = algebra.field, (algebra.reduced(p, set()) for p in found)
    settled = ({word: field.settled(c) for word, c in p.items()} for p in left)
    return [{algebra.spelt(word, size): field.shown(c) for word, c in p.items() if c} for p in settled]


def cancelled(formula: sp.Basic) -> sp.Basic:
    """An equal formula in which inverses have cancelled against their matrices."""
    (terms,) = reduced([formula])
    if not isinstance(formula, m.Matrix):
        return sp.Add(*terms.values())
    return m.total([word * c for word, c in terms.items()]) if terms else m.Zero(*formula.shape)
