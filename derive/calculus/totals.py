"""Sums and integrals as means, so that every rule and every back end for means serves them too."""

from contextlib import suppress

import sympy as sp

from resolvent.derive.calculus.expectations.tails import convergence_conditions
from resolvent.derive.language import records
from resolvent.derive.language.errors import DivergenceError, InputError, TimeLimitError, UndefinedError
from resolvent.derive.language.expectation import Expectation, Local
from resolvent.derive.language.forms import NoClosedForm, coefficients, is_undefined
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.laws import Laplace, Normal, StudentT, Uniform
from resolvent.derive.language.operators import Total
from resolvent.derive.language.printing import text
from resolvent.derive.language.sums import Counting, Integral, Onward, Series
from resolvent.derive.language.validity import Condition, Needs
from resolvent.derive.language.vectors import Entry, Length

# A sum of no more terms than this is written out.
FEW_TERMS = 8


def tail_of(f: sp.Expr, x: sp.Symbol, low: sp.Expr) -> Expectation:
    """A mean that converges, and can be differentiated, as the sum or the integral of f beyond `low` does."""
    u = Local("u", real=True)
    return Expectation((1 + u**2) * f.subs(x, low + 1 + abs(u)), u, StudentT(1))


def _converging(node: Series | Integral, f: sp.Expr, x: sp.Symbol, low: sp.Expr) -> sp.Expr:
    """What the tail of f beyond `low` Needs, as far as its leading term shows."""
    breach = f"{text(node)} diverges"
    found: tuple[Condition, ...] = ()
    try:
        found = convergence_conditions(tail_of(f, x, low))
    except InputError as error:  # The leading term was not found, so the back ends must tell.
        if isinstance(error, TimeLimitError):
            raise
    if any(condition.decided() is False for condition in found):
        raise DivergenceError(f"{breach}.")
    return sp.Add(*(Needs.of(condition._replace(breach=breach)) for condition in found))


def within(entry: Entry, first: sp.Expr, last: sp.Expr) -> sp.Expr:
    """What the entry Needs, if its index runs from the first to the last."""
    breach = f"the index of {text(entry)} is not always from 1 to {text(Length(entry.vector))}"
    return sum(Needs.of(Condition(room, sp.Ge, breach)) for room in (first - 1, Length(entry.vector) - last))


def _finite_sum(node: Series, f: sp.Expr, k: sp.Symbol, low: sp.Expr, high: sp.Expr) -> sp.Expr:
    law = Counting(low, high)
    if law.size.is_Integer and law.size <= FEW_TERMS and not f.has(Total):
        terms = [f.subs(k, low + j) for j in range(law.size)]
        for j in (j for j, term in enumerate(terms) if is_undefined(term) and not term.has(sp.Piecewise)):
            raise UndefinedError(f"in {text(node)} the term at {k.name} = {text(low + j)} has no value.")
        return sp.Add(*terms)
    if f.is_polynomial(k) and not f.has(Total, Entry, Expectation, Needs) and sp.degree(f, k) <= 20:
        n, j = sp.Dummy(integer=True, positive=True), sp.Dummy(integer=True)
        return sp.factor(sp.summation(sp.expand(f.subs(k, low + j - 1)), (j, 1, n))).subs(n, law.size)
    shifted = (
        x
        for x in sp.ordered(f.atoms(Entry))
        if (x.index - k).is_Integer and not f.has(sp.Piecewise, sp.Heaviside)
    )
    needs = (within(x, x.index.subs(k, low), x.index.subs(k, high)) for x in shifted)
    return sp.Add(law.size * Expectation(f, k, law), *needs)


def _infinite_sum(node: Series, f: sp.Expr, k: sp.Symbol, low: sp.Expr) -> sp.Expr:
    signs = [power for power in f.atoms(sp.Pow) if power.base == -1 and power.has(k)]
    if signs and not f.is_Add and all(sign.exp.diff(k).is_odd for sign in signs):
        # Terms of alternating sign may be taken in pairs if they tend to 0.
        j = Local(k.name, integer=True, nonnegative=True)
        sizes = f.xreplace(dict.fromkeys(signs, sp.S.One))
        fading = _converging(node, sizes / k, k, low)
        pairs = sum(
            f.xreplace({s: (-1) ** (s.exp.subs(k, low) + i) for s in signs}).subs(k, low + 2 * j + i)
            for i in (0, 1)
        )
        return Expectation(pairs / Onward(0).weight(j), j, Onward(0)) + fading
    needs = sp.S.Zero if signs else _converging(node, f, k, low)
    return Expectation(f / Onward(low).weight(k), k, Onward(low)) + needs


def series(node: Series, f: sp.Expr) -> sp.Expr:
    """`f` is its term."""
    k, (_, low, high) = node.variable, node.args
    if low == sp.oo or high == -sp.oo:
        return sp.S.Zero
    if low == -sp.oo:
        j = Local(k.name, integer=True)
        rest = _infinite_sum(node, f, k, sp.S.One) if high == sp.oo else sp.S.Zero
        return _infinite_sum(node, f.subs(k, -j), j, sp.S.Zero if high == sp.oo else -high) + rest
    if high == sp.oo:
        return _infinite_sum(node, f, k, low)
    if high.is_finite:
        return _finite_sum(node, f, k, low, high)
    is_endless, cases = sp.Eq(1 / high, 0), []  # SymPy would take high = ∞ to be true.
    with suppress(DivergenceError):
        cases.append((_infinite_sum(node, f, k, low).replace(Needs, lambda *_: sp.S.Zero), is_endless))
    finite = _finite_sum(node, f, k, low, sp.Piecewise((low, is_endless), (high, True)))
    return sp.Piecewise(*cases or [(sp.nan, is_endless)], (finite, True))


def _exponent(f: sp.Expr, x: sp.Symbol) -> tuple[list[sp.Expr], sp.Expr]:
    """c, b and a with f = exp(c + b·x + a·x²)·rest, and the rest."""
    total, rest = [sp.S.Zero] * 3, []
    for factor in sp.Mul.make_args(sp.factor_terms(unfold(f))):
        base, power = factor.as_base_exp()
        try:
            if base is not sp.E or not power.is_real:
                raise NoClosedForm
            total = [*map(sp.Add, total, coefficients(power, x, 2))]
        except NoClosedForm:
            rest.append(factor)
    return total, sp.Mul(*rest)


def _is_whole(f: sp.Expr) -> bool:
    """Whether it has a value everywhere on the line."""
    return bool(f.is_real) and not f.has(*records.PARTLY_REAL)


def _to_infinity(node: Integral, f: sp.Expr, x: sp.Symbol, low: sp.Expr) -> sp.Expr:
    """From `low`, which may be -∞, to +∞. A factor that falls like a law's density becomes that law."""
    (c, b, a), rest = _exponent(f, x)
    u, is_line, diverges = Local(x.name, real=True), low == -sp.oo, f"{text(node)} diverges"
    is_plain = bool(rest.is_polynomial(x))
    if a != 0 and (a.is_negative or is_plain) and (is_line or _is_whole(rest)):
        needs = Needs.of(Condition(-a, sp.Gt, diverges))
        part = rest * (1 if is_line else sp.Heaviside(x - low))
        mass = sp.sqrt(-sp.pi / a) * sp.exp(c - b**2 / (4 * a))
        law = None if (b, a) == (0, -sp.S.Half) else Normal([-b / (2 * a)], [[-1 / (2 * a)]])
        constant, part = part.as_independent(x, as_Add=False)
        return mass * constant * Expectation(part, x, law) + needs
    if a == 0 and b != 0 and not is_line and is_plain:
        needs = Needs.of(Condition(-b, sp.Gt, diverges))
        return -sp.exp(c + b * low) / b * Expectation(rest.subs(x, low - abs(u) / b), u, Laplace()) + needs
    if is_line:
        needs = _converging(node, f, x, sp.S.Zero) + _converging(node, f.subs(x, -x), x, sp.S.Zero)
        return sp.pi * Expectation((1 + x**2) * f, x, StudentT(1)) + needs
    needs = _converging(node, f, x, low)
    return sp.pi / 2 * Expectation((1 + u**2) * f.subs(x, low + abs(u)), u, StudentT(1)) + needs


def integral(node: Integral, f: sp.Expr) -> sp.Expr:
    """`f` is its integrand."""
    x, (_, low, high) = node.variable, node.args
    if low == high:
        return sp.S.Zero
    if low == sp.oo or high == -sp.oo:
        return -integral(Integral(node.args[0], high, low), f)
    if high == sp.oo:
        return _to_infinity(node, f, x, low)
    if low == -sp.oo:
        return _to_infinity(node, f.subs(x, -x), x, -high)
    if (high - low).is_positive:
        return (high - low) * Expectation(f, x, Uniform(low, high))
    u = Local(x.name, real=True)
    return (high - low) * Expectation(f.subs(x, low + (high - low) * u), u, Uniform())
