"""_Far against mpmath, at magnitudes far beyond float64."""

import numpy as np
import pytest
from mpmath import mp

from resolvent.derive.runtime.far import _Far

EXPONENTS = [-5000, -1100, -120, -40, -1, 0, 3, 9, 40, 120, 1100, 5000]
NUMBERS = [(m, e) for m in (0.7, -0.6) for e in EXPONENTS] + [(0.0, 0)]
NAMES = ["sqrt", "exp", "expm1", "sinh", "cosh", "log", "log1p", "sin", "cos", "tan", "tanh", "sign"]
UNARY = {getattr(np, name): getattr(mp, name) for name in NAMES}
UNARY |= {getattr(np, f"arc{x}"): getattr(mp, f"a{x}") for x in ("sin", "cos", "tan", "sinh", "cosh", "tanh")}
UNARY |= {lambda x, p=p: x**p: lambda x, p=p: x**p for p in (2, 7, 0.75, -2.5, 2000.0)} | {abs: abs}
BINARY = {np.add: mp.fadd, np.subtract: mp.fsub, np.multiply: mp.fmul, np.divide: mp.fdiv}
BINARY |= {np.maximum: max, np.minimum: min, np.arctan2: mp.atan2}


def agrees(function, reference, numbers, tolerance):
    with np.errstate(all="ignore"), mp.workdps(40):
        found = function(*(_Far(np.float64(m), e) for m, e in numbers))
        try:
            exact = reference(*(mp.ldexp(m, e) for m, e in numbers))
        except ZeroDivisionError:
            exact = mp.inf
        if exact.imag or not mp.isfinite(exact):
            return np.isnan(found.m)
        return abs(mp.ldexp(float(found.m), int(found.e) if found.m else 0) - exact) <= tolerance * abs(exact)


@pytest.mark.parametrize("function", UNARY, ids=range(len(UNARY)))
def test_functions(function):
    is_steep = function in (np.exp, np.expm1, np.sinh, np.cosh)
    most = 9 if is_steep else 1000 if function in (np.sin, np.cos, np.tan) else 5000
    tolerance = 1e-12 if function.__name__ == "<lambda>" else 2e-14 if is_steep else 1e-15
    assert [
        x for x in NUMBERS if x[1] <= most and not agrees(function, UNARY[function], [x], tolerance)
    ] == []


@pytest.mark.parametrize("function", BINARY)
def test_arithmetic(function):
    pairs = [(x, y) for x in NUMBERS[::2] for y in NUMBERS[::3]]
    assert [pair for pair in pairs if not agrees(function, BINARY[function], pair, 1e-15)] == []


@np.errstate(all="ignore")
def test_exponentials_beyond_float64():
    x = _Far(np.array([1e3, 1e6, 1e300]))
    np.testing.assert_allclose(np.log(np.expm1(x) + np.cosh(x)).over(0), x.over(0) + np.log(1.5), rtol=1e-15)
    assert (x * x * np.exp(-x * x)).over(0).tolist() == [0, 0, 0]
