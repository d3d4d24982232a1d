"""Laplace's and Student's laws, against mpmath on their densities. A divergent mean never has a value."""

from pathlib import Path

import mpmath as mp
import pytest
import sympy as sp

from resolvent.derive.backends.numpy.loading import load_module
from resolvent.derive.calculus.expectations.calculus import reduce_expectations
from resolvent.derive.calculus.expectations.tails import convergence_conditions
from resolvent.derive.language.errors import InputError, UndefinedError
from resolvent.derive.language.expectation import Expectation as E
from resolvent.derive.language.functions import gelu, normal_cdf, relu, sigmoid, softplus, unfold
from resolvent.derive.language.laws import Laplace, StudentT

x, z, a = sp.symbols("x z a", real=True)
b, nu, p = sp.symbols("b nu p", positive=True)
R, SOFT = sp.Rational, sp.sign(x) * relu(abs(x) - b)
HUBER = sp.Piecewise((x**2 / 2, abs(x) < b), (b * abs(x) - b**2 / 2, True))


def laplace(f, scale, kinks=()):
    return mp.quad(lambda y: f(y) * mp.exp(-abs(y) / scale), sorted({-mp.inf, -9, *kinks, 0, 9, mp.inf})) / (
        2 * scale
    )


def student(f, df, kinks=()):
    """In the tails y = ±exp(u), where a barely convergent power is a slow exponential."""

    def weighted(y):
        return f(y) * (1 + y * y / df) ** (-(df + 1) / 2)

    bulk = mp.quad(weighted, sorted({-9, -3, *kinks, 0, 3, 9}))
    tails = mp.quad(
        lambda u: sum(weighted(s * mp.exp(u)) for s in (1, -1)) * mp.exp(u),
        [mp.log(9), *(4**k for k in range(1, 7))],
    )
    return (bulk + tails) / (mp.sqrt(df) * mp.beta(0.5, df / 2))


def exists(f, law, **point):
    values = {s: point[s.name] for s in (a, b, nu, p) if s.name in point}
    return all(c.margin.subs(values) > 0 for c in convergence_conditions(E(f, x, law)))


@pytest.mark.parametrize(
    ("f", "power"),
    [
        (x, 1),
        (SOFT**2, 2),
        (HUBER, 1),
        (abs(x - a) ** p, R(7, 3)),
        (x**2 * sp.log(1 + x**2), 2),
        (sp.log(sp.cosh(x)), 1),
        (softplus(b * x) ** 3, 3),
        (gelu(x) * x, 2),
        (x**4 / (1 + x**2), 2),
        (sp.tanh(x) + x**2 / 10**30, 2),
        (x**3 * sp.atan(x), 3),
        (x**2 * sp.asinh(x), 2),
        (E(relu(z + x) ** 2, z), 2),
        (E(sp.sqrt(1 + (z + x) ** 2), z), 1),
    ],
    ids=str,
)
def test_a_power_needs_more_degrees_of_freedom(f, power):
    for df in (power - R(1, 2), power, power + R(1, 1000)):
        assert exists(f, StudentT(nu), nu=df, a=1, b=2, p=R(7, 3)) == (df > power)


@pytest.mark.parametrize(
    "f",
    [
        (SOFT - x) ** 2,
        sp.exp(-abs(x)) * x**9,
        sp.exp(x) * sigmoid(-x),
        sp.exp(x) * normal_cdf(-x),
        sp.log(1 + x**2),
    ],
    ids=str,
)
def test_growth_that_cancels_is_no_divergence(f):
    assert exists(f, StudentT(nu), nu=R(1, 2), b=1)


@pytest.mark.parametrize(
    ("f", "law"),
    [
        (x**2, StudentT(2)),
        (x, StudentT(1)),
        (x**3, StudentT(R(5, 2))),
        (sp.exp(x / 10**9), StudentT(10**6)),
        (sp.sinh(x), StudentT(nu)),
        (sp.exp(sp.sqrt(abs(x))), StudentT(nu)),
        (E(sp.exp(z + x), z), StudentT(nu)),
        (sp.exp(x / b), Laplace(b)),
        (sp.sinh(x), Laplace(1)),
        (sp.exp(2 * x) * sp.tanh(x), Laplace(1)),
        (sp.exp(x**2 / 10**9), Laplace(b)),
    ],
    ids=str,
)
def test_a_divergent_mean_is_refused(f, law):
    with pytest.raises(UndefinedError, match="diverges"):
        reduce_expectations(E(f, x, law))


@pytest.mark.parametrize("f", [sp.exp(x) * sp.sin(x), sp.exp(sp.sqrt(1 + x**2)), sp.exp(sp.exp(x))], ids=str)
def test_growth_that_may_pass_every_power_is_refused(f):
    with pytest.raises(InputError, match="Cannot tell whether"):
        reduce_expectations(E(f, x, StudentT(1000)))


def test_moments_come_with_their_conditions():
    assert reduce_expectations(E(x**4 + x**3 + abs(x), x, Laplace(b))).expand() == 24 * b**4 + b
    fourth, tilt = (
        reduce_expectations(E(x**4, x, StudentT(nu))),
        reduce_expectations(E(sp.exp(a * x), x, Laplace(b))),
    )
    assert [fourth.subs(nu, df) for df in (1, 3, 4, 5)] == [sp.nan, sp.nan, sp.nan, 25]
    assert [tilt.subs({a: k, b: 2}) for k in (-1, R(1, 4), R(1, 2), 1)] == [sp.nan, R(4, 3), sp.nan, sp.nan]


@pytest.mark.parametrize(
    ("text", "point", "cause"),
    [
        ("E(x^2, x, law=student_t(nu))", "nu=1.5", "diverges"),
        ("diff(E(x^2, x, law=student_t(nu)), nu)", "nu=1.5", "diverges"),
        ("diff(E(abs(x - a), x, law=student_t(1)), a)", "a=1", "diverges"),
        ("E(x, x, law=student_t(nu)) - E(x, x, law=student_t(nu))", "nu=1", "diverges"),
        ("E(exp(a*x), x, law=laplace(2))", "a=-0.5", "diverges"),
        ("E(tanh(x), x, law=student_t(nu))", "nu=0", "degrees of freedom"),
        ("E(abs(x), x, law=laplace(b))", "b=-1", "scale"),
    ],
)
def test_eval_names_the_cause(cli, text, point, cause):
    run = cli("eval", text, point)
    assert run.status == 2 and cause in run.err


def huber(y):
    return y * y / 2 if abs(y) < 1 else abs(y) - 0.5


def smoothed_square(y):
    """E relu(z + y)²."""
    return (1 + y * y) * mp.ncdf(y) + y * mp.npdf(y) if abs(y) < 40 else (1 + y * y) * (y > 0)


CASES = [
    (
        "E(tanh(x - 1)^2, x, law=laplace(v))",
        "2",
        lambda v: laplace(lambda y: mp.tanh(y - 1) ** 2, v, [-3, 1, 3]),
    ),
    (
        "diff(E(relu(abs(x - 2) - 1)^2, x, law=laplace(v)), v)",
        "1.5",
        lambda v: laplace(lambda y: max(abs(y - 2) - 1, 0) ** 2 * (abs(y) - v) / v**2, v, [1, 3]),
    ),
    (
        "E(relu(abs(x) - 1)^2, x, law=student_t(v))",
        "2.05",
        lambda v: student(lambda y: max(abs(y) - 1, 0) ** 2, v, [-1, 1]),
    ),
    (
        "diff(E(min(abs(x), 1)*(abs(x) - min(abs(x), 1)/2), x, law=student_t(v)), v)",
        "3",
        lambda v: (student(huber, v + 1e-20, [-1, 1]) - student(huber, v - 1e-20, [-1, 1])) / 2e-20,
    ),
    ("diff(E(step(x - v), x, law=student_t(1)), v)", "2", lambda v: -1 / (mp.pi * (1 + v * v))),
    ("E(E(relu(z + x)^2, z), x, law=student_t(v))", "3", lambda v: student(smoothed_square, v)),
]


@pytest.mark.slow
@pytest.mark.parametrize(("text", "value", "reference"), CASES, ids=[case[0] for case in CASES])
def test_floats_and_digits_match_mpmath(cli, text, value, reference):
    with mp.workdps(55 if "diff" in text else 36):
        expected = reference(mp.mpf(value))
        found = cli("eval", text, f"v={value}", "--digits", 30, "--json").json["outputs"]["value"]
        assert abs(mp.mpf(found) / expected - 1) < 1e-29
    written = Path(cli("derive", text, "--no-check", "--json").json["file"]).read_text(encoding="utf-8")
    assert load_module(written, "mean").evaluate(v=float(value)).value == pytest.approx(
        float(expected), rel=1e-13
    )


@pytest.mark.parametrize(
    "text",
    [
        "diff(E(cos(t*x), x, law=student_t(1)), t)",
        "diff(E(tanh(t*x)^2, x, law=student_t(1)), t)",
        "diff(E(atan(t*x)^2, x, law=student_t(1)), t)",
        "diff(E(cos(t*x), x, law=student_t(3)), t, 3)",
    ],
)
def test_a_derivative_that_nothing_dominates_is_refused(cli, text):
    run = cli("eval", text, "t=0")
    assert run.status == 2 and "too heavy to differentiate" in run.err


@pytest.mark.parametrize(
    ("text", "t", "reference"),
    [
        ("diff(E(1/(1 + (t*x)^2), x, law=student_t(1)), t)", 1, lambda: -0.25),
        ("diff(E(tanh(t*x + 1), x, law=student_t(5)), t, 2)", 0, lambda: mp.diff(mp.tanh, 1, 2) * 5 / 3),
        ("diff(E(atan(x - t), x, law=student_t(1)), t)", 0, lambda: -0.5),
        ("E(exp(-t*x^2), x, law=student_t(3))", 1, lambda: student(lambda y: mp.exp(-min(y * y, 999)), 3)),
        ("E(log(cosh(t*x)), x, law=student_t(t + 2))", 0, lambda: 0),
    ],
)
def test_a_real_coefficient_keeps_its_ordinary_values(cli, text, t, reference):
    found = cli("eval", text, f"t={t}", "--json").json["outputs"]["value"]
    assert float(found) == pytest.approx(float(reference()), rel=1e-12)


@pytest.mark.parametrize(
    "f", [sp.gamma(1 + abs(x)), sp.gamma(1 + b * abs(x)), sp.exp(x**2 / 1000) * sp.cos(a * x)], ids=str
)
def test_growth_that_may_pass_every_exponential_is_refused(f):
    with pytest.raises(InputError, match="Cannot tell whether"):
        reduce_expectations(E(f, x, Laplace(R(1, 100))))


def test_an_exponential_bound_is_enough_under_laplace():
    assert exists(sp.exp(a * x) * sp.sin(x) / (2 + sp.cos(x)), Laplace(1), a=R(1, 2))
    damped = sp.exp(-a * x**2) * sp.cos(x)
    assert [exists(damped, Laplace(1), a=k) for k in (-1, 0, 1)] == [False, True, True]


@pytest.mark.slow
@pytest.mark.parametrize("noise", [R(1, 5), R(3, 2), 4])
@pytest.mark.parametrize("loss", [SOFT**2, HUBER, sp.Heaviside(x - b)])
def test_a_laplace_mean_of_a_normal_mean_with_kinks_is_closed(loss, noise):
    """The reference integrates once, against the density of the sum."""
    closed = reduce_expectations(E(E(loss.subs(x, x + p * z), z), x, Laplace(2)))
    assert not closed.has(E)
    f, s = sp.lambdify(x, unfold(loss.subs(b, 1)), "mpmath"), mp.mpf(sp.S(noise))

    def density(y):
        return sum(mp.exp(s * s / 8 + u / 2) * mp.ncdf(-u / s - s / 2) for u in (y, -y)) / 4

    expected = mp.quad(lambda y: f(y) * density(y), [-300, -40, -9, -1, 0, 1, 9, 40, 300])
    assert float(unfold(closed).subs({b: 1, p: noise}).evalf(30)) == pytest.approx(float(expected), rel=1e-12)
