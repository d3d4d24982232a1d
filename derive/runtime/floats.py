"""The runtime of a module whose formulas keep their digits in float64, so that it needs no guard."""

import math
from collections.abc import Iterable
from functools import reduce
from itertools import compress
from operator import and_
from typing import Any

import numpy as np

from resolvent.derive.runtime.blocks import (
    _BLOCK,
    _OUTSIDE_DOMAIN,
    _STATUS_NAMES,
    _UNDEFINED,
    _check_alignment,
    _refusal,
    _Signature,
    _wanted_outputs,
)
from resolvent.derive.runtime.far import _Far


def _floats(name: str, given: Any) -> Any:
    kind = (array := np.asarray(given)).dtype.kind
    if kind not in "biufO" or (kind == "O" and any(getattr(x, "imag", 1) != 0 for x in array.flat)):
        raise TypeError(f"{name} must hold real numbers, not {given!r:.40}")
    near = np.asarray(array.clip(-(top := np.finfo(float).max), top) if kind == "O" else array, float)
    risky = near is not given and (abs(near) >= 2**53) | (array.dtype.char in "Og" and near == near.round())
    changes = np.any(risky) and np.any(risky & (near != np.array(given if kind == "f" else array, object)))
    if changes or any(map(np.ma.is_masked, given if isinstance(given, list | tuple) else [given])):
        raise ValueError(f"{name} has masked entries, or a number that float64 would change.")
    return near


def _at_any_size(signature: _Signature, wanted: list[bool], block: list[Any]) -> tuple[Any, list[Any]]:
    """Where the points are in the domain, and the outputs."""
    trouble: dict[str, int] = {}
    with np.errstate(all="call", invalid="ignore", call=trouble.setdefault):
        inside, values = reduce(and_, signature.conditions(*block)), signature.compute(wanted, *block)
        if trouble:  # a step overflowed, underflowed or met a pole
            values = [(_Far(0) + x).over(0) for x in signature.compute(wanted, *map(_Far, block))]
    return inside, values


def _evaluate_in_floats(
    signature: _Signature, values: list[Any], outputs: Iterable[str] | None, on_error: str
) -> list[Any]:
    """The outputs and then the status, in the shape that the parameters broadcast to."""
    wanted = [*map(_wanted_outputs(signature, outputs, on_error).__contains__, signature.outputs)]
    if outputs is None and all(isinstance(x, float) or (type(x) is int and abs(x) < 2**53) for x in values):
        inside, found = _at_any_size(signature, wanted, [*map(np.float64, values)])
        if inside and not any(map(math.isnan, found)):  # One point is far quicker without arrays.
            return [*map(np.float64, found), np.str_("ok")]
    _check_alignment(signature.parameters, values)
    arrays, count = [*map(_floats, signature.parameters, values)], len(values)
    types: Any = [float] * (count + sum(wanted)) + [np.uint8]
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    points: Any = np.nditer([*arrays, *[None] * (sum(wanted) + 1)], flags, None, types, buffersize=_BLOCK)
    for *columns, codes in points:
        inside, found = _at_any_size(signature, wanted, columns[:count])
        is_undefined = np.False_
        for column, value in zip(columns[count:], compress(found, wanted), strict=True):
            column[...] = value
            is_undefined = is_undefined | np.isnan(column)
        codes[...] = is_undefined * np.uint8(_UNDEFINED)
        codes[~inside] = _OUTSIDE_DOMAIN
    *found, codes = points.operands[count:]
    status: Any = np.broadcast_to("ok", codes.shape)[()]
    if codes.any():
        if on_error == "raise":
            raise _refusal(signature, arrays, codes.ravel())
        found, status = [np.where(codes, np.nan, x) for x in found], _STATUS_NAMES[codes]
    return [*((found.pop(0) if w else np.broadcast_to(np.nan, codes.shape))[()] for w in wanted), status]
