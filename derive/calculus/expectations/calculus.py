"""The rules that reduce an expectation, and the order in which they are tried."""

from collections.abc import Callable
from functools import lru_cache

import sympy as sp
from sympy.core.function import AppliedUndef

from resolvent.derive.calculus.expectations.atoms import is_singular, value_on_atom
from resolvent.derive.calculus.expectations.conditioning import CONDITIONED, conditioned
from resolvent.derive.calculus.expectations.gaussian import closed_form
from resolvent.derive.calculus.expectations.growth import convergence, is_integrable
from resolvent.derive.calculus.expectations.kinks import KINKS, split_deltas
from resolvent.derive.calculus.expectations.scalars import point_masses, reduce_scalar, remaining
from resolvent.derive.calculus.expectations.tails import plainly_converges
from resolvent.derive.calculus.expectations.vectors import marginal, reduce_vector
from resolvent.derive.language.errors import UndefinedError
from resolvent.derive.language.expectation import Bound, Expectation
from resolvent.derive.language.forms import (
    NoClosedForm,
    at_zeros,
    defined_where,
    multiply_out,
    split_constant,
    with_sech,
)
from resolvent.derive.language.functions import normal_cdf, sigmoid, softplus, unfold
from resolvent.derive.language.jumps import hidden_jumps, with_steps
from resolvent.derive.language.laws import Gaussian, Normal
from resolvent.derive.language.steps import Step, equal
from resolvent.derive.language.sums import Lattice

Reduction = tuple[sp.Expr, tuple[Step, ...]]

MAX_STEIN_ORDER = 40
# f(-x) in terms of f(x). SymPy knows the odd and even functions itself.
REFLECTIONS: dict[type, Callable[[sp.Expr], sp.Expr]] = {
    sigmoid: lambda x: 1 - sigmoid(x),
    normal_cdf: lambda x: 1 - normal_cdf(x),
    softplus: lambda x: softplus(x) - x,
}


def reduce_expectations(expression: sp.Expr, steps: list[Step] | None = None) -> sp.Expr:
    """Replace each expectation by its closed form, or else by one that is ready for quadrature.

    The rules used are appended to `steps`. An expectation that plainly diverges raises UndefinedError;
    one that diverges for some parameters is NaN there.
    """
    if not expression.has(Expectation):
        return expression
    if not isinstance(expression, Expectation):
        args = tuple(reduce_expectations(arg, steps) for arg in expression.args)
        return expression if args == expression.args else expression.func(*args)
    value, used = _reduce(expression)
    if steps is not None:
        steps.extend(step for step in dict.fromkeys(used) if step not in steps)
    return value


def integrand_at(f: sp.Expr, x: sp.Symbol, place: sp.Expr) -> sp.Expr:
    """The value of an integrand on an atom of its law, ready for a back end."""
    return unfold(value_on_atom(f, x, place, reduce_expectations))


@lru_cache(maxsize=4096)
def _reduce(node: Expectation) -> Reduction:
    if exchanged := _exchanged(node):
        return exchanged
    steps: list[Step] = []
    if isinstance(node.integrand, Expectation) and (single := conditioned(node)) is not None:
        steps.append(Step(CONDITIONED, (equal(node, single),)))
        return reduce_expectations(single, steps), tuple(steps)
    stated = node
    law = reduce_expectations(node.law, steps)
    f = reduce_expectations(node.integrand, steps)
    # Written as a step, u/|u| would have a value on an atom at u = 0.
    x, places = node.variables[0], [place for place, _ in law.point_masses]
    on_atom = places and (law.density(x) == 0 or any(is_singular(f, x, place) for place in places))
    is_sum = isinstance(law, Lattice)
    node = Expectation(f if on_atom or is_sum else with_steps(f), node.variables, law)
    constant, f = split_constant(node.integrand, *node.variables)
    variables = [z for z in node.variables if z in f.free_symbols]
    has_transform = "nonnegative" in law.facts and f.is_rational_function(*node.variables)
    if variables and (f.has(sp.DiracDelta) or has_transform):
        # These closed forms divide by parameters, which the constant may cancel.
        constant, f = sp.S.One, node.integrand
    if not variables:
        value = sp.S.One
    elif (bare := marginal(f, node)) != node:
        value = reduce_expectations(bare, steps)
    elif is_sum:
        value = node
    elif not isinstance(law, Gaussian):
        value = reduce_scalar(node, reduce_expectations, steps)
    elif len(variables) > 1 or isinstance(law, Normal):
        value = reduce_vector(node, reduce_expectations, steps)
    else:
        value = _normal(node, steps)
    value = at_zeros(unfold(constant) * value)
    if not any(isinstance(symbol, Bound) for symbol in node.free_symbols):
        # No expectation is left to smooth a delta in the parameters.
        value = value.replace(sp.DiracDelta, lambda x, *_: defined_where(sp.S.Zero, sp.Ne(x, 0)))
    # A step names the mean as it was stated, which is shorter than with its inner means closed.
    for k, step in enumerate(steps if stated.integrand.has(Expectation) else ()):
        steps[k] = Step(
            step.reason, tuple(equal(stated, e.args[1]) if e.args[0] == node else e for e in step.formulas)
        )
    return value, tuple(steps)


def _exchanged(node: Expectation) -> Reduction | None:
    """The closed form of a mean over exponential tails of a normal mean, taken in the other order.

    At a kink the normal mean would leave error functions, for which the outer law has no rule.
    """
    inner, tails = node.integrand, node.law.tails
    if not (tails and tails.rate != 0 and isinstance(inner, Expectation) and isinstance(inner.law, Gaussian)):
        return None
    f, first = unfold(inner.integrand), Expectation(inner.integrand, node.variables, node.law)
    is_apart = not (inner.law.has(*node.variables) or node.law.has(*inner.variables))
    if not (is_apart and plainly_converges(first) and all(is_integrable(f, z) for z in inner.variables)):
        return None
    if not f.has(*KINKS) or reduce_expectations(first).has(Expectation):
        return None
    value = reduce_expectations(Expectation(first, inner.variables, inner.law))
    reason = "Exchange the independent means, split each line at the kinks, and integrate by parts."
    return None if value.has(Expectation) else (value, (Step(reason, (equal(node, value),)),))


def _normal(node: Expectation, steps: list[Step]) -> sp.Expr:
    (z,) = node.variables
    f, singular = split_deltas(unfold(node.integrand), z)
    if singular != 0:
        masses = point_masses(singular, node.law, node)
        rest = Expectation(f, z) if f != 0 else f
        reason = "The derivative of a jump is a Dirac delta, which picks out the density at its zero."
        steps.append(Step(reason, (equal(node, masses + rest),)))
        return masses + reduce_expectations(rest, steps)

    closed, by_parts = _closed(f, z), _stein(node.integrand, z)
    if by_parts is not None and (closed or _is_well_conditioned(by_parts, z)):
        constant, derivative = split_constant(by_parts, z)
        rest = constant * Expectation(derivative, z) if derivative != 1 else constant
        reason = f"Stein's identity, E {z}·f({z}) = E f′({z}), trades powers of {z} for derivatives."
        steps.append(Step(reason, (equal(node, rest),)))
        if not closed:
            return reduce_expectations(rest, steps)
    if closed:
        value, reason = closed
        steps.append(Step(reason, (equal(node, value),)))
        return value

    condition = convergence(f, z)
    if f.is_Add:
        parts = [term for term in f.args if _is_closed_alone(term, f, z)]
        if parts:
            rest = sp.Add(*(term for term in f.args if term not in parts))
            return sp.Add(*(reduce_expectations(Expectation(term, z), steps) for term in (*parts, rest)))
    return defined_where(remaining(f, node, reduce_expectations, steps), condition)


def _is_closed_alone(term: sp.Expr, whole: sp.Expr, z: sp.Symbol) -> bool:
    # Two terms that diverge may cancel, so one of the two sides must be known to converge.
    return (is_integrable(term, z) or is_integrable(whole - term, z)) and _closed(term, z) is not None


@lru_cache(maxsize=4096)
def _closed(f: sp.Expr, z: sp.Symbol) -> tuple[sp.Expr, str] | None:
    """The closed form, and a sentence that gives the rule."""
    try:
        value = closed_form(f, z)
    except NoClosedForm:
        if f.has(AppliedUndef) or not is_integrable(f, z):
            return None
        try:
            return closed_form(_even_part(f, z), z), f"By parity, only the part even in {z} has a mean."
        except (NoClosedForm, UndefinedError):
            return None
    if f.is_polynomial(z):
        return value, f"The moments follow from Stein's identity: E {z}ⁿ = (n - 1)·E {z}ⁿ⁻²."
    start = "Split the line at the kinks, then lower" if f.has(*KINKS) else "Lower"
    return value, f"{start} the powers of {z} by Stein's identity and complete the square."


def _even_part(f: sp.Expr, z: sp.Symbol) -> sp.Expr:
    both = (f + f.xreplace({z: -z})).replace(
        lambda node: node.func in REFLECTIONS and node.has(z) and node.args[0].could_extract_minus_sign(),
        lambda node: REFLECTIONS[node.func](-node.args[0]),
    )
    terms: dict[sp.Expr, sp.Expr] = {}
    for term in sp.Add.make_args(multiply_out(both, z)):
        constant, varying = split_constant(term, z)
        terms[varying] = terms.get(varying, sp.S.Zero) + constant / 2
    return sp.Add(*(constant * varying for varying, constant in terms.items() if multiply_out(constant) != 0))


def _stein(f: sp.Expr, z: sp.Symbol) -> sp.Expr | None:
    """An integrand with the same mean as polynomial·g, from E Heₖ(z)·g(z) = E g⁽ᵏ⁾(z).

    For a specified g, only a single Hermite polynomial is traded, since several derivatives may cancel.
    """
    polynomial, others = sp.sift(sp.Mul.make_args(f), lambda x: bool(x.is_polynomial(z)), binary=True)
    g = sp.Mul(*others)
    if not polynomial or not others or g.has(sp.Piecewise) or not is_integrable(unfold(g), z):
        return None
    p = sp.Poly(sp.Mul(*polynomial), z)
    if not 0 < p.degree() <= MAX_STEIN_ORDER or hidden_jumps(unfold(g), [z]):
        return None
    # The coefficient of Heₖ in p is E p⁽ᵏ⁾/k!.
    weights = {k: closed_form(p.as_expr().diff(z, k), z) / sp.factorial(k) for k in range(p.degree() + 1)}
    weights = {k: weight for k, weight in weights.items() if weight != 0}
    if len(weights) > 1 and not g.has(AppliedUndef):
        return None
    derivatives = [g]
    for _ in range(p.degree()):
        derivatives.append(with_sech(derivatives[-1].diff(z)))
    return sp.Add(*(weight * derivatives[k] for k, weight in weights.items()))


def _is_well_conditioned(f: sp.Expr, z: sp.Symbol) -> bool:
    """True if f is regular and keeps one sign, so that its quadrature cannot cancel."""
    f = unfold(f)
    if f.has(AppliedUndef):
        return True
    if f.has(sp.DiracDelta) or not is_integrable(f, z):
        return False
    varying = split_constant(sp.factor_terms(f), z)[1]
    varying = varying.replace(sp.Heaviside, lambda *_: sp.Dummy(nonnegative=True))
    varying = varying.replace(sp.sech, lambda _: sp.Dummy(positive=True))
    return bool(varying.is_nonnegative or varying.is_nonpositive)
