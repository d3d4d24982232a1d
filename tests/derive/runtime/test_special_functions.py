"""The special functions in each kind of number, against mpmath."""

import mpmath as mp
import numpy as np
import pytest

from resolvent.derive.runtime import functions as runtime
from resolvent.derive.runtime.guard import _guarded
from resolvent.derive.runtime.intervals import _Interval
from resolvent.derive.runtime.tracked import _Tracked


def owens_t(h, a):
    """Over the angle, scaled to [0, 1] and cut beside the peak at 0."""
    end = mp.atan(a)
    cuts = [0, *(c / abs(h * end) for c in (1, 4, 12) if c < abs(h * end)), 1]
    mean = mp.quad(lambda t: mp.exp(-((h * mp.tan(end * t)) ** 2) / 2), cuts)
    return mp.exp(-h * h / 2) * end * mean / (2 * mp.pi)


def binomial(n, k):
    return 0 if k < 0 and k == int(k) else mp.binomial(n, k)


def polygamma(n):
    return lambda z: runtime._polygamma(z, n), lambda z: mp.psi(n, z)


def spread(low, high, count=25, signs=(1,)):
    rng = np.random.default_rng(0)
    return list(10 ** rng.uniform(low, high, count) * rng.choice(signs, count))


REALS = [*spread(-3, 2.2, 40, (1, -1)), 1e-300, 1 + 2e-16, 1.4616321449683623, 2 - 1e-9, -3 + 1e-15, -171.5]
COMPLEX = [r * u for r in (1e-9, 0.7, 3.1, 40) for u in (1 + 2j, -1 + 1e-9j, -2 - 1j, 1e-9 - 1j)]
CHOICES = [(50, 25), (1000, 400), (1e15, 3), (1e300, 0.5), (-3, 5), (-2.5, 7), (3, 5), (4, -1), (2.5, 1e9)]
CHOICES += [(1e-30, 2), (0.5, -1.25), (-7.25, 0.1), (7.5, 3.25), (150.3, 70.7), (2.5, 3.5), (1e9, 1e9 - 2)]
TAILS = [(30, 0.5), (30, 1e-9), (8, 1), (6, 0.999999), (1e-9, 1e9), (37, 5), (0, 3), (0.5, 1e-200)]
CASES = {
    "gamma": (runtime._gamma, mp.gamma, [*REALS, 171.6, -1e9 - 0.5]),
    "complex gamma": (runtime._gamma, mp.gamma, COMPLEX),
    "loggamma": (runtime._loggamma, mp.loggamma, [*map(abs, REALS), *np.linspace(0.8, 2.2, 15), 1, 2, 1e300]),
    "complex loggamma": (runtime._loggamma, mp.loggamma, [*COMPLEX, -2.5 + 0j, 1 + 1e-9j]),
    "digamma": (*polygamma(0), [*REALS, 1e300]),
    "trigamma": (*polygamma(1), [x for x in REALS if abs(x) > 1e-99]),
    "polygamma 4": (*polygamma(4), [x for x in REALS if abs(x) > 1e-9]),
    "complex digamma": (*polygamma(0), COMPLEX),
    "complex polygamma 2": (*polygamma(2), COMPLEX),
    "binomial": (runtime._binomial, binomial, CHOICES),
    "lambertw": (runtime._lambertw, mp.lambertw, [*spread(-20, 300), -0.3678794411714423, -0.3678, -0.2, 0]),
    "complex lambertw": (runtime._lambertw, mp.lambertw, [*COMPLEX, -0.5 + 0j, -1e200 + 0j, -0.368 - 1e-9j]),
    "owens_t": (
        runtime._owens_t,
        owens_t,
        [*TAILS, *zip(spread(-2, 1, 9), spread(-2, 2, 10, (1, -1))[1:], strict=True)],
    ),
}


@pytest.mark.parametrize(("function", "reference", "points"), CASES.values(), ids=CASES)
def test_the_bound_covers_float64_and_the_guard_repairs_it(function, reference, points):
    columns = list(np.atleast_2d(np.array(points).T))
    with np.errstate(all="ignore"), mp.workdps(400 if reference is binomial else 40):
        tracked = function(*map(_Tracked, columns))
        (values,), unsettled = _guarded(lambda one, pi, *x: [function(*x)], columns)
        assert not unsettled.any()
        for i, point in enumerate(zip(*columns, strict=True)):
            expected = reference(*map(mp.mpmathify, point))
            assert abs(values[i] - expected) <= 3e-14 * abs(expected) + 5e-324, point
            assert not abs(tracked.value[i] - expected) > tracked.error[i], point


@pytest.mark.parametrize(
    ("function", "point"),
    [
        (runtime._gamma, [0]),
        (runtime._gamma, [-3]),
        (runtime._loggamma, [0]),
        (runtime._loggamma, [-0.5]),
        (polygamma(1)[0], [-2]),
        (runtime._binomial, [-2, 0.5]),
        (runtime._lambertw, [-0.36787944117144233]),
    ],
)
def test_a_pole_or_a_value_off_the_real_line_is_undefined(function, point):
    (value,), unsettled = _guarded(lambda one, pi, *x: [function(*x)], [np.array([x], float) for x in point])
    assert np.isnan(value) and not unsettled


@pytest.mark.parametrize(
    "function",
    [runtime._gamma, runtime._loggamma, runtime._lambertw, lambda h: runtime._owens_t(h, h + 1)]
    + [polygamma(n)[0] for n in range(3)],
)
def test_an_interval_holds_every_value(function):
    low, high = np.array([(0, 1), (1, 2), (3, 90), (-0.9, -0.1), (-2.9, -2.2), (-1.5, -0.5), (-0.3, 0.4)]).T
    with np.errstate(all="ignore"):
        found, values = function(_Interval(low, high)), function(np.linspace(low, high, 400))
    assert np.all((found.low <= values) & (values <= found.high) | np.isnan(values))
    assert np.isfinite(found.low[1:3]).all() and np.isfinite(found.high[1:3]).all()
