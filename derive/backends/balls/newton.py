"""Newton's method in balls, and Krawczyk's test that a ball holds exactly one root."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import lru_cache

import sympy as sp
from flint import acb, acb_mat, arb, ctx

from resolvent.derive.backends.balls.means import steering
from resolvent.derive.backends.balls.values import Values, compiled
from resolvent.derive.backends.systems.searching import is_costly
from resolvent.derive.kernel.stages import System
from resolvent.derive.language import records, work
from resolvent.derive.language.substitution import settle

Vector = list[acb]
ROUGH_BITS = 32


@lru_cache(maxsize=256)
def _parts(system: System) -> tuple[tuple[sp.Expr, ...], tuple[sp.Expr, ...], bool, bool]:
    """The residuals, the entries of their Jacobian, and whether they hold a mean, and a jump."""
    whole, jacobian = system.residuals, tuple(entry for row in system.jacobian for entry in row)
    return tuple(whole), jacobian, is_costly(system), whole.has(*records.STEPS, sp.Piecewise)


class Residual:
    """lhs - rhs of a system and its Jacobian, as functions of the unknowns at fixed parameters."""

    def __init__(self, system: System, values: Values) -> None:
        self.system, self.values, self.symbols = system, values, system.symbols
        self.size = len(self.symbols)
        self.real = [not unknown.domain.is_complex for unknown in system.unknowns]
        self.balls = dict(values.balls)
        residuals, jacobian, self.costly, jumps = _parts(system)
        if jumps or any(value.is_infinite for value in values.exact.values()):
            fixed = {s: value for s, value in values.known().items() if s != system.spectral}
            residuals, jacobian = (tuple(settle(e, fixed) for e in part) for part in (residuals, jacobian))
        self.expressions = residuals
        self._compiled = compiled(residuals), compiled(jacobian)
        self.ends = [
            [None if end in (sp.oo, -sp.oo) else self._end(end) for end in (u.domain.low, u.domain.high)]
            for u in system.unknowns
        ]

    def _end(self, end: sp.Expr) -> arb | None:
        if end.free_symbols & set(self.symbols):
            return None
        ball = self.values.enclose([end])[0]
        return ball.real if ball.is_finite() else None

    def moved(self, symbol: sp.Symbol, value: acb) -> "Residual":
        other = copy(self)
        other.balls = {**self.balls, symbol: value}
        return other

    def _run(self, part: int, x: Vector) -> Vector:
        work.spend(7e-5)
        self.balls.update(zip(self.symbols, x, strict=True))
        symbols, function = self._compiled[part]
        return function([self.balls[symbol] for symbol in symbols])

    def __call__(self, x: Vector) -> Vector:
        return self._run(0, x)

    def jacobian(self, x: Vector) -> acb_mat:
        if self.costly:
            # Newton's method and Krawczyk's test need only half the bits of a regular slope.
            with ctx.workprec(max(ROUGH_BITS, ctx.prec // 2)):
                rough = acb_mat(self.size, self.size, self._run(1, x))
                if rough.det().rel_accuracy_bits() >= ROUGH_BITS // 2:
                    return rough
        return acb_mat(self.size, self.size, self._run(1, x))

    def enclose_at(self, x: Vector, formulas: Sequence[sp.Expr]) -> Vector:
        """Other formulas, with x for the unknowns."""
        return Values(self.balls | dict(zip(self.symbols, x, strict=True))).enclose(formulas)

    def middle(self, x: Vector) -> Vector:
        return [acb(v.real.mid()) if real else v.mid() for v, real in zip(x, self.real, strict=True)]


@dataclass(frozen=True)
class Root:
    """Balls round a root, the precision that told it from the others, and the coordinates known exactly."""

    balls: Vector
    prec: int
    certified: bool
    exact: Mapping[sp.Symbol, sp.Expr] = field(default_factory=dict)
    # Its own way to a given precision, if Newton's method on all the equations is not the one.
    refined: Callable[[int], "Root | None"] | None = None

    def overlaps(self, other: "Root") -> bool:
        return all(a.overlaps(b) for a, b in zip(self.balls, other.balls, strict=True))


def finite(x: Sequence[acb]) -> bool:
    return all(v.is_finite() for v in x)


def size(v: acb) -> arb:
    return abs(v.mid()).mid()


def power(exponent: int) -> arb:
    return arb((1, exponent))


def inverse(matrix: acb_mat) -> acb_mat | None:
    """An approximate inverse with exact entries, or None."""
    if not finite(matrix.entries()):
        return None
    identity = acb_mat(matrix.nrows(), matrix.ncols()) + 1
    result = matrix.mid().solve(identity, nonstop=True, algorithm="approx").mid()
    return result if finite(result.entries()) else None


def times(matrix: acb_mat, x: Vector) -> Vector:
    return list((matrix * acb_mat(len(x), 1, x)).entries())


def minus(x: Vector, y: Vector) -> Vector:
    return [a - b for a, b in zip(x, y, strict=True)]


def relative(step: Vector, x: Vector) -> arb:
    """The largest change of a coordinate, as a fraction of its size before or after."""
    parts = (size(d) / max(size(v), size(v - d)) for d, v in zip(step, x, strict=True) if size(d) > 0)
    return max((part.mid() for part in parts), default=arb(0))


@steering()
def polish(f: Residual, x: Vector, steps: int = 60) -> Vector | None:
    """Newton's method from near a root until rounding stops it. None if it does not converge."""
    x, last, ratio = f.middle(x), None, 0.0
    for _ in range(steps):
        residual = f(x)
        if not finite(residual):
            return None
        if all(r.contains(0) for r in residual):
            return x
        if (y := inverse(f.jacobian(x))) is None:
            return None
        step = times(y, residual)
        length, multiplicity = max(map(size, step)), 1
        if last is not None and last > 0:
            # At a root of multiplicity k the steps shrink by 1 - 1/k, and k steps at once converge fast.
            before, ratio = ratio, float(length / last)
            if 0.45 < ratio < 0.93 and abs(ratio - before) < 0.002:
                multiplicity, ratio = round(1 / (1 - ratio)), 0.0
        last = length
        moved = [v - multiplicity * d for v, d in zip(x, step, strict=True)]
        noise = power(8 - ctx.prec)
        new = f.middle(
            [
                acb(0) if m.contains(0) or size(m) < noise * size(v) else m
                for m, v in zip(moved, x, strict=True)
            ]
        )
        if all(d.contains(0) or size(d) <= noise * size(v) for d, v in zip(step, x, strict=True)):
            return new if all(r.imag.contains(0) for r in residual) or not all(f.real) else None
        x = new
    return None


def krawczyk(f: Residual, x: Vector) -> Vector | None:
    """Balls that hold exactly one root, if x - Y f(x) + (1 - Y J(X))(X - x) lies inside a box X round x."""
    with steering():
        y = inverse(f.jacobian(x))
    residual = f(x)
    if y is None or not finite(residual):
        return None
    if all(r.is_zero() for r in residual):
        return x
    step = times(y, residual)
    reach = [d.abs_upper() for d in step]
    # A real box proves a real root only if the equations are real on it.
    real = all(f.real) and all(r.imag.is_zero() for r in residual)
    floor = max(*reach, *map(size, x)) * power(-2 * ctx.prec)
    for _ in range(4):
        radii = [
            (4 * r + power(4 - ctx.prec) * size(v) + floor).upper() for r, v in zip(reach, x, strict=True)
        ]
        offsets = [acb(arb(0, r), 0 if real else arb(0, r)) for r in radii]
        box = [v + offset for v, offset in zip(x, offsets, strict=True)]
        image = minus(times(1 - y * f.jacobian(box), offsets), step)
        if not finite(image):
            return None
        reach = [v.abs_upper() for v in image]
        if all(new < r for new, r in zip(reach, radii, strict=True)):
            if real and not all(v.imag.is_zero() for v in image):
                return None
            return [v + d for v, d in zip(x, image, strict=True)]
    return None
