"""Signs that follow from the form of an expression. A test that returns False found no proof."""

import sympy as sp

from resolvent.derive.calculus.matrices.chains import chain, is_symmetric, turned
from resolvent.derive.language import matrices as m
from resolvent.derive.language import tensors
from resolvent.derive.language.matrix_kinds import Deterministic
from resolvent.derive.language.matrix_operators import Derivative, MatrixSeries, Mean, Power
from resolvent.derive.language.matrix_walker import Walker


class _Semidefinite(Walker[bool]):
    """Whether the form of a matrix shows it to be positive semidefinite."""

    task = "the test for a semidefinite matrix"

    def rule(self, node: m.Matrix) -> bool:
        match node:
            case m.Identity() | m.Zero():
                return True
            case m.Entrywise() | m.Slope() | m.Stack() | Derivative():
                return False
            case tensors.Vectorised() | tensors.DiagonalOf():
                return False
            case tensors.Kronecker() | tensors.Hadamard():
                # The Hadamard product is a principal submatrix of the Kronecker product.
                return all(x.shape[0] == x.shape[1] and self(x) for x in node.args)
            case tensors.AsDiagonal():
                return isinstance(node.matrix, tensors.DiagonalOf) and self(node.matrix.matrix)
            case Power():
                is_square = node.exponent.is_even and self._is_real(node) and is_symmetric(node.matrix)
                return bool(is_square) or self(node.matrix)
            case MatrixSeries():
                return self(node.term)
            case Mean():
                return is_nonnegative(node.body) if node.is_scalar else self(node.body)
            case m.Spectral():
                x = sp.Dummy(nonnegative=True) if self(node.matrix) else sp.Dummy(real=True)
                return self._is_real(node.matrix) and is_nonnegative(node.function(x))
            case m.Named():
                return node.semidefinite_if is not None and all(map(is_nonnegative, node.semidefinite_if))
            case m.Scaled():
                return is_nonnegative(node.scalar) and self(node.matrix)
            case m.Inverse() | m.PseudoInverse() | m.Transposed() | m.SquareRoot():
                return self(node.matrix)
            case m.MatrixSum():
                return all(map(self, node.args))
            case m.MatrixProduct():
                scalars, bare = zip(*map(m.unscaled, node.args), strict=True)
                if bare != node.args:
                    return is_nonnegative(sp.Mul(*scalars)) and self(m.product(bare))
                first, *middle, last = bare
                inside = not middle or self(m.product(middle))
                if inside and self._is_real(first) and self._are_transposes(first, last):
                    return True
                return (flat := chain([node])) != node and self(flat)
        return super().rule(node)

    def _is_real(self, node: m.Matrix) -> bool:
        scalars = [part.scalar for part in node.atoms(m.Scaled)]
        scalars += [entry for part in node.atoms(Deterministic) for entry in part.entries]
        scalars += [part.function.expr for part in node.atoms(m.Entrywise)]
        parts = (
            p.keeps_real or (isinstance(p, m.SquareRoot | m.Spectral) and self(p))
            for p in node.atoms(m.Matrix)
        )
        return all(parts) and all(scalar.is_real and not scalar.has(m.Functional) for scalar in scalars)

    def _are_transposes(self, a: m.Matrix, b: m.Matrix) -> bool:
        return bool(
            a in (b.T, turned(b))
            or b == a.T
            or (a == b and ((isinstance(a, m.Named) and a.is_symmetric) or self(a)))
        )


def is_semidefinite(node: m.Matrix) -> bool:
    return _Semidefinite()(node)


def has_nonnegative_spectrum(node: m.Matrix) -> bool:
    """Whether the matrix is semidefinite, or a product of two that are."""
    factors = m.factors(node)
    return (len(factors) == 2 and all(map(is_semidefinite, factors))) or is_semidefinite(node)


def is_definite(matrix: m.Matrix) -> bool:
    """Whether it is a semidefinite matrix plus a positive multiple of I."""
    parts = list(map(m.unscaled, m.terms(matrix)))
    has_identity = any(isinstance(term, m.Identity) and c.is_positive for c, term in parts)
    return has_identity and has_nonnegative_spectrum(matrix)


def is_real_where_defined(scalar: sp.Expr) -> bool:
    """A quotient is then as real as a product."""
    return bool(scalar.is_real) or (
        all(map(is_real_where_defined, scalar.args))
        and (
            scalar.is_Add
            or scalar.is_Mul
            or isinstance(scalar, sp.Abs)
            or (scalar.is_Pow and _keeps_real(scalar))
        )
    )


def _keeps_real(power: sp.Pow) -> bool:
    return bool(power.exp.is_integer or power.base.is_nonnegative)


def is_real(node: sp.Basic) -> bool:
    """Whether every matrix in it is real, wherever it has a value."""

    def keeps(part: m.Matrix) -> bool:
        match part:
            case m.Scaled():
                return is_real_where_defined(with_signs(part.scalar))
            case Deterministic():
                return all(entry.is_real for entry in part.entries)
            case m.SquareRoot():
                return is_semidefinite(part.matrix)
            case m.Spectral() | m.Entrywise():
                is_positive = isinstance(part, m.Spectral) and is_positive_definite(part.matrix)
                is_signed = isinstance(part, m.Spectral) and is_semidefinite(part.matrix)
                x = sp.Dummy(real=True, positive=is_positive or None, nonnegative=is_signed or None)
                return bool(part.function(x).is_real)
        return part.keeps_real

    return all(map(keeps, node.atoms(m.Matrix)))


def is_invertible(node: m.Matrix) -> bool:
    """Wherever it has a value."""
    match node:
        case m.Identity() | m.Inverse():
            return True
        case m.Named():
            return node.is_invertible
        case m.Scaled():
            return bool(with_signs(node.scalar).is_nonzero) and is_invertible(node.matrix)
        case m.Transposed() | m.SquareRoot() | m.PseudoInverse() | Power():
            return is_invertible(node.matrix)
        case m.MatrixProduct() | tensors.Kronecker():
            return all(map(is_invertible, node.args))
        case m.MatrixSum() | tensors.Hadamard():
            enough = any if isinstance(node, m.MatrixSum) else all
            return is_semidefinite(node) and enough(map(is_invertible, node.args))
        case m.Spectral():
            x = sp.Dummy(real=True, positive=is_positive_definite(node.matrix) or None)
            return is_semidefinite(node) and bool(node.function(x).is_positive)
    return False


def is_positive_definite(matrix: m.Matrix) -> bool:
    """Wherever it has a value."""
    return is_semidefinite(matrix) and is_invertible(matrix)


def with_signs(scalar: sp.Expr) -> sp.Expr:
    """The scalar with a symbol for each tr, det and logdet, which has its sign where that is known."""

    def symbol(node: m.Functional) -> sp.Dummy:
        if isinstance(node, m.LogDeterminant):
            return sp.Dummy(real=is_semidefinite(node.matrix) or None)
        if not has_nonnegative_spectrum(node.matrix):
            return sp.Dummy(real=node.is_real or is_real(node) or None)
        return sp.Dummy(positive=True) if is_invertible(node.matrix) else sp.Dummy(nonnegative=True)

    return scalar.xreplace({node: symbol(node) for node in scalar.atoms(m.Functional)})


def is_nonnegative(scalar: sp.Expr) -> bool:
    return bool(with_signs(scalar).is_nonnegative)
