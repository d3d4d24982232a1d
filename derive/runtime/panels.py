"""Adaptive Gauss-Legendre quadrature at many points at once, in floats or in decimals."""

from collections.abc import Callable
from decimal import Decimal
from functools import cache

import numpy as np

from resolvent.derive.runtime.arrays import Array
from resolvent.derive.runtime.wide import _precision, _widen


def _cast(x: Array, dtype: Array) -> Array:
    """Floats as an array of `dtype`, where `object` stands for decimals."""
    return _widen(x).re if dtype.hasobject else np.asarray(x, dtype)


@cache
def _gauss_rule(n: int, dtype: Array) -> tuple[Array, Array]:
    """Nodes on [-1, 1], with both ends added, and five columns of weights: the rule, then its checks.

    The checks are the two highest Legendre coefficients, and the miss of the interpolant at each end,
    which shows a kink or a peak beyond the outermost node.
    """
    with _precision(n + 10):
        x = _widen(np.polynomial.legendre.leggauss(n)[0]).re
        for _ in range(n.bit_length() - 2):
            p = [x * 0 + 1, x]
            for k in range(1, n):
                p.append(((2 * k + 1) * x * p[k] - k * p[k - 1]) / (k + 1))
            slope = n * (p[n - 1] - x * p[n]) / (1 - x * x)
            x = x - p[n] / slope
        w = 2 / ((1 - x * x) * slope**2)
        rule = np.full((n + 2, 5), Decimal(0))
        rule[1:-1] = np.transpose([w, w * p[n - 1], w * p[n - 2], *(1 / (slope * (x + s)) for s in (1, -1))])
        rule[0, 3] = rule[-1, 4] = Decimal(1)
        rule[:, 3:] *= 4 / Decimal(n * n)
        x = np.array([Decimal(-1), *x, Decimal(1)])
    return (x, rule) if dtype.hasobject else (x.astype(str).astype(dtype), rule.astype(str).astype(dtype))


def _panel_sums(sample: Callable[..., Array], digits: int, owner: Array, a: Array, b: Array) -> Array:
    """For each panel: Re ∫f, Im ∫f, ∫|f|, rounding and truncation errors, and miss and |f| at each end."""
    nodes, rule = _gauss_rule(max(32, 3 * digits // 2), a.dtype)
    half = ((b - a) / 2)[:, None]
    x = (a + b)[:, None] / 2 + half * nodes
    # The ends are sampled from just inside, since f may jump or be singular there.
    inside = np.minimum((abs(a) + abs(b)) * _cast(10.0 ** (2 - digits), a.dtype), (b - a) / 4096)
    x[:, 0], x[:, -1] = a + inside, b - inside
    parts, noise = sample(owner, x)
    sums = [part @ rule * half for part in parts]
    size, checks = np.abs(parts).sum(axis=0), np.abs(sums).sum(axis=0)
    noise = 0 * a if noise is None else noise[:, 1:-1] @ rule[1:-1, 0] * half[:, 0]
    integral = [sums[0][:, 0], sums[1][:, 0] if len(sums) > 1 else 0 * a, size @ rule[:, 0] * half[:, 0]]
    ends = [checks[:, 3], checks[:, 4], size[:, 0], size[:, -1]]
    return np.transpose([*integral, noise, checks[:, 1:].sum(axis=1), *ends])


def _adaptive(
    sample: Callable[..., Array], digits: int, limit: int, edges: Array, points: Array
) -> list[Array]:
    """Split the panels between the edges of these points until they pass: their points, ends and sums.

    A point gets about `limit` panels at most.
    `sample(owner, x)` gives the parts (Re, Im) of f and its error, at a row of nodes for each panel.
    """
    wide = edges.dtype.hasobject
    tolerance = _cast(10.0 ** -(0.8 * digits if wide else digits - 2), edges.dtype)
    row, column = np.nonzero(edges[points, 1:] > edges[points, :-1])
    fresh = [points[row], edges[points[row], column], edges[points[row], column + 1]]
    kept = [*(x[:0] for x in fresh), np.empty((0, 9), edges.dtype)]
    for _ in range(90):
        slices = [slice(i, i + 256) for i in range(0, len(fresh[0]), 256)]
        fresh.append(np.concatenate([_panel_sums(sample, digits, *(x[s] for x in fresh)) for s in slices]))
        owner, a, b, sums = panels = [np.concatenate(pair) for pair in zip(kept, fresh, strict=True)]
        size = _totals(owner, sums[:, 2], len(edges))
        split = sums[:, 4] > tolerance * size[owner] + 2 * sums[:, 3] + (0 if wide else 1e-312)
        split &= (np.bincount(owner) < limit)[owner]
        split &= b - a > (abs(a) + abs(b)) * _cast(10.0 ** (1 - digits), edges.dtype)
        if not split.any():
            break
        if len(owner) > 2**17:
            halves = [_adaptive(sample, digits, limit, edges, half) for half in np.array_split(points, 2)]
            return [np.concatenate(pair) for pair in zip(*halves, strict=True)]
        kept = [x[~split] for x in panels]
        owner, a, b, sums = (x[split] for x in panels)
        # Trouble at one end is approached in quarters.
        quarters = 2 - (sums[:, 5] > 8 * sums[:, 6]) + (sums[:, 6] > 8 * sums[:, 5])
        cut = a + (b - a) * quarters / 4
        fresh = [np.concatenate(pair) for pair in ((owner, owner), (a, cut), (cut, b))]
    return panels


def _totals(owner: Array, values: Array, count: int) -> Array:
    """The sum of the rows that each point owns."""
    totals = np.zeros((count, *values.shape[1:]), values.dtype)
    np.add.at(totals, owner, values)
    return totals
