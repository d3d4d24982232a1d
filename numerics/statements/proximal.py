"""Proximal points from the penalty as written: a kink that is optimal, or else the slope's change of sign."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
from flint import arb, ctx

from resolvent.numerics.errors import ConvergenceError, NoValueError, UnsupportedError
from resolvent.numerics.statements.functions import Ball, inexact
from resolvent.numerics.statements.integrands import carried_out, slope, switches
from resolvent.numerics.statements.nodes import CONTINUOUS, INFINITY, NAN, Node, as_node, call, where
from resolvent.numerics.statements.slopes import widened

# Where to look for a point at which the penalty has a value.
TRIALS = (0.5, -0.5, *(side * 2.0**k for k in (1, -4, 3, -12, 6, 12, 30) for side in (1, -1)))
# These are real on the whole line.
_ENTIRE = {"abs", "max", "sign", "heaviside", "exp", "expm1", "cosh", "sinh", "tanh", "softplus", "sigmoid"}
_ENTIRE |= {"erf", "erfc", "atan", "asinh", "sin", "cos"}


def _branches(node: Node, p: str) -> list[Node]:
    """The smooth formulas that it is pieced together from, or some 64 of them."""
    for part in node.walk(lambda part: p not in part.free):
        if p in part.free and part.head == "piecewise":
            choices = part.parts[::2]
        elif p in part.free and part.head == "call" and part.data in ("abs", "max"):
            choices = part.parts if part.data == "max" else (part.parts[0], -part.parts[0])
        else:
            continue
        return [x for choice in choices for x in _branches(node.rewritten({part: choice}.get), p)][:64]
    return [node]


def straight_zeros(switch: Node, p: str) -> Iterator[Node | None]:
    """For each branch of the switch that holds p, its zero if it is straight, and else None."""
    for branch in (x for x in _branches(switch, p) if p in x.free):
        zero = None
        with suppress(UnsupportedError):
            if p not in (rate := slope(branch, p, {p})).free:
                zero = where(rate, "!=", 0, -branch.substituted({p: as_node(0)}) / rate, 0)
        yield zero


def _may_end(f: Node, p: str) -> bool:
    """Whether it may have no real value somewhere."""
    return any(
        part.head in ("inverse", "piecewise")
        or (part.head == "call" and part.data not in _ENTIRE)
        or (part.head == "power" and part.parts[1].data not in range(99))
        for part in f.walk(lambda part: p not in part.free)
        if p in part.free
    )


def prox(p: str, f: Node, t: Node, x: Node) -> Node:
    """The p that minimises f + (p - x)²/(2t)."""
    f = carried_out(f, {p})
    may_end = _may_end(f, p)
    # The x for which p is stationary. It rises at least as fast as p.
    source = Node("name", p) + t * slope(f, p, {p}, almost=True)
    if may_end:
        source = call("re", source)

    def threshold(kink: Node, side: int) -> Node:
        here, across = ({p: Node("beside", s, (kink,))} for s in (side, -side))
        value = source.substituted(here) - here[p] + kink
        if not may_end:
            return value
        beyond = Node("within", None, (side * INFINITY, f.substituted(across), -side * INFINITY))
        return Node("within", None, (value, f.substituted(here), beyond))

    kinks = [zero for switch in switches(f, steep=False) for zero in straight_zeros(switch, p)]
    bases = (n.parts[0] for n in f.walk() if n.head == "power" and n.parts[1].data not in range(99))
    cases = []
    for kink in filter(None, chain(kinks, *(straight_zeros(base, p) for base in bases))):
        low, high = (Node("relation", s, (x, threshold(kink, k))) for s, k in ((">=", -1), ("<=", 1)))
        cases.append((kink, Node("relation", "and", (low, high))))

    def by_cases(otherwise: Node) -> Node:
        whole = Node("piecewise", CONTINUOUS, (*chain(*cases), otherwise, Node("relation", "and")))
        return whole if cases else otherwise

    excess = Node("within", None, (source - x, f, NAN)) if may_end else source - x
    on_a_kink = Node("relation", "or", tuple(test for _, test in cases))
    return by_cases(Node("root", ((p,), None not in kinks), (excess, by_cases(x), on_a_kink)))


def moreau(p: str, f: Node, t: Node, x: Node) -> Node:
    best = prox(p, f, t, x)
    return carried_out(f, {p}).substituted({p: best}) + where(t, ">", 0, (best - x) ** 2 / (2 * t), 0)


def _middle(a: Any, b: Any) -> Any:
    """The float with as many floats on either side, so that 64 halvings reach any number."""
    ranks = (np.where(x < 0, -1, 1) * (np.abs(x).view(np.int64) >> 1) for x in (a, b))
    rank = next(ranks) + next(ranks)
    return np.copysign(np.abs(rank).view(np.float64), rank)


def roots_in_float64(excess: Callable[[Any, Any], Any], start: Any, is_found: Any) -> Any:
    """The zeros of functions with slopes of 1 or more, by Anderson and Björck's false position.

    `excess(p, which)` has the values of those members, and is not finite outside their domains.
    """
    found, which = np.where(is_found, start, np.nan), np.flatnonzero(np.isfinite(start) & ~is_found)
    size = np.abs(a := start[which])
    left = excess(a, which)
    for trial in TRIALS:
        if (lost := ~np.isfinite(left)).any():
            a[lost] = trial
            left[lost] = excess(a[lost], which[lost])
    # The value at b has the other sign, and so has any point outside the domain.
    beyond = -np.sign(left) * np.inf
    b = a - 1.001 * left
    right = excess(b, which)
    right = np.where(np.isfinite(right), right, beyond)
    for step in range(220):
        grain = 1e-15 * np.abs(b) + 1e-300
        is_done = ~((np.abs(right) > 1e-15 * size + grain) & (np.abs(b - a) > grain))
        if is_done.any():
            found[which[is_done]] = b[is_done]
            rest = np.flatnonzero(~is_done)
            which, a, b, left, right, size, beyond = (
                x[rest] for x in (which, a, b, left, right, size, beyond)
            )
        if not len(which):
            break
        c = b - right * (b - a) / (right - left)
        is_stuck = ~((c - a) * (c - b) < 0) | (step > 8 and step % 3 == 0)
        if is_stuck.any():
            c = np.where(is_stuck, _middle(a, b), c)
        new = excess(c, which)
        new = np.where(np.isfinite(new), new, beyond)
        crossed, share = (new > 0) != (right > 0), 1 - new / right
        a, left = np.where(crossed, b, a), np.where(crossed, right, left * np.where(share > 0.01, share, 0.5))
        b, right = c, new
    return found


def _halfway(a: arb, b: arb) -> arb:
    small, large = sorted((a, b), key=abs)
    if not a * b >= 0:
        return arb(0)
    if small == 0:
        return large.sgn() * (abs(large).sqrt() / 2).min(large * large / 2).min(abs(large) / 2)
    return large.sgn() * (a * b).sqrt() if abs(large) > 4 * abs(small) else (a + b) / 2


def root_in_balls(excess: Callable[[Ball], Ball], start: Ball) -> Ball:
    """The same for one function, by the Illinois method. The error is at most the function's value."""
    for a in (inexact(start).mid(), *map(arb, TRIALS)):
        with suppress(NoValueError, ConvergenceError):
            value = inexact(excess(a))
            break
    else:
        raise ConvergenceError("no point was found at which the penalty has a value")
    left = right = value.mid()
    b, c, beyond = a, (a - 1.001 * left).mid(), -left.sgn() * arb("inf")
    for step in range(4 * ctx.prec):
        if value.contains(0) or (step and abs(b - a) < abs(b) * arb((1, 8 - ctx.prec))):
            return widened(b, abs(value).upper().min(abs(b - a) + value.rad() if step else value.rad() * 2))
        try:
            value = inexact(excess(c))
        except NoValueError:
            value = beyond
        a, left = (b, right) if (value.mid() > 0) != (right > 0) else (a, left / 2)
        b, right = c, value.mid()
        c = (b - right * (b - a) / (right - left)).mid()
        if not (c - a) * (c - b) < 0 or step % 4 == 3:
            c = _halfway(a, b).mid()
    raise ConvergenceError("the proximal point did not settle")
