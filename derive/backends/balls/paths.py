"""Roots that are reached along a path: from a start, or from z = i∞."""

from collections.abc import Callable, Iterator
from itertools import islice, product
from math import prod

import sympy as sp
from flint import acb, arb, ctx

from resolvent.derive.backends.balls.means import steering
from resolvent.derive.backends.balls.newton import (
    Residual,
    Root,
    Vector,
    finite,
    inverse,
    minus,
    polish,
    power,
    relative,
    size,
    times,
)
from resolvent.derive.backends.balls.problem import Problem
from resolvent.derive.backends.balls.values import Values
from resolvent.derive.language.covariances import CovarianceValue
from resolvent.derive.language.valued_traces import Word

MAX_PATH_STEPS = 20_000


def centre(f: Residual, index: int) -> acb:
    """1, or the middle of the domain if that is bounded or leaves 1 out."""
    low, high = f.ends[index]
    if f.system.unknowns[index].domain.kind == "upper":
        return acb(0, 1)
    if low is not None and high is not None:
        return acb((low + high) / 2)
    if low is not None and not low < 1:
        return acb(2 * low)
    if high is not None and not high > 1:
        return acb(high - max(abs(high).mid(), arb(1)))
    return acb(1)


def starts(f: Residual) -> Vector:
    return f.middle(
        [
            centre(f, i) if unknown.start is None else f.values.decide(unknown.start)
            for i, unknown in enumerate(f.system.unknowns)
        ]
    )


def clip(f: Residual, x: Vector) -> Vector:
    """The nearest point in the closure of the domains."""
    result = []
    for v, (low, high), unknown in zip(f.middle(x), f.ends, f.system.unknowns, strict=True):
        if unknown.domain.kind == "upper" and v.imag < 0:
            v = acb(v.real)
        elif low is not None and v.real < low:
            v = acb(low.mid())
        elif high is not None and v.real > high:
            v = acb(high.mid())
        result.append(v)
    return result


@steering()
def descend(f: Residual, x: Vector, steps: int, careful: bool) -> Vector | None:
    """Damped Newton inside the domains. Each step lowers the residual, measured as a Newton step.

    With `careful`, the linear model must also hold along the step, so that no root is jumped over.
    """
    residual, damping = f(x), arb(1)
    for _ in range(steps):
        if not finite(residual):
            return None
        if all(r.contains(0) for r in residual):
            return x
        if (y := inverse(f.jacobian(x))) is None:
            return None
        step = f.middle(times(y, residual))
        # Towards a root at 0 the relative step never shrinks.
        if relative(step, x) < power(-30) or max(map(size, step)) < power(-400):
            return x
        scales = [max(size(v), size(d)) for v, d in zip(x, step, strict=True)]
        length = _norm(step, scales)
        damping = min(arb(1), 4 * damping)
        if careful:
            longest = max((size(d) / max(size(v), arb(1))).mid() for v, d in zip(x, step, strict=True))
            damping = min(damping, (1 / (2 * longest)).mid())
        for _ in range(60 if careful and not f.costly else 12):
            for part in (damping * 0.382, damping) if careful else (damping,):
                trial = clip(f, _stepped(f, x, [part * d for d in step], in_logs=not careful))
                new = f(trial)
                if not finite(new) or (all(f.real) and not all(r.imag.contains(0) for r in new)):
                    break
                left = times(y, new)
                if careful:
                    miss = [r - (1 - part) * d for r, d in zip(left, step, strict=True)]
                    if not _norm(miss, scales) <= part * length / 3:
                        break
                elif not _norm(left, scales) <= (1 - part / 8) * length:
                    break
            else:
                x, residual = trial, new
                break
            damping = (damping / 3).mid()
        else:
            return None
    return x if relative(step, x) < power(-8) or max(map(size, step)) < power(-30) else None


def _stepped(f: Residual, x: Vector, step: Vector, in_logs: bool) -> Vector:
    """x - step. In logs, an unknown on a half-line moves by a factor, and so crosses magnitudes quickly."""
    moved = minus(x, step)
    for i, (low, high) in enumerate(f.ends if in_logs else ()):
        end = high if low is None else low
        if (low is None) != (high is None) and not (x[i] - end).contains(0):
            moved[i] = end + (x[i] - end) * (-step[i] / (x[i] - end)).real.max(-4).min(4).exp()
    return moved


def _norm(x: Vector, scales: list[arb]) -> arb:
    return max(((size(v) / s).mid() for v, s in zip(x, scales, strict=True) if s > 0), default=arb(0))


def iterate(f: Residual, x: Vector, steps: int) -> Iterator[Vector]:
    """Points of the damped iteration lhs <- rhs, ever further apart."""
    owners = [equation.lhs for equation in f.system.equations]
    order = [owners.index(s) for s in f.symbols] if set(owners) == set(f.symbols) else range(f.size)
    damping, before = 0.5, None
    for count in range(1, steps + 1):
        residual = f(x)
        if not finite(residual):
            return
        step = [residual[i] for i in order]
        if before is not None:
            turned = sum((a * b.conjugate()).real for a, b in zip(step, before, strict=True)) < 0
            damping = damping / 2 if turned else min(0.5, 1.2 * damping)
        target = f.middle([v - damping * d for v, d in zip(x, step, strict=True)])
        # Stop halfway to an end: a root on it, outside an open domain, would hold the iteration for good.
        x = f.middle(
            [t if t == c else (v + c) / 2 for v, t, c in zip(x, target, clip(f, target), strict=True)]
        )
        before = step
        if count >= 16 and count & (count - 1) == 0:
            yield x


def reach(problem: Problem) -> tuple[Root, str] | None:
    """The root in the domains that is reached from the starts, and by what."""
    f = problem.residual()
    x = starts(f)

    def newton(x: Vector, steps: int) -> Root | None:
        near = descend(f, x, steps, careful=True)
        root = None if near is None else problem.root_near(near, ctx.prec)
        return None if root is None else problem.admit(root)

    if (root := newton(x, 60 if f.costly else 2000)) is not None:
        return root, "Newton's method"
    for later in iterate(f, x, 64 if f.costly else 4096):
        if (root := newton(later, 20 if f.costly else 200)) is not None:
            return root, "damped iteration"
    return None


def _extent(value: CovarianceValue) -> Vector:
    """Numbers of the size of its largest eigenvalues, which the equations do not show."""
    if value.data is None:
        return Values().enclose(sorted(sp.Tuple(value.law).atoms(sp.Rational)))
    return [acb(float(abs(value.data).max()) * (value.order if value.is_dense else 1))]


def far_height(f: Residual) -> arb:
    """A height above the real axis that dwarfs every scale in the equations."""
    whole = sp.Tuple(*f.expressions)
    spectral = f.system.spectral
    numbers = [f.balls[s] for s in whole.free_symbols - {*f.symbols, spectral}]
    numbers += Values().enclose(sorted(whole.atoms(sp.Rational)))
    numbers += [x for word in sp.ordered(whole.atoms(Word)) for value in word.values for x in _extent(value)]
    scales = [max(size(n), (1 / size(n)).mid()) for n in numbers if n.is_finite() and not n.contains(0)]
    # Each step down costs quadratures, so with those the path starts lower.
    height = 2**8 * max(scales, default=1) ** 2 if f.costly else 2**20 * prod(scales) ** 2
    return (height * max(arb(1), size(f.balls[spectral]))).mid()


def roots_far_up(f: Residual, z: acb) -> tuple[list[Vector], int]:
    """The roots in the domains at a large z with the most unknowns that decay like 1/z, and that number."""
    here, higher = (f.moved(f.system.spectral, w) for w in (z, z * (1 + power(-10))))
    found: list[tuple[int, Vector]] = []

    def attempt(x: Vector) -> None:
        root = polish(here, x, 12 if f.costly else 40)
        if root is None or clip(f, root) != root or any(relative(minus(root, r), r) < 1e-9 for _, r in found):
            return
        if (above := polish(higher, root, 12)) is not None:
            # z m'/m is -1 for an unknown that decays like 1/z.
            slopes = [(b / a - 1) * 2**10 for a, b in zip(root, above, strict=True)]
            found.append((sum(bool(abs(slope + 1) < 0.05) for slope in slopes), root))

    for c in (1,) if f.costly else (1, 2**-10, 2**10, -1):
        attempt([-c / z] * f.size)
    if not any(decaying == f.size for decaying, _ in found):
        for x in islice(iterate(here, [-1 / z] * f.size, 32), 2):
            attempt(x)
        for shape in islice(product((-1 / z, acb(1), z, -z), repeat=f.size), 1, 8 if f.costly else 256):
            attempt(list(shape))
    most = max((decaying for decaying, _ in found), default=0)
    return [root for decaying, root in found if decaying == most], most


def descent(
    at: Callable[[arb], Residual], end: Residual, x: Vector, level: float, goal: float
) -> Iterator[tuple[Residual, float, Vector]]:
    """The equations, log(height) and the root, in steps from `level` to `end` at `goal`, unless lost."""
    rates, stride = [acb(0)] * end.size, 0.05
    determinant = at(arb(level).exp().mid()).jacobian(x).mid().det()
    for _ in range(MAX_PATH_STEPS):
        last = stride >= level - goal
        here = end if last else at(arb(level - stride).exp().mid())
        taken = max(level - goal, 0.0) if last else stride
        # Extrapolating log m is exact for powers of z.
        new = _correct(here, end.middle([v * (r * taken).exp() for v, r in zip(x, rates, strict=True)]))
        turned = None if new is None else here.jacobian(new).mid().det()
        # The two branches that meet at an edge have determinants of opposite signs.
        if new is None or not abs((turned / determinant).arg()) < 0.8:
            stride = taken / 2
            if stride < 1e-9:
                return
            continue
        yield here, goal if last else level - taken, new
        if last:
            return
        rates = [(b / a).log().mid() / taken for a, b in zip(x, new, strict=True)]
        rates = [rate if rate.is_finite() else acb(0) for rate in rates]
        # The singularities lie on the real axis, so a step may cover only a fixed part of the height.
        x, determinant, level, stride = new, turned, level - taken, min(1.5 * taken, 1.5)


def _correct(f: Residual, x: Vector) -> Vector | None:
    """Newton's method, given up unless it contracts from the first step as it does next to a root."""
    limit = arb(0.25)
    for _ in range(8):
        residual, y = f(x), inverse(f.jacobian(x))
        if y is None or not finite(residual):
            return None
        step = times(y, residual)
        if all(d.contains(0) for d in step):
            return x
        length = relative([acb(0) if d.contains(0) else d for d in step], x)
        if not length <= limit:
            return None
        x = f.middle(minus(x, step))
        if limit < 0.25 and length < limit / 64:
            return x
        limit = length / 4
    return None
