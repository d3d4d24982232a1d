"""Which activations a simulation takes."""

import mpmath as mp
import numpy as np
import pytest
import sympy as sp

import resolvent
from resolvent.evaluation.activations import read_activation
from resolvent.studies import catalogue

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


@pytest.mark.slow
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
    names = [n for n in catalogue.EXPERIMENTS if "activation" in catalogue.experiment(n).settings]
    assert "van-trees" in names
    for name in names:
        run = cli("simulate", name, "activation=cos(x)*(x + step(x))")
        assert run.status == 2 and "jumps at x = 0" in run.err


@pytest.mark.parametrize(
    ("source", "exact"),
    [
        ("log(1 + exp(100*x))/100", lambda q: mp.log1p(mp.exp(100 * q)) / 100),
        ("log(1 + exp(5000*x))/5000", lambda q: mp.log1p(mp.exp(5000 * q)) / 5000),
        ("erf(x)*exp(400*x)/sqrt(1 + exp(800*x))", lambda q: mp.erf(q) / mp.sqrt(1 + mp.exp(-800 * q))),
        ("(exp(400*x) - 1)/(exp(400*x) + 1)", lambda q: mp.tanh(200 * q)),
        ("log(cosh(600*x))/600", lambda q: mp.log(mp.cosh(600 * q)) / 600),
        ("x*tanh(exp(400*x))", lambda q: q * mp.tanh(mp.exp(min(400 * q, 10)))),
        ("sin(x)/x", mp.sinc),
        ("sin(x - 0.5)/(x - 0.5)", lambda q: mp.sinc(q - 0.5)),
        ("x/(1 - exp(-x))", lambda q: -q / mp.expm1(-q) if q else 1),
        ("x^2*log(abs(x))", lambda q: q**2 * mp.log(abs(q)) if q else 0),
        ("exp(-1/x^2)", lambda q: mp.exp(-1 / q**2) if q else 0),
    ],
    ids=lambda case: "" if callable(case) else case,
)
def test_an_overflow_on_the_way_or_a_hole_spoils_no_value(source, exact):
    q, activation = np.array([[-9, -0.7, -1e-9, 0, 1e-17], [1e-5, 0.5, 1.2, 8, 200]]), read_activation(source)
    with mp.workdps(60):
        values = [float(exact(mp.mpf(point))) for point in q.flat]
        slopes = [float(mp.diff(exact, mp.mpf(point))) for point in q.flat]
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        np.testing.assert_allclose(activation.value(q).ravel(), values, rtol=1e-12, atol=1e-15)
        np.testing.assert_allclose(activation.slope(q).ravel(), slopes, rtol=1e-12, atol=1e-15)


def test_a_true_overflow_is_named():
    with pytest.raises(resolvent.InputError, match=r"too large for float64 at x = 7\.25"):
        read_activation("exp(100*x)")
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        read_activation("exp(x)").value(np.array([1.0, 800]))


@pytest.mark.parametrize("source", ["log(1 + exp(100*x))/100", "x*log(abs(x))"])
def test_the_rank_needs_no_value_in_float64(source):
    assert resolvent.simulate("fisher-rank", activation=source, widths="3,1,1", draws=1)["rank"] == [4]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "exact"),
    [
        ("sqrt(abs(x))", lambda q: mp.sqrt(q)),
        ("exp(-1/x^2)", lambda q: mp.exp(-1 / q**2)),
        pytest.param("acos(cos(x))", lambda q: mp.acos(mp.cos(q)), marks=pytest.mark.slow),
        pytest.param("sin(x)*sign(sin(x))", lambda q: abs(mp.sin(q)), marks=pytest.mark.slow),
    ],
    ids=lambda case: "" if callable(case) else case,
)
def test_the_limits_need_no_moment_of_the_slope(source, exact):
    """Nothing of an even activation is learned, so the Bayes error is its variance over alpha2."""
    sizes = {"d": 3, "width": 3, "student": 3, "gamma0": 1, "epochs": 1, "teachers": 2, "tests": 5}
    found = resolvent.simulate("sgd", activation=source, alpha2=2, **sizes)
    cuts = [k * mp.pi / 2 for k in range(8)]
    first, second = (2 * mp.quad(lambda q, k=k: exact(q) ** k * mp.npdf(q), cuts) for k in (1, 2))
    assert found["bayes"][0] == pytest.approx(float(second - first**2) / 2, rel=1e-10)


@pytest.mark.slow
def test_a_kink_where_the_branches_touch():
    """B1 sees only xi, the square of the mean slope, so a line of that slope has the same."""
    slope = 0.5 + mp.quad(lambda q: mp.sech(q) ** 2 * mp.npdf(q), [0, 2, 12])
    found, line = (
        resolvent.simulate("van-trees", activation=name, widths="3,3,1", **SMALL)["limit"][0]
        for name in ("max(x, tanh(x))", f"{float(slope)!r}*x")
    )
    assert found == pytest.approx(line, rel=1e-10)


def test_moments_that_fail_are_told_of_the_activation():
    with pytest.raises(resolvent.InputError, match=r"mean and the variance of exp\(x\^2\) at a normal input"):
        resolvent.simulate("sgd", activation="exp(x^2)")
