"""Means of piecewise polynomials close, in the short form that a paper gives."""

from itertools import pairwise

import mpmath as mp
import pytest
import sympy as sp

from resolvent.derive.calculus.expectations.calculus import reduce_expectations
from resolvent.derive.calculus.expectations.collecting import collected
from resolvent.derive.language.expectation import Expectation as E
from resolvent.derive.language.functions import normal_cdf, relu
from resolvent.derive.language.laws import Discrete, Normal

x, z, m = sp.symbols("x z m", real=True)
a, tau, s, eps = sp.symbols("a tau s eps", positive=True)
POINT = {a: sp.Rational(7, 10), tau: sp.Rational(4, 5), s: sp.Rational(3, 2), eps: sp.Rational(1, 5), m: -1}
SIGNS = Discrete([-1, 0, 1], [eps / 2, 1 - eps, eps / 2])
y = x + tau * z
ERROR = (sp.sign(y) * relu(abs(y) - a) - x) ** 2


def number(value, point=POINT):
    return float(value.subs(point).replace(normal_cdf, lambda u: sp.erfc(-u / sp.sqrt(2)) / 2).evalf(30))


def risk(signal):
    """The soft threshold's error at one value of the signal, by quadrature between its kinks."""
    cuts = [-mp.inf, (-0.7 - signal) / 0.8, (0.7 - signal) / 0.8, mp.inf]
    pieces = (lambda t: 0.8 * t + 0.7, lambda _: signal, lambda t: 0.8 * t - 0.7)
    return sum(
        mp.fp.quad(lambda t, g=g: g(t) ** 2 * mp.fp.npdf(t), [max(low, -12), min(high, 12)])
        for g, (low, high) in zip(pieces, pairwise(cuts), strict=True)
    )


def test_mirror_atoms_stand_once_with_no_cases():
    value = reduce_expectations(E(E(ERROR, z), x, SIGNS))
    assert not value.has(sp.Piecewise, E)
    assert (value.count(normal_cdf), value.count(sp.exp)) == (4, 3)
    assert number(value) == pytest.approx(0.2 * risk(1) + 0.8 * risk(0), rel=1e-12)


@pytest.mark.parametrize("nested", [True, False])
def test_a_normal_signal_closes_through_its_one_linear_form(nested):
    together = E(ERROR, [x, z], Normal([m, 0], [[s**2, 0], [0, 1]]))
    value = reduce_expectations(E(E(ERROR, z), x, Normal([m], [[s**2]])) if nested else together)
    assert not value.has(E)
    expected = sum(risk(-1 + 1.5 * k / 3) * mp.fp.npdf(k / 3) for k in range(-24, 25)) / 3
    assert number(value) == pytest.approx(expected, rel=1e-11)


def test_correlated_variables_keep_what_the_form_does_not_explain():
    law = Normal([m, 2], [[s**2, a], [a, 1]])
    smooth = reduce_expectations(E(x**2 * z * sp.tanh(x + z), [x, z], law))
    for mean in smooth.atoms(E):
        assert len(mean.variables) == 1
    value = reduce_expectations(E(x**2 * z * sp.exp(x + z), [x, z], law))
    # Tilting by exp(x + z) moves the mean by the covariance with x + z.
    mx, mz = m + s**2 + a, 3 + a
    expected = sp.exp(m + 2 + (s**2 + 2 * a + 1) / 2) * ((mx**2 + s**2) * mz + 2 * mx * a)
    assert number(value) == pytest.approx(number(expected), rel=1e-13)


@pytest.mark.parametrize("size", [sp.Rational(1, 10**4), 30])
def test_a_clipped_square_cancels_at_neither_end(size):
    value = reduce_expectations(E(E(sp.Max(-a, sp.Min(a, y)) ** 2, z), x))
    terms = [number(term, POINT | {a: size}) for term in value.args]
    assert (value.count(normal_cdf), value.count(sp.erf), value.count(sp.exp)) == (1, 1, 1)
    assert sum(terms) == pytest.approx(min(size**2, 1.64), rel=1e-3)
    assert max(map(abs, terms)) < max(1.01 * sum(terms), 2 * size)


def test_the_two_sides_of_one_score_are_joined():
    assert collected(s * normal_cdf(m / s) + s * normal_cdf(-m / s)) == s
    assert collected(normal_cdf(-a - 1 / s) + normal_cdf((-a * s - 1) / s)) == 2 * normal_cdf(-a - 1 / s)


def test_only_true_mirror_images_share_a_quadrature():
    even = reduce_expectations(E(E(x * sp.tanh((a * x + s * z) / tau), z), x, SIGNS))
    assert len(even.atoms(E)) == 1
    uneven = reduce_expectations(E(E(x * sp.tanh((a * x + s * z + 1) / tau), z), x, SIGNS))
    assert len(uneven.atoms(E)) == 2
    odd = reduce_expectations(E(E(sp.tanh((a * x + s * z) / tau), z), x, Discrete([-1, 1], [eps, 1 - eps])))
    mean = mp.fp.quad(lambda t: mp.fp.tanh((0.7 + 1.5 * t) / 0.8) * mp.fp.npdf(t), [-9, -2, 0, 2, 9])

    def by_quadrature(f, variables, _):
        g = sp.lambdify(variables[0], f.subs(POINT), "math")
        return sp.Float(mp.fp.quad(lambda t: g(t) * mp.fp.npdf(t), [-9, -2, 0, 2, 9]))

    assert number(odd.replace(E, by_quadrature)) == pytest.approx(0.6 * mean, rel=1e-10)
