"""A product of matrices in its cheapest order. A vector has one axis, and a 1 × 1 matrix has none."""

from collections.abc import Sequence
from functools import cache
from typing import Protocol

import sympy as sp

from resolvent.derive.backends.matrices.terms import Term, term
from resolvent.derive.backends.numpy.source import Uses
from resolvent.derive.calculus.matrices.chains import is_symmetric
from resolvent.derive.language import matrices as m
from resolvent.derive.language.tensors import AsDiagonal, Kronecker

# What a size is taken to be, in comparing costs.
TYPICAL = 100


def axes(shape: m.Shape) -> int:
    return sum(side != 1 for side in shape)


def _typical(size: sp.Expr) -> float:
    return float(size.xreplace(dict.fromkeys(size.free_symbols, sp.S(TYPICAL))))


def transposed(value: Term, shape: m.Shape) -> Term:
    return term("{0}.T", value) if axes(shape) == 2 else value


class Printer(Protocol):
    use: Uses

    def __call__(self, node: sp.Basic) -> Term: ...

    def regular(self, matrix: m.Matrix) -> Term: ...


class Product:
    """An inverse is applied by `solve`, a diagonal by scaling, and a Kronecker product by reshaping."""

    def __init__(self, factors: Sequence[m.Matrix], code: Printer) -> None:
        self.factors, self.code = factors, code
        self.sides = [factors[0].shape[0], *(factor.shape[1] for factor in factors)]
        self.counts = list(map(_typical, self.sides))
        self.plan = cache(self._plan)

    def _unformed(self, i: int, j: int) -> m.Matrix | None:
        """The factors from i up to j, if they are one that can act unformed."""
        factor = self.factors[i]
        is_kron = isinstance(factor, Kronecker) and all(axes(x.shape) == 2 for x in factor.args)
        can_act = is_kron or isinstance(factor, m.Inverse | AsDiagonal)
        return factor if j == i + 1 and can_act and axes(factor.shape) == 2 else None

    def _options(self, i: int, k: int, j: int) -> list[tuple[float, int, str]]:
        a, b, c = (self.counts[x] for x in (i, k, j))
        left, right = self.plan(i, k)[0], self.plan(k, j)[0]
        options = [(left + right + a * b * c, k, "")]
        for side, factor, rest, width in (
            ("left", self._unformed(i, k), right, c),
            ("right", self._unformed(k, j), left, a),
        ):
            if factor is not None:
                own = b**3 / 3 + b * b * width if isinstance(factor, m.Inverse) else b * width
                options.append((rest + own, k, side))
        return options

    def _plan(self, i: int, j: int) -> tuple[float, int, str]:
        """The cost, where the last product is taken, and the side of it that is not formed."""
        if j == i + 1:
            factor, size = self.factors[i], self.counts[i]
            is_large = isinstance(factor, AsDiagonal | Kronecker)
            return (2 * size**3 if isinstance(factor, m.Inverse) else size * self.counts[j] * is_large), i, ""
        return min((x for k in range(j - 1, i, -1) for x in self._options(i, k, j)), key=lambda x: x[0])

    def _acting(self, factor: m.Matrix, value: Term, is_left: bool, is_vector: bool) -> Term:
        if isinstance(factor, Kronecker):
            template = "({0} @ {1}.reshape({2}, -1) @ {3}).ravel()"
            a, b = map(self.code, factor.args)
            if not is_vector:
                parts = (x if is_left else term("{0}.T", x) for x in (a, b, value))
                product = term(self.code.use("_kron_times") + "({0}, {1}, {2})", *parts)
                return product if is_left else term("{0}.T", product)
            a, b = (a, term("{0}.T", b)) if is_left else (term("{0}.T", a), b)
            return term(template, a, value, self.code(factor.left.shape[is_left]), b)
        if isinstance(factor, AsDiagonal):
            inside = self.code(factor.matrix)
            inside = term("{0}[:, None]", inside) if is_left and not is_vector else inside
            return term("{0} * {1}", *((inside, value) if is_left else (value, inside)))
        inside = self.code.regular(factor.args[0])
        if is_left:
            return term("np.linalg.solve({0}, {1})", inside, value)
        turned = inside if is_symmetric(factor.args[0]) else term("{0}.T", inside)
        if is_vector:
            return term("np.linalg.solve({0}, {1})", turned, value)
        return term("{0}.T", term("np.linalg.solve({0}, {1})", turned, term("{0}.T", value)))

    def between(self, i: int, j: int) -> Term:
        if j == i + 1:
            return self.code(self.factors[i])
        _, k, unformed = self.plan(i, j)
        rows, inner, columns = (self.sides[x] for x in (i, k, j))
        if unformed == "left":
            return self._acting(self.factors[i], self.between(k, j), True, columns == 1)
        if unformed == "right":
            return self._acting(self.factors[k], self.between(i, k), False, rows == 1)
        template = (
            "{0} @ {1}" if inner != 1 else "{0} * {1}" if 1 in (rows, columns) else "np.outer({0}, {1})"
        )
        return term(template, self.between(i, k), self.between(k, j))

    def whole(self) -> Term:
        return self.between(0, len(self.factors))

    def diagonal(self, is_summed: bool) -> Term:
        """The diagonal of a square product, or its sum, without the last product where that saves work."""
        end = len(self.factors)
        k = min(range(1, end), key=lambda k: self.plan(0, k)[0] + self.plan(k, end)[0])
        left, right = self.between(0, k), self.between(k, end)
        if self.sides[k] == 1:
            return term("{0} @ {1}" if is_summed else "{0} * {1}", left, right)
        if self.plan(0, end)[0] < self.plan(0, k)[0] + self.plan(k, end)[0]:
            return term("np.trace({0})" if is_summed else "np.diagonal({0}).copy()", self.whole())
        if is_summed and left.template == "{0}.T":
            return term("np.sum({0} * {1})", left.parts[0], right)
        return term(f"np.sum({{0}} * {{1}}{', axis=1' * (not is_summed)})", left, term("{0}.T", right))
