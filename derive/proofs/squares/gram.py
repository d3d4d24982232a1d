"""Rational weights that write a vector of samples as a sum of squares, in floating point.

A table T has the shape (samples, k, k). A direction c gives it the square Σ cᵢ·cⱼ·T[:, i, j].
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from resolvent.derive.language import work

Array = Any
MAX_COLUMNS, MAX_UNKNOWNS, ITERATIONS = 4000, 1500, 40
_EXACT = 1e-9


class Square(NamedTuple):
    table: int
    direction: list[Fraction]
    weight: Fraction


def _simple(x: float, tolerance: float) -> Fraction:
    """A fraction within the tolerance, whose denominator is about the least."""
    near = (Fraction(x).limit_denominator(most) for most in (1, 2, 4, 8, 16, 64, 10**3, 10**4, 10**6))
    return next((y for y in near if abs(y - x) <= tolerance), Fraction(x))


def independent(gram: Array) -> list[int]:
    """The vectors of a Gram matrix that are no combination of earlier ones."""
    rest, kept = gram.copy(), []
    for k in range(len(gram)):
        if rest[k, k] > 1e-10 * gram[k, k] > 1e-28:
            kept.append(k)
            rest -= np.outer(rest[k], rest[k]) / rest[k, k]
    return kept


def _with_pairs(rows: Array) -> Array:
    pairs = [a + sign * b for a, b in combinations(rows, 2) for sign in (-1, 1)]
    return np.array([*rows, *pairs]).reshape(-1, rows.shape[1])


def _among(target: Array, tables: Sequence[Array], directions: Sequence[Array]) -> list[Square] | None:
    """Nonnegative least squares, whose solution uses few of the directions."""
    from scipy.optimize import nnls  # noqa: PLC0415  It is slow to import, and few claims need it.

    if not 0 < sum(map(len, directions)) <= MAX_COLUMNS:
        return None
    columns = np.hstack([((t @ c.T) * c.T).sum(axis=1) for t, c in zip(tables, directions, strict=True)])
    lengths = np.linalg.norm(columns, axis=0)
    lengths[lengths < _EXACT] = np.inf
    work.spend(1e-3 + 1e-7 * columns.size)
    try:
        weights, miss = nnls(columns / lengths, target, maxiter=3 * len(target))
    except RuntimeError:
        return None
    if miss > _EXACT * np.linalg.norm(target):
        return None
    used = np.flatnonzero(weights > 1e-7 * np.linalg.norm(target))
    weights = np.linalg.lstsq(columns[:, used], target)[0]
    owners = [(k, c) for k, rows in enumerate(directions) for c in rows]
    return [
        Square(owners[i][0], [_simple(x, 1e-12) for x in owners[i][1]], _simple(weight, 1e-8 * abs(weight)))
        for i, weight in zip(used, weights, strict=True)
    ]


def _longest_step(points: Sequence[Array], moves: Sequence[Array]) -> float:
    """Most of the way to the edge of the semidefinite cone, and at most 1."""
    roots = (np.linalg.inv(np.linalg.cholesky(x)) for x in points)
    least = min(np.linalg.eigvalsh(r @ move @ r.T)[0] for r, move in zip(roots, moves, strict=True))
    return 1.0 if least > -0.9 else float(-0.9 / least)


def _central(target: Array, tables: Sequence[Array]) -> list[Array] | None:
    """Semidefinite Q with Σ ⟨T, Q⟩ = target, of the greatest rank, by a primal-dual interior point method."""
    xs, zs = ([np.eye(t.shape[1]) for t in tables] for _ in range(2))
    miss: Array = np.inf
    for _ in range(ITERATIONS):
        work.spend(2e-4 * len(tables) + 2e-10 * len(target) * sum(t.size for t in tables))
        try:
            inverses = [np.linalg.inv(z) for z in zs]
            mean = sum(np.vdot(x, z) for x, z in zip(xs, zs, strict=True)) / sum(map(len, xs))
            parts = list(zip(tables, xs, inverses, strict=True))
            normal = sum((x @ t @ w).reshape(len(t), -1) @ t.reshape(len(t), -1).T for t, x, w in parts)
            # The objective is 0, so Newton's step aims at Z = -Σ y·T and X·Z = 0.2·mean·I.
            y = np.linalg.solve(
                normal, target - sum(np.tensordot(t, 0.2 * mean * w + x) for t, x, w in parts)
            )
            aims = [np.tensordot(y, t, 1) for t in tables]
            dxs = [0.2 * mean * w + x @ aim @ w for (_, x, w), aim in zip(parts, aims, strict=True)]
            dxs, dzs = [(dx + dx.T) / 2 for dx in dxs], [-aim - z for aim, z in zip(aims, zs, strict=True)]
            step = min(_longest_step(xs, dxs), _longest_step(zs, dzs))
        except np.linalg.LinAlgError:
            break
        xs = [x + step * dx for x, dx in zip(xs, dxs, strict=True)]
        zs = [z + step * dz for z, dz in zip(zs, dzs, strict=True)]
        miss = np.linalg.norm(target - sum(np.tensordot(t, x) for t, x in zip(tables, xs, strict=True)))
        if miss < 1e-11 or step < 1e-3:
            break
    return xs if miss < 1e-5 else None


def _rounded(rows: Array, tolerance: float) -> Array:
    return np.array([float(_simple(x, tolerance)) for x in rows.flat]).reshape(rows.shape)


def _faces(gram: Array, least: float, tolerance: float) -> tuple[Array, Array]:
    """Rational rows that span the range of the matrix: in echelon form, and near its Cholesky factor."""
    rest, pivots, rows = gram.copy(), [], []
    while (diagonal := rest.diagonal()).max() > least:
        pivots.append(k := int(np.argmax(diagonal > 0.3 * diagonal.max())))
        rows.append(rest[k] / rest[k, k])
        rest = rest - np.outer(rest[k], rows[-1])
    factor = np.reshape(rows, (-1, len(gram)))
    echelon = _rounded(np.linalg.solve(factor[:, pivots], factor), tolerance)
    return echelon, _rounded(factor[:, pivots], 0.03) @ echelon


def _semidefinite(target: Array, tables: Sequence[Array], kept: Sequence[list[int]]) -> Iterator[list[Array]]:
    """Directions that the solution of the semidefinite program suggests."""
    small = [t[:, own][:, :, own] for t, own in zip(tables, kept, strict=True)]
    units = [np.linalg.norm(np.einsum("sii->si", t), axis=0) ** -0.5 for t in small]
    small = [t * np.outer(unit, unit) for t, unit in zip(small, units, strict=True)]
    columns = np.hstack([t[:, *np.triu_indices(t.shape[1])] for t in small])
    if columns.shape[1] > MAX_UNKNOWNS:
        return
    work.spend(1e-9 * columns.size * min(columns.shape))
    basis, values, _ = np.linalg.svd(columns, full_matrices=False)
    basis, values = basis[:, values > _EXACT * values[0]], values[values > _EXACT * values[0]]
    if np.linalg.norm(target - basis @ (basis.T @ target)) > 10 * _EXACT * np.linalg.norm(target):
        return
    whitening = (basis / values).T
    goal = whitening @ target
    grams = _central(goal / np.linalg.norm(goal), [np.tensordot(whitening, t, 1) for t in small])
    if grams is None:
        return
    grams = [gram * np.outer(unit, unit) for gram, unit in zip(grams, units, strict=True)]
    for least, tolerance in ((1e-4, 3e-3), (1e-3, 3e-2), (1e-6, 1e-4)):
        faces = [_faces(gram, least * max(g.max() for g in grams), tolerance) for gram in grams]
        for k in range(2):
            spread = (np.eye(t.shape[1])[own] for t, own in zip(tables, kept, strict=True))
            yield [_with_pairs(face[k] @ rows) for face, rows in zip(faces, spread, strict=True)]


def as_squares(target: Array, tables: Sequence[Array], kept: Sequence[list[int]]) -> list[Square] | None:
    """The simplest directions first. `kept` lists the independent rows of each table."""
    scale = 1 / (1e-300 + np.abs(target) + sum(np.abs(t).max(axis=(1, 2)) for t in tables))
    target, tables = target * scale, [t * scale[:, None, None] for t in tables]
    singles = [np.eye(t.shape[1]) for t in tables]
    found = _among(target, tables, singles) or _among(target, tables, list(map(_with_pairs, singles)))
    attempts = (_among(target, tables, rows) for rows in _semidefinite(target, tables, kept))
    return found or next(filter(None, attempts), None)
