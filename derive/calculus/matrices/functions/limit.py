"""Chooses the route for a trace that holds a function of a symmetric matrix."""

from contextlib import suppress
from typing import Any

import sympy as sp

from resolvent.derive.calculus.matrices import products
from resolvent.derive.calculus.matrices.functions.cauchy import Cauchy
from resolvent.derive.calculus.matrices.functions.context import Context
from resolvent.derive.calculus.matrices.functions.gathering import holds_function, is_function
from resolvent.derive.calculus.matrices.functions.invariant import MixedError, Singular, separated
from resolvent.derive.calculus.matrices.functions.means import mean_over_law
from resolvent.derive.calculus.matrices.functions.scalars import grown, unit
from resolvent.derive.calculus.matrices.products import X, applied, leaves, parts
from resolvent.derive.calculus.matrices.scaling import Growth
from resolvent.derive.calculus.matrices.variation import Variation
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.matrix_kinds import Gaussian, Independent, Wigner
from resolvent.derive.language.printing import text
from resolvent.derive.language.steps import Step, equal

# A rational function of higher degree is cheaper as a function than as a product.
MAX_DEGREE = 8


def _rational(formula: sp.Expr, matrix: m.Matrix) -> m.Matrix | None:
    """The function as sums, products and inverses, if it is a short rational one."""
    powers = (abs(p.exp) for p in formula.atoms(sp.Pow) if p.exp.is_Integer and p.base.has(X))
    if (
        formula.has(m.Functional)
        or not formula.is_rational_function(X)
        or max(powers, default=0) > MAX_DEGREE
    ):
        return None
    one, factors = m.Identity(matrix.shape[0]), list[m.Matrix]()
    scalar, varying = sp.factor(formula, X).as_independent(X, as_Add=False)
    for base, power in (x.as_base_exp() for x in sp.Mul.make_args(varying) if x.has(X)):
        terms = sp.Poly(base, X).terms()
        factor = m.total([m.product([matrix] * k or [one]) * c for (k,), c in terms])
        factors += [factor if power > 0 else m.Inverse(factor)] * abs(power)
    return m.scaled(scalar, m.product(factors or [one]))


def _plain(node: Any) -> Any:
    """With no rational function, no root of a random matrix, and no derivative of a function of one."""
    if isinstance(node, m.Named) or not isinstance(node, m.Matrix | sp.Tuple):
        return node
    arguments = list(map(_plain, node.args))
    node = m.product(arguments) if isinstance(node, m.MatrixProduct) else node.func(*arguments)
    if isinstance(node, m.Spectral):
        return _rational(products.value_at(node.function, X), node.matrix) or node
    if isinstance(node, m.SquareRoot) and is_function(node):
        if not products.is_symmetric(node.matrix):
            raise InputError(
                f"the root of a random matrix has a limit only if that is symmetric, and {text(node.matrix)} "
                "is not known to be."
            )
        return applied(sp.sqrt(X), node.matrix)
    if isinstance(node, m.Slope) and holds_function(node):
        return Variation({node.symbol: sp.S.One})(node.matrix)
    return node


class Functions:
    def __init__(self, context: Context) -> None:
        self._context, self._cauchy = context, Cauchy(context)

    def growth(self, node: m.Functional) -> Growth | None:
        """The leading term of a trace or a log-determinant. None if it is for the engine as it stands."""
        context = self._context
        if (plain := _plain(node.matrix)) != node.matrix:
            return context.functional(node.func(plain))
        if not holds_function(plain):
            return None
        if isinstance(node, m.LogDeterminant):
            if not products.is_symmetric(plain):
                raise InputError(
                    f"{text(node)} holds a function of a random matrix, and is not known to be symmetric."
                )
            return context.functional(m.Trace(applied(sp.log(X), plain)))
        matrix = products.tidy(plain)
        for leaf in sp.ordered(x for x in leaves(matrix) if isinstance(x, Gaussian | Wigner)):
            with suppress(MixedError):
                return _by_invariance(node, matrix, leaf, context)
        return self._cauchy.growth(matrix)

    def of_like_order(self, matrix: m.Matrix) -> m.Matrix:
        """With a multiple of I, which grows alike, for each function of a random matrix."""
        context, matrix = self._context, _plain(matrix)

        def multiple(node: m.Spectral) -> m.Matrix:
            scale, (formula, base) = unit(node.shape[0], context.leading), products.on_base(node)
            _, order = context.in_words(m.LogDeterminant(self.of_like_order(base)), set())
            order = grown(formula.xreplace({X: X * scale**order}), node, context.bare_leading).order
            return m.scaled(sp.Dummy(positive=True) * scale**order, m.Identity(node.shape[0]))

        found: m.Matrix = matrix.xreplace({x: multiple(x) for x in parts(matrix) if is_function(x)})
        return found


def _by_invariance(node: m.Functional, matrix: m.Matrix, leaf: Independent, context: Context) -> Growth:
    singular, size = Singular(leaf), matrix.shape[0]
    if not any(is_function(part) and leaf in leaves(part) for part in parts(matrix)):
        raise MixedError
    if not all(side.has(m.Size) for side in leaf.shape):
        raise MixedError
    if leaves(matrix) == {leaf}:
        return mean_over_law(matrix, singular, context)
    terms = products.expanded(matrix, lambda total: {leaf} < leaves(total))
    if any({leaf} < leaves(letter) for _, word in terms for letter in word):
        raise MixedError
    found = [separated(word, size, singular) for _, word in terms]
    formula = sp.Add(*(c * value for (c, _), value in zip(terms, found, strict=True)))
    if formula == 0:
        raise MixedError
    reason = (
        f"{leaf.name} is invariant under rotations, so what is built from it is free of the other matrices."
    )
    context.steps.append(Step(reason, (equal(node, formula),)))
    return context.leading(formula)
