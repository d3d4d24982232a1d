"""Limits of formulas in Gaussian vectors, against closed forms and against vectors drawn here."""

import numpy as np
import pytest

import resolvent
from resolvent import InputError

HEADER = """[parameters]
gamma = "positive"
t = "positive"
[sizes]
d = "1"
n = "1/gamma"
[matrices]
X = "gaussian(n, d)"
W = "wigner(d, variance=1/d)"
G = "gaussian(d, d, variance=1/d)"
S = "diagonal(d, values=[1, 4])"
b = "gaussian(d, 1, variance=1/d)"
v = "gaussian(d, 1, variance=t/d)"
r = "gaussian(1, d, variance=1/d)"
B = "gaussian(d, 3, variance=1/d)"
x = "gaussian(d, 1)"
e = "gaussian(n, 1)"
[definitions]
y = "X @ b + t*e"
bhat = "inv(X.T @ X/n + I) @ X.T @ y/n"
"""


@pytest.fixture
def model(tmp_path):
    def written(body, section="outputs"):
        path = tmp_path / "model.toml"
        path.write_text(f'{HEADER}[{section}]\nvalue = "{body}"\n')
        return path

    return written


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("norm(v)", 3**0.5),
        ("norm(X)/n", 2**0.5),
        ("r @ S @ r.T", 2.5),
        ("b.T @ S @ v", 0),
        ("norm(sqrt(S) @ b + v)^2", 5.5),
        ("tr(b @ b.T @ S)", 2.5),
        ("tr(S + b @ b.T)/d", 2.5),
        ("(b.T @ S @ b)*(v.T @ v)", 7.5),
        ("b.T @ S @ b @ v.T @ v", 7.5),
        ("norm(b @ v.T - v @ b.T)^2", 6),
        ("(b + v).T @ b/(norm(b + v)*norm(b))", 0.5),
        ("norm(v - (b.T @ v)*b)^2", 3),
        ("norm(stack([[b], [2*v]]))^2", 13),
        ("norm(stack([[X, X]]) @ stack([[b], [v]]))^2/n", 4),
        ("norm(S @ B)^2", 25.5),
        ("tr(inv(stack([[b, b + v]]).T @ stack([[b, b + v]])))", 5 / 3),
        ("b.T @ inv(I + t*b @ b.T) @ b", 1 / 4),
        ("norm(y)^2/n", 10),
        ("tr(W @ W*(v.T @ v))/d", 3),
        ("diff(norm(y)^2/n, t)", 6),
        ("sqrt(d)*(b.T @ v)^2", 0),
    ],
)
def test_closed_forms(model, formula, expected):
    found = resolvent.evaluate(model(formula), gamma=2, t=3, check=False)["value"]
    assert found == pytest.approx(expected, rel=1e-13, abs=0)


def test_the_risk_of_ridge_regression(model):
    """With kappa = 1 + gamma*kappa/(1 + kappa), and the degrees of freedom gamma/(1 + kappa)^2."""
    kappa = 1 + 2**0.5
    df2 = 2 / (1 + kappa) ** 2
    expected = (kappa**2 / (1 + kappa) ** 2 + 9 * df2) / (1 - df2)
    found = resolvent.evaluate(model("norm(bhat - b)^2"), gamma=2, t=3)["value"]
    assert found == pytest.approx(expected, rel=1e-12)


def test_vectors_inside_an_inverse_against_a_draw(model):
    formula = "(b + v).T @ inv(W + 3*I + 2*b @ b.T + v @ b.T) @ v"
    rng, d, values = np.random.default_rng(0), 300, []
    for _ in range(60):
        g, (b, v) = rng.standard_normal((d, d)), rng.standard_normal((2, d)) / d**0.5
        matrix = (g + g.T) / (2 * d) ** 0.5 + 3 * np.eye(d) + np.outer(2 * b + v, b)
        values.append((b + v) @ np.linalg.solve(matrix, v))
    found = resolvent.evaluate(model(formula), gamma=2, t=1, check=False)["value"]
    assert found == pytest.approx(np.mean(values), abs=4 * np.std(values) / 60**0.5)


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("(x.T @ (bhat - b))^2", "test point"),
        ("sqrt(d)*b.T @ v", "no deterministic limit"),
        ("d*(b.T @ v)^2 + 1", "no deterministic limit"),
        ("sign(b.T @ v)", "no deterministic limit"),
        ("(b.T @ v)/(b.T @ S @ v)", "no deterministic limit"),
        ("tr(inv(W + (3 + x.T @ b)*I))/d", "no deterministic limit"),
        ("norm(b*(x.T @ v))", "no deterministic limit"),
        ("sqrt(d)*(b.T @ S @ b - tr(S)/d)", "no deterministic limit"),
        ("sqrt(d)*(t*b.T @ b - v.T @ v)", "not normalised"),
        ("b.T @ inv(W) @ v", "W"),
        ("b.T @ inv(G) @ b", "unbounded"),
        ("b.T @ spectral(1/x^2, W) @ v", "unbounded"),
        ("v.T @ inv(I - b @ b.T/(b.T @ b) + I/d) @ v", "no deterministic limit"),
        ("norm(entrywise(tanh, X @ b))^2/n", "entrywise of a matrix that holds a vector"),
        ("logdet(I + b @ b.T)", "logdet of a matrix that holds a vector"),
        ("norm(stack([[X], [r]]))/d", "one more row"),
        ("norm(1j*b)", "real matrix"),
    ],
)
def test_what_has_no_derived_limit_is_refused(model, formula, advice):
    with pytest.raises(InputError, match=advice):
        resolvent.evaluate(model(formula), gamma=2, t=3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("claim", "verdict"),
    [
        ("norm(y)^2/n = 1 + t^2", "proved"),
        ("norm(y)^2/n = 1 + t", "refuted"),
        ("norm(b + v)^2 = norm(b)^2 + 2*b.T @ v + norm(v)^2", "proved"),
        ("norm(X.T) = norm(X)", "proved"),
        ("v.T @ inv(X.T @ X/n + t*I) @ b = 0", "proved"),
        ("(x.T @ b)^2 = 0", "undecided"),
        ("v.T @ inv(I - t*G) @ b = 0", "undecided"),
    ],
)
def test_claims(model, claim, verdict):
    assert resolvent.verify(model(claim, "claims"))["value"].verdict == verdict


@pytest.mark.parametrize(
    ("formula", "settles", "expected", "stays_random"),
    [
        ("b.T @ inv(G + t*I) @ b", 2, 0.5, 0.5),
        ("v.T @ inv(I - t*G) @ b", 0.5, 0, 2),
        ("v.T @ inv(G + 1j*t*I) @ b", 2, 0, 0.5),
        ("v.T @ inv(W + t*I) @ b", 3, 0, 1),
        ("v.T @ inv(W + t*I) @ inv(W + t*I) @ b", 3, 0, 2),
        ("v.T @ inv(S - t*I) @ b", 2, 0, 1),
        ("norm(inv(I - t*b @ b.T) @ v)^2", 2, 2, 1),
        ("norm(inv(W + t*b @ b.T - 5*I/2) @ v)^2", 1, 1 / 3, 2),
        ("(b.T @ v)/(1 - t*b.T @ b)", 2, 0, 1),
        ("(1 - v.T @ v)/(1 - t*b.T @ b)", 2, 1, 1),
    ],
)
def test_a_point_where_a_form_stays_random_is_refused(model, formula, settles, expected, stays_random):
    found = resolvent.evaluate(model(formula), gamma=2, t=settles, check=False)["value"]
    assert found == pytest.approx(expected, rel=1e-13, abs=0)
    with pytest.raises(InputError, match=r"stays random|no deterministic limit"):
        resolvent.evaluate(model(formula), gamma=2, t=stays_random, check=False)


@pytest.mark.slow
def test_the_steps_define_the_value_of_a_block_equation(model, cli, tmp_path):
    run = cli("derive", model("b.T @ inv(G + 2*I) @ b"), "--no-check", "--out", tmp_path / "out")
    name = run.out.split("value = ")[1].split()[0]
    assert f"{name} = tr(inv(G + 2*I))/d" in run.out


def test_a_name_of_the_user_keeps_its_meaning(tmp_path):
    path = tmp_path / "own.toml"
    path.write_text(
        '[parameters]\npinv = "real"\n[functions]\n"norm(x)" = "2*x"\n[outputs]\nvalue = "norm(pinv)"\n'
    )
    assert resolvent.evaluate(path, pinv=3)["value"] == 6
    assert resolvent.evaluate("norm + 1", norm=3)["value"] == 4
