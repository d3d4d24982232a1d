"""The chain rule on det(A) and A**k inverts A, though both have a derivative at a singular A."""

from collections.abc import Callable

import sympy as sp

from resolvent.derive.language import matrices as m
from resolvent.derive.language.matrix_operators import Power


def _clamped(power: Power, c: sp.Expr) -> Power:
    """With no negative exponent, if the coefficient c is 0 wherever it has one, as in k*A**(k - 1)."""
    shift, k = power.exponent.as_coeff_Add()
    if not (k.is_Symbol and k.is_nonnegative and -9 < shift < 0):
        return power
    plain = sp.Mul(*(x for x in sp.Mul.make_args(c) if not x.has(m.Matrix)))
    vanishes = all(plain.subs(k, i) == 0 for i in range(int(bool(k.is_positive)), -shift))
    return Power(sp.Max(power.exponent, 0), power.matrix) if vanishes else power


def without_gaps(formula: sp.Basic, stated: sp.Basic, adjugate: Callable[[m.Matrix], m.Matrix]) -> sp.Basic:
    """With `adjugate(A)` for det(A)*inv(A), unless the statement inverts A too."""
    inverted = {x.matrix for x in stated.atoms(m.Inverse, m.LogDeterminant)}

    def absorbed(c: sp.Expr, matrix: m.Matrix) -> tuple[sp.Expr, m.Matrix]:
        factors = list(m.factors(matrix))
        for i, factor in enumerate(factors):
            bare = factor.matrix if isinstance(factor, m.Transposed) else factor
            if not isinstance(bare, m.Inverse) or (a := bare.matrix) in inverted or a.shape == (1, 1):
                continue
            power = c.as_powers_dict().get(m.Determinant(a), sp.S.Zero)
            if power.is_Integer and power > 0 and a.free_symbols <= formula.free_symbols:
                c, factors[i] = c / m.Determinant(a), adjugate(a) if bare is factor else adjugate(a).T
        return c, m.product(factors) if factors != list(m.factors(matrix)) else matrix

    def mended(node: sp.Basic) -> sp.Basic:
        c = node.scalar if isinstance(node, m.Scaled) else node
        node = node.xreplace({x: _clamped(x, c) for x in node.atoms(Power)})
        if isinstance(node, m.Scaled):
            c, matrix = absorbed(node.scalar, node.matrix)
            return node if matrix == node.matrix else m.scaled(c, matrix)
        for trace in (x for x in node.args if isinstance(x, m.Trace)):
            c, matrix = absorbed(node / trace, trace.matrix)
            if matrix != trace.matrix:
                return c * m.Trace(matrix)
        return node

    return formula.replace(lambda x: isinstance(x, m.Scaled | sp.Mul) and x.has(m.Inverse, Power), mended)
