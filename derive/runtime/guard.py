"""Evaluate a formula with a bound on its rounding error, and again in more digits where it is too large."""

from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal, Overflow, Underflow
from typing import Any

import numpy as np

from resolvent.derive.runtime.arrays import Array
from resolvent.derive.runtime.blocks import _numbers, _unboxed
from resolvent.derive.runtime.decimals import _decimal_pi
from resolvent.derive.runtime.linear import _solve_linear
from resolvent.derive.runtime.tracked import _track, _Tracked
from resolvent.derive.runtime.wide import _narrow, _OutOfReachError, _precision, _Wide, _widen


@np.errstate(all="ignore")
def _guarded(compute: Callable[..., Any], inputs: list[Array]) -> tuple[list[Array], Array]:
    """The values of compute(one, pi, *inputs) to 3e-14, and the points where that could not be done."""
    shape = np.broadcast_shapes((1,), *map(np.shape, inputs))
    inputs = [np.broadcast_to(x, shape) for x in inputs]
    values, pending = _in_floats(compute, inputs, np.float64)
    for x in inputs:  # no precision helps where a root was not found
        pending = [left & ~np.isnan(x) for left in pending]
    points = np.flatnonzero(np.any(pending, axis=0))
    if points.size and np.finfo(np.longdouble).eps < 1e-17:
        with suppress(TypeError):  # SciPy has no erf in extended precision
            extended = _in_floats(compute, [x[points] for x in inputs], np.longdouble)
            for value, left, new, doubtful in zip(values, pending, *extended, strict=True):
                value[points] = np.where(left[points], new, value[points])
                left[points] &= doubtful
    for digits in (32, 64, 128, 400, 800):
        points = np.flatnonzero(np.any(pending, axis=0))
        if not points.size:
            break
        try:
            wide, bounded, lossy = _in_decimals(compute, [x[points] for x in inputs], digits)
        except _OutOfReachError:
            break
        if digits == 800 and lossy and points.size > 1:
            lossy = np.array([_in_decimals(compute, [x[[i]] for x in inputs], digits)[2] for i in points])
        for value, left, new, good in zip(values, pending, wide, bounded, strict=True):
            old = value[points]
            if digits == 800:  # at a pole or exactly on a jump there is no bound, so agreement must do
                good = good | ((new == old) | np.isnan(new) & np.isnan(old)) & np.logical_not(lossy)
            value[points] = np.where(left[points], new, old)
            left[points] &= ~good
    for value, left in zip(values, pending, strict=True):
        value += np.where(left, np.nan, 0)  # which also turns -0 into 0
    return values, np.any([np.zeros(shape, bool), *pending], axis=0)


def _plain_if_accurate(
    plain: Callable[..., list[Array]], compute: Callable[..., Any], inputs: list[Array], limit: float
) -> tuple[list[Array], Array]:
    """As `_guarded`. `plain` gives values and then first-order error bounds, and answers up to the limit."""
    shape = np.broadcast_shapes((1,), *map(np.shape, inputs))
    inputs = [np.broadcast_to(x, shape) for x in inputs]
    values: list[Array] = []
    points: Array = slice(None)
    for kind in (np.float64, np.longdouble):
        with suppress(TypeError):  # SciPy has no erf in extended precision
            found = plain(
                kind(1), 4 * np.arctan(kind(1)), *(x[points].astype(kind, copy=False) for x in inputs)
            )
            values = values or [np.empty(shape) for _ in range(len(found) // 2)]
            doubtful = np.zeros(values[0][points].shape, bool)
            for value, new, bound in zip(values, found, found[len(values) :], strict=False):
                value[points] = new
                doubtful |= np.logical_not(bound <= limit * 2.0**-52 / np.finfo(kind).eps)
            points = np.arange(shape[0])[points][doubtful]
        if not points.size:
            return values, np.False_
    return _redone(compute, inputs, values, points)


def _plain_in_range(
    plain: Callable[..., list[Array]], compute: Callable[..., Any], inputs: list[Array], reach: float
) -> tuple[list[Array], Array]:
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
    compute: Callable[..., Any], inputs: list[Array], values: list[Array], points: Array
) -> tuple[list[Array], Array]:
    unsettled = np.zeros(len(values[0]), bool)
    better, unsettled[points] = _guarded(compute, [x[points] for x in inputs])
    for value, new in zip(values, better, strict=True):
        value[points] = new
    return values, unsettled


def _default(formula: Callable[..., Any], given: dict[str, Array]) -> Array:
    """The value of a parameter's default, from the parameters that it uses."""
    kinds = {name: complex if np.iscomplexobj(value) else float for name, value in given.items()}
    arrays = np.broadcast_arrays(*(_numbers(name, given[name], t).astype(t) for name, t in kinds.items()))
    (value,), _ = _guarded(formula, [x.ravel() for x in arrays])
    return _narrow(value).reshape(arrays[0].shape if arrays else ())


def _in_floats(
    compute: Callable[..., Any], inputs: list[Array], kind: Any
) -> tuple[list[Array], list[Array]]:
    """The values in this type of float, and for each the points where its bound is too large."""
    one = kind(1)
    constants = _Tracked(one), _Tracked(4 * np.arctan(one), 2 * np.finfo(kind).eps)
    results = _track(*compute(*constants, *(_Tracked(x.astype(np.result_type(x, kind))) for x in inputs)))
    values = [np.array(np.broadcast_to(x.value, np.shape(inputs[0]) if inputs else 1)) for x in results]
    pairs = zip(results, values, strict=True)
    # An infinity or a NaN with no error was written in the formula, and is no overflow.
    return values, [~np.where(np.isfinite(v), x.error <= 3e-14 * np.abs(v), x.error == 0) for x, v in pairs]


def _in_decimals(compute: Callable[..., Any], inputs: list[Array], digits: int) -> Any:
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
    root: list[Array],
    parameters: list[Array],
    intervals: Callable[..., Any] | None = None,
) -> list[Array]:
    """A float64 root, with a bound on its error. In more digits it is first polished by Newton's method.

    A step is reflected at the ends of the intervals, beyond which float64 may have hidden another root.
    """
    tracked = any(isinstance(x, _Tracked) for x in root)

    def linearise(root: list[Array]) -> tuple[list[Array], list[Array], Array]:
        """Newton's step, the bound |J⁻¹|·(|residual| + its error), and where the residual is only noise."""
        residuals, rows = equations(*map(_Tracked, root), *_track(*parameters))
        residuals = _track(root[0], *residuals)[1:]
        jacobian = [[x.value for x in _track(root[0], *row)[1:]] for row in rows]
        step: list[Array] = [0.0] * len(root)
        error, solved = step, np.True_
        for k, residual in enumerate(residuals):
            column = _solve_linear(jacobian, [float(j == k) for j in range(len(root))])
            slack = np.abs(residual.value) + residual.error
            step = [s + c * residual.value for s, c in zip(step, column, strict=True)]
            error = [
                e + np.where(slack == 0, 0, np.abs(c) * slack) for e, c in zip(error, column, strict=True)
            ]
            solved = solved & (np.abs(residual.value) <= 4 * residual.error)
        return step, error, solved

    root = [x.value for x in _track(*root)]
    step, error, solved = linearise(root)
    wide = isinstance(root[0], _Wide)
    if wide or np.finfo(root[0].dtype).eps < 1e-17:
        for _ in range(200 if wide else 3):  # at a double root a step gains only one bit
            if np.all(solved | ~np.isfinite(step[0])):
                break
            root = [np.where(solved, x, x - s) for x, s in zip(root, step, strict=True)]
            for k, ends in enumerate(intervals(*_track(*parameters)) if intervals else ()):
                low, high = (end.value for end in _track(root[k], *ends)[1:])
                root[k] = np.where(root[k] < low, 2 * low - root[k], root[k])
                root[k] = np.where(root[k] > high, 2 * high - root[k], root[k])
            root = [np.where(np.abs(x) * 1e200 < 1e-200, 0, x) for x in root]
            step, error, solved = linearise(root)
        # An unknown that cannot be told from 0 is 0, if that solves its equations exactly.
        vanishing = [(x != 0) & (np.abs(x) < 8 * e) for x, e in zip(root, error, strict=True)]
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
