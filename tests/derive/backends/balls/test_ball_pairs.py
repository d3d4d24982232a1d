"""Double integrals and bounded laws in balls, against closed-form kernels and Mehler's series."""

import mpmath as mp
import pytest
import sympy as sp
from flint import acb, arb, ctx

from resolvent.derive.backends.balls.evaluation import compile_balls, to_ball
from resolvent.derive.language.errors import PrecisionError, UndefinedError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import relu
from resolvent.derive.language.laws import Semicircle, Uniform
from resolvent.derive.language.rigour import rigour

z, w, r = sp.symbols("z w r", real=True)
Q = sp.Rational
BITS = 64
other = r * z + sp.sqrt(1 - r**2) * w
KERNELS = {
    "sign": (sp.sign(z) * sp.sign(other), 2 * sp.asin(r) / sp.pi),
    "relu": (relu(z) * relu(other), (sp.sqrt(1 - r**2) + r * (sp.pi - sp.acos(r))) / (2 * sp.pi)),
    "steep": (sp.erf(50 * z) * sp.erf(50 * other), 2 * sp.asin(5000 * r / 5001) / sp.pi),
    "power": (w**2 * sp.cos(other + 1), r**2 * sp.cos(1) * sp.exp(-Q(1, 2))),
}


@pytest.fixture(autouse=True)
def precision():
    with ctx.workprec(BITS):
        yield


def assert_encloses(ball, expected):
    with ctx.workprec(4 * BITS):
        assert ball.contains(to_ball(expected))
    assert ball.rel_accuracy_bits() >= BITS - 12


@pytest.mark.slow
@pytest.mark.parametrize("rho", [Q(-1, 2), Q(99, 100), 1 - Q(1, 10**9), sp.S.One], ids=str)
@pytest.mark.parametrize("name", KERNELS)
def test_kernels_match_closed_forms(name, rho):
    integrand, expected = KERNELS[name]
    assert_encloses(to_ball(Expectation(integrand.subs(r, rho), [z, w])), expected.subs(r, rho))


def test_tanh_kernel_matches_mehler_and_is_flagged_as_estimated():
    with mp.workdps(25):
        nodes = [mp.mpf(k) / 10 for k in range(-160, 161)]
        weights = [mp.tanh(x) * mp.npdf(x) / 10 for x in nodes]
        before, last, total = [0] * len(nodes), [1] * len(nodes), 0
        for n in range(1, 70):
            before, last = last, [x * p - (n - 1) * q for x, p, q in zip(nodes, last, before, strict=True)]
            total += mp.fdot(weights, last) ** 2 / mp.factorial(n) / 2**n
        expected = arb(str(total))
    with rigour() as record:
        ball = to_ball(Expectation(sp.tanh(z) * sp.tanh(other.subs(r, Q(1, 2))), [z, w]))
    assert abs(ball - expected) < 1e-18
    assert not record.certified


@pytest.mark.parametrize("rho", [-1, 0, 1])
def test_degenerate_correlations_given_at_run_time(rho):
    integrand, expected = KERNELS["sign"]
    (ball,) = compile_balls([Expectation(integrand, [z, w])], [r])([acb(rho)])
    assert abs(ball - to_ball(expected.subs(r, rho))) < 1e-17


def test_a_ball_of_correlations_gives_every_value():
    integrand, expected = KERNELS["sign"]
    (ball,) = compile_balls([Expectation(integrand, [z, w])], [r])([acb(arb(0.5, 2.0**-20))])
    for side in (1, -1):
        assert ball.contains(to_ball(expected.subs(r, Q(1, 2) + Q(side, 2**20))))
    assert ball.rad() < 1e-2


def test_function_of_an_inner_mean():
    inner = Expectation(sp.cosh(z + w / 2), w)
    assert_encloses(to_ball(Expectation(1 / inner**2 * sp.cosh(z) ** 3, z)), sp.exp(Q(1, 4)))


def test_far_tail_of_a_pair():
    # The series cancels this far out, which the radius reports and more working bits make up for.
    with ctx.workprec(BITS + 32):
        ball = to_ball(Expectation(sp.Heaviside((3 * z + 4 * w) / 5 - 20), [z, w]))
    assert_encloses(ball, sp.erfc(20 / sp.sqrt(2)) / 2)


def test_divergent_pair_is_refused():
    with pytest.raises((PrecisionError, UndefinedError)):
        to_ball(Expectation(sp.exp(z**2) * abs(z + w), [z, w]))


@pytest.mark.parametrize(
    ("f", "law", "expected"),
    [
        (abs(z), Semicircle(), 8 / (3 * sp.pi)),
        (1 / (3 - z), Semicircle(), (3 - sp.sqrt(5)) / 2),
        (relu(z - Q(1, 3)), Uniform(), Q(2, 9)),
        (sp.exp(z), Uniform(), sp.E - 1),
    ],
)
def test_bounded_laws(f, law, expected):
    assert_encloses(to_ball(Expectation(f, z, law)), expected)


@pytest.mark.parametrize("f", [1 / sp.erfc(z), sp.exp(sp.exp(z))], ids=str)
def test_growth_too_fast_for_a_ball_is_divergence(f):
    with pytest.raises(UndefinedError, match="outgrows"):
        to_ball(Expectation(f, z))
