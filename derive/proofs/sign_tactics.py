"""Ways to reduce one inequality to simpler ones."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import sympy as sp

from resolvent.derive.calculus.polynomials import atoms, coefficients, hidden
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.printing import text
from resolvent.derive.language.records import KINKED, sides
from resolvent.derive.language.traces import MeanTrace
from resolvent.derive.proofs.limits.formulas import limit_at_infinity
from resolvent.derive.proofs.sign_prover import Goal, Prover, Reductions
from resolvent.derive.proofs.sign_rules import PLUS, Region, is_broken, requirements, signs
from resolvent.derive.proofs.sign_traces import eigenvalues, multiples


def variables(e: sp.Basic) -> list[sp.Symbol]:
    return sorted(e.free_symbols, key=str)


def _solved(prover: Prover, region: Region, fact: sp.Expr, strict: bool) -> Iterator[tuple[Region, bool]]:
    """The fact as an end of a variable's interval, and whether the end it replaces is plainly no tighter."""
    for x in reversed(variables(fact)):
        c = () if fact.has(MeanTrace) else coefficients(fact, x)
        if len(c) != 2 or x in region.reach(sp.Tuple(*c)) or not (side := prover.side(c[0], region, True)):
            continue
        end, d = -c[1] / c[0], region[x]
        old, closed = (d.low, d.low_closed) if side > 0 else (d.high, d.high_closed)
        if side > 0:
            new = replace(d, low=end, low_closed=not strict)
        else:
            new = replace(d, high=end, high_closed=not strict)
        tighter = old.is_infinite or prover.plainly(side * (end - old), region, not closed and not strict)
        yield (region if tighter else region.knowing(*region.ends(x))).within(x, new), bool(tighter)


def assuming(prover: Prover, region: Region, fact: sp.Expr, strict: bool) -> Region:
    if prover.plainly(fact, region, strict):
        return region
    tightened = (new for new, tighter in _solved(prover, region, fact, strict) if tighter)
    return next(tightened, region).knowing((fact, strict))


def cases(prover: Prover, goal: Goal) -> Reductions:
    e, region, strict = goal
    for node in sp.postorder_traversal(e):
        if isinstance(node, KINKED) and node.free_symbols <= e.free_symbols:
            u, (below, at, above) = sides(node)
            # Without a jump, the kink itself goes with one side.
            branches = [(above, u, at != above), (below, -u, at != below)]
            branches += [(at, -(u**2), False)] * (at not in (below, above))
            goals = [
                Goal(e.xreplace({node: value}), assuming(prover, region, test, sharp), strict)
                for value, test, sharp in branches
                if not prover.plainly(-test, region, not sharp)
            ]
            yield f"Take each case of {text(node)}.", goals
            return


def radicals(prover: Prover, goal: Goal) -> Reductions:
    e, region, strict = goal
    roots = [a for a in atoms(e) if a.is_Pow and a.exp.is_Rational and a.exp.q == 2]
    for base in dict.fromkeys(root.base for root in roots):
        r = sp.Dummy()
        plain = hidden(e, {a: r * base ** (a.exp - sp.S.Half) for a in roots if a.base == base})
        if c := coefficients(plain, r)[::-1]:
            a, b = (sp.Add(*(k * base**i for i, k in enumerate(c[start::2]))) for start in (0, 1))
            gap, reason = sp.expand(a**2 - b**2 * base), f"Isolate the root of {text(base)} and square."
            yield reason, [Goal(a, region), Goal(gap, region, strict)]
            yield reason, [Goal(b, region), Goal(-gap, region, strict)]


def quadratics(prover: Prover, goal: Goal) -> Reductions:
    e, region, strict = goal
    for x in (*variables(e), *atoms(e)):
        if len(found := coefficients(e, x)) == 3:
            a, b, c = found
            gap, reason = sp.expand(4 * a * c - b**2), f"As a quadratic in {text(x)}, by its discriminant."
            yield reason, [Goal(a, region, True), Goal(gap, region, strict)]
            yield reason, [Goal(a, region), Goal(c, region), Goal(gap, region, strict)]


def known_facts(prover: Prover, goal: Goal) -> Reductions:
    e, region, strict = goal
    for fact, sharp in region.facts:
        if fact.has(MeanTrace) or (fact.is_Symbol and e.has(MeanTrace)):
            continue
        reason = f"Use that {text(fact)} {'>' if sharp else '>='} 0."
        yield reason, [Goal(sp.expand(e - fact), region, strict and not sharp)]
        names = {atom: sp.Dummy() for atom in (*atoms(e), *atoms(fact))}
        back = {name: atom for atom, name in names.items()}
        p, f = hidden(e, names), hidden(fact, names)
        xs = variables(sp.Tuple(p, f))
        if p.is_polynomial(*xs) and f.is_polynomial(*xs):
            for x in (x for x in variables(f) if p.has(x)):
                (q,), r = sp.reduced(p, [f], x, *(y for y in xs if y != x), field=True)
                if q != 0:
                    q, r = q.xreplace(back), r.xreplace(back)
                    yield reason, [Goal(q, region), Goal(r, region, strict)]
                    if strict and sharp:
                        yield reason, [Goal(q, region, True), Goal(r, region)]
        for new, _ in _solved(prover, region, fact, sharp):
            if new.intervals != region.intervals:
                yield reason, [Goal(e, new, strict)]


def means(prover: Prover, goal: Goal) -> Reductions:
    e, region, strict = goal
    found = [a for a in atoms(e) if isinstance(a, Expectation)]
    if not found or len({a.args[1:] for a in found}) > 1:
        return
    names = {a: sp.Dummy() for a in found}
    plain, bound, law = hidden(e, names), found[0].variables, found[0].law
    if plain.is_polynomial(*names.values()) and sp.Poly(plain, *names.values()).total_degree() == 1:
        whole = Expectation(hidden(e, {a: a.integrand for a in found}), bound, law)
        yield "Take the mean of that pointwise inequality.", [Goal(*region.under(whole), strict)]
    for a, b in combinations([*found, sp.S.One], 2):
        f, g = a.integrand, getattr(b, "integrand", b)
        for c in found:
            gap = sp.expand(f * g - c.integrand**2)
            if gap == 0 and all(prover.plainly(*region.under(Expectation(h, bound, law))) for h in (f, g)):
                known = region.knowing((a * b - c**2, False))
                yield "By the Cauchy-Schwarz inequality.", [Goal(e, known, strict)]


def tangents(prover: Prover, goal: Goal) -> Reductions:
    e, region, strict = goal
    for atom in atoms(e):
        if isinstance(atom, sp.exp | sp.log) and len(c := coefficients(e, atom)) == 2:
            u = atom.args[0]
            for side, bound in [(1, 1 + u)] if isinstance(atom, sp.exp) else [(-1, u - 1), (1, 1 - 1 / u)]:
                reason = f"Use that {text(atom)} {'>=' if side > 0 else '<='} {text(bound)}."
                yield reason, [Goal(side * c[0], region), Goal(c[0] * bound + c[1], region, strict)]


def logarithms(prover: Prover, goal: Goal) -> Reductions:
    e, region, strict = goal
    for term in e.args if e.is_Add else ():
        parts = [f.as_base_exp() for f in sp.Mul.make_args(term)]
        if any(power.free_symbols for _, power in parts) and (side := prover.side(term, region, True)):
            logs = []
            for whole in (side * term, side * (term - e)):
                pairs = [f.as_base_exp() for f in sp.Mul.make_args(whole)]
                if all(prover.plainly(base, region, True) for base, _ in pairs):
                    logs.append(sp.Add(*(power * sp.log(base) for base, power in pairs)))
            if len(logs) == 2:
                yield "Compare the logarithms.", [Goal(side * (logs[0] - logs[1]), region, strict)]


def _at(prover: Prover, e: sp.Expr, x: sp.Symbol, point: sp.Expr, region: Region) -> sp.Expr:
    """The limit at a point of the closure of an interval on which e is smooth, or nan if it is not found."""
    if point.is_infinite:
        is_plain = e.free_symbols == {x} and sp.count_ops(e) <= 40
        value = limit_at_infinity(e, x, int(sp.sign(point))) if is_plain else None
        return sp.nan if value is None else value
    for node in sp.postorder_traversal(e):
        for need in (requirements(node) or ()) if node.has(x) else ():
            is_root = node.is_Pow and prover.plainly(node.exp.xreplace({x: point}), region, True)
            if not is_root and not prover.plainly(need.xreplace({x: point}), region, True):
                return sp.nan
    return e.xreplace({x: point})


def monotone(prover: Prover, goal: Goal) -> Reductions:
    e, whole, strict = goal
    if e.has(*KINKED, Expectation):
        return
    for x in variables(e):
        region, d = whole.freeing(x), whole[x]
        inner = replace(d, low_closed=False, high_closed=False)
        if not prover.is_real(e, region.within(x, inner), smooth=True):
            continue
        slope = sp.powsimp(e.diff(x))
        closed = (end for end in d.closed_ends if end.is_finite is not False)
        if any(is_broken(_at(prover, e, x, end, region)) for end in closed):
            continue
        others = [y for y in variables(e) if y != x]
        for point in dict.fromkeys((sp.S.Zero, d.low, d.high, sp.S.One, *others)):
            goals, is_outside = [], any(end == point and not is_closed for end, _, is_closed in d.ends)
            parts = replace(inner, low=point), replace(inner, high=point)
            for side, end, part in zip((1, -1), (d.high, d.low), parts, strict=True):
                if end == point:
                    continue
                if not (end.is_infinite or point.is_infinite or prover.plainly(side * (end - point), region)):
                    break
                goals.append(Goal(side * slope, region.within(x, part)))
            else:
                start = Goal(_at(prover, e, x, point, region), region, strict)
                reason = (
                    f"By the sign of the derivative in {x.name}, it is least at {x.name} = {text(point)}."
                )
                yield reason, [start, *goals]
                if strict and is_outside:
                    yield reason, [start._replace(strict=False), *(g._replace(strict=True) for g in goals)]


def closed_ends(prover: Prover, goal: Goal) -> Reductions:
    e, region, strict = goal

    def is_power_of_zero(node: sp.Basic) -> bool:
        return bool(node.is_Pow and node.base == 0 and signs(node.exp, region) == PLUS)

    for x in variables(e):
        d = region[x]
        ends = [p for p in d.closed_ends if not p.is_infinite]
        if ends and any(a.is_Pow and a.base.has(x) for a in atoms(e)):
            try:
                values = [e.xreplace({x: p}) for p in ends]
            except ValueError:  # It has no value at an end, and stands in a max or a min.
                continue
            values = [value.replace(is_power_of_zero, lambda _: sp.S.Zero) for value in values]
            goals = [Goal(v, region.substituting(x, p), strict) for p, v in zip(ends, values, strict=True)]
            inner = region.within(x, replace(d, low_closed=False, high_closed=False))
            yield f"Take the ends of the range of {x.name} apart.", [*goals, Goal(e, inner, strict)]


def orderings(prover: Prover, goal: Goal) -> Reductions:
    e, region, strict = goal
    for x, y in combinations(variables(e), 2) if not atoms(e) else ():
        if region[x] == region[y] and sp.expand(e - e.xreplace({x: y, y: x})) == 0:
            above = replace(region[x], low_closed=True)
            halves = [region.within(a, replace(above, low=b)) for a, b in ((x, y), (y, x))]
            yield f"Take each order of {x.name} and {y.name}.", [Goal(e, half, strict) for half in halves]


def pieces(prover: Prover, goal: Goal) -> Reductions:
    e, region, strict = goal
    for x in variables(e) if len(e.free_symbols) == 1 else ():
        d = region[x]
        for cut in map(sp.Integer, (0, 1, -1, 4, -4, 32, -32)):
            if d.low.is_number and d.high.is_number and d.low < cut < d.high:
                parts = replace(d, low=cut, low_closed=True), replace(d, high=cut, high_closed=True)
                goals = [Goal(e, region.within(x, part), strict) for part in parts]
                yield f"Split the range at {x.name} = {cut}.", goals


TACTICS = (
    cases,
    eigenvalues,
    multiples,
    radicals,
    quadratics,
    known_facts,
    means,
    tangents,
    logarithms,
    monotone,
    closed_ends,
    orderings,
)
