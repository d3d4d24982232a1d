"""Finite sums in one spelling, so that two that differ by a few terms or a factor share what is left."""

from itertools import product

import sympy as sp

from resolvent.derive.calculus.matrices.chains import flattened
from resolvent.derive.calculus.matrices.exponents import is_at_least_zero
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import BeyondMethod
from resolvent.derive.language.matrix_operators import MatrixSeries, Power
from resolvent.derive.language.operators import Binder
from resolvent.derive.language.sums import Series

MAX_TERMS, MAX_DEGREE = 32, 8


def parts_of(node: MatrixSeries | Series) -> tuple[sp.Basic, sp.Symbol, sp.Expr, sp.Expr]:
    """The term, its variable and the two ends."""
    term, variable = (node.body, node.variable) if isinstance(node, Series) else node.args[:2]
    return term, variable, *node.args[-2:]


def _summed(term: sp.Basic, j: sp.Symbol, low: sp.Expr, high: sp.Expr) -> sp.Basic:
    if isinstance(term, m.Matrix):
        return MatrixSeries(term, j, low, high)
    return Series(sp.Lambda(j, term), low, high)


def _added(terms: list[sp.Basic], like: sp.Basic) -> sp.Basic:
    if not isinstance(like, m.Matrix):
        return sp.Add(*terms)
    return m.total(terms) if terms else m.Zero(*like.shape)


def _products(term: m.Matrix, j: sp.Symbol) -> list[tuple[sp.Expr, list[m.Matrix]]]:
    """The term as scalars and lists of factors, with the sums that hold j multiplied out."""
    if isinstance(term, m.Scaled):
        return [(term.scalar * c, factors) for c, factors in _products(term.matrix, j)]
    if isinstance(term, m.MatrixSum) and term.has(j):
        return [each for part in term.args for each in _products(part, j)]
    if isinstance(term, m.MatrixProduct):
        choices = [_products(factor, j) for factor in term.args]
        if sp.prod(map(len, choices)) > MAX_TERMS:
            raise BeyondMethod
        return [
            (sp.Mul(*(c for c, _ in choice)), [x for _, factors in choice for x in factors])
            for choice in product(*choices)
        ]
    return [(sp.S.One, [term])]


def least_in(exponent: sp.Expr, node: MatrixSeries | Series) -> sp.Expr:
    """The least value over the terms of the sum, if the exponent is linear in its variable. Else itself."""
    _, j, low, high = parts_of(node)
    slope = exponent.diff(j)
    return sp.expand(exponent.xreplace({j: high if slope < 0 else low})) if slope.is_Rational else exponent


def _spare(factor: m.Matrix, node: MatrixSeries) -> tuple[m.Matrix, list[m.Matrix]]:
    """A power less the factors that it holds in every term of the sum, and those factors."""
    if isinstance(factor, Power) and not factor.matrix.has(node.variable):
        least = least_in(factor.exponent, node)
        if least.is_Integer and 0 < least <= MAX_TERMS:
            return Power(factor.exponent - least, factor.matrix), [factor.matrix] * int(least)
    return factor, []


def _of_scalars(term: sp.Expr, j: sp.Symbol, low: sp.Expr, high: sp.Expr) -> sp.Expr:
    """In closed form, for a polynomial in j between ends that cannot cross."""
    is_plain = not term.has(m.Functional, Binder) and term.is_polynomial(j)
    if is_plain and sp.degree(term, j) <= MAX_DEGREE and is_at_least_zero(sp.expand(high - low + 1)):
        return sp.factor(sp.summation(term, (j, low, high)))
    return Series(sp.Lambda(j, term), low, high)


def _linear(node: MatrixSeries) -> m.Matrix:
    """A sum for each product in the term, with the factors that do not vary outside it."""
    term, j, low, high = parts_of(node)
    sums = []
    for c, factors in _products(term, j):
        constant, c = c.as_independent(j, as_Add=False)
        places = [i for i, factor in enumerate(factors) if factor.has(j)]
        if not places:
            sums.append(constant * _of_scalars(c, j, low, high) * m.product(factors))
            continue
        start, end = places[0], places[-1] + 1
        inside = factors[start:end]
        inside[0], left = _spare(inside[0], node)
        inside[-1], right = _spare(inside[-1], node)
        series = MatrixSeries(c * m.product(inside), j, low, high)
        sums.append(constant * m.product([*factors[:start], *left, series, *right, *factors[end:]]))
    return m.total(sums)


def _written_out(node: MatrixSeries | Series) -> sp.Basic:
    term, j, low, high = parts_of(node)
    count = sp.expand(high - low + 1)
    if is_at_least_zero(-count):
        return _added([], node)
    if count.is_Integer and count <= MAX_TERMS:
        return _added([term.xreplace({j: low + i}) for i in range(count)], node)
    if not isinstance(node, MatrixSeries):
        return _of_scalars(term, j, low, high)
    term = flattened(term)
    backwards = term.xreplace({j: low + high - j})
    # Of two directions that are as simple, take the one in which the first power rises.
    slopes = (x.exponent.diff(j) for x in sp.preorder_traversal(term) if isinstance(x, Power) and x.has(j))
    falls = backwards.free_symbols == term.free_symbols and next(slopes, sp.S.One).is_negative
    is_turned = falls or backwards.free_symbols < term.free_symbols
    return _linear(MatrixSeries(backwards if is_turned else term, j, low, high))


def _bare(node: m.Trace) -> sp.Expr:
    """The scalar that a 1 × 1 sum has become, once its I is taken out."""
    scalar, matrix = m.unscaled(node.matrix)
    return scalar if isinstance(matrix, m.Identity) else node


def _is_plain(node: sp.Basic) -> bool:
    """Whether it is a finite sum whose variable is not bound again inside, where it must not be replaced."""
    if not isinstance(node, MatrixSeries | Series) or node.has(sp.oo, -sp.oo):
        return False
    term, j = parts_of(node)[:2]
    bound = [x.variable for x in term.atoms(MatrixSeries)] + [
        x for f in term.atoms(sp.Lambda) for x in f.variables
    ]
    return j not in bound


def finite_sums(statement: sp.Basic) -> list[MatrixSeries | Series]:
    return [s for s in sp.ordered(statement.atoms(MatrixSeries, Series)) if _is_plain(s)]


def _shortened(node: MatrixSeries | Series, others: list[MatrixSeries | Series]) -> sp.Basic:
    """The sum, with the terms that another sum of the same term lacks written apart."""
    term, j, low, high = parts_of(node)
    alike = [other for other in others if _summed(term, j, *other.args[-2:]) == other]
    apart = []
    for side, step in ((-1, -1), (-2, 1)):
        gaps = [sp.expand(step * (other.args[side] - node.args[side])) for other in alike]
        for _ in range(max(gap for gap in gaps if gap.is_Integer and gap <= MAX_TERMS)):
            # An empty sum has no term to give.
            if is_at_least_zero(high - low):
                apart.append(term.xreplace({j: high if step < 0 else low}))
                low, high = (low, high - 1) if step < 0 else (low + 1, high)
    return _added([_summed(term, j, low, high), *apart], node)


def with_last_terms_apart(statement: sp.Basic, k: sp.Symbol) -> sp.Basic:
    """For the sums whose terms hold k. Without its last term, such a sum may have a factor to spare."""
    sums = [node for node in finite_sums(statement) if parts_of(node)[0].has(k)]
    shorter = {node: _summed(*parts_of(node)[:-1], node.args[-1] - 1) for node in sums}
    return statement.xreplace({node: _shortened(node, [node, other]) for node, other in shorter.items()})


def with_plain_sums(statement: sp.Basic) -> sp.Basic:
    """Short sums are written out, constant factors taken out, and ends that differ by a number aligned."""
    if not finite_sums(statement):
        return statement
    statement = statement.replace(_is_plain, _written_out)
    statement = statement.replace(
        lambda node: isinstance(node, m.Trace) and node.matrix.shape == (1, 1), _bare
    )
    sums = finite_sums(statement)
    return statement.xreplace({node: _shortened(node, sums) for node in sums})
