"""The kinds of matrix that a file can declare. Each class is the record of one kind, as `Named` describes.

The rules of the engine are written for two families, `Independent` and `Deterministic`, so a kind's family
says what it contributes to a pencil. A kind outside both has no limit until the walkers get a rule for it.
"""

from collections.abc import Sequence

import sympy as sp
from flint import fmpq, fmpq_mat

from resolvent.derive.language.errors import InputError
from resolvent.derive.language.matrices import Argument, Named, argument


class Arbitrary(Named):
    """Any real matrix."""

    label, sides = "matrix", ("rows", "columns")
    is_random, is_symmetric, has_limit, keeps_real = False, False, False, True

    def example(self, entries: sp.ImmutableMatrix) -> sp.ImmutableMatrix:
        return entries


class Independent(Named):
    """Real centred entries of one variance with all their moments, independent but for any symmetry.

    In a pencil it is a random entry, of which only the variance and the symmetry matter.
    """

    arguments = (Argument("variance", is_optional=True),)
    is_random, has_limit, keeps_real = True, True, True
    variance = argument(3)

    @classmethod
    def checked(cls, variance: sp.Expr = sp.S.One) -> Sequence[sp.Basic]:
        if variance.is_nonnegative is False:
            raise InputError("a variance cannot be negative or complex")
        return [variance]


class Gaussian(Independent):
    """Independent normal entries."""

    label, sides, is_symmetric = "gaussian", ("rows", "columns"), False

    def example(self, entries: sp.ImmutableMatrix) -> sp.ImmutableMatrix:
        return entries


class Wigner(Independent):
    """Symmetric and normal, with the variance off the diagonal and twice that on it."""

    label, sides, is_symmetric = "wigner", ("n",), True

    def example(self, entries: sp.ImmutableMatrix) -> sp.ImmutableMatrix:
        return entries if entries == entries.T else entries + entries.T


class Deterministic(Named):
    """Blocks that are multiples of I. In a pencil it is part of the constant.

    Block k takes the share `weights[k]` of the rows and the columns. The shares are equal unless the kind
    `is_diagonal`. `entries` are the multiples that were declared: along the diagonal, or else row by row.
    """

    sides = ("n",)
    is_random, has_limit, keeps_real = False, True, True
    weights: Sequence[sp.Expr]
    entries: Sequence[sp.Expr]

    @property
    def law_arguments(self) -> Sequence[sp.Basic]:
        return self.weights

    def block(self, i: int, j: int) -> sp.Expr:
        """The multiple of I in block (i, j)."""
        if self.is_diagonal:
            return self.entries[i] if i == j else sp.S.Zero
        return self.entries[i * len(self.weights) + j]


class Diagonal(Deterministic):
    """The values share the diagonal in order, by weights that sum to 1."""

    label, is_symmetric, is_diagonal = "diagonal", True, True
    arguments = (Argument("values", depth=1), Argument("weights", depth=1, is_optional=True))
    entries = semidefinite_if = argument(3)
    weights = argument(4)

    @classmethod
    def checked(cls, values: sp.Tuple, weights: sp.Tuple = None) -> Sequence[sp.Basic]:
        weights = weights or sp.Tuple(*[sp.Rational(1, len(values))] * len(values))
        if len(weights) != len(values):
            raise InputError(f"diagonal has {len(values)} values and {len(weights)} weights")
        if sp.cancel(sp.Add(*weights)) != 1 or any(weight.is_negative for weight in weights):
            raise InputError("the weights of diagonal must be nonnegative and sum to 1")
        return [values, weights]


class Blocks(Deterministic):
    """A small square matrix, given by its rows, whose entries stand for equal identity blocks."""

    label = "blocks"
    arguments = (Argument("entries", depth=2),)
    rows = argument(3)
    entries = property(lambda self: [entry for row in self.rows for entry in row])
    weights = property(lambda self: [sp.Rational(1, len(self.rows))] * len(self.rows))
    is_symmetric = property(lambda self: list(map(tuple, self.rows)) == list(zip(*self.rows, strict=True)))

    @classmethod
    def checked(cls, entries: sp.Tuple) -> Sequence[sp.Basic]:
        if any(len(row) != len(entries) for row in entries):
            raise InputError("the entries of blocks must form a square")
        return [entries]


def is_semidefinite(matrix: fmpq_mat) -> bool:
    """A symmetric M is, just if det(x·I + M) has no negative coefficient."""
    return bool(matrix == matrix.transpose()) and all(c >= 0 for c in (-matrix).charpoly().coeffs())


def _exact(matrix: sp.ImmutableMatrix) -> fmpq_mat:
    return fmpq_mat([[fmpq(x.p, x.q) for x in row] for row in matrix.tolist()])


def _rational(matrix: fmpq_mat) -> sp.ImmutableMatrix:
    return sp.ImmutableMatrix([[sp.Rational(int(x.p), int(x.q)) for x in row] for row in matrix.tolist()])


class Covariance(Named):
    """Any deterministic positive semidefinite matrix. It stays a symbol until it is given a value."""

    label, sides = "covariance", ("n",)
    is_random, is_symmetric, has_limit, keeps_real = False, True, True, True
    semidefinite_if = ()

    def example(self, entries: sp.ImmutableMatrix) -> sp.ImmutableMatrix:
        exact = _exact(entries)
        return entries if is_semidefinite(exact) else _rational(exact * exact.transpose())


class Symmetric(Named):
    """Any real symmetric matrix."""

    label, sides = "symmetric", ("n",)
    is_random, is_symmetric, has_limit, keeps_real = False, True, False, True
    example = Wigner.example


class PositiveDefinite(Named):
    """Any real symmetric matrix whose eigenvalues are positive."""

    label, sides = "positive_definite", ("n",)
    is_random, is_symmetric, has_limit, keeps_real = False, True, False, True
    semidefinite_if, is_invertible = (), True

    def example(self, entries: sp.ImmutableMatrix) -> sp.ImmutableMatrix:
        exact = _exact(entries)
        gram = exact if is_semidefinite(exact) else exact * exact.transpose()
        scale = min((abs(x) for x in entries if x), default=1) ** (1 + (gram is not exact))
        return _rational(gram) + (0 if gram.det() else scale) * sp.eye(entries.rows)


class Orthogonal(Named):
    """Any real matrix whose transpose is its inverse."""

    label, sides = "orthogonal", ("n",)
    is_random, is_symmetric, has_limit, keeps_real = False, False, False, True
    is_invertible = True

    def example(self, entries: sp.ImmutableMatrix) -> sp.ImmutableMatrix:
        """Cayley's rotation of the part above the diagonal, with the signs of the diagonal on its rows."""
        exact, one = _exact(entries), _exact(sp.eye(entries.rows))
        if exact * exact.transpose() == one:
            return entries
        skew = _exact(entries.upper_triangular(1) - entries.upper_triangular(1).T)
        signs = _exact(sp.diag(*(-1 if x < 0 else 1 for x in entries.diagonal())))
        return _rational(signs * (one - skew) * (one + skew).inv())


_EXACT = (Arbitrary, Symmetric, PositiveDefinite, Orthogonal)
KINDS = {kind.label: kind for kind in (*_EXACT, Gaussian, Wigner, Diagonal, Blocks, Covariance)}
