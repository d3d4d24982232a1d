"""A mean or an integral around a sum. Quadrature is not told where each term has its kink or its peak."""

from collections.abc import Callable, Mapping

import sympy as sp

from resolvent.derive.calculus.expectations.kinks import KINKS, STEPS
from resolvent.derive.language import records
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.expectation import Expectation, Local
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.printing import text
from resolvent.derive.language.sums import Counting, Lattice
from resolvent.derive.language.validity import Condition, Needs

# The spread of each variable of the mean.
Scales = Mapping[sp.Symbol, sp.Expr]
# The largest slope of a linear exponent, and curvature of a quadratic one, in units of that spread. Such a
# peak still shows between the nodes of the coarsest rule.
SHARPEST = {1: 200, 2: 2500}
_FADING = records.having(lambda r: r.growth == "exponential" or (r.is_smooth and r.levels != (None, None)))
_ADVICE = "Write the sum outside that mean"


def _visible(total: Expectation, scales: Scales) -> sp.Expr:
    """The sum, plus what it Needs so that no term can hide between two nodes."""
    (k,), f, needs = total.variables, unfold(total.integrand), []
    moving = [x for x in sp.ordered(f.atoms(*KINKS, *_FADING)) if x.has(k) and x.has(*scales)]
    kinks = [x for x in moving if isinstance(x, KINKS)]
    if len({x.args for x in kinks}) > 1 or any(isinstance(x, STEPS) for x in kinks):
        raise InputError(
            f"a mean around {text(total)} could miss a jump or a narrow bump of a term. {_ADVICE}."
        )
    breach = f"a term of {text(total)} is too narrow for the mean around it"
    for g in (x.args[0] for x in moving if x not in kinks):
        for z, scale in scales.items():
            if g.is_polynomial(z) and (degree := sp.degree(g, z)) in SHARPEST:
                room = SHARPEST[degree] - abs(g.diff(z, degree)) * scale**degree
                needs.append(Needs.of(Condition(room, sp.Ge, breach)))
    return Expectation(sp.Add(total.integrand, *needs), k, total.law)


def around_sums(f: sp.Expr, scales: Scales, average: Callable[[sp.Expr], sp.Expr]) -> sp.Expr:
    """`average(f)`. Where f is linear in a finite sum, each term is averaged by itself."""

    def is_moving(node: sp.Basic) -> bool:
        return isinstance(node, Expectation) and isinstance(node.law, Lattice) and node.has(*scales)

    if not any(map(is_moving, f.atoms(Expectation))):
        return average(f)
    inside, outside = [], []
    for term in sp.Add.make_args(f):
        sums = [factor for factor in sp.Mul.make_args(term) if is_moving(factor)]
        if len(sums) == 1 and isinstance(law := sums[0].law, Counting) and not law.has(*scales):
            k = Local("k", integer=True)
            body = term / sums[0] * sums[0].integrand.xreplace({sums[0].variables[0]: k})
            outside.append(Expectation(around_sums(body, scales, average), k, law))
        else:
            inside.append(term.replace(is_moving, lambda total: _visible(total, scales)))
    return sp.Add(*outside, average(sp.Add(*inside)) if inside else 0)
