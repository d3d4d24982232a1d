"""Forms equal to one node of a formula, each by a rule that may remove a cancellation."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import sympy as sp

from resolvent.derive.backends.numpy.expressions import grouped
from resolvent.derive.backends.numpy.stable import stable_form
from resolvent.derive.backends.stability.differences import differences, from_a_zero
from resolvent.derive.backends.stability.nodes import Restriction, either, own_restrictions
from resolvent.derive.language import records
from resolvent.derive.language.forms import NoClosedForm, factored, multiply_out
from resolvent.derive.language.functions import expm1, log1p, softplus, unfold

# Longer formulas are not multiplied out or factored, and with many symbols they must be shorter still.
MOST_OPERATIONS = 60
_MOST_TERMS = 6
SERIES = "a series near a removable singularity"


class Candidate(NamedTuple):
    form: sp.Expr
    rule: str
    # Whether it is known to have a value just where the node has one.
    has_same_domain: bool = False
    # Restrictions of the node beyond which a step of it is not real, and the form is still its value.
    spared: frozenset[Restriction | sp.Basic] = frozenset()


def is_small(formula: sp.Expr) -> bool:
    powers = [abs(power.exp) for power in formula.atoms(sp.Pow) if power.exp.is_Rational]
    size = sp.count_ops(formula) * max(1, len(formula.free_symbols) - 3)
    return bool(size <= MOST_OPERATIONS and max(powers, default=0) <= 12)


def _expanded(formula: sp.Expr) -> sp.Expr:
    try:
        return multiply_out(formula)
    except NoClosedForm:
        return formula


def _is_radical(factor: sp.Expr) -> bool:
    return bool(factor.is_Pow and factor.exp.is_Rational and factor.exp.q == 2)


def _conjugates(total: sp.Add) -> Iterator[sp.Expr]:
    """p + q as (p² - q²)/(p - q), where they have opposite signs and the squares leave fewer terms."""
    for p in total.args:
        q = total - p
        if any(map(_is_radical, sp.Mul.make_args(p))):
            squares = _expanded(p**2), _expanded(q**2)
            norm = factored(squares[0] - squares[1])
            if len(sp.Add.make_args(_expanded(sp.numer(norm)))) < sum(
                len(sp.Add.make_args(x)) for x in squares
            ):
                sign = sp.Mul(*(f for f in sp.Mul.make_args(p) if not _is_radical(f) and not f.is_positive))
                conjugate = norm / (p - q)
                is_opposed = (sign * q).is_nonpositive and (p.is_nonzero or q.is_nonzero)
                yield conjugate if is_opposed else either(-sign * q, conjugate, total)


def _under_one_logarithm(total: sp.Add) -> Iterator[sp.Expr]:
    """c·log u + v as c·log(u·exp(v/c))."""
    for term in total.args:
        c, call = term.as_coeff_Mul()
        if isinstance(call, sp.log | log1p | softplus):
            inside = unfold(call, primitives=True)
            rest = unfold(total - term, primitives=True) / c
            product = inside.args[0] * sp.Mul(*map(sp.exp, sp.Add.make_args(sp.expand_mul(rest))))
            if isinstance(inside, sp.log) and not product.has(sp.log):
                yield c * sp.log(sp.powsimp(_expanded(product), combine="exp"))
                yield c * sp.log(product)


def _without_large_factors(product: sp.Expr) -> Iterator[sp.Expr]:
    """Large exponentials that cancel each other lose digits, so one of them moves into the sum below."""
    factors = sp.Mul.make_args(product.replace(expm1, lambda u: sp.exp(u) - 1))
    for scale in (factor for factor in factors if isinstance(factor, sp.exp)):
        for below in (f for f in factors if f.is_Pow and f.base.is_Add and f.exp.is_Integer and f.exp < 0):
            scaled = sp.powsimp(_expanded(below.base * sp.exp(scale.exp / below.exp)), combine="exp")
            yield sp.Mul(*(f for f in factors if f not in (scale, below))) * scaled**below.exp


def _from_the_other_end(total: sp.Add) -> Iterator[sp.Expr]:
    """f(b) - f(a) where both near a limit of f, through what each lacks of it."""
    (c, first), (d, second), *others = (term.as_coeff_Mul() for term in total.args)
    record = records.BY_CLASS.get(type(first))
    if record and not others and c == -d and first.func == second.func:
        form = total
        for side, level in zip((-1, 1), record.levels, strict=True):
            if level:
                tail = c * stable_form(first - level) + d * stable_form(second - level)
                form = either(side * (first.args[0] + second.args[0]) - 1, tail, form)
        yield form


def _groupings(total: sp.Add) -> Iterator[sp.Expr]:
    """Two terms first: the difference of two exact numbers is exact just where they cancel."""
    pairs = [pair for pair in combinations(total.args, 2) if all(x.as_coeff_Mul()[1].is_Atom for x in pair)]
    for p, q in pairs:
        yield total - p - q + grouped(p + q)
    if len(total.args) == 3:  # three such numbers: the smallest last
        for p, q, r in [total.args[k:] + total.args[:k] for k in range(3)] * (len(pairs) == 3):
            yield either(abs(q) - abs(r), grouped(p + q) + r, grouped(p + r) + q)


def _in_elementary_terms(formula: sp.Expr) -> sp.Expr:
    def written_out(call: sp.Expr) -> sp.Expr:
        if other := records.RECIPROCALS.get(type(call)):
            return 1 / written_out(other(*call.args, evaluate=False))
        record = records.BY_CLASS.get(type(call))
        is_plain = record and not record.branch_points and len(call.args) == 1
        return record.elementary(*call.args) if record and record.elementary and is_plain else call

    return formula.replace(lambda node: isinstance(node, sp.Function), written_out)


def _of_sum(total: sp.Add) -> Iterator[Candidate]:
    for form in _groupings(total):
        yield Candidate(form, "subtracting exact numbers first", True)
    if total.has(sp.Piecewise, either):
        return
    for form, spared in differences(total):
        yield Candidate(form, "the rules for differences", spared=spared)
    if not is_small(total):
        return
    yield Candidate(sp.factor_terms(total), "factoring")
    yield Candidate(factored(total), "factoring")
    yield Candidate(factored(sp.expand_power_exp(total)), "factoring")
    yield Candidate(_expanded(total), "multiplying out")
    for x in sp.ordered(total.free_symbols):
        if total.is_polynomial(x):
            yield Candidate(sp.collect(_expanded(total), x, sp.factor), "factoring")
    for form in _from_the_other_end(total):
        yield Candidate(form, "the distance from a function's limit", True)
    for form in _conjugates(total):
        yield Candidate(form, "the conjugate of a root")
    for form in _under_one_logarithm(total):
        yield Candidate(form, "joining logarithms")
    if (written_out := _in_elementary_terms(total)) != total:
        yield Candidate(factored(_expanded(written_out)), "writing functions out")


def _of_logarithm(call: sp.Expr) -> Iterator[Candidate]:
    """log(b/a), with b - a computed apart."""
    rule, whole = "a logarithm near 1", call.args[0] + int(isinstance(call, log1p))
    if not is_small(whole):
        return
    if whole.is_Add and len(whole.args) == 2 and all(isinstance(term, sp.exp) for term in whole.args):
        u, v = (term.exp for term in whole.args)
        yield Candidate(sp.Max(u, v, evaluate=False) + softplus(-abs(u - v)), "taking out the larger term")
    b, a = sp.fraction(sp.together(whole))
    h = min([b - a, _expanded(b - a)], key=sp.count_ops)
    near, far = log1p(h / a), sp.log(b / a)
    # The larger of b/a and a/b is never near 0, and where one is negative both are.
    symmetric = sp.sign(h / a) * log1p(sp.Max(h / a, -h / b, evaluate=False))
    for form in (near, -log1p(-h / b), far, symmetric, either(b / a - sp.S.Half, near, far)):
        yield Candidate(form, rule, spared=frozenset(own_restrictions(call)))


def _added_angles(call: sp.Expr) -> Iterator[Candidate]:
    """A sum of two exact phases loses the smaller one's digits when it is rounded."""
    a, b = (sp.Dummy(real=True) for _ in range(2))
    phase = sp.expand_mul(call.args[0])
    if phase.is_Add and len(phase.args) == 2:
        form = sp.expand_trig(_in_elementary_terms(call.func(a + b))).xreplace(
            dict(zip((a, b), phase.args, strict=True))
        )
        yield Candidate(form, "the addition of angles")


def candidates(node: sp.Expr) -> Iterator[Candidate]:
    if node.is_Add and len(node.args) <= _MOST_TERMS:
        yield from _of_sum(node)
    elif isinstance(node, sp.log | log1p):
        yield from _of_logarithm(node)
    elif isinstance(node, records.PERIODIC):
        yield from _added_angles(node)
    elif (node.is_Mul or node.is_Pow) and is_small(node):
        yield Candidate(factored(node), "factoring")
        for form in _without_large_factors(node):
            yield Candidate(form, "dividing by an exponential")
    if isinstance(node, records.PARTLY_REAL) and not isinstance(node, sp.log | log1p):
        yield from (Candidate(form, "the rules for differences") for form in from_a_zero(node))
    yield Candidate(stable_form(node), "functions that keep small values", True)
