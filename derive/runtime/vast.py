"""Matrices with an exponent for each entry, for a call in which float64 has overflowed or underflowed."""

from typing import Any

import numpy as np

# Near 0 each of these is x to rounding, and far from 0 each of those is log(c*x).
_LIKE_X = ("sin", "tan", "sinh", "tanh", "arcsin", "arctan", "arcsinh", "arctanh", "expm1", "log1p")
_LIKE_LOG = {"log1p": 1, "arcsinh": 2, "arccosh": 2}


def _times_power(m: Any, e: Any) -> Any:
    """m * 2**e."""
    k = np.clip(np.nan_to_num(e), -9999, 9999).astype(np.intc)
    return np.ldexp(m.real, k) + 1j * np.ldexp(m.imag, k) if np.iscomplexobj(m) else np.ldexp(m, k)


def _top(e: Any, axis: Any = None) -> Any:
    """The largest exponent, or 0 if every entry is 0."""
    return np.nan_to_num(np.max(e, axis, keepdims=axis is not None), neginf=0)


class _Vast(np.lib.mixins.NDArrayOperatorsMixin):
    """m * 2**e, real or complex. What has no value, or none that is known, is NaN."""

    @np.errstate(all="ignore")
    def __init__(self, m: Any, e: Any = 0.0) -> None:
        m, e = (m.m, m.e + e) if isinstance(m, _Vast) else (np.asarray(m * 1.0), e)
        shift = np.frexp(np.abs(m))[1]
        self.e: Any = np.where(m == 0, -np.inf, e + shift * 1.0)
        self.m: Any = np.where(np.isfinite(m) & (self.e < np.inf), _times_power(m, -shift), np.nan)
        self.shape = self.m.shape

    @np.errstate(all="ignore")
    def over(self, e: Any = 0) -> Any:
        """In float64, divided by 2**e."""
        return _times_power(self.m, self.e - e)

    def __len__(self) -> int:
        return len(self.m)

    def __getitem__(self, index: Any) -> "_Vast":
        return _Vast(self.m[index], self.e[index])

    def __getattr__(self, name: str) -> Any:
        if name == "T":
            return _Vast(self.m.T, self.e.T)
        if name not in ("copy", "ravel", "reshape", "swapaxes"):
            raise AttributeError(name)
        return lambda *a, **k: _Vast(getattr(self.m, name)(*a, **k), getattr(self.e, name)(*a, **k))

    @np.errstate(all="ignore")
    def __array_function__(self, f: Any, _: Any, given: Any, options: Any) -> Any:
        if f is np.where:
            a, b = map(_Vast, given[1:])
            return _Vast(f(given[0], a.m, b.m), f(given[0], a.e, b.e))
        if f is np.block:
            return _Vast(*(f([[getattr(_Vast(x), k) for x in row] for row in given[0]]) for k in "me"))
        a, b = _Vast(given[0]), _Vast(given[-1])
        if f in (np.diag, np.diagonal, np.atleast_2d):
            return _Vast(f(a.m, **options), f(a.e, **options))
        if f is np.full_like:
            return b * np.ones(a.shape)
        if f is np.outer:
            return a[:, None] * b
        if f is np.kron:
            return (a[:, None, :, None] * b[:, None]).reshape(len(a) * len(b), -1)
        if f is np.trace:
            return np.sum(np.diagonal(a, **options), axis=-1)
        if f is np.sum:
            e = _top(a.e, axis := options.get("axis"))
            return _Vast(f(a.over(e), axis), np.squeeze(e, axis))
        if f in (np.real, np.imag, np.angle):
            return _Vast(f(a.m), 0 if f is np.angle else a.e)
        if f is np.linalg.matrix_power:
            if (k := given[1]) in (0, 1):
                return a if k else np.eye(len(a))
            return f(np.linalg.inv(a), -k) if k < 0 else f(a @ a, k // 2) @ f(a, k % 2)
        rows = _top(a.e, 1)
        plain = a.over(rows + (columns := _top(a.e - rows, 0)))
        if f in (np.linalg.inv, np.linalg.solve):
            inverse = _Vast(np.linalg.inv(plain), -(rows + columns).T)
            return inverse if f is np.linalg.inv else inverse @ b
        sign, logarithm = np.linalg.slogdet(plain)
        if f is np.linalg.slogdet:
            return _Vast(sign), _Vast(logarithm + (rows.sum() + columns.sum()) * np.log(2))
        if f is np.linalg.det:
            return _Vast(sign, rows.sum() + columns.sum()) * _vast_exp(_Vast(logarithm if sign else 0))
        return NotImplemented

    @np.errstate(all="ignore")
    def __array_ufunc__(self, f: Any, _: str, *operands: Any) -> Any:
        name, a, b = f.__name__, _Vast(operands[0]), _Vast(operands[-1])
        if name == "matmul":
            return _vast_product(a, b)
        if name in ("multiply", "divide"):
            e = a.e + b.e if name == "multiply" else a.e - b.e
            # So large an exponent is rounded, so it must not cancel.
            return _Vast(np.where((abs(a.e) > 2.0**50) & (abs(e) < 2.0**40), np.nan, f(a.m, b.m)), e)
        if name in ("add", "subtract", "negative", "positive", "absolute", "conjugate"):
            e = np.maximum(a.e, b.e)
            return _Vast(f(*(x.over(e) for x in (a, b)[: len(operands)])), e)
        if name.startswith(("less", "greater", "equal", "not_equal")):
            return f((a - b).m, 0)
        if name in ("maximum", "minimum"):
            return np.where(f((a - b).m, 0) != 0, a, b) + 0 * (a + b)
        if name in ("sign", "heaviside"):
            return _Vast(f(*(a.m, b.over())[: len(operands)]))
        if name == "sqrt":
            return _Vast(f(a.over(2 * (e := np.floor(a.e / 2)))), e)
        if name == "power":
            y, e = b.over(), np.where(a.m == 0, 0, a.e)
            if np.isrealobj(y) and np.all(abs(y) < 999):
                part, whole = np.modf(e * y)
                return _Vast(a.m**y * 2**part, whole)
            return np.sign(a.m) ** y * _vast_exp(b * np.log(abs(a) + (a.m == 0)))
        if name == "log":
            return _Vast(f(a.over(e := np.where(abs(a.e) < 999, 0, a.e))) + e * np.log(2))
        return _vast_function(f, a, b, [_Vast(x).over() for x in operands])


def _vast_exp(x: Any) -> Any:
    """The remainder by log(2) in float64 is exact, and the last term is what that constant lacks."""
    y = np.clip(x.over().real, -1e300, np.inf)
    whole = np.round((y - (rest := np.fmod(y, np.log(2)))) / np.log(2))
    rest = rest - np.clip(whole, -(2.0**50), 2.0**50) * 2.3190468138462996e-17
    return _Vast(np.exp(rest + 1j * x.over().imag if np.iscomplexobj(x.m) else rest), whole)


def _vast_function(f: Any, a: Any, b: Any, floats: list[Any]) -> Any:
    """In float64 where that holds the argument and the value, and elsewhere by its asymptote."""
    name, x = f.__name__, floats[0]
    if name == "exp":
        return _vast_exp(a)
    if name == "expit":
        return np.where(x.real < -40, _vast_exp(a), _Vast(f(x)))
    if name == "logaddexp":
        return np.maximum(a, b) + np.log1p(_vast_exp(-abs(a - b)))
    value = _Vast(f(*floats))
    if name in ("erfc", "ndtr"):
        z: Any = a if name == "erfc" else -a / np.sqrt(2)
        series = sum(np.prod(0.5 - np.arange(1, k + 1)) / z ** (2 * k) for k in range(8))
        tail = _vast_exp(-z * z) * series / (z * np.sqrt(np.pi) * (1 + (name == "ndtr")))
        return np.where(z.over().real > 25, tail, value)
    if name in ("sinh", "cosh", "expm1"):
        up, down = _vast_exp(a), _vast_exp(-a) * {"sinh": -1, "cosh": 1, "expm1": 0}[name]
        is_far = (x.real if name == "expm1" else abs(x.real)) > 700
        value = np.where(is_far, up if name == "expm1" else (up + down) / 2, value)  # type: ignore[assignment]
    if name in _LIKE_LOG:
        value = np.where(a.e > 999, np.log(_LIKE_LOG[name] * a), value)  # type: ignore[assignment]
    if name in _LIKE_X or name == "erf":
        return np.where(a.e < -999, a * (2 / np.sqrt(np.pi) if name == "erf" else 1), value)
    return np.where((value.m == 0) & (a.m != 0) & (abs(a.e) > 999), np.nan, value)


def _vast_product(a: Any, b: Any) -> Any:
    """With each row of a and column of b scaled. An entry that still underflows is summed term by term."""
    shape = a.shape[:-1] + b.shape[1:]
    a, b = a.reshape(-1, len(b)), b.reshape(len(b), -1)
    rows, columns = _top(a.e, 1), _top(b.e, 0)
    left, right = a.over(rows), b.over(columns)
    found = _Vast(left @ right, rows + columns)
    is_lost = (abs(left) @ abs(right) < 2.0**-900) & (abs(a.m) @ abs(b.m) > 0)
    for i in np.flatnonzero(is_lost.any(1)):
        row = np.sum(a[i] * b[:, is_lost[i]].T, axis=1)
        found.m[i, is_lost[i]], found.e[i, is_lost[i]] = row.m, row.e
    # So large an exponent is rounded, so it must not cancel.
    is_vague = (abs(rows) > 2.0**50) & (abs(found.e) < 2.0**40)
    return _Vast(np.where(is_vague, np.nan, found.m), found.e).reshape(shape)
