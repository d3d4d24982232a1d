"""The sizes in an exact claim. Their domains and the values that the user pinned become conditions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import sympy as sp

from resolvent.claims.effort import Effort
from resolvent.claims.finite_matrices import decide_finite
from resolvent.claims.scalar import decide_scalar
from resolvent.derive.calculus.matrices.means.closing import follows
from resolvent.derive.calculus.substitutions import rewritten
from resolvent.derive.language import matrices as m
from resolvent.derive.language.claims import Link, plainly
from resolvent.derive.language.domains import COUNT
from resolvent.derive.language.model import Model, Parameter, Point
from resolvent.derive.language.operators import BigO, Limit
from resolvent.derive.language.points import meets
from resolvent.derive.language.steps import Step, equal
from resolvent.derive.proofs.finding import Checkpoint, Finding, Outcome
from resolvent.derive.proofs.matrix_draws import MAX_SIZE
from resolvent.derive.proofs.matrix_sizes import fixed_sizes, on_sizes
from resolvent.derive.proofs.question import as_margin, needed_part

# From the model, the link, the conditions, the effort and `proof_only`, as for `decide_finite`.
Decider = Callable[[Model, Link, Sequence[sp.Rel], Effort, bool], Finding]
# Exact trials are quick up to this size.
SMALL = 12


def each_side(conditions: Sequence[sp.Rel], rewrite: Callable[[sp.Basic], sp.Basic]) -> list[sp.Rel]:
    return [c.func(*map(rewrite, c.args), evaluate=False) for c in conditions]


def _loosened(parameter: Parameter) -> Parameter:
    """Without the ends and the conditions that hold a size."""
    domain, x = parameter.domain, parameter.symbol
    if domain.low.has(m.Size):
        low = sp.S.Zero if x.is_nonnegative else -sp.oo
        domain = replace(domain, low=low, low_closed=low == 0 and not x.is_positive)
    if domain.high.has(m.Size):
        high = sp.S.Zero if x.is_nonpositive else sp.oo
        domain = replace(domain, high=high, high_closed=high == 0 and not x.is_negative)
    return replace(parameter, domain=domain, given=tuple(c for c in parameter.given if not c.has(m.Size)))


def _is_idle(parameter: Parameter, model: Model, formulas: sp.Basic) -> bool:
    """Whether nothing uses it, and it has a value at all sizes, as k has in [1, n]."""
    others = sp.Tuple(formulas, *(c for p in model.parameters if p != parameter for c in p.conditions))
    domain = parameter.domain
    is_closed, width = domain.low_closed and domain.high_closed, domain.high - domain.low
    has_room = width.is_nonnegative if is_closed else (width - int(domain.kind == "integer")).is_positive
    return bool(width.has(m.Size) and has_room and not parameter.given and not others.has(parameter.symbol))


def _as_conditions(model: Model, formulas: sp.Basic) -> tuple[Model, list[sp.Rel]]:
    """The model in which no size is a parameter, and what its domains said of those that are needed."""
    used = tuple(p for p in model.parameters if not _is_idle(p, model, formulas))
    needed = (
        c
        for p in needed_part(replace(model, parameters=used), formulas).parameters
        for c in p.conditions
        if c.has(m.Size)
    )
    scalars = tuple(_loosened(p) for p in model.parameters if not isinstance(p.symbol, m.Size))
    return replace(model, parameters=scalars), [c for c in needed if c.func(*c.args) is not sp.true]


def weakest(cases: Sequence[tuple[str, Finding]]) -> Finding:
    """The verdict on all the cases, each under the words for it. Those where it has no value do not count."""
    order: tuple[Outcome, ...] = ("refuted", "undecided", "confirmed", "proved")
    cases = [case for case in cases if not case[1].is_void] or cases
    verdict = min((found.verdict for _, found in cases), key=order.index)
    alike = [(words, found) for words, found in cases if found.verdict == verdict]
    words, first = alike[0]
    if verdict == "refuted" or not words:
        return first
    by_evidence: dict[str, list[str]] = {}
    for words, found in alike[:1] if verdict == "undecided" else cases:
        by_evidence.setdefault(found.evidence, []).append(words)
    steps = tuple(step for words, found in cases for step in (Step(f"Let {words}."), *found.steps))
    return replace(
        first,
        evidence=" ".join(f"For {' and for '.join(places)}: {said}" for said, places in by_evidence.items()),
        steps=steps if len({found.steps for _, found in cases}) > 1 else first.steps,
        where=tuple(c for c in first.where if all(c in found.where for _, found in cases)),
        checkpoints=tuple(c for _, found in cases for c in found.checkpoints[: 1 if cases[1:] else None]),
    )


def decide_at_pins(
    decide: Decider,
    model: Model,
    link: Link,
    given: Sequence[sp.Rel],
    effort: Effort,
    proof_only: bool = False,
) -> Finding:
    """`decide`, once for each choice of sizes that the user pinned."""
    formulas = sp.Tuple(*link.sides, *given)
    formulas = sp.Tuple(formulas, *needed_part(model, formulas).determining)
    model, bounds = _as_conditions(model, formulas)
    given, sizes = (*given, *bounds), sp.Tuple(formulas, *bounds).atoms(m.Size) - set(model.sizes)
    groups: dict[tuple[tuple[m.Size, sp.Expr], ...], list[Point]] = {}
    for pin in effort.pinned or [{}]:
        key = tuple((size, pin[size.name]) for size in sp.ordered(sizes) if size.name in pin)
        groups.setdefault(key, []).append({p.name: pin[p.name] for p in model.parameters if p.name in pin})
    if len(groups) > 1:
        general = decide(model, link, given, replace(effort.share(0.4), pinned=()), True)
        if general.verdict == "proved" and not general.where:
            return general
    cases = []
    for done, (key, pins) in enumerate(groups.items()):
        share = replace(effort.share(min(1, 2 / (len(groups) - done))), pinned=[pin for pin in pins if pin])
        values = [sp.Eq(size, value, evaluate=False) for size, value in key]
        numbers = (c for c in on_sizes(given) if key and c.free_symbols <= dict(key).keys())
        if unmet := [c for c in numbers if not meets(c, dict(key))]:
            found = Finding("undecided", f"These sizes do not meet {plainly(unmet[0])}.", is_void=True)
        else:
            found = decide(model, link, (*given, *values), share, proof_only)
        if found.verdict == "refuted":
            return replace(found, pins={**{size.name: str(value) for size, value in key}, **found.pins})
        cases.append((", ".join(f"{size.name} = {value}" for size, value in key), found))
    return weakest(cases)


def as_scalars(model: Model, formulas: sp.Basic) -> tuple[Model, dict[sp.Basic, sp.Basic]]:
    """The model in which these sizes are plain integer parameters, and the symbols for them."""
    sizes = sp.Tuple(formulas, *needed_part(model, formulas).determining).atoms(m.Size)
    symbols = {size: COUNT.symbol(size.name) for size in sp.ordered(sizes)}
    counts = (Parameter(symbol, COUNT) for symbol in symbols.values())
    model = replace(needed_part(model, formulas), parameters=(*counts, *model.parameters))
    return rewritten(model, lambda formula: formula.xreplace(symbols)), symbols


def _tightened(condition: sp.Rel) -> sp.Rel:
    """n ≥ d + 1 for n > d: the provers take their symbols for real."""
    margin, relation = as_margin(condition)
    return sp.Ge(margin - 1, 0, evaluate=False) if relation == ">" and margin.is_integer else condition


def _by_scalars(model: Model, link: Link, given: Sequence[sp.Rel], effort: Effort) -> Finding:
    """The verdict on a claim in which the sizes are the only trace of matrices."""
    model, symbols = as_scalars(model, sp.Tuple(*link.sides, *given))
    fixed = {size.name: value for size, value in fixed_sizes(given).items()}
    given = each_side([_tightened(c) for c in given], lambda side: side.xreplace(symbols))
    effort = replace(effort, pinned=[{**pin, **fixed} for pin in effort.pinned or [{}] if pin or fixed])
    found = decide_scalar(model, link.rewritten(lambda side: side.xreplace(symbols)), given, effort)
    names = {symbol.name for symbol in symbols}

    def with_sizes(checkpoint: Checkpoint) -> Checkpoint:
        sizes = {name: int(x) for name, x in checkpoint.point.items() if name in names}
        point = {name: x for name, x in checkpoint.point.items() if name not in names}
        return replace(checkpoint, point=point, sizes=sizes)

    if found.verdict == "confirmed" and any(c.is_open for c in found.checkpoints):
        return Finding("undecided", "It holds at some sizes, but could not be evaluated at others.")
    return replace(
        found, checkpoints=tuple(with_sizes(c) for c in found.checkpoints if c.values and not c.end)
    )


def _solved(given: Sequence[sp.Rel], shapes: sp.Basic) -> dict[sp.Basic, sp.Basic]:
    """Sizes in terms of others: n = d from that equation, n = d + k from n > d if n is in no shape."""
    found: dict[sp.Basic, sp.Basic] = {}
    for condition in sorted(on_sizes(given), key=lambda c: c.rel_op != "=="):
        margin, relation = as_margin(condition)
        if relation == "!=" or not (margin := sp.expand(margin.xreplace(found))).is_integer:
            continue
        slack = 0 if relation == "==" else m.Size(f"k{len(found) + 1}'") - int(relation == ">=")
        for size in sp.ordered(margin.atoms(m.Size)):
            if (slope := margin.diff(size)) == 1 or (slope == -1 and relation == "=="):
                value = sp.expand(size + slope * (slack - margin))
                fits = relation == "==" and m.dimension(value) and (not value.is_number or value <= SMALL)
                if fits or (value.is_positive and not shapes.has(size)):
                    found = {x: y.xreplace({size: value}) for x, y in found.items()} | {size: value}
                    break
    return found


def _extremes(sides: sp.Tuple, given: Sequence[sp.Rel]) -> dict[sp.Basic, sp.Basic]:
    """The value of each min and max that the conditions on the sizes settle."""
    found, known = {}, on_sizes(given)
    for node in sp.ordered(sides.atoms(sp.Min, sp.Max)):
        relation = sp.Le if isinstance(node, sp.Min) else sp.Ge
        for x in node.args if node.is_integer else ():
            if all(follows(relation(x, other), known) for other in node.args):
                found[node] = x
    return found


def _with_values(
    model: Model, link: Link, given: Sequence[sp.Rel], effort: Effort, values: Mapping[sp.Basic, sp.Basic]
) -> Finding:
    """A proof that needs the conditions on the sizes, which the normal form does not see."""
    link = link.rewritten(lambda side: side.xreplace(values))
    given = each_side(given, lambda side: side.xreplace(values))
    given = [c for c in given if c.has(m.Matrix) or c.func(*c.args) is not sp.true]
    exact = partial(decide_finite, proof_only=True) if link.sides.has(m.Matrix) else _by_scalars
    found = exact(model, link, given, effort)
    slacks = sorted(x.name for x in sp.Tuple(*values.values()).free_symbols if x.name.endswith("'"))
    reason = "Use the conditions on the sizes" + f", with whole {', '.join(slacks)} > 0" * bool(slacks)
    step = Step(f"{reason}.", tuple(equal(*pair) for pair in values.items()))
    evidence = found.evidence.replace("all sizes", "all such sizes")
    return replace(found, evidence=evidence, steps=(step, *found.steps))


def _multiple_of_identity(side: sp.Basic) -> sp.Expr | None:
    if isinstance(side, m.Identity | m.Zero):
        return sp.S(int(isinstance(side, m.Identity)))
    is_multiple = isinstance(side, m.Scaled) and isinstance(side.matrix, m.Identity)
    return side.scalar if is_multiple and not side.scalar.has(m.Matrix) else None


def decide_on_sizes(
    model: Model, link: Link, given: Sequence[sp.Rel], effort: Effort, proof_only: bool = False
) -> Finding:
    """`decide_finite`, with the proofs that the conditions on the sizes allow."""
    formulas = sp.Tuple(*link.sides, *given)
    if formulas.has(Limit, BigO, *model.sizes):
        return decide_finite(model, link, given, effort, proof_only)
    shapes = sp.Tuple(*(side for x in formulas.atoms(m.Matrix) for side in x.shape))
    fixed = fixed_sizes(given)
    if (largest := max((k for size, k in fixed.items() if shapes.has(size)), default=0)) > SMALL:
        loose = [c for c in given if not fixed_sizes([c])]
        if (found := decide_finite(model, link, loose, effort.share(0.5), True)).verdict == "proved":
            return found
    if largest > MAX_SIZE:
        advice = f"exact trials stop at the size {MAX_SIZE}. Pin smaller sizes, or none."
        return Finding("undecided", f"No proof for all sizes was found, and {advice}")
    are_scalars = not formulas.has(m.Matrix)
    # The trials come first, since their witness has the smallest sizes.
    found = decide_finite(model, link, given, effort.share(0.4 if are_scalars else 1), proof_only)
    if are_scalars and found.verdict not in ("proved", "refuted"):
        found = _by_scalars(model, link, given, effort.share(0.8))
    if found.verdict in ("proved", "refuted"):
        return found
    if found.checkpoints and None not in (multiples := list(map(_multiple_of_identity, link.sides))):
        scalar = _by_scalars(
            model, Link(multiples[0], link.operator, multiples[1]), on_sizes(given), effort.share(0.5)
        )
        if scalar.verdict == "proved":
            return replace(scalar, checkpoints=found.checkpoints)
    if found.checkpoints and (values := _extremes(link.sides, given) or _solved(given, shapes)):
        proof = effort.attempt(partial(_with_values, model, link, given, effort, values), 0.8, 4)
        if proof and proof.verdict == "proved":
            return replace(proof, checkpoints=found.checkpoints)
    return found
