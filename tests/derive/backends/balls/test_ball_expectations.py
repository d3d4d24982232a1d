"""Expectations in balls, against closed forms and against mpmath on pieces chosen by hand."""

import mpmath as mp
import pytest
import sympy as sp
from flint import acb, arb, ctx

from resolvent.derive.backends.balls.evaluation import compile_balls, to_ball
from resolvent.derive.language.errors import PrecisionError, UndefinedError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import gelu, normal_cdf, relu, sigmoid, softplus
from resolvent.derive.language.laws import MarchenkoPastur
from resolvent.derive.language.rigour import rigour

z, w, v = sp.symbols("z w v", real=True)
Q = sp.Rational
BITS = 100


@pytest.fixture(autouse=True)
def precision():
    with ctx.workprec(BITS), mp.workdps(40):
        yield


def normal(f):
    return Expectation(f, z)


def spectral(f, ratio):
    return Expectation(f, z, MarchenkoPastur(ratio))


def pdf(t):
    return sp.exp(-(sp.S(t) ** 2) / 2) / sp.sqrt(2 * sp.pi)


def cdf(t):
    return sp.erfc(-t / sp.sqrt(2)) / 2


def absolute_moment(p):
    return 2 ** (p / 2) * sp.gamma((p + 1) / 2) / sp.sqrt(sp.pi)


def assert_encloses(ball, expected, bits=BITS - 20):
    with ctx.workprec(200):
        reference = acb(*(arb(str(part)) for part in sp.N(expected, 45).as_real_imag()))
        assert ball.overlaps(reference * arb(1, 1e-34)), (ball, reference)
    assert ball.rel_accuracy_bits() >= bits


CERTIFIED = [
    (normal(relu(z - Q(3, 10))), pdf(Q(3, 10)) - Q(3, 10) * cdf(-Q(3, 10))),
    (normal(sp.exp(-5000 * (z - 3) ** 2)), sp.exp(-Q(45000, 10001)) / sp.sqrt(10001)),
    (
        normal(1 + 10**6 * sp.exp(-(10**12) * (z - Q(1, 3)) ** 2)),
        1 + 10**6 * sp.exp(-Q(10**12, 9) / (2 * 10**12 + 1)) / sp.sqrt(2 * 10**12 + 1),
    ),
    (normal(gelu(z - 13)), -13 * cdf(-13 / sp.sqrt(2)) + pdf(13 / sp.sqrt(2)) / sp.sqrt(2)),
    (normal(sp.sin(200 * z) ** 2), (1 - sp.exp(-80000)) / 2),
    (normal(sp.erf(1000 * z) ** 2), 2 / sp.pi * sp.asin(Q(2 * 10**6, 2 * 10**6 + 1))),
    (normal(sp.Heaviside(z - 100)), cdf(-100)),
    (normal(sp.Heaviside(z**2 - z - 1)), cdf(-(1 + sp.sqrt(5)) / 2) + cdf((1 - sp.sqrt(5)) / 2)),
    (normal(sp.Piecewise((z, sp.And(z > 1, z < 2)), (0, True))), pdf(1) - pdf(2)),
    (normal(sp.exp(30 * z)), sp.exp(450)),
    (normal(sp.cosh(3 * z)), sp.exp(Q(9, 2))),
    (normal(sp.Min(1, normal_cdf(3 * z))), Q(1, 2)),
    (normal(sp.Max(-1, sp.tanh(50 * z)) + abs(z**2 - 2 * z / 3 + Q(1, 9))), Q(10, 9)),
    (normal(z**60), sp.factorial2(59)),
    (normal(sp.exp(Q(499, 1000) * z**2)), sp.sqrt(500)),
    (normal(sp.exp(sp.I * z) * (z + 1)), (1 + sp.I) * sp.exp(-Q(1, 2))),
    (normal(sp.sqrt(abs(z))), absolute_moment(Q(1, 2))),
    (normal(sp.sqrt(z)), (1 + sp.I) * absolute_moment(Q(1, 2)) / 2),
    (normal(sp.log(normal_cdf(z))), -1),
    (normal(1 / (1 + sp.exp(-1000 * z))), Q(1, 2)),
    (normal(1 / (z**2 + Q(1, 10**20))), 10**10 * cdf(-Q(1, 10**10)) / pdf(Q(1, 10**10))),
    (spectral(z**3, Q(1, 3)), Q(19, 9)),
    (spectral(sp.cos(z) ** 2 + sp.sin(z) ** 2, 7), 1),
    (spectral(1 / z, Q(1, 2)), 2),
    (spectral(1 / (z + 1), 1), (sp.sqrt(5) - 1) / 2),
    (spectral(sp.sqrt(z), 1), 8 / (3 * sp.pi)),
    (spectral(sp.Heaviside(1 - z), 2), Q(1, 2) + 1 / (2 * sp.pi)),
]


@pytest.mark.parametrize(("expectation", "expected"), CERTIFIED, ids=lambda case: str(case)[:50])
def test_closed_forms_are_certified(expectation, expected):
    with rigour() as record:
        ball = to_ball(expectation)
    assert_encloses(ball, expected)
    assert record.certified
    assert ball.imag.is_zero() == bool(sp.S(expected).is_real)


@pytest.mark.parametrize(
    ("expectation", "expected", "bits"),
    [
        (normal(sp.log(abs(z))), -(sp.EulerGamma + sp.log(2)) / 2, 80),
        (normal(1 / sp.sqrt(abs(z))), absolute_moment(-Q(1, 2)), 80),
        (normal(abs(z) ** -Q(9, 10)), absolute_moment(-Q(9, 10)), 15),
        (normal(sp.sin(z) / z), sp.sqrt(sp.pi / 2) * sp.erf(1 / sp.sqrt(2)), 80),
        (spectral(sp.log(z), 1), -1, 80),
    ],
    ids=lambda case: str(case)[:50],
)
def test_singular_points_are_flagged_as_estimates(expectation, expected, bits):
    for _ in ("computed", "cached"):
        with rigour() as record:
            assert_encloses(to_ball(expectation), expected, bits)
        assert not record.certified


@pytest.mark.parametrize("scale", [Q(1, 1000), 1, 50, 1000])
def test_tanh_at_any_scale(scale):
    s = mp.mpf(sp.S(scale))
    cut = min(1, 1 / s)
    deficit = 2 * mp.quad(lambda t: mp.sech(s * t) ** 2 * mp.npdf(t), [k * cut for k in (0, 1, 3, 8, 20, 60)])
    assert_encloses(to_ball(normal(sp.tanh(scale * z) ** 2)), 1 - sp.Float(deficit, 45))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("f", "reference", "kinks"),
    [
        (sp.log(sp.cosh(3 * z + 1)), lambda t: mp.log(mp.cosh(3 * t + 1)), []),
        (sp.log((1 - sp.tanh(z + 1)) / 2), lambda t: -mp.log1p(mp.exp(2 * t + 2)), []),
        (sp.log(1 - sigmoid(z + 1)), lambda t: -mp.log1p(mp.exp(t + 1)), []),
        (sp.log(3 - 3 * sp.erf(z + 1)), lambda t: mp.log(3 * mp.erfc(t + 1)), []),
        (sp.exp(-(z**2)) / sp.erfc(z), lambda t: mp.exp(-t * t) / mp.erfc(t), []),
        (sp.log(softplus(z)), lambda t: mp.log(mp.log1p(mp.exp(t))), []),
        (sp.atan(2 * z + 1) * sp.asinh(z), lambda t: mp.atan(2 * t + 1) * mp.asinh(t), []),
        (sp.atan2(z - 1, z + 1), lambda t: mp.atan2(t - 1, t + 1), [-1, 1]),
        (abs(sp.exp(z) - 2), lambda t: abs(mp.exp(t) - 2), [sp.log(2)]),
        (sp.Max(z, z**2, Q(1, 4)), lambda t: max(t, t * t, 0.25), [Q(-1, 2), Q(1, 4), 1]),
    ],
    ids=lambda case: str(case)[:40] if isinstance(case, sp.Expr) else "",
)
def test_against_mpmath(f, reference, kinks):
    points = sorted({*map(mp.mpf, range(-14, 15, 2)), *(mp.mpf(sp.N(kink, 45)) for kink in kinks)})
    expected = mp.quad(lambda t: reference(t) * mp.npdf(t), points)
    assert_encloses(to_ball(normal(f)), sp.Float(expected, 45))


def test_parts_of_a_complex_resolvent_near_the_spectrum():
    t = sp.Symbol("t")
    point = 1 + sp.I / 10**4
    parts = [sp.re(1 / (z - t), evaluate=False), abs(1 / (z - t)) ** 2]
    real, square = compile_balls([spectral(part, 1) for part in parts], [t])([to_ball(point)])
    # The root of t m² + t m + 1 = 0 in the upper half plane.
    m = sp.N((-point + sp.sqrt(point) * sp.sqrt(point - 4)) / (2 * point), 50)
    assert_encloses(real, sp.re(m), 60)
    assert_encloses(square, sp.im(m) * 10**4, 60)


@pytest.mark.parametrize("f", [sp.tanh(z), z * sp.cos(z), relu(z) * relu(-z)])
def test_a_vanishing_mean_is_a_small_ball_round_zero(f):
    ball = to_ball(normal(f))
    assert ball.contains(0)
    assert ball.rad() < 2.0 ** (10 - BITS)


def test_an_inner_expectation_may_reuse_the_variable():
    residual = normal((sp.sin(z) - z * normal(z * sp.sin(z))) ** 2)
    assert_encloses(to_ball(residual), (1 - sp.exp(-2)) / 2 - sp.exp(-1))


def test_an_inner_expectation_may_depend_on_the_outer_variable():
    with ctx.workprec(30):
        ball = to_ball(spectral(Expectation(sp.cos(sp.sqrt(z) * w) * w**2 + z, w), Q(1, 4)))
    density = lambda s: mp.sqrt((2.25 - s) * (s - 0.25)) * 2 / (mp.pi * s)  # noqa: E731
    expected = mp.quad(lambda s: ((1 - s) * mp.exp(-s / 2) + s) * density(s), [0.25, 2.25])
    assert_encloses(ball, sp.Float(expected, 45), 20)


@pytest.mark.parametrize("radius", [1e-15, 1e-4, 0.3])
@pytest.mark.parametrize(
    ("expectation", "exact"),
    [
        (normal(sp.Heaviside(z - v)), cdf(-v)),
        (normal(relu(v * z)), v / sp.sqrt(2 * sp.pi)),
        (normal(sp.erf(v * z) ** 2), 2 / sp.pi * sp.asin(2 * v**2 / (1 + 2 * v**2))),
        (spectral(z**2, v), 1 + v),
    ],
    ids=["step", "relu", "erf", "ratio"],
)
def test_wide_parameters_are_enclosed(expectation, exact, radius):
    (ball,) = compile_balls([expectation], [v])([acb(arb(1, radius))])
    for end in (-1, 0, 1):
        assert ball.contains(to_ball(exact.subs(v, 1 + end * Q(radius) * Q(99, 100))))
    assert ball.rad() < 200 * radius


@pytest.mark.parametrize(
    "expectation",
    [
        *map(normal, [sp.exp(z**2), sp.exp(z**2 / 2), sp.exp(z**3), 1 / z, 1 / (z - 100) ** 2, sp.tan(z)]),
        spectral(1 / z, 1),
        spectral(sp.log(z), 2),
        spectral(1 / (z - 1), Q(1, 2)),
    ],
    ids=str,
)
def test_divergence_is_reported(expectation):
    with pytest.raises(UndefinedError, match="does not exist"):
        to_ball(expectation)


def test_a_divergent_branch_that_is_not_taken_does_no_harm():
    guarded = sp.Piecewise((normal(sp.exp(v * z**2)), v < Q(1, 2)), (0, True))
    assert compile_balls([guarded], [v])([acb(1)]) == [0]


@pytest.mark.parametrize(
    ("expectation", "reason"),
    [
        (normal(sp.exp(z**2 / 2) / (1 + z**2) ** Q(3, 4)), "too slowly"),
        (normal(abs(z) ** -Q(99, 100)), "barely integrable"),
        (normal(Expectation(relu(z * sp.sin(w) - 1), w) ** 2), "two variables"),
        (normal(sp.sin(1 / z)), "oscillates"),
    ],
    ids=["tail", "singularity", "kink", "oscillation"],
)
def test_refusals_give_the_reason(expectation, reason):
    with pytest.raises(PrecisionError, match=reason):
        to_ball(expectation)
