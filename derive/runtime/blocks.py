"""Broadcasting, blocks of points, and what happens to a point that has no answer."""

from collections.abc import Callable, Iterable
from functools import partial, reduce, wraps
from itertools import combinations
from numbers import Number
from operator import and_
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from resolvent.derive.runtime.arrays import Value

# Points at a time: the temporaries of a block stay in cache.
_BLOCK = 16384

_OK, _OUTSIDE_DOMAIN, _NO_CONVERGENCE, _UNDEFINED, _INACCURATE, _NO_LIMIT, _SEVERAL_ROOTS = range(7)
_STATUS = {
    "ok": "",
    "outside_domain": "outside the domain",
    "no_convergence": "no root was found in the unknowns' domains",
    "undefined": "an output is undefined or not real, or its integral does not converge",
    "inaccurate": "cancellation or overflow left too few correct digits",
    "no_limit": "an inverse has no limit: its matrix is singular, or the point is inside its spectrum",
    "several_roots": "the unknowns' domains hold several roots. Narrow them, or give a start",
}
_STATUS_NAMES = np.array(list(_STATUS), dtype=object)


class _Signature(NamedTuple):
    """The types of the parameters and the outputs, a sentence for each condition, and the two functions."""

    parameters: dict[str, type]
    requirements: list[str]
    outputs: dict[str, type]
    conditions: Callable[..., list[Value]]
    compute: Callable[..., Any]


def _numbers(name: str, value: ArrayLike, dtype: type) -> Value:
    if _is_masked(value):
        raise ValueError(f"{name} has masked entries. Leave those points out, or fill them with NaN.")
    array = np.asarray(value)
    kind, cause = array.dtype.kind, f"{name} must hold {'real ' * (dtype is float)}numbers"
    if kind in "USMmV" or (kind == "c" and dtype is float):
        raise TypeError(f"{cause}, not {array.dtype}")
    if kind == "O":
        for x in array.flat:
            if not isinstance(x, Number) or (dtype is float and isinstance(x, complex | np.complexfloating)):
                raise TypeError(f"{cause}, not {x!r}")
    if kind == "O" or array.dtype.char in "gG":
        return _rounded(name, array, dtype)
    # A list of whole numbers and floats has been rounded already.
    if (kind in "iu" or isinstance(value, list | tuple)) and np.any(np.abs(array * 1.0) >= 2**53):
        return _rounded(name, np.array(value, object), dtype)
    return array


def _is_masked(value: Value) -> bool:
    if isinstance(value, list | tuple):
        return not set(map(type, value)) <= {float, int} and any(map(_is_masked, value))
    return type(value) not in (float, np.ndarray) and bool(np.ma.is_masked(value))


def _rounded(name: str, exact: Value, dtype: type) -> Value:
    """Rounding must not make a number whole, change a whole number, or leave the range of float64."""
    try:
        with np.errstate(all="ignore"):
            array = exact.astype(dtype)
    except OverflowError:
        raise ValueError(f"{name} holds a number beyond the range of float64.") from None
    for i in np.flatnonzero((array == np.round(array)) | (np.abs(array) < 2.3e-308)):
        given, near = exact.flat[i], array.flat[i].item()
        if (int(given) if isinstance(given, np.integer) else given) != near:
            raise ValueError(f"{name} holds a number that float64 would change to {near!r}.")
    return array


def _check_alignment(names: Iterable[str], values: list[Value]) -> None:
    """Points are paired by position, which is not what tables with different labels mean."""
    labelled = [(name, x.axes) for name, x in zip(names, values, strict=True) if hasattr(x, "iloc")]
    for (first, axes), (second, others) in combinations(labelled, 2):
        if not all(a.equals(b) for a, b in zip(axes[::-1], others[::-1], strict=False)):
            raise ValueError(f"{first} and {second} have different indexes. Align them, or use to_numpy().")


def _unboxed(arrays: list[Value]) -> list[Value]:
    """A single point as scalars, whose arithmetic is far quicker than that of short arrays."""
    return [array[0] for array in arrays] if all(array.shape == (1,) for array in arrays) else arrays


def _fill(signature: _Signature, block: list[Value], results: list[Value], codes: Value) -> None:
    """Write a block's status, and each result that is not None, with NaN where there is no answer."""
    inside = np.ones(len(codes), bool) & reduce(and_, signature.conditions(*_unboxed(block)), True)
    where = slice(None) if inside.all() else inside
    codes[:] = _OUTSIDE_DOMAIN
    if inside.any():
        wanted = [result is not None for result in results]
        values, codes[where] = signature.compute([parameter[where] for parameter in block], wanted)
        for result, value in zip(results, values, strict=True):
            if result is not None:
                result[where] = value if result.dtype.kind == "c" else np.real(value)
                if (undefined := np.isnan(result)).any():
                    codes[undefined & (codes == _OK)] = _UNDEFINED
    for result in results if codes.any() else ():
        if result is not None:
            result[codes != _OK] = np.nan


def _sweep(
    fill: Callable[..., None],
    types: list[type],
    arrays: list[Value],
    results: list[Value],
    codes: Value,
    stop: bool,
    span: range | None = None,
    size: int = _BLOCK,
) -> None:
    """Call `fill` on each block of the span of points, and with `stop` only until one fails."""
    span = range(len(codes)) if span is None else span
    blocks: Value = (
        [[array.astype(t).ravel() for array, t in zip(arrays, types, strict=True)]] if len(codes) == 1 else []
    )
    if len(codes) > 1:
        # The iterator broadcasts and converts one block at a time, and never copies the rest.
        flags: Value = ["external_loop", "buffered", "ranged"]
        blocks = np.nditer(arrays, flags, op_dtypes=types, order="C", casting="unsafe", buffersize=size)
        blocks.iterrange = span.start, span.stop
    first = span.start
    with np.errstate(all="ignore"):
        for columns in blocks:
            block = [columns] if isinstance(columns, np.ndarray) else list(columns)
            part = slice(first, first := first + (len(block[0]) if block else 1))
            fill(block, [result if result is None else result[part] for result in results], codes[part])
            if stop and codes[part].any():
                return


def _in_numpy(
    signature: _Signature, arrays: list[Value], results: list[Value], codes: Value, stop: bool
) -> None:
    _sweep(partial(_fill, signature), [*signature.parameters.values()], arrays, results, codes, stop)


def _refusal(signature: _Signature, arrays: list[Value], codes: Value) -> ValueError:
    i, kinds = np.flatnonzero(codes)[0], signature.parameters
    whole = zip(np.broadcast_arrays(*arrays), kinds.values(), strict=True)
    at: list[Value] = [np.array([x.flat[i]], t) for x, t in whole]
    point = ", ".join(f"{name}={x.item()!r}" for name, x in zip(kinds, at, strict=True) if name[0] != "_")
    with np.errstate(all="ignore"):
        met = zip(signature.requirements, signature.conditions(*at), strict=True)
    cause = list(_STATUS.values())[codes[i]] + "".join(f"; {text}" for text, ok in met if not np.all(ok))
    return ValueError(f'At {point or "this point"}: {cause}. Pass on_error="nan" to skip such points.')


def _wanted_outputs(signature: _Signature, outputs: Iterable[str] | None, on_error: str) -> set[str]:
    if on_error not in ("raise", "nan"):
        raise ValueError(f'on_error must be "raise" or "nan", not {on_error!r}')
    wanted = {outputs} if isinstance(outputs, str) else set(signature.outputs if outputs is None else outputs)
    if not wanted or not wanted <= set(signature.outputs):
        raise ValueError(f"outputs must be some of {', '.join(signature.outputs)}, not {outputs!r}")
    return wanted


def _evaluate(
    signature: _Signature,
    run: Callable[..., None],
    values: list[ArrayLike],
    outputs: Iterable[str] | None,
    on_error: str,
) -> list[Value]:
    """The outputs and then the status, in the shape that the parameters broadcast to."""
    wanted = _wanted_outputs(signature, outputs, on_error)
    _check_alignment(signature.parameters, values)
    arrays = [_numbers(name, v, t) for (name, t), v in zip(signature.parameters.items(), values, strict=True)]
    shape = np.broadcast_shapes(*{array.shape for array in arrays})
    codes = np.zeros(shape, np.uint8).ravel()
    kinds = signature.outputs.items()
    results: list[Value] = [np.empty(len(codes), t) if name in wanted else None for name, t in kinds]
    run(signature, arrays, results, codes, on_error == "raise")
    if not codes.any():
        status = np.broadcast_to(_STATUS_NAMES[:1].reshape(()), shape)
    elif on_error == "raise":
        raise _refusal(signature, arrays, codes)
    else:
        status = np.empty(shape, object)
        for first in range(0, len(codes), _BLOCK):
            status.reshape(-1)[first : first + _BLOCK] = _STATUS_NAMES[codes[first : first + _BLOCK]]
    found = [np.broadcast_to(np.nan, shape) if r is None else r.reshape(shape) for r in results]
    return [*found, status] if shape else [*(value[()] for value in found), np.str_(status[()])]


def _with_own_names(evaluate: Any, names: dict[str, str]) -> Any:
    """`evaluate`, which also takes the author's names that Python's syntax does not, as in `**frame`."""

    @wraps(evaluate)
    def renaming(**given: Any) -> Any:
        return evaluate(**{names[name]: given.pop(name) for name in names if name in given}, **given)

    return renaming
