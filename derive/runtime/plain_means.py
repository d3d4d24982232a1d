"""The quadrature of plain modules: the mean of f(x, *p) over the standard form of each law.

`cuts` lists the kinks and steep places of f. A mean is NaN at a point where it does not converge.
"""

from typing import Any

import numpy as np

from resolvent.derive.runtime.arrays import Array
from resolvent.derive.runtime.plain_roots import _bisection


def _tanh_sinh(f: Any, edges: list[Any], p: tuple[Array, ...], tails: bool = False) -> Array:
    """The integral of f(x, *p), cut at the edges. NaN unless it converges, and any `tails` have died out."""
    shape, columns = np.broadcast(*edges, *p).shape, [a.ravel() for a in np.broadcast_arrays(*edges, *p)]
    cuts, total = np.sort(columns[: len(edges)], axis=0)[..., None], np.full(columns[0].size, np.nan)
    for t in (np.linspace(-4, 4, 2**level + 1) for level in range(9, 14)):
        share, left = 1 / (1 + np.exp(np.pi * np.sinh(np.abs(t)))), np.flatnonzero(np.isnan(total))
        for i in np.array_split(left, 1 + left.size * t.size // 2**16) if left.size else ():
            a, b = cuts[:-1, i], cuts[1:, i]
            x = np.where(t < 0, a + (b - a) * share, b - (b - a) * share)
            y = f(x, *(column[i, None] for column in columns[len(edges) :]))
            terms = np.where((a < x) & (x < b), y * (b - a) * np.pi * np.cosh(t) * share * (1 - share), 0)
            # The rules on the even and the odd nodes must agree.
            error = np.abs(terms[..., ::2].sum(-1) - terms[..., 1::2].sum(-1)).sum(0)
            error += t.size * (np.abs(y[0, :, 0]) + np.abs(y[-1, :, -1])) if tails else 0
            total, good = total.astype(terms.dtype), error <= 1e-13 * np.abs(terms).sum((0, 2)) + 1e-280
            total[i] = np.where(good, terms.sum(-1).sum(0) * (t[1] - t[0]), np.nan)
    return total.reshape(shape)


def _over_normal(f: Any, cuts: list[Any], *p: Array) -> Array:
    """The mean of f(z, *p) over a standard normal z. `cuts` are its kinks and steep places, other than 0."""
    edges = [-38.0, 0.0, 38.0, *(np.clip(np.nan_to_num(np.real(z)), -38, 38) for z in cuts)]
    return _tanh_sinh(lambda z, *p: f(z, *p) * np.exp(-z * z / 2) / np.sqrt(2 * np.pi), edges, p, tails=True)


def _edges_within(low: Any, high: Any, cuts: list[Any]) -> list[Any]:
    return [low, high, *(np.clip(np.nan_to_num(np.real(x)), low, high) for x in cuts)]


def _over_uniform(f: Any, cuts: list[Any], *p: Array) -> Array:
    """The mean of f(x, *p) over [0, 1], cut at its kinks and steep places."""
    return _tanh_sinh(f, _edges_within(0.0, 1.0, cuts), p)


def _over_laplace(f: Any, cuts: list[Any], *p: Array) -> Array:
    """The mean of f(x, *p) over the Laplace law of scale 1, cut at its kinks and steep places."""
    edges = _edges_within(-700.0, 700.0, [0, *cuts])
    return _tanh_sinh(lambda x, *p: f(x, *p) * np.exp(-np.abs(x)) / 2, edges, p, tails=True)


def _over_semicircle(f: Any, cuts: list[Any], *p: Array) -> Array:
    """The mean of f(x, *p) over the semicircle law of variance 1, cut at its kinks and steep places."""
    edges = _edges_within(-2.0, 2.0, [0, *cuts])
    return _tanh_sinh(lambda x, *p: f(x, *p) * np.sqrt((2 - x) * (2 + x)) / (2 * np.pi), edges, p)


def _over_student_t(f: Any, cuts: list[Any], df: Array, *p: Array) -> Array:
    """The mean of f(x, *p) over Student's law. With x = √df·sinh(u), u has a density like cosh(u)^-df."""

    def density(u: Array, df: Array) -> Array:
        return np.exp(-df / 2 * np.log1p(np.sinh(u) ** 2))

    def weighted(u: Array, df: Array, *p: Array) -> Array:
        return f(np.sqrt(df) * np.sinh(u), *p) * density(u, df)

    end = np.arcsinh(np.sqrt(np.expm1(1400 / (df + 6))))
    edges = _edges_within(-end, end, [0, *(np.arcsinh(np.real(x) / np.sqrt(df)) for x in cuts)])
    return _tanh_sinh(weighted, edges, (df, *p), tails=True) / _tanh_sinh(density, edges, (df,), tails=True)


def _over_marchenko_pastur(f: Any, cuts: list[Any], c: Array, *p: Array) -> Array:
    """The mean of f(s, *p) over the Marchenko-Pastur law of ratio c, without its atom at 0."""

    def weighted(t: Array, low: Array, length: Array, *p: Array) -> Array:
        s = low + length * t
        return f(s, *p) * 8 / np.pi * np.sqrt(t * (1 - t)) / s

    low, length = ((1 - c) / (1 + np.sqrt(c))) ** 2, 4 * np.sqrt(c)
    return _tanh_sinh(
        weighted, _edges_within(0.0, 1.0, [(s - low) / length for s in cuts]), (low, length, *p)
    )


def _over_whole_numbers(f: Any, ends: list[Any], *p: Array) -> Array:
    """The sum of f(k, *p) for k between the ends, a block of terms at a time."""
    low, high, *columns = (x[..., None] for x in np.broadcast_arrays(*ends, *p))
    total, width = np.zeros(low.shape[:-1]), 1 + 2**16 // max(low.size, 1)
    for first in range(0, count := int(np.nan_to_num(high - low + 1).max(initial=0)), width):
        k = low + np.arange(first, min(first + width, count), dtype=float)
        total = total + np.where(k > high, 0, f(k, *columns)).sum(axis=-1)
    return np.where((low % 1 + high % 1)[..., 0] == 0, total, np.nan)


def _proximal_point(gap: Any, low: Any, high: Any, *p: Array) -> Array:
    """The zero of the increasing function gap(x, *p) between low and high, or else the nearer end."""
    low, high = np.float64(1) * low, np.float64(1) * high
    return np.where(
        gap(low, *p) >= 0, low, np.where(gap(high, *p) <= 0, high, _bisection(gap, low, high, *p))
    )
