"""Minima that a logarithm, as in an entropy, keeps off an end by less than float64 can show."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from flint import acb, arb, ctx

from resolvent.derive.backends.balls.newton import Root, finite, inverse, size, times
from resolvent.derive.backends.balls.problem import END_BITS, Problem
from resolvent.derive.language.errors import PrecisionError
from resolvent.derive.language.printing import text

NEAR, SPARE_BITS, STEPS = 1e-6, 128, 30


class WallError(PrecisionError):
    """The gap is too small even for balls."""


def against_wall(least: Problem, near: Sequence[float]) -> Root | None:
    """The zero of the gradient next to a point at an end, by Newton's method in the logarithm of the gap."""
    unknowns, x = least.system.unknowns, [acb(float(value)) for value in near]
    # For each unknown at an end: which end it is, and the gap.
    sides, gaps = dict[int, int](), dict[int, arb]()
    with ctx.workprec(SPARE_BITS):
        for i, ends in enumerate(least.residual().ends):
            for side, end in enumerate(ends):
                if end is not None and (gap := abs(x[i].real - end).mid()) < NEAR * (abs(float(end)) or 1):
                    sides[i], gaps[i] = side, gap if gap > 0 else arb(2) ** -60
    for _ in range(STEPS if gaps else 0):
        bits = max(0, *(int(-float(gap.log()) / 0.693) for gap in gaps.values()))
        with ctx.workprec(prec := (bits // SPARE_BITS + 2) * SPARE_BITS):
            f = least.residual()
            for i, side in sides.items():
                x[i] = acb((f.ends[i][side] + (1 - 2 * side) * gaps[i]).mid())
            hessian, gradient = f.jacobian(x), f(x)
            y = inverse(hessian) if finite(gradient) and all(hessian[i, i].real > 0 for i in gaps) else None
            if y is None:
                return None
            step = times(y, gradient)
            moves = {i: ((2 * side - 1) * step[i].real / gaps[i]).mid() for i, side in sides.items()}
            if not all(abs(move) < 1e12 for move in moves.values()):
                return None
            if all(size(d) <= 1e-12 * gaps.get(i, size(x[i]) + 1e-12) for i, d in enumerate(step)):
                root = least.root_near(x, prec)
                root = root and least.admit(root)
                return root and replace(root, refined=partial(least.refine, root))
            x = f.middle([v - d for v, d in zip(x, step, strict=True)])
            for i, move in moves.items():
                if bits > END_BITS and move < -1:
                    end = text(unknowns[i].domain.ends[sides[i]][0])
                    raise WallError(f"the optimum lies within 1e-9000 of {unknowns[i].name} = {end}")
                gaps[i] = (gaps[i] * move.exp()).max(arb(2) ** (-END_BITS - 8)).min(gaps[i] + 0.01).mid()
    return None
