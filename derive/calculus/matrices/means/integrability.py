"""How fast a formula can grow with its Gaussian matrices, and so whether its mean exists at every size."""

import math
from collections.abc import Collection, Iterable

import sympy as sp

from resolvent.derive.calculus.matrices.chains import flattened
from resolvent.derive.calculus.matrices.means.monomials import depends
from resolvent.derive.calculus.matrices.positivity import is_semidefinite, with_signs
from resolvent.derive.calculus.matrices.products import is_symmetric
from resolvent.derive.language import matrices as m
from resolvent.derive.language import records, tensors
from resolvent.derive.language.errors import BeyondMethod
from resolvent.derive.language.matrix_kinds import Gaussian, PositiveDefinite, Wigner
from resolvent.derive.language.matrix_operators import Mean
from resolvent.derive.language.matrix_walker import Walker

_SUMS = (sp.Add, sp.Tuple, m.MatrixSum, m.Stack, m.Trace, m.Transposed, sp.re, sp.im, sp.conjugate)
_PRODUCTS = (sp.Mul, m.MatrixProduct, m.Scaled, *tensors.TENSORS)
# Above any degree that is tested for: a determinant's is that of its entries times its size.
_OF_A_DETERMINANT = 1e9
_ARGUMENT = sp.Dummy("x", real=True)


def _terms(matrix: m.Matrix) -> list[tuple[sp.Expr, m.Matrix]]:
    scalar, bare = m.unscaled(flattened(matrix))
    if not isinstance(bare, m.MatrixSum):
        return [(scalar, bare)]
    return [(scalar * c, term) for part in bare.args for c, term in _terms(part)]


def _is_real(node: sp.Basic) -> bool:
    plain = node.replace(
        lambda x: isinstance(x, m.SquareRoot) and is_semidefinite(x.matrix), lambda x: x.matrix
    )
    plain = plain.replace(m.Mapped, lambda f, matrix: matrix * f(_ARGUMENT))
    return bool((m.Trace(plain) if isinstance(plain, m.Matrix) else plain).is_real)


class Degree(Walker[float]):
    """A k for which the formula is at most C·(1 + |X|)^k, or inf if it is at most exp(C·(1 + |X|)).

    Raises BeyondMethod if neither is shown. The symbols `upper` lie in the upper half-plane.
    """

    task = "the test that a mean exists"

    def __init__(
        self, variables: Iterable[sp.Basic], upper: Collection[sp.Symbol] = (), given: Iterable[sp.Basic] = ()
    ) -> None:
        super().__init__()
        self.variables, self.upper, self.given = set(variables), upper, tuple(given)
        self._facts = {z: sp.Dummy(real=True) + sp.I * sp.Dummy(positive=True) for z in upper}
        for relation in (g for g in self.given if isinstance(g, sp.Gt | sp.Lt)):
            if relation.gts.is_Symbol and relation.lts.is_nonnegative:
                self._facts[relation.gts] = sp.Dummy(positive=True)
            elif relation.lts.is_Symbol and relation.gts.is_nonpositive:
                self._facts[relation.lts] = sp.Dummy(negative=True)

    def _signed(self, scalar: sp.Expr) -> sp.Expr:
        return with_signs(scalar).xreplace(self._facts)

    def _is_off_axis(self, scalar: sp.Expr) -> bool:
        return sp.factor(sp.im(self._signed(scalar))).is_zero is False

    def is_nonzero(self, scalar: sp.Expr) -> bool:
        return self._signed(scalar).is_zero is False or self._is_off_axis(scalar)

    def _is_fixed(self, node: sp.Basic) -> bool:
        return not (depends(node, self.variables) or node.has(_ARGUMENT))

    def has_bounded_inverse(self, matrix: m.Matrix) -> bool:
        """A real symmetric matrix is shifted off the real axis, or a semidefinite one by a definite one."""
        terms = _terms(matrix)
        floors = [
            (c, x) for c, x in terms if isinstance(x, m.Identity | PositiveDefinite) and self._is_fixed(c)
        ]
        shift = sp.Add(*(c for c, x in floors if isinstance(x, m.Identity)))
        rest = [(c, x) for c, x in terms if (c, x) not in floors or not isinstance(x, m.Identity)]
        for unit in (sp.S.One, *(c for c, _ in rest if self._is_fixed(c) and self.is_nonzero(c))):
            if rest and self._is_off_axis(shift / unit):
                base = m.total([x * (c / unit) for c, x in rest])
                if _is_real(base) and is_symmetric(base):
                    return True
        signed = [(self._signed(c), x) for c, x in (*rest, (shift, m.Identity(matrix.shape[0])))]
        strict = [self._signed(c) for c in (shift, *(c for c, x in floors if not isinstance(x, m.Identity)))]
        return any(
            any((sign * c).is_positive for c in strict)
            and all((sign * c).is_nonnegative and is_semidefinite(x) for c, x in signed)
            for sign in (1, -1)
        )

    def _is_above_zero(self, scalar: sp.Expr) -> bool:
        fixed, moving = sp.sift(sp.Add.make_args(scalar), self._is_fixed, binary=True)
        return bool(self._signed(sp.Add(*fixed)).is_positive and self._signed(sp.Add(*moving)).is_nonnegative)

    def _is_off_zero(self, scalar: sp.Expr) -> bool:
        fixed, moving = sp.sift(sp.Add.make_args(scalar), self._is_fixed, binary=True)
        if _is_real(sp.Add(*moving)) and self._is_off_axis(sp.Add(*fixed)):
            return True
        if isinstance(scalar, sp.cosh) and _is_real(scalar.args[0]):
            return True
        return self._is_above_zero(scalar) or self._is_above_zero(-scalar)

    def _function(self, node: sp.Expr) -> float:
        record, inner = records.BY_CLASS.get(type(node)), max(map(self, node.args))
        if isinstance(node, sp.log | sp.Abs) and (
            isinstance(node, sp.Abs) or self._is_above_zero(node.args[0])
        ):
            return inner
        if (isinstance(node, sp.exp) and (node.exp / sp.I).is_real) or (
            isinstance(node, sp.exp) and self._signed(node.exp).is_nonpositive
        ):
            return 0
        if record and record.growth == "exponential" and inner <= 1:
            return math.inf if inner else 0
        if record and record.growth in ("bounded", "linear") and all(map(_is_real, node.args)):
            return inner if record.growth == "linear" else 0
        raise BeyondMethod

    def _mapped(self, node: m.Mapped) -> float:
        if not _is_real(node.matrix) or node.function.expr.has(m.Functional):
            raise BeyondMethod
        inside = Degree(self.variables, self.upper, self.given)
        inside.known[_ARGUMENT] = self(node.matrix)
        return inside(node.function(_ARGUMENT))

    def rule(self, node: sp.Basic) -> float:
        match node:
            case Mean():
                # Its own mean must exist too.
                whole = Degree({*self.variables, *node.variables}, self.upper, self.given)(node.body)
                return whole if depends(node, self.variables) else 0
            case _ if self._is_fixed(node):
                return max([0, *map(self, node.atoms(Mean))])
            case Gaussian() | Wigner() if not depends(node.variance, self.variables):
                return 1
            case _ if isinstance(node, _SUMS):
                return max(map(self, node.args))
            case _ if isinstance(node, _PRODUCTS):
                return sum(map(self, node.args))
            case m.Determinant():
                return _OF_A_DETERMINANT * self(node.matrix)
            case m.LogDeterminant() if self.has_bounded_inverse(node.matrix):
                return self(node.matrix)
            case m.Inverse() if self.is_integrable(node.matrix) and self.has_bounded_inverse(node.matrix):
                return 0
            case m.Mapped():
                return self._mapped(node)
            case sp.Pow() if node.exp.is_Rational and node.exp > 0:
                return float(node.exp) * self(node.base)
            case sp.Pow() if (
                node.exp.is_Rational and self.is_integrable(node.base) and self._is_off_zero(node.base)
            ):
                return 0
            case sp.Function() if not node.is_Piecewise:
                return self._function(node)
        return super().rule(node)

    def is_integrable(self, node: sp.Basic) -> bool:
        """False only says that no bound was found."""
        try:
            self(node)
        except BeyondMethod:
            return False
        return True
