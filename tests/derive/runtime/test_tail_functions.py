"""The Gaussian functions and log cosh keep the digits that their rules promise, in every kind of number."""

import mpmath as mp
import numpy as np
import pytest

from resolvent.derive.runtime import functions
from resolvent.derive.runtime.pairs import _pair
from resolvent.derive.runtime.tracked import _Tracked
from resolvent.derive.runtime.wide import _precision, _widen

EXACT = {
    "erf": mp.erf,
    "erfc": mp.erfc,
    "erfcx": lambda x: mp.erfc(x) * mp.exp(x * x),
    "ndtr": mp.ncdf,
    "log_ndtr": lambda x: mp.log1p(-mp.ncdf(-x)) if x > 0 else mp.log(mp.ncdf(x)),
    "inverse_mills": lambda x: mp.npdf(x) / mp.ncdf(x),
    "mills_gap": lambda x: x + mp.npdf(x) / mp.ncdf(x),
    "log_cosh": lambda x: mp.log1p(2 * mp.sinh(x / 2) ** 2),
}
NEW = ["log_ndtr", "inverse_mills", "mills_gap", "log_cosh"]
SIZES = np.array([1e-30, 1e-9, 0.124, 0.126, 0.177, 8.37, 8.38, 11.84, 11.85, *np.geomspace(0.01, 26, 40)])
POINTS = np.array([0, *SIZES, *-SIZES])
FAR = np.array([*POINTS, 35.7, -35.7, -51.3, -1234.5, -3e9, -1e21])


def points(name):
    return FAR if name in NEW else POINTS


def errors(name, x, *words):
    with mp.workdps(130):
        found = [
            sum(mp.mpf(str(w) if hasattr(w, "sqrt") else w) for w in parts)
            for parts in zip(*words, strict=True)
        ]
        return np.array([float(abs(f - EXACT[name](mp.mpf(u)))) for u, f in zip(x, found, strict=True)])


@pytest.mark.parametrize("name", NEW)
def test_floats_are_within_a_bound_that_passes_the_guard(name):
    found = getattr(functions, f"_{name}")(_Tracked(FAR))
    assert np.all(errors(name, FAR, found.value) <= found.error)
    assert np.all(found.error <= 3e-15 * np.abs(found.value))


@pytest.mark.parametrize("name", EXACT)
def test_pairs_have_27_digits(name):
    with np.errstate(all="ignore"):
        found = getattr(functions, f"_{name}")(_pair(points(name)))
    assert np.all(errors(name, points(name), found.hi, found.lo) <= 2.0**-88 * np.abs(found.hi) + 1e-321)


@pytest.mark.parametrize("name", NEW)
def test_decimals_have_their_digits(name):
    with _precision(40):
        found = getattr(functions, f"_{name}")(_widen(FAR)).re
    assert np.all(errors(name, FAR, found) <= 1e-39 * np.abs(found.astype(float)))


@pytest.mark.parametrize("name", NEW)
def test_the_rule_bounds_the_slope_closely(name):
    function, x = getattr(functions, f"_{name}"), POINTS[np.abs(POINTS) > 1e-3]
    with mp.workdps(30):
        slopes = np.array([float(abs(mp.diff(EXACT[name], u))) for u in x])
    ratio = np.abs(function.rule.slopes[0](function(x), x)) / slopes
    assert ratio.min() > 1 - 1e-12 and ratio.max() < 3


@pytest.mark.parametrize("name", NEW)
def test_complex_arguments_take_the_principal_value(name):
    z = np.array([0.5 + 0.25j, -2 + 3j, 1 + 4j])
    found = getattr(functions, f"_{name}")(_Tracked(z))
    exact = (lambda u: mp.log(mp.ncdf(u))) if name == "log_ndtr" else EXACT[name]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mp, "ncdf", lambda u: mp.erfc(-u / mp.sqrt(2)) / 2)
        np.testing.assert_allclose(found.value, [complex(exact(mp.mpc(u))) for u in z], rtol=1e-12)
