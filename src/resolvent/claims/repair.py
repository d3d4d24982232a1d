"""A small change that turns a refuted equality into one that holds."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice, permutations

import sympy as sp

from resolvent.claims.effort import Effort
from resolvent.claims.formula import decide_unsigned
from resolvent.derive.backends.balls.digits import precise_outputs
from resolvent.derive.language import matrices as m
from resolvent.derive.language.claims import Claim, Comparison, Link
from resolvent.derive.language.errors import ResolventError
from resolvent.derive.language.laws import Law
from resolvent.derive.language.matrix_kinds import Covariance
from resolvent.derive.language.matrix_operators import Derivative, MatrixSeries, Power
from resolvent.derive.language.model import Model
from resolvent.derive.language.operators import BigO, Limit, Substitution, Total
from resolvent.derive.language.points import sample_points
from resolvent.derive.language.printing import text
from resolvent.derive.language.tensors import Kronecker
from resolvent.derive.proofs.question import pose

Repairs = Iterator[tuple[str, Link]]
MAX_CANDIDATES = 300


def _edits(x: sp.Basic, symbols: Sequence[sp.Symbol]) -> Iterator[tuple[str, sp.Basic]]:
    """Each change in one place, under its name."""
    if isinstance(x, m.Named):
        if x.shape[0] == x.shape[1] != 1 and not x.is_symmetric:
            yield "A transpose", x.T
        return
    if isinstance(x, Law | m.Size | m.Identity | m.Zero | sp.Lambda | sp.Tuple | sp.Piecewise):
        return
    if isinstance(x, m.Transposed) and x.shape[0] == x.shape[1]:
        yield "A transpose", x.matrix
        if isinstance(x.matrix, m.Named):
            return
    if isinstance(x, Kronecker) and x.left != x.right:
        yield "The order of two factors", Kronecker(x.right, x.left)
    if x in symbols:
        yield from (("A symbol", other) for other in (1 / x, *symbols) if other != x)
        yield "An exponent", x**2
    elif isinstance(x, sp.Rational):
        yield from (("A constant", other) for other in (-x, x + 1, x - 1, 2 * x, x / 2) if other != 0)
    parts = x.args
    for i, part in enumerate(parts):
        if isinstance(x, BigO) or (isinstance(x, Total | Limit | m.Slope) and i != isinstance(x, m.Slope)):
            continue
        if isinstance(x, Substitution | Derivative) and i == 1:
            continue
        if isinstance(x, Power | MatrixSeries) and not isinstance(part, m.Matrix):
            # An exponent or an end must stay whole, and the variable of a sum is no value.
            name = "An exponent" if isinstance(x, Power) else "An end of a sum"
            for step in () if isinstance(x, MatrixSeries) and i == 1 else (1, -1):
                yield name, x.func(*parts[:i], part + step, *parts[i + 1 :])
            continue
        if isinstance(x, sp.Add | m.MatrixSum):
            for name, factor in (("A sign", -1), ("A coefficient", 2), ("A coefficient", sp.S.Half)):
                is_inside = isinstance(part, m.Trace) and not part.matrix.is_scalar
                scaled = m.Trace(factor * part.matrix) if is_inside else factor * part
                yield name, x.func(*parts[:i], scaled, *parts[i + 1 :])
        if isinstance(x, m.MatrixProduct) and i and len({*part.shape, *parts[i - 1].shape}) == 1:
            yield "The order of two factors", x.func(*parts[: i - 1], part, parts[i - 1], *parts[i + 1 :])
        for name, new in _edits(part, symbols):
            with suppress(ValueError, TypeError):  # as for a maximum of numbers that are no longer real
                yield name, x.func(*parts[:i], new, *parts[i + 1 :])


def _local(link: Link, symbols: Sequence[sp.Symbol]) -> Repairs:
    yield "The sign of one side", link._replace(rhs=-link.rhs)
    found = [(name, link._replace(rhs=new)) for name, new in _edits(link.rhs, symbols)]
    if link.sides.has(m.Matrix):
        # No factor is fitted to matrices.
        found += [(f"A factor of {c}", link._replace(rhs=c * link.rhs)) for c in (sp.S(2), sp.S.Half)]
    found += [(name, link._replace(lhs=new)) for name, new in _edits(link.lhs, symbols)]
    yield from sorted(found, key=lambda repair: repair[0] != "A sign")[:MAX_CANDIDATES]


def _samples(model: Model, link: Link, claim: Claim, seed: int) -> list[tuple[dict[sp.Expr, sp.Expr], ...]]:
    """The parameters and the two sides at a few points."""
    found: list[tuple[dict[sp.Expr, sp.Expr], ...]] = []
    with suppress(ResolventError):
        question = pose(model, link, claim.given)
        for point in islice(sample_points(question.parameters, 5, seed, None, 1), 5):
            with suppress(ResolventError):
                values = precise_outputs([question.kernel], point, 17)
                sides = {link.lhs: values["lhs"], link.rhs: values["rhs"]}
                at = {p.symbol: point[p.name] for p in question.parameters}
                found.append((at, {side: sp.S(complex(v.ball)) for side, v in sides.items()}))
    return found


def _misses(link: Link, at: dict[sp.Expr, sp.Expr], sides: dict[sp.Expr, sp.Expr]) -> bool:
    """Whether a cheap evaluation already rules the link out."""
    if any(side not in sides and side.has(Total, m.Functional) for side in link.sides):
        return False
    try:
        a, b = (complex(sides[x] if x in sides else x.xreplace(at).evalf(20)) for x in link.sides)
    except (TypeError, ValueError, OverflowError):
        return False
    return abs(a - b) > 1e-9 * (abs(a) + abs(b)) + 1e-14


def _fitted(link: Link, at: dict[sp.Expr, sp.Expr], sides: dict[sp.Expr, sp.Expr]) -> Repairs:
    a, b = sides[link.lhs], sides[link.rhs]
    fits = [(a - b, sp.S.Zero)]
    if a != 0 and b != 0:
        powers = [p ** sp.Rational(k, 2) for p in at if at[p] != 0 for k in (2, -2, 4, -4, 1, -1)]
        powers += [p / q for p, q in permutations(at, 2) if at[p] * at[q] != 0]
        scales = (sp.S.One, sp.sqrt(2), sp.pi, 1 / sp.pi, *powers)
        fits = [(a / b / scale.xreplace(at), scale) for scale in scales] + fits
    for value, scale in fits:
        number = complex(value)
        if not 1e-3 < abs(number) < 1e6:
            continue
        c = sp.Rational(number.real).limit_denominator(100)
        if abs(number - float(c)) < 1e-11 * abs(number):
            name = f"A factor of {text(c * scale)}" if scale != 0 else f"An added constant of {text(c)}"
            yield name, link._replace(rhs=c * scale * link.rhs if scale != 0 else link.rhs + c)


def suggest(model: Model, claim: Claim, index: int, effort: Effort) -> str:
    """A sentence with a repaired link that was proved or confirmed, or nothing."""
    link = claim.links[index]
    if link.operator != "=":
        return ""
    # Traces of covariances have values as cheap as a scalar's.
    has_matrices = isinstance(link.lhs, m.Matrix) or (
        link.sides.has(m.Matrix) and not link.sides.has(Covariance)
    )
    scalar = not (has_matrices or link.sides.has(Limit, BigO) or model.functions or model.vectors)
    valued = replace(model, covariances={k: effort.functions.get(k, v) for k, v in model.covariances.items()})
    samples = _samples(valued, link, claim, effort.seed) if scalar else []
    symbols = [v.symbol for v in model.parameters] + list(sp.ordered(model.determined))
    local = _local(link, [symbol for symbol in symbols if link.sides.has(symbol)])
    fitted = (repair for sample in samples[-2:] for repair in _fitted(link, *sample))
    seen = {link}
    # A repair has to hold on the whole domain, not only at the pinned points.
    unpinned = Effort(effort.seed, functions=effort.functions, deadline=effort.deadline, samples=False)
    for name, repaired in chain(islice(local, 1), fitted, local):
        if effort.left < 0.3:
            break
        if repaired in seen or repaired.lhs == repaired.rhs or repaired.sides.has(sp.nan, sp.zoo):
            continue
        seen.add(repaired)
        if any(_misses(repaired, *sample) for sample in samples):
            continue
        verdict = decide_unsigned(
            model, Comparison.of(repaired, claim.comparisons[index].given), unpinned
        ).verdict
        if verdict in ("proved", "confirmed"):
            return f"{name} makes the difference: {repaired} is {verdict}."
    return ""
