"""`derive --plain`: what its modules answer, what they refuse, and the error that they state."""

import json
import pickle
import re
import subprocess
import sys
import tomllib
from functools import partial

import numpy as np
import pytest
import sympy as sp
from places import ROOT
from scipy import special

import resolvent
from resolvent.checks.accuracy import check_accuracy, kernel_values
from resolvent.checks.stated import Stated
from resolvent.derive.backends.numpy.loading import load_module
from resolvent.derive.backends.plain.draft import NotPlainError
from resolvent.derive.backends.plain.module import plain_text
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.points import sample_points
from resolvent.evaluation.plain import generate_plain
from resolvent.evaluation.sources import derived, posed

EXAMPLES = ROOT / "examples"


def kernel_of(source):
    model, sweep = posed(source, {}, None, 60, complete=False)
    return derived(model, sweep.functions, 60).kernels[-1]


def plain(source):
    kernel = kernel_of(source)
    return load_module(plain_text(kernel, kernel), "plain")


def formula(value, **parameters):
    return {"parameters": parameters, "outputs": {"value": value}}


def system(equations, unknowns, **parameters):
    outputs = {name: name for name in unknowns}
    return {
        "parameters": parameters,
        "unknowns": unknowns,
        "system": {"equations": equations},
        "outputs": outputs,
    }


def wigner(value, **parameters):
    matrices = {"G": "gaussian(d, d, variance=1/d)"}
    return formula(value, **parameters) | {"sizes": {"d": "1"}, "matrices": matrices}


MAGNET = system(["m = tanh(beta*(m + h))"], {"m": {"domain": "real", "start": 1}}, beta="positive", h="real")
KINDS = {
    "special functions": formula(
        "erfc(a) + Gamma(b) + lambertw(a) + atan2(a, b)", a="positive", b="positive"
    ),
    "binomial": formula("binomial(-a, 3 + k)", a="positive", k="integer [0, 5]"),
    "complex formula": formula("log(1 + z) + sqrt(z - a)", z="upper", a="positive"),
    "constant output": {"parameters": {"a": "real"}, "outputs": {"two": "2", "same": "a", "odd": "sin(a)"}},
    "monotone": system(["x + exp(x) = a"], {"x": "real"}, a="real"),
    "negative unknown": system(["x^3 + x + a = 0"], {"x": "negative"}, a="positive"),
    "pole": system(["1/(x - 1) = a"], {"x": "positive"}, a="positive"),
    "start": MAGNET,
    "two starts": system(
        ["x = tanh(a*y)", "y = tanh(x) + 1/10"],
        {"x": {"domain": "real", "start": 1}, "y": "[0, 2]"},
        a="positive",
    ),
    "complex start": system(["w^2 = c"], {"w": {"domain": "complex", "start": 1}}, c="complex"),
    "kink": formula("E(tanh(relu(a*z - b)), z)", a="positive", b="real"),
    "jump": formula("E(heaviside(z^2 - a)*sigmoid(z + b), z)", a="positive", b="real"),
    "nested kink": formula("E(tanh(a*abs(tanh(z - b))), z)", a="positive", b="real"),
    "complex mean": formula("E(1/(tanh(x) - z), x)", z="upper"),
    "mean in a test": formula(
        "heaviside(E(tanh(a*z)^2, z) - 1/3) + max(E(tanh(a*z)^2, z), 1/2)", a="positive"
    ),
    "uniform": formula("E(tanh(abs(x - 1/2)), x, law=uniform(0, a))", a="positive"),
    "laplace": formula("E(tanh(x + a)^2, x, law=laplace(a))", a="positive"),
    "semicircle": formula("E(tanh(x + a)^2, x, law=semicircle(a))", a="positive"),
    "student": formula("E(tanh(x + 1)^2, x, law=student_t(a))", a="positive"),
    "marchenko-pastur": formula("E(sigmoid(s), s, law=marchenko_pastur(c))", c="positive"),
    "real resolvent": wigner("tr(inv((G + G.T)/sqrt(2) - x*I))/d", x="(2, inf)"),
    "complex resolvent": wigner("tr(inv(G + G.T - z*I))/d", z="upper"),
    "computed default": formula("a - b^2", a="positive", b={"domain": "positive", "default": "2*a"}),
}
# These need a search, or are systems that tests/examples/ solves.
LEFT_OUT = {
    "message_passing",
    "logistic_regression",
    "lasso",
    "binary_perceptron",
    "hopfield",
    "huber_regression",
}
LEFT_OUT |= {
    "gaussian_mixture",
    "one_step_rsb",
    "phase_retrieval",
    "deep_ntk",
    "spiked_wigner",
    "kernel_ridge",
}
# A plain module takes no covariance.
LEFT_OUT |= {path.stem for path in EXAMPLES.glob("*.toml") if "covariance(" in path.read_text("utf-8")}
# These are exact at finite sizes, and have tests of their own.
LEFT_OUT |= {"least_squares_risk", "ridge_gradient"}
KINDS |= {path.stem: path for path in sorted(EXAMPLES.glob("*.toml")) if path.stem not in LEFT_OUT}
KINDS |= {name: name for name in ("two-layer", "log-determinant", "least-squares")}
# Nor does it search for the best time, so the flow is taken at a given one.
KINDS["gradient_flow"] = tomllib.loads((EXAMPLES / "gradient_flow.toml").read_text("utf-8"))
KINDS["gradient_flow"]["parameters"]["t"] = "positive"


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_agrees_with_eval_and_is_lint_free(kind):
    kernel = kernel_of(KINDS[kind])
    text = plain_text(kernel, kernel)
    points = sample_points(kernel.parameters, 12, seed=1)[:3]
    columns = {
        name: [complex(p[name]) if p[name].is_real is False else float(p[name]) for p in points]
        for name in points[0]
    }
    result = load_module(text, "plain").evaluate(**columns).as_dict()
    for i, point in enumerate(points):
        for name, exact in kernel_values(kernel, point).items():
            np.testing.assert_allclose(result[name][i], complex(exact), rtol=1e-11, equal_nan=False)
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--stdin-filename", "plain.py"]
    lint = subprocess.run(command, input=text, capture_output=True, encoding="utf-8", check=False)
    assert lint.returncode == 0, lint.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "most"),
    [(EXAMPLES / "ridge.toml", 60), (EXAMPLES / "variance_map.toml", 120), ("two-layer", 120)],
)
def test_the_command_writes_short_files_that_pass_their_checks(cli, source, most):
    run = cli("derive", source, "--plain", "--json")
    assert run.status == 0, run.err
    assert any("of the stated error" in check["detail"] for check in run.json["checks"])
    for name in run.json["files"]:
        with open(name, encoding="utf-8") as file:
            text = file.read()
        assert len(text.splitlines()) <= most
        assert "decimal" not in text
        assert re.search(r"below 1e-\d\d; worst of \d+ points", " ".join(text.split()))


def test_the_interface():
    ridge = plain(EXAMPLES / "ridge.toml")
    result = ridge.evaluate(lambda_=0.5, phi=2)
    assert json.loads(json.dumps(result.as_dict()))["trace"] == pytest.approx((1 + 17**0.5) / 4, rel=1e-15)
    assert ridge.evaluate(**{"lambda": 0.5, "phi": 2}) == result
    assert pickle.loads(pickle.dumps(result)) == pickle.loads(pickle.dumps(ridge)).evaluate(
        lambda_=0.5, phi=2
    )
    grid = ridge.evaluate(lambda_=[[0.5], [1]], phi=[1, 2, 3])
    assert grid.bias.shape == (2, 3)
    assert grid.bias[0, 1] == pytest.approx(result.bias, rel=1e-15)
    assert ridge.evaluate(lambda_=[], phi=1).variance.shape == (0,)
    for wrong in (
        {},
        {"lambda_": 1, "lambda": 1},
        {"lambda_": 1, "mu": 1},
        {"lambda_": 1j},
        {"lambda_": "1"},
    ):
        with pytest.raises(TypeError):
            ridge.evaluate(phi=1, **wrong)
    for outside in (0, -1, np.nan, np.inf):
        with pytest.raises(ValueError, match="phi must be positive"):
            ridge.evaluate(lambda_=1, phi=[1, outside])


def test_defaults_and_awkward_names():
    parameters = {
        "lambda": {"domain": "positive", "default": 2},
        "x": "real",
        "name": "real",
        "values": "real",
    }
    parameters["b"] = {"domain": "real", "default": "x/2"}
    module = plain(
        {"parameters": parameters, "outputs": {"in": "lambda*x + b", "sum": "name - values", "len": "1"}}
    )
    assert module.evaluate(x=4, name=3, values=1).as_dict() == {"in": 10, "sum": 2, "len": 1}
    assert module.evaluate(x=[4], name=3, values=1, b=0, **{"lambda": 1}).in_ == [4]


def test_a_start_picks_its_root_or_fails():
    module = plain(MAGNET)
    for h in (-0.1, 0.1, -0.3, -2):  # At the first two there are three roots; at the others Newton stalls.
        exact = resolvent.evaluate(MAGNET, beta=2, h=h)["m"]
        assert module.evaluate(beta=2, h=h).m == pytest.approx(exact, rel=1e-14)
    assert module.evaluate(beta=0.5, h=0).m == 0


@pytest.mark.parametrize(
    ("source", "point"),
    [
        (system(["x = a + 2*x"], {"x": "positive"}, a="real"), {"a": [-1, 1]}),
        (system(["tanh(x) = a"], {"x": "real"}, a="real"), {"a": [0.5, 2]}),
        (system(["x^2 = a"], {"x": {"domain": "real", "start": 1}}, a="real"), {"a": [2, -1]}),
        (wigner("tr(inv((G + G.T)/sqrt(2) - x*I))/d", x="real"), {"x": [3, 1]}),
        (formula("E(exp(a*z^2)*tanh(z)^2, z)", a="positive"), {"a": [0.1, 0.499]}),
        (formula("E(tanh(z)^2*sin(a*z)^2, z)", a="positive"), {"a": [1, 1e6]}),
        (formula("log(a)", a="real"), {"a": [1, -1]}),
        (formula("1/a", a="real"), {"a": [1, 0]}),
    ],
)
def test_a_point_without_a_converged_value_raises(source, point):
    with pytest.raises(ValueError, match="at point 1"):
        plain(source).evaluate(**point)


def test_a_failed_mean_does_not_pick_a_case():
    a, z = sp.symbols("a z", real=True)
    module = plain(sp.Piecewise((1, Expectation(sp.tanh(z) ** 2 * sp.sin(a * z) ** 2, z) > 0.1), (2, True)))
    assert module.evaluate(a=1).value == 1
    with pytest.raises(ValueError, match="a mean fails"):
        module.evaluate(a=1e6)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (EXAMPLES / "message_passing.toml", "Pick the root with a start"),
        (formula("E(heaviside(sin(3*z) + z - a), z)", a="real"), "kinks"),
        (formula("E(tanh(1 + exp(-a*(tanh(z) - 1/2)^2)), z)", a="positive"), "peaks"),
        (formula("np + 1", np="real"), "Rename that parameter"),
        (formula("sum(1/(a + k^2)^(3/2), k, 1, inf)", a="positive"), "infinite sum"),
        (formula("E(1/(a + x), x, law=empirical(v))", a="positive", v="vector"), "vector parameter"),
        (formula("E(prox(softplus, a, z + w)*tanh(z), [z, w])", a="positive"), "prox under a mean in two"),
        (
            system(["x = a + tanh(x)/2"], {"x": "positive"}, a="positive")
            | {"outputs": {"y": "subs(x, a, 2*a)"}},
            "subs",
        ),
        (
            system([], {"x": "real"}, a="real")
            | {"system": {"potential": "x^4 - x^2 + a*x", "select": "minimum"}},
            "select",
        ),
        (
            system([], {"x": "real"}, a="real")
            | {"system": {"equations": ["x^2 = exp(a)"], "given": ["x > tanh(a)*x"]}},
            "given",
        ),
        (
            formula("x", n="positive integer")
            | {"recursion": {"steps": "n", "x": {"initial": 1, "next": "cos(x)"}}},
            "recursion",
        ),
    ],
)
def test_what_cannot_be_plain_is_refused(source, words):
    with pytest.raises(NotPlainError, match=words):
        resolvent.derivation(source, plain=True)


def test_a_prox_and_a_finite_sum():
    module = plain(formula("sum(prox(exp, a, 1/k), k, 1, n)", a="positive", n="nonnegative integer"))
    expected = [
        sum(1 / k - special.lambertw(2 * np.exp(1 / k)).real for k in range(1, n + 1)) for n in (0, 3, 50)
    ]
    np.testing.assert_allclose(module.evaluate(a=2, n=[0, 3, 50]).value, expected, rtol=1e-14)


def test_numba_is_refused(cli):
    run = cli("derive", "x^2", "--plain", "--backend", "numba")
    assert run.status == 2
    assert "Leave out --plain or --backend numba" in run.err


def test_plain_can_be_a_parameter():
    assert resolvent.derivation("plain + 1", plain=2).evaluator.evaluate(plain=2).value == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("np.abs(step) < 1e-13", "np.abs(step) < 1e-2"),
        ("np.sqrt(2 * np.pi)", "np.sqrt(2 * 3.14159265359)"),
        ("range(300)", "range(3)"),
    ],
)
def test_a_planted_fault_fails_the_check(right, wrong):
    kernel = kernel_of(EXAMPLES / "variance_map.toml")
    text, _, promises = generate_plain(kernel)
    assert right in text
    points, exact = sample_points(kernel.parameters, 8, seed=0), partial(kernel_values, kernel)
    for code, passes in ((text, True), (text.replace(right, wrong), False)):
        module = Stated(load_module(code, "plain"), promises)
        assert check_accuracy("", "", module, kernel, exact, points).passed == passes


@pytest.mark.slow
def test_a_mean_that_is_zero_has_an_absolute_error():
    source = formula("E(tanh(u)*relu(w), [u, w], cov=[[1, c], [c, q]])", c="real", q="positive")
    result = resolvent.derivation(source, plain=True, c=0, q=1)
    assert abs(result.evaluator.evaluate(c=0, q=1).value) < 1e-15
    assert "the error is absolute" in " ".join(result.evaluator.__doc__.split())
    assert result.checks[0].passed


@pytest.mark.slow
def test_a_range_where_float64_is_poor_is_named(toml):
    """Where the ratio is small, kappa - lambda is lost in the rounding of kappa."""
    source = toml(
        '[parameters]\nlambda = "positive"\nphi = "positive"\ns = "positive"\n'
        '[unknowns]\nkappa = "positive"\n'
        '[system]\nequations = ["kappa = lambda + kappa*phi*(s/(s + kappa) + 3/(1 + kappa))/4"]\n'
        '[outputs]\ngap = "log(kappa) - log(lambda)"\n'
    )
    result = resolvent.derivation(source, plain=True, check=False)
    assert re.search(r"below 1e-\d\d;.*NOT RELIABLE", " ".join(result.evaluator.__doc__.split()))
