"""Derivatives of exact matrix expressions: in a scalar, in a matrix, or along other matrices."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache, lru_cache

import sympy as sp

from resolvent.derive.calculus.matrices import building as b
from resolvent.derive.calculus.matrices.gradients import chain_rule as chain
from resolvent.derive.calculus.matrices.gradients.backward import Backward, gradient
from resolvent.derive.calculus.matrices.gradients.linear_maps import LinearMap
from resolvent.derive.calculus.matrices.products import X, applied, on_base, value_at
from resolvent.derive.language import matrices as m
from resolvent.derive.language import tensors
from resolvent.derive.language.errors import BeyondMethod, NoRuleError
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.matrix_kinds import Arbitrary, Diagonal
from resolvent.derive.language.matrix_operators import Derivative, Gradient, MatrixSeries, Mean, Power
from resolvent.derive.language.matrix_walker import Walker
from resolvent.derive.language.operators import Total
from resolvent.derive.language.sums import Series

DIFFS = (Total, m.Slope, Derivative)
# The parts of a derivative when it is written out. Each order can square their number.
MAX_PARTS = 200_000


class Variation(Walker[m.Matrix]):
    """The derivative when each key of `rates`, a symbol or a named matrix, moves at its rate."""

    task = "an exact derivative"

    def __init__(self, rates: Mapping[sp.Basic, sp.Basic]) -> None:
        super().__init__()
        self.rates = rates

    def _rate(self, node: sp.Expr) -> sp.Expr:
        return self.rates[node] if node.is_Symbol else self._functional(node)

    def scalar(self, node: sp.Expr) -> sp.Expr:
        return sp.Add(*(slope * self._rate(x) for x, slope in chain.partials(node, self.rates).items()))

    def _around_a_function(self, node: m.Trace) -> sp.Expr | None:
        """Under a trace, f(M) needs no derivative of its own: the gradient in M is enough."""
        for function in sp.ordered(node.atoms(*chain.FUNCTIONS)):
            base = function.matrix
            if base.has(*self.rates) and base.free_symbols <= node.free_symbols and not node.has(Mean):
                letter = Arbitrary(f"#{len(node.atoms(m.Named))}", *base.shape)
                held = node.xreplace({base: letter})
                with suppress(NoRuleError):
                    moved = b.times(b.transposed(Backward(letter).scalar(held)), self(base))
                    return (b.trace(moved) + self.scalar(held)).xreplace({letter: base})
        return None

    def _functional(self, node: m.Functional) -> sp.Expr:
        if isinstance(node, m.Trace) and (found := self._around_a_function(node)) is not None:
            return found
        rate = self(node.matrix)
        if isinstance(rate, m.Zero):
            return sp.S.Zero
        if isinstance(node, m.Trace):
            return m.Trace(rate)
        logarithmic = m.Trace(m.Inverse(node.matrix) @ rate)
        return logarithmic if isinstance(node, m.LogDeterminant) else node * logarithmic

    def _spectral(self, node: m.Spectral) -> m.Matrix | None:
        """One function, where only the formula moves, or the slope and the shift of its argument."""
        with suppress(NoRuleError):
            moves = node.matrix.has(*self.rates)
            formula, base = on_base(node) if moves else (value_at(node.function, X), node.matrix)
            if not (base.has(*self.rates) or formula.has(m.Functional)):
                return applied(self.scalar(unfold(formula)), base)
        return None

    def _function(self, node: m.Matrix) -> m.Matrix:
        """Through the argument of a function of a matrix."""
        if isinstance(rate := self(node.matrix), m.Zero):
            return rate
        if isinstance(node, m.Entrywise):
            return b.hadamard(chain.function_slope(node), rate)
        if chain.commute(rate, node.matrix):
            return b.times(chain.function_slope(node), rate)
        if not isinstance(node, Power):
            raise chain.refuse_function(node)
        return chain.across_a_power(node, lambda left, right: b.times(left, rate, right), rate)

    def _mean(self, node: Mean) -> m.Matrix:
        rates = {x: rate for x, rate in self.rates.items() if x not in node.variables}
        if not rates or not node.has(*rates):
            return m.Zero(*node.shape)
        chain.check_mean(node, rates)
        inside = Variation(rates)
        return Mean(inside.scalar(node.body) if node.is_scalar else inside(node.body), node.variables)

    def rule(self, node: m.Matrix) -> m.Matrix:
        if node in self.rates or not node.has(*self.rates):
            rate: m.Matrix = self.rates.get(node, m.Zero(*node.shape))
            return rate
        parts = node.args
        moving = [i for i, part in enumerate(parts) if part.has(*self.rates)]
        match node:
            case m.Scaled():
                c, matrix = parts
                terms = [b.scale(c, self(matrix)) if i else b.scale(self.scalar(c), matrix) for i in moving]
                return b.plus(terms, node.shape)
            case m.Transposed():
                return self(node.matrix).T
            case m.Inverse():
                return -(node @ self(node.matrix) @ node)
            case m.PseudoInverse():
                a: m.Matrix = node.matrix
                rate = self(a)
                left, right = m.Identity(a.shape[0]) - a @ node, m.Identity(a.shape[1]) - node @ a
                return node @ node.T @ rate.T @ left + right @ rate.T @ node.T @ node - node @ rate @ node
            case m.MatrixSum():
                return m.total([self(parts[i]) for i in moving])
            case m.MatrixProduct():
                return m.total([m.product([*parts[:i], self(parts[i]), *parts[i + 1 :]]) for i in moving])
            case tensors.Hadamard() | tensors.Kronecker():
                return m.total([node.func(*parts[:i], self(parts[i]), *parts[i + 1 :]) for i in moving])
            case tensors.Vectorised() | tensors.DiagonalOf() | tensors.AsDiagonal():
                return type(node)(self(node.matrix))
            case m.Stack():
                return m.Stack(*(sp.Tuple(*map(self, row)) for row in parts))
            case m.Spectral() if found := self._spectral(node):
                return found
            case m.Spectral() | m.Entrywise():
                slopes = chain.partials(node.function.expr, self.rates).items()
                terms = [b.scale(self._rate(x), chain.mapped(node, slope)) for x, slope in slopes]
                return b.plus([self._function(node), *terms], node.shape)
            case m.SquareRoot() | Power() if moving == [len(parts) - 1]:
                return self._function(node)
            case MatrixSeries() if moving == [0]:
                return MatrixSeries(self(node.term), *parts[1:])
            case Mean():
                return self._mean(node)
            case Diagonal() if moving == [3]:
                name = f"diff({node.name}, {', '.join(map(str, self.rates))})"
                return Diagonal(name, *node.shape, sp.Tuple(*map(self.scalar, node.entries)), node.weights)
        return super().rule(node)


def _jacobian(column: m.Matrix, variable: m.Named) -> m.Matrix:
    direction = Arbitrary("#direction", sp.Mul(*variable.shape), 1)
    rate = direction if variable.shape[1] == 1 else direction.T
    return LinearMap(direction)(Variation({variable: rate})(column))


def _parts(formula: sp.Basic) -> int:
    @cache
    def count(node: sp.Basic) -> int:
        return 1 if isinstance(node, m.Named) else 1 + sum(map(count, node.args))

    return count(formula)


@lru_cache(maxsize=256)
def _carried_out(derivative: sp.Basic) -> sp.Basic:
    body, variable = derivative.args[:: -1 if isinstance(derivative, m.Slope) else 1]
    if isinstance(variable, m.Size):
        raise BeyondMethod
    if isinstance(derivative, Derivative):
        found = (gradient if isinstance(derivative, Gradient) else _jacobian)(body, variable)
    else:
        variation = Variation({variable: sp.S.One})
        found = variation(body) if isinstance(derivative, m.Slope) else variation.scalar(body)
    if _parts(found) > MAX_PARTS:
        raise NoRuleError(f"A derivative has more than {MAX_PARTS:,} parts. Differentiate a shorter formula.")
    return found


def _is_sum_of_traces(node: sp.Basic) -> bool:
    if not isinstance(node, Series) or node.has(sp.oo, -sp.oo):
        return False
    return any(node.variable in functional.free_symbols for functional in node.atoms(m.Functional))


def _as_matrix_series(node: Series) -> sp.Expr:
    """As a sum of 1 × 1 matrices, whose terms are taken one by one with the traces in them."""
    return m.Trace(MatrixSeries(m.scaled(node.body, m.Identity(1)), node.variable, *node.args[1:]))


def differentiated(node: sp.Basic) -> sp.Basic:
    """The node with each `diff` carried out, innermost first.

    The derivative of det(M) holds inv(M). The result is right away from kinks, and where the ranks
    under pinv are constant.
    """
    node = node.replace(_is_sum_of_traces, _as_matrix_series)
    # A trace that holds the variable of an expectation cannot be taken out of it as one number.
    known = node.free_symbols | {series.variable for series in node.atoms(MatrixSeries)}
    if any(functional.free_symbols - known for functional in node.atoms(m.Functional)):
        raise BeyondMethod
    return node.replace(lambda part: isinstance(part, DIFFS), _carried_out, simultaneous=False)
