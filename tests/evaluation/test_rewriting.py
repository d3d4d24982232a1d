"""Formulas that cancel get stable forms, in short modules that are as accurate as the guarded ones."""

import json
import random
import re
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from by_mpmath import faults, hard_points
from places import CASE_FILES, EXAMPLES, ROOT
from scipy import special

import resolvent
from resolvent.derive.backends.stability import kernels

CASES = json.loads((CASE_FILES / "stable_forms.json").read_text(encoding="utf-8"))


def derived(source, **assume):
    return resolvent.derivation(source, assume=assume, check=False)


def is_guarded(result):
    return "Decimal" in result.code


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
@pytest.mark.parametrize("is_stated", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_the_stable_forms(case, is_stated, tmp_path):
    assume = {name: "(0, 1)" if high < 1 else "positive" for name, (_, high) in case["spans"].items()}
    result = resolvent.derivation(case["source"], assume=assume if is_stated else None, out=tmp_path)
    assert result.passed and len(result.files[0].read_text().splitlines()) <= 80
    assert "loses digits" in result.steps[-1].reason and "Against balls" in result.steps[-1].reason
    rng = np.random.default_rng(0)
    points = {name: np.exp(rng.uniform(*np.log(ends), 2000)) for name, ends in case["spans"].items()}
    by_hand = eval(case["by_hand"], vars(np), points)
    np.testing.assert_allclose(result.evaluator.evaluate(**points).value, by_hand, rtol=1e-14)
    if not is_stated:
        assert faults(case["source"], result.evaluator.evaluate, hard_points(points, 200, 0)) == []


def composed(rng, depth):
    if not depth:
        return "U"
    inner, kind = composed(rng, depth - 1), rng.random()
    if kind < 0.6:
        return (
            f"{rng.choice(['sqrt', 'exp', 'log', 'sin', 'cos', 'atan', 'tanh', 'asinh', 'sigmoid'])}({inner})"
        )
    if kind < 0.75:
        return f"({inner})^({rng.choice(['2', '3', '-1', '1/3', '3/2', '-1/2'])})"
    return f"({inner} {rng.choice('+*/')} {rng.choice(['U', '2', '(1 + U^2)'])})"


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(k, marks=pytest.mark.slow) for k in range(2, 24))])
def test_random_differences_lose_no_accuracy(seed):
    rng = random.Random(seed)
    f, is_signed = composed(rng, 1 + seed % 3), seed % 2 == 1
    source = f"{f.replace('U', '(a + h)')} - {f.replace('U', 'a')}"
    result = derived(source) if is_signed else derived(source, a="positive", h="positive")
    points = hard_points("ah", 30 if is_guarded(result) else 100, seed, is_signed)
    assert faults(source, result.evaluator.evaluate, points) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "source",
    [
        "exp(sin(x + h)) - exp(sin(x))",
        "tanh(x + h) - tanh(x)",
        "sqrt(x) - sqrt(h)",
        "1/x - 1/tan(x)",
        "x - log(1 + x)",
        "exp(x)/(exp(x) - 1)",
        "x/sqrt(x^2 + 1) - 1",
        "(x + 1)^(2/7) - x^(2/7)",
        "log(1 + exp(x)) - x",
        "h*x^2*exp(-x)",
        "atan(1/x)",
        "1 - erf(x*h)",
        "acosh(1 + x^2)",
        "log(exp(x) + exp(h))",
        "(sin(x) - sin(37))/(x - 37)",
        "((1 + x^2)^h - 1)/h",
    ],
)
def test_other_formulas_need_no_guard(source, tmp_path):
    result = resolvent.derivation(source, check=False, out=tmp_path)
    assert not is_guarded(result) and len(result.code.splitlines()) < 100
    points = hard_points(sorted({*re.findall(r"\b[xh]\b", source)}), 200, 1)
    assert faults(source, result.evaluator.evaluate, points) == []
    assert subprocess.run([sys.executable, "-m", "ruff", "check", "--isolated", tmp_path]).returncode == 0


@pytest.mark.parametrize(
    "source", ["sqrt(x^2 - 2)", "1/(x^2 - 2)", "sign(3*x - 1)", "sin(x/3)", "heaviside(log(x))"]
)
def test_an_operand_that_rounding_could_carry_across_a_border(source):
    evaluate = derived(source).evaluator.evaluate
    source = source.replace("heaviside(log(x))", "(1 + sign(log(x)))/2")
    x = np.array([2**0.5, np.nextafter(2**0.5, 0), 1 / 3, 1e22, 1.0, 0.0, 2.0])
    assert faults(source, evaluate, {"x": x}) == []
    exact = [float(resolvent.evaluate(source, x=Fraction(x[k]), digits=20)["value"]) for k in (0, 3)]
    np.testing.assert_allclose(evaluate(x=x[[0, 3]]).value, exact, rtol=1e-13)


@pytest.mark.parametrize(
    ("source", "point"),
    [
        ("(x^2 - 1)/(x - 1)", {"x": 1}),
        ("(x^3 - 12167)/(x - 23)", {"x": 23}),
        ("(1 - x)/(1 - sqrt(x))", {"x": 1}),
        ("x/(sqrt(1 + x) - 1)", {"x": 0}),
        ("(x - h)/(sqrt(x) - sqrt(h))", {"x": 7.5, "h": 7.5}),
    ],
)
@pytest.mark.slow
def test_a_form_keeps_a_pole_that_cancels(source, point):
    evaluate = derived(source).evaluator.evaluate
    assert evaluate(**point, on_error="nan").status == "undefined"
    assert faults(source, evaluate, hard_points(point, 40, 0, signed=False)) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "point"),
    [
        ("a*d - b*c + c*g - d*f + f*b - g*a", 1e9 + np.array([0.1, 0.2, 1.3, 0.4, 0.5, 2.6])),
        ("(a*b + c*d + f*g)/3 - (a + c + f)*(b + d + g)/9", 1e9 + np.array([0.1, 0.2, 1.3, 0.4, 0.5, 2.6])),
        ("a^2 + b^2 - 7.4*a - 10.4*b + 40.73", [3.7 + 1e-7, 5.2 - 1e-7]),
    ],
)
def test_where_the_slopes_vanish_with_the_sum(source, point):
    columns = {name: np.array([x]) for name, x in zip("abcdfg", point, strict=False)}
    assert faults(source, derived(source).evaluator.evaluate, columns) == []


@pytest.mark.slow
def test_a_plain_module_states_the_error_of_a_narrow_zone():
    result = resolvent.derivation("(Gamma(x) - Gamma(0.37))/(x - 0.37)", plain=True, check=False)
    stated = float(re.search(r"below (\S+);", " ".join(result.evaluator.__doc__.split()))[1])
    slope = special.gamma(0.37) * special.digamma(0.37)
    assert 1e-9 < abs(result.evaluator.evaluate(x=0.37 + 1e-10).value / slope - 1) < stated


@pytest.mark.slow
def test_a_series_in_a_root_keeps_its_pole():
    source = "1/sqrt(x) - 1/(exp(sqrt(x)) - 1)"
    result = derived(source)
    assert "series" in result.steps[-1].reason
    assert result.evaluator.evaluate(x=0, on_error="nan").status == "undefined"
    assert faults(source, result.evaluator.evaluate, {"x": np.geomspace(1e-300, 100, 40)}) == []


def test_balls_overrule_a_search_that_is_wrong(monkeypatch):
    monkeypatch.setattr(kernels, "_MOST_EXCESS", np.inf)
    monkeypatch.setattr(kernels.Chooser, "__call__", lambda self, formula, others=(): kernels.Form(formula))
    assert is_guarded(derived("sqrt(x + 1) - sqrt(x)", x="positive"))


@pytest.mark.slow
def test_a_guarded_module_takes_the_form_first():
    source = "(x - sin(x))/(x - tan(x))"
    result = derived(source)
    assert is_guarded(result) and "series" in result.steps[-1].reason
    x = np.array([1e-200, 1e-9, 0.01, 0.49, 0.51, 0.99, 4.493409457909064, 7.7, -3.0])
    assert faults(source, result.evaluator.evaluate, {"x": x}) == []


@pytest.mark.slow
def test_ridge():
    result = resolvent.derivation(EXAMPLES / "ridge.toml")
    assert result.passed and not is_guarded(result) and len(result.code.splitlines()) <= 300
    lint = [sys.executable, "-m", "ruff", "check", "--isolated", "--stdin-filename", "ridge.py"]
    assert subprocess.run(lint, input=result.code, text=True).returncode == 0
    shown = (ROOT / "README.md").read_text(encoding="utf-8").split("```python\n")[1].split("```")[0]
    assert shown.startswith("def trace(") and f"\n\n{shown}\n\n" in result.code
    # With a tiny penalty, m is 1/(1 - phi), 1/sqrt(lambda) or (1 - 1/phi)/lambda.
    found = result.evaluator.evaluate(lambda_=1e-300, phi=[0.5, 1, 4, 1e300])
    np.testing.assert_allclose(found.trace, [2, 1e150, 0.75e300, 1e300], rtol=1e-14)
    np.testing.assert_allclose(found.variance, [1, 0.5e150, 1 / 3, 1e-300], rtol=1e-14)
