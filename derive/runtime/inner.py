"""Computations inside a formula: a recursion, and a system that is solved again, in any kind of number."""

from collections.abc import Callable

import numpy as np

from resolvent.derive.runtime.arrays import Value
from resolvent.derive.runtime.kinds import _bare, _each, _like, _per_point, _rounded_value, _rows
from resolvent.derive.runtime.tracked import _is_wide, _size, _track, _Tracked


def _as_states(values: list[Value], one: Value, shape: tuple[int, ...]) -> list[Value]:
    """One entry for each point, in the kind of number that `one` is. A formula may give a bare constant."""
    values = [_like([one], np.float64(x)) if isinstance(x, int | float) else x for x in values]
    return [_each(lambda part: np.broadcast_to(part, shape).ravel(), x) for x in values]


def _stepped(step: Callable[..., Value], states: list[Value], given: list[Value]) -> list[Value]:
    """The next states. Earlier errors go through the Jacobian, so a contraction damps them."""
    if not isinstance(states[0], _Tracked):
        return [*step(*states, *given)[0]]
    following, jacobian = step(*(_Tracked(x.value) for x in states), *given)
    found, least = [], 0 if _is_wide(states[0]) else 5e-324
    for new, row in zip(_track(states[0], *following)[1:], jacobian, strict=True):
        slopes = zip(_track(states[0], *row)[1:], states, strict=True)
        carried = (np.where(x.error == 0, 0, (_size(s.value) + s.error) * x.error + least) for s, x in slopes)
        found.append(_Tracked(new.value, sum(carried, new.error)))
    if all(np.all(np.isfinite(x.error) | ~np.isfinite(x.value)) for x in found):
        return found
    # Where a slope has no value, the errors go through the formulas instead.
    direct = _track(states[0], *step(*states, *given)[0])[1:]
    return [
        _Tracked(x.value, np.where(np.isfinite(x.error), x.error, y.error))
        for x, y in zip(found, direct, strict=True)
    ]


def _kept(tests: list[Callable[..., Value]], states: list[Value], given: list[Value]) -> list[Value]:
    """The states, or NaN where a test certainly fails. So a state may rest on an end, or fade towards it."""
    for test in tests:
        for breaks, margins in zip((np.less_equal, np.less), test(*states, *given), strict=True):
            for margin in _track(states[0], *margins)[1:]:
                if np.any(is_out := breaks(np.real(margin.value) + margin.error, 0)):
                    states = [np.where(is_out, np.nan, x) for x in states]
    return states


def _recursion(
    step: Callable[..., Value],
    initial: list[Value],
    steps: Value,
    given: list[Value],
    has_jacobian: int,
    domain: list[Callable[..., Value]],
    needs: list[Callable[..., Value]],
) -> list[Value]:
    """The states after each point's number of steps. The last of `given` is 1, in the working numbers.

    All states must pass the tests of `domain`, and those from which a step starts also those of `needs`.
    """
    shape = np.broadcast_shapes(*map(np.shape, (*initial, steps, *given)))
    counts, one = np.broadcast_to(_rounded_value(steps).real, shape).ravel(), given[-1]
    states, given = _as_states(initial, one, shape), [_per_point(x, shape) for x in given[:-1]]
    states = _kept(domain, states, given)
    results, going, taken = [np.nan * x for x in states], np.arange(counts.size), 0
    for count in np.unique(counts[(counts >= 0) & (counts < np.inf)]):
        kept = counts[going] >= count
        going, states, given = going[kept], [_rows(x, kept) for x in states], [_rows(x, kept) for x in given]
        while taken < count:
            states = _kept(needs, states, given)
            states = _stepped(step, states, given) if has_jacobian else step(*states, *given)
            states = _kept(domain, _as_states(states, one, going.shape), given)
            taken += 1
            if taken % 16 == 1 and np.isnan([*map(_rounded_value, states)]).all():
                taken = counts.max()
        places = np.minimum(np.searchsorted(going, np.arange(counts.size)), going.size - 1)
        results = [
            np.where(counts == count, _rows(x, places), r) for x, r in zip(states, results, strict=True)
        ]
    return [_each(lambda part: np.broadcast_to(part, counts.shape).reshape(shape), x) for x in results]


def _solved(
    roots: Callable[..., list[Value]], value: Callable[..., Value], constants: list[Value], given: list[Value]
) -> Value:
    """`value(*constants, *roots, *given)`, where the roots are found in float64 for each entry of `given`."""
    shape = np.broadcast_shapes(*map(np.shape, given))
    if all(isinstance(_bare(x), np.ndarray | np.number | float) for x in given):
        # Inside nested quadratures the same arguments come many times.
        given = [_per_point(x, shape) for x in given]
        parts = [y for x in given for y in (_bare(x), getattr(x, "error", 0)) if np.ndim(y)]
        keys = np.array([f(y) for y in parts for f in (np.real, np.imag)] or [[0.0]])
        _, first, same = np.unique(keys, return_index=True, return_inverse=True, axis=1)
        found = _at_roots(roots, value, constants, [_rows(x, first) for x in given], first.shape)
        return _each(lambda part: np.broadcast_to(part, first.shape)[same].reshape(shape), found)
    return _at_roots(roots, value, constants, given, shape)


def _at_roots(
    roots: Callable[..., list[Value]],
    value: Callable[..., Value],
    constants: list[Value],
    given: list[Value],
    shape: tuple[int, ...],
) -> Value:
    found = roots([np.broadcast_to(_rounded_value(x), shape).ravel() for x in given])
    return value(*constants, *(_like([*constants, *given], np.reshape(x, shape)) for x in found), *given)
