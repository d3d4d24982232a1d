"""The determinants of powers, functions, orthogonal matrices and projectors, in the letter algebra."""

import sympy as sp

from resolvent.derive.calculus.matrices import positivity
from resolvent.derive.calculus.matrices.coefficients import Ratio
from resolvent.derive.calculus.matrices.function_letters import FunctionAlgebra, formula_of
from resolvent.derive.calculus.matrices.letters import rotations
from resolvent.derive.calculus.matrices.products import X
from resolvent.derive.calculus.matrices.rewriting import Polynomial, Rule, minus, times
from resolvent.derive.language import matrices as m
from resolvent.derive.language.matrix_kinds import Orthogonal
from resolvent.derive.language.matrix_operators import Power


def _exponent(node: m.Matrix) -> sp.Expr | None:
    """The k for which the node is the power k of its argument."""
    if isinstance(node, Power):
        return node.exponent
    base, k = (formula_of(node) or sp.S.One).as_base_exp()
    return k if base == X and not k.has(X) else None


def _law(node: m.Functional) -> sp.Expr | None:
    """The same scalar, in the argument of the function under it."""
    formula, k = formula_of(node.matrix), _exponent(node.matrix)
    if formula is None:
        return None
    inner = node.matrix.matrix
    if isinstance(node, m.Trace):
        return m.LogDeterminant(inner) if formula == sp.log(X) else None
    is_real_power = k is not None and k.is_real and positivity.is_semidefinite(inner)
    if isinstance(node, m.Determinant):
        if formula == sp.exp(X):
            return sp.exp(m.Trace(inner))
        return m.Determinant(inner) ** k if isinstance(node.matrix, Power) or is_real_power else None
    if formula == sp.exp(X) and positivity.is_real(inner):
        return m.Trace(inner)
    # The power 0 of a singular matrix has a logarithm, though the matrix has none.
    if k is not None and is_real_power and (k.is_nonzero or positivity.is_invertible(inner)):
        return k * m.LogDeterminant(inner)
    return None


class DeterminantLaws(FunctionAlgebra):
    def _by_law(self, node: m.Functional) -> Ratio | None:
        if (value := _law(node)) is None:
            return None
        self.facts[node] = value
        return self.scalar(value)

    def _determinant(self, node: m.Matrix) -> Ratio:
        if isinstance(node, m.Transposed):
            return self._determinant(node.matrix)
        value = self._by_law(m.Determinant(node))
        value = super()._determinant(node) if value is None else value
        if positivity.is_invertible(node):
            self.field.assume_nonzero(value)
        return value

    def _shifted_projector(self, p: Polynomial, size: sp.Expr) -> sp.Expr | None:
        """det(c·I + U·V), by Sylvester's identity, if V·U is a multiple of I."""
        if len(p) != 2 or "" not in p:
            return None
        word = max(p)
        for turn in rotations(word):
            used: set[Rule] = set()
            small = self.reduced(self.word(turn), used)
            if set(small) <= {""} and self.field.divides(p[""]):
                self.rewriting.rules_for_scalars |= used
                order, moved = self.shape(turn)[0], p[""] + p[word] * small.get("", self.field.zero)
                return self.field.shown(moved) ** order * self.field.shown(p[""]) ** (size - order)
        return None

    def _spectral_atom(self, kind: type[m.Functional], p: Polynomial, size: sp.Expr) -> Ratio:
        node = self.shown(p, (size, size))
        if (value := self._by_law(kind(node))) is not None:
            return value
        if kind is m.LogDeterminant:
            return super()._spectral_atom(kind, p, size)
        if isinstance(leaf := node.matrix if isinstance(node, m.Transposed) else node, Orthogonal):
            self.facts[kind(leaf) ** 2] = sp.S.One
            return self.field.atom(kind(leaf), kind(leaf), self.field.one.above)
        if isinstance(node, m.SquareRoot) and (square := self._determinant(node.matrix)).below.is_one():
            self.facts[kind(node) ** 2] = kind(node.matrix)
            return self.field.atom(kind(node), kind(node), square.above)
        if (formula := self._shifted_projector(p, size)) is not None:
            self.facts[kind(node)] = formula
            return self.scalar(formula)
        atom = super()._spectral_atom(kind, p, size)
        if not minus(self.transposed(p), times(-self.field.one, p)):
            self.facts[kind(node)] = (-1) ** size * kind(node)
            self.field.learn(atom + -(self.scalar((-1) ** size) * atom))
        return atom

    def scalar(self, node: sp.Expr) -> Ratio:
        if isinstance(node, m.Trace | m.LogDeterminant) and (value := self._by_law(node)) is not None:
            return value
        return super().scalar(node)
