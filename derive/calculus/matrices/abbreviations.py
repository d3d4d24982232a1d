"""Replaces matrix formulas, in sentences and in displays, by the names that the model gives them."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property, reduce

import sympy as sp

from resolvent.derive.calculus.matrices.chains import whole_roots
from resolvent.derive.language import matrices as m
from resolvent.derive.language.matrix_kinds import Arbitrary
from resolvent.derive.language.printing import text
from resolvent.derive.language.steps import equal


def abbreviated(sentences: Sequence[str], matrices: Mapping[str, m.Matrix]) -> list[str]:
    """Sums are not named, as they do not mean the same wherever they stand in a product."""
    kinds = m.Mapped | m.Inverse | m.MatrixProduct | m.Stack
    named = {name: matrix for name, matrix in matrices.items() if isinstance(matrix, kinds)}
    written = {text(matrix): (name, matrix) for name, matrix in named.items()}
    for name, (scalar, matrix) in ((name, m.unscaled(whole)) for name, whole in matrices.items()):
        if isinstance(matrix, m.MatrixProduct) and (1 / scalar).is_Symbol:
            written.setdefault(text(matrices[name]), (name, matrix))
    for name, matrix in named.items():
        if isinstance(matrix, m.MatrixProduct):
            turned = m.MatrixProduct(*map(_turned, matrix.args[::-1]))
            written.setdefault(text(turned), (f"{name}.T", turned))
    for formula in sorted(written, key=len, reverse=True):
        body, (name, matrix) = re.escape(formula), written[formula]
        # A transpose or a power after a bare product acts on its last factor alone.
        ending = r"(?![\w(^]|\.T|\*\*)" if isinstance(matrix, m.MatrixProduct) else ""
        pattern = re.compile(rf"(?<!\w)(?:\({body}\)|{body}{ending})")
        sentences = [pattern.sub(name, prose) if formula in prose else prose for prose in sentences]
    return list(sentences)


def _turned(factor: m.Matrix) -> m.Matrix:
    inner = factor.matrix if isinstance(factor, m.SquareRoot | m.Transposed) else factor
    if isinstance(inner, m.Named) and inner.is_symmetric:
        return factor
    return inner if isinstance(factor, m.Transposed) else factor.T


def _replaced(formula: sp.Basic, matrix: m.Matrix, name: m.Matrix) -> sp.Basic:
    """Also where the matrix, or its transpose, is a part of a longer product."""
    runs = {tuple(m.factors(matrix)): name}
    if isinstance(matrix, m.MatrixProduct):
        runs.setdefault(tuple(map(_turned, matrix.args[::-1])), name.T)

    def in_product(product: m.MatrixProduct) -> m.Matrix:
        scalars, rest = map(list, zip(*map(m.unscaled, product.args), strict=True))
        found = []
        while rest:
            run = next((run for run in runs if tuple(rest[: len(run)]) == run), None)
            found.append(runs[run] if run else rest[0])
            rest = rest[len(run or (0,)) :]
        return m.scaled(sp.Mul(*scalars), m.product(found)) if len(found) < len(scalars) else product

    formula = formula.xreplace({matrix: name})
    return formula.replace(lambda node: isinstance(node, m.MatrixProduct), in_product)


class MatrixNames:
    """Writes the matrices of a display by the names of the model's definitions, the shortest first."""

    def __init__(self, matrices: Mapping[str, m.Matrix]) -> None:
        self._matrices = matrices

    @cached_property
    def _names(self) -> list[tuple[m.Matrix, m.Matrix]]:
        found: list[tuple[m.Matrix, m.Matrix]] = []
        defined = {name: x for name, x in self._matrices.items() if not isinstance(x, m.Named | m.Identity)}
        for name in sorted(defined, key=lambda name: sum(1 for _ in sp.preorder_traversal(defined[name]))):
            matrix = reduce(lambda x, pair: _replaced(x, *pair), found, defined[name])
            found += [(matrix, Arbitrary(name, *matrix.shape))] * (not isinstance(matrix, m.Named))
        return found

    def __call__(self, formula: sp.Basic) -> sp.Basic:
        """A matrix that stands alone and has a name is shown as its definition."""
        if isinstance(formula, sp.Eq):
            sides = [self._side(side, keeps_whole=False) for side in formula.args]
            return equal(*sides) if sides[0] != sides[1] else formula
        return self._side(formula, keeps_whole=True)

    def _side(self, formula: sp.Basic, keeps_whole: bool) -> sp.Basic:
        if not formula.has(m.Matrix):
            return formula
        for matrix, name in self._names:
            if keeps_whole and formula == matrix:
                return equal(name, matrix)
            formula = _replaced(formula, matrix, name)
        return formula.replace(lambda node: isinstance(node, m.MatrixProduct), whole_roots)
