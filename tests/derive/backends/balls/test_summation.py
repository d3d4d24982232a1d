"""Sums in balls, against closed forms."""

from fractions import Fraction

import mpmath as mp
import numpy as np
import pytest
import sympy as sp
from flint import acb, arb, ctx

from resolvent.derive.backends.balls.evaluation import compile_balls, to_ball
from resolvent.derive.language import work
from resolvent.derive.language.errors import PrecisionError, UndefinedError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import Gamma
from resolvent.derive.language.rigour import rigour
from resolvent.derive.language.sums import Counting, Onward
from resolvent.derive.language.vectors import Entry, Length, Vector

k, n = sp.symbols("k n", integer=True)
a, z = sp.symbols("a z", real=True)
Q = sp.Rational
BITS = 100


@pytest.fixture(autouse=True)
def precision():
    with ctx.workprec(BITS), mp.workdps(45):
        yield


def total(f, low=1, high=None):
    law = Onward(low) if high is None else Counting(low, high)
    return Expectation(f / law.weight(k), k, law)


def assert_encloses(ball, expected, bits=BITS - 14):
    with ctx.workprec(4 * bits):
        assert ball.overlaps(acb(arb(str(expected)) * arb(1, arb(10) ** (5 - mp.mp.dps)))), (ball, expected)
    assert ball.rel_accuracy_bits() >= bits and ball.imag.is_zero()


def test_a_finite_sum_is_certified_and_takes_linear_work():
    function = compile_balls([total(1 / (k + a) ** 2, 1, n), total(k * a, 1, n)], [a, n])
    before = work.done()
    with rigour() as record:
        squares, line = function([acb(0.5), acb(100_000)])
    assert record.certified and work.done() - before < 1
    assert_encloses(squares, mp.psi(1, 1.5) - mp.psi(1, 100_001.5))
    assert line.contains(100_000 * 100_001 // 4)
    assert function([acb(0.5), acb(0)]) == [0, 0]


def test_ends_must_be_whole():
    with pytest.raises(UndefinedError, match="whole numbers"):
        compile_balls([total(1 / k, 1, n)], [n])([acb(2.5)])


ENDLESS = {
    "basel": (1 / k**2, lambda: mp.zeta(2)),
    "slow": (k ** -Q(11, 10), lambda: mp.zeta(mp.mpf(11) / 10)),
    "slower": (sp.log(k) * k ** -Q(101, 100), lambda: -mp.zeta(mp.mpf(101) / 100, derivative=1)),
    "crossover": (1 / (k**2 + 10**60), lambda: mp.pi / 2 / mp.mpf(10) ** 30 - mp.mpf(10) ** -60 / 2),
    "factorial": (3**k / Gamma(k + 1), lambda: mp.e**3 - 1),
    "poisson": (k * sp.S(10**5) ** k / Gamma(k + 1), lambda: 10**5 * mp.exp(10**5)),
    "geometric": (Q(9999, 10000) ** k, lambda: 9999),
    "negative ratio": (Q(-1, 2) ** k, lambda: mp.mpf(-1) / 3),
    "cancelling": (1 / k - sp.log(1 + 1 / k), lambda: +mp.euler),
    "kink": (sp.Min(k, 10**9) / k**3, lambda: mp.zeta(2) - mp.zeta(2, 10**9) + 10**9 * mp.zeta(3, 10**9)),
    "pole between terms": (1 / (k - Q(2001, 2)) ** 2, lambda: mp.pi**2 - mp.zeta(2, 1000.5)),
    "narrow peak": (
        1 / k**2 + sp.exp(-((k - 5000) ** 2)),
        lambda: mp.zeta(2) + mp.jtheta(3, 0, mp.exp(-1)),
    ),
    "alternating": ((-1) ** k / k, lambda: -mp.log(2)),
    "fourier": (sp.sin(k) / k, lambda: (mp.pi - 1) / 2),
}


@pytest.mark.parametrize("name", ENDLESS)
def test_endless_sums_are_estimated(name):
    f, reference = ENDLESS[name]
    with rigour() as record:
        assert_encloses(to_ball(total(f)), reference())
    assert not record.certified


def test_a_ratio_that_turns_out_to_be_minus_one():
    (ball,) = compile_balls([total(a**k / k)], [a])([acb(-1)])
    assert_encloses(ball, -mp.log(2))


def test_many_digits():
    with ctx.workprec(400), mp.workdps(135):
        assert_encloses(to_ball(total(k ** -Q(3, 2), 7)), mp.zeta(1.5, 7), 385)


def test_a_term_that_cancels_at_an_inexact_parameter():
    (ball,) = compile_balls([total(1 - a / (a + 1 / k**2))], [a])([to_ball(Q(1, 9))])
    assert_encloses(ball, (3 * mp.pi * mp.coth(3 * mp.pi) - 1) / 2)


def test_a_sum_too_long_to_add():
    with rigour() as record:
        assert_encloses(to_ball(total(1 / k + 1 / (10**12 + 1 - k), 1, 10**12)), 2 * mp.harmonic(10**12))
    assert not record.certified


@pytest.mark.slow
@pytest.mark.parametrize(
    ("node", "error", "cause"),
    [
        (total(1 / k), UndefinedError, r"sum\(1/k, k, 1, .*diverges"),
        (total(1 / k**2 + Q(1, 10**60) / k), UndefinedError, "diverges"),
        (total(2**k), UndefinedError, "diverges"),
        (total(1 / (k * sp.log(k)), 2), UndefinedError, "diverges"),
        (total((-1) ** k * (1 + 1 / k)), UndefinedError, "do not tend to 0"),
        (total(1 / (k * sp.log(k) ** 2), 2), PrecisionError, "too slowly"),
        (total(sp.sin(k) ** 2 / k), PrecisionError, "does not settle"),
        (total(sp.sin(k), 1, 10**9), PrecisionError, "more than 10,000,000 terms"),
    ],
    ids=["harmonic", "late", "growing", "barely", "no fall", "slow", "waves", "long"],
)
def test_a_sum_that_does_not_settle_is_no_number(node, error, cause):
    with ctx.workprec(48), pytest.raises(error, match=cause):
        to_ball(node)


def test_entries_stand_for_their_shortest_decimals():
    v = Vector("v", data=np.array([0.1, -2.5, 1e-7]))
    with rigour() as record:
        ball = to_ball(total(k * Entry(v, k), 1, Length(v)))
    exact = Fraction("0.1") - 5 + Fraction("3e-7")
    assert_encloses(ball, mp.mpf(exact.numerator) / exact.denominator)
    assert record.certified
    assert not any(to_ball(Entry(v, i)).is_finite() for i in (0, 4))


def test_sums_and_gaussian_means_inside_each_other():
    v = Vector("v", data=np.arange(1, 301) / 100)
    expected = mp.fsum(mp.cos(mp.mpf(i) / 100) for i in range(1, 301)) * mp.exp(-0.5)
    assert_encloses(to_ball(total(Expectation(sp.cos(Entry(v, k) + z), z), 1, Length(v))), expected)
    assert_encloses(
        to_ball(Expectation(total(sp.cos(z / k), 1, 2) ** 2, z)), mp.quad(_squared, [-14, -4, 0, 4, 14])
    )


def _squared(t):
    return (mp.cos(t) + mp.cos(t / 2)) ** 2 * mp.npdf(t)
