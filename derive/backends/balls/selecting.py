"""The root that `select` asks for. float64 finds the contenders, and balls decide between them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import sympy as sp
from flint import acb, arb, ctx

from resolvent.derive.backends.balls.counting import count_roots
from resolvent.derive.backends.balls.ideals import InfinitelyMany
from resolvent.derive.backends.balls.means import steering
from resolvent.derive.backends.balls.newton import Root, Vector, finite, power
from resolvent.derive.backends.balls.paths import starts
from resolvent.derive.backends.balls.problem import Problem
from resolvent.derive.backends.balls.refining import BITS, Floats, Refiner
from resolvent.derive.backends.balls.values import sign_of
from resolvent.derive.backends.balls.walls import against_wall
from resolvent.derive.backends.numpy.estimator import repulsion
from resolvent.derive.backends.systems.faces import descent, iteration, kinks
from resolvent.derive.backends.systems.searching import is_costly
from resolvent.derive.language.errors import PrecisionError, ResolventError
from resolvent.derive.language.printing import text
from resolvent.derive.runtime.iteration import _ARRIVED, _CYCLES, _DIVERGES, _HAS_NO_IMAGE, _LEAVES

# Optima that these precisions cannot tell apart are tied.
TIE_BITS, COSTLY_TIE_BITS = (128, 512, 2048), (64, 128)
MOST_TURNS = 4


class NotSelected(Exception):
    """The rule has no answer. The message says why, and `advice` what to do."""

    def __init__(self, reason: str, advice: str) -> None:
        super().__init__(reason)
        self.advice = advice


def _at(problem: Problem, x: Sequence[float]) -> str:
    return ", ".join(f"{u.name} = {value:.6g}" for u, value in zip(problem.system.unknowns, x, strict=True))


def _goal(problem: Problem) -> str:
    return problem.system.objective or "the potential"


def _height(problem: Problem, root: Root | None, prec: int) -> arb:
    """The potential that is to be least."""
    with ctx.workprec(max(prec, root.prec if root else 0)):
        ball = problem.at(root).decide(descent(problem.system).potential) if root else None
    return ball.real if ball is not None and ball.imag.contains(0) else arb("nan")


def _falls_on(problem: Problem, x: Sequence[float], way: int) -> bool:
    """Whether the potential of one unknown goes on falling beyond x, where float64 has run out."""
    if len(x) > 1 or way * x[0] <= 0 or problem.system.given:
        return False
    with suppress(ResolventError):
        places = (Root([acb(float(x[0]) * factor)], BITS, False) for factor in (1, 1.01, 2, 16))
        return all(a > b for a, b in pairwise(_height(problem, place, 2 * BITS) for place in places))
    return False


def _beyond(floats: Floats, witnesses: Any) -> NotSelected:
    """Where the potential does better than at any point that could be its optimum."""
    system = floats.problem.system
    goal = _goal(floats.problem)
    opening = f"the {system.select}{f' of {goal}' * bool(system.objective)} is not attained"
    with ctx.workprec(BITS):
        limits = floats.problem.residual().ends
    for x in sorted(witnesses.T, key=lambda x: -max(abs(x))):
        for unknown, value, pair in zip(system.unknowns, x, limits, strict=True):
            for (end, inward, closed), limit in zip(unknown.domain.ends, pair, strict=True):
                if limit is None and (-inward * value > 1e9 or _falls_on(floats.problem, x, -inward)):
                    reason = f"it is approached as {unknown.name} goes to {'-' * (inward > 0)}inf"
                    return NotSelected(
                        f"{opening}: {reason}", "To look no further, give the domain a finite, closed end."
                    )
                if limit is not None and not closed and abs(value - float(limit)) < 1e-6 * max(1, abs(value)):
                    reason = f"it is approached as {unknown.name} goes to the open end {text(end)}"
                    return NotSelected(
                        f"{opening}: {reason}", "If that end is admissible, close the domain there."
                    )
    if not witnesses.size:
        reason = f"{goal} has no value anywhere that was tried" + " and meets the conditions" * bool(
            system.given
        )
        return NotSelected(f"no {system.select} was found: {reason}", f"Check {goal} and the domains.")
    is_spread = len(system.unknowns) == 1 and np.ptp(witnesses) > 1e-3 * max(1, np.abs(witnesses).max())
    if is_spread and abs(floats.estimator.height(witnesses[:, :1], floats.p)) < 1e9:
        reason = f"{goal} is equally good at {_at(floats.problem, witnesses.min(axis=1))} and at"
        reason += f" {witnesses.max():.6g}, as far as float64 can tell"
        return NotSelected(f"no single {system.select} was found: {reason}", "Narrow the domain.")
    causes = f"a pole, a corner or the edge of where {goal} has a value"
    causes += " and the conditions hold" * bool(system.given)
    reason = f"it is approached near {_at(floats.problem, witnesses[:, 0])}, at {causes}"
    return NotSelected(f"{opening} at a stationary point or an end: {reason}", "Narrow the domain.")


def _next_to_end(floats: Floats, witnesses: Any) -> Root | None:
    """The optimum on or near a closed end at which the potential is too flat for float64."""
    least, values_at = descent(floats.problem.system), floats.problem.values_at
    if len(least.unknowns) > 1 or least.given or not witnesses.size:
        return None
    problem, (unknown,) = Problem(least, values_at), least.unknowns
    with ctx.workprec(3 * BITS):
        f = problem.residual()
        for (end, inward, closed), limit in zip(unknown.domain.ends, f.ends[0], strict=True):
            if not closed or limit is None or np.abs(witnesses - float(limit)).max() > 1e-2:
                continue
            above: Vector = []
            for bits in range(8, 72, 8):
                x = [acb((limit + inward * power(-bits)).mid())]
                with steering():
                    sign = inward * sign_of(f(x)[0])
                if sign <= 0:
                    root = problem.root_near(above, 2 * BITS) if above and sign else None
                    if root and inward * (root.balls[0] - x[0]).real > 0:
                        return replace(root, refined=partial(problem.refine, root))
                    raise PrecisionError(
                        f"{_goal(floats.problem)} is too flat next to {unknown.name} = {text(end)}"
                    )
                above = x
            return Refiner(floats.problem, least, [float(limit)], np.ones((1, 1)), {0: (end, inward)})(BITS)
    return None


def _fixed(problem: Problem, places: Sequence[sp.Expr], prec: int = BITS) -> Root:
    """The root that is estimated to be exactly at these places."""
    with ctx.workprec(prec):
        values = problem.values_at(prec)
        exact = dict(zip(problem.system.symbols, map(values.settle, places), strict=True))
        balls = values.enclose(places)
    known = {x: value for x, value in exact.items() if value.is_number}
    return Root(balls, prec, False, known, partial(_fixed, problem, places))


def _turning(stationary: Problem, witnesses: Any) -> Iterator[Root]:
    """The witnesses, as decimals, at which the slope turns upward: by a jump, or where float64 loses it.

    A jump counts only between straight pieces. Elsewhere a derivative of the optimum would come out as if the
    potential were smooth, and not as undefined.
    """
    for x in sorted({*map(repr, witnesses[0].tolist())}, key=lambda x: (len(x), x))[:MOST_TURNS]:
        with ctx.workprec(3 * BITS), suppress(ResolventError):
            root, f = _fixed(stationary, [sp.Rational(x)], ctx.prec), stationary.residual()
            reach = power(-100) * (abs(float(x)) or 1)
            sides = [[root.balls[0] + way * reach] for way in (-1, 0, 1)]
            (falling,), (rising,) = f(sides[0]), f(sides[2])
            if (sign_of(falling), sign_of(rising)) != (-1, 1) or not stationary.admit(root):
                continue
            bends = [f.jacobian(y)[0, 0] for y in sides[::2]]
            is_smooth = abs(rising - falling) < 4 * reach * abs(bends[0])
            left, middle, right = (_height(stationary, Root(y, BITS, False), ctx.prec) for y in sides)
            is_whole = abs(left - middle) + abs(right - middle) < power(-40) * (1 + abs(middle))
            if is_whole and (is_smooth or all(bend.is_zero() for bend in bends)):
                yield _fixed(stationary, [sp.Rational(x)])


def _extremes(points: Any) -> Any:
    """Those columns, as rows, that are least or greatest in some unknown."""
    return points.T[sorted({*points.argmin(axis=1), *points.argmax(axis=1)})] if points.size else ()


def optima(problem: Problem) -> list[Root]:
    """The global optimum, or those that are tied for it."""
    floats, least = Floats(problem), descent(problem.system)
    (_, tied), (_, witnesses) = floats.estimator.selected(floats.p)
    found, is_dear = [], is_costly(least)
    stationary = Problem(least, problem.values_at)
    for x in tied.T:
        slopes = floats.slopes(x)
        if not is_dear and 1e9 < np.abs(slopes).max() < np.inf and (root := against_wall(stationary, x)):
            found.append(root)
            continue
        corners = [(place, 0) for place in kinks(least) if floats.is_at(x[0], place)]
        held = dict(enumerate(corners[:1])) | floats.ends(x)
        refiner = Refiner(problem, least, x, slopes, held)
        root = (
            refiner.estimate() if is_dear and tied.shape[1] == 1 else refiner(BITS if is_dear else 2 * BITS)
        )
        if root is None:
            raise PrecisionError(f"the {problem.system.select} near {_at(problem, x)} could not be refined")
        found.append(root)
    # Optima that float64 saw only as witnesses.
    unseen: list[Root] = []
    for x in () if is_dear else _extremes(witnesses):
        if (root := against_wall(stationary, x)) and not any(map(root.overlaps, found + unseen)):
            unseen.append(root)
    if len(least.unknowns) == 1 and is_dear and np.abs(witnesses).max(initial=0) < 1e9:
        unseen += [root for root in _turning(stationary, witnesses) if not any(map(root.overlaps, found))]
    found += unseen
    if not is_dear and len(least.unknowns) < 3:
        # Exact counting also tells apart what float64 cannot.
        with ctx.workprec(2 * BITS), suppress(InfinitelyMany):
            counted = count_roots(Problem(replace(least, select="", potential=None), problem.values_at))
            for root in counted[0] if found and not isinstance(counted, str) else ():
                if not any(root.overlaps(other) for other in found):
                    found.append(replace(root, refined=partial(stationary.refine, root)))
    # Descents that ended a rounding error apart have one root. Its most exact form stays.
    found.sort(key=lambda root: -len(root.exact))
    found = [root for k, root in enumerate(found) if not any(map(root.overlaps, found[:k]))]
    found = [root for root in found if all(problem.meets(root, link) for link in least.given)]
    for prec in COSTLY_TIE_BITS if is_dear else TIE_BITS:
        if len(found) > 1:
            heights = [_height(problem, problem.refine(root, prec), prec) for root in found]
            found = [root for root, h in zip(found, heights, strict=True) if not any(h > g for g in heights)]
    if found and witnesses.size:
        # Rounding may have made the witness look better than it is.
        seen = Root([acb(float(value)) for value in witnesses[:, 0]], BITS, False)
        is_pole = (
            floats.estimator.height(witnesses[:, :1], floats.p) == -np.inf and max(abs(witnesses[:, 0])) < 1e9
        )
        there, best = _height(problem, seen, 2 * BITS), _height(problem, problem.refine(found[0], BITS), BITS)
        if is_pole or (there < best if any(found[0] is root for root in unseen) else not there > best):
            found = []
    if not found and is_dear and (near := _next_to_end(floats, witnesses)):
        return [near]
    if not found:
        raise _beyond(floats, witnesses)
    return sorted(found, key=lambda root: [ball.real.mid() for ball in root.balls])


def _singular_end(floats: Floats, x: Sequence[float]) -> Root | None:
    """x as a root, if it is on closed ends that attract, though the equations have no value on them."""
    problem, ends = floats.problem, floats.ends(x)
    if len(ends) < len(x):
        return None
    system, values = problem.system, problem.values_at
    with ctx.workprec(2 * BITS):
        f, places = problem.residual(), values(ctx.prec).enclose([end for end, _ in ends.values()])
        if finite(f(places)):
            return None
        # A root that float64 took for the end would push the iteration away from it.
        ways = [inward for _, inward in ends.values()]
        with steering():
            pulls = f([place + way * power(-72) for place, way in zip(places, ways, strict=True)])
        if any(way * sign_of(pulls[k]) < 0 for way, k in zip(ways, iteration(system), strict=True)):
            return None
    return _fixed(problem, [end for end, _ in ends.values()])


def limit_of_iteration(problem: Problem) -> Root:
    floats = Floats(problem)
    last, (ending,) = floats.estimator.selected(floats.p)
    x, advice = last[:, 0], "Give another start, or drop select to solve the equations by Newton's method."
    where = _at(problem, x)
    if ending == _ARRIVED:
        root = _singular_end(floats, x) or floats.root(x, is_sure=is_costly(problem.system))
        with ctx.workprec(2 * BITS):
            start = starts(problem.residual())
        is_still = all(float(s.real) == value for s, value in zip(start, x, strict=True))
        if root and is_still and not _stays(problem, root, floats, x):
            raise PrecisionError("the start is within rounding of a fixed point that repels, but not on it")
        if root:
            return root
    reasons = {
        _ARRIVED: f"comes to rest near {where}, where no root could be confirmed in the domain",
        _CYCLES: f"ends in a cycle through {where}",
        _DIVERGES: "diverges",
        _LEAVES: f"leaves the domain, for {where}",
        _HAS_NO_IMAGE: f"comes to {where}, where its equations have no value in float64",
    }
    reason = reasons.get(
        ending, f"does not settle, and may be very slow, in a long cycle or chaotic; it was last at {where}"
    )
    raise NotSelected(f"the iteration {reason}", advice)


def _stays(problem: Problem, root: Root, floats: Floats, x: Sequence[float]) -> bool:
    """Whether the iteration stays at a root that float64 cannot tell from the start."""
    system, prec = problem.system, BITS if is_costly(problem.system) else 8 * BITS
    if not repulsion(system, floats.slopes(x)[None])[0] > 1 or (sharp := problem.refine(root, prec)) is None:
        return True
    with ctx.workprec(prec):
        start = problem.values_at(prec).enclose([unknown.start for unknown in system.unknowns])
    return all(a.overlaps(b) for a, b in zip(start, sharp.balls, strict=True))
