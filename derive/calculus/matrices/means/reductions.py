"""Rewritings that turn a mean into one that has a closed form."""

from contextlib import suppress
from itertools import pairwise

import sympy as sp

from resolvent.derive.calculus.expectations.calculus import reduce_expectations
from resolvent.derive.calculus.matrices.chains import flattened, turned
from resolvent.derive.calculus.matrices.means.expansion import Expansion
from resolvent.derive.calculus.matrices.means.monomials import Sum, depends
from resolvent.derive.calculus.matrices.means.writing import written
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import BeyondMethod, InputError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.matrix_kinds import Gaussian
from resolvent.derive.language.matrix_operators import Mean
from resolvent.derive.language.printing import text
from resolvent.derive.language.steps import Step
from resolvent.derive.language.validity import open_conditions

_Rules = dict[tuple[m.Matrix, ...], tuple[m.Matrix, ...]]


def by_moments(node: Expectation) -> sp.Expr:
    """A mean over numbers, taken if they enter as a polynomial whose coefficients may hold matrices."""
    if node.has(Mean) or node.law.has(m.Matrix):
        return node
    with suppress(InputError):
        expansion, variables, total = Expansion((), opens=True), node.variables, Sum()
        for monomial, c in expansion(node.integrand).items():
            inside = sp.Tuple(*expansion.alphabet.traced(monomial.traces), *c.atoms(m.Functional))
            if inside.has(*variables) or not c.is_polynomial(*variables):
                return node
            total[monomial] = sp.Add(
                *(
                    k
                    * reduce_expectations(Expectation(sp.prod(map(pow, variables, ks)), variables, node.law))
                    for ks, k in sp.Poly(c, *variables).terms()
                )
            )
        found: sp.Expr = written(expansion.alphabet, total, node)
        if not (found.has(Expectation, sp.Piecewise, sp.nan, sp.oo, -sp.oo) or open_conditions(node.law)):
            return found
    return node


def on_a_subspace(
    body: sp.Basic, x: m.Named, variables: sp.Tuple
) -> tuple[sp.Basic, m.Named, m.Matrix, Step]:
    """If X stands only in X @ B, or only in B @ X: the body in a smaller Z, that Z, B and the reason.

    The rows of X @ B are independent and normal, and their covariance is a multiple of B.T @ B.
    """
    if not isinstance(x, Gaussian) or body.has(Mean):
        raise BeyondMethod
    flat = body.replace(lambda node: isinstance(node, m.MatrixProduct), flattened)
    for own in (x, x.T):
        pairs = (
            pair
            for node in sp.ordered(flat.atoms(m.MatrixProduct))
            for word in (node.args, m.factors(turned(node)))
            for pair in pairwise(word)
        )
        b = next((b for a, b in pairs if a == own and not depends(b, variables)), None)
        if b is None or b.shape[0] == b.shape[1] or not m.Trace(gram := turned(b) @ b).is_real:
            continue
        z = Gaussian(f"{x.name}'", own.shape[0], b.shape[1], *x.args[3:])
        root = m.SquareRoot(gram)
        rules: _Rules = {(own, b): (z, root), (turned(b), turned(own)): (root, z.T)}
        if not (found := _with_pairs(flat, rules)).has(x):
            reason = f"{text(own @ b)} has the law of {text(z @ root)}, where {z.name} is Gaussian too."
            return found, z, b, Step(reason)
    raise BeyondMethod


def _with_pairs(formula: sp.Basic, rules: _Rules) -> sp.Basic:
    def product(*factors: m.Matrix) -> m.Matrix:
        found: list[m.Matrix] = []
        for factor in factors:
            found.append(factor)
            found[-2:] = rules.get(tuple(found[-2:]), found[-2:])
        return m.product(found)

    return formula.replace(m.MatrixProduct, product)
