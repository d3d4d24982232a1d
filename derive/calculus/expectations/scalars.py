"""The rules for one variable whose law is not normal. They know the law only through its record."""

import sympy as sp

from resolvent.derive.calculus.asymptotics.expansion import Reduce
from resolvent.derive.calculus.expectations.atoms import value_on_atom
from resolvent.derive.calculus.expectations.cases import Case, by_cases
from resolvent.derive.calculus.expectations.collecting import weighted_sum
from resolvent.derive.calculus.expectations.intervals import interval_mean
from resolvent.derive.calculus.expectations.kinks import pieces, sift, split_deltas
from resolvent.derive.calculus.expectations.stieltjes import rational_mean
from resolvent.derive.calculus.expectations.tails import convergence_conditions, plainly_converges
from resolvent.derive.language.errors import DivergenceError, InputError, UndefinedError
from resolvent.derive.language.expectation import Bound, Expectation
from resolvent.derive.language.forms import (
    NoClosedForm,
    defined_where,
    is_undefined,
    split_constant,
    with_sech,
)
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.laws import Law
from resolvent.derive.language.naming import Label
from resolvent.derive.language.steps import Step, equal


def reduce_scalar(node: Expectation, reduce: Reduce, steps: list[Step]) -> sp.Expr:
    """The closed form, or else a formula in expectations over the standard form of the law."""
    law, (x,), f = node.law, node.variables, unfold(node.integrand)

    def by(reason: str, value: sp.Expr) -> sp.Expr:
        steps.append(Step(reason, (equal(node, value),)))
        return reduce(value, steps)

    if law.density(x) == 0:
        # Of two mirror images, the first is kept.
        atoms = sorted(law.point_masses, key=lambda atom: bool(atom[0].could_extract_minus_sign()))
        terms = (_weighted(f, x, reduce, *atom) for atom in atoms)
        return by("Sum over the values of the law.", weighted_sum(terms))
    for margin, relation, breach in law.requirements():
        if relation(margin, 0) is sp.false:
            raise InputError(f"{breach[0].upper()}{breach[1:]}.")
    conditions = convergence_conditions(node)
    if broken := [condition for condition in conditions if condition.decided() is False]:
        raise UndefinedError(f"{broken[0].breach}.")
    # A margin in cases would become an ITE, which the backends do not print.
    exists = sp.And(*(sp.piecewise_fold(c.margin > 0).rewrite(sp.ITE) for c in conditions)).to_nnf(False)
    if law.centre == 0 and plainly_converges(node) and f + f.xreplace({x: -x}) == 0:
        return by("By parity, an odd integrand has mean 0.", sp.S.Zero)
    location, scale, standard = law.standard
    g = f.xreplace({x: location + scale * x})
    if x not in g.free_symbols:
        return reduce(g, steps)
    regular, singular = split_deltas(g, x)
    if singular != 0:
        value = point_masses(singular, standard, node) + Expectation(regular, x, standard)
        return by("A Dirac delta picks out the density at its zero.", value)
    try:
        value, reasons = _closed(f, x, law)
    except NoClosedForm:
        powers, rest = sp.sift(sp.Add.make_args(f), lambda term: bool(term.is_polynomial(x)), binary=True)
        if powers and rest and law.point_masses:
            return sp.Add(*(reduce(Expectation(sp.Add(*part), x, law), steps) for part in (powers, rest)))
        if law == standard:
            return defined_where(remaining(f, node, reduce, steps), exists)
        constant, g = split_constant(g, x)
        return by("Rescale to the standard law.", constant * Expectation(g, x, standard))
    value = defined_where(value, exists)
    steps.extend([*reasons[:-1], Step(reasons[-1].reason, (equal(node, value),))])
    return value if value == node else reduce(value, steps)


def remaining(f: sp.Expr, node: Expectation, reduce: Reduce, steps: list[Step]) -> sp.Expr:
    """The expectation that remains for quadrature, with the integrand grouped as it was given."""
    constant, f = split_constant(f, *node.variables)
    left = Expectation(with_sech(f), node.variables, node.law)
    return node if left == node else constant * reduce(left, steps)


def _closed(f: sp.Expr, x: sp.Symbol, law: Law) -> tuple[sp.Expr, list[Step]]:
    if f.is_polynomial(x):
        return rational_mean(f, x, law), [Step("A polynomial leaves the moments of the law.")]
    is_elementary = law == law.standard[2] if law.tails else not law.density(x).has(x)
    if is_elementary and not f.is_rational_function(x):
        return interval_mean(f, x, law), [Step("Split the interval at the kinks, and integrate by parts.")]
    value, z, m = rational_mean(f, x, law), Label("z"), Label("m")
    if quadratic := law.stieltjes_quadratic(z):
        a, b, c = quadratic
        reason = "The Stieltjes transform is the root of this quadratic that decays at infinity."
        formula = equal(a * m**2 + b * m + c, sp.S.Zero)
    else:
        low, high = law.support
        reason = "The Stieltjes transform is a logarithm, cut along the support."
        formula = equal(m, sp.log((high - z) / (low - z)) * law.density(x))
    shown = equal(m, Expectation(1 / (x - z), x, law)), formula
    return value, [Step(reason, shown), Step("Partial fractions leave moments and its values.")]


def _weighted(
    f: sp.Expr, x: sp.Symbol, reduce: Reduce, value: sp.Expr, weight: sp.Expr
) -> tuple[sp.Expr, sp.Expr]:
    """The two factors of one term. A value of weight 0 does not count, even if f has a pole there."""
    if weight.is_zero:
        return weight, sp.S.Zero
    term = value_on_atom(f, x, value, reduce)
    on_jump = any(delta.args[0].is_zero for delta in term.atoms(sp.DiracDelta))
    # A Piecewise may hold NaN for other values of the parameters.
    if not on_jump and (term.has(sp.Piecewise) or not is_undefined(term)):
        if term.has(sp.nan) and weight.is_zero is None:
            return sp.S.One, sp.Piecewise((0, sp.Eq(weight, 0)), (weight * term, True))
        return weight, term
    if weight.is_number or weight.is_positive:
        raise DivergenceError(
            f"The expectation of {f} diverges or is undefined: at the value {x} = {value} it is not finite, "
            "and no finite limit was found."
        )
    return sp.S.One, defined_where(sp.S.Zero, sp.Eq(weight, 0))


def point_masses(singular: sp.Expr, law: Law, node: Expectation) -> sp.Expr:
    """The mean of terms that each hold a delta in the variable of `node`."""
    # The variable is made real, so that a delta off the support is found and given no weight.
    (given,), (low, high) = node.variables, law.support
    x = Bound(given.name, real=True)
    density = law.density(x)
    if not density.has(x):
        density *= sp.Heaviside(x - low) * sp.Heaviside(high - x)
    weighted = sp.Add(*(term * density for term in sp.Add.make_args(singular.xreplace({given: x}))))

    def mass(problem: sp.Basic, case: Case) -> sp.Expr:
        f, terms, weight = problem.args
        for place in law.kinks:
            # On a kink of the density, the formulas of its two sides must give the deltas the same mean.
            steep = (d for d in sp.ordered(terms.atoms(sp.DiracDelta)) if any(d.args[1:]) and d.has(x))
            met = [d for d in steep if case.vanishes(d.args[0].xreplace({x: place}))]
            there = [term for term in sp.Add.make_args(terms) if term.has(*met)]
            sides = [side for *ends, side in pieces(weight, x, case) if place in ends] if there else []
            if len({sift(sp.Add(*(term * side for term in there)), x, case) for side in sides}) > 1:
                raise UndefinedError(
                    f"{node} is not defined: a derivative of a Dirac delta meets a kink of the density."
                )
        return sift(f, x, case)

    try:
        return by_cases(mass, sp.Tuple(weighted, singular.xreplace({given: x}), density))
    except NoClosedForm:
        raise InputError(
            f"{node} holds the derivative of a jump that cannot be located exactly. "
            f"Write the jump as a step in a linear function of {x}."
        ) from None
