"""A transition to any number of digits: Newton's method in balls on the equations that define it."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np
import sympy as sp
from flint import acb, acb_mat, ctx

from resolvent.derive.backends.balls.digits import decimal_text, exact_middle
from resolvent.derive.backends.balls.newton import Vector, finite, inverse, minus, power, size, times
from resolvent.derive.backends.balls.stages import Evaluation
from resolvent.derive.language.errors import InputError
from resolvent.evaluation.branches.diagram import Diagram, Event
from resolvent.evaluation.branches.family import Family
from resolvent.reading.axes import Array

_UNREFINED = {
    "spiral": "where two complex multipliers cross the unit circle",
    "cone": "where stability changes on an end of the domain",
    "corner": "which lies on a kink",
    "crossing": "where the start passes from one basin to another",
}


def _enclosed(family: Family, formulas: Sequence[sp.Expr], x: Vector, p: acb, inward: Array) -> Vector:
    """The formulas at a root. If they are 0/0 on an end, then just inside it."""
    subject = family.compiled.subject
    kernel = subject.probe({f"f{k}": formula for k, formula in enumerate(formulas)})
    for shift, bits in ((0, ctx.prec), (power(-ctx.prec), 2 * ctx.prec))[: 1 + bool(inward.any())]:
        with ctx.workprec(bits):
            moved = [exact_middle(v + shift * int(way)) for v, way in zip(x, inward, strict=True)]
            point = {
                **family.fixed,
                family.swept: exact_middle(p),
                **dict(zip(subject.names, moved, strict=True)),
            }
            if finite(balls := Evaluation([kernel], point).values(0, bits).enclose(formulas)):
                break
    return balls


def _singularity(matrix: acb_mat) -> acb:
    """It has a simple zero where the matrix is singular, even if several eigenvalues vanish at once."""
    entries = matrix.solve(acb_mat(matrix.nrows(), matrix.ncols()) + 1, nonstop=True).entries()
    found = 1 / sum(x * math.sqrt(k + 2) for k, x in enumerate(entries))
    return found if finite([found]) else matrix.det()


def _minors(family: Family, x: Vector, p: acb, matrix: acb_mat) -> Vector:
    """They vanish where the parameter's column is one of the Jacobian's too, as where two branches cross."""
    h, columns = power(-ctx.prec), matrix.transpose().tolist()
    with ctx.workprec(2 * ctx.prec):
        above, below = (
            _enclosed(family, family.compiled.subject.residuals, x, p + d, np.zeros(len(x))) for d in (h, -h)
        )
        drift = [d / (2 * h) for d in minus(above, below)]
    return [acb_mat([*columns[:k], drift, *columns[k + 1 :]]).det() for k in range(len(x))]


def _conditions(family: Family, event: Event, roots: Sequence[Vector], p: acb, is_free: bool) -> Vector:
    """What vanishes at the transition. `is_free` says that no unknown is held at an exact value."""
    subject, n = family.compiled.subject, len(roots[0])
    if event.cause == "crossing":
        found, costs = list[acb](), list[acb]()
        for x, rough in zip(roots, event.roots, strict=True):
            inward = family.inward(rough)
            free = [residual for residual, way in zip(subject.residuals, inward, strict=True) if not way]
            cost, *residuals = _enclosed(family, [subject.cost, *free], x, p, inward)
            found, costs = [*found, *residuals], [*costs, cost]
        return [*found, costs[0] - costs[1]]
    rows = (*subject.slopes, *(subject.update or () if event.cause == "flip" else ()))
    formulas = [*subject.residuals, *(entry for row in rows for entry in row)]
    balls = _enclosed(family, formulas, roots[0], p, family.inward(event.roots[0]))
    if event.cause == "contact":
        return balls[:n]
    matrix = acb_mat(n, n, balls[n : n + n * n])
    if event.cause == "flip":
        matrix -= 2 * acb_mat(n, n, balls[n + n * n :])
    is_crossed = is_free and event.cause in ("branching", "apex")
    return [*balls[:n], _singularity(matrix), *(_minors(family, roots[0], p, matrix) if is_crossed else ())]


def _solution(f: Callable[[Vector], Vector], z: Vector, scales: Sequence[float], bits: int) -> Vector | None:
    """A regular zero of f near z, to this many bits of the scales, by Gauss-Newton steps."""
    last, solver = math.inf, None
    for _ in range(12 + bits // 40):
        if not finite(residual := f(z)):
            return None
        if solver is None or last > -bits / 4:
            h = [power(-ctx.prec // 2) * scale for scale in scales]
            moved = (f([v + h[k] * (i == k) for i, v in enumerate(z)]) for k in range(len(z)))
            rows = acb_mat([[(d / h[k]).mid() for d in minus(r, residual)] for k, r in enumerate(moved)])
            if (normal := inverse(rows * rows.transpose())) is None:
                return None
            solver = (normal * rows).mid()
        step = times(solver, residual)
        z = [acb((v - d).real.mid()) for v, d in zip(z, step, strict=True)]
        error = max((d.abs_upper() / scale).upper() for d, scale in zip(step, scales, strict=True))
        if error < power(-bits):
            return z if all(size(r) < power(24 - bits) for r in residual) else None
        if not (now := float(error.log()) / math.log(2)) < min(last - 4, -10):
            return None
        last = now
    return None


def _round_numbers(values: Array) -> dict[int, sp.Rational]:
    """The coordinates that look exact. Symmetry or an end of the domain holds them where branches meet."""
    near = {i: Fraction(value).limit_denominator(100) for i, value in enumerate(values.tolist())}
    return {i: sp.Rational(x) for i, x in near.items() if abs(x - values[i]) < 1e-9}


def refined(diagram: Diagram, event: Event, digits: int) -> str | None:
    """None if the equations that define the transition are singular."""
    family, value = diagram.family, diagram.value(event)
    subject, rough = family.compiled.subject, np.concatenate(event.roots)
    what = f"the {event.kind} at {family.swept}={value:.10g}"
    if event.cause in _UNREFINED and not (event.cause == "crossing" and subject.cost is not None):
        raise InputError(f"--digits cannot refine {what}, {_UNREFINED[event.cause]}. Leave --digits out.")
    n, width = len(event.roots[0]), diagram.span.high - diagram.span.low
    scale = abs(value) if diagram.span.is_log or abs(value) > 1e-11 * width else width
    bits = math.ceil(digits * math.log2(10)) + 12 + max(0, int(-math.log2(scale / max(scale, min(width, 1)))))
    ends = {
        i: sp.Rational(rough[i]) for i in np.flatnonzero([family.inward(x) for x in event.roots]).tolist()
    }
    for held in (ends | _round_numbers(rough), ends):
        free = [i for i in range(len(rough)) if i not in held]

        def f(z: Vector, held: dict[int, sp.Rational] = held, free: list[int] = free) -> Vector:
            known = {i: acb(x.p) / x.q for i, x in held.items()} | dict(zip(free, z, strict=False))
            x = [known[i] for i in range(len(rough))]
            return _conditions(family, event, [x[k : k + n] for k in range(0, len(x), n)], z[-1], not held)

        with ctx.workprec(max(96, bits + 40)):
            start = [*map(acb, rough[free].tolist()), acb(value)]
            z = _solution(f, start, [*np.maximum(np.abs(rough[free]), 1e-6).tolist(), scale], bits)
            if z is not None and abs(float(z[-1].real) - value) < 1e-7 * max(scale, min(width, 1)):
                is_zero = size(z[-1]) < power(4 - bits) * scale
                if is_zero or size(z[-1]) > scale / 2:
                    return "0" if is_zero else decimal_text(z[-1], digits)
    return None
