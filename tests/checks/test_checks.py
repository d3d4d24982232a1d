"""The checks of a user's model, on kernels and evaluators that are written out here."""

import json
from dataclasses import asdict
from types import SimpleNamespace

import numpy as np
import pytest
import sympy as sp
from flint import arb
from second_route import as_written

from resolvent.checks.route import check_route
from resolvent.checks.run import run_checks
from resolvent.derive.kernel.stages import Assignment, Kernel
from resolvent.reading.files import build_model, one_liner

RIDGE = {
    "parameters": {"lam": "positive", "phi": "positive"},
    "unknowns": {"m": "positive"},
    "system": {"potential": "lam*m - log(m) + log(1 + phi*m)/phi"},
    "outputs": {
        "trace": "diff(potential, lam)",
        "mixed": "diff(m, lam, lam, phi)",
        "zero": "diff(potential, m)",
    },
}
SEMICIRCLE = {
    "parameters": {"z": "upper"},
    "unknowns": {"m": "complex"},
    "system": {"equations": ["m = -1/(z + m)"]},
    "outputs": {"value": "m"},
}


def kernel_of(model, outputs, *stages):
    return Kernel(model.name, "", model.parameters, stages, outputs)


def ridge_check(sign=1, factor=1, show_root=True):
    model = build_model(RIDGE, "ridge")
    lam, phi = (parameter.symbol for parameter in model.parameters)
    b = lam + 1 - phi
    root = (sign * sp.sqrt(b**2 + 4 * lam * phi) - b) / (2 * lam * phi)
    outputs = {"trace": root, "mixed": factor * root.diff(lam, lam, phi), "zero": sp.S.Zero}
    kernel = kernel_of(model, outputs, *[Assignment(model.unknowns[0].symbol, root)] * show_root)
    points = [{"lam": sp.Rational(a), "phi": sp.Rational(b)} for a, b in [("0.3", "2"), ("1e-9", "1")]]
    return check_route("ridge", model, kernel, points, 2)


@pytest.mark.parametrize("show_root", [True, False])
def test_a_right_derivation_agrees_with_its_statement(show_root):
    check = ridge_check(show_root=show_root)
    assert (check.passed, check.points) == (True, 2), check.detail


def test_a_slightly_wrong_derivative_is_caught():
    check = ridge_check(factor=1 + sp.Rational("1e-10"))
    assert not check.passed
    assert "mixed is" in check.detail


def test_a_root_outside_the_domain_is_caught():
    assert "is not positive" in ridge_check(sign=-1).detail


@pytest.mark.parametrize("sign", [1, -1])
def test_only_the_branch_from_infinity_passes(sign):
    model = build_model(SEMICIRCLE, "semicircle")
    z = model.parameters[0].symbol
    kernel = kernel_of(model, {"value": (sign * sp.sqrt(z - 2) * sp.sqrt(z + 2) - z) / 2})
    check = check_route("semicircle", model, kernel, [{"z": -1 + sp.I / 10**6}], 1)
    assert (check.passed, check.points) == (sign == 1, 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("E(erf(2*z + 1/2), z)", "0.18633628423320810259"),
        ("E(exp(-5000*(z - 3)**2), z)", "0.00011113440553422754117"),
        ("E(diff(relu(2*z - 3/10), z, z), z)/4", "0.19723966545394444773"),
        ("E(gelu(z - 13), z)", "-1.2342514118627577288e-19"),
        ("E(heaviside(1 - s), s, law=marchenko_pastur(2))", "0.65915494309189533577"),
        ("E((relu(z) - E(relu(w), w))**2, z)", "0.34084505690810466423"),
    ],
)
def test_expectations_are_integrated_as_written(source, expected):
    assert abs(as_written(one_liner(source, {}), 1) / arb(expected) - 1) < 1e-14


def float_check(source, function, pinned=(), domain="positive"):
    """The float64 check of `function`, which refuses by returning NaN."""

    def evaluate(*, on_error, x):
        with np.errstate(all="ignore"):
            value = np.asarray(function(np.float64(x)))
        return SimpleNamespace(value=value, status=np.asarray("undefined" if np.isnan(value) else "ok"))

    model = one_liner(source, {"x": domain})
    points = [{"x": sp.Rational(x)} for x in pinned]
    modules = [SimpleNamespace(evaluate=evaluate)]
    return run_checks(model, [kernel_of(model, model.outputs)], modules, pinned=points, progress=print)[0]


def test_cancellation_is_caught_and_the_stable_form_passes():
    assert not float_check("log(1 + x)", lambda x: np.log(1 + x)).passed
    check = float_check("log(1 + x)", np.log1p)
    assert check.passed
    assert json.loads(json.dumps(asdict(check)))["points"] > 20


def test_an_ill_conditioned_point_is_allowed_its_condition_number_and_no_more():
    assert float_check("x - 1", lambda x: x - 1 + 5e-14, ["1.000001"]).passed
    assert not float_check("x - 1", lambda x: x - 1 + 2e-13, ["1.000001"]).passed


def test_overflow_must_give_inf_and_underflow_zero():
    assert float_check("exp(x)", np.exp, ["1000", "-1000"], "real").passed
    assert not float_check("exp(x)", lambda x: min(np.exp(x), 1e308), ["1000"]).passed
    assert not float_check("exp(x)", lambda x: np.inf, ["700"]).passed


def test_refusing_a_value_that_exists_fails():
    check = float_check("1/x", lambda x: 1 / x if x < 2 else np.nan, ["1", "3"])
    assert check.failures == ("at x=3.0 the module refuses (undefined), but a value exists",)
    assert not check.passed


def test_answering_where_no_value_exists_fails():
    assert not float_check("1/(x - 1)", lambda x: 1.0, ["1", "2"]).passed
    assert float_check("1/(x - 1)", lambda x: 1 / (x - 1), ["1", "2"]).passed


def test_a_module_that_crashes_fails():
    assert "raises ZeroDivisionError" in float_check("x", lambda x: 1 // 0, ["1"]).detail


def test_a_check_that_compared_nothing_does_not_pass():
    check = float_check("1/(x - 1)", lambda x: np.nan, ["1"])
    assert (check.passed, check.points, check.failures) == (False, 0, ())
