"""How large the inverse of a random matrix or scalar can be, where the sizes and the ranks are known.

An r × s Gaussian matrix is within ε of a lower rank with a chance of order ε^(|r - s| + 1), and within ε of 0
with a chance of order ε^(r·s). A shift that is independent of it makes neither likelier.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import sympy as sp

from resolvent.derive.calculus.matrices.chains import chain, factored, is_symmetric, turned
from resolvent.derive.calculus.matrices.means.integrability import Degree
from resolvent.derive.calculus.matrices.means.monomials import depends
from resolvent.derive.calculus.matrices.means.valued import Valued, least_eigenvalue, rank
from resolvent.derive.calculus.matrices.positivity import (
    is_nonnegative,
    is_real,
    is_real_where_defined,
    is_semidefinite,
    with_signs,
)
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import BeyondMethod, UndefinedError
from resolvent.derive.language.matrix_kinds import Gaussian
from resolvent.derive.language.matrix_walker import Walker


@dataclass(frozen=True)
class Bound:
    """At most C·f·Π |M|^k over the `norms`, where f has every moment of an order below 1/weight.

    If `degree` is finite, f is also at most (1 + |X|)^degree. By Hölder, the weights of factors add.
    """

    degree: float = 0
    weight: float = 0
    norms: Mapping[m.Matrix, float] = field(default_factory=dict)

    def __mul__(self, other: "Bound") -> "Bound":
        norms = {x: self.norms.get(x, 0) + other.norms.get(x, 0) for x in (*self.norms, *other.norms)}
        return Bound(self.degree + other.degree, self.weight + other.weight, norms)

    def __pow__(self, k: float) -> "Bound":
        return Bound(k and k * self.degree, k * self.weight, {x: k * j for x, j in self.norms.items()})


def product_of(bounds: Iterable[Bound]) -> Bound:
    return math.prod(bounds, start=Bound())


def _pole(codimension: int) -> Bound:
    if not codimension:
        raise UndefinedError("it divides by 0")
    return Bound(math.inf, 1 / codimension)


def has_real_values(node: sp.Basic) -> bool:
    return is_real(node) if isinstance(node, m.Matrix) else is_real_where_defined(with_signs(node))


def bare_factors(matrix: m.Matrix) -> list[m.Matrix]:
    return list(m.factors(factored(matrix)[1]))


def gram_parts(matrix: m.Matrix) -> tuple[list[m.Matrix], list[m.Matrix]]:
    """For M.T @ C @ M, the factors of C, which are one or none, and those of M. Otherwise none of either."""
    factors = bare_factors(matrix)
    half = len(factors) // 2
    if half and is_real(matrix) and bare_factors(turned(m.product(factors[:half]))) == factors[-half:]:
        return factors[half:-half], factors[-half:]
    return [], []


class Poles(Walker[Bound]):
    """Raises BeyondMethod if it finds no bound, and UndefinedError for what no draw gives a value.

    A subclass has the `rule` that bounds a formula from above.
    """

    task = "the test that a mean exists"

    def __init__(self, variables: Iterable[m.Named], value: Valued) -> None:
        super().__init__()
        self.variables, self.value = set(variables), value
        # The scalars that stand for an entry, an eigenvalue or a normal variable, with any matrix behind.
        self.scalars: dict[sp.Basic, m.Matrix | None] = {}

    def moves(self, node: sp.Basic) -> bool:
        return depends(node, self.variables) or node.has(*self.scalars)

    def settled(self, bound: Bound) -> Bound:
        """With no norms."""
        parts = (Bound(k) if k >= 0 else self._spread(x) ** -k for x, k in bound.norms.items())
        return product_of([Bound(bound.degree, bound.weight), *parts])

    def _largest(self, bounds: Sequence[Bound]) -> Bound:
        powers = {x: [bound.norms.get(x, 0) for bound in bounds] for x in bounds[0].norms}
        shared = {x: min(ks, key=abs) for x, ks in powers.items() if min(ks) * max(ks) > 0}
        rest = [self.settled(x * Bound(norms={y: -k for y, k in shared.items()})) for x in bounds]
        return Bound(max(x.degree for x in rest), max(x.weight for x in rest), shared)

    def _best(self, ways: Iterable[Callable[[], Bound]]) -> Bound:
        found = []
        for way in ways:
            with suppress(BeyondMethod, UndefinedError):
                found.append(((plain := self.settled(bound := way())).weight, plain.degree, bound))
        if not found:
            raise BeyondMethod
        return min(found, key=lambda x: x[:2])[2]

    def _linear(self, matrix: m.Matrix) -> tuple[m.Named, int, int]:
        """For L @ X @ R with fixed L and R: X, and the ranks that are left of its rows and columns."""
        scalar, factors = factored(matrix)[0], bare_factors(matrix)
        places = [k for k, x in enumerate(factors) if self.moves(x)]
        if len(places) != 1 or self.moves(scalar) or not is_real(matrix):
            raise BeyondMethod
        middle = factors[k := places[0]]
        if (x := middle.matrix if isinstance(middle, m.Transposed) else middle) not in self.variables:
            raise BeyondMethod
        sides = zip((factors[:k], factors[k + 1 :]), middle.shape, strict=True)
        rows, columns = (rank(self.value(m.product(side))) if side else int(full) for side, full in sides)
        is_alive = bool(self.value(scalar) and self.value(x.variance))
        return x, rows * is_alive, columns * is_alive

    def _is_gaussian(self, matrix: m.Matrix) -> bool:
        return isinstance(matrix, Gaussian) and matrix in self.variables and bool(self.value(matrix.variance))

    def _is_design(self, matrix: m.Matrix) -> bool:
        """Whether it is tall, and has different Gaussian blocks beside independent fixed columns."""
        if not isinstance(matrix, m.Stack) or matrix.args[1:] or matrix.shape[0] < matrix.shape[1]:
            return False
        moving, fixed = sp.sift(matrix.args[0], self.moves, binary=True)
        if not is_real(matrix) or len(set(moving)) < len(moving) or not all(map(self._is_gaussian, moving)):
            return False
        return not fixed or rank(columns := np.hstack([*map(self.value, fixed)])) == columns.shape[1]

    def _noises(self, matrix: m.Matrix) -> Iterator[tuple[m.Named, int, int]]:
        """The linear terms of which the other terms are independent."""
        terms = m.terms(matrix)
        for k, term in enumerate(terms):
            with suppress(BeyondMethod):
                found = self._linear(term)
                if not depends(sp.Tuple(*terms[:k], *terms[k + 1 :]), [found[0]]):
                    yield found

    def _spread(self, matrix: m.Matrix) -> Bound:
        """Of 1/|matrix|, by the dimension that its noise fills."""
        for x, rows, columns in self._noises(matrix):
            low = min(rows, columns)
            if low or len(m.terms(matrix)) == 1:
                return _pole(rows * columns - x.is_symmetric * low * (low - 1) // 2)
            moving, fixed = sp.sift(m.terms(matrix), self.moves, binary=True)
            if not moving[1:] and self.value(m.total(fixed)).any():
                return Bound()
        raise BeyondMethod

    def _norm(self, matrix: m.Matrix) -> m.Matrix | None:
        """The key in `norms` of a random matrix, or of a fixed one plus a linear term."""
        moving = [term for term in m.terms(matrix) if self.moves(term)]
        is_bare = matrix in self.variables or turned(matrix) in self.variables
        is_shifted = len(moving) == 1 < len(m.terms(matrix)) and any(self._noises(matrix))
        return min(turned(matrix), turned(turned(matrix)), key=str) if is_bare or is_shifted else None

    def _over_norm(self, factors: Sequence[m.Matrix]) -> Bound:
        """Of 1/|product|."""
        matrix, (first, *rest) = m.product(factors), factors
        if key := self._norm(matrix):
            return Bound(norms={key: -1})
        if rest and not self.moves(first) and rank(self.value(first)) == first.shape[1]:
            return self._over_norm(rest)
        if (
            self._is_gaussian(first)
            and self.moves(others := sp.Tuple(*rest))
            and not depends(others, [first])
        ):
            return _pole(int(first.shape[0])) * self._over_norm(rest)
        with suppress(BeyondMethod):
            return self._spread(matrix)
        return self.inverse(matrix)

    def _inverse_of_sum(self, matrix: m.Matrix) -> Bound:
        moving, fixed = sp.sift(m.terms(matrix), self.moves, binary=True)
        if matrix.shape[0] == matrix.shape[1]:
            with suppress(BeyondMethod):
                shift, rest = self.value(m.total(fixed or [m.Zero(*matrix.shape)])), m.total(moving)
                is_hermitian = is_real(rest) and is_symmetric(rest)
                if is_hermitian and max(least_eigenvalue(unit * shift) for unit in (1j, -1j)) > 0:
                    return Bound()
                for sign in (1, -1):
                    if all(is_semidefinite(chain([term * sign])) for term in moving):
                        if (least := least_eigenvalue(sign * shift)) > 0:
                            return Bound()
                        if least == 0:
                            return self._best(partial(self.inverse, term) for term in moving)
            if Degree(self.variables).has_bounded_inverse(matrix):
                return Bound()
        for _, rows, columns in self._noises(matrix):
            if (rows, columns) == matrix.shape:
                return _pole(abs(rows - columns) + 1)
        raise BeyondMethod

    def inverse(self, matrix: m.Matrix, is_pseudo: bool = False) -> Bound:
        """Of its pseudoinverse. Unless `is_pseudo`, it must have full rank."""
        scalar, bare = factored(matrix)
        if not self.moves(scalar) and not self.value(scalar):
            return Bound() if is_pseudo else _pole(0)
        return self.reciprocal(scalar) * self._bare_inverse(bare, is_pseudo)

    def _bare_inverse(self, matrix: m.Matrix, is_pseudo: bool) -> Bound:
        if not self.moves(matrix):
            return Bound() if is_pseudo or rank(self.value(matrix)) == min(matrix.shape) else _pole(0)
        if 1 in matrix.shape and is_real(matrix) and (key := self._norm(matrix)):
            return Bound(norms={key: -1})
        if isinstance(matrix, m.MatrixSum):
            return self._inverse_of_sum(matrix)
        if self._is_design(matrix):
            return _pole(int(matrix.shape[0] - matrix.shape[1]) + 1)
        if isinstance(matrix, m.Inverse):
            return self(matrix.matrix)
        if isinstance(matrix, m.SquareRoot) and is_semidefinite(matrix.matrix):
            return self.inverse(matrix.matrix, is_pseudo) ** 0.5
        with suppress(BeyondMethod):
            x, rows, columns = self._linear(matrix)
            if min(rows, columns) < min(matrix.shape) and not is_pseudo:
                raise UndefinedError("a matrix is singular")
            return _pole(1 if x.is_symmetric else abs(rows - columns) + 1) if rows * columns else Bound()
        middle, half = gram_parts(matrix)
        if half and all(map(self._is_fixed_metric, middle)):
            root = m.product([*map(m.SquareRoot, middle), *half])
            if root.shape[0] < root.shape[1] and not is_pseudo:
                raise UndefinedError("a matrix is singular")
            return self.inverse(root, is_pseudo) ** 2
        if middle and is_semidefinite(middle[0]) and middle[0].shape[0] >= matrix.shape[0]:
            return self.inverse(middle[0]) * self.inverse(m.product(half)) ** 2
        sides = [matrix.shape[0], *(x.shape[1] for x in m.factors(matrix))]
        if sides[2:] and sides in (sorted(sides), sorted(sides, reverse=True)):
            return product_of(map(self.inverse, m.factors(matrix)))
        raise BeyondMethod

    def _is_fixed_metric(self, matrix: m.Matrix) -> bool:
        if self.moves(matrix):
            return False
        return bool(np.allclose(x := self.value(matrix), x.T)) and least_eigenvalue(x) >= 0

    def reciprocal(self, node: sp.Expr) -> Bound:
        """Of 1/node."""
        match node:
            case _ if not self.moves(node):
                return Bound()
            case sp.Symbol() if matrix := self.scalars[node]:
                return self.inverse(matrix)
            case sp.Mul() | sp.Abs():
                return product_of(map(self.reciprocal, node.args))
            case sp.Pow() | sp.exp():
                return self(sp.Pow(node.base, -node.exp, evaluate=False))
            case sp.cosh() if has_real_values(node.args[0]):
                return Bound()
            case sp.Function() if type(node).__name__ in ("sigmoid", "softplus") and has_real_values(
                node.args[0]
            ):
                return self(1 + sp.exp(-node.args[0]))
            case sp.Max() if has_real_values(sp.Add(*node.args)):
                parts = (x for x in node.args if is_nonnegative(x) and (self.moves(x) or self.value(x)))
                return self._best(partial(self.reciprocal, x) for x in parts)
            case sp.Add():
                moving, fixed = sp.sift(node.args, self.moves, binary=True)
                shift = self.value(sp.Add(*fixed))
                if shift.imag and all(map(has_real_values, moving)):
                    return Bound()
                for sign in (1, -1):
                    if sign * shift.real >= 0 and all(is_nonnegative(sign * x) for x in moving):
                        return Bound() if shift else self._best(partial(self.reciprocal, x) for x in moving)
            case m.Determinant():
                # In a polynomial matrix, only one singular value at a time is likely to be small.
                is_plain = not node.matrix.has(m.Inverse, m.Functional, m.SquareRoot)
                found = self.settled(self.inverse(node.matrix))
                return found if is_plain else found ** int(node.matrix.shape[0])
            case m.Trace():
                middle, half = gram_parts(node.matrix)
                if half and all(map(self._is_fixed_metric, middle)):
                    return self.reciprocal(factored(node.matrix)[0]) * self._over_norm([*middle, *half]) ** 2
                if node.matrix.shape[0] == 1 or is_semidefinite(node.matrix):
                    return self.inverse(node.matrix)
        raise BeyondMethod
