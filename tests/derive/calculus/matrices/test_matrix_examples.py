"""The random-matrix examples against published formulas, typed here and solved by plain iteration."""

import numpy as np
import pytest
from places import EXAMPLES

from resolvent import load
from resolvent.derive.calculus.derivation import derive
from resolvent.derive.calculus.matrices.abbreviations import abbreviated

# For relu at variance 1: the squared slope, and the variance.
ZETA, ETA = 1 / 4, 1 / 2 - 1 / (2 * np.pi)


@pytest.fixture
def example(cli):
    def run(name, penalty, **values):
        words = (f"{key}={value}" for key, value in {"lambda": penalty, **values}.items())
        result = cli("eval", EXAMPLES / f"{name}.toml", *words, "--json")
        assert result.status == 0, result.err
        return {key: float(value) for key, value in result.json["outputs"].items()}

    return run


def fixed_point(step, start):
    point = np.array(start)
    for _ in range(20000):
        point, previous = (point + np.array(step(point))) / 2, point
        if np.allclose(point, previous, rtol=1e-15, atol=0):
            return point
    raise AssertionError("the reference did not converge")


@pytest.mark.parametrize(("lam", "phi"), [(0.5, 2), (0.01, 0.3)])
def test_marchenko_pastur(example, lam, phi):
    expected = (np.sqrt((1 - phi + lam) ** 2 + 4 * phi * lam) - (1 - phi + lam)) / (2 * phi * lam)
    assert example("marchenko_pastur", lam, phi=phi)["m"] == pytest.approx(expected, rel=1e-11)


@pytest.mark.slow
@pytest.mark.parametrize(("lam", "phi", "s"), [(0.5, 2, 4), (0.01, 0.3, 0.2)])
def test_ridge_with_a_covariance(example, lam, phi, s):
    """The effective penalty kappa and the degrees of freedom df2."""
    sigma, theta = np.diag([s, 1, 1, 1]), np.kron([[1, 0.5], [0.5, 1]], np.eye(2))
    values = np.diag(sigma)
    kappa = fixed_point(lambda k: lam + k * phi * np.mean(values / (values + k)), 1.0)
    resolvent = np.diag(1 / (values + kappa))
    df2 = phi * np.mean((values / (values + kappa)) ** 2)
    expected = {
        "covariance": {"m": kappa / lam * np.trace(resolvent) / 4},
        "ridge_bias": {"bias": kappa**2 * np.trace(theta @ sigma @ resolvent @ resolvent) / 4 / (1 - df2)},
        "ridge_variance": {"variance": df2 / (1 - df2)},
    }
    for name, outputs in expected.items():
        assert example(name, lam, phi=phi, s=s) == pytest.approx(outputs, rel=1e-11)


@pytest.mark.slow
@pytest.mark.parametrize(("lam", "phi"), [(0.5, (2, 0.5)), (0.02, (3, 4))])
def test_two_covariances(example, lam, phi):
    """e_j = 1/(1 + phi_j tr Sigma_j K⁻¹/d) with K = e_1 Sigma_1 + e_2 Sigma_2 + lambda."""
    sigma = np.array([[4, 1], [1, 9]])
    e = fixed_point(
        lambda e: 1 / (1 + np.array(phi) * np.mean(sigma / (e @ sigma + lam), axis=1)), [1.0, 1.0]
    )
    found = example("two_covariances", lam, phi1=phi[0], phi2=phi[1])
    assert found["m"] == pytest.approx(np.mean(1 / (e @ sigma + lam)), rel=1e-11)


@pytest.mark.slow
@pytest.mark.parametrize(("lam", "phi", "psi"), [(0.5, 0.5, 0.25), (0.05, 0.4, 1.5)])
def test_random_features(example, lam, phi, psi):
    """(S67) and (S68) of Adlam and Pennington (2020), as quoted in auto-fpt (arXiv:2504.10754)."""
    found = example("random_features", lam, phi=phi, psi=psi)
    t1, t2 = found["tau1"], found["tau2"]
    common = ZETA * t1 * t2
    assert 0 < t1 < 1 / lam and t2 > 0
    assert common * (1 - lam * t1) == pytest.approx(phi / psi * (common + phi * (t2 - t1)), rel=1e-10)
    assert common * (1 - lam * t1) == pytest.approx(
        phi * (t1 - t2) * ((ETA - ZETA) * t1 + ZETA * t2), rel=1e-10
    )


@pytest.mark.slow
@pytest.mark.parametrize(("lam", "a", "b"), [(0.01, 3, 2), (0.001, 2, 2), (0.3, 0.5, 4)])
def test_double_descent(example, lam, a, b):
    """Definition 1 of Mei and Montanari (2019), with their psi_1 = a, psi_2 = b and lambda = lam/b."""
    z, u = ZETA / (ETA - ZETA), np.sqrt(a * lam / (ETA - ZETA))
    nu = fixed_point(
        lambda v: np.array([a, b]) / (u + v[::-1] + z * v[::-1] / (1 + z * v.prod())), [1.0, 1.0]
    )
    x = -nu.prod()
    e0 = (
        -(x**5) * z**3 + 3 * x**4 * z**2 + (a * b - a - b + 1) * x**3 * z**3 - 2 * x**3 * z**2 - 3 * x**3 * z
        + (a + b - 3 * a * b + 1) * x**2 * z**2 + 2 * x**2 * z + x**2 + 3 * a * b * x * z - a * b
    )  # fmt: skip
    e1 = b * x**3 * z**2 - b * x**2 * z + a * b * x * z - a * b
    e2 = (
        x**5 * z**3 - 3 * x**4 * z**2 + (a - 1) * x**3 * z**3 + 2 * x**3 * z**2 + 3 * x**3 * z
        - (a + 1) * x**2 * z**2 - 2 * x**2 * z - x**2
    )  # fmt: skip
    found = example("double_descent", lam, features=a, samples=b, noise=0.25)
    assert found["error"] == pytest.approx((e1 + 0.25 * e2) / e0, rel=1e-9)


@pytest.mark.parametrize("name", ["marchenko_pastur", "covariance", "ridge_bias", "ridge_variance"])
def test_ridge_is_one_equation_in_the_names_of_the_file(name):
    found = derive(load(str(EXAMPLES / f"{name}.toml")))
    [equation] = found.equations
    assert equation.lhs.name not in found.outputs
    assert "the inverse of X.T @ X + lambda*I," in found.steps[0].reason


@pytest.mark.parametrize("prose", ["Z @ sqrt(Sigma).T", "AZ @ sqrt(Sigma)", "Z @ sqrt(Sigma)**2"])
def test_a_name_stands_only_for_its_own_matrix(prose):
    matrices = load(str(EXAMPLES / "covariance.toml")).matrices
    assert abbreviated([f"{prose} + inv(Z @ sqrt(Sigma))"], matrices) == [f"{prose} + inv(X)"]
