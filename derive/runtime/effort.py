"""Rough means, for the steps of a computation that something more accurate will follow."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial

import numpy as np

from resolvent.derive.runtime.arrays import Value
from resolvent.derive.runtime.newton import _Equations, _full_step, _newton, _retry

_IS_ROUGH = ContextVar("is_rough", default=False)
_IS_SEARCHING = ContextVar("is_searching", default=False)


@contextmanager
def _roughly() -> Iterator[None]:
    """Normal means of plain floats have about eight digits here as a rule, and nothing checks that."""
    token = _IS_ROUGH.set(True)
    try:
        yield
    finally:
        _IS_ROUGH.reset(token)


@contextmanager
def _searching() -> Iterator[None]:
    """A mean that cancels is taken as it comes here. If it is also rough, a very dear one is NaN."""
    token = _IS_SEARCHING.set(True)
    try:
        yield
    finally:
        _IS_SEARCHING.reset(token)


def _roughly_first(
    solve: Callable[..., Value],
    equations: _Equations,
    intervals: Callable[..., Value],
    x: Value,
    p: list[Value],
) -> Value:
    """`solve(x, p)`, with rough means in all but the last steps. `solve` also takes Newton's `settled`."""
    with _roughly():
        near = solve(x, p, settled=1e-4)
    root = _newton(partial(_full_step, equations), near, p, most_steps=3, settled=5e-8)
    for new, old, (low, high) in zip(root, near, intervals(*p), strict=True):
        # Where the rough means were far out, they may have led to another root.
        root[:, ~(np.abs(new - old) <= 1e-4 * np.minimum(np.abs(old), np.minimum(old - low, high - old)))] = (
            np.nan
        )
    _retry(root, solve, x, p)
    return root
