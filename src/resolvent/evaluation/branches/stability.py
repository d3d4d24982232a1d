"""Whether a root is stable: by the eigenvalues there, and where they are marginal, by nearby values."""

from collections.abc import Iterator, Sequence
from itertools import combinations, product

import numpy as np
import sympy as sp
from flint import acb, acb_mat, ctx

from resolvent.derive.backends.balls.newton import Residual, Root, Vector, finite, times
from resolvent.derive.backends.balls.problem import Problem
from resolvent.derive.backends.balls.values import sign_of
from resolvent.evaluation.branches.subject import Rows, Subject
from resolvent.reading.axes import Array

BITS, NEARBY_BITS = 96, 160
# A margin below this may be 0. Slopes that are 0/0 on an end are taken this far inside.
MARGINAL, INSIDE = 1e-6, 2.0**-36
# How far from the root its surroundings are looked at: further only while rounding hides the answer.
DISTANCES = (2.0**-40, 2.0**-16, 2.0**-6)


def margin(matrix: Array, is_hessian: bool, inward: Array) -> float:
    """Positive at a stable root. The matrix is the Hessian, or 1 minus the Jacobian of the iteration.

    `inward` is the direction into the domain of each unknown that lies on an end, and 0 for the others.
    """
    if not is_hessian:
        return float(1 - np.abs(1 - np.linalg.eigvals(matrix)).max())
    # The least of v'Hv over unit vectors into the domain is at an eigenvector of some face of that cone.
    least, ends = np.inf, np.flatnonzero(inward).tolist()
    for held in (held for k in range(len(ends) + 1) for held in combinations(ends, k)):
        kept = np.delete(np.arange(len(matrix)), np.array(held, int))
        values, vectors = np.linalg.eigh(matrix[np.ix_(kept, kept)])
        lean = inward[kept, None] * vectors
        least = values[(lean >= 0).all(axis=0) | (lean <= 0).all(axis=0)].min(initial=least)
    return float(least)


def _floats(f: Residual, x: Vector, rows: Rows) -> Array:
    balls = f.enclose_at(x, [entry for row in rows for entry in row])
    is_sharp = finite(balls) and all(b.rad() < 1e-10 * (1 + abs(b.mid())) for b in balls)
    return np.real_if_close(np.reshape([complex(b) if is_sharp else np.nan for b in balls], (len(rows), -1)))


def _inward(f: Residual, x: Vector) -> Array:
    def on(ball: acb, end: sp.Expr) -> bool:
        return not end.is_infinite and bool(ball.overlaps(f.enclose_at(x, [end])[0]))

    return np.array(
        [
            sum(way for end, way, _ in unknown.domain.ends if on(ball, end))
            for unknown, ball in zip(f.system.unknowns, x, strict=True)
        ]
    )


def _directions(count: int) -> Iterator[Array]:
    if count <= 3:
        yield from (np.array(d, float) for d in product((0, 1, -1), repeat=count) if any(d))
    if count > 1:
        yield from np.random.default_rng(0).normal(size=(32, count))


def _restoring(subject: Subject, f: Residual, x: Vector, border: Array, offset: Array, d: Array) -> int:
    """The sign of the force that pulls back along d, once the other directions have relaxed. 0 if unknown."""
    n, solver = len(x), acb_mat(border[:, : len(x)].tolist())
    y = [v + float(step) for v, step in zip(x, offset, strict=True)]
    for _ in range(1 if len(d) == n else 8):
        solution = times(solver, f.enclose_at(y, subject.residuals))
        y = f.middle([v - step for v, step in zip(y, solution[:n], strict=True)])
    return sign_of(sum((force * float(c) for force, c in zip(solution[n:], d, strict=True)), acb(0)))


def _by_nearby_values(
    subject: Subject, f: Residual, x: Vector, matrices: tuple[Array, Array], inward: Array, room: float
) -> bool | None:
    """The answer where only eigenvalues near 0 are in doubt."""
    slopes, update = matrices
    matrix = np.linalg.solve(update, slopes)
    left, sizes, right = np.linalg.svd(matrix)
    values = np.linalg.eigvals(matrix)
    count = int((sizes < 10 * MARGINAL).sum())
    rest = values[np.argsort(np.abs(values))][count:]
    clear = np.abs(rest) if subject.cost is not None else 1 - np.abs(1 - rest)
    if not count or np.iscomplexobj(matrix) or not all(f.real) or (clear <= MARGINAL).any():
        return None
    null, dual = right[-count:].T, left[:, -count:].T
    null = np.where(np.abs(null) < 1e-12, 0, null)
    border = np.linalg.inv(np.block([[slopes, update @ null], [dual, np.zeros((count, count))]]))
    blur = 256 * max(float(v.rad()) for v in x)
    distances = [min(distance, room / 16) for distance in DISTANCES if distance > blur]
    signs = set()
    for d in _directions(count):
        if (inward * (null @ d) >= 0).all():
            pulls = (_restoring(subject, f, f.middle(x), border, h * null @ d, d) for h in distances)
            signs.add(next(filter(None, pulls), 0))
    if signs == {1}:
        return True
    # In several dimensions an iteration can move away before it returns.
    return False if -1 in signs and (count == 1 or subject.cost is not None) else None


def is_stable(subject: Subject, problem: Problem, root: Root, others: Sequence[Root]) -> bool | None:
    """None if the equations give the word no meaning, or if it could not be decided."""
    if not subject.has_stability:
        return None
    with ctx.workprec(BITS):
        f, x = problem.residual(), root.balls
        inward = _inward(f, x)
        for shift in (0, INSIDE):
            y = [v + shift * int(way) for v, way in zip(f.middle(x), inward, strict=True)]
            slopes = _floats(f, y, subject.slopes)
            update = np.eye(len(x)) if subject.update is None else _floats(f, y, subject.update)
            if is_known := np.isfinite([slopes, update]).all() and np.linalg.det(update) != 0:
                break
    if not is_known:
        return None
    found = margin(np.linalg.solve(update, slopes), subject.cost is not None, inward)
    if abs(found) > MARGINAL:
        return found > 0
    with ctx.workprec(max(NEARBY_BITS, root.prec)):
        x = (problem.refine(root, ctx.prec) or root).balls
        gaps = (max(float(abs(a - b)) for a, b in zip(x, other.balls, strict=True)) for other in others)
        return _by_nearby_values(
            subject, problem.residual(), x, (slopes, update), inward, min(gaps, default=1)
        )
