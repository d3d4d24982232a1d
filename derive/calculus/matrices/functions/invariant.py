"""Traces of functions of one Gaussian or Wigner matrix, as means over the law of its eigenvalues.

A Gaussian matrix G maps the space of its columns to that of its rows. In its singular vectors, whatever is
built from G alone is a scalar function of the eigenvalues of GᵀG, with a value of its own on a null space.
Those vectors are uniformly distributed, so such a matrix is free of all that does not hold G.
"""

from collections.abc import Callable
from functools import cache, reduce
from itertools import combinations, groupby
from typing import NamedTuple

import sympy as sp

from resolvent.derive.calculus.matrices import products
from resolvent.derive.calculus.matrices.functions.scalars import at_eigenvalue
from resolvent.derive.calculus.matrices.positivity import has_nonnegative_spectrum
from resolvent.derive.calculus.matrices.products import Word, X
from resolvent.derive.language import matrices as m
from resolvent.derive.language.matrix_kinds import Independent
from resolvent.derive.language.matrix_walker import Walker

# The most times that a word may pass from the functions of G to other matrices. The work grows like 4ᵏ.
MAX_ALTERNATIONS = 4
# An eigenvalue of GᵀG that is not 0, or of a Wigner matrix X itself.
SQUARE = sp.Dummy("square", positive=True)


class MixedError(Exception):
    """The matrix is no function of the singular values of G, or is not free of them."""


class Element(NamedTuple):
    # The axes of G on which its rows and its columns lie. None for a multiple of I, which fits either.
    axes: tuple[int, int] | None
    bulk: sp.Expr
    null: sp.Expr


class Singular(Walker[Element]):
    """A tidy matrix in the singular vectors of `leaf`."""

    task = "a mean over the law of the eigenvalues"

    def __init__(self, leaf: Independent) -> None:
        super().__init__()
        self.leaf = leaf
        # Each function with its axis and its value on the null space there, which must exist.
        self.functions: list[tuple[m.Unary, int, sp.Expr]] = []

    def rule(self, node: m.Matrix) -> Element:
        zero = sp.S.Zero
        match node:
            case m.Named() if node == self.leaf:
                return (
                    Element((0, 0), X, zero) if node.is_symmetric else Element((0, 1), sp.sqrt(SQUARE), zero)
                )
            case m.Transposed():
                return self(node.matrix)._replace(axes=(1, 0))
            case m.Identity():
                return Element(None, sp.S.One, sp.S.One)
            case m.Zero():
                return Element(None, zero, zero)
            case m.Scaled():
                axes, bulk, null = self(node.matrix)
                return Element(axes, node.scalar * bulk, node.scalar * null)
            case m.MatrixSum():
                return reduce(_added, map(self, node.args))
            case m.MatrixProduct():
                return reduce(_multiplied, map(self, node.args))
            case m.Inverse():
                return self._function(node, sp.Lambda(X, 1 / X))
            case m.Spectral():
                return self._function(node, node.function)
            case m.Named() | m.SquareRoot() | m.PseudoInverse() | m.Entrywise() | m.Slope() | m.Stack():
                raise MixedError
        return super().rule(node)

    def _function(self, node: m.Unary, function: sp.Lambda) -> Element:
        axes, bulk, null = self(node.matrix)
        if axes and axes[0] != axes[1]:
            raise MixedError
        if not self.leaf.is_symmetric:
            null = at_eigenvalue(products.value_at(function, X), null, has_nonnegative_spectrum(node.matrix))
        if axes:
            self.functions.append((node, axes[0], null))
        return Element(axes, products.value_at(function, bulk), sp.S.Zero if null is sp.nan else null)


def _added(a: Element, b: Element) -> Element:
    axes = a.axes or b.axes
    if a.axes != b.axes and axes and ((a.axes and b.axes) or axes[0] != axes[1]):
        raise MixedError
    return Element(axes, a.bulk + b.bulk, a.null + b.null)


def _multiplied(a: Element, b: Element) -> Element:
    if a.axes and b.axes and a.axes[1] != b.axes[0]:
        raise MixedError
    axes = (a.axes[0], b.axes[1]) if a.axes and b.axes else a.axes or b.axes
    return Element(axes, a.bulk * b.bulk, a.null * b.null)


def separated(word: Word, size: sp.Expr, singular: Singular) -> sp.Expr:
    """The trace of a word, in traces that hold G alone or do not hold it. `size` is its order.

    Free matrices are centred one by one, since an alternating product of centred ones has trace 0.
    """

    def is_own(letter: m.Matrix) -> bool:
        return singular.leaf in products.leaves(letter)

    @cache
    def trace(word: Word, size: sp.Expr) -> sp.Expr:
        runs = _runs(word, is_own)
        if len(runs) < 2:
            return m.Trace(runs[0]) if runs else size
        if len(runs) > 2 * MAX_ALTERNATIONS:
            raise MixedError
        axes = {k: singular(run).axes or (0, 0) for k, run in enumerate(runs) if is_own(run)}
        ends = [
            axes.get(k) or (axes[(k - 1) % len(runs)][1], axes[(k + 1) % len(runs)][0])
            for k in range(len(runs))
        ]
        # What leads from one axis of G to the other is centred already.
        means = {k: m.Trace(run) / run.shape[0] for k, run in enumerate(runs) if ends[k][0] == ends[k][1]}
        total = sp.S.Zero
        for gone in (gone for count in range(len(means)) for gone in combinations(means, count + 1)):
            rest = tuple(x for k, run in enumerate(runs) if k not in gone for x in m.factors(run))
            total -= sp.Mul(*(-means[k] for k in gone)) * trace(rest, runs[0].shape[0])
        symbols = {node: sp.Dummy() for node in total.atoms(m.Trace)}
        return sp.expand(total.xreplace(symbols)).xreplace({x: node for node, x in symbols.items()})

    return trace(word, size)


def _runs(word: Word, key: Callable[[m.Matrix], bool]) -> list[m.Matrix]:
    """The products of the neighbours that are alike, round the trace."""
    runs = [m.product(list(run)) for _, run in groupby(word, key)]
    return [runs[-1] @ runs[0], *runs[1:-1]] if len(runs) % 2 and len(runs) > 1 else runs
