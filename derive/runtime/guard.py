"""Evaluate a formula with a bound on its rounding error, and again in more digits where it is too large."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal, Overflow, Underflow
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from resolvent.derive.runtime.arrays import Value, _at
from resolvent.derive.runtime.blocks import _numbers, _unboxed
from resolvent.derive.runtime.decimals import _decimal_pi
from resolvent.derive.runtime.effort import _roughly
from resolvent.derive.runtime.linear import _solve_linear
from resolvent.derive.runtime.pairs import _PAIR_PI, _PAIR_ROUNDOFF, _nearest, _Pair, _pair
from resolvent.derive.runtime.tracked import _roundoff, _size, _track, _Tracked
from resolvent.derive.runtime.wide import _narrow, _OutOfReachError, _precision, _Wide, _widen

# The relative error that the accuracy rule allows at a condition number of 1, with a margin.
_RULE = 9e-14


@np.errstate(all="ignore")
def _guarded(compute: Callable[..., Any], inputs: list[Value], kinds: str = "") -> tuple[list[Value], Value]:
    """The values of compute(one, pi, *inputs) to 3e-14, and the points where that could not be done.

    A `partial` must bind the list of flags for the wanted values. Then only values in doubt are redone.
    Where more digits are dear, `kinds` has a letter for each input: r for the roots, which go to `_refine`,
    n for a whole number and p for another parameter. A value then passes if it meets the accuracy rule.
    """

    def doubted() -> Callable[..., Any]:
        return partial(compute.func, [*map(np.any, pending)]) if isinstance(compute, partial) else compute

    shape = np.broadcast_shapes((1,), *map(np.shape, inputs))
    inputs = [np.broadcast_to(x, shape) for x in inputs]
    values, errors = _in_floats(compute, inputs, np.float64(np.pi), 1e-320 if kinds else 0)
    pending = [~(error <= 3e-14) for error in errors]
    if "p" in kinds:
        pending = _beyond_the_rule(doubted(), inputs, kinds, values, errors)
    for x in inputs:  # no precision helps where a root was not found
        pending = [left & ~np.isnan(x) for left in pending]
    points = np.flatnonzero(np.any(pending, axis=0))
    if points.size:
        with suppress(NotImplementedError):  # pairs have no gamma function, for one
            extended = _in_floats(doubted(), [_pair(x[points]) for x in inputs], _PAIR_PI)
            for value, left, new, error in zip(values, pending, *extended, strict=True):
                value[points] = np.where(left[points], new, value[points])
                left[points] &= ~(error <= 3e-14)
    for digits in (32, 64, 128, 400, 800):
        points = np.flatnonzero(np.any(pending, axis=0))
        if not points.size:
            break
        try:
            wide, bounded, lossy = _in_decimals(doubted(), [x[points] for x in inputs], digits)
        except _OutOfReachError:
            break
        if digits == 800 and lossy and points.size > 1:
            lossy = np.array([_in_decimals(doubted(), [x[[i]] for x in inputs], digits)[2] for i in points])
        for value, left, new, good in zip(values, pending, wide, bounded, strict=True):
            old = value[points]
            if digits == 800:  # at a pole or exactly on a jump there is no bound, so agreement must do
                good = good | ((new == old) | np.isnan(new) & np.isnan(old)) & np.logical_not(lossy)
            value[points] = np.where(left[points], new, old)
            left[points] &= ~good
    for value, left in zip(values, pending, strict=True):
        value += np.where(left, np.nan, 0)  # which also turns -0 into 0
    return values, np.any([np.zeros(shape, bool), *pending], axis=0)


class _Held(_Tracked):
    """A root that `_refine` passes on as if it were exact. It leaves the bound on its error in `doubt`."""

    doubt: Value = 0.0


class _Nudged(NamedTuple):
    """A root that `_refine` corrects by one step, and then moves by the shift."""

    root: Value
    shift: Value


def _beyond_the_rule(
    compute: Callable[..., Any], inputs: list[Value], kinds: str, values: list[Value], errors: list[Value]
) -> list[Value]:
    """For each value, the points at which the accuracy rule does not allow its relative error."""
    roots, parameters = range(kinds.count("r")), [k for k, kind in enumerate(kinds) if kind == "p"]
    bounds = np.array([error + np.zeros(len(value)) for error, value in zip(errors, values, strict=True)])
    allowed = np.full(bounds.shape, _RULE)
    # The differences in the parameters have two steps, and those in the roots come between them.
    for step in (2.0**-20, *[0] * bool(roots), 2.0**-32):
        points = np.flatnonzero(((bounds > allowed) & (bounds < np.inf)).any(axis=0))
        given, found = _at(inputs, points), _at(values, points)
        if points.size and step:
            up, down = _changes(
                compute, given, found, parameters, [step * given[k] for k in parameters], roots
            )
            # A jump, a kink, noise or a sharp bend makes the two sides differ. That slope counts as 0.
            counts = (np.abs(up + down) < np.abs(up) / 20) & (bounds[:, None, points] < np.abs(up))
            condition = np.where(counts & (np.abs(up) < 0.01), np.abs(up) / step, 0).sum(axis=1)
            allowed[:, points] = np.maximum(allowed[:, points], _RULE * condition)
        elif points.size:
            # A running bound adds what a root's error does to each term, even where that cancels.
            held = [_Held(given[k]) for k in roots]
            own = _in_floats(compute, [*held, *given[len(held) :]], np.float64(np.pi))
            shifts = [64 * (x.doubt + 2e-16 * np.abs(x.value)) for x in held]
            moved = np.abs(_changes(compute, given, found, roots, shifts, roots)).max(axis=0).sum(axis=1) / 60
            for j, (value, error) in enumerate(zip(*own, strict=True)):
                bounds[j, points] = np.fmin(
                    bounds[j, points], error + moved[j] + np.abs(value / found[j] - 1)
                )
    return [*~(bounds <= allowed)]


def _changes(
    compute: Callable[..., Any],
    inputs: list[Value],
    values: list[Value],
    moved: Sequence[int],
    shifts: list[Value],
    roots: range,
) -> Value:
    """Upwards and downwards, the relative change of each value under each input's shift, by rough means."""
    count, size = len(moved), len(inputs[0])
    table = np.zeros((len(inputs), 2 * count + 1, size))
    table[moved, range(count)], table[moved, range(count, 2 * count)] = shifts, np.negative(shifts)
    given = [
        _Nudged(np.tile(x, 2 * count + 1), shift.ravel()) if k in roots else (x + shift).ravel()
        for k, (x, shift) in enumerate(zip(inputs, table, strict=True))
    ]
    with _roughly():
        found = compute(np.float64(1), np.float64(np.pi), *given)
    ratios = np.array([np.broadcast_to(x, table[0].size) for x in found]).reshape(-1, 2 * count + 1, size)
    ratios = ratios / np.array(values)[:, None]
    changes = np.where(np.abs(ratios[:, -1:] - 1) < 0.01, ratios[:, :-1] - ratios[:, -1:], np.nan)
    return np.array([changes[:, :count], changes[:, count:]])


def _plain_if_accurate(
    plain: Callable[..., list[Value]],
    compute: Callable[..., Any],
    inputs: list[Value],
    limit: float,
    in_pairs: bool = True,
    kinds: str = "",
) -> tuple[list[Value], Value]:
    """As `_guarded`. `plain` gives values and then first-order error bounds, and answers up to the limit.

    It is tried again `in_pairs`, unless it holds a series that is cut off at float64's precision.
    """
    shape = np.broadcast_shapes((1,), *map(np.shape, inputs))
    inputs = [np.broadcast_to(x, shape) for x in inputs]
    found = plain(np.float64(1), np.float64(np.pi), *inputs)
    values = [np.array(np.broadcast_to(x, shape), float) for x in found[: len(found) // 2]]

    def exceeding(bounds: list[Value], most: float, count: int) -> Value:
        return ~reduce(np.logical_and, (_nearest(x) <= most for x in bounds), np.ones(count, bool))

    points = np.flatnonzero(exceeding(found[len(values) :], limit, shape[0]))
    if points.size and "p" in kinds:
        bounds = [np.broadcast_to(x, shape)[points] * 2.0**-53 for x in found[len(values) :]]
        left = _beyond_the_rule(compute, _at(inputs, points), kinds, _at(values, points), bounds)
        points = points[np.any(left, axis=0)]
    # A bound that is void, as it is far in a tail, would as a rule be void in pairs too.
    is_void = "p" in kinds and exceeding(found[len(values) :], 1e300, shape[0])[points].all()
    if points.size and in_pairs and not is_void:
        with suppress(NotImplementedError):  # pairs have no gamma function, for one
            found = plain(_pair(1), _PAIR_PI, *(_pair(x[points]) for x in inputs))
            for value, new in zip(values, found, strict=False):
                value[points] = _nearest(new)
            points = points[exceeding(found[len(values) :], limit * 2.0**-53 / _PAIR_ROUNDOFF, points.size)]
    if not points.size:
        return values, np.False_
    return _redone(compute, inputs, values, points, kinds)


def _plain_in_range(
    plain: Callable[..., list[Value]], compute: Callable[..., Any], inputs: list[Value], reach: float
) -> tuple[list[Value], Value]:
    """As `_guarded`. `plain` answers where every input is 0 or within a factor `reach` of 1."""
    values, sizes = plain(*_unboxed(inputs)), np.array(inputs)
    # In place, since fresh memory for all the inputs of a block costs more than the arithmetic.
    is_finite, sizes = np.isfinite(sum(values)), np.abs(sizes, out=sizes).real
    if sizes.max() < reach and (sizes.min() * reach > 1 or (sizes[sizes * reach <= 1] == 0).all()):
        is_tried = np.True_
    else:
        is_tried = ((sizes < reach) & ((sizes * reach > 1) | (sizes == 0))).all(axis=0)
    if np.all(is_finite & is_tried):
        return values, np.False_
    room = np.zeros(len(inputs[0]), np.result_type(*inputs))
    points = np.flatnonzero(~(is_finite & is_tried & (room == 0)))
    return _redone(compute, inputs, [value + room for value in values], points)


def _redone(
    compute: Callable[..., Any], inputs: list[Value], values: list[Value], points: Value, kinds: str = ""
) -> tuple[list[Value], Value]:
    unsettled = np.zeros(len(values[0]), bool)
    better, unsettled[points] = _guarded(compute, [x[points] for x in inputs], kinds)
    for value, new in zip(values, better, strict=True):
        value[points] = new
    return values, unsettled


def _default(formula: Callable[..., Any], given: dict[str, Value]) -> Value:
    """The value of a parameter's default, from the parameters that it uses."""
    kinds = {name: complex if np.iscomplexobj(value) else float for name, value in given.items()}
    arrays = np.broadcast_arrays(*(_numbers(name, given[name], t).astype(t) for name, t in kinds.items()))
    (value,), _ = _guarded(formula, [x.ravel() for x in arrays])
    return _narrow(value).reshape(arrays[0].shape if arrays else ())


def _in_floats(
    compute: Callable[..., Any], inputs: list[Value], pi: Value, fading: float = 0
) -> tuple[list[Value], list[Value]]:
    """The values in float64 or pairs, as π is, and their relative errors. A 0 within `fading` is 0."""
    if paired := isinstance(pi, _Pair):  # A bound in float64 would underflow beside a tiny input.
        given = [_Tracked(x, np.where((x.hi != 0) & (_size(x) < 1e-290), 1e-321, 0)) for x in inputs]
    else:
        given = [x if isinstance(x, _Held) else _Tracked(x.astype(np.result_type(x, float))) for x in inputs]
    results = _track(*compute(_Tracked(pi / pi), _Tracked(pi, 4 * _roundoff(pi)), *given))
    shape = np.shape(inputs[0]) if inputs else 1
    values = [np.array(np.broadcast_to(_nearest(x.value), shape)) for x in results]
    # In float64, an infinity or a NaN with no error was written in the formula, and is no overflow.
    return values, [
        np.where(
            (x.error <= fading * (v == 0)) & (np.isfinite(v) | (not paired)),
            0,
            x.error / np.abs(v) + 0 * np.abs(v),
        )
        for x, v in zip(results, values, strict=True)
    ]


def _in_decimals(compute: Callable[..., Any], inputs: list[Value], digits: int) -> Any:
    """The values, where each is accurate, and whether a number was lost altogether on the way."""
    with _precision(digits) as context:
        one, pi = _Tracked(_widen(1)), _Tracked(_Wide(_decimal_pi(digits)), _Wide(Decimal(10) ** -digits))
        values, bounded = [], []
        for x in _track(one, *compute(one, pi, *(_Tracked(_widen(x)) for x in inputs)))[1:]:
            zero = np.abs(x.value) + x.error < _Wide(Decimal("2e-324"))
            values.append(np.where(zero, 0, _narrow(x.value)))
            relative = np.where(np.isfinite(x.value), 1e-17 * np.abs(x.value), 0)
            bounded.append(zero | (x.error <= relative) & (x.value == x.value))
        return values, bounded, context.flags[Overflow] or context.flags[Underflow]


def _refine(
    equations: Callable[..., Any],
    root: list[Value],
    parameters: list[Value],
    intervals: Callable[..., Any] | None = None,
) -> list[Value]:
    """A float64 root, with a bound on its error. In more digits it is first polished by Newton's method.

    A step is reflected at the ends of the intervals, beyond which float64 may have hidden another root.
    """
    tracked = any(isinstance(x, _Tracked) for x in root)
    if isinstance(root[0], _Nudged):
        residuals, jacobian = equations(*(x.root for x in root), *parameters)
        return [
            x.root - step + x.shift for x, step in zip(root, _solve_linear(jacobian, residuals), strict=True)
        ]
    if isinstance(root[0], _Held):
        for x, found in zip(
            root, _refine(equations, [_Tracked(x.value) for x in root], parameters), strict=True
        ):
            x.doubt = found.error
        return [_Tracked(x.value) for x in root]

    def linearise(root: list[Value]) -> tuple[list[Value], list[Value], Value]:
        """Newton's step, the bound |J⁻¹|·(|residual| + its error), and where the residual is only noise."""
        residuals, rows = equations(*map(_Tracked, root), *_track(*parameters))
        residuals = _track(root[0], *residuals)[1:]
        jacobian = [[x.value for x in _track(root[0], *row)[1:]] for row in rows]
        step: list[Value] = [0.0] * len(root)
        error, solved = step, np.True_
        for k, residual in enumerate(residuals):
            column = _solve_linear(jacobian, [float(j == k) for j in range(len(root))])
            slack = _size(residual.value) + residual.error
            step = [s + c * residual.value for s, c in zip(step, column, strict=True)]
            error = [
                e + np.where(slack == 0, 0, _size(c) * slack) for e, c in zip(error, column, strict=True)
            ]
            solved = solved & ((_size(residual.value) <= 4 * residual.error) | (residual.value == 0))
        return step, error, solved

    root = [x.value for x in _track(*root)]
    step, error, solved = linearise(root)
    wide = isinstance(root[0], _Wide)
    if wide or isinstance(root[0], _Pair):
        for _ in range(200 if wide else 5):  # at a double root a step gains only one bit
            if np.all(solved | ~np.isfinite(step[0])):
                break
            root = [np.where(solved, x, x - s) for x, s in zip(root, step, strict=True)]
            for k, ends in enumerate(intervals(*_track(*parameters)) if intervals else ()):
                low, high = (end.value for end in _track(root[k], *ends)[1:])
                root[k] = np.where(root[k] < low, 2 * low - root[k], root[k])
                root[k] = np.where(root[k] > high, 2 * high - root[k], root[k])
            root = [np.where(_size(x) * 1e200 < 1e-200, 0, x) for x in root]
            step, error, solved = linearise(root)
        # An unknown that cannot be told from 0 is 0, if that solves its equations exactly.
        vanishing = [(x != 0) & (_size(x) < 8 * e) for x, e in zip(root, error, strict=True)]
        if any(map(np.any, vanishing)):
            trial = [np.where(v, 0, x) for v, x in zip(vanishing, root, strict=True)]
            _, bound, better = linearise(trial)
            for v, b in zip(vanishing, bound, strict=True):
                better = better & (~v | (b == 0))
            root = [np.where(better, t, x) for t, x in zip(trial, root, strict=True)]
            error = [np.where(better, b, e) for b, e in zip(bound, error, strict=True)]
            solved = solved | better
        root = [np.where(solved, x, np.nan) for x in root]
    return list(map(_Tracked, root, error)) if tracked else root
