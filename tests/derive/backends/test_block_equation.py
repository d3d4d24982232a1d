"""Limits taken straight from the block equation, with the symbolic reduction switched off."""

import mpmath as mp
import numpy as np
import pytest
import sympy as sp
from block_equations import by_block_equation

from resolvent.derive.backends.balls.digits import precise_outputs
from resolvent.derive.backends.numpy import library
from resolvent.derive.backends.numpy.loading import load_module
from resolvent.derive.backends.numpy.module import module_text
from resolvent.derive.calculus.derivation import derive
from resolvent.derive.calculus.lowering import lower
from resolvent.derive.language.errors import UndefinedError
from resolvent.derive.runtime import dyson, pencils
from resolvent.reading.files import build_model

MATRICES = {
    "X": "gaussian(n, d, variance=1/n)",
    "Y": "gaussian(d, d, variance=1/d)",
    "W": "wigner(d, variance=1/d)",
    "V": "wigner(d, variance=1/d)",
    "S": "diagonal(d, values=[1, 3], weights=[1/2, 1/2])",
    "B": "blocks(d, [[2, 1], [1, 1]])",
}
RIDGE = "tr(inv(X.T @ X + a*I))"


def kernel(expression, domain="real", reduced=False):
    document = {
        "parameters": {"a": domain, "phi": "positive"},
        "sizes": {"d": "1", "n": "1/phi"},
        "matrices": MATRICES,
        "outputs": {"v": f"{expression}/d"},
    }
    model = build_model(document, "blocks")
    return lower(derive(model)) if reduced else by_block_equation(model)


def evaluate(expression, a, phi=0.5, domain="real", reduced=False):
    module = load_module(module_text(kernel(expression, domain, reduced), guarded=True), "blocks")
    return module.evaluate(a=a, phi=phi, on_error="nan")


def digits(expression, a, phi="1/2"):
    point = {"a": sp.Rational(a), "phi": sp.Rational(phi)}
    return precise_outputs([kernel(expression)], point, 40)["v"]


def stieltjes(a, phi):
    """Marchenko-Pastur, with the square root cut along the support."""
    with mp.workdps(80):
        a, phi = mp.mpmathify(a), mp.mpmathify(phi)
        root = mp.sqrt(a + (1 - mp.sqrt(phi)) ** 2) * mp.sqrt(a + (1 + mp.sqrt(phi)) ** 2)
        return (root - (a + 1 - phi)) / (2 * a * phi)


def test_ridge_across_scales_and_in_gaps():
    points = [(a, phi) for a in (1e-12, 1, 1e12) for phi in (1e-6, 0.5, 2)] + [
        (-0.2, 0.1),
        (-0.01, 2),
        (-9, 1),
    ]
    expected = [complex(stieltjes(*point)).real for point in points]
    np.testing.assert_allclose(evaluate(RIDGE, *np.array(points).T).v, expected, rtol=1e-13)


def test_just_off_a_real_spectrum():
    points = [-1 + 1e-12j, -1 - 1e-5j]
    expected = [complex(stieltjes(a, 0.5)) for a in points]
    np.testing.assert_allclose(evaluate(RIDGE, points, domain="complex").v, expected, rtol=1e-13)


def test_circular_and_elliptic_laws():
    z = np.array([0.3 + 0.5j, -0.99, 1.01j, 2 + 1j])
    expected = np.where(abs(z) < 1, -z.conj(), -1 / z)
    np.testing.assert_allclose(evaluate("tr(inv(Y - a*I))", z, domain="complex").v, expected, rtol=1e-13)
    # Inside a uniformly charged ellipse with half-axes p and q, the field is 2(x/p - iy/q)/(p + q).
    p, q = 2 / 1.25**0.5, 0.5 / 1.25**0.5
    inside = evaluate("tr(inv(a*I - W - 0.5j*V))", 0.5 + 0.2j, domain="complex").v
    np.testing.assert_allclose(inside, 2 * (0.5 / p - 0.2j / q) / (p + q), rtol=1e-13)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("expression", "a", "phi", "reason"),
    [
        (RIDGE, "0", "2", "singular"),
        (RIDGE, "0", "1", "diverges"),
        (RIDGE, "-1", "1/2", "inside its spectrum"),
        ("tr(X.T @ X @ inv(X.T @ X + a*I))", "0", "2", "singular"),
        ("tr(inv(X.T @ X @ S + a*I))", "-1", "1/2", "inside its spectrum"),
        ("tr(inv(Y - a*I) @ inv(Y - a*I).T)", "1/2", "1", "diverges"),
        ("tr(inv(inv(W - a*I) + 1j*I))", "1/2", "1", "inside its spectrum"),
        ("logdet(Y + a*I)", "1/2", "1", "phase"),
    ],
)
def test_no_limit(expression, a, phi, reason):
    assert evaluate(expression, float(sp.Rational(a)), float(sp.Rational(phi))).status == "no_limit"
    with pytest.raises(UndefinedError, match=reason):
        digits(expression, a, phi)


def test_digits_are_right_and_marked_as_estimated():
    found = digits(RIDGE, "-1/5", "1/10")
    with mp.workdps(60):
        assert abs(mp.mpf(found.text) / stieltjes(mp.mpf(-1) / 5, mp.mpf(1) / 10) - 1) < 1e-39
    assert not found.certified
    assert sp.Rational(digits("tr(inv(Y - a*I))", "1/4").text) == sp.Rational(-1, 4)


def test_log_determinant_counts_negative_eigenvalues():
    # Two semicircles far from 0, round -10 and 10, of which one lies on the cut.
    assert evaluate("logdet(W + a*(S - 2*I))", 10).v.imag == pytest.approx(np.pi / 2, rel=1e-13)
    assert evaluate("logdet(Y + a*I)", 2).v == pytest.approx(np.log(2), rel=1e-13)


@pytest.mark.slow
@pytest.mark.parametrize("expression", ["tr(inv(X.T @ X + a*S) @ S)", "logdet(X.T @ X + a*S)"])
def test_agrees_with_the_reduced_equations(expression):
    a = [0.01, 3]
    reduced = evaluate(expression, a, domain="positive", reduced=True).v
    np.testing.assert_allclose(evaluate(expression, a).v, reduced, rtol=1e-12, equal_nan=False)


def test_agrees_with_finite_matrices():
    d, rng, inv = 400, np.random.default_rng(0), np.linalg.inv
    x, y = rng.normal(0, (2 * d) ** -0.5, (2 * d, d)), rng.normal(0, d**-0.5, (d, d))
    s, b, one = np.diag(np.repeat([1, 3], d // 2)), np.kron([[2, 1], [1, 1]], np.eye(d // 2)), np.eye(d)
    r, nested = inv(x.T @ x @ s + one / 2), inv(x.T @ x + one / 2) + b + y.T @ y
    sampled = {
        "tr(inv(X.T @ X @ S + a*I) @ B @ inv(X.T @ X @ S + a*I).T)": np.trace(r @ b @ r.T),
        "tr(inv(inv(X.T @ X + a*I) + B + Y.T @ Y))": np.trace(inv(nested)),
        "logdet(inv(X.T @ X + a*I) + B + Y.T @ Y)": np.linalg.slogdet(nested)[1],
    }
    for expression, total in sampled.items():
        assert evaluate(expression, 0.5).v == pytest.approx(total / d, abs=8 / d)


def test_zero_by_symmetry_is_told_from_a_value_lost_in_rounding():
    assert evaluate("tr(inv(W + a*(S - 2*I)))", 10).v == 0
    assert evaluate("tr(inv(W + 10*(S - 2*I) + a*I))", 1e-30).status == "inaccurate"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new"),
    [
        # The last Newton steps start beside the other root.
        ("x = start[dyson.read] /", "x = 10 * start[dyson.read] /"),
        ("self.cast(a) * b * size", "self.cast(a) * b * size * 1.000001"),
    ],
    ids=["branch", "formula"],
)
def test_a_fault_in_the_solver_of_modules_is_caught_and_changes_no_digit(cli, toml, monkeypatch, old, new):
    definitions, imports = library._runtime()
    [faulty] = (d._replace(source=d.source.replace(old, new)) for d in definitions if old in d.source)
    planted = [faulty if d.names == faulty.names else d for d in definitions]
    monkeypatch.setattr(library, "_runtime", lambda: (planted, imports))
    [name] = faulty.names
    scope = dict(vars(pencils) | vars(dyson))
    exec(faulty.source, scope)
    monkeypatch.setattr(dyson, name, scope[name])
    source = toml(
        '[parameters]\na = "positive"\n[sizes]\nd = "1"\n[matrices]\nW = "wigner(d, variance=1/d)"\n'
        'V = "wigner(d, variance=1/d)"\n[outputs]\nv = "tr(inv(a*I - W - 0.5j*V))/d"\n'
    )
    run = cli("derive", source, "a=3", "--json")
    failed = [check["name"] for check in run.json["checks"] if not check["passed"]]
    assert run.status == 1 and len(failed) == 1 and "float64" in failed[0]
    # Outside its ellipse, W + iV/2 has the transform of a semicircle of variance 1 - 1/4.
    text = cli("eval", source, "a=3", "--digits", "30", "--json").json["outputs"]["v"]
    with mp.workdps(40):
        assert abs(mp.mpf(text) - (3 - mp.sqrt(6)) / 1.5) < 1e-30


def test_digits_next_to_an_edge_and_far_from_one():
    for a, phi in [(-4 - sp.Rational(1, 10**20), 1), (sp.Rational(1, 10**60), 2), (10**60, 3)]:
        with mp.workdps(300):
            x = mp.mpf(sp.numer(a)) / int(sp.denom(a))
            root = mp.sign(x) * mp.sqrt((x + 1 + phi) ** 2 - 4 * phi)
            assert abs(mp.mpf(digits(RIDGE, a, phi).text) * 2 * x * phi / (root - x - 1 + phi) - 1) < 1e-39
