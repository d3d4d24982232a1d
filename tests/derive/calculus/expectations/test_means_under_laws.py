"""Laws other than the standard normal: closed forms against their densities, and what makes one invalid."""

import mpmath as mp
import numpy as np
import pytest
import sympy as sp

import resolvent
from resolvent import E, InputError, evaluate, expression
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.points import sample_points
from resolvent.evaluation.sources import derived


def semicircle(f, a):
    return mp.quad(lambda t: f(2 * mp.sqrt(a) * mp.cos(t), a) * mp.sin(t) ** 2, [0, 1, 2, mp.pi]) * 2 / mp.pi


def uniform(f, a):
    return mp.quad(lambda x: f(x, a), [-1, 0, a]) / (a + 1)


def discrete(f, a):
    return f(a, a) * a / 2 + f(-1, a) * (1 - a / 2)


LAWS = {"semicircle(a)": semicircle, "uniform(-1, a)": uniform, "discrete([a, -1], [a/2, 1-a/2])": discrete}
INTEGRANDS = {
    "x**6 + a*x": lambda x, a: x**6 + a * x,
    "x**3/(x - 4)**2": lambda x, a: x**3 / (x - 4) ** 2,
    "1/((x + 3)*(x - 5))": lambda x, a: 1 / ((x + 3) * (x - 5)),
    "(x + 2)/(x**2 + a)": lambda x, a: (x + 2) / (x**2 + a),
    "1/(2*x**2 + x + 3)": lambda x, a: 1 / (2 * x**2 + x + 3),
    "1/(x - 1/2 + 1j)**2": lambda x, a: 1 / (x - 0.5 + 1j) ** 2,
}


def closed(text, **values):
    value = expression(text).doit()
    assert not value.has(Expectation)
    return complex(value.subs({sp.Symbol(name): sp.S(x) for name, x in values.items()}).evalf(20))


@pytest.mark.slow
@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize("f", INTEGRANDS)
def test_closed_form_and_its_slope_match_the_density(law, f):
    mean = f"E({f}, x, law={law})"
    expected = [mp.diff(lambda a: LAWS[law](INTEGRANDS[f], a), mp.mpf(1.5), n) for n in (0, 1)]
    found = [closed(text, a=sp.Rational(3, 2)) for text in (mean, f"diff({mean}, a)")]
    np.testing.assert_allclose(found, [*map(complex, expected)], rtol=1e-11)


@pytest.mark.parametrize("law", ["semicircle(a)", "uniform(-1, a)"])
def test_stieltjes_transform_is_on_the_right_branch(law):
    points = [-3, 3, 1j, -1j, -3 + 0.5j, 1 - 2j]
    found = evaluate(f"E(1/(x - z), x, law={law})", assume={"z": "complex"}, a=1.5, z=points)["value"]
    expected = [complex(LAWS[law](lambda x, _, z=z: 1 / (x - z), 1.5)) for z in points]
    np.testing.assert_allclose(found, expected, rtol=1e-11)


def test_kinks_exponentials_and_deltas_under_a_uniform_law():
    found = closed("E(relu(x)*exp(2*x)*sin(x) + abs(x), x, law=uniform(-1, 2))")
    expected = uniform(lambda x, _: max(x, 0) * mp.exp(2 * x) * mp.sin(x) + abs(x), 2)
    assert found == pytest.approx(float(expected), rel=1e-12)
    slope = evaluate("diff(E(sign(x - a), x, law=uniform(-1, 3)), a)", a=[0, 4])["value"]
    np.testing.assert_array_equal(slope, [-0.5, 0])


@pytest.mark.parametrize("digits", [(), ("--digits", 20)])
@pytest.mark.parametrize(
    ("formula", "value", "words"),
    [
        ("E(u*w, [u, w], cov=[[1, a], [a, 1]])", 2, "not positive semidefinite"),
        ("E(x, x, law=normal(0, a))", -1, "variance a is negative"),
        ("E(x, x, law=marchenko_pastur(a))", -1, "must be positive"),
        ("E(x, x, law=uniform(a, 1))", 2, "above its high end"),
        ("E(x, x, law=discrete([0, 1], [1 - a, a]))", 2, "is negative"),
        ("E(x, x, law=discrete([0, 1], [1/2, a]))", 2, "do not sum to 1"),
        ("E(exp(a*z**2), z)", 1, "diverges"),
        ("E(1/(x - a), x, law=semicircle())", 1, "diverges"),
        ("E(1/(x - a), x, law=uniform(0, 1))", 1, "diverges"),
        ("E(a*u, [u, w], cov=[[1, 0], [1, 1]])", 1, "not symmetric"),
        ("E(a*u, [u, w], cov=[[1, 2], [2, 1]])", 1, "not positive semidefinite"),
        ("E(a*u, [u, w], mean=[1])", 1, "one entry for each variable"),
        ("E(a*x, x, law=unifrom(0, 1))", 1, "Did you mean 'uniform'"),
    ],
)
def test_refusals_name_their_cause(cli, formula, value, words, digits):
    run = cli("eval", formula, f"a={value}", *digits)
    assert run.status == 2
    assert words in run.err


def test_module_and_sample_obey_the_conditions():
    formula = "E(u*w, [u, w], cov=[[1, rho], [rho, 1]])"
    module = resolvent.derivation(formula, check=False).evaluator
    assert module.evaluate(rho=[-1, 1]).value.tolist() == [-1, 1]
    with pytest.raises(ValueError, match="not positive semidefinite"):
        module.evaluate(rho=2)
    (kernel,) = derived(resolvent.load(formula), {}, 30).kernels
    assert max(abs(point["rho"]) for point in sample_points(kernel.parameters, 20, 0)) <= 1
    assert not derived(resolvent.load(formula, {"rho": "[-1, 1]"}), {}, 30).kernels[0].conditions


def test_a_condition_on_an_unknown_is_tested_at_the_root():
    model = {
        "parameters": {"a": "real"},
        "unknowns": {"c": "real"},
        "system": {"equations": ["2*c = a + E(u*w, [u, w], cov=[[1, c], [c, 1]])"]},
        "outputs": {"c": "c"},
    }
    assert evaluate(model, a=0.5)["c"] == 0.5
    with pytest.raises(InputError, match="not positive semidefinite at the root"):
        evaluate(model, a=2)
    module = resolvent.derivation(model, check=False).evaluator
    assert module.evaluate(a=[1, 2], on_error="nan").status.tolist() == ["ok", "undefined"]


@pytest.mark.slow
def test_a_real_integrand_with_complex_poles_has_a_real_mean():
    assert isinstance(evaluate("E(1/(s**2 + v), s, law=marchenko_pastur(2))", v=1)["value"], float)


def test_expectations_from_python():
    v, z, u, w, c = sp.symbols("v z u w c")
    square = E(expression("relu(v*z)") ** 2, z)
    assert square.doit() == v**2 / 2
    assert evaluate(square.diff(v), v=3)["value"] == 3
    assert E(u * w, [u, w], cov=sp.Matrix([[1, c], [c, 1]]), mean=[v, 2]).doit() == c + 2 * v
    assert sp.expand(E(c * z**2, z, law="marchenko_pastur(c)").doit()) == c + c**2
    assert evaluate(E(z**2, z, law="discrete([1, v])"), v=3)["value"] == 5


def test_two_layer_gives_its_bounds_when_eta1_diverges():
    values = evaluate("two-layer", activation="sign", beta1=1, gamma0=2, noise_var=0.1)
    assert values["eta1"] == np.inf
    assert values["xi"] == pytest.approx(2 / np.pi, rel=1e-14)
    assert "eta1 diverges" in values.notes[0]


@pytest.mark.parametrize(
    "formula",
    [
        "E(u*w, [u, w], cov=[[1, a], [a, 2]], mean=[0, a])",
        "E(tanh(x), x, law=normal(variance=a))",
        "E(x, x, law=semicircle(radius=a))",
        "E(x, x, law=uniform(high=a, low=0))",
        "E(x, x, law=discrete([a, 1]))",
    ],
)
def test_what_is_printed_reads_back(formula):
    assert expression(str(expression(formula))) == expression(formula)
