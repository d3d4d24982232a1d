"""Adaptive Gauss-Legendre quadrature at many points at once, in floats, pairs or decimals."""

from collections.abc import Callable
from decimal import Decimal
from functools import cache

import numpy as np

from resolvent.derive.runtime.arrays import Value
from resolvent.derive.runtime.pairs import _nearest, _Pair, _pair, _pair_matmul, _pair_sum, _table
from resolvent.derive.runtime.wide import _precision, _widen


def _cast(x: Value, kind: type) -> Value:
    """Floats as an array of this kind: float, _Pair or Decimal."""
    return _widen(x).re if kind is Decimal else _pair(x) if kind is _Pair else np.asarray(x, float)


def _kind(x: Value) -> type:
    return _Pair if isinstance(x, _Pair) else Decimal if x.dtype.hasobject else float


@cache
def _gauss_rule(n: int, kind: type) -> tuple[Value, Value]:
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
    if kind is _Pair:
        return _table([*x]), _table([*rule.flat]).each(lambda word: word.reshape(rule.shape))
    return (x, rule) if kind is Decimal else (x.astype(float), rule.astype(float))


def _panel_sums(sample: Callable[..., Value], digits: int, owner: Value, a: Value, b: Value) -> list[Value]:
    """For each panel: Re ∫f and Im ∫f; then ∫|f|, rounding, truncation, and miss and |f| at each end.

    Of pairs, only the first array needs the low words.
    """
    kind = _kind(a)
    # With 48 nodes, most panels that pass in float64 also pass in pairs.
    nodes, rule = _gauss_rule(48 if kind is _Pair else max(32, 3 * digits // 2), kind)
    half = ((b - a) / 2)[:, None]
    x = (a + b)[:, None] / 2 + half * nodes
    # The ends are sampled from just inside, since f may jump or be singular there.
    inside = np.minimum((abs(a) + abs(b)) * _cast(10.0 ** (2 - digits), kind), (b - a) / 4096)
    x[:, 0], x[:, -1] = a + inside, b - inside
    parts, noise = sample(owner, x)
    sums = [(_pair_matmul(_pair(part), rule) if kind is _Pair else part @ rule) * half for part in parts]
    size, checks = (np.abs([*map(_nearest, arrays)]).sum(axis=0) for arrays in (parts, sums))
    weights, half = _nearest(rule)[:, 0], _nearest(half)[:, 0]
    noise = 0 * half if noise is None else noise[:, 1:-1] @ weights[1:-1] * half
    ends = [checks[:, 3], checks[:, 4], size[:, 0], size[:, -1]]
    return [
        np.column_stack([sums[0][:, 0], sums[1][:, 0] if len(sums) > 1 else 0 * half]),
        np.transpose([size @ weights * half, noise, checks[:, 1:].sum(axis=1), *ends]),
    ]


def _adaptive(
    sample: Callable[..., Value], digits: int, limit: int, edges: Value, points: Value
) -> list[Value]:
    """Split the panels between the edges of these points until they pass: their points, ends and two sums.

    A point gets about `limit` panels at most.
    `sample(owner, x)` gives the parts (Re, Im) of f and its error, at a row of nodes for each panel.
    """
    kind, count = _kind(edges), np.shape(edges)[0]
    wide = kind is Decimal
    tolerance = _nearest(_cast(10.0 ** -(0.8 * digits if wide else digits - 2), kind))
    row, column = np.nonzero(edges[points, 1:] > edges[points, :-1])
    fresh = [points[row], edges[points[row], column], edges[points[row], column + 1]]
    kept: list[list[Value]] = []
    for _ in range(90):
        batches = ([x[i : i + 256] for x in fresh] for i in range(0, len(fresh[0]), 256))
        kept += [[*batch, *_panel_sums(sample, digits, *batch)] for batch in batches]
        owner, a, b, _, sums = panels = [np.concatenate(parts) for parts in zip(*kept, strict=True)]
        size = _totals(owner, sums[:, 0], count)
        split = sums[:, 2] > tolerance * size[owner] + 2 * sums[:, 1] + (0 if wide else 1e-312)
        split &= (np.bincount(owner) < limit)[owner]
        split &= b - a > (abs(a) + abs(b)) * _cast(10.0 ** (1 - digits), kind)
        if not split.any():
            break
        if len(owner) > 2**17:
            halves = [_adaptive(sample, digits, limit, edges, half) for half in np.array_split(points, 2)]
            return [np.concatenate(pair) for pair in zip(*halves, strict=True)]
        kept = [[x[~split] for x in panels]]
        owner, a, b, _, sums = (x[split] for x in panels)
        # Trouble at one end is approached in quarters.
        quarters = 2 - (sums[:, 3] > 8 * sums[:, 4]) + (sums[:, 4] > 8 * sums[:, 3])
        cut = a + (b - a) * quarters / 4
        fresh = [np.concatenate(pair) for pair in ((owner, owner), (a, cut), (cut, b))]
    return panels


def _totals(owner: Value, values: Value, count: int) -> Value:
    """The sum of the rows that each point owns."""
    if isinstance(values, _Pair):
        return _pair_sum(values, lambda x: _totals(owner, x, count), lambda x: x[owner])
    totals = np.zeros((count, *values.shape[1:]), values.dtype)
    np.add.at(totals, owner, values)
    return totals
