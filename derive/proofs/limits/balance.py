"""The root of a system as a series in t, by dominant balance and the implicit function theorem.

With each unknown scaled by its power of t, the equations tend to a limiting system. A simple root of that
continues to a root for small t. If that is the only root in the unknowns' domains, it is the model's.
"""

from collections.abc import Mapping, Sequence

import sympy as sp
from flint import acb
from sympy.polys.groebnertools import groebner

from resolvent.derive.backends.balls.values import Values
from resolvent.derive.calculus.asymptotics.expansion import Expansion
from resolvent.derive.calculus.asymptotics.series import LOG, Series, T, constant
from resolvent.derive.calculus.asymptotics.signs import (
    NoExpansionError,
    Signs,
    TooShallowError,
    is_zero,
    tidy,
)
from resolvent.derive.kernel.stages import System
from resolvent.derive.language import cholesky
from resolvent.derive.language.steps import Step, equal

# For each unknown, the power of t that it behaves like and the factor of that power, as measured.
Scales = Mapping[sp.Symbol, tuple[sp.Rational, acb]]


def _residuals(system: System, outer: Expansion, root: Mapping[sp.Symbol, Series]) -> list[Series]:
    inner = Expansion(outer.signs, outer.reduce, outer.depth)
    inner.known = outer.known | dict(root)
    return [inner(residual) for residual in system.residuals]


def _limiting(
    system: System, inner: Expansion, scales: Scales, scaled: Mapping[sp.Symbol, sp.Symbol]
) -> tuple[list[sp.Expr], list[sp.Expr]]:
    """The first term of each residual and its power, with the scaled unknowns left as symbols."""
    start = {u: Series.of({power: scaled[u]}) for u, (power, _) in scales.items()}
    forms, powers = [], []
    for series in _residuals(system, inner, start):
        terms = [(p, c) for p, c in series.terms.items() if sp.cancel(c) != 0]
        if not terms:
            raise TooShallowError
        powers.append(terms[0][0])
        forms.append(terms[0][1])
    if sp.Tuple(*forms).has(LOG) or any(need.relation == "==" for need in inner.signs.needs):
        raise NoExpansionError
    return forms, powers


def _solved(forms: list[sp.Expr], symbols: list[sp.Symbol], near: Values) -> dict[sp.Symbol, sp.Expr]:
    """The root of the limiting system next to the measured one, if it needs no more than square roots."""
    tops = [sp.numer(sp.together(form)) for form in forms]
    if not all(top.is_polynomial(*symbols) for top in tops):
        raise NoExpansionError
    root: dict[sp.Symbol, sp.Expr] = {}
    if len(symbols) > 1:
        # Roots at which a denominator or an unknown vanishes are removed.
        away = sp.Dummy()
        bottom = sp.Mul(*symbols, *{sp.denom(sp.together(form)) for form in forms})
        ring, polynomials = sp.sring([*tops, away * bottom - 1], away, *symbols, field=True, composite=True)
        tops = [p.as_expr() for p in groebner(polynomials, ring)]
        tops = [sp.numer(sp.together(top)) for top in tops if not top.has(away)]
    for index in reversed(range(len(symbols))):
        u, candidates = symbols[index], []
        for top in (top for top in tops if top.has(u) and not top.has(*symbols[:index])):
            for factor, _ in sp.factor_list(top, u)[1]:
                a, b, c = (sp.Poly(factor, u).nth(k) for k in range(3))
                if sp.degree(factor, u) == 1:
                    candidates.append(tidy(-a / b))
                elif sp.degree(factor, u) == 2:
                    middle = sp.factor(-b / (2 * c))
                    radical = cholesky.root(middle**2 - a / c, clamped=False)
                    candidates += [sp.factor_terms(middle + side * radical) for side in (1, -1)]
        values = [candidate.xreplace(root) for candidate in candidates]
        errors = [abs(near.enclose([value / u - 1])[0]) for value in values]
        close = [value for value, error in zip(values, errors, strict=True) if error < 1e-4]
        if not close:
            raise NoExpansionError
        root[u] = close[0]
    return root


def _slopes(form: sp.Expr, symbols: Sequence[sp.Symbol]) -> list[sp.Expr]:
    """The gradient at a zero of the form. That of a - b is written a·∇log(a/b), whose sign is plainer."""
    a, *others = sp.Add.make_args(form)
    if len(others) == 1 and a.is_nonzero:
        return [a * tidy(a.diff(x) / a - others[0].diff(x) / others[0]) for x in symbols]
    return [tidy(form.diff(x)) for x in symbols]


def _on_root(value: sp.Expr, forms: Sequence[sp.Expr]) -> sp.Expr:
    """The value, with symbols eliminated by the equations if that makes its sign plain."""
    if value.is_nonzero or not forms:
        return value
    top = sp.numer(tidy(forms[0]))
    rest = sp.Tuple(*forms[1:])
    linear = [x for x in top.free_symbols if top.is_polynomial(x) and sp.degree(top, x) == 1]
    for x in sorted(linear, key=lambda x: (rest.has(x), value.count(x), x.name))[:3]:
        slope, level = map(tidy, sp.Poly(top, x).all_coeffs())
        solved = {x: -level / slope}
        if slope.is_nonzero:
            found = _on_root(tidy(value.xreplace(solved)), rest.xreplace(solved))
            if found.is_nonzero:
                return found
    return value


def _defined(value: sp.Expr, expansion: Expansion) -> None:
    """Record that the divisors of the value are not 0, and that its roots are of positive numbers."""
    for power in value.atoms(sp.Pow):
        if not power.exp.is_Integer or power.exp < 0:
            if not expansion.signs.of(power.base):
                raise NoExpansionError
            expansion.signs.need(power.base, "!=" if power.exp.is_Integer else ">")


def expand_root(system: System, outer: Expansion, reference: Values, scales: Scales) -> list[Step]:
    """Make the series of the unknowns known to `outer`, which reads its signs at `reference`."""
    unknowns = list(system.symbols)
    signs = {u: "positive" if factor.real > 0 else "negative" for u, (_, factor) in scales.items()}
    scaled = {u: sp.Dummy(f"{u.name}_0", **{signs[u]: True}) for u in unknowns}
    symbols = list(scaled.values())
    measured = Values(reference.balls | {scaled[u]: factor for u, (_, factor) in scales.items()})
    inner = Expansion(Signs(measured), outer.reduce, outer.depth)
    inner.known = dict(outer.known)
    forms, powers = _limiting(system, inner, scales, scaled)
    start = _solved(forms, symbols, measured)
    if not all(is_zero(form.xreplace(start)) for form in forms):
        raise NoExpansionError
    for symbol, value in start.items():
        _defined(value, outer)
        if outer.side(constant(value)) != (1 if symbol.is_positive else -1):
            raise NoExpansionError
    # With the signs of the scaled unknowns established, what is obvious from those signs needs no record.
    reference.balls |= dict(zip(start, reference.enclose(list(start.values())), strict=True))
    outer.signs.roots |= {symbol: value.xreplace(outer.signs.roots) for symbol, value in start.items()}
    slopes = sp.Matrix([_slopes(form, symbols) for form in forms])
    # SymPy would simplify each minor, slowly, so it is given bare symbols.
    bare = slopes.applyfunc(lambda entry: sp.Dummy())
    entries = dict(zip(bare, slopes, strict=True))
    determinant = tidy(bare.det(method="berkowitz").xreplace(entries))
    for formula, relation in [*inner.signs.needs, (_on_root(determinant, forms), "!=")]:
        if relation != ">=" and not outer.signs.of(formula):
            raise NoExpansionError
        outer.signs.need(formula, relation)
    inverse = bare.adjugate().xreplace(entries) / determinant
    root = {u: Series.of({scales[u][0]: scaled[u]}) for u in unknowns}
    reached = _refine(system, outer, root, powers, inverse, scales)
    outer.known |= {u: Series.of(root[u].terms, scales[u][0] + reached) for u in unknowns}
    for u in system.unknowns:
        for bound in u.domain.bounds(u.symbol):
            if u.domain.is_complex or outer.side(outer(bound.gts) - outer(bound.lts)) <= 0:
                raise NoExpansionError
    return [
        Step(
            "Scale each unknown by the power of t that balances its equations.",
            tuple(equal(u, scaled[u] * T ** scales[u][0]) for u in unknowns),
        ),
        Step("As t falls to 0 the equations become these.", tuple(equal(f, sp.S.Zero) for f in forms)),
        Step(
            "This root of theirs is simple and lies in the domain, so by the implicit function theorem the "
            "model's root tends to it.",
            tuple(equal(symbol, start[symbol]) for symbol in symbols),
        ),
    ]


def _refine(
    system: System,
    outer: Expansion,
    root: dict[sp.Symbol, Series],
    powers: list[sp.Expr],
    inverse: sp.Matrix,
    scales: Scales,
) -> sp.Expr:
    """Add terms to `root` by the chord method. Returns the order in t of the scaled root's error."""
    reached = sp.S.Zero
    while True:
        rows = [r.scaled(sp.S.One, -p) for r, p in zip(_residuals(system, outer, root), powers, strict=True)]
        order = min(row.order for row in rows)
        # The terms up to t^reached cancel by construction.
        reached = min([order, *(p for row in rows for p in row.terms if p > reached)])
        if reached <= 0:
            raise TooShallowError
        if reached >= min(order, outer.depth):
            return reached
        step = inverse * sp.Matrix([row.terms.get(reached, 0) for row in rows])
        for u, change in zip(root, step, strict=True):
            root[u] -= Series.of({scales[u][0] + reached: tidy(change)})
