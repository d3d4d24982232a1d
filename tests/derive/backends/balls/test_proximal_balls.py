"""Proximal points in balls, against closed forms and means taken over the point itself."""

import mpmath as mp
import pytest
import sympy as sp
from flint import acb, arb, ctx

from resolvent.derive.backends.balls.evaluation import compile_balls, to_ball
from resolvent.derive.language import work
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import relu, sigmoid, softplus
from resolvent.derive.language.proximal import Penalty, Proximal
from resolvent.derive.language.rigour import rigour

p, t, x, z, w = sp.symbols("p t x z w", real=True)
BITS = 100


@pytest.fixture(autouse=True)
def precision():
    with ctx.workprec(BITS), mp.workdps(40):
        yield


def prox(f, step, point, low=-sp.oo, high=sp.oo):
    penalty, values = Penalty.of(f, p, sp.S(low), sp.S(high))
    return Proximal(penalty, step, point, *values)


def assert_encloses(ball, expected):
    with ctx.workprec(200):
        assert ball.overlaps(acb(arb(str(expected)) * arb(1, 1e-35))), (ball, expected)
    assert ball.rel_accuracy_bits() >= BITS - 14


CLOSED = {
    "exp": (prox(sp.exp(p), t, x), lambda t, x: x - mp.lambertw(t * mp.exp(x))),
    "entropy": (prox(p * sp.log(p) - p, t, x, 0), lambda t, x: t * mp.lambertw(mp.exp(x / t) / t)),
    "barrier": (prox(-sp.log(p), t, x, 0), lambda t, x: (x + mp.sqrt(x * x + 4 * t)) / 2),
    "scaled": (prox(t * p**2, t, x), lambda t, x: x / (1 + 2 * t * t)),
}


@pytest.mark.parametrize("name", CLOSED)
def test_points_are_certified_across_magnitudes(name):
    node, closed = CLOSED[name]
    function = compile_balls([node], [t, x])
    for step, point in [(2, 0.375), (2.0**-20, 3), (2**30, -5), (0.5, 2**40), (1, -700), (2, 0.5)]:
        with rigour() as record:
            (ball,) = function([acb(step), acb(point)])
        with mp.workdps(80):
            assert_encloses(ball, closed(mp.mpf(step), mp.mpf(point)))
        assert record.certified


def test_wide_balls_and_points_that_have_none():
    function = compile_balls([CLOSED["barrier"][0]], [t, x])
    (ball,) = function([acb(arb(2, 0.125)), acb(arb(1, 0.25))])
    assert all(ball.contains(acb(float(CLOSED["barrier"][1](2 + s / 8, 1 + s / 4)))) for s in (1, -1))
    assert ball.rad() < 1
    assert not any(function(bad)[0].is_finite() for bad in ([acb(-1), acb(1)], [acb(1), acb(1, 1)]))


def test_a_root_on_the_end_of_its_piece():
    assert abs(to_ball(prox(softplus(p), 2, sp.S.One, 0))) < 2.0 ** (8 - BITS)


def over_the_point(g, points):
    """E g(p, x) for x standard normal and p = prox(softplus, 2, x), with p as the variable."""

    def f(p):
        s = 1 / (1 + mp.exp(-p))
        return g(p, p + 2 * s) * mp.npdf(p + 2 * s) * (1 + 2 * s * (1 - s))

    return mp.quad(f, points)


def test_means_over_a_point_with_and_without_a_kink():
    point = prox(softplus(p), 2, z)
    with rigour() as record:
        smooth, kinked = compile_balls([Expectation(f, z) for f in (point**2, relu(point - 1))], [])([])
    assert not record.certified
    assert_encloses(smooth, over_the_point(lambda p, _: p * p, [-15, -5, -1, 3, 13]))
    assert_encloses(kinked, over_the_point(lambda p, _: p - 1, [1, 4, 13]))


@pytest.mark.parametrize("order", [[z, w], [w, z]], ids=str)
def test_a_point_of_a_linear_form_under_two_normals(order):
    """Given the form y = (3z + 4w)/5, E cos z = cos(3y/5)·exp(-8/25)."""
    f = sp.cos(z) * sigmoid(prox(softplus(p), 2, (3 * z + 4 * w) / 5))
    before = work.done()
    ball = to_ball(Expectation(f, order))
    assert work.done() - before < 1
    g = lambda p, y: mp.cos(3 * y / 5) * mp.exp(-mp.mpf(8) / 25) / (1 + mp.exp(-p))  # noqa: E731
    assert_encloses(ball, over_the_point(g, [-15, -5, -1, 3, 13]))
