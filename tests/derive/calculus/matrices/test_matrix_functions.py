"""Functions of symmetric matrices, against densities integrated here and against large matrices."""

import numpy as np
import pytest
import sympy as sp
from places import EXAMPLES
from scipy import integrate, linalg, optimize

import resolvent
from resolvent.derive.language.errors import InputError, ResolventError
from resolvent.derive.language.printing import text
from resolvent.reading.files import read_model

HEAD = """
[parameters]
gamma = { domain = "positive", default = 2 }
t = { domain = "positive", default = 3 }
%s
[sizes]
d = "1"
n = "1/gamma"
[matrices]
X = "gaussian(n, d)"
U = "gaussian(n, d)"
G = "gaussian(d, d, variance=1/d)"
W = "wigner(d, variance=1/d)"
D = "diagonal(d, [1, 4])"
N = "diagonal(d, [0, 4])"
B = "blocks(d, [[1, 1], [1, 2]])"
Sigma = "covariance(d)"
Theta = "covariance(d)"
[definitions]
S = "X.T @ X/n"
F = "spectral((1 - exp(-t*x))/x, S)"
Y = "X @ sqrt(D)"
C = "Y.T @ Y/n"
K = "sqrt(Sigma) @ S @ sqrt(Sigma)"
[outputs]
"""


@pytest.fixture
def model(toml):
    def write(*formulas, more=""):
        return toml(HEAD % more + "".join(f'v{k} = "{formula}"\n' for k, formula in enumerate(formulas)))

    return write


@pytest.fixture
def limit(model):
    def evaluate(formula, more="", **values):
        return resolvent.evaluate(model(formula, more=more), check=False, timeout=None, **values)["v0"]

    return evaluate


def bulk(f, gamma, kinks=()):
    """The integral of f against the density of the Marchenko-Pastur law, without its atom."""
    centre, radius = 1 + gamma, 2 * np.sqrt(gamma)

    def integrand(angle):
        s = (1 - np.sqrt(gamma)) ** 2 + 2 * radius * np.sin(angle / 2) ** 2
        return f(s) * (radius * np.sin(angle)) ** 2 / (2 * np.pi * gamma * s)

    points = [np.arccos((centre - c) / radius) for c in kinks if abs(c - centre) < radius]
    return integrate.quad(integrand, 0, np.pi, points=points or None, epsabs=0, epsrel=1e-13, limit=200)[0]


def atom(gamma):
    return max(0, 1 - 1 / gamma)


def flow(s, t=3):
    return -np.expm1(-t * s) / s


def flow_risk(gamma, noise, t):
    """Ali, Kolter and Tibshirani's limiting risk of gradient flow, for a target of norm 1."""
    return atom(gamma) + bulk(lambda s: np.exp(-2 * t * s) + noise * gamma * s * flow(s, t) ** 2, gamma)


def function_of(matrix, f):
    values, basis = np.linalg.eigh(matrix)
    return (basis * f(np.where(np.abs(values) < 1e-10, 1e-300, values))) @ basis.T


class Draw:
    """The matrices of the file at d = 400 and n = 200."""

    d, n = 400, 200

    def __init__(self, seed):
        rng, d, n = np.random.default_rng(seed), self.d, self.n
        self.X, self.U, g = (
            rng.standard_normal((n, d)),
            rng.standard_normal((n, d)),
            rng.standard_normal((d, d)),
        )
        self.G, self.W = rng.standard_normal((d, d)) / np.sqrt(d), (g + g.T) / np.sqrt(2 * d)
        self.D, self.B = (
            np.kron(np.diag([1.0, 4]), np.eye(d // 2)),
            np.kron([[1.0, 1], [1, 2]], np.eye(d // 2)),
        )
        self.S, self.Y = self.X.T @ self.X / n, self.X @ np.sqrt(self.D)
        self.C = self.Y.T @ self.Y / n


def assert_near_finite_matrices(value, matrix):
    """Within five standard errors, and the terms of order 1/n."""
    traces = [np.trace(matrix(Draw(seed))) / Draw.d for seed in range(6)]
    margin = 5 * np.std(traces, ddof=1) / np.sqrt(len(traces)) + 2 * abs(value) / Draw.n
    assert margin < 0.06 * abs(value)
    assert abs(np.mean(traces) - value) < margin


@pytest.mark.parametrize(
    ("formula", "f", "at_zero"),
    [
        ("tr(expm(-t*S))/d", lambda s: np.exp(-3 * s), 1),
        ("tr(F)/d", flow, 3),
        ("tr(X @ F @ X.T)/(n*d)", lambda s: s * flow(s), 0),
        ("tr(X.T @ spectral(exp(-t*x/n), X @ X.T) @ X @ F)/(n*d)", lambda s: s * np.exp(-3 * s) * flow(s), 0),
        ("tr(sqrt(X.T @ X))/(d*sqrt(n))", np.sqrt, 0),
        ("tr((2*S + I)^(-3/2))/d", lambda s: (2 * s + 1) ** -1.5, 1),
        ("tr(spectral(heaviside(x - 1)/x, S))/d", lambda s: (s > 1) / s, 0),
        ("tr(spectral(relu, I - S))/d", lambda s: max(1 - s, 0), 1),
        ("tr(spectral(x*log(x), S))/d", lambda s: s * np.log(s), 0),
        ("tr(spectral(x/(x + t), S))/d", lambda s: s / (s + 3), 0),
        ("logdet(I + F)/d", lambda s: np.log1p(flow(s)), np.log(4)),
        ("diff(tr(F)/d, t)", lambda s: np.exp(-3 * s), 1),
        ("tr(diff(expm(-t*S), t))/d", lambda s: -s * np.exp(-3 * s), 0),
    ],
)
def test_a_function_of_one_matrix_is_a_mean_over_its_law(limit, formula, f, at_zero):
    expected = [bulk(f, gamma, kinks=[1]) + atom(gamma) * at_zero for gamma in (0.5, 2)]
    np.testing.assert_allclose(limit(formula, gamma=[0.5, 2]), expected, rtol=1e-11)


def test_the_null_spaces_of_both_sides_keep_their_own_values(limit):
    residual = limit("tr((I - X @ F @ X.T/n)^2)/n", gamma=[0.5, 2])
    expected = [g * bulk(lambda s: np.exp(-6 * s), g) + max(0, 1 - g) for g in (0.5, 2)]
    np.testing.assert_allclose(residual, expected, rtol=1e-12)
    # The integrand tends to 1 at 0, where this projection is 0.
    projection = limit("tr(expm(-S) @ X.T @ inv(X @ X.T) @ X)/d")
    assert projection == pytest.approx(bulk(lambda s: np.exp(-s), 2), rel=1e-12)


@pytest.mark.parametrize("formula", ["spectral(log, S)", "S^(-1/2) @ S", "spectral(x^(-t/4), S) @ S"])
def test_a_function_with_no_value_on_the_atom_has_none_even_if_that_cancels(limit, formula):
    assert np.isfinite(limit(f"tr({formula})/d", gamma=0.5))
    with pytest.raises(ResolventError, match="eigenvalues that are 0"):
        limit(f"tr({formula})/d", gamma=2)


def test_the_semicircle_in_any_scaling(limit):
    assert limit("tr(spectral(abs, t*W))/d") == pytest.approx(8 / np.pi, rel=1e-13)
    assert limit("tr(expm(t*W + I))/d") == pytest.approx(np.e * float(sp.besseli(1, 6)) / 3, rel=1e-13)


def test_deterministic_matrices(limit):
    small, diagonal = np.array([[1.0, 1], [1, 2]]), np.diag([3, flow(4)])
    found = limit("tr(expm(-t*B) @ spectral((1 - exp(-t*x))/x, N))/d")
    assert found == pytest.approx(np.trace(linalg.expm(-3 * small) @ diagonal) / 2, rel=1e-13)
    source = limit("tr(spectral(x^(t/4), Sigma) @ Theta)/d", Sigma=small, Theta=diagonal)
    assert source == pytest.approx(
        np.trace(linalg.fractional_matrix_power(small, 0.75) @ diagonal) / 2, rel=1e-12
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "matrix"),
    [
        ("F @ D @ sqrt(S) @ B", lambda x: function_of(x.S, flow) @ x.D @ function_of(x.S, np.sqrt) @ x.B),
        (
            "F @ spectral(abs, W) @ F @ W^2",
            lambda x: function_of(x.S, flow) @ function_of(x.W, abs) @ function_of(x.S, flow) @ x.W @ x.W,
        ),
        ("G @ expm(-G.T @ G) @ B @ G.T @ D", lambda x: x.G @ linalg.expm(-x.G.T @ x.G) @ x.B @ x.G.T @ x.D),
        ("expm(-C) @ D @ expm(-C) @ B", lambda x: linalg.expm(-x.C) @ x.D @ linalg.expm(-x.C) @ x.B),
        (
            "Y @ expm(-C) @ B @ sqrt(C) @ Y.T/n",
            lambda x: x.Y @ linalg.expm(-x.C) @ x.B @ function_of(x.C, np.sqrt) @ x.Y.T / x.n,
        ),
        ("expm(-C - U.T @ U/n) @ B", lambda x: linalg.expm(-x.C - x.U.T @ x.U / x.n) @ x.B),
        ("spectral(heaviside(x - t)/x, C) @ D", lambda x: function_of(x.C, lambda s: (s > 3) / s) @ x.D),
        ("spectral(abs, W + D - t*I)", lambda x: function_of(x.W + x.D - 3 * np.eye(x.d), abs)),
        ("expm(1j*(W + D)/2)", lambda x: linalg.expm(0.5j * (x.W + x.D))),
        (
            "expm(-entrywise(relu, X @ G).T @ entrywise(relu, X @ G)/n)",
            lambda x: linalg.expm(-np.maximum(x.X @ x.G, 0).T @ np.maximum(x.X @ x.G, 0) / x.n),
        ),
    ],
)
def test_against_finite_matrices(limit, formula, matrix):
    assert_near_finite_matrices(limit(f"tr({formula})/d"), matrix)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "f", "at_zero", "gammas"),
    [
        ("(1 - exp(-t*x))/x", flow, 3, [0.5, 1, 2]),
        ("(1 - x/8)^50", lambda s: (1 - s / 8) ** 50, 1, [0.5, 2]),
        ("x^(3/10)", lambda s: s**0.3, 0, [0.5, 1, 2]),
        ("log(x)", np.log, 0, [0.5]),
        ("log(1 + t*x)/x", lambda s: np.log1p(3 * s) / s, 3, [2]),
        ("min(x, 1)", lambda s: min(s, 1), 0, [0.5, 2]),
    ],
)
def test_a_path_gives_the_known_law_where_the_covariance_is_a_multiple_of_i(
    limit, function, f, at_zero, gammas
):
    expected = [bulk(lambda s: f(1.5 * s), g, kinks=[1 / 1.5]) + atom(g) * at_zero for g in gammas]
    found = limit(f"tr(spectral({function}, K))/d", Sigma=[1.5], gamma=gammas)
    np.testing.assert_allclose(found, expected, rtol=1e-11)


def flow_bias(sigma, theta, gamma, t):
    """From the cross term of ridge regression's bias, on a circle in the plane of the effective penalty."""
    values, basis = np.linalg.eigh(sigma)
    weights = values * np.diag(basis.T @ theta @ basis) / len(values)
    turns = np.exp(2j * np.pi * np.arange(400) / 400)[:, None]
    radius = values.max() * (1.5 + np.sqrt(gamma))
    kappa, inverse = radius * turns, 1 / (values + radius * turns)
    penalty = kappa * (1 - gamma * np.mean(values * inverse, axis=1, keepdims=True))
    slope = 1 - gamma * np.mean((values * inverse) ** 2, axis=1, keepdims=True)
    factor = np.exp(t * penalty) * slope * kappa * (kappa / penalty) * inverse
    overlap = gamma * (values * inverse) @ (values * inverse).T / len(values)
    return np.mean((factor * weights) @ factor.T / (1 - overlap)).real


@pytest.mark.slow
def test_the_bias_of_gradient_flow_for_matrices_that_do_not_commute(limit):
    sigma = np.array([[1.0, 0.3, 0], [0.3, 0.5, 0.1], [0, 0.1, 0.2]])
    theta = np.array([[1.0, -0.5, 0.2], [-0.5, 2, 0], [0.2, 0, 0.7]])
    formula = "tr(expm(-t*K) @ Sigma @ expm(-t*K) @ Theta)/d"
    found = limit(formula, Sigma=sigma, Theta=theta, t=0.5, gamma=[0.5, 2])
    np.testing.assert_allclose(found, [flow_bias(sigma, theta, g, 0.5) for g in (0.5, 2)], rtol=1e-10)


@pytest.mark.slow
def test_derivatives_along_paths(limit):
    single, double = "tr(expm(-t*C) @ B)/d", "tr(expm(-t*C) @ D @ expm(-t*C) @ B)/d"
    for formula, name, x in ((single, "t", 3), (double, "gamma", 2)):
        a, b, c, d = limit(formula, **{name: [x + k / 500 for k in (-2, -1, 1, 2)]})
        assert limit(f"diff({formula}, {name})") == pytest.approx(
            500 * (a - 8 * b + 8 * c - d) / 12, rel=1e-8
        )


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("tr(expm(S @ D))/d", "expm needs a symmetric matrix"),
        ("tr(spectral(tanh, G))/d", "spectral needs a symmetric matrix, and G"),
        ("tr(sqrt(G))/d", "only if that is symmetric, and G is not"),
        ("tr(expm(X))/d", "expm needs a square matrix"),
        ("tr(S^(1/3))/d", "spectral.x.p, A"),
        ("tr(expm(-X.T @ X))/d", "grows with the size"),
        ("tr(spectral(log, N))/d", "no value at its eigenvalue 0"),
        ("tr(spectral(sqrt, W + D))/d", "not known to be analytic"),
        ("tr(spectral(1/(1 + exp(x)), C))/d", "not known to be analytic"),
        ("tr(spectral(heaviside(x - 1)^2, S + D))/d", "may fall on an atom"),
        ("tr((expm(-C) @ B)^3)/d", "at two places at most"),
        ("tr(inv(expm(-S) + D))/d", "at two places at most"),
        ("tr(sqrt(entrywise(relu, X @ G).T @ entrywise(relu, X @ G)/n))/d", "Centre the activation"),
    ],
)
def test_refusals(limit, formula, cause):
    with pytest.raises(InputError, match=cause):
        limit(formula)


def test_every_way_to_name_the_function(limit):
    expected = bulk(np.tanh, 2)
    assert limit("tr(spectral(tanh, S))/d") == pytest.approx(expected, rel=1e-12)
    assert limit("tr(spectral(f, S))/d", 'f = "function"', f="tanh") == pytest.approx(expected, rel=1e-12)
    own = '[functions]\n"f(u)" = "tanh(u)"'
    assert limit("tr(spectral(f, S))/d", own) == pytest.approx(expected, rel=1e-12)


def test_own_names_keep_their_meaning(toml):
    head = '[parameters]\nx = "real"\nexpm = "function"\n[functions]\n"spectral(a, b)" = "a*b"\n'
    source = toml(head + '[outputs]\nv = "spectral(x, 3) + expm(x)"\n')
    assert resolvent.evaluate(source, x=2, expm="x^2")["v"] == 10


def test_printing(model):
    outputs = read_model(model("tr(expm(W))", "tr(spectral(tanh, W))")).outputs
    assert [text(x) for x in outputs.values()] == ["tr(expm(W))", "tr(spectral(tanh, W))"]


@pytest.mark.slow
def test_derive_checks_the_module_against_finite_matrices(cli, model):
    source = model("tr(F @ D)/d", "tr(spectral((1 - exp(-t*x))/x, C) @ B)/d")
    run = cli("derive", source, "gamma=2", "t=3", "--json")
    assert run.status == 0, run.err
    (check,) = (c for c in run.json["checks"] if "finite matrices" in c["name"])
    assert check["passed"] is True


@pytest.mark.slow
@pytest.mark.parametrize(
    ("claim", "verdicts"),
    [
        ("tr(expm(-t*S))/d = E(exp(-t*s), s, law=marchenko_pastur(gamma))", {"proved"}),
        ("tr(expm(-S))/d = exp(-1)", {"refuted"}),
        ("expm(W) @ expm(D) = expm(W + D)", {"refuted"}),
        ("expm(W) @ expm(-W) = I", {"proved", "confirmed"}),
    ],
)
def test_claims(cli, toml, claim, verdicts):
    run = cli("verify", toml((HEAD % "").replace("[outputs]", f'[claims]\nc = "{claim}"')), "--json")
    assert run.json["claims"][0]["verdict"] in verdicts


def test_the_example_of_gradient_flow_and_the_published_formula():
    points = [(0.5, 1, 0.1), (1, 0.25, 40), (2, 1, 3), (10, 4, 1000)]
    columns = dict(zip(("gamma", "noise", "t"), zip(*points, strict=True), strict=True))
    found = resolvent.evaluate(EXAMPLES / "gradient_flow.toml", points=columns, check=False)["risk"]
    np.testing.assert_allclose(found, [flow_risk(*point) for point in points], rtol=1e-11)


@pytest.mark.slow
def test_the_example_of_gradient_flow_and_the_flow_itself():
    rng, (n, d), risks = np.random.default_rng(0), (200, 400), []
    for _ in range(24):
        data, target = rng.standard_normal((n, d)), rng.standard_normal(d) / np.sqrt(d)
        y = data @ target + rng.standard_normal(n)
        run = integrate.solve_ivp(
            lambda _, w, x=data, y=y: x.T @ (y - x @ w) / n, (0, 3), np.zeros(d), rtol=1e-6
        )
        risks.append(np.sum((run.y[:, -1] - target) ** 2))
    risk = resolvent.evaluate(EXAMPLES / "gradient_flow.toml", gamma=2, noise=1, t=3)["risk"]
    standard_error = np.std(risks, ddof=1) / np.sqrt(len(risks))
    assert standard_error < 0.03 * risk
    assert abs(np.mean(risks) - risk) < 4 * standard_error


@pytest.mark.slow
@pytest.mark.parametrize(("gamma", "noise"), [(0.5, 1), (2, 0.25)])
def test_early_stopping(gamma, noise):
    found = resolvent.evaluate(EXAMPLES / "gradient_flow.toml", gamma=gamma, noise=noise)
    best = optimize.minimize_scalar(lambda t: flow_risk(gamma, noise, t), (0.1, 1, 100), tol=1e-9)
    assert found["t"] == pytest.approx(best.x, rel=1e-6)
    assert found["risk"] == pytest.approx(best.fun, rel=1e-11)
    # No estimator beats ridge regression with the best penalty, and the stopped flow is within 22% of it.
    ridge = atom(gamma) + bulk(lambda s: gamma * noise / (s + gamma * noise), gamma)
    assert ridge < found["risk"] < 1.22 * ridge


@pytest.mark.slow
def test_early_stopping_through_a_path(toml):
    source = (
        (EXAMPLES / "gradient_flow.toml").read_text().replace('domain = "positive"', 'domain = "[0.1, 2]"')
    )
    source = source.replace('X = "gaussian(n, d)"', 'Z = "gaussian(n, d)"\nSigma = "covariance(d)"')
    source = source.replace("[definitions]", '[definitions]\nX = "Z @ sqrt(Sigma)"')
    found = resolvent.evaluate(toml(source), gamma=2, noise=1, Sigma=[1], check=False, timeout=None)
    best = optimize.minimize_scalar(lambda t: flow_risk(2, 1, t), (0.1, 0.4, 2), tol=1e-9)
    assert found["t"] == pytest.approx(best.x, rel=1e-6)
    assert found["risk"] == pytest.approx(best.fun, rel=1e-11)


@pytest.mark.slow
def test_digits_along_a_path(model):
    source = model("tr(expm(-t*K))/d", "tr(expm(-t*S))/d")
    found = resolvent.evaluate(source, Sigma=[1], digits=18, check=False, timeout=None)
    assert str(found["v0"]) == str(found["v1"])


@pytest.mark.slow
def test_least_squares_from_its_matrices():
    values = {"gamma": [0.3, 1, 2], "step": 0.3, "steps": [0, 1, 7, 500], "distance2": 2, "noise_var": 0.5}
    built_in, derived = (
        resolvent.evaluate(x, values) for x in ("least-squares", EXAMPLES / "gradient_descent.toml")
    )
    for name in ("bias", "variance", "risk"):
        np.testing.assert_allclose(derived[name], built_in[name], rtol=1e-12)
