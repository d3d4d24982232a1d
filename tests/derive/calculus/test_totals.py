"""Sums and integrals, against their known values."""

import math

import pytest
from scipy import special

import resolvent
from resolvent import InputError

KNOWN = {
    "sum(k^2, k, 1, 100)": 338350,
    "sum(1/k, k, 3, 2)": 0,
    "sum(1/k, k, 1, 1000)": special.digamma(1001) + 0.5772156649015329,
    "sum(k^(-3/2), k, 1, inf)": special.zeta(1.5),
    "sum((-1)^k/k, k, 1, inf)": -math.log(2),
    "sum(3^k/factorial(k), k, 0, inf)": math.exp(3),
    "sum(1/(1 + k^2), k, -inf, inf)": math.pi / math.tanh(math.pi),
    "sum(2^k, k, -inf, 1)": 4,
    "sum(sum(1/(j + k), j, 1, k), k, 1, 20)": math.fsum(
        1 / (j + k) for k in range(21) for j in range(1, k + 1)
    ),
    "E(sum(cos(k*z)/k^2, k, 1, 10), z)": math.fsum(math.exp(-k * k / 2) / k**2 for k in range(1, 11)),
    "sum(sum(j^-k, j, 2, inf), k, 2, inf)": 1,
    "integral(x^2, x, 1, -2)": -3,
    "integral(1/sqrt(x), x, 0, 2)": math.sqrt(8),
    "integral(normal_pdf(x)*x^2, x, -inf, 0)": 0.5,
    "integral(x^3*exp(-2*x), x, 1, inf)": special.gammaincc(4, 2) * 6 / 16,
    "integral(1 - tanh(x), x, 0, inf)": math.log(2),
    "integral(sech(x), x, inf, -inf)": -math.pi,
    "integral(x/(exp(x) - 1), x, 0, inf)": math.pi**2 / 6,
    "integral(log(x)*exp(-x^2), x, 0, inf)": -math.sqrt(math.pi) * (0.5772156649015329 + math.log(4)) / 4,
    "E(integral(exp(-x^2), x, 0, z)*z, z)": 1 / math.sqrt(3),
}


@pytest.mark.slow
@pytest.mark.parametrize(("text", "expected"), KNOWN.items(), ids=KNOWN)
def test_known_values(text, expected):
    assert resolvent.evaluate(text, check=False)["value"] == pytest.approx(expected, rel=1e-13)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("sum(1/k, k, 1, inf)", {}),
        ("sum(1/k^2 + 1e-30*sin(1/k), k, 1, inf)", {}),
        ("sum((-1)^k, k, 1, inf)", {}),
        ("sum(k^-a, k, 1, inf)", {"a": 1}),
        ("sum(exp(a*k)/k^2, k, 1, inf)", {"a": 1e-9}),
        ("integral(1/x, x, 1, inf)", {}),
        ("integral(exp(a*x^2), x, -inf, inf)", {"a": 0}),
    ],
)
def test_what_diverges_is_shown(text, values):
    with pytest.raises(InputError, match=rf"{text[:3]}\w*\(.*\) diverges"):
        resolvent.evaluate(text, values)


def test_derivatives_in_a_term_and_in_an_end():
    found = resolvent.evaluate("diff(integral(tanh(a*x), x, a, a^2), a)", a=2)["value"]
    primitive = (math.log(math.cosh(8)) - math.log(math.cosh(4))) / 2
    assert found == pytest.approx((12 * math.tanh(8) - 4 * math.tanh(4) - primitive) / 2, rel=1e-13)


def test_a_sum_has_no_derivative_where_a_term_has_a_kink():
    assert resolvent.evaluate("diff(sum(relu(k - a), k, 1, 20), a)", a=2.5)["value"] == pytest.approx(-18)
    assert resolvent.evaluate("diff(sum(relu(k - a)^2, k, 1, 20), a)", a=2)["value"] == pytest.approx(-342)
    with pytest.raises(InputError):
        resolvent.evaluate("diff(sum(relu(k - a), k, 1, 20), a)", a=2)


@pytest.mark.parametrize(
    "text", ["E(sum(step(z - k*a), k, 1, 40), z)", "E(E(step(z - s*a), s, law=empirical(v)), z)*40"]
)
def test_a_mean_smooths_the_jumps_of_a_sum_inside_it(text):
    values = {"a": 0.3, **({"v": range(1, 41)} if "empirical" in text else {})}
    slope = -math.fsum(k * math.exp(-((0.3 * k) ** 2) / 2) for k in range(1, 41)) / math.sqrt(2 * math.pi)
    assert resolvent.evaluate(f"diff({text}, a)", values, check=False)["value"] == pytest.approx(
        slope, rel=1e-13
    )
    with pytest.raises(InputError, match="Write the sum outside"):
        resolvent.evaluate("diff(E(tanh(sum(step(z - k*a), k, 1, 40)), z), a)", a=0.3)


@pytest.mark.parametrize("term", ["a^3/(1 + a^2)^k", "a^2/(1 + a^2*k^2)"])
def test_a_sum_is_not_differentiated_term_by_term_where_its_tail_runs_away(term):
    with pytest.raises(InputError, match="term by term"):
        resolvent.evaluate(f"diff(sum({term}, k, 1, inf), a)", a=0)


@pytest.mark.parametrize("text", ["sum(v[k + 1], k, 1, len(v))", "v[3]"])
def test_an_index_past_the_end(text):
    with pytest.raises(InputError, match=r"index of v\[.*len\(v\)"):
        resolvent.evaluate(text, v=[1, 2])


def test_narrow_terms_under_a_mean_are_found_or_refused():
    bumps, v = "sum(exp(-(z - v[k])^2/(2*h^2)), k, 1, len(v))", [0.1234, 1.3]
    found = resolvent.evaluate(f"integral({bumps}, z, -inf, inf)", v=v, h=0.001)["value"]
    assert found == pytest.approx(0.002 * math.sqrt(2 * math.pi), rel=1e-13)
    squares = sum(math.exp(-x * x / 2.0009) for x in v) * 0.03 / math.sqrt(2.0009)
    assert resolvent.evaluate(f"E({bumps}^2, z)", v=v, h=0.03, check=False)["value"] == pytest.approx(
        squares, rel=1e-13
    )
    with pytest.raises(InputError, match="too narrow"):
        resolvent.evaluate(f"E({bumps}^2, z)", v=v, h=0.001)
    with pytest.raises(InputError, match="narrow bump"):
        resolvent.evaluate("E(sum(relu(h - abs(z - v[k])), k, 1, len(v))^2, z)", v=v, h=0.001)


def test_an_end_of_a_sum_is_whole_and_may_be_infinite():
    with pytest.raises(InputError, match="outside its domain"):
        resolvent.evaluate("sum(1/k^2, k, 1, n)", n=2.5)
    found = resolvent.evaluate("sum(1/k^2, k, 1, n)", assume={"n": "[1, inf]"}, n="2,inf", check=False)
    assert found["value"] == pytest.approx([1.25, math.pi**2 / 6], rel=1e-13)
