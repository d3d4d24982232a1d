"""Whether a matrix is real symmetric, up to an imaginary multiple of I."""

from collections import defaultdict
from typing import Any

import sympy as sp

from resolvent.derive.calculus.matrices import words as w
from resolvent.derive.calculus.matrices.deterministic import Layouts
from resolvent.derive.calculus.matrices.sums import IrreducibleError
from resolvent.derive.language.matrices import no_rule

MAX_WORDS = 4000

# A word alternates units and letters. A unit (atom, i, j) is a matrix unit of one atom, and a letter
# is a random matrix or a block of an inverse. Such words are linearly independent.
Expansion = dict[tuple[Any, ...], sp.Expr]


def _vanishes(scalar: sp.Expr) -> bool:
    return bool(scalar == 0 or sp.expand(scalar) == 0)


def shift(matrix: w.Sum, cuts: w.Cuts, layouts: Layouts) -> sp.Expr | None:
    """The s for which matrix - i·s·I is real symmetric, or None."""
    rest = w.added(term for term in matrix.terms if term[1])
    if rest == rest.T and w.is_real(rest):
        return sp.im(sum((c for c, word in matrix.terms if not word), sp.S.Zero))
    whole = (
        x for x in matrix.letters if isinstance(x, w.Inverted) or (isinstance(x, w.Fixed) and not x.values)
    )
    if not all(map(w.is_real, whole)):
        return None
    try:
        words, mirror = (_Expander(layouts).of(side, cuts, cuts) for side in (matrix, matrix.T))
    except IrreducibleError:
        return None
    if not all(_vanishes(words.get(word, 0) - mirror.get(word, 0)) for word in {*words, *mirror}):
        return None
    diagonal = _Expander(layouts).identity(cuts)
    first, *others = (sp.im(words.get(word, sp.S.Zero)) for word in diagonal)
    real = all(_vanishes(sp.im(c)) for word, c in words.items() if word not in diagonal)
    return first if real and all(_vanishes(other - first) for other in others) else None


class _Expander:
    """Multiplies words out. A key is (row cut, column cut, (atom, i, j), letter, (atom, i, j), ...)."""

    def __init__(self, layouts: Layouts) -> None:
        self._layouts = layouts

    def _diagonal(self, size: sp.Expr) -> list[tuple[int, int, int]]:
        layout = self._layouts(size)
        return [(atom, i, i) for atom in range(len(layout.weights)) for i in range(layout.order)]

    def identity(self, cuts: w.Cuts) -> Expansion:
        return {(k, k, unit): sp.S.One for k, size in enumerate(cuts) for unit in self._diagonal(size)}

    def of(self, factor: w.Factor, rows: w.Cuts, columns: w.Cuts) -> Expansion:
        result: Expansion = defaultdict(lambda: sp.S.Zero)
        if isinstance(factor, w.Sum):
            for c, word in factor.terms:
                product = self.identity(rows)
                for each in word:
                    product = self._times(product, self.of(each, each.rows, each.columns))
                for key, value in product.items():
                    result[key] += c * value
        elif isinstance(factor, w.Grid):
            for cell, down, across in factor.placed():
                for (i, j, *rest), value in self.of(cell, rows[down], columns[across]).items():
                    result[i + down.start, j + across.start, *rest] = value
        elif isinstance(factor, w.Fixed) and factor.values:
            for atom, value in enumerate(factor.values):
                result.update({(0, 0, (atom, i, j)): entry for (i, j), entry in value.todok().items()})
        elif isinstance(factor, w.Random | w.Inverted | w.Fixed):
            for i, _, left in self.identity(rows):
                for j, _, right in self.identity(columns):
                    result[i, j, left, (factor, i, j), right] = sp.S.One
        else:
            raise no_rule(factor, "the test for a symmetric pencil")
        return result

    @staticmethod
    def _times(left: Expansion, right: Expansion) -> Expansion:
        starting = defaultdict(list)
        for (k, j, (atom, b, c), *tail), value in right.items():
            starting[k, atom, b].append((j, c, tail, value))
        result: Expansion = defaultdict(lambda: sp.S.Zero)
        for (i, k, *head, (atom, a, b)), factor in left.items():
            for j, c, tail, value in starting[k, atom, b]:
                result[i, j, *head, (atom, a, c), *tail] += factor * value
            if len(result) > MAX_WORDS:
                raise IrreducibleError("the words are too many")
        return result
