"""Rational integrands under a spectral law, by partial fractions and the Stieltjes transform."""

import sympy as sp

from resolvent.derive.calculus.expectations.cases import Case, by_cases
from resolvent.derive.language.errors import DivergenceError, UndefinedError
from resolvent.derive.language.forms import (
    NoClosedForm,
    coefficients,
    defined_where,
    factored,
    may_be_complex,
)
from resolvent.derive.language.laws import Law

MAX_DEGREE = 60
# The argument of the transform, and the root of its discriminant that behaves like Z at infinity.
Z, R = sp.symbols("#z #R")


def rational_mean(f: sp.Expr, s: sp.Symbol, law: Law) -> sp.Expr:
    """E f(s) for a rational f. Raises NoClosedForm if f is not one, or its poles cannot be found."""
    if not f.is_rational_function(s):
        raise NoClosedForm
    return by_cases(lambda problem, case: _mean(problem[0], s, problem[1], case), sp.Tuple(f, law))


def _mean(f: sp.Expr, s: sp.Symbol, law: Law, case: Case) -> sp.Expr:
    if any(power.exp.is_Integer and abs(power.exp) > MAX_DEGREE for power in f.atoms(sp.Pow)):
        raise NoClosedForm
    numerator, denominator = factored(f).as_numer_denom()
    scale, poles = _poles(denominator, s, case)
    if scale == 0 or numerator.has(sp.nan, sp.zoo):
        raise UndefinedError(f"{f} is not defined: it divides by zero.")
    top = coefficients(numerator / scale, s, 2 * MAX_DEGREE)
    while len(top) > 1 and top[-1] == 0:
        top.pop()
    # Dividing by each s - pole in turn leaves the polynomial part.
    for pole in (pole for pole, order in poles.items() for _ in range(order)):
        for k in reversed(range(len(top) - 1)):
            top[k] += pole * top[k + 1]
        top = top[1:]
    rational = sp.Add(*(part * law.moment(k) for k, part in enumerate(top)))
    if not poles:
        return factored(rational)
    if (quadratic := law.stieltjes_quadratic(Z)) is None:
        low, high = law.support
        if law.density(s).has(s):
            raise NoClosedForm
        if case.vanishes(high - low):
            return f.xreplace({s: low})
        value, condition = _logarithms(f, s, numerator / scale, poles, law)
        return defined_where(factored(rational) + value, condition)
    terms, conditions = [], []
    a, b, c = quadratic
    discriminant = b**2 - 4 * a * c
    for pole, order in poles.items():
        root, condition = _branch(law, quadratic, pole, order)
        if condition == sp.false:
            raise _on_support(f, s, pole, law)
        conditions.append(condition)
        others = sp.Mul(*((Z - other) ** k for other, k in poles.items() if other != pole))
        # The two ways to write the root of the quadratic; the second has no 0/0 at z = 0.
        transform = (R - b) / (2 * a) if _is_below(law, pole) else -2 * c / (b + R)
        residue = numerator.xreplace({s: Z}) / (scale * others) * transform
        for k in range(1, order):
            residue = (residue.diff(Z) + residue.diff(R) * discriminant.diff(Z) / (2 * R)) / k
        if _is_below(law, pole):
            # Even powers of R are rational, which leaves x + y·R.
            even, odd = ((residue + way * residue.xreplace({R: -R})) / 2 for way in (1, -1))
            even, odd = (
                factored(x).subs(R, sp.sqrt(discriminant)).xreplace({Z: pole}) for x in (even, odd / R)
            )
            rational += even
            terms.append(factored(odd) * root)
        else:
            terms.append(factored(residue).xreplace({Z: pole, R: root}))
    if all(_is_below(law, pole) for pole in poles):
        return _over_one_denominator([factored(rational), *terms])
    value = factored(rational) + sp.Add(*terms)
    if not may_be_complex(f) and value.has(sp.I):
        value = sp.re(value, evaluate=False)
    return defined_where(value, sp.And(*conditions))


def _is_below(law: Law, pole: sp.Expr) -> bool:
    """True if the pole is known to lie to the left of a law on the positive half-line."""
    return "nonnegative" in law.facts and bool(pole.is_negative)


def _on_support(f: sp.Expr, s: sp.Symbol, pole: sp.Expr, law: Law) -> UndefinedError:
    return DivergenceError(
        f"The expectation of {f} diverges: its pole at {s} = {pole} lies on the support of {law}."
    )


def _logarithms(
    f: sp.Expr, s: sp.Symbol, top: sp.Expr, poles: dict[sp.Expr, int], law: Law
) -> tuple[sp.Expr, sp.Basic]:
    """The mean of the partial fractions of top/Π(s - pole), and the condition for it to exist."""
    low, high = law.support
    total, conditions = sp.S.Zero, []
    for pole, order in poles.items():
        others = sp.Mul(*((Z - other) ** k for other, k in poles.items() if other != pole))
        # Here R is log((high - Z)/(low - Z)), whose principal value is cut exactly along the support.
        residue = top.xreplace({s: Z}) / (others * (high - low)) * R
        for k in range(1, order):
            residue = (residue.diff(Z) + residue.diff(R) * (1 / (low - Z) - 1 / (high - Z))) / k
        parts = [factored(part.xreplace({Z: pole})) for part in (residue.subs(R, 0), residue.diff(R))]
        if pole.has(sp.I) and not may_be_complex(f):
            # The poles come in conjugate pairs, so only real parts remain.
            x, y = _real_and_imaginary(pole)
            modulus = sp.log(factored((high - x) ** 2 + y**2) / factored((low - x) ** 2 + y**2)) / 2
            angle = sp.atan((high - x) / y) - sp.atan((low - x) / y)
            (constant, _), (even, odd) = map(_real_and_imaginary, parts)
            total += constant + even * modulus - odd * angle
            continue
        x, y = (sp.re(pole), sp.im(pole)) if may_be_complex(pole) else (pole, sp.S.Zero)
        conditions.append(sp.Ne(y, 0) | (x < low) | (x > high))
        if conditions[-1] == sp.false:
            raise _on_support(f, s, pole, law)
        total += parts[0] + parts[1] * sp.log(factored((high - pole) / (low - pole)))
    return total, sp.And(*conditions)


def _real_and_imaginary(value: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """The real and imaginary parts of a rational function of i and of real quantities."""
    mirrored = value.xreplace({sp.I: -sp.I})
    return factored(sp.cancel((value + mirrored) / 2)), factored(sp.cancel((value - mirrored) / (2 * sp.I)))


def _poles(denominator: sp.Expr, s: sp.Symbol, case: Case) -> tuple[sp.Expr, dict[sp.Expr, int]]:
    """The leading coefficient, and the distinct roots with their orders."""
    scale, poles = sp.S.One, dict[sp.Expr, int]()
    for factor in sp.Mul.make_args(denominator):
        if not factor.has(s):
            scale *= factor
            continue
        base, order = factor.as_base_exp()
        c, b, a = coefficients(base, s, 2)
        if not case.vanishes(a):
            discriminant = factored(b**2 - 4 * a * c)
            sign = 1 if may_be_complex(discriminant) else case.sign(discriminant)
            gap = {1: sp.sqrt(discriminant), 0: 0, -1: sp.I * sp.sqrt(-discriminant)}[sign]
            leading, roots = a, [(-b + way * gap) / (2 * a) for way in (-1, 1)]
        elif not case.vanishes(b):
            leading, roots = b, [-c / b]
        else:
            leading, roots = c, []
        scale *= leading**order
        earlier = list(poles)
        for root in roots:
            same = next((pole for pole in earlier if case.vanishes(pole - root)), root)
            poles[same] = poles.get(same, 0) + int(order)
    return scale, poles


def _branch(law: Law, quadratic: tuple[sp.Expr, ...], pole: sp.Expr, order: int) -> tuple[sp.Expr, sp.Basic]:
    """R at the pole, and the condition that the pole lies off the support and the atom."""
    a, b, c = (part.xreplace({Z: pole}) for part in quadratic)
    if _is_below(law, pole):
        # Here the discriminant is a sum of positive terms. Clearing fractions makes it a polynomial.
        top, bottom = factored(b).as_numer_denom()
        rest, under = factored(-4 * a * c * bottom**2).as_numer_denom()
        return -sp.sqrt(top**2 * under**2 + rest * under) / sp.Abs(bottom * under), sp.true
    # The discriminant is (z - centre)² - radius².
    square, linear, constant = quadratic
    at_zero, slope, _ = coefficients(linear**2 - 4 * square * constant, Z, 2)
    distance, radius2 = pole + slope / 2, factored(slope**2 / 4 - at_zero)
    x = sp.re(pole) if may_be_complex(pole) else pole
    clearance = (x + slope / 2) ** 2 - radius2
    # The density vanishes like a square root, so a simple pole may sit on an edge.
    outside = (clearance >= 0 if order == 1 else clearance > 0) & law.misses_atoms(x)
    if may_be_complex(pole):
        # The principal root is cut exactly along the support.
        return distance * sp.sqrt(1 - radius2 / distance**2), sp.Ne(sp.im(pole), 0) | outside
    if "nonnegative" in law.facts and pole.is_nonpositive:
        return -sp.sqrt(factored(b**2) - 4 * a * c), law.misses_atoms(pole)
    return sp.sign(distance) * sp.sqrt(distance**2 - radius2), outside


def _over_one_denominator(terms: list[sp.Expr]) -> sp.Expr:
    fractions = [term.as_numer_denom() for term in terms]
    common = sp.S.One
    for _, denominator in fractions:
        common *= factored(denominator / common).as_numer_denom()[0]
    return sp.Add(*(top * factored(common / bottom) for top, bottom in fractions)) / common
