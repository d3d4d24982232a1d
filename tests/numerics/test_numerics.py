"""Quadrature, differences and roots, against values known in closed form."""

import pytest
from mpmath import mp

from resolvent.numerics.errors import ConvergenceError
from resolvent.numerics.quadrature import (
    integrate,
    marchenko_pastur_mean,
    normal_mean,
    sign_changes,
)
from resolvent.numerics.roots import continue_from_infinity, polish
from resolvent.numerics.two_layer_reference import moments


@pytest.fixture(autouse=True)
def twenty_digits():
    with mp.workdps(20):
        yield


NORMAL_MEANS = {
    "tiny": (lambda z: z**4 / 10**80, [], lambda: mp.mpf(3) / 10**80),
    "far mass": (lambda z: mp.exp(25 * z), [], lambda: mp.exp(312.5)),
    "kink": (lambda z: max(z - 1, 0), [1], lambda: mp.npdf(1) - mp.ncdf(-1)),
    "unannounced kink": (lambda z: max(z - 1, 0), [], lambda: mp.npdf(1) - mp.ncdf(-1)),
    "far jump": (lambda z: z > 30, [30], lambda: mp.ncdf(-30)),
    "bump": (
        lambda z: mp.exp(-5000 * (z - 3) ** 2),
        [3],
        lambda: mp.exp(mp.mpf(-45000) / 10001) / mp.sqrt(10001),
    ),
    "singular": (lambda z: abs(z) ** -0.5, [], lambda: mp.gamma(0.25) / mp.sqrt(mp.pi * mp.sqrt(2))),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", NORMAL_MEANS)
def test_normal_mean_lies_within_its_small_error(case):
    f, breakpoints, closed_form = NORMAL_MEANS[case]
    value, error = normal_mean(f, breakpoints)
    with mp.workdps(40):
        assert abs(value - closed_form()) <= error <= 1e-19 * value


@pytest.mark.parametrize("ratio", [1e-4, 0.5, 1, 1 + 2**-30, 4])
def test_marchenko_pastur_has_the_narayana_moments(ratio):
    c = mp.mpf(ratio)
    for power, expected in [(0, 1), (1, 1), (3, 1 + 3 * c + c**2)]:
        assert abs(marchenko_pastur_mean(lambda s, k=power: s**k, c).value / expected - 1) < 1e-19


def test_marchenko_pastur_counts_the_atom_below_a_jump():
    value = marchenko_pastur_mean(lambda s: s < 1, 2, [1]).value
    assert abs(value - (1 + 1 / mp.pi) / 2) < 1e-19


def test_an_integrand_that_cancels_reports_its_rounding():
    value, error = normal_mean(lambda z: (10**12 + z**2) - 10**12)
    assert 0 < abs(value - 1) <= error < 1e-12


def test_divergent_integrals_raise():
    with mp.workdps(8):
        with pytest.raises(ConvergenceError):
            integrate(lambda x: 1 / x, [0, 1])
        with pytest.raises(ConvergenceError):
            normal_mean(lambda z: mp.exp(z**2))


def test_sign_changes_are_located_to_the_working_precision():
    low, middle, high = sorted(set(sign_changes(lambda x: x**3 - 2 * x, range(-3, 4))))
    assert middle == 0
    assert abs(low + mp.sqrt(2)) + abs(high - mp.sqrt(2)) < 1e-19


@pytest.mark.parametrize("v", ["0.01", "0.7", "1e12"])
def test_the_mean_square_slope_keeps_its_digits_at_a_cusp(v):
    v = mp.mpf(v)
    with mp.workdps(12):
        found = moments(lambda x: 1 + abs(x) ** 1.5, [0], sigma_x=v, alpha=1)["eta1"]
    assert abs(found / (9 * v**3 / 4 * mp.sqrt(2 / mp.pi)) - 1) < 1e-12


def test_the_mean_square_slope_converges_with_a_kink_away_from_zero():
    found = moments(lambda x: max(x - 1, 0), [1], sigma_x=mp.mpf(3), alpha=1)["eta1"]
    assert abs(found / (9 * mp.ncdf(-mp.one / 3)) - 1) < 1e-19


def test_polish_ignores_the_scale_of_equations_and_unknowns():
    a, b = polish(lambda x: [(x[0] * x[1] - 2) / 10**50, 10**50 * (x[1] - 10**20 * x[0])], [1e-10, 1e10])
    assert abs(a * 10**10 / mp.sqrt(2) - 1) + abs(b / 10**10 / mp.sqrt(2) - 1) < 1e-19


def test_polish_rejects_a_small_residual_that_is_no_root():
    with pytest.raises(ConvergenceError):
        polish(lambda x: [x[0] ** 2 + mp.mpf(10) ** -30], [1])


@pytest.mark.parametrize("z", [0.5 + 1e-6j, -3 + 1e-9j, 2 + 1e-6j, 1e5j])
def test_continuation_gives_the_semicircle_branch(z):
    z = mp.mpc(z)
    (m,) = continue_from_infinity(lambda w, x: [x[0] ** 2 + w * x[0] + 1], 1, z, 100)
    assert abs(m * (z + mp.sqrt(z - 2) * mp.sqrt(z + 2)) / 2 + 1) < 1e-17
