"""The gradient of a scalar in a matrix, by the chain rule from the outside in."""

import sympy as sp

from resolvent.derive.calculus.matrices import building as b
from resolvent.derive.calculus.matrices.gradients import chain_rule as chain
from resolvent.derive.language import matrices as m
from resolvent.derive.language import tensors, work
from resolvent.derive.language.errors import NoRuleError
from resolvent.derive.language.matrix_operators import MatrixSeries, Mean, Power, mean

_STEP_WORK = 2e-4


def unvec(column: m.Matrix, shape: m.Shape) -> m.Matrix:
    """The matrix of this shape whose vec is the column."""
    scalar, bare = m.unscaled(column)
    if 1 in shape:
        return column if shape[1] == 1 else b.transposed(column)
    if isinstance(bare, m.MatrixSum):
        return b.scale(scalar, b.plus((unvec(term, shape) for term in bare.args), shape))
    if isinstance(bare, tensors.Vectorised) and bare.matrix.shape == shape:
        return b.scale(scalar, bare.matrix)
    first, *rest = m.factors(bare)
    if rest and isinstance(first, tensors.Kronecker) and (first.right.shape[0], first.left.shape[0]) == shape:
        inner = unvec(m.product(rest), (first.right.shape[1], first.left.shape[1]))
        return b.scale(scalar, b.times(first.right, inner, b.transposed(first.left)))
    rows, columns = map(m.Identity, shape)
    return b.times(b.kron(b.vec(columns).T, rows), b.kron(columns, column))


def _beside(weight: m.Matrix, node: tensors.Kronecker, side: int) -> m.Matrix:
    """The gradient of tr(weight.T @ kron(left, right)) in one side."""
    (own, other), (scalar, bare) = node.args[:: -1 if side else 1], m.unscaled(weight)
    if isinstance(bare, m.MatrixSum):
        return b.scale(scalar, b.plus((_beside(term, node, side) for term in bare.args), own.shape))
    if isinstance(bare, m.Identity) and own.shape[0] == own.shape[1]:
        return b.scale(scalar * b.trace(other), m.Identity(own.shape[0]))
    if isinstance(bare, tensors.Kronecker) and bare.args[side].shape == own.shape:
        return b.scale(scalar * b.trace(b.times(b.transposed(bare.args[1 - side]), other)), bare.args[side])

    def pair(mine: m.Matrix, theirs: m.Matrix) -> m.Matrix:
        return b.kron(theirs, mine) if side else b.kron(mine, theirs)

    # A partial trace, for which vec(I) sums over the index of the other side.
    (rows, columns), unit = map(m.Identity, own.shape), m.Identity(other.shape[0])
    inside = b.times(weight, pair(columns, b.transposed(other)))
    return b.times(pair(rows, b.transposed(b.vec(unit))), pair(inside, unit), pair(columns, b.vec(unit)))


class Backward:
    """Gradients in one matrix, whose entries move independently."""

    def __init__(self, variable: m.Named) -> None:
        self.variable = variable

    def _sum(self, terms: list[m.Matrix]) -> m.Matrix:
        return b.plus(terms, self.variable.shape)

    def scalar(self, node: sp.Expr) -> m.Matrix:
        slopes = chain.partials(node, [self.variable]).items()
        return self._sum([b.scale(slope, self._functional(functional)) for functional, slope in slopes])

    def _functional(self, node: m.Functional) -> m.Matrix:
        matrix = node.matrix
        if isinstance(node, m.Trace):
            return self.pulled(matrix, m.Identity(matrix.shape[0]))
        inverse = matrix.matrix if isinstance(matrix, m.Inverse) else m.Inverse(matrix)
        logarithmic = self.pulled(matrix, b.transposed(inverse))
        return logarithmic if isinstance(node, m.LogDeterminant) else b.scale(node, logarithmic)

    def _through(self, scalar: sp.Expr, rate: m.Matrix, weight: m.Matrix) -> m.Matrix:
        """What a scalar contributes, when the matrix moves with it at this rate."""
        return b.scale(b.trace(b.times(b.transposed(weight), rate)), self.scalar(scalar))

    def _product(self, word: tuple[m.Matrix, ...], weight: m.Matrix) -> m.Matrix:
        turned = [b.transposed(factor) for factor in word]
        return self._sum(
            [
                self.pulled(factor, b.times(*turned[:i][::-1], weight, *turned[:i:-1]))
                for i, factor in enumerate(word)
                if factor.has(self.variable)
            ]
        )

    def _function(self, node: m.Matrix, weight: m.Matrix) -> m.Matrix:
        """Through the argument of a function of a matrix."""
        matrix = node.matrix
        if not matrix.has(self.variable):
            return self._sum([])
        if isinstance(node, m.Entrywise):
            return self.pulled(matrix, b.hadamard(weight, chain.function_slope(node)))
        if chain.commute(b.transposed(weight), matrix):
            return self.pulled(matrix, b.times(b.transposed(chain.function_slope(node)), weight))
        if not isinstance(node, Power):
            raise chain.refuse_function(node)

        def term(left: m.Matrix, right: m.Matrix) -> m.Matrix:
            return self.pulled(matrix, b.times(b.transposed(left), weight, b.transposed(right)))

        return chain.across_a_power(node, term, weight)

    def _mean(self, node: Mean, weight: m.Matrix) -> m.Matrix:
        if self.variable in node.variables:
            return self._sum([])
        chain.check_mean(node, [self.variable])
        if node.is_scalar:
            return b.scale(b.trace(weight), mean(self.scalar(node.body), node.variables))
        if weight.xreplace(dict.fromkeys(weight.atoms(Mean), b.ONE)).has(*node.variables):
            raise NoRuleError(
                f"{node.variables[0].name} stands both inside and outside a mean, so diff does not pass "
                "inside. Declare a second matrix of its law for the mean."
            )
        inside: m.Matrix = mean(self.pulled(node.body, weight), node.variables)
        return inside

    def _series(self, node: MatrixSeries, weight: m.Matrix) -> m.Matrix:
        j = node.variable
        while weight.has(j) or j.name in {symbol.name for symbol in weight.free_symbols}:
            j = sp.Symbol(f"{j.name}_", **j.assumptions0)
        return MatrixSeries(self.pulled(node.term.xreplace({node.variable: j}), weight), j, *node.ends)

    def pulled(self, node: m.Matrix, weight: m.Matrix) -> m.Matrix:
        """The gradient of tr(weight.T @ node), with the weight held fixed."""
        if node == self.variable:
            return weight
        if isinstance(weight, m.Zero) or not node.has(self.variable):
            return self._sum([])
        work.spend(_STEP_WORK)
        match node:
            case m.Scaled():
                inner = b.scale(node.scalar, self.pulled(node.matrix, weight))
                if not node.scalar.has(self.variable):
                    return inner
                return self._sum([inner, self._through(node.scalar, node.matrix, weight)])
            case m.Transposed():
                return self.pulled(node.matrix, b.transposed(weight))
            case m.MatrixSum():
                return self._sum([self.pulled(term, weight) for term in node.args])
            case m.MatrixProduct():
                return self._product(node.args, weight)
            case m.Inverse():
                return self.pulled(node.matrix, -b.times(b.transposed(node), weight, b.transposed(node)))
            case m.PseudoInverse():
                a, turned, back = node.matrix, b.transposed(node), b.transposed(weight)
                left, right = m.Identity(a.shape[0]) - a @ node, m.Identity(a.shape[1]) - node @ a
                terms = [(-turned, weight, turned), (left, back, node, turned), (turned, node, back, right)]
                return self.pulled(a, m.total([b.times(*term) for term in terms]))
            case m.Stack():
                return self._sum(
                    [
                        self.pulled(
                            block,
                            b.times(
                                b.transposed(b.block_column(node.heights, i)),
                                weight,
                                b.block_column(node.widths, j),
                            ),
                        )
                        for i, row in enumerate(node.args)
                        for j, block in enumerate(row)
                    ]
                )
            case m.SquareRoot() | Power():
                return self._function(node, weight)
            case m.Entrywise() | m.Spectral():
                slopes = chain.partials(node.function.expr, [self.variable]).items()
                rest = [self._through(scalar, chain.mapped(node, slope), weight) for scalar, slope in slopes]
                return self._sum([self._function(node, weight), *rest])
            case tensors.Hadamard():
                left, right = node.args
                pairs = ((left, right), (right, left))
                return self._sum([self.pulled(own, b.hadamard(weight, other)) for own, other in pairs])
            case tensors.Kronecker():
                return self._sum([self.pulled(node.args[i], _beside(weight, node, i)) for i in (0, 1)])
            case tensors.Vectorised():
                return self.pulled(node.matrix, unvec(weight, node.matrix.shape))
            case tensors.DiagonalOf():
                return self.pulled(node.matrix, b.as_diagonal(weight))
            case tensors.AsDiagonal():
                return self.pulled(node.matrix, b.diagonal_of(weight))
            case MatrixSeries():
                return self._series(node, weight)
            case Mean():
                return self._mean(node, weight)
        raise m.no_rule(node, "a gradient")


def gradient(function: sp.Expr, variable: m.Named) -> m.Matrix:
    """The G for which df = tr(G.T @ dX). It is symmetric if the variable is."""
    found = Backward(variable).scalar(function)
    if not variable.is_symmetric or isinstance(found, m.Zero) or (turned := b.transposed(found)) == found:
        return found
    return (found + turned) / 2
