"""Expectations under the semicircle, uniform and discrete laws."""

import sympy as sp

from resolvent.derive.calculus.expectations.atoms import value_on_atom
from resolvent.derive.calculus.expectations.cases import Case, by_cases
from resolvent.derive.calculus.expectations.forms import (
    NoClosedForm,
    defined_where,
    is_undefined,
    split_constant,
)
from resolvent.derive.calculus.expectations.intervals import interval_mean
from resolvent.derive.calculus.expectations.kinks import sift, split_deltas
from resolvent.derive.calculus.expectations.stieltjes import rational_mean
from resolvent.derive.language.errors import InputError, UndefinedError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.laws import Discrete, Semicircle, Uniform
from resolvent.derive.language.naming import Label
from resolvent.derive.language.steps import Step, equal


def reduce_law(expectation: Expectation, steps: list[Step]) -> sp.Expr:
    """The closed form, or else a formula in expectations over Semicircle(1) or Uniform(0, 1)."""
    law, (x,) = expectation.law, expectation.variables
    f = unfold(expectation.integrand)
    if isinstance(law, Discrete):
        value = sp.Add(*(_weighted(f, x, *atom) for atom in zip(law.values, law.weights, strict=True)))
        steps.append(Step("Sum over the values of the law.", (equal(expectation, value),)))
        return _reduced(value, steps)
    assert isinstance(law, Semicircle | Uniform)
    standard = type(law)()
    g = f.xreplace({x: law.from_standard(x)})
    if x not in g.free_symbols:
        return _reduced(g, steps)
    regular, singular = split_deltas(g, x)
    if singular != 0:
        value = _sifted(singular, x, expectation) + Expectation(regular, x, standard)
        steps.append(Step("A Dirac delta picks out the density at its zero.", (equal(expectation, value),)))
        return _reduced(value, steps)
    try:
        value, reasons = _closed(f, x, law)
    except NoClosedForm:
        constant, g = split_constant(g, x)
        value = constant * Expectation(g, x, standard)
        if law == standard:
            return value
        steps.append(Step("Rescale to the standard law.", (equal(expectation, value),)))
        return _reduced(value, steps)
    steps.extend([*reasons[:-1], Step(reasons[-1].reason, (equal(expectation, value),))])
    return value


def _reduced(expression: sp.Expr, steps: list[Step]) -> sp.Expr:
    # The calculus and these rules call each other.
    from resolvent.derive.calculus.expectations.calculus import reduce_expectations

    return reduce_expectations(expression, steps)


def _closed(f: sp.Expr, x: sp.Symbol, law: Semicircle | Uniform) -> tuple[sp.Expr, list[Step]]:
    if f.is_polynomial(x):
        return rational_mean(f, x, law), [Step("A polynomial leaves the moments of the law.")]
    if isinstance(law, Uniform) and not f.is_rational_function(x):
        return interval_mean(f, x, law), [Step("Split the interval at the kinks, and integrate by parts.")]
    value = rational_mean(f, x, law)
    z, m = Label("z"), Label("m")
    if isinstance(law, Uniform):
        reason = "The Stieltjes transform is a logarithm, cut along the support."
        formula = equal(m, sp.log((law.high - z) / (law.low - z)) / (law.high - law.low))
    else:
        reason = "The Stieltjes transform is the root of this quadratic that decays at infinity."
        a, b, c = law.stieltjes_quadratic(z)
        formula = equal(a * m**2 + b * m + c, sp.S.Zero)
    shown = equal(m, Expectation(1 / (x - z), x, law)), formula
    return value, [Step(reason, shown), Step("Partial fractions leave moments and its values.")]


def _weighted(f: sp.Expr, x: sp.Symbol, value: sp.Expr, weight: sp.Expr) -> sp.Expr:
    """One term of the sum. A value of weight 0 does not count, even if f has a pole there."""
    if weight.is_zero:
        return sp.S.Zero
    term = value_on_atom(f, x, value)
    on_jump = any(delta.args[0].is_zero for delta in term.atoms(sp.DiracDelta))
    # A Piecewise may hold NaN for other values of the parameters.
    if not on_jump and (term.has(sp.Piecewise) or not is_undefined(term)):
        may_vanish = term.has(sp.nan) and weight.is_zero is None
        return sp.Piecewise((0, sp.Eq(weight, 0)), (weight * term, True)) if may_vanish else weight * term
    if weight.is_number or weight.is_positive:
        raise UndefinedError(
            f"The expectation of {f} diverges or is undefined: at the value {x} = {value} it is not finite, "
            "and no finite limit was found."
        )
    return defined_where(sp.S.Zero, sp.Eq(weight, 0))


def _sifted(singular: sp.Expr, x: sp.Symbol, node: Expectation) -> sp.Expr:
    if isinstance(node.law, Uniform):
        density = sp.Heaviside(x) * sp.Heaviside(1 - x)
    else:
        density = sp.sqrt(sp.Max(4 - x**2, 0)) / (2 * sp.pi)

    def masses(f: sp.Basic, case: Case) -> sp.Expr:
        return sift(f, x, case)

    try:
        return by_cases(masses, sp.Add(*(term * density for term in sp.Add.make_args(singular))))
    except NoClosedForm:
        raise InputError(
            f"{node} holds the derivative of a jump that cannot be located exactly. "
            f"Write the jump as a step in a linear function of {x}."
        ) from None
