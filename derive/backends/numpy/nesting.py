"""Two levels of integration, as one expectation inside another."""

from collections.abc import Callable

import sympy as sp

from resolvent.derive.language.expectation import Expectation


def iterated(expectation: Expectation, is_odd: Callable[..., bool]) -> tuple[sp.Expr, sp.Symbol]:
    """The outer integrand and its variable, for a mean over two standard normals."""
    z, w = sp.Dummy("z", real=True), sp.Dummy("w", real=True)
    integrand = expectation.integrand.xreplace(dict(zip(expectation.variables, (z, w), strict=True)))
    if not integrand.as_independent(w, as_Add=False)[0].has(z):
        z, w = (w, z) if integrand.as_independent(z, as_Add=False)[0].has(w) else (z, w)
    terms = []
    for term in sp.Add.make_args(integrand):
        f, g = term.as_independent(w, as_Add=False)
        if g.has(z) and is_odd(f, z) and not is_odd(g, z, w) and not is_odd(term, z, w):
            g = _odd_part(g, z, w)
        terms.append(f * Expectation(g, w) if g.has(w) else term)
    return sp.Add(*terms), z


def _odd_part(g: sp.Expr, z: sp.Symbol, w: sp.Symbol) -> sp.Expr:
    """With δ = bz/c, the part of E g(bz + cw) odd in z is E[g(cw)·sinh(δw)]·exp(-δ²/2). Used at small b/c."""
    lines = [node for node in g.atoms(sp.Add) if node.has(z) and node.is_polynomial(z, w)]
    ratios = {sp.cancel(line.diff(z) / line.diff(w)) for line in lines}
    if len(ratios) != 1 or (ratio := ratios.pop()).has(z, w, sp.zoo) or not all(x.is_real for x in lines):
        return g
    if g.xreplace({line: sp.Dummy() for line in lines}).has(z, w):
        return g
    line = min(lines, key=sp.default_sort_key)
    near = abs(line.diff(z)) < sp.Rational(67, 1024) * abs(line.diff(w))
    delta = sp.Piecewise((ratio, near), (0, True)) * z
    weight = sp.Piecewise((sp.sinh(delta * w) * sp.exp(-(delta**2) / 2), near), (1, True))
    return weight * g.xreplace({z: sp.Piecewise((0, near), (1, True)) * z})


def vanishing_root(expectation: Expectation) -> sp.Expr | None:
    """A radicand that scales a variable and may cancel to 0, as 1 - ρ² does in a Cholesky factor."""
    bound = {x for node in expectation.atoms(Expectation) for x in node.variables}
    for product in sorted(expectation.integrand.atoms(sp.Mul), key=sp.default_sort_key):
        for factor in product.args if bound & set(product.args) else ():
            base, power = factor.as_base_exp()
            cancels = base.has(sp.Add) and not base.is_positive and not base.has(sp.I, Expectation)
            if power == sp.S.Half and cancels and not base.free_symbols & bound:
                return base
    return None
