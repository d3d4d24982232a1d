"""The physical root for the inverse of a random matrix, followed down in a regulator and certified at 0."""

import sympy as sp
from flint import acb, arb, ctx

from resolvent.derive.backends.balls.newton import Residual, Root, Vector, finite, polish, power, size
from resolvent.derive.backends.balls.paths import descent, far_height
from resolvent.derive.backends.balls.problem import Problem
from resolvent.derive.backends.balls.values import Values
from resolvent.derive.kernel.stages import OffAxis, off_axis
from resolvent.derive.language.errors import PrecisionError, UndefinedError

# The path goes at most this many binary orders below the scales of the equations.
MAX_DEPTH_BITS = 2000
# Newton's method at regulator 0 takes over once it changes things by less than this.
SHORT = 2.0**-10


class NoLimitError(UndefinedError):
    """The inverse does not exist in the limit."""


def _with_trace(off: OffAxis, f: Residual, x: Vector) -> Vector:
    return [*x, *f.enclose_at(x, [off.path.resolvent])]


def _landed(off: OffAxis, f: Residual, x: Vector, scales: list[arb]) -> Vector | None:
    """The unknowns and the trace at regulator 0, if they are next to those in x and as regular."""
    ground = f.moved(off.path.regulator, acb(0))
    if (end := polish(ground, x[:-1], 20)) is None:
        return None
    turned = ground.jacobian(end).mid().det() / f.jacobian(x[:-1]).mid().det()
    end = _with_trace(off, ground, end)
    close = finite(end) and all(size(a - b) <= SHORT * s for a, b, s in zip(end, x, scales, strict=True))
    return end if close and abs(turned - 1) < 1 / 16 else None


def _follow(off: OffAxis, f: Residual, height: arb, floor: arb) -> tuple[Vector, arb]:
    """The unknowns and the trace at the end of the path, and the size that the trace is measured by."""

    def at(level: arb) -> Residual:
        return f.moved(off.path.regulator, acb(level))

    subject = off.path.subject
    lost = PrecisionError(f"the equations for the inverse of {subject} could not be followed to their limit")
    top = at(height)
    start = polish(top, Values(top.balls).enclose(off.path.far))
    if start is None:
        raise lost
    x, level = _with_trace(off, top, start), float(height.log())
    peaks, growth, goal = list(map(size, x)), 0.0, float(floor.log())
    for here, lower, root in descent(at, at(floor), start, level, goal):
        new = _with_trace(off, here, root)
        peaks = [max(peak, size(v)) for peak, v in zip(peaks, new, strict=True)]
        # A quantity that tends to 0 is measured against the size that it once had.
        scales = [size(v) + power(-20) * peak for v, peak in zip(new, peaks, strict=True)]
        bound = SHORT * (level - lower)
        level_off = all(size(a - b) <= bound * s for a, b, s in zip(new, x, scales, strict=True))
        if level_off and (end := _landed(off, here, new, scales)) is not None:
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
    off, prec = off_axis(problem.system), ctx.prec
    path, given = off.path, problem.values_at(prec)
    exact = {s: value for s, value in given.known().items() if value.is_finite}
    balls = {**given.balls, **dict(zip(off.means.values(), given.enclose(list(off.means)), strict=True))}
    balls = {symbol: ball.mid() for symbol, ball in balls.items()} | {path.regulator: acb(1)}
    height = far_height(Residual(off.system, Values(balls)))
    # A point with a long denominator, such as 1 + 1e-50, can lie that close to an edge.
    numbers = sp.Tuple(*exact.values(), *path.residuals, *off.means).atoms(sp.Rational)
    depth = min(64 + 4 * sum(number.q.bit_length() - 1 for number in numbers), MAX_DEPTH_BITS)
    # Terms of the size of the regulator cancel far up, and those of the size of its inverse far down.
    bits = 64 * ((prec + 3 * int(float(height.log())) + depth) // 64 + 1)
    with ctx.workprec(bits):
        balls |= zip(exact, Values().enclose(list(exact.values())), strict=True)
        f = Residual(off.system, Values(balls))
        (*x, trace), scale = _follow(off, f, height, (power(-depth) / height).mid())
    shift = path.shift.xreplace({symbol: mean for mean, symbol in off.means.items()})
    if given.decide(shift).contains(0) and abs(trace.imag) > power(-bits // 2) * scale:
        raise NoLimitError(
            f"0 lies inside the spectrum of {path.subject}, so its inverse has no limit.\n"
            'Move the point out of the spectrum, or subtract z*I with z declared "upper".'
        )
    root = problem.root_near(x, prec)
    if root is None or not root.certified or not root.overlaps(Root(x, bits, False)):
        root = problem.root_near(x, bits)
    if root is None:
        raise PrecisionError(f"the equations for the inverse of {path.subject} degenerate in the limit")
    return root
