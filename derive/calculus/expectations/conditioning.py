"""Several normal variables that enter as a polynomial, apart from one linear form, as x + τ·z does."""

from itertools import count

import sympy as sp

from resolvent.derive.calculus.expectations.growth import is_jointly_integrable
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.forms import factored
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.laws import Gaussian, as_normal
from resolvent.derive.language.linear import linear_forms

CONDITIONED = "Condition on the one linear form that is not in a polynomial. The rest is normal given it."
MAX_DEGREE = 8


def conditioned(node: Expectation) -> Expectation | None:
    """The mean over one standard variable, of a normal mean or of independent ones nested in each other."""
    f, variables, means, blocks = node, list[sp.Symbol](), list[sp.Expr](), []
    while isinstance(f, Expectation) and isinstance(f.law, Gaussian) and not f.law.has(*variables):
        law, fresh = as_normal(f.law, len(f.variables)), [sp.Dummy(real=True) for _ in f.variables]
        variables, means, blocks = [*variables, *fresh], [*means, *law.mean], [*blocks, law.covariance]
        f = f.integrand.xreplace(dict(zip(f.variables, fresh, strict=True)))
    if len(variables) < 2 or f.has(Expectation):
        return None
    names: dict[sp.Expr, sp.Symbol] = {}

    def polynomial(part: sp.Expr) -> sp.Expr:
        if part.is_Atom or not part.has(*variables):
            return part
        if part.is_Add or part.is_Mul or (part.is_Pow and part.exp.is_Integer and 0 < part.exp <= MAX_DEGREE):
            return part.func(*map(polynomial, part.args))
        return names.setdefault(part, sp.Dummy(real=True))

    p, covariance = polynomial(f), sp.diag(*blocks)
    inner, forms = linear_forms(sp.Tuple(*names), variables)
    slopes = [sp.Matrix([form.diff(x) for x in variables]) for form in forms.values()]
    if not slopes or not all(x.is_real for slope in slopes for x in slope):
        return None
    scaled = (slopes[0] / x for x in slopes[0] if x.is_nonzero)
    first = min([*slopes, *scaled], key=sp.count_ops)
    pivots = [i for i, x in enumerate(first) if x.is_nonzero]
    variance = (first.T * covariance * first)[0]
    if not pivots or sum(x != 0 for x in first) < 2 or not variance.is_positive:
        return None
    ratios = [factored(slope[pivots[0]] / first[pivots[0]]) for slope in slopes]
    if any(factored(x) != 0 for slope, r in zip(slopes, ratios, strict=True) for x in slope - r * first):
        return None
    if not is_jointly_integrable(unfold(f).replace(sp.DiracDelta, lambda *_: sp.Dummy(real=True)), variables):
        return None

    z, spread, centre = sp.Dummy(real=True), sp.sqrt(variance), dict(zip(variables, means, strict=True))
    pairs = zip(forms.items(), ratios, strict=True)
    inner = inner.xreplace({u: form.xreplace(centre) + r * spread * z for (u, form), r in pairs})
    # Given z, the variables have the mean centre + shared·z/spread, and what is left of the covariance.
    shared = covariance * first
    p = _smoothed(p, variables, (covariance - shared * shared.T / variance).applyfunc(factored))
    given = {x: centre[x] + shared[i] * z / spread for i, x in enumerate(variables)}
    return Expectation(p.xreplace(given | dict(zip(names.values(), inner, strict=True))), z)


def _smoothed(p: sp.Expr, variables: list[sp.Symbol], covariance: sp.Matrix) -> sp.Expr:
    """E p(x + r) for a polynomial and a centred normal r, which is exp(½·Σ covarianceᵢⱼ·∂ᵢ∂ⱼ) p."""
    total, orders = sp.S.Zero, count(1)
    while p != 0:
        total += p
        slopes = [p.diff(x) for x in variables]
        bends = (covariance[i, j] * g.diff(y) for i, g in enumerate(slopes) for j, y in enumerate(variables))
        p = sp.Add(*bends) / (2 * next(orders))
    return total
