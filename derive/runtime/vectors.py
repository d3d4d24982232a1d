"""The vectors that `evaluate` was given, which formulas read by name."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
from numpy.typing import ArrayLike

from resolvent.derive.runtime.arrays import Value
from resolvent.derive.runtime.blocks import _numbers
from resolvent.derive.runtime.kinds import _like, _rounded_value

_VECTORS: ContextVar[dict[str, Value]] = ContextVar("vectors")


def _vector(name: str, given: ArrayLike, sign: str) -> Value:
    entries = _numbers(name, given, float).astype(float)
    if entries.ndim != 1 or not entries.size:
        raise ValueError(f"{name} must be a list of one or more numbers, not of shape {entries.shape}.")
    meets = {"positive": entries > 0, "nonnegative": entries >= 0, "real": True}[sign]
    if (bad := np.flatnonzero(~(np.isfinite(entries) & meets))).size:
        raise ValueError(f"{name} must be finite and {sign}, but entry {bad[0] + 1} is {entries[bad[0]]}.")
    return entries


@contextmanager
def _holding(vectors: dict[str, Value]) -> Iterator[None]:
    token = _VECTORS.set(vectors)
    try:
        yield
    finally:
        _VECTORS.reset(token)


def _length(name: str, one: Value) -> Value:
    return _like([one], np.float64(len(_VECTORS.get()[name])))


def _entry(name: str, k: Value, one: Value) -> Value:
    """Entry k, counted from 1, or NaN if there is none."""
    entries, k = _VECTORS.get()[name], np.real(_rounded_value(k))
    exists = (k >= 1) & (k <= len(entries)) & (k == np.floor(k))
    return _like([one], np.where(exists, entries[np.where(exists, k - 1, 0).astype(int)], np.nan))
