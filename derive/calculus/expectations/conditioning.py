"""Several normal variables that enter as a polynomial, apart from one linear form, as x + τ·z does."""

from collections.abc import Iterator
from itertools import count

import sympy as sp

from resolvent.derive.calculus.expectations.growth import is_jointly_integrable
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.forms import factored, tidy
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.laws import Gaussian, as_normal

CONDITIONED = "Condition on the one linear form that is not in a polynomial. The rest is normal given it."
MAX_DEGREE = 8


def conditioned(node: Expectation) -> Expectation | None:
    """The mean over one standard variable, of a normal mean or of independent ones nested in each other."""
    f, variables, means, blocks = node, list[sp.Symbol](), list[sp.Expr](), list[sp.Matrix]()
    while isinstance(f, Expectation) and isinstance(f.law, Gaussian) and not f.law.has(*variables):
        law = as_normal(f.law, len(f.variables))
        variables, means, blocks = [*variables, *f.variables], [*means, *law.mean], [*blocks, law.covariance]
        f = f.integrand
    if len(variables) < 2 or f.has(Expectation) or not node.free_symbols.isdisjoint(variables):
        return None
    names: dict[sp.Expr, sp.Symbol] = {}

    def polynomial(part: sp.Expr) -> sp.Expr:
        if part.is_Atom or not part.has(*variables):
            return part
        if part.is_Add or part.is_Mul or (part.is_Pow and part.exp.is_Integer and 0 < part.exp <= MAX_DEGREE):
            return part.func(*map(polynomial, part.args))
        return names.setdefault(part, sp.Dummy(real=True))

    p, covariance = polynomial(f), sp.diag(*blocks)
    slopes = list(dict.fromkeys(slope for part in names for slope in _slopes(part, variables)))
    if not slopes or not all(x.is_real for slope in slopes for x in slope):
        return None
    scaled = (slopes[0] / x for x in slopes[0] if x.is_nonzero)
    first = min([*slopes, *scaled], key=sp.count_ops)
    pivots = [i for i, x in enumerate(first) if x.is_nonzero]
    variance = (first.T * covariance * first)[0]
    if not pivots or sum(x != 0 for x in first) < 2 or not variance.is_positive:
        return None
    k = min(pivots, key=lambda i: (first[i] != 1, sp.count_ops(first[i])))
    if any(factored(x) != 0 for slope in slopes for x in slope * first[k] - first * slope[k]):
        return None
    if not is_jointly_integrable(
        unfold(f).xreplace(dict.fromkeys(f.atoms(sp.DiracDelta), sp.Dummy(real=True))), variables
    ):
        return None

    z, spread, centre = variables[-1], sp.sqrt(variance), dict(zip(variables, means, strict=True))
    # Only the form matters to these parts, so one variable can carry all of it.
    carried = centre | {variables[k]: means[k] + spread * z / first[k]}
    inner = {name: part.xreplace(carried) for part, name in names.items()}
    # Given z, the variables have the mean centre + shared·z/spread, and what is left of the covariance.
    shared = covariance * first
    p = _smoothed(p, variables, (covariance - shared * shared.T / variance).applyfunc(factored))
    given = {x: centre[x] + shared[i] * z / spread for i, x in enumerate(variables)}

    def joined(total: sp.Expr) -> sp.Expr:
        linear, rest = sp.sift(total.args, lambda term: not (term / z).has(z, *inner), binary=True)
        return sp.Add(tidy(sp.Add(*(term / z for term in linear))) * z, *rest) if len(linear) > 1 else total

    return Expectation(p.xreplace(given).replace(lambda part: part.is_Add, joined).xreplace(inner), z)


def _slopes(node: sp.Basic, variables: list[sp.Symbol]) -> Iterator[sp.ImmutableMatrix]:
    """The gradient of each linear form through which the node holds the variables."""
    affine = []
    for term in (x for x in (node.args if node.is_Add else [node]) if x.has(*variables)):
        is_polynomial = isinstance(term, sp.Expr) and term.is_polynomial(*variables)
        if is_polynomial and not any(term.diff(x).has(*variables) for x in variables):
            affine.append(term)
        else:
            yield from (slope for part in term.args for slope in _slopes(part, variables))
    if affine:
        yield sp.ImmutableMatrix([sp.Add(*affine).diff(x) for x in variables])


def _smoothed(p: sp.Expr, variables: list[sp.Symbol], covariance: sp.Matrix) -> sp.Expr:
    """E p(x + r) for a polynomial and a centred normal r, which is exp(½·Σ covarianceᵢⱼ·∂ᵢ∂ⱼ) p."""
    total, orders = sp.S.Zero, count(1)
    while p != 0:
        total += p
        slopes = [p.diff(x) for x in variables]
        bends = (covariance[i, j] * g.diff(y) for i, g in enumerate(slopes) for j, y in enumerate(variables))
        p = sp.Add(*bends) / (2 * next(orders))
    return total
