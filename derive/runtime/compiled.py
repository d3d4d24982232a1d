"""The loops of the Numba back end. A point that they do not settle is left to the NumPy code.

A chunk of points is held in one flat array, a row of _CHUNK numbers for each quantity. With offsets that are
constants, and no call of a transcendental function, LLVM turns each sweep into vector instructions.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeAlias

import numba
import numpy as np

from resolvent.derive.runtime.arrays import Value
from resolvent.derive.runtime.blocks import _in_numpy, _Signature, _sweep

_Compiler: TypeAlias = Callable[[Callable[..., Any]], Any]
_CHUNK = 128
# Fewer points than this are not worth a thread.
_SHARE = 65536
_single = np.float32
_exact: _Compiler = numba.njit(nogil=True, error_model="numpy", forceinline=True)
# NaN and inf keep their meaning under these flags.
_loose: _Compiler = numba.njit(
    nogil=True, error_model="numpy", forceinline=True, fastmath={"contract", "arcp", "afn"}
)
_apart: _Compiler = numba.njit(nogil=True, error_model="numpy")


@_exact
def _where(condition: Value, yes: Value, no: Value) -> Value:
    return yes if condition else no


@_exact
def _within(x: Value, reach: float) -> Value:
    return (abs(x) < reach) & ((abs(x) * reach > 1) | (x == 0))


@_loose
def _rough_log(x: Value) -> Value:
    """log x in float32, to a relative 2e-4, from its exponent and a short series."""
    bits = _single(x).view(np.int32)
    exponent = np.int32(bits - 0x3F3504F3) >> 23
    mantissa = np.int32(bits - (exponent << 23)).view(np.float32)
    s = (mantissa - _single(1)) / (mantissa + _single(1))
    return _single(np.int32(exponent)) * _single(0.6931472) + s * (_single(2) + s * s * _single(0.6666667))


@_loose
def _rough_exp(x: Value) -> Value:
    """exp x for |x| ≤ 6, as the fourth power of a Padé approximant. It is exact enough where x is small."""
    even, odd = _single(1) + x * x * _single(1 / 192), x * _single(0.125)
    root = (even + odd) / (even - odd)
    return (root * root) * (root * root)


@_apart
def _gather(work: Value, row: int, column: Value, first: int, count: int) -> None:
    part = column[first:]
    for i in range(count):
        work[np.uint64(row * _CHUNK + i)] = part[i]


@_apart
def _scatter(work: Value, row: int, column: Value, first: int, count: int) -> None:
    part = column[first:]
    for i in range(min(count, len(part))):
        part[i] = work[np.uint64(row * _CHUNK + i)]


def _fill_compiled(
    loop: Callable[..., int], signature: _Signature, block: list[Value], results: list[Value], codes: Value
) -> None:
    columns = [np.ascontiguousarray(column).view() for column in block]
    for column in columns:  # one type for all, so that the loop is compiled once
        column.flags.writeable = False
    if loop(tuple(columns), tuple(np.empty(0) if result is None else result for result in results), codes):
        left = np.flatnonzero(codes)
        found = [result if result is None else np.empty(len(left)) for result in results]
        status = np.empty(len(left), np.uint8)
        _in_numpy(signature, [column[left] for column in block], found, status, stop=False)
        for result, values in zip([*results, codes], [*found, status], strict=True):
            if result is not None:
                result[left] = values


def _in_threads(
    loop: Callable[..., int],
    signature: _Signature,
    arrays: list[Value],
    results: list[Value],
    codes: Value,
    stop: bool,
) -> None:
    """On as many threads as Numba is set to use."""
    fill = partial(_fill_compiled, loop, signature)
    sweep = partial(_sweep, fill, [float] * len(arrays), arrays, results, codes, stop, size=_SHARE)
    count = len(codes)
    threads = 1 if count < 2 * _SHARE else min(count // _SHARE, numba.get_num_threads())
    if threads == 1:
        sweep()
        return
    with ThreadPoolExecutor(threads) as pool:
        list(
            pool.map(sweep, [range(k * count // threads, (k + 1) * count // threads) for k in range(threads)])
        )


@_apart
def _any_doubt(work: Value, row: int, count: int) -> bool:
    found = 0
    for i in range(count):
        found += work[np.uint64(row * _CHUNK + i)] != 0
    return found > 0
