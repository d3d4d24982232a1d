"""The second route alone, on the operators of systems, against values that were worked out another way."""

from dataclasses import replace

import numpy as np
import pytest
import sympy as sp
from mpmath import mp
from scipy import optimize, special
from second_route import as_written, sampled

from resolvent.checks.statement import Written
from resolvent.evaluation.sources import load
from resolvent.numerics.errors import ConvergenceError, NoValueError
from resolvent.numerics.statements.functions import inexact

FUNCTIONS = {
    "barrier(p)": "-log(p)",
    "wall(p)": "p^(3/2)",
    "huber(p)": "min(abs(p), 1)*(abs(p) - min(abs(p), 1)/2)",
    "hinge(p)": "relu(1 - p)",
    "logistic(p)": "log(1 + exp(p))",
    "slope(p)": "diff(p^3, p)",
}


def stated(formula, **sections):
    parameters = {"x": "real", "n": "nonnegative integer", "eta": "vector"}
    return load({"parameters": parameters, "functions": FUNCTIONS, "outputs": {"value": formula}, **sections})


def value(formula, level=0, **point):
    return float(inexact(as_written(stated(formula), level, **point)))


def holding(model, entries):
    return replace(model, vectors={"eta": model.vectors["eta"].holding(entries)})


PENALTIES = {
    "abs": (abs, -50),
    "softplus": (lambda p: np.logaddexp(0, p), -50),
    "logistic": (lambda p: np.logaddexp(0, p), -50),
    "barrier": (lambda p: -np.log(p), 1e-9),
    "wall": (lambda p: p**1.5, 0),
    "huber": (lambda p: special.huber(1, p), -50),
    "hinge": (lambda p: max(1 - p, 0), -50),
}


@pytest.mark.parametrize("name", PENALTIES)
def test_prox_and_moreau_are_the_minimiser_and_the_minimum(name):
    f, low = PENALTIES[name]
    for x in (-3, 0.25, 0.75, 4):
        best = optimize.minimize_scalar(
            lambda p, x=x: f(p) + (p - x) ** 2, bounds=(low, 50), method="bounded", options={"xatol": 1e-12}
        )
        assert value(f"prox({name}, 1/2, x)", x=sp.Rational(x)) == pytest.approx(best.x, abs=1e-6)
        assert value(f"moreau({name}, 1/2, x)", x=sp.Rational(x)) == pytest.approx(best.fun, abs=1e-6)


@pytest.mark.parametrize("name", PENALTIES)
def test_the_slope_of_a_prox_obeys_steins_lemma(name):
    by_slope = value(f"E(diff(prox({name}, 1/2, z), z), z)")
    assert by_slope == pytest.approx(value(f"E(z*prox({name}, 1/2, z), z)"), rel=1e-11)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("E(sign(prox(abs, 1, z))^2, z)", mp.erfc(1 / mp.sqrt(2))),
        ("E(sign(prox(abs, 1, 3*v/5 + 4*z/5))^2, [v, z])", mp.erfc(1 / mp.sqrt(2))),
        ("prox(logistic, 1, 900)", 899),
        ("slope(2)", 12),
        ("sum(k^-1.2, k, 1, inf)", mp.zeta(1.2)),
        ("sum((-1)^k/k, k, 1, inf)", -mp.log(2)),
        ("sum(exp(-k^2), k, -inf, inf)", mp.jtheta(3, 0, mp.exp(-1))),
        ("sum(300^k/factorial(k), k, 0, inf)", mp.exp(300)),
        ("sum(1/k^2, k, 1, 100000)", mp.zeta(2) - mp.zeta(2, 100001)),
        ("1 + sum(k, k, 3, 1)", 1),
        ("sum(sum(j, j, 1, k), k, 1, 100)", 171700),
        ("sum(E((k*z)^2, z), k, 1, 100)", 338350),
        ("E(sum((k*z)^2, k, 1, 100), z)", 338350),
        ("integral(1/(1 + u^2), u, inf, 0)", -mp.pi / 2),
        ("integral(u^2*exp(u), u, -inf, 0)", 2),
        ("integral(exp(-(u - 3)^2), u, -inf, inf)", mp.sqrt(mp.pi)),
        ("integral(abs(u), u, 2, -1)", -2.5),
        ("E(u^2, u, law=mixture([normal(0, 1), discrete([10]), laplace(1)], [1/2, 1/4, 1/4]))", 26),
    ],
)
def test_a_known_value(formula, expected):
    assert value(formula) == pytest.approx(float(expected), rel=1e-9)


@pytest.mark.parametrize("term", ["1/k", "(-1)^k"])
def test_a_sum_that_does_not_settle_has_no_value(term):
    with pytest.raises(ConvergenceError):
        value(f"sum({term}, k, 1, inf)")


@pytest.mark.parametrize(
    ("integrand", "exact"),
    [
        ("log(normal_cdf(-20*z))", lambda x: mp.log(mp.ncdf(-x))),
        ("log(1 - normal_cdf(20*z))", lambda x: mp.log(mp.ncdf(-x))),
        ("(normal_pdf(20*z)/(1 + erf(20*z/sqrt(2))))^2", lambda x: (mp.npdf(x) / (2 * mp.ncdf(x))) ** 2),
        ("log(cosh(2000*z/5))", lambda x: mp.log(mp.cosh(20 * x))),
        ("log(1 - tanh(20*z)^2)", lambda x: -2 * mp.log(mp.cosh(x))),
    ],
)
def test_an_integrand_that_float64_loses_in_the_tails(integrand, exact):
    expected = float(mp.quad(lambda z: exact(20 * z) * mp.npdf(z), [-10, -1, -0.1, 0, 0.1, 1, 10]))
    assert value(f"E({integrand}, z)") == pytest.approx(expected, rel=1e-9)
    mean, error = sampled(stated(f"E({integrand}, z)"), np.random.default_rng(0))
    assert abs(mean - expected) < 5 * error


def test_a_vector_is_read_as_its_decimals():
    model = holding(stated("10*eta[n] + len(eta)"), [0.1, 0.3])
    assert as_written(model, 0, n=2) == 5
    with pytest.raises(NoValueError):
        as_written(model, 0, n=3)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("E(s^2, s, law=empirical(eta))", 0.333338333350),
        ("E(s, s, law=mixture([empirical(eta), discrete([2])], [1/2, 1/2]))", 1.2500025),
        ("E(sign(prox(abs, 1/2, s)), s, law=empirical(eta))", 0.5),
    ],
)
def test_a_long_vector_by_summing_and_by_drawing(formula, expected):
    model = holding(stated(formula), np.arange(1, 100_001) / 1e5)
    assert float(inexact(as_written(model, 0))) == pytest.approx(expected, rel=1e-11)
    mean, error = sampled(model, np.random.default_rng(0))
    assert abs(mean - expected) < 5 * error < 0.02


def test_a_long_recursion_keeps_its_digits_and_its_slope():
    recursion = {"steps": "n", "u": {"initial": "3/10", "next": "x*u*(1 - u)", "domain": "[0, 1]"}}
    last = as_written(stated("u", recursion=recursion), 0, n=1000, x=sp.Rational(5, 2))
    assert last.overlaps(type(last)(3) / 5) and last.rad() < 1e-25
    slope = as_written(stated("diff(u, x)", recursion=recursion), 0, n=100, x=sp.Rational(5, 2))
    assert float(slope) == pytest.approx(4 / 25, rel=1e-14)
    with pytest.raises(NoValueError, match="out of its domain"):
        as_written(stated("u", recursion=recursion), 0, n=3, x=5)


def test_a_chaotic_recursion_owns_up_to_its_error():
    recursion = {"steps": "n", "u": {"initial": "3/10", "next": "4*u*(1 - u)"}}
    assert as_written(stated("u", recursion=recursion), 0, n=200).rad() > 1e-3
    with mp.workdps(100):
        expected = float(mp.sin(2**200 * mp.asin(mp.sqrt(mp.mpf(3) / 10))) ** 2)
    assert float(as_written(stated("u", recursion=recursion), 1, n=200)) == pytest.approx(expected, rel=1e-14)


def test_a_function_that_is_called_twice_is_worked_out_once():
    node = Written(stated("E(huber(z)*(1 - huber(z)), z)")).outputs()["value"]
    assert sum(part.data == "abs" for part in node.walk()) == 1
