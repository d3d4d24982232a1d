"""The committed evaluators: up to date, accurate over the stated ranges, and with the right properties."""

import itertools
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from resolvent.api.regeneration import FOLDER, differences, expected_files
from resolvent.checks.accuracy import check_accuracy, kernel_values
from resolvent.derive.calculus.derivation import derive
from resolvent.derive.calculus.lowering import lower
from resolvent.derive.models import built_in
from resolvent.generated import log_determinant, two_layer

quick = settings(derandomize=True, max_examples=60, deadline=None)


def magnitudes(decades):
    return st.floats(-decades, decades).map(lambda exponent: 10.0**exponent)


NETWORKS = st.fixed_dictionaries(
    {
        "xi": magnitudes(2),
        "nu": st.just(0.0) | magnitudes(2),
        "beta1": magnitudes(4),
        "gamma0": magnitudes(4),
        "noise_var": magnitudes(12),
        "alpha2": magnitudes(1),
    }
)


@pytest.mark.slow
def test_no_file_is_stale_or_orphaned():
    assert differences(FOLDER, expected_files()) == {}, "run `resolvent regenerate`"


@pytest.mark.parametrize("name", ["two_layer", "log_determinant", "least_squares"])
def test_modules_stand_alone(name):
    script = f"import sys, {name}; assert not {{'sympy', 'mpmath', 'resolvent'}} & set(sys.modules)"
    subprocess.run([sys.executable, "-B", "-c", script], cwd=FOLDER, check=True)


def assert_accurate(name, module, points):
    kernel = lower(derive(built_in(name)))
    exact = [{key: sp.S(value) for key, value in point.items()} for point in points]
    check = check_accuracy(name, "", module, kernel, partial(kernel_values, kernel), exact)
    assert check.passed, check.failures
    assert check.points == len(points)


@pytest.mark.slow
@pytest.mark.parametrize("nu", [0.0, 0.03])
def test_two_layer_over_its_ranges_and_thresholds(nu):
    ratios = [1e-4, 0.25, 1.0, 4.0, 1e4]
    grid = itertools.product(ratios, ratios, [1e-12, 1e-5, 1.0, 1e12])
    points = [dict(xi=0.37, nu=nu, beta1=b, gamma0=g, noise_var=s, alpha2=1.0) for b, g, s in grid]  # noqa: C408
    assert_accurate("two-layer", two_layer, points)


@pytest.mark.slow
@pytest.mark.parametrize("sources", [(0.0, 0.0), (0.2, 0.4)])
def test_log_determinant_near_the_real_axis(sources):
    fixed = {"s1": sources[0], "s2": sources[1], "xi": 0.35}
    grid = itertools.product(
        [0, 0.3, -1.9, 30], [0.0, 0.05], [(1.0, 1.0), (0.5, 2.0), (1e4, 1e-4), (1e-4, 1e4)]
    )
    points = [{"t": x + 1e-6j, **fixed, "nu": nu, "beta1": b, "gamma0": g} for x, nu, (b, g) in grid]
    assert_accurate("log-determinant", log_determinant, points)


@quick
@given(NETWORKS)
def test_bounds_are_positive_and_below_the_variance_of_the_target(network):
    result = two_layer.evaluate(**network)
    assert 0 < result.B1 <= network["xi"] / network["alpha2"] * (1 + 1e-13)
    assert 0 < result.B2 <= (network["xi"] + network["nu"]) / network["alpha2"] * (1 + 1e-13)
    assert result.bound == max(result.B1, result.B2)


@quick
@given(NETWORKS)
def test_bounds_rise_with_the_noise(network):
    result = two_layer.evaluate(**{**network, "noise_var": network["noise_var"] * np.array([1, 2])})
    for quiet, noisy in (result.B1, result.B2):
        assert quiet <= noisy * (1 + 1e-13)


@quick
@given(NETWORKS, st.floats(-5, 5), st.floats(-6, 3), st.floats(-1, 1), st.floats(-1, 1))
def test_transforms_map_the_upper_half_plane_to_itself(network, x, exponent, s1, s2):
    model = {name: network[name] for name in ("xi", "nu", "beta1", "gamma0")}
    height = 10.0**exponent
    result = log_determinant.evaluate(t=x + 1j * height, s1=s1, s2=s2, **model)
    for m, mass in ((result.m1, model["beta1"]), (result.m2, 1 / model["gamma0"])):
        assert m.imag > 0
        assert abs(m) <= mass / height * (1 + 1e-9)


def test_broadcasting_across_blocks():
    noise, ratio = np.geomspace(1e-3, 1e3, 150)[:, None], np.geomspace(0.1, 10, 70)
    result = two_layer.evaluate(xi=0.3, nu=0.1, beta1=2, gamma0=ratio, noise_var=noise)
    single = two_layer.evaluate(xi=0.3, nu=0.1, beta1=2, gamma0=ratio[11], noise_var=noise[140, 0])
    assert result.B2.shape == result.status.shape == (150, 70)
    assert result.B2[140, 11] == pytest.approx(single.B2, rel=1e-14)
    assert two_layer.evaluate(xi=[], nu=0, beta1=1, gamma0=1, noise_var=1).B2.shape == (0,)


def test_a_bad_point_raises_or_is_marked():
    point = {"xi": 0.3, "nu": 0.1, "beta1": 2, "gamma0": 1, "noise_var": [1, -1, np.nan]}
    with pytest.raises(ValueError, match=r"noise_var=-1\.0.*noise_var must be positive"):
        two_layer.evaluate(**point)
    result = two_layer.evaluate(**point, on_error="nan")
    assert result.status.tolist() == ["ok", "outside_domain", "outside_domain"]
    assert np.isnan(result.B2).tolist() == [False, True, True]
    with pytest.raises(TypeError, match="real numbers"):
        two_layer.evaluate(**{**point, "noise_var": 1j})
