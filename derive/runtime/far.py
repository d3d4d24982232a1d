"""Float64 without its limits of range, for formulas that lose no digits except by overflow or underflow.

A module carries only the branches for the functions that it calls.
"""

from typing import Any

import numpy as np
from scipy import special


class _Far(np.lib.mixins.NDArrayOperatorsMixin):  # m * 2**e, which cannot overflow. A pole gives NaN.
    def __init__(self, m: Any, e: Any = 0) -> None:
        self.e = np.where(m == 0, -np.inf, e + np.frexp(m)[1])
        self.m = np.where(np.isinf(m) | np.isnan(self.e), np.nan, np.frexp(m)[0])

    def over(self, e: Any) -> Any:
        return np.ldexp(self.m, np.clip(np.nan_to_num(self.e - e), -9999, 9999).astype(np.intc))

    def __array_function__(self, f: Any, *call: Any) -> Any:
        truth, a, b = call[1][0], _Far(0) + call[1][1], _Far(0) + call[1][2]  # of np.where
        return _Far(np.where(truth, a.m, b.m), np.where(truth, a.e, b.e))

    def __array_ufunc__(self, f: Any, _: str, *operands: Any) -> Any:
        a, b = (x if isinstance(x, _Far) else _Far(x) for x in (operands[0], operands[-1]))
        if f in (np.multiply, np.divide):
            return _Far(f(a.m, b.m), a.e + b.e if f is np.multiply else a.e - b.e)
        if f in (np.sqrt,):
            return _Far(f(a.over(2 * (e := np.floor(a.e / 2)))), e)
        if f in (np.square, np.power) and isinstance(n := operands[-1], int) and 0 < n < 999:
            return _Far(a.m**n, a.e * n)
        if f in (np.power,):
            y, e = b.over(0), np.where(a.m == 0, 0, a.e - (abs(a.m) < 0.7))
            m, direct = abs(a.over(e)) + (a.m == 0), np.where(abs(y) < 999, y, 0)  # m is near 1
            (part, whole), (rest, more) = np.modf(e * y), np.modf((y - direct) * np.log2(m))
            return _Far(np.sign(a.m) ** y * m**direct * 2 ** (part + rest), whole + more)
        if f in (np.exp,):
            part, whole = np.modf((a.over(0) - (x := np.clip(a.over(0), -350, 350))) / np.log(2))
            return _Far(f(x) * 2**part, whole)
        if f in (np.expm1,):
            part, whole = np.modf(np.maximum(a.over(0) - 350, 0) / np.log(2))
            return _Far(f(np.minimum(a.over(tiny := np.minimum(a.e + 99, 0)), 350)) * 2**part, tiny + whole)
        if f in (np.sinh, np.cosh):
            part, whole = np.modf(np.maximum(abs(a.over(0)) - 350, 0) / np.log(2))
            tiny = np.minimum(a.e + 99, 0) if f is np.sinh else 0
            return _Far(f(np.clip(a.over(tiny), -350, 350)) * 2**part, tiny + whole)
        if f in (np.log,):
            return _Far(f(a.over(e := np.where(abs(a.e) < 999, 0, a.e))) + e * np.log(2))
        if f in (np.log1p, np.arcsinh, np.arccosh):
            tiny, huge = np.minimum(a.e + 99, 0), np.maximum(a.e - 99, 0)
            return _Far(f(a.over(tiny + huge)) + np.sign(a.m) * huge * np.log(2), tiny)
        if f in (np.sin, np.tan, np.tanh, np.arcsin, np.arctan, np.arctanh):
            return _Far(f(a.over(tiny := np.minimum(a.e + 99, 0))), tiny)
        if f in (np.cos, np.arccos, special.erf, special.erfc, special.ndtr):
            return _Far(f(a.over(0)))
        if f in (np.arctan2,):
            tiny = np.where(b.m > 0, np.minimum(a.e - b.e + 99, 0), 0)
            return _Far(f(a.over((e := np.maximum(a.e, b.e)) + tiny), b.over(e)), tiny)
        if f in (np.sign, np.heaviside):
            return _Far(f(*(a.m, b.over(0))[: f.nin]))
        if f in (np.maximum, np.minimum):
            return a * (is_first := 1.0 * (f((a - b).m, 0) != 0)) + b * (1 - is_first)
        if f in (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal):
            return f((a - b).m, 0)
        return _Far(f(*(x.over(np.maximum(a.e, b.e)) for x in (a, b)[: f.nin])), np.maximum(a.e, b.e))
