"""The guard of generated modules, against mpmath."""

from functools import partial

import mpmath as mp
import numpy as np
import pytest

from resolvent.derive.runtime import functions
from resolvent.derive.runtime.guard import _guarded, _refine
from resolvent.derive.runtime.tracked import _Tracked
from resolvent.derive.runtime.wide import _precision, _widen

ANALYTIC = {
    **{getattr(np, n): getattr(mp, n) for n in ("sqrt", "exp", "expm1", "log", "log1p", "sign", "conj")},
    **{getattr(np, n): getattr(mp, n) for n in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{getattr(np, "arc" + n): getattr(mp, "a" + n) for n in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    np.abs: abs,
    np.angle: mp.arg,
    lambda x: x**-3: lambda x: x**-3,
    lambda x: x**1.5: lambda x: x**1.5,
}
REAL = {
    functions._erf: mp.erf,
    functions._erfc: mp.erfc,
    functions._erfcx: lambda x: mp.erfc(x) * mp.exp(x * x),
    functions._ndtr: mp.ncdf,
    functions._expit: lambda x: 1 / (1 + mp.exp(-x)),
    lambda x: np.logaddexp(0, x): lambda x: mp.log1p(mp.exp(x)),
    lambda x: np.arctan2(x, -2): lambda x: mp.atan2(x, -2),
    lambda x: np.maximum(x, 0.5) + np.heaviside(x, 0.5): lambda x: max(x, 0.5) + (x > 0),
}
REALS = np.array([s * x for x in (1e-70, 1e-9, 0.3, 1 - 1e-12, 1.7, 9.0, 25.0, 600.0) for s in (1, -1)])
COMPLEX = np.array([r * u for r in (1e-70, 1e-9, 0.7, 40) for u in (1 + 2j, -1 + 1e-9j, -2 - 1j, 1e-9 - 1j)])
CASES = [(*pair, REALS) for pair in (ANALYTIC | REAL).items()] + [(*p, COMPLEX) for p in ANALYTIC.items()]


@pytest.mark.parametrize(("function", "reference", "points"), CASES)
def test_wide_functions_have_all_their_digits(function, reference, points):
    with _precision(50), mp.workdps(200), np.errstate(all="ignore"):
        result = function(_widen(points))
        for x, re, im in zip(points, result.re, np.imag(result).re, strict=True):
            expected = reference(mp.mpmathify(x))
            if points is REALS and mp.im(expected):
                assert re.is_nan()
            else:
                assert abs(mp.mpc(str(re), str(im)) - expected) <= 1e-47 * abs(expected), x


@pytest.mark.parametrize(("function", "reference", "points"), CASES)
def test_tracked_bound_covers_the_error(function, reference, points):
    with mp.workdps(200), np.errstate(all="ignore"):
        result = function(_Tracked(points) / 3 * 2.75)
        for x, value, error in zip(points, result.value, result.error, strict=True):
            expected = reference(mp.mpmathify(x) / 3 * 2.75)
            if points is REALS and mp.im(expected):
                assert np.isnan(value), x
            elif abs(expected) > np.finfo(float).max:
                assert np.isinf(value), x
            else:
                assert abs(value - expected) <= error < 1e-9 * max(abs(value), 1), x


@pytest.mark.parametrize(
    "formula",
    [
        lambda f, x: (f.exp(x) - 1 - x) / x**2,
        lambda f, x: f.sqrt(x * x + 1) - x,
        lambda f, x: f.log(f.cosh(x)) - x * x / 2,
        lambda f, x: f.sqrt(1 + f.exp(-x)) - 1 + f.exp(-x),  # the same wrong value at 32 and 64 digits
        lambda f, x: f.exp(-x) * f.exp(x / 2),
        lambda f, x: (f.sin(x) - x) ** 2,
        lambda f, x: f.sqrt(x * 1j - 1) - 1j,
    ],
)
def test_guard_repairs_cancellation_overflow_and_underflow(formula):
    x = np.array([1e-60, 1e-9, 1e-3, 1.0, 300.0, 1000.0, 1e9])
    (value,), unsettled = _guarded(lambda one, pi, x: [formula(np, x)], [x])
    with mp.workdps(900):
        expected = [complex(formula(mp, mp.mpf(point))) for point in x]
    assert not unsettled.any()
    np.testing.assert_allclose(value, expected, rtol=3e-14, equal_nan=False)


def test_zeros_poles_jumps_and_undefined_points():
    def compute(one, pi, x):
        return [np.sin(pi * x), 1 / (x - 2), np.log(1 - x), np.exp(1000 * x), np.heaviside(x * x - 4, 0.5), 7]

    values, unsettled = _guarded(compute, [np.array([2.0])])
    np.testing.assert_array_equal(np.ravel(values), [0, np.nan, np.nan, np.inf, 0.5, 7])
    assert not unsettled.any()


def test_a_comparison_that_rounding_decides_is_redone():
    (value,), _ = _guarded(
        lambda one, pi, x: [np.where((1 + x > 1) & (x < 1), 1, 0)], [np.array([1e-30, -1])]
    )
    np.testing.assert_array_equal(value, [1, 0])


@pytest.mark.parametrize(
    ("formula", "x"),
    [
        (lambda x: np.log(np.exp(x) + 1), 1e30),
        (lambda x: (np.sqrt(1 + np.exp(-x)) - 1) * np.exp(x), 5000),
        (lambda x: np.log(np.cosh(np.exp(-x)) - 1), 5000),
        (lambda x: np.log(1 - np.tanh(x)), 5000),
    ],
)
def test_a_value_beyond_every_precision_is_not_settled(formula, x):
    (value,), unsettled = _guarded(lambda one, pi, x: [formula(x) / (x * x - 9)], [np.array([x, 3.0])])
    assert np.isnan(value).all()
    np.testing.assert_array_equal(unsettled, [True, False])


def test_plain_points_stay_in_float64():
    calls = []
    _guarded(lambda one, pi, x: calls.append(x) or [np.tanh(x) * x / (1 + pi * x)], [np.linspace(0, 50, 99)])
    assert len(calls) == 1


def test_only_values_in_doubt_are_redone():
    calls = []

    def outputs(wanted, one, pi, x):
        calls.append(wanted)
        formulas = [2 * x, (1 + x) - 1, (1 + x**4) - 1]
        return [value if flag else 0.0 for flag, value in zip(wanted, formulas, strict=True)]

    values, unsettled = _guarded(partial(outputs, [True] * 3), [np.array([1e-9])])
    np.testing.assert_allclose(np.ravel(values), [2e-9, 1e-9, 1e-36], rtol=3e-14)
    assert calls[:3] == [[True, True, True], [False, True, True], [False, False, True]]
    assert not unsettled.any()


def test_roots_are_refined_where_the_output_needs_it():
    def equations(a, b, p):
        return [a * b - 1 - p, a - b], [[b, a], [1, -1]]

    p = np.array([1e-30, 1e-9, 3.0])
    compute = lambda one, pi, a, b, p: [_refine(equations, [a, b], [p])[0] - 1]  # noqa: E731
    (value,), _ = _guarded(compute, [np.sqrt(1 + p), np.sqrt(1 + p), p])
    np.testing.assert_allclose(value, np.expm1(np.log1p(p) / 2), rtol=3e-14)


@pytest.mark.parametrize(
    ("equations", "start", "expected"),
    [
        (lambda m, p: ([m * m - 2 * m + p], [[2 * m - 2]]), 1 + 1e-8, 1),
        (lambda m, p: ([m - np.tanh(p * m / 2)], [[1 - p / 2 / np.cosh(p * m / 2) ** 2]]), 1e-17, 0),
        (lambda m, p: ([m - np.tanh(p * m)], [[1 - p / np.cosh(p * m) ** 2]]), 1e-8, 0),
        (lambda m, p: ([m * m + p], [[2 * m]]), 0.3, np.nan),
    ],
)
def test_double_zero_and_missing_roots(equations, start, expected):
    (value,), _ = _guarded(
        lambda one, pi, m, p: _refine(equations, [m], [p]), [np.array([start]), np.ones(1)]
    )
    np.testing.assert_allclose(value, expected, rtol=1e-15)
