import random

import pytest
import sympy as sp

from resolvent.derive.language.errors import InputError
from resolvent.derive.language.functions import gelu, normal_cdf
from resolvent.derive.language.printing import latex as printed
from resolvent.reading.files import one_liner


@pytest.mark.parametrize(
    ("latex", "plain"),
    [
        (r"\frac{1}{\lambda + \gamma \cdot (1 + \lambda)}", "1/(lambda + gamma*(1 + lambda))"),
        (r"\frac{1}{1+q} {m}_{1} + \frac{q}{3}", "m_1/(1+q) + q/3"),
        (r"\frac12 e^{-x^2} \left|x\right| \sqrt[3]{y}.", "exp(-x^2)*abs(x)*y^(1/3)/2"),
        (r"\mathbb{E}_z[\tanh^2 z] \sigma_x^2", "E(tanh(z)^2, z)*sigma_x^2"),
        (r"\sigma^2_x + \sigma^{-1}_{w}", "sigma_x^2 + 1/sigma_w"),
        (r"\frac{\partial \sin(x y)}{\partial x}", "diff(sin(x*y), x)"),
        (r"\frac{\partial^3}{\partial x^2 \partial y} (x^3 y)", "diff(x^3*y, x, x, y)"),
        (r"\frac{\mathrm{d}}{\mathrm{d} x} e^{x}", "diff(exp(x), x)"),
        (r"\lim_{x \to 0^+} \frac{|x|}{x}", "limit(abs(x)/x, x, 0, side=1)"),
        (r"\lim_{x \rightarrow 1^{-}} (x + 2)", "limit(x + 2, x, 1, side=-1)"),
        (r"\begin{equation} a + b \label{eq:1} \end{equation}", "a + b"),
    ],
)
def test_reads_as_plain_text(latex, plain):
    assert one_liner(f"${latex}$", {}).outputs == one_liner(plain, {}).outputs


@pytest.mark.parametrize(
    "latex", ["a/bc", r"\sin^{-1} x", "x^23", r"\sum_i x", "f(x)", r"\frac{d x}{d y}", "\frac{1}{2}"]
)
def test_refuses_with_a_position(latex):
    with pytest.raises(InputError, match="at character"):
        one_liner(f"${latex}$", {})


def test_a_second_formula_is_not_a_factor():
    with pytest.raises(InputError, match="cannot read"):
        one_liner(r"$a = b \\ c = d$", {})
    assert len(one_liner(r"$a &= b \\ &\le c,$", {}).claims[0].links) == 2


@pytest.mark.slow
def test_round_trip():
    rng = random.Random(0)
    names = sp.symbols("x gamma0 noise_var", real=True)

    def formula(depth):
        if not depth:
            return rng.choice(names) * rng.randint(1, 3)
        a, b = formula(depth - 1), formula(depth - 1)
        plain = [a + b, a - b / 3, a * b, a / (1 + b**2), sp.sqrt(1 + a**2), (2 + a**2) ** sp.Rational(-2, 3)]
        called = [
            sp.tanh(a) ** 2,
            sp.exp(-a),
            sp.Abs(a),
            sp.Max(a, b),
            sp.log(1 + a**2),
            sp.erf(a),
            sp.atan(a),
        ]
        return rng.choice([*plain, *called, sp.pi * sp.cos(a), sp.sign(a) * b, gelu(a), normal_cdf(a)])

    point = dict(zip(names, (0.3, 0.7, -0.4), strict=True))
    for _ in range(150):
        want = formula(3)
        assume = {symbol.name: "real" for symbol in want.free_symbols}
        got = one_liner(f"${printed(want)}$", assume).outputs["value"]
        assert float(got.subs(point)) == pytest.approx(float(want.subs(point)), rel=1e-10)


@pytest.mark.parametrize("latex", [r"\ln (2n)!", r"\log(n+1)!", r"\ln\left(2n\right)!"])
def test_a_factorial_after_a_bracketed_argument_has_two_readings(latex):
    with pytest.raises(InputError, match="two readings"):
        one_liner(f"${latex}$", {})


@pytest.mark.parametrize(
    ("latex", "plain"),
    [
        (r"\ln((2n)!)", "log(factorial(2*n))"),
        (r"(\ln(2n))!", "factorial(log(2*n))"),
        (r"\ln n!", "log(factorial(n))"),
    ],
)
def test_a_factorial_with_one_reading(latex, plain):
    assert one_liner(f"${latex}$", {}).outputs == one_liner(plain, {}).outputs


def test_a_file_with_the_name_of_an_expression_is_not_read(cli, tmp_path):
    (tmp_path / "x").write_text("It costs $5.")
    assert cli("eval", "x", "x=1", "--json").json["outputs"] == {"value": "1.0"}
