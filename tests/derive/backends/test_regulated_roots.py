"""The root that is followed from off the real axis, in floats and in balls, against closed forms."""

from dataclasses import replace
from functools import cache
from itertools import product

import mpmath as mp
import numpy as np
import pytest
import sympy as sp
from kernels_by_hand import at, kernel, system

from resolvent.derive.backends.balls.digits import precise_outputs
from resolvent.derive.backends.balls.roots import survey
from resolvent.derive.backends.numpy.loading import load_module
from resolvent.derive.backends.numpy.module import module_text
from resolvent.derive.kernel.stages import RegulatorPath
from resolvent.derive.language.domains import REAL, UPPER, Domain
from resolvent.derive.language.errors import UndefinedError
from resolvent.derive.language.model import Parameter

m, t, a = sp.symbols("m t a", real=True)
phi, epsilon = sp.symbols("phi epsilon", positive=True)
z, g = sp.symbols("z g")


def regulated(residual, unknown, shifted, domain=REAL):
    """residual(unknown, w) = 0 for the trace of inv(H + w), at w = shifted."""
    moved = residual(unknown, shifted - sp.I * epsilon)
    path = RegulatorPath(
        epsilon, (moved,), ((moved.diff(unknown),),), (sp.I / epsilon,), unknown, sp.im(shifted), "H + t*I"
    )
    return replace(system([(residual(unknown, shifted), 0)], {unknown: domain}), regulated=path)


def wishart(m, w):
    return 1 / m - w - 1 / (1 + phi * m)


def two_bands(m, w):
    return m - (1 / (w + 2 - m) + 1 / (w - 2 - m)) / 2


KERNELS = {
    "ridge": kernel([t, phi], [regulated(wishart, m, t)]),
    "bands": kernel([t], [regulated(two_bands, m, t)]),
    "both": kernel([t, phi], [regulated(wishart, m, t), regulated(lambda a, w: 1 / a - w + a, a, m + 2)]),
    "upper": replace(
        kernel([phi], [regulated(wishart, g, -z, Domain("complex"))]),
        parameters=(Parameter(z, UPPER), Parameter(phi, REAL)),
    ),
}


@cache
def evaluator(name):
    return load_module(module_text(KERNELS[name], guarded=True), name).evaluate


def precise(name, **point):
    return [complex(v.text) for v in precise_outputs([KERNELS[name]], at(**point), 17).values()]


@mp.workdps(80)
def marchenko_pastur(z, phi):
    z, phi = mp.mpc(z), mp.mpf(phi)
    root = mp.sqrt(z - (1 - mp.sqrt(phi)) ** 2) * mp.sqrt(z - (1 + mp.sqrt(phi)) ** 2)
    return complex((1 - phi - z + root) / (2 * phi * z))


def test_ridge_over_all_magnitudes():
    points = list(product(10.0 ** np.arange(-12, 13, 2), [*10.0 ** np.arange(-6, 7), 1 + 1e-9, 0.999]))
    lam, ratio = np.transpose(points)
    expected = [marchenko_pastur(-x, y).real for x, y in points]
    found = evaluator("ridge")(t=lam, phi=ratio).m
    assert found.dtype == float
    np.testing.assert_allclose(found, expected, rtol=1e-13)
    for (x, y), value in list(zip(points, expected, strict=True))[::13]:
        assert precise("ridge", t=sp.Rational(x), phi=sp.Rational(y))[0] == pytest.approx(value, 1e-15, 0)


@pytest.mark.parametrize(
    ("shift", "ratio"), [(-0.2, 0.1), (-0.5, 4), (-1e-9, 4), (-10, 4), (-0.25 + 1e-11, 0.25), (-1.003, 1e-6)]
)
def test_real_points_outside_the_spectrum(shift, ratio):
    expected = pytest.approx(marchenko_pastur(-shift, ratio).real, 1e-13, 0)
    assert evaluator("ridge")(t=shift, phi=ratio).m == expected
    assert precise("ridge", t=sp.Rational(shift), phi=sp.Rational(ratio))[0] == expected


def test_no_regulariser():
    ratio = np.array([1e-6, 0.5, 1 - 2.0**-20])
    np.testing.assert_allclose(evaluator("ridge")(t=0, phi=ratio).m, 1 / (1 - ratio), rtol=1e-13)
    assert precise("ridge", t=0, phi=1 - sp.Rational(1, 10**40))[0] == pytest.approx(1e40, 1e-15)


def test_a_trace_that_vanishes_in_a_gap():
    assert evaluator("bands")(t=0).m == 0
    assert precise("bands", t=0) == [0]
    # m = -(t - m)/4 to first order.
    assert evaluator("bands")(t=1e-20).m == pytest.approx(-1e-20 / 3, 1e-13, 0)


def test_a_soft_edge_has_a_limit():
    assert precise("ridge", t="-1/4", phi="1/4") == [4]


@pytest.mark.parametrize(
    ("shift", "ratio", "why"),
    [
        ("0", "2", "is singular.*share"),
        ("0", "1", "is singular.*crowd"),
        ("-1", "1/2", "inside the spectrum"),
        ("-0.25000001", "1/4", "inside the spectrum"),
        ("-1000000", "1000000", "inside the spectrum"),
    ],
)
def test_no_limit_says_why(shift, ratio, why):
    point = {name: float(value) for name, value in at(t=shift, phi=ratio).items()}
    assert evaluator("ridge")(**point, on_error="nan").status == "no_limit"
    with pytest.raises(UndefinedError, match=f"at t=.*{why}"):
        precise("ridge", t=shift, phi=ratio)


def test_close_to_the_axis():
    points = list(product([-1, 0, 0.25, 1, 2.25, 4, 9, 50], [1e-9, 1e-3, 1e3], [0.25, 1, 4]))
    x, y, ratio = np.transpose(points)
    expected = [marchenko_pastur(complex(x, y), ratio) for x, y, ratio in points]
    np.testing.assert_allclose(evaluator("upper")(z=x + 1j * y, phi=ratio).g, expected, rtol=1e-13)
    found = precise("upper", z=1 + sp.I / 10**9, phi=4)[0]
    assert found == pytest.approx(marchenko_pastur(1 + 1e-9j, 4), 1e-14)


def test_one_root_feeds_another():
    w = marchenko_pastur(-1, 2).real + 2
    expected = pytest.approx((w - np.sqrt(w**2 - 4)) / 2, 1e-13)
    assert evaluator("both")(t=1, phi=2).a == expected
    assert precise("both", t=1, phi=2)[1] == expected


def test_survey_accepts_points_in_the_spectrum():
    assert "no limit at 1" in survey(KERNELS["ridge"], [at(t=1, phi=1), at(t=-1, phi=1)])
    with pytest.raises(UndefinedError):
        survey(KERNELS["ridge"], [at(t=-1, phi=1)], pinned=True)
