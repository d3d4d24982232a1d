"""The rules for several normal variables, or for one that is not standard."""

from collections.abc import Iterator, Sequence

import sympy as sp
from sympy.utilities.iterables import connected_components

from resolvent.derive.calculus.asymptotics.expansion import Reduce
from resolvent.derive.calculus.expectations.conditioning import CONDITIONED, conditioned
from resolvent.derive.calculus.expectations.growth import is_jointly_integrable
from resolvent.derive.calculus.expectations.orthants import orthant_mean
from resolvent.derive.language import records
from resolvent.derive.language.cholesky import cholesky, standardised
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.forms import NoClosedForm, multiply_out, tidy
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.laws import Normal, as_normal
from resolvent.derive.language.linear import linear_forms, moments
from resolvent.derive.language.proximal import Proximal
from resolvent.derive.language.steps import Step, equal


def reduce_vector(node: Expectation, reduce: Reduce, steps: list[Step]) -> sp.Expr:
    """A closed form, or expectations over as few standard variables as the rules can leave."""
    law, f = as_normal(node.law, len(node.variables)), unfold(node.integrand)

    def by(reason: str, value: sp.Expr) -> sp.Expr:
        steps.append(Step(reason, (equal(node, value),)))
        return value if value == node else reduce(value, steps)

    if len(node.variables) > 1:
        if (product := _factorised(node, law)).is_Mul or product.is_Pow:
            return by("The mean of a product of independent factors is the product of their means.", product)
        try:
            value = orthant_mean(f, node.variables, law.mean, law.covariance)
        except NoClosedForm:
            pass
        else:
            reason = "Stein's identity for vectors, E xᵢ·g = E xᵢ·E g + Σⱼ Cov(xᵢ, xⱼ)·E ∂ⱼg, "
            if f.is_polynomial(*node.variables):
                return by(f"{reason}gives the Isserlis moments.", value)
            return by(f"{reason}leaves an orthant probability, an arcsine by Price's theorem.", value)
        if (fewer := projected(node)) is not None:
            return by("A linear function of a normal vector is normal.", fewer)
        if (single := conditioned(node)) is not None:
            return by(CONDITIONED, single)
        if (iterated := _iterated(node, law, reduce, steps)) is not None:
            return iterated
        if len(node.variables) > 2 and len(terms := _terms(f, node.variables)) > 1:
            return by("By linearity.", sp.Add(*(Expectation(x, node.variables, node.law) for x in terms)))
    if not isinstance(node.law, Normal):
        return node if f == node.integrand else reduce(Expectation(f, node.variables), steps)
    reason = "A normal vector is mean + L·z, with z standard and L a Cholesky factor of the covariance."
    return by(reason, Expectation(*standardised(f, node.variables, law.mean, cholesky(law.covariance))))


def _terms(f: sp.Expr, variables: Sequence[sp.Symbol]) -> tuple[sp.Expr, ...]:
    try:
        return tuple(sp.Add.make_args(multiply_out(f))) if is_jointly_integrable(f, variables) else (f,)
    except NoClosedForm:
        return (f,)


def marginal(f: sp.Expr, node: Expectation) -> sp.Expr:
    """E f, over those of the node's variables that f holds."""
    kept = [i for i, x in enumerate(node.variables) if x in f.free_symbols]
    law = node.law.marginal(kept) if isinstance(node.law, Normal) else node.law
    return Expectation(f, [node.variables[i] for i in kept], law) if kept else f


def projected(node: Expectation) -> Expectation | None:
    """The expectation over the linear forms in the integrand, if they are fewer than the variables."""
    f, forms = linear_forms(node.integrand, node.variables)
    if not 0 < len(forms) < len(node.variables):
        return None
    law = as_normal(node.law, len(node.variables))
    mean, covariance = moments(list(forms.values()), node.variables, law.mean, law.covariance)
    return Expectation(f, list(forms), Normal(mean, covariance.tolist()))


def _factorised(node: Expectation, law: Normal) -> sp.Expr:
    factors, variables, covariance = sp.Mul.make_args(node.integrand), node.variables, law.covariance
    links = [
        (x, y)
        for i, x in enumerate(variables)
        for j, y in enumerate(variables)
        if covariance[i, j] != 0 or any({x, y} <= factor.free_symbols for factor in factors)
    ]
    groups = connected_components((list(variables), links))
    return sp.Mul(
        *(marginal(sp.Mul(*(x for x in factors if x.free_symbols & set(group))), node) for group in groups)
    )


def _orders(
    node: Expectation, law: Normal
) -> Iterator[tuple[sp.Expr, list[sp.Symbol], dict[sp.Expr, sp.Expr]]]:
    """With each variable last in turn: the integrand in standard variables, and the entries of L."""
    size = len(node.variables)
    for last in reversed(range(size)):
        order = [*(i for i in range(size) if i != last), last]
        moved = law.marginal(order)
        factor = cholesky(moved.covariance)
        meanings: dict[sp.Expr, sp.Expr] = {}
        for i in range(size):
            square = moved.covariance[i, i] - sum(entry**2 for entry in factor[i, :i].xreplace(meanings))
            for j in range(i + 1):
                if not (entry := factor[i, j]).is_Atom and not entry.is_number:
                    sign = "positive" if entry.is_positive else "real"
                    if sign == "real" and i == j:
                        sign = "nonnegative" if entry == sp.sqrt(entry**2) or entry.is_nonnegative else sign
                    factor[i, j] = symbol = sp.Dummy(f"L{i + 1}{j + 1}", **{sign: True})
                    meanings[symbol] = entry
                    if i == j:
                        meanings[symbol**2] = square
        yield *standardised(node.integrand, [node.variables[i] for i in order], moved.mean, factor), meanings


def _written_out(value: sp.Expr, meanings: dict[sp.Expr, sp.Expr], law: Normal) -> sp.Expr:
    """The value with the entries of L, less their guards against a zero pivot if the divisions cancel."""
    if not meanings or value.has(Expectation, sp.Piecewise):
        return value.xreplace(meanings)
    if not law.has(sp.Piecewise) and not value.has(*records.STEPS):
        bare = {x: entry.replace(sp.Piecewise, lambda *cases: cases[0][0]) for x, entry in meanings.items()}
        generic = tidy(value.xreplace(bare).replace(sp.exp, lambda x: sp.exp(sp.expand(x))))
        if all(x.exp.is_positive or x.base.is_zero is False for x in generic.atoms(sp.Pow)):
            return generic
    value = value.xreplace(meanings)
    return value if value.has(sp.Piecewise) else tidy(value)


def _iterated(node: Expectation, law: Normal, reduce: Reduce, steps: list[Step]) -> sp.Expr | None:
    """Integrate out a variable that has a closed form given the others, in the order that leaves least."""
    results: list[tuple[int, int, sp.Expr, dict[sp.Expr, sp.Expr], list[Step]]] = []
    refusal = None
    for f, (*outer, last), meanings in _orders(node, law):
        if any(point.has(last) for point in f.atoms(Proximal)) and not node.has(sp.DiracDelta):
            continue
        used: list[Step] = []
        try:
            inner = reduce(Expectation(f, last), used)
            opened = any(last_open not in f.atoms(Expectation) for last_open in inner.atoms(Expectation))
            if opened and not node.has(sp.DiracDelta):
                continue
            value = reduce(Expectation(inner, outer), used)
        except InputError as error:
            if not node.has(sp.DiracDelta):
                raise
            refusal = error  # A delta may be located in the other order.
            continue
        results.append((value.count(Expectation), len(results), value, meanings, used))
        if not value.has(Expectation):
            break
    if not results:
        if refusal:
            raise refusal
        return None
    *_, value, meanings, used = min(results)
    value = _written_out(value, meanings, law)
    entries = tuple(equal(symbol, entry) for symbol, entry in meanings.items() if symbol.is_Symbol)
    reason = "Integrate out one variable at a time"
    if isinstance(node.law, Normal):
        reason += ", with the vector as mean + L·z for a standard z and a Cholesky factor L of the covariance"
    steps.extend([Step(f"{reason}.", entries), *used, Step("Together.", (equal(node, value),))])
    return value
