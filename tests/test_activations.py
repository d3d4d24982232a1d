"""Which activations a simulation takes."""

import numpy as np
import pytest
import sympy as sp

import resolvent
from resolvent.activations import read_activation

x = sp.Symbol("x", real=True)
SMALL = {"samples": 4, "draws": 3}


@pytest.mark.parametrize(
    ("source", "at"),
    [
        ("cos(x)*(x + step(x))", "0"),
        ("sign", "0"),
        ("step(x + tanh(x))", "0"),
        ("x*step(x + tanh(x) - 1)", "0.521298"),
        ("exp(sign(x - 0.3))", "0.3"),
        ("x + 1e-20*step(x - 1)", "1"),
        ("x + step(x - 1000)", "1000"),
        ("x*step(sin(x))", "-?3.14159"),
        ("step(1e-12 - (x - 0.3)^2)", "0.299999"),
        ("step(1e-9 - abs(x - 0.3))", "0.3"),
        ("step(relu(x - 0.3))", "0.3"),
        ("step(x - 0.3 - tanh(x - 0.3))", "0.3"),
        ("max(x, step(x))", "0"),
        ("(x - 0.3)/abs(x - 0.3)", "0.3"),
        ("(x - 0.3)/sqrt(x^2 - 0.6*x + 0.09)", "0.3"),
        ("atan(1/(x - 0.3))", "0.3"),
        ("tanh(1/(x - 0.3))", "0.3"),
        ("atan(tan(x))", "-?1.5708"),
        ("arg(x - 0.3)", "0.3"),
        ("diff(relu(x), x)", "0"),
        ("diff(x*step(x), x)", "0"),
        (sp.Piecewise((x, x < 1), (2, True)), "1"),
    ],
    ids=str,
)
def test_a_jump_is_found(source, at):
    with pytest.raises(resolvent.InputError, match=f"jumps at x = {at},"):
        read_activation(source)


@pytest.mark.parametrize(
    "source",
    [
        *("1/(x - 0.3)", "1/(x^2 - 0.6*x + 0.09)", "tan(x)", "log(abs(x - 0.3))", "sqrt(x + 100)"),
        *("asin(x/50)", "diff(step(x), x)", "x*1j"),
    ],
)
def test_a_pole_or_a_gap_is_found(source):
    with pytest.raises(resolvent.InputError, match="not a finite real number"):
        read_activation(source)


def positive(q):
    return np.maximum(q, 0)


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("x*step(x + tanh(x))", positive),
        ("x*step(x)^2", positive),
        ("x*sign(x^3 + x)", np.abs),
        ("x*step(x) + tanh(x)*step(-x)", lambda q: np.where(q > 0, q, np.tanh(q))),
        ("cos(x)*step(x) + step(-x)", lambda q: np.cos(positive(q))),
        ("sin(x)*step(sin(x))", lambda q: positive(np.sin(q))),
        ("(x + tanh(x) - 1)*step(x + tanh(x) - 1)", lambda q: positive(q + np.tanh(q) - 1)),
        ("(x^2 - 2)*sign(x^2 - 2)", lambda q: np.abs(q**2 - 2)),
        ("x*step(x^2 + 1 + tanh(x))", lambda q: q),
        ("step(x)*log(1 + x)", lambda q: np.log1p(positive(q))),
        ("step(x)*x^1.5", lambda q: positive(q) ** 1.5),
        ("sqrt(relu(x))", lambda q: np.sqrt(positive(q))),
        ("x/(1 + abs(x))", lambda q: q / (1 + np.abs(q))),
        ("diff(x^2*step(x), x)", lambda q: 2 * positive(q)),
        ("tanh(1000*x)", lambda q: np.tanh(1000 * q)),
        ("hardtanh", lambda q: np.clip(q, -1, 1)),
        ("elu", lambda q: np.where(q > 0, q, np.expm1(q))),
        (sp.Piecewise((x, x < 1), (x**2, True)), lambda q: np.where(q < 1, q, q**2)),
    ],
    ids=lambda case: "" if callable(case) else str(case),
)
def test_a_continuous_function_has_its_values_and_slopes(source, value):
    q, activation = np.linspace(-3.01, 3.2, 30), read_activation(source)
    with np.errstate(invalid="raise", divide="raise"):
        np.testing.assert_allclose(activation.value(q), value(q), atol=1e-14)
        np.testing.assert_allclose(activation.slope(q), (value(q + 1e-6) - value(q - 1e-6)) / 2e-6, atol=1e-7)


@pytest.mark.parametrize("widths", ["3,3,1", "3,3,3,1"])
def test_relu_in_disguise_has_the_bounds_of_relu(widths):
    found, relu = (
        resolvent.simulate("van-trees", activation=name, widths=widths, **SMALL)
        for name in ("x*step(x + tanh(x))", "relu")
    )
    for column in {"bound", "limit", "plug_in"} & set(relu):
        np.testing.assert_allclose(found[column], relu[column], rtol=1e-10)


def test_an_infinite_fisher_information_is_refused():
    with pytest.raises(resolvent.InputError, match="steep at x = 0"):
        resolvent.simulate("van-trees", activation="sign(x)*sqrt(abs(x))", widths="3,3,1", **SMALL)
    assert read_activation("abs(x)^0.6").cusp is None


def test_every_experiment_refuses_a_jump(cli):
    names = [
        n for n in resolvent.experiments.NAMES if "activation" in resolvent.experiments.named(n).settings
    ]
    assert "van-trees" in names
    for name in names:
        run = cli("simulate", name, "activation=cos(x)*(x + step(x))")
        assert run.status == 2 and "jumps at x = 0" in run.err
