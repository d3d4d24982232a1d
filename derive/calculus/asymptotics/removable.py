"""The one finite limit of several formulas, in cases over their parameters."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import sympy as sp
from flint import ctx

from resolvent.derive.backends.balls.values import Values
from resolvent.derive.calculus.asymptotics.expansion import Expansion, deepened
from resolvent.derive.calculus.asymptotics.ledger import Need, NoExpansionError, is_zero
from resolvent.derive.calculus.asymptotics.series import T

# What falls to 0.
STEP = T
MAX_CASES = 12

Guide = Mapping[sp.Symbol, sp.Expr]


def _is_real(expansion: Expansion, formula: sp.Expr) -> bool:
    """False on the side of 0 where x·log x or √x is not."""
    roots = (p for p in formula.atoms(sp.Pow) if not p.exp.is_integer)
    bases = sorted({node.args[0] for node in (*roots, *formula.atoms(sp.log))}, key=sp.count_ops)
    return all(expansion.side(expansion(base)) >= 0 for base in bases if base.has(T))


def _agreed(ways: Sequence[Sequence[sp.Expr]], expansion: Expansion) -> tuple[sp.Expr, list[Need]]:
    limits: list[sp.Expr] = []
    for sides in ways:
        real = [side for side in sides if not side.has(sp.I) and _is_real(expansion, side)]
        if not real:
            raise NoExpansionError
        limits += map(expansion.limit, real)
    first = limits[0]
    is_one = not any(x.is_infinite for x in limits) and all(is_zero(x - first) for x in limits)
    return first if is_one else sp.nan, list(expansion.ledger.needs)


def _beyond(need: Need, guide: Guide) -> Iterator[Guide]:
    """Points at which a need just fails, and on either side."""
    for y in sorted(need.formula.free_symbols, key=sp.default_sort_key):
        line = sp.numer(sp.together(need.formula.xreplace({s: v for s, v in guide.items() if s != y})))
        roots = sp.Poly(line, y).ground_roots() if line.is_polynomial(y) and line.has(y) else [sp.S.Zero]
        for value in (root + sp.Rational(k, 7) for root in roots for k in (0, -1, 1)):
            if sp.Eq(y, value) is not sp.false:
                yield {**guide, y: value}


def _generic(y: sp.Symbol, index: int) -> sp.Expr:
    size = sp.prime(index + 3) if y.is_integer else sp.Rational(sp.prime(index + 30), 83)
    return sp.S(-size if y.is_nonpositive else size)


def _is_settled(where: sp.Basic, guide: Guide) -> bool:
    try:
        return where.xreplace(guide) is sp.true
    except TypeError:  # A pole of the condition, which SymPy cannot compare with 0.
        return True


def common_limit(ways: Sequence[Sequence[sp.Expr]], search: bool) -> sp.Expr:
    """As STEP falls to 0, or NaN where none is found. Each way has its sides, of which the real ones count.

    Without `search`, no limit at one generic point is taken for none anywhere.
    """
    whole = sp.Tuple(*(side for sides in ways for side in sides))
    if whole.has(sp.nan, sp.zoo):
        return sp.nan
    # A limit that asks for no sign of a real parameter holds for its complex values too.
    unreal = [y for y in sp.ordered(whole.free_symbols) if not y.is_real]
    is_holomorphic = not whole.has(sp.Abs, sp.re, sp.im, sp.arg, sp.conjugate, sp.sign)
    twins = {y: sp.Dummy(real=True) for y in unreal} if is_holomorphic else {}
    if is_holomorphic and not any(node.has(T) for node in whole.atoms(sp.log)) and whole.has(sp.I):
        twins[sp.I] = sp.Dummy(real=True)
    ways = [[side.xreplace(twins) for side in sides] for sides in ways]
    symbols = sp.ordered(whole.xreplace(twins).free_symbols - {T})
    guides: list[Guide] = [{y: _generic(y, index) for index, y in enumerate(symbols)}]
    cases: list[tuple[sp.Expr, sp.Basic]] = []
    for guide in guides:
        if len(cases) >= MAX_CASES or any(_is_settled(where, guide) for _, where in cases):
            continue
        values = Values()
        with ctx.workprec(512):
            for y, value in guide.items():
                values.know(y, value)
            found = deepened(partial(_agreed, ways), values, 8)
        if found is None or any(">" in n.relation and n.formula.has(*twins.values()) for n in found[1]):
            continue
        limit, needs = found
        cases.append((limit, sp.And(*(sp.Rel(need.formula, 0, need.relation) for need in needs))))
        if search or limit is not sp.nan:
            guides += (other for need in needs for other in _beyond(need, guide))
    finite = [case for case in cases if case[0] is not sp.nan]
    return sp.Piecewise(*finite, (sp.nan, True)).xreplace({twin: y for y, twin in twins.items()})
