"""Outputs to many digits, against mpmath and exact arithmetic."""

from decimal import Decimal

import mpmath as mp
import pytest
import sympy as sp
from flint import ctx
from kernels_by_hand import at, kernel, system

from resolvent.derive.backends.balls.digits import precise_outputs
from resolvent.derive.kernel.stages import Assignment, LinearSystem
from resolvent.derive.language.domains import POSITIVE, REAL
from resolvent.derive.language.errors import InputError, PrecisionError, UndefinedError
from resolvent.derive.language.expectation import Expectation

x, y, m, w, b = sp.symbols("x y m w b", real=True)
TENTH = sp.Rational(1, 10)


def value(expression, digits=20, stages=(), **point):
    return precise_outputs([kernel([x], stages, value=expression)], at(**point), digits)["value"]


def assert_digits(text, expected, digits):
    assert len(Decimal(text).as_tuple().digits) == digits
    assert abs(mp.mpf(text) / expected - 1) < mp.mpf(10) ** (1 - digits)


@pytest.mark.parametrize("digits", [1, 2, 17, 50, 1000])
@pytest.mark.parametrize("argument", ["-700", "-9", "0.1", "7", "1e6"])
def test_every_digit_is_there_and_right(digits, argument):
    before = ctx.prec
    result = value(sp.exp(x), digits, x=argument)
    assert ctx.prec == before
    assert result.certified
    with mp.workdps(digits + 30):
        assert_digits(result.text, mp.exp(mp.mpf(argument)), digits)


@pytest.mark.parametrize(
    ("number", "text"),
    [("0.99996", "1.000"), ("-9999.6", "-1.000e+4"), ("1234", "1234"), ("1/800", "0.001250")],
)
def test_rounding_carries(number, text):
    assert value(x, 4, x=number).text == text


def test_ten_thousand_digits_of_a_root():
    text = value(m, 10_000, [system([(m**3, x)], {m: REAL})], x=2).text
    figures = int(Decimal(text).as_integer_ratio()[0]) * 10**9999 // Decimal(text).as_integer_ratio()[1]
    assert (figures - 1) ** 3 < 2 * 10 ** (3 * 9999) < (figures + 1) ** 3
    with pytest.raises(InputError, match="10,000"):
        value(x, 10_001, x=1)


def test_a_tiny_value_out_of_cancellation_is_not_zero():
    result = value(sp.log(1 + sp.exp(-x)), x=1000)
    assert result.bound is None
    with mp.workdps(40):
        assert_digits(result.text, mp.exp(-1000), 20)


def test_zero_comes_with_its_bound():
    result = value(sp.sin(x) ** 2 + sp.cos(x) ** 2 - 1, x="0.3")
    assert result.text == "0"
    assert 0 < Decimal(result.bound) < Decimal("1e-1000")


@pytest.mark.parametrize(
    ("expression", "text"),
    [
        (sp.Heaviside(y), "0.500"),
        (sp.sign(y) + sp.exp(x), "1.11"),
        (sp.sqrt(y), "0"),
        (sp.Piecewise((1 / y, y > 0), (7, True)), "7.00"),
    ],
)
def test_exact_inputs_decide_ties(expression, text):
    result = value(expression, 3, [Assignment(y, x - TENTH)], x="0.1")
    assert (result.text, result.bound) == (text, None)


@pytest.mark.parametrize("expression", [1 / (x - TENTH), sp.log(x - TENTH), sp.atan(1 / (x - TENTH))])
def test_a_pole_names_the_output_and_the_point(expression):
    before = ctx.prec
    with pytest.raises(UndefinedError, match=r"test.toml, \[outputs\] value: .* at x=0.1"):
        value(expression, x="0.1")
    assert ctx.prec == before


def test_a_tie_that_cannot_be_decided_is_refused():
    with pytest.raises(PrecisionError, match="jump"):
        value(sp.sign(sp.sin(x) ** 2 + sp.cos(x) ** 2 - 1), x="0.3")


def test_infinite_input():
    assert value(2 + sp.exp(-x), 3, x=sp.oo).text == "2.00"
    assert value(1 - x, 3, x=sp.oo).text == "-inf"


def test_a_small_imaginary_part_keeps_its_digits():
    text = value(sp.exp(1 - sp.I * x), x="1e-30").text
    assert text == "2.7182818284590452354-2.7182818284590452354e-30j"


def test_a_chain_with_a_root_and_its_derivative():
    first = kernel([x], b=sp.log(x))
    stages = [
        system([(m * sp.exp(m), b)], {m: POSITIVE}),
        LinearSystem((w,), (((1 + m) * sp.exp(m),),), (sp.S.One,)),
    ]
    kernels = [first, kernel([b], stages, m=m, slope=w)]
    results = precise_outputs(kernels, at(x=5), 40)
    assert all(result.certified for result in results.values())
    with mp.workdps(60):
        assert_digits(results["b"].text, mp.log(5), 40)
        assert_digits(results["m"].text, mp.lambertw(mp.log(5)), 40)
        assert_digits(results["slope"].text, mp.diff(mp.lambertw, mp.log(5)), 40)


@pytest.mark.parametrize("residual", [(m**2 - x) ** 2, (m**2 - x) ** 3, sp.exp(m**2 - x) - 1 - (m**2 - x)])
def test_a_multiple_root_is_right_but_not_certified(residual):
    result = value(m, 60, [system([(residual, 0)], {m: POSITIVE})], x=2)
    assert not result.certified
    with mp.workdps(80):
        assert_digits(result.text, mp.sqrt(2), 60)


def test_the_derivative_at_a_double_root_is_undefined():
    stages = [
        system([((m - TENTH) ** 2, x)], {m: REAL}),
        LinearSystem((w,), ((2 * (m - TENTH),),), (sp.S.One,)),
    ]
    with pytest.raises(UndefinedError):
        value(w, stages=stages, x=0)


def test_a_system_with_an_expectation():
    overlap = Expectation(sp.tanh(sp.sqrt(m) * w + x) ** 2, w)
    result = value(m, 12, [system([(m, overlap)], {m: POSITIVE}, {m: sp.S.Half})], x="0.5")

    def residual(q):
        return q - mp.quad(lambda t: mp.tanh(mp.sqrt(q) * t + 0.5) ** 2 * mp.npdf(t), [-10, -3, 0, 3, 10])

    assert_digits(result.text, mp.findroot(residual, 0.3, tol=1e-26, verify=False), 12)
