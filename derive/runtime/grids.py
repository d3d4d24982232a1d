"""Several means over up to three standard normals, from one grid of nodes.

Along each axis the rule is the trapezoid rule, or between kinks that of Gauss. Its step follows from the
slopes of the functions' arguments. The same samples check it: their highest frequencies, their tails and the
bends of the other arguments must all be small. What never passes is left to the adaptive quadrature.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import cache, partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from resolvent.derive.runtime.arrays import Value
from resolvent.derive.runtime.effort import _IS_ON_GRIDS, _IS_ROUGH, _IS_SEARCHING, _roughly
from resolvent.derive.runtime.kinds import _bare, _each, _like, _per_point, _rows
from resolvent.derive.runtime.pairs import _PAIR_PI, _nearest, _Pair, _pair, _pair_sum
from resolvent.derive.runtime.panels import _gauss_rule
from resolvent.derive.runtime.tracked import _roundoff, _size, _track, _Tracked
from resolvent.derive.runtime.wide import _Wide

# How far a grid may reach, the last being too far; and the most nodes of a point in 1, 2 and 3 variables.
_REACHES = (6, 9, 11, 14, 20, 30, 99)
_MOST_NODES, _MOST_NODES_IN_A_HURRY = (6e3, 2e6, 2e8), (6e3, 6e4, 1.2e6)
# In one variable a block fits in the cache. In more, most steps have only the nodes of the first.
_NODES_AT_ONCE = (2**15, 3 * 2**16)
# The rows of a grid's doubts, after which comes one for the step of each axis. Each passes below ∫|f|.
_TAIL, _CANCELLATION, _STEP = range(3)
# An inner mean is moved by this share of each doubt, to see what that does to the outer one.
_NUDGE = 1e-8


class _Means(NamedTuple):
    """`integrands(grid, *arguments)` lists the integrands; then the arguments of their functions that are not
    linear, first those that matter on a scale of 1 and then those that must stay away from 0.

    `lines(*arguments)` has [constant, *slopes] for each linear argument, scaled as for tanh.
    """

    integrands: Callable[..., tuple[list[Value], list[Value], list[Value]]]
    lines: Callable[..., list[list[Value]]]
    # For each axis, whether the lines tell of every pole, so that the checks need only confirm the step.
    known: list[bool]
    # So many means come first. The others serve only a Jacobian, and need fewer digits.
    sharp: int
    is_even: bool = False
    # Those whose adaptive quadrature avoids the cancellation of a nearly odd integrand.
    odd: Sequence[int] = ()
    has_kinks: bool = False
    # The most functions in a product, which is rougher than its factors.
    degree: int = 3
    # As `integrands`, for the first means only.
    sharp_integrands: Callable[..., tuple[list[Value], list[Value], list[Value]]] | None = None


class _Axis(NamedTuple):
    """Nodes; their weights, with further columns for checks; and where three in a row are neighbours."""

    nodes: Value
    weights: Value
    # For the absolute values: the weights of the whole, and those of the tails.
    masses: Value
    middles: Value
    # Between kinks, what multiplies the values before each panel meets the weights.
    factors: Value = None


def _density(z: Value) -> Value:
    return np.exp(-0.5 * (z * z)) / np.sqrt(2 * np.pi)


def _sentinels(reach: int) -> Value:
    """Nodes that count only as tails. Mass that an exponential moves beyond the reach is near one of them."""
    return np.concatenate([far := np.arange(38.0, reach, -4), -far])


@cache
def _trapezoid(level: int, reach: int, is_even: bool, has_sentinels: bool) -> _Axis:
    """The step is about 2^(-level/4), with so few bits that the nodes and their squares are exact."""
    step = (32, 27, 23, 19)[level % 4] / 32 * 2.0 ** -(level // 4)
    half = (np.arange(np.ceil(reach / step)) + 0.5) * step
    near = half if is_even else np.concatenate([-half[::-1], half])
    far = _sentinels(reach)[: None if has_sentinels else 0]
    z = np.concatenate([near, far[far > 0] if is_even else far])
    inside = np.arange(len(z)) < len(near)
    weights = inside * _density(z) * step * (1 + is_even)
    phases = np.outer(np.rint(2 * z / step), [29, 31]) % 128 * (np.pi / 64)
    waves = np.hstack([np.cos(phases), np.sin(phases) * (not is_even)])
    tails = (np.abs(z) >= half[-1]) * _density(z) * np.where(inside, 0.3, 4)
    columns = np.column_stack([weights, weights[:, None] * waves / 2])
    return _Axis(z, columns, np.column_stack([weights, tails]), inside[2:])


def _between_kinks(cuts: list[Value], level: int, reach: int, has_sentinels: bool) -> _Axis:
    """Equal panels between the cuts. If they are tracked, the nodes and the weights move with them."""
    t, rule = (part[1:-1] for part in _gauss_rule(32, float))
    count = int(np.ceil(2 ** (level / 4) * reach / 19))
    share = (np.arange(count)[:, None] + (t + 1) / 2).ravel() / count
    ends = _track(-reach, reach, *cuts)
    places, errors = (
        np.concatenate(np.broadcast_arrays(np.zeros(1), *parts)[1:], axis=-1, dtype=float)
        for parts in ([x.value for x in ends], [x.error for x in ends])
    )
    order = np.argsort(places)
    errors = np.take_along_axis(np.where(np.abs(places) < reach, errors, 0), order, -1)[..., None]
    places = np.take_along_axis(np.clip(places, -reach, reach), order, -1)[..., None]
    edges: Value = _Tracked(places, errors) if any(isinstance(x, _Tracked) for x in cuts) else places
    a, b = (_each(lambda x, k=k: x[..., k, :], edges) for k in (slice(-1), slice(1, None)))  # type: ignore[misc]
    z = a + (b - a) * share
    z, factors = (
        _each(lambda x: x.reshape(*x.shape[:-2], -1), x) for x in (z, (b - a) * _density(z) / (2 * count))
    )
    far = np.append(_sentinels(reach), [-reach, reach]) if has_sentinels else np.zeros(0)
    if has_sentinels:
        z = np.concatenate([z, np.broadcast_to(far, (*z.shape[:-1], len(far)))], axis=-1)
    index = np.arange(2, np.shape(z)[-1])
    middles = (index % len(share) > 1) & (index < np.shape(factors)[-1])
    return _Axis(z, rule[:, :3], _density(far) * np.where(np.abs(far) > reach, 4, 0.3), middles, factors)


class _Grid:
    """The rule for a block of points, whose arrays have an axis for the points and one for each variable.

    With `tolerances` for the steps it checks itself. An inner mean then has a further axis in front: its
    value, and that value nudged by each of its doubts. The nodes are of the kind of number that `one` is.
    """

    def __init__(
        self, means: _Means, levels: list[int], reach: int, tolerances: Sequence[float] = (), one: Value = 1.0
    ) -> None:
        self.means, self.levels, self.reach, self.tolerances, self.one = means, levels, reach, tolerances, one
        self.axes: dict[int, _Axis] = {}
        self.part, self.inner_means = slice(None), 0
        self.nudged = [_TAIL, _CANCELLATION, *range(_STEP + 1, _STEP + len(levels))]

    def axis(self, k: int, cuts: list[Value]) -> _Axis:
        has_sentinels = bool(self.tolerances) and not self.means.known[k]
        if cuts:
            shape = slice(None, k + 2)
            cuts = [_each(lambda x: x.reshape(x.shape[shape]), cut) for cut in cuts]
            return _between_kinks(cuts, self.levels[k], self.reach, has_sentinels)
        return _trapezoid(self.levels[k], self.reach, self.means.is_even and not k, has_sentinels)

    def samples(self, k: int, y: Value) -> Value:
        """The values along axis k, which becomes the last."""
        count = len(range(np.shape(self.axes[k].nodes)[-1])[slice(None) if k else self.part])
        y = y.reshape(y.shape[: max(y.ndim + k + 1 - len(self.levels), 0)])
        return y if y.shape[-1:] == (count,) else np.broadcast_to(y, (*y.shape[:-1], count))

    def sums(self, k: int, y: Value, checked: bool = True, power: int = 0) -> tuple[Value, Value]:
        """∫y·z^power; and its absolute integral, tails and highest frequencies, if it is checked."""
        nodes, weights, masses, _, factors = self.axes[k]
        checked &= bool(self.tolerances)
        if power and (factors is not None or not isinstance(self.one, float)):
            y = y * (nodes if isinstance(nodes, _Tracked) else _like([self.one], nodes)) ** power
        elif power:
            weights, masses = weights * nodes[:, None] ** power, masses * np.abs(nodes[:, None]) ** power
        if factors is None and not checked:
            is_paired = isinstance(_bare(self.one), _Pair)
            return _weighted(y, _paired_weights(nodes) if is_paired else weights[:, 0].copy()), None
        if factors is None:
            signed, sizes = _weighted(y, weights), _weighted(np.abs(y), masses)
            return signed[..., 0], (sizes[..., 0], sizes[..., 1], np.abs(signed[..., 1:]) @ np.ones(4))
        count = np.shape(factors)[-1]
        terms, whole = _each(lambda x: x[..., :count], y) * factors, np.tile(weights[:, 0], count // 32)
        if not checked:
            return _weighted(terms, whole), None
        highest = np.abs(terms.reshape(*terms.shape[:-1], -1, 32) @ weights[:, 1:]).sum(axis=(-2, -1))
        return terms @ whole, (np.abs(terms) @ whole, np.abs(y[..., count:]) @ masses, highest)

    def doubts(self, k: int, checks: Value) -> Value:
        size, tails, highest = checks
        doubts = np.zeros((_STEP + len(self.levels), *size.shape))
        doubts[_TAIL], doubts[_STEP + k] = tails * 1e15, highest / self.tolerances[k]
        doubts[_CANCELLATION] = size * (1e-4 if k else 0)
        return doubts

    def bends(self, steep: list[Value], poles: list[Value], count: int) -> Value:
        """For each axis and point, whether an argument bends so sharply that a peak could hide there."""
        found, depth = np.zeros((len(self.levels), count), bool), len(self.levels)
        for u in [*(np.sign(u) * np.log1p(np.abs(u)) for u in steep), *(np.log(np.abs(u)) for u in poles)]:
            u = u[0] if u.ndim > depth + 1 else u.reshape((1,) * (depth + 1 - u.ndim) + u.shape)
            axes = [k for k in range(depth) if u.shape[k + 1] > 1]
            for k in axes:
                is_sharp = np.abs(np.diff(u, 2, axis=k + 1)) > 0.5
                middles = self.axes[k].middles[0 if k else self.part.start :][: is_sharp.shape[k + 1]]
                is_sharp &= middles.reshape(-1, *[1] * (depth - k - 1))
                found[k] |= is_sharp.reshape(len(u), -1).any(axis=1)
        return found

    def run(self, arguments: list[Value], points: Value) -> tuple[list[Value], Value, Value]:
        """The means; and if it checks itself, ∫|f| and the doubts of each, and which axes are too coarse."""
        count, index = len(points), (points, *[None] * len(self.levels))
        arguments = [_rows(x, index) if np.shape(x) else x for x in arguments]
        rows = max(int(3e5 / _node_count(self.levels[1:], self.reach)), 6)
        pieces, bent = list[Value](), np.False_
        while not pieces or self.part.stop < np.shape(self.axes[0].nodes)[-1]:
            # Slices of the first axis overlap, so that every bend is seen.
            start = len(pieces) * (rows - 2)
            self.part, self.inner_means = slice(start, start + rows), 0
            values, steep, poles = self.means.integrands(self, *arguments)
            pieces.append([_each(partial(self.samples, 0), y) for y in values])
            bent = bent | (self.bends(steep, poles, count) if self.tolerances else False)
        found, checks = [], np.zeros((len(values), 1 + _STEP + len(self.levels), count))
        for j, parts in enumerate(zip(*pieces, strict=True)):
            y, nudged = _joined_slices(parts), None
            if self.tolerances and y.ndim > 2:
                y, nudged = y[0], y[1:] - y[0]
            value, sums = self.sums(0, y)
            found.append(value)
            if sums:
                checks[j, 0], checks[j, 1:] = sums[0], self.doubts(0, sums).reshape(len(checks[j]) - 1, -1)
            if nudged is not None:
                checks[j, 1:][self.nudged] += self.sums(0, np.abs(nudged), checked=False)[0] / _NUDGE
        return found, checks, bent


def _node_count(levels: Value, reach: Value) -> Value:
    return prod(2 * reach * 2 ** (level / 4) for level in levels)


def _paired_weights(z: Value) -> Value:
    """Those of the trapezoid rule, on the line or for an even integrand on half of it."""
    return np.exp(_pair(-0.5 * (z * z))) * ((z[1] - z[0]) * (1 + (z[0] > 0))) / np.sqrt(2 * _PAIR_PI)


def _weighted(y: Value, weights: Value) -> Value:
    """The sum along the last axis."""
    if isinstance(y, _Tracked):
        total = _weighted(y.value, weights)
        return _Tracked(total, _weighted(y.error + 4 * _roundoff(total) * _size(y.value), _nearest(weights)))
    if isinstance(weights, _Pair):
        return _pair_sum(y * weights, lambda x: x.sum(axis=-1), lambda x: x[..., None])
    return (y.reshape(-1, len(weights)) @ weights).reshape(y.shape[:-1] + weights.shape[1:])


def _joined_slices(parts: Sequence[Value]) -> Value:
    if isinstance(parts[0], _Tracked):
        return _Tracked(_joined_slices([y.value for y in parts]), _joined_slices([y.error for y in parts]))
    if isinstance(parts[0], _Pair):
        return _Pair(_joined_slices([y.hi for y in parts]), _joined_slices([y.lo for y in parts]))
    return np.concatenate([parts[0], *(y[..., 2:] for y in parts[1:])], axis=-1) if parts[1:] else parts[0]


def _nodes(grid: Any, k: int, cuts: list[Value]) -> Value:
    """The values of variable k, where the integrands have kinks at these cuts."""
    grid.axes[k] = grid.axis(k, cuts)
    index = (..., slice(None) if k else grid.part, *[None] * (len(grid.levels) - k - 1))
    z = _each(lambda z: z[index], grid.axes[k].nodes)
    return z if isinstance(z, _Tracked) else _like([grid.one], z)


def _over(grid: Any, k: int, y: Value, power: int = 0) -> Value:
    """The mean over variable k, which is not the first, of y times a power of that variable."""
    y, depth = _each(partial(grid.samples, k), y), len(grid.levels)
    value, sums = grid.sums(k, y, power=power)
    if sums:
        is_nudged = y.ndim > k + 2
        doubts = grid.doubts(k, [x[0] if is_nudged else x for x in sums])
        doubts = doubts.reshape(len(doubts), *[1] * (k + 2 - doubts.ndim), *doubts.shape[1:])
        # Each mean has a nudge of its own size, so that those of a difference or a ratio do not cancel.
        grid.inner_means += 1
        nudges = doubts[[_STEP, *grid.nudged]]  # that of the first axis is 0, and leaves the value as it is
        value = value + nudges * (_NUDGE * (1 + grid.inner_means * 0.618 % 1))
    return _each(lambda x: x[(..., *[None] * (depth - k))], value)


def _first_rule(means: _Means, arguments: list[Value], count: int, is_rough: bool) -> tuple[Value, Value]:
    """For each axis and point the level of its step, and whether to trust it; and last the reach."""
    lines = means.lines(*arguments)
    table = np.zeros((len(lines), 1 + len(means.known), count))
    for row, line in zip(table, lines, strict=True):
        for k, entry in enumerate(line):
            row[k] = np.abs(entry)
    rates, slopes = table[:, 1:].max(axis=0, initial=0), np.sqrt((table[:, 1:] ** 2).sum(axis=1))
    distances = table[:, 0] / slopes
    farthest = np.where((slopes > 0.3) & (distances < 40), distances, 0).max(axis=0, initial=0)
    # With a gentle slope the strict test is nearly free, and it notices the noise of a cancellation.
    known = np.array(means.known)[:, None]
    trusted = known & (rates > 0.2)
    # A pole at π/2 from the line leaves exp(-π/2·frequency), times a power. The density has its own needs.
    if is_rough:
        frequencies = np.maximum(np.where(known, 13, 16) * rates + 1.5, 8)
    else:
        frequencies = np.maximum(
            np.where(known, 28 * np.sqrt(means.degree / 3), 52) * rates + 1, np.where(trusted, 15, 20)
        )
    levels = np.ceil(4 * np.log2(np.fmin(frequencies, 1e12) / (2 * np.pi)))
    reach = np.take(_REACHES, np.maximum(np.searchsorted(_REACHES, farthest + 2), not is_rough))
    return np.vstack([levels, reach]).astype(int), trusted


def _is_hurried() -> bool:
    return _IS_ROUGH.get() and _IS_SEARCHING.get()


def _blocks(
    means: _Means, rules: Value, left: Value, nodes_at_once: int
) -> Iterator[tuple[Value, list[int]]]:
    """Points that share a rule, a few at a time, and that rule. Those with too many nodes are left out."""
    depth = len(means.known)
    nodes = _node_count(rules[:depth, left], rules[depth, left]) / (1 + means.is_even)
    most = (_MOST_NODES_IN_A_HURRY if _is_hurried() else _MOST_NODES)[depth - 1]
    left = left[(nodes <= most) & (rules[depth, left] < _REACHES[-1])]
    keys = 200 ** np.arange(len(rules)) @ rules[:, left]
    groups: list[tuple[Value, list[int]]] = []

    def cost(points: Value, rule: list[int]) -> Value:
        return len(points) * _node_count(rule[:depth], rule[depth]) / (1 + means.is_even)

    for points in (left[keys == key] for key in np.unique(keys)):
        rule = rules[:, points[0]].tolist()
        if groups and groups[-1][1][depth:] == rule[depth:]:
            # A few points are quicker on the finer grid of their neighbours than on one of their own.
            both = np.append(groups[-1][0], points), [*map(max, groups[-1][1], rule)]
            if cost(*both) < cost(*groups[-1]) + cost(points, rule) + nodes_at_once / 4:
                groups[-1] = both
                continue
        groups.append((points, rule))
    for points, rule in groups:
        count = min(int(cost(points, rule) / nodes_at_once) + 1, len(points))
        yield from ((points[k::count], rule) for k in range(count))


def _unchecked(means: _Means, arguments: list[Value], rules: Value, left: Value, results: Value) -> None:
    """Fill in the means at these points, in the kind of number that the results are."""
    one = _like([results], np.float64(1))
    for points, (*levels, reach) in _blocks(means, rules, left, _NODES_AT_ONCE[len(rules) > 2]):
        for j, value in enumerate(_Grid(means, levels, reach, one=one).run(arguments, points)[0]):
            if isinstance(results, _Tracked):
                results.error[j, points] = _track(value)[0].error
            else:
                results[j, points] = value


def _checked(
    means: _Means, arguments: list[Value], rules: Value, trusted: Value, found: _Tracked, odd: float
) -> None:
    """Fill in each mean wherever it passes, and its truncation. The rules grow until they pass, or give up.

    A nearly odd integrand may cancel by the factor `odd`.
    """
    left, depth = np.arange(rules.shape[1]), len(trusted)
    slack = np.where(np.arange(len(found.value)) < means.sharp, 1, 1e4)[:, None]
    before = np.full(found.value.shape, np.inf)
    for remaining in reversed(range(6)):
        grows = np.zeros(rules.shape, bool)
        for points, rule in _blocks(means, np.vstack([rules, trusted]), left, _NODES_AT_ONCE[depth > 1]):
            tolerances = [1e-5 if is_trusted else 3e-13 for is_trusted in rule[depth + 1 :]]
            sums, checks, bent = _Grid(means, rule[:depth], rule[depth], tolerances).run(arguments, points)
            values, size, doubts = (
                np.array(np.broadcast_arrays(points, *sums)[1:]),
                checks[:, 0],
                checks[:, 1:],
            )
            fails = ~(doubts <= (slack * size)[:, None])
            fails[:, _STEP:] |= bent
            is_open = np.isnan(found.value[:, points]) & np.isfinite(size) & ~fails[:, _CANCELLATION]
            if means.has_kinks:  # all the mass may be in a far corner between two of them
                is_open &= size > 0
            for j in means.odd:
                is_open[j] &= np.abs(values[j]) * odd >= size[j]
            # A small doubt that a finer step hardly lessens is noise.
            worst = doubts[:, _STEP:].max(axis=1) / size
            is_open &= ~((worst > np.maximum(slack, before[:, points] / 2)) & (worst < 1e6)) | bent.any(
                axis=0
            )
            before[:, points] = np.where(fails[:, _TAIL], np.inf, worst)
            passes = is_open & ~fails.any(axis=1)
            truncation = 1e-15 * (doubts[:, _TAIL] + doubts[:, _STEP:].sum(axis=1))
            found.value[:, points] = np.where(passes, values, found.value[:, points])
            found.error[:, points] += np.where(passes, truncation, 0)
            grows[:, points] = (fails & is_open[:, None]).any(axis=0)[[*range(_STEP, _STEP + depth), _TAIL]]
        if not (remaining and (left := np.flatnonzero(grows.any(axis=0))).size):
            break
        rules[:-1] += grows[:-1] * np.where(trusted, 2, 3)
        rules[-1] = np.take(_REACHES, np.searchsorted(_REACHES, rules[-1]) + grows[-1])


def _fixed_rule(means: _Means, arguments: list[Value], members: int, count: int) -> _Tracked:
    """Each mean at each point, NaN where it does not pass; and for tracked arguments a bound on its error."""
    plain, one = [_nearest(_bare(x)) for x in arguments], _like(arguments, np.float64(1))
    tracked, found = (
        isinstance(one, _Tracked),
        _Tracked(np.full((members, count), np.nan), np.zeros((members, count))),
    )
    rules, trusted = _first_rule(means, plain, count, is_rough := _IS_ROUGH.get() and not tracked)
    if is_rough:
        _unchecked(means, plain, rules, np.arange(count), found.value)
        return found
    _checked(means, plain, rules, trusted, found, 16 if tracked and len(trusted) == 1 else 1e4)
    if not tracked:
        return found
    # A Jacobian needs neither more digits nor a bound of its own.
    passes, sharp = (
        ~np.isnan(found.value),
        means._replace(integrands=means.sharp_integrands or means.integrands),
    )
    left, values = np.flatnonzero(passes[: means.sharp].any(axis=0)), _like([_bare(one)], found.value)
    if isinstance(values, _Pair):
        values[: means.sharp], found.error[: means.sharp] = np.nan, 1e-5 * found.error[: means.sharp]
        _unchecked(sharp, [*map(_bare, arguments)], rules + 2, left[: 0 if means.has_kinks else None], values)
    # The bound on rounding is as smooth as the integrand, and needs few digits.
    rules[:-1] = np.maximum((rules[:-1] - 7) // 2 * 2, 0)
    bounds = _Tracked(values, 1e-12 * np.abs(found.value))
    _unchecked(sharp, arguments, rules, left, bounds)
    return _Tracked(values, np.where(passes, found.error + 1.2 * bounds.error, np.nan))


@np.errstate(all="ignore")
def _normal_means(means: _Means, arguments: list[Value], adaptive: list[list[Any]]) -> list[Value]:
    """The means. `adaptive` lists for each the function that takes it alone, and that one's arguments."""
    kinds = {type(_bare(x)) for x in arguments}
    tracked = any(isinstance(x, _Tracked) for x in arguments)
    if _Wide in kinds or (_Pair in kinds and not tracked) or any(map(np.iscomplexobj, arguments)):
        return [mean(*given) for mean, *given in adaptive]
    shape = np.broadcast_shapes(*{np.shape(x) for x in arguments})

    def flat(x: Value) -> Value:
        return _per_point(x, shape) if np.shape(x) else x

    arguments = [*map(flat, arguments)]
    results = _fixed_rule(means, arguments, len(adaptive), prod(shape))
    is_left = ~np.isfinite(_nearest(results.value) + results.error)
    if is_left.any() and not ((_is_hurried() or _IS_ON_GRIDS.get()) and len(means.known) > 1):
        is_left &= ~np.isnan(sum(_nearest(_bare(x)) for x in arguments))
        for j in np.flatnonzero(is_left.any(axis=1)):
            (mean, *given), points = adaptive[j], np.flatnonzero(is_left[j])
            with _roughly() if j >= means.sharp else nullcontext():
                (found,) = _track(mean(*(_rows(flat(x), points) for x in given)))
            results.value[j, points], results.error[j, points] = found.value, found.error
    found = _each(lambda part: part.reshape(len(part), *shape), results if tracked else results.value)
    return [_rows(found, j) for j in range(len(adaptive))]


def _tanh_of_sum(a: Value, b: Value) -> Value:
    """tanh(a + b), where b runs along the last axis. If it runs far, two short rows of exponentials serve."""
    spread = np.abs(_nearest(_bare(b))).max(axis=-1)
    if isinstance(b, _Tracked):
        found = np.tanh(a + b)
        extra = np.where(
            spread[..., None] > 0.5, 2 * _roundoff(found.value) * (1 - _size(found.value) ** 2), 0
        )
        return _Tracked(found.value, found.error + extra)
    if isinstance(b, _Pair) or not (spread.min() > 1 and spread.max() + np.abs(a).max() < 300):
        return np.tanh(a + b)
    rising, falling = np.exp(2 * b), np.exp(-2 * a)
    return (rising - falling) / (rising + falling)


def _no_mean(one: Value = 1.0) -> Value:
    """In place of an adaptive quadrature in three variables, which would take too long."""
    return one * np.nan
