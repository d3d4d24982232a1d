"""The statement in the engine's own terms: sums, integrals, mixtures and prox become means and formulas."""

from functools import lru_cache
from itertools import cycle

import sympy as sp

from resolvent.derive.calculus.implicit import partial
from resolvent.derive.calculus.inner_sums import around_sums
from resolvent.derive.calculus.proximal import proximal
from resolvent.derive.calculus.totals import integral, series, within
from resolvent.derive.language.expectation import Bound, Expectation, Local
from resolvent.derive.language.laws import Discrete, Law, Normal
from resolvent.derive.language.mixtures import Empirical, Mixture
from resolvent.derive.language.operators import At, Binder, Total, carried_out
from resolvent.derive.language.proximal import Moreau, Prox
from resolvent.derive.language.steps import Step, equal
from resolvent.derive.language.sums import Counting, Integral, Lattice, Series
from resolvent.derive.language.validity import Needs, open_conditions
from resolvent.derive.language.vectors import Entry

_STATED = (Binder, Entry, Mixture, Empirical)
_REASONS = {
    Prox: "Between the kinks of f, the proximal point p solves p + t·f′(p) = x.",
    Moreau: "The envelope is f(p) + (p - x)²/(2t) at the proximal point p.",
    Integral: "An integral is a mean, with the law's density divided out.",
}


def _bare(formula: sp.Basic) -> sp.Basic:
    return formula.replace(Needs, lambda *_: sp.S.Zero) if formula.has(Needs) else formula


def _needs(formula: sp.Expr, variable: sp.Symbol) -> sp.Expr:
    """Those in the formula that do not hold the variable."""
    return sp.Add(*(node for node in formula.atoms(Needs) if variable not in node.free_symbols))


def _mean(f: sp.Expr, variables: tuple[sp.Symbol, ...], law: Law) -> sp.Expr:
    if isinstance(law, Mixture):
        terms = (weight * _mean(f, variables, part) for part, weight in law.components if weight != 0)
        return sp.Add(*terms, *map(Needs.of, open_conditions(law)))
    if isinstance(law, Empirical):
        k, (length,) = Local("k", integer=True, positive=True), law.args
        return Expectation(f.xreplace({variables[0]: Entry(length.vector, k)}), k, Counting(1, length))
    if isinstance(law, Lattice | Discrete):
        return Expectation(f, variables, law)
    spreads = law.covariance.diagonal().applyfunc(sp.sqrt) if isinstance(law, Normal) else [law.standard[1]]
    scales = dict(zip(variables, cycle(spreads)))
    return around_sums(f, scales, lambda g: Expectation(g, variables, law))


@lru_cache(maxsize=4096)
def _marked(node: sp.Basic) -> sp.Basic:
    if not node.has(*_STATED):
        return node
    if isinstance(node, Entry):
        is_free = not any(isinstance(x, Bound) for x in node.free_symbols)
        return node + (within(node, node.index, node.index) if is_free else 0)
    if isinstance(node, Expectation):
        return _mean(_marked(node.integrand), node.variables, node.law.func(*map(_marked, node.law.args)))
    if not isinstance(node, Binder):
        parts = [_marked(part) for part in node.args]
        if isinstance(node, sp.Add | sp.Tuple) or not isinstance(node, sp.Expr):
            return node.func(*parts)
        # What is needed stays outside the function, whose rules look at its arguments.
        outer = sp.Add(
            *(term for part in parts for term in sp.Add.make_args(part) if isinstance(term, Needs))
        )
        return (
            node.func(*(part.xreplace(dict.fromkeys(sp.Add.make_args(outer), sp.S.Zero)) for part in parts))
            + outer
        )
    body, x, given = _marked(node.body), node.variable, [_marked(part) for part in node.args[1:]]
    plain = node.func(node.args[0], *map(_bare, given))
    inner = sp.Add(*(_needs(part, x) for part in (body, *given)))
    if isinstance(node, At):
        return (
            _in_variable(_bare(body), x).xreplace({x: plain.args[1]}) + inner + _moved(body, x, plain.args[1])
        )
    if isinstance(node, Prox | Moreau):
        return proximal(plain, carried_out(_bare(body), partial)) + inner
    body = _in_variable(body.xreplace(dict.fromkeys(sp.Add.make_args(inner), sp.S.Zero)), x)
    if isinstance(node, Series):
        return series(plain, body) + inner
    length = plain.args[2] - plain.args[1]
    return (
        around_sums(body, {x: abs(length) if length.is_finite else sp.S.One}, lambda g: integral(plain, g))
        + inner
    )


def _moved(body: sp.Expr, x: sp.Symbol, value: sp.Expr) -> sp.Expr:
    return sp.Add(*(node.xreplace({x: value}) for node in body.atoms(Needs) if x in node.free_symbols))


def _in_variable(body: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """With the derivatives in x carried out, so that x can be replaced."""
    return body.replace(
        lambda node: isinstance(node, Total) and node.args[1] == x,
        lambda node: partial(carried_out(_bare(node.args[0]), partial), x),
    )


def with_needs(formula: sp.Basic) -> sp.Basic:
    """The expanded formula, with the conditions of its parts as terms of the kind `Needs`."""
    return _marked(formula)


def expanded(formula: sp.Basic, steps: list[Step] | None = None) -> sp.Basic:
    """The formula with no Binder and no composite law. The rules used are appended to `steps`."""
    for node in sp.ordered(formula.atoms(*_REASONS)) if steps is not None else ():
        value = _bare(_marked(node))
        step = Step(_REASONS[type(node)], (equal(node, value),))
        if steps is not None and str(value) != str(node) and step not in steps:
            steps.append(step)
    return _bare(_marked(formula))
