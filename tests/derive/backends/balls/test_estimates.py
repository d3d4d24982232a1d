"""Means from point values: what they share, what must not hide from them, and how they fail."""

import mpmath as mp
import pytest
import sympy as sp
from flint import acb, arb, ctx

from resolvent.derive.backends.balls.averages import PROOF_WORK
from resolvent.derive.backends.balls.evaluation import compile_balls, to_ball
from resolvent.derive.backends.balls.integrands import is_even
from resolvent.derive.backends.balls.means import steering
from resolvent.derive.backends.balls.program import EXTERNAL
from resolvent.derive.language import work
from resolvent.derive.language.errors import PrecisionError, UndefinedError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import inverse_mills, log_cosh, mills_gap, normal_cdf, relu
from resolvent.derive.language.laws import Laplace, StudentT, Uniform
from resolvent.derive.language.rigour import rigour

z, w, a, b = sp.symbols("z w a b", real=True)
Q = sp.Rational
BITS = 80


@pytest.fixture(autouse=True)
def precision():
    with ctx.workprec(BITS), mp.workdps(30):
        yield


def assert_encloses(ball, expected, bits=BITS - 12):
    with ctx.workprec(200):
        reference = acb(*(arb(str(part)) for part in sp.N(expected, 30).as_real_imag()))
        assert ball.overlaps(reference * arb(1, 1e-27)), (ball, reference)
    assert ball.rel_accuracy_bits() >= bits


def pdf(t):
    return sp.exp(-(sp.S(t) ** 2) / 2) / sp.sqrt(2 * sp.pi)


def cdf(t):
    return sp.erfc(-t / sp.sqrt(2)) / 2


class Outside(sp.Function):
    """|x - 1/3|, of which the rules know nothing."""


@pytest.fixture
def outside(monkeypatch):
    def operation(x):
        assert type(x) is arb and x.rel_accuracy_bits() > 20
        return abs(x - arb(1) / 3)

    monkeypatch.setitem(EXTERNAL, Outside, lambda node: (operation, node.args))


@pytest.mark.slow
@pytest.mark.parametrize("slope", [10, 4000])
def test_a_mills_ratio_written_out(slope):
    """E g(z) = E z·G(z), with G the logarithm whose derivative is g."""
    ratio = slope * pdf(slope * z + 1) / normal_cdf(slope * z + 1)
    points = [-14, -6, -2, *(mp.mpf(k) / slope for k in (-1, 0, 2, 6, 13))]
    points += [-(mp.mpf(4) ** k) / slope for k in range(1, 7) if 4**k < slope]
    expected = mp.quad(
        lambda t: t * mp.log(mp.ncdf(slope * t + 1)) * mp.npdf(t), sorted(points), method="gauss-legendre"
    )
    before = work.done()
    assert_encloses(to_ball(Expectation(ratio, z)), expected)
    assert work.done() - before < 5 * PROOF_WORK + 0.5


@pytest.mark.parametrize(
    ("f", "reference"),
    [
        (inverse_mills(2 * z) ** 2, lambda t: (mp.npdf(2 * t) / mp.ncdf(2 * t)) ** 2),
        (mills_gap(z), lambda t: t + mp.npdf(t) / mp.ncdf(t)),
        (log_cosh(z + 1), lambda t: mp.log(mp.cosh(t + 1))),
    ],
    ids=["mills", "gap", "log_cosh"],
)
def test_the_stable_tails_are_certified(f, reference):
    with rigour() as record:
        ball = to_ball(Expectation(f, z))
    assert record.certified
    assert_encloses(ball, mp.quad(lambda t: reference(t) * mp.npdf(t), [-13, -5, -1, 1, 5, 13]))


HIDDEN = {
    "peak": (
        1 + 10**6 * sp.exp(-(10**12) * (z - Q(1, 3)) ** 2),
        1 + 10**6 * sp.exp(-Q(10**12, 9) / (2 * 10**12 + 1)) / sp.sqrt(2 * 10**12 + 1),
    ),
    "window": (
        1 + sp.Heaviside(Q(1, 10**12) - (z - Q(1, 3)) ** 2),
        1 + cdf(Q(1, 3) + Q(1, 10**6)) - cdf(Q(1, 3) - Q(1, 10**6)),
    ),
    "pole": (
        1 + Q(1, 10**30) / (z**2 + Q(1, 10**40)),
        1 + Q(1, 10**10) * cdf(-Q(1, 10**20)) / pdf(Q(1, 10**20)),
    ),
    "kink": (relu(z - Q(3, 10)), pdf(Q(3, 10)) - Q(3, 10) * cdf(-Q(3, 10))),
    "kink on a cut": (abs(z) + sp.Heaviside(z - 2), 2 * pdf(0) + cdf(-2)),
    "far step": (sp.Heaviside(z - 100), cdf(-100)),
    "far mass": (1 + sp.exp(30 * z - 450), 2),
    "wave": (sp.sin(40 * z) ** 2, (1 - sp.exp(-3200)) / 2),
    "complex": (sp.exp(sp.I * z) * (z + 1), (1 + sp.I) * sp.exp(-Q(1, 2))),
}


@pytest.mark.parametrize("name", HIDDEN)
def test_nothing_hides_between_the_nodes(name):
    f, expected = HIDDEN[name]
    with steering(), rigour() as record:
        assert_encloses(to_ball(Expectation(f, z)), expected)
    assert record.certified


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (z * sp.tanh(a * z) + log_cosh(z) / (1 + z**2), True),
        (sp.log(Expectation(sp.cosh(z + a * w) ** b, w)), True),
        (z * Expectation(sp.tanh(z + w), w), True),
        (z * sp.tanh(z + a), False),
        (z**3 * sp.cosh(z), False),
        (sp.cosh(z) ** z, False),
        (Expectation(sp.cosh(z + w), w, Uniform()), False),
    ],
    ids=str,
)
def test_only_an_even_integrand_is_taken_on_half_the_line(f, expected):
    assert is_even(Expectation(f, z)) == expected


def test_a_jump_lies_anywhere_in_its_ball():
    with steering():
        (ball,) = compile_balls([Expectation(sp.Heaviside(z - a), z)], [a])([acb(arb(2, 2.0**-62))])
    assert all(ball.contains(to_ball(cdf(-2 - Q(side, 2**62)))) for side in (1, -1))


def test_a_mean_over_an_external_operation_is_estimated(outside):
    with rigour() as record:
        ball = to_ball(Expectation(Outside(z), z))
    assert_encloses(ball, 2 * pdf(Q(1, 3)) + (2 * cdf(Q(1, 3)) - 1) / 3)
    assert not record.certified
    assert_encloses(to_ball(Expectation(Outside(z), z, Uniform())), Q(5, 18))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("f", "error", "cause"),
    [
        (sp.exp(z**2), UndefinedError, "outgrows the density"),
        (1 / (z - 1) ** 2, PrecisionError, "near z = 1.0"),
        (sp.sin(10**5 * z), PrecisionError, "oscillates too fast"),
    ],
    ids=["growth", "pole", "wave"],
)
def test_a_failure_names_its_cause(outside, f, error, cause):
    with ctx.workprec(32), pytest.raises(error, match=cause):
        to_ball(Expectation(f * Outside(z), z))


@pytest.mark.parametrize("rho", [Q(-1, 2), Q(1, 10**9), Q(1023, 1024), 1], ids=str)
def test_means_over_two_normals_share_their_nodes(rho):
    other = a * z + sp.sqrt(1 - a**2) * w
    table = {
        sp.cos(z) * sp.cos(other): sp.cosh(a) / sp.E,
        w**2 * sp.cos(other + 1): a**2 * sp.cos(1) * sp.exp(-Q(1, 2)),
        z * sp.exp(other): a * sp.exp(Q(1, 2)),
    }
    balls = compile_balls([Expectation(f, [z, w]) for f in table], [a])([to_ball(sp.S(rho))])
    for ball, expected in zip(balls, table.values(), strict=True):
        assert abs(ball - to_ball(expected.subs(a, rho))) < 2.0 ** (12 - BITS)


def test_a_kinked_form_is_turned_outwards():
    u, v = (3 * z + 4 * w) / 5, (12 * z + 5 * w) / 13
    # With r the correlation, E (u)₊·exp(v) = exp(1/2)·E (u + r)₊.
    r = Q(56, 65)
    assert_encloses(
        to_ball(Expectation(relu(u) * sp.exp(v), [z, w])), sp.exp(Q(1, 2)) * (pdf(r) + r * cdf(r))
    )


def test_the_sign_of_a_label_is_taken_out():
    before = work.done()
    assert_encloses(to_ball(Expectation(sp.exp(sp.sign(z) * (z + w)), [z, w])), 2 * sp.E * cdf(1))
    assert work.done() - before < 1


def test_a_step_too_sharp_for_a_lattice():
    ball = to_ball(Expectation(sp.erf(500 * (z + w)) * sp.exp(z), [z, w]))
    assert_encloses(ball, sp.exp(Q(1, 2)) * sp.erf(500 / sp.sqrt(1 + 4 * 500**2)))


@pytest.mark.slow
def test_an_external_operation_of_a_pair_that_is_no_projection(outside):
    with ctx.workprec(40):
        assert_encloses(to_ball(Expectation(Outside(1 + (z * w) ** 2), [z, w])), Q(5, 3), 26)


def test_an_integral_that_oscillates_for_ever_says_so():
    with pytest.raises(PrecisionError, match="oscillates far into the tails"):
        to_ball(Expectation((1 + z**2) * sp.sin(abs(z)) / abs(z), z, StudentT(1)))


def test_one_step_of_replica_symmetry_breaking():
    """At m = 2 the inner mean is (1 + exp(2b²)·cosh(2az))/2."""
    m = sp.Symbol("m", positive=True)
    free = Expectation(sp.log(Expectation(sp.cosh(a * z + b * w) ** m, w)), z)

    def closed(a, b):
        f = lambda t: mp.log((1 + mp.exp(2 * b * b) * mp.cosh(2 * a * t)) / 2) * mp.npdf(t)  # noqa: E731
        return 2 * mp.quad(f, [0, 1, 3, 7, 15])

    found = compile_balls([free, free.diff(a), free.diff(b)], [a, b, m])([acb(0.75), acb(1.25), acb(2)])
    x, y, h = mp.mpf(0.75), mp.mpf(1.25), mp.mpf(10) ** -20
    slopes = closed(x + 1j * h, y).imag / h, closed(x, y + 1j * h).imag / h
    for ball, expected in zip(found, (closed(x, y), *slopes), strict=True):
        assert_encloses(ball, expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("f", "law", "expected"),
    [
        (sp.pi * (1 + z**2) * abs(z) ** 3 / (sp.exp(abs(z)) - 1), StudentT(1), 2 * sp.pi**4 / 15),
        (sp.pi * (1 + z**2) * sp.cos(z) * sp.exp(-(z**2)), StudentT(1), sp.sqrt(sp.pi) * sp.exp(-Q(1, 4))),
        (sp.tanh(z) ** 2 + sp.sech(z) ** 2 + 1 / (1 + z**2), StudentT(1), Q(3, 2)),
        (Expectation(sp.cos(z + w), w), Laplace(), sp.exp(-Q(1, 2)) / 2),
        (
            Expectation(sp.exp(-((z + w) ** 2) / 2), w),
            StudentT(1),
            sp.exp(Q(1, 4)) * sp.erfc(Q(1, 2)) / sp.sqrt(2),
        ),
    ],
    ids=["planck", "damped", "bounded", "laplace noise", "cauchy noise"],
)
def test_heavy_tails(f, law, expected):
    before = work.done()
    assert_encloses(to_ball(Expectation(f, z, law)), expected)
    assert work.done() - before < 3
