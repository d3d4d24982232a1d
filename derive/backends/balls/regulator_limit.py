"""The physical root for the inverse of a random matrix, followed down in a regulator and certified at 0."""

from functools import lru_cache
from typing import NamedTuple

import sympy as sp
from flint import acb, arb, ctx

from resolvent.derive.backends.balls.newton import Residual, Root, Vector, finite, polish, power, size
from resolvent.derive.backends.balls.paths import descent, far_height
from resolvent.derive.backends.balls.problem import Problem
from resolvent.derive.backends.balls.values import Values
from resolvent.derive.kernel.stages import System, coefficient_means
from resolvent.derive.language.domains import Domain
from resolvent.derive.language.errors import PrecisionError, UndefinedError
from resolvent.derive.language.model import Equation, Unknown

# The path goes at most this many binary orders below the scales of the equations.
MAX_DEPTH_BITS = 2000
# Newton's method at regulator 0 takes over once it changes things by less than this.
SHORT = 2.0**-10


class NoLimitError(UndefinedError):
    """The inverse does not exist in the limit."""


class _Regulated(NamedTuple):
    """An Approach in complex unknowns, with a symbol for each expectation among its coefficients."""

    system: System
    far: tuple[sp.Expr, ...]
    trace: sp.Expr
    means: dict[sp.Expr, sp.Symbol]


@lru_cache(maxsize=64)
def _regulated(system: System) -> _Regulated:
    path, means = system.approach, coefficient_means(system)
    assert path is not None
    moving = {symbol: sp.Dummy(symbol.name) for symbol in system.symbols}

    def row(entries: tuple[sp.Expr, ...]) -> tuple[sp.Expr, ...]:
        return tuple(entry.xreplace(means).xreplace(moving) for entry in entries)

    unknowns = tuple(Unknown(symbol, Domain("complex")) for symbol in moving.values())
    equations = tuple(Equation(residual, sp.S.Zero) for residual in row(path.residuals))
    regulated = System(unknowns, equations, tuple(map(row, path.jacobian)), path.regulator)
    return _Regulated(regulated, row(path.far), row((path.resolvent,))[0], means)


def _with_trace(path: _Regulated, f: Residual, x: Vector) -> Vector:
    return [*x, *Values({**f.balls, **dict(zip(f.symbols, x, strict=True))}).enclose([path.trace])]


def _landed(path: _Regulated, f: Residual, x: Vector, scales: list[arb]) -> Vector | None:
    """The unknowns and the trace at regulator 0, if they are next to those in x and as regular."""
    ground = f.moved(path.system.spectral, acb(0))
    if (end := polish(ground, x[:-1], 20)) is None:
        return None
    turned = ground.jacobian(end).mid().det() / f.jacobian(x[:-1]).mid().det()
    end = _with_trace(path, ground, end)
    close = finite(end) and all(size(a - b) <= SHORT * s for a, b, s in zip(end, x, scales, strict=True))
    return end if close and abs(turned - 1) < 1 / 16 else None


def _follow(path: _Regulated, f: Residual, height: arb, floor: arb, subject: str) -> tuple[Vector, arb]:
    """The unknowns and the trace at the end of the path, and the size that the trace is measured by."""

    def at(level: arb) -> Residual:
        return f.moved(path.system.spectral, acb(level))

    lost = PrecisionError(f"the equations for the inverse of {subject} could not be followed to their limit")
    top = at(height)
    start = polish(top, Values(top.balls).enclose(path.far))
    if start is None:
        raise lost
    x, level = _with_trace(path, top, start), float(height.log())
    peaks, growth, goal = list(map(size, x)), 0.0, float(floor.log())
    for here, lower, root in descent(at, at(floor), start, level, goal):
        new = _with_trace(path, here, root)
        peaks = [max(peak, size(v)) for peak, v in zip(peaks, new, strict=True)]
        # A quantity that tends to 0 is measured against the size that it once had.
        scales = [size(v) + power(-20) * peak for v, peak in zip(new, peaks, strict=True)]
        bound = SHORT * (level - lower)
        level_off = all(size(a - b) <= bound * s for a, b, s in zip(new, x, scales, strict=True))
        if level_off and (end := _landed(path, here, new, scales)) is not None:
            return end, scales[-1]
        if level - lower > 0.01:
            growth = float((size(new[-1]) / size(x[-1])).log()) / (level - lower)
        x, level = new, lower
    if level > goal:
        raise lost
    if growth > 0.01:
        cause = "a share of its eigenvalues is 0" if growth > 0.99 else "its eigenvalues crowd towards 0"
        raise NoLimitError(
            f"{subject} is singular in the limit: {cause}.\n"
            "Add a regulariser, such as lambda*I with lambda positive."
        )
    # A soft edge of the spectrum, where two roots meet. The imaginary parts left are the regulator's.
    return [
        acb(v.real) if abs(v.imag) < power(-16) * s else v for v, s in zip(x, scales, strict=True)
    ], scales[-1]


def regulated_root(problem: Problem) -> Root:
    """Raises NoLimitError or PrecisionError, with a message that does not yet name the point."""
    approach, path, prec = problem.system.approach, _regulated(problem.system), ctx.prec
    assert approach is not None
    given = problem.values_at(prec)
    exact = {s: value for s, value in given.known().items() if value.is_finite}
    balls = {**given.balls, **dict(zip(path.means.values(), given.enclose(list(path.means)), strict=True))}
    balls = {symbol: ball.mid() for symbol, ball in balls.items()} | {approach.regulator: acb(1)}
    height = far_height(Residual(path.system, Values(balls)))
    # A point with a long denominator, such as 1 + 1e-50, can lie that close to an edge.
    numbers = sp.Tuple(*exact.values(), *approach.residuals).atoms(sp.Rational)
    depth = min(64 + 4 * sum(number.q.bit_length() - 1 for number in numbers), MAX_DEPTH_BITS)
    # Terms of the size of the regulator cancel far up, and those of the size of its inverse far down.
    bits = 64 * ((prec + 3 * int(float(height.log())) + depth) // 64 + 1)
    with ctx.workprec(bits):
        balls |= zip(exact, Values().enclose(list(exact.values())), strict=True)
        f = Residual(path.system, Values(balls))
        (*x, trace), scale = _follow(path, f, height, (power(-depth) / height).mid(), approach.subject)
    if given.decide(approach.shift).contains(0) and abs(trace.imag) > power(-bits // 2) * scale:
        raise NoLimitError(
            f"0 lies inside the spectrum of {approach.subject}, so its inverse has no limit.\n"
            'Move the point out of the spectrum, or subtract z*I with z declared "upper".'
        )
    root = problem.root_near(x, prec)
    if root is None or not root.certified or not root.overlaps(Root(x, bits, False)):
        root = problem.root_near(x, bits)
    if root is None:
        raise PrecisionError(f"the equations for the inverse of {approach.subject} degenerate in the limit")
    return root
