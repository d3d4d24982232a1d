"""The form of an exact scalar or matrix that a careful author would print."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

import sympy as sp

from resolvent.derive.calculus.matrices.cyclic import relate_traces
from resolvent.derive.calculus.matrices.letters import Algebra
from resolvent.derive.calculus.matrices.rewriting import collected
from resolvent.derive.calculus.matrices.shortening.lengths import least, length
from resolvent.derive.calculus.matrices.shortening.search import Search
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import BeyondMethod, WorkLimitError
from resolvent.derive.language.matrix_operators import Power
from resolvent.derive.language.printing import text
from resolvent.derive.language.time_limit import work_limit

# The longest expression that is put in normal form, the overlaps and traces explored there, and its work.
_LONGEST, _EXPLORED, _WORK = 300, 20, 0.15
# What the normal form has relations for.
_RELATED = (m.Inverse, m.PseudoInverse, m.SquareRoot, m.Determinant, Power)


def _normal_forms(expression: sp.Basic) -> Iterator[sp.Basic]:
    # With every symbol pinned, the algebra divides by nothing that vanishes where the expression is defined.
    algebra = Algebra(expression.free_symbols)
    is_matrix = isinstance(expression, m.Matrix)
    found = algebra(expression) if is_matrix else {"": algebra.scalar(expression)}
    for explored in (0, _EXPLORED):
        algebra.rewriting.complete(explored)
        relate_traces(algebra, explored)
        reduced = algebra.rewriting.reduced(found, set()).items()
        left = collected((word, algebra.field.settled(c)) for word, c in reduced)
        if is_matrix:
            yield algebra.shown(left, expression.shape)
        else:
            yield algebra.field.shown(left.get("", algebra.field.zero))


@lru_cache(maxsize=64)
def shortest(expression: sp.Basic) -> sp.Basic:
    """An expression of the same value wherever this one is defined, which prints no longer.

    Some of its traces are those of language/spellings.py, which print as u.T @ v or as a norm.
    """
    best = Search()(expression)
    if length(best) <= _LONGEST and best.has(*_RELATED):
        forms: list[sp.Basic] = []
        with suppress(BeyondMethod, WorkLimitError), work_limit(_WORK):
            forms.extend(_normal_forms(best))
        names = expression.atoms(m.Named)
        fitting = (x for x in forms if x.atoms(m.Named) <= names and length(x) <= 3 * length(best))
        best = least([best, *map(Search(), fitting)])
    if 2 * length(best) < length(expression) or len(text(best)) <= len(text(expression)):
        return best
    return expression
