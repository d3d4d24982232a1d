"""The entries of a vector as balls."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from flint import arb, ctx
from numpy.typing import NDArray

from resolvent.derive.language import work
from resolvent.derive.language.arithmetic import NAN, Ball, real
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.vectors import Vector


def values_of(vector: Vector) -> NDArray[np.float64]:
    if vector.data is None:
        raise InputError(f"{vector} has no value. Give it one as {vector}=@FILE.")
    return vector.data


@lru_cache(maxsize=8)
def _balls(vector: Vector, precision: int) -> list[arb]:
    """Each float stands for its shortest decimal."""
    work.spend(3e-6 * len(values_of(vector)))
    return [arb(repr(x)) for x in values_of(vector).tolist()]


def entries(vector: Vector) -> Callable[[Ball], Ball]:
    """From k, the entry counted from 1."""
    size = len(values_of(vector))
    known: dict[int, list[arb]] = {}

    def entry(k: Ball) -> Ball:
        k = real(k)
        if not (k.is_integer() and 1 <= (index := int(k.unique_fmpz())) <= size):
            return NAN
        if ctx.prec not in known:
            known.clear()
            known[ctx.prec] = _balls(vector, ctx.prec)
        return known[ctx.prec][index - 1]

    return entry
