"""Log-determinants through their potential: against Ξ, sampled eigenvalues and the generated evaluators."""

import mpmath as mp
import numpy as np
import pytest
import sympy as sp
from places import EXAMPLES

import resolvent
from resolvent.derive.backends.balls.digits import precise_outputs
from resolvent.derive.backends.numpy.loading import load_module
from resolvent.derive.backends.numpy.module import module_text
from resolvent.derive.calculus.derivation import derive
from resolvent.derive.calculus.lowering import lower
from resolvent.derive.kernel.stages import BlockEquation
from resolvent.derive.language.errors import ResolventError
from resolvent.derive.language.steps import as_text
from resolvent.derive.models import log_determinant
from resolvent.evaluation.admissible import require
from resolvent.generated import log_determinant as stated
from resolvent.generated import two_layer
from resolvent.reading.files import build_model

MATRICES = {
    "X": "gaussian(n, d, variance=1/d)",
    "W": "wigner(d, variance=1/d)",
    "D": "diagonal(d, values=[-6, 7], weights=[1/4, 3/4])",
    "T": "diagonal(n, values=[-2, 3])",
}
# For relu at variance 1.
RELU = {"xi": 1 / 4, "nu": 1 / 4 - 1 / (2 * np.pi)}


def kernel(domain, **outputs):
    document = {
        "parameters": {"a": domain, "phi": "positive"},
        "sizes": {"d": "1", "n": "phi"},
        "matrices": MATRICES,
        "outputs": outputs,
    }
    derivation = derive(build_model(document, "logdet"))
    assert not any(isinstance(stage, BlockEquation) for stage in derivation.stages)
    return lower(derivation)


def test_the_potential_of_the_matrix_is_proved_to_be_xi():
    shown = as_text(log_determinant.model().lemmas())
    assert "potential = " in shown
    assert "Xi = " in shown


@pytest.mark.parametrize("change", ["misprint", "branch"])
def test_another_xi_is_not_proved(monkeypatch, change):
    right, t, xi = log_determinant.potential, log_determinant.t, log_determinant.xi

    def wrong(z1, z2):
        return right(z1, z2) + ((t - xi) * (z1 + z2) if change == "misprint" else 2 * sp.pi * sp.I)

    monkeypatch.setattr(log_determinant, "potential", wrong)
    with pytest.raises(ResolventError, match="could not be proved"):
        log_determinant.lemmas()


def test_the_example_meets_the_evaluator_of_xi():
    point = {"t": [0.3 + 0.5j, -4 + 0.01j, 9 + 0.01j], "s1": 0.2, "s2": -0.4, "beta1": 2, "gamma0": 0.25}
    found = resolvent.evaluate(EXAMPLES / "log_determinant.toml", point, activation="relu", alpha=4)
    expected = stated.evaluate(**point, **{name: moment / 4 for name, moment in RELU.items()})
    for name in ("g", "dg_ds1", "dg_ds2"):
        np.testing.assert_allclose(found[name], getattr(expected, name), rtol=1e-11)


@pytest.mark.slow
@pytest.mark.parametrize(("beta1", "gamma0"), [(2, 0.25), (0.5, 3)])
def test_the_traces_meet_the_two_layer_bounds(beta1, gamma0):
    point = {"beta1": beta1, "gamma0": gamma0, "noise_var": [1e-6, 0.1, 100], "alpha2": 1.5}
    found = resolvent.evaluate(EXAMPLES / "two_layer_traces.toml", point, activation="relu")
    expected = two_layer.evaluate(**point, **RELU)
    np.testing.assert_allclose([found["B1"], found["B2"]], [expected.B1, expected.B2], rtol=1e-11)


@pytest.fixture(scope="module")
def spectra():
    rng, d = np.random.default_rng(0), 200
    x, w = rng.normal(size=(2 * d, d)) / np.sqrt(d), rng.normal(size=(d, d)) / np.sqrt(2 * d)
    w, D, T = w + w.T, np.diag(np.repeat([-6, 7], [d // 4, 3 * d // 4])), np.diag(np.repeat([-2, 3], d))
    matrices = {
        "-X.T @ X": -x.T @ x,
        "W + D": w + D,
        "X.T @ X + D": x.T @ x + D,
        "X.T @ T @ X": x.T @ T @ x,
        "stack([[W + D, X.T], [X, T]])": np.block([[w + D, x.T], [x, T]]),
    }
    return {text: np.linalg.eigvalsh(matrix) for text, matrix in matrices.items()}, d


@pytest.mark.slow
@pytest.mark.parametrize("domain", ["real", "upper"])
@pytest.mark.parametrize(
    "matrix", ["-X.T @ X", "W + D", "X.T @ X + D", "X.T @ T @ X", "stack([[W + D, X.T], [X, T]])"]
)
def test_the_branch_is_that_of_the_eigenvalues(spectra, matrix, domain):
    """A wrong branch is off by π/4 at least, and the sample by about 1/d."""
    eigenvalues, d = spectra[0][matrix], spectra[1]
    shifts = [30, -30] + [-1 / 2] * (matrix != "X.T @ T @ X")
    if domain == "upper":
        shifts = [a + 1j / 2 for a in (30, -30, 3)]
    compiled = kernel(domain, g=f"logdet({matrix} + a*I)/d")
    for a in shifts:
        point = {"a": sp.nsimplify(a, rational=True), "phi": sp.Integer(2)}
        found = complex(precise_outputs([compiled], point, 8)["g"].ball)
        assert found == pytest.approx(np.log(eigenvalues + a + 0j).sum() / d, abs=0.03)


def test_a_module_with_derivatives_on_both_sides_of_the_semicircle():
    g = "logdet(W + a*I)/d"
    compiled = kernel("real", g=g, slope=f"diff({g}, a)", bend=f"diff(diff({g}, a), a)")
    module = load_module(module_text(compiled, guarded=True), "logdet")
    for a in (2.5, -3, 40):
        found = module.evaluate(a=a, phi=1)
        for name, f in {"g": mp.log, "slope": lambda s: 1 / s, "bend": lambda s: -1 / s**2}.items():
            mean = mp.quad(lambda s, f=f, a=a: f(s + a) * mp.sqrt(4 - s * s), [-2, 0, 2]) / (2 * mp.pi)
            assert getattr(found, name) == pytest.approx(complex(mean), rel=1e-12)
    with pytest.raises(ValueError, match="a=1"):
        module.evaluate(a=1, phi=1)


def test_digits_of_a_wishart_determinant_and_of_its_slope_in_the_proportion():
    """By Bartlett's decomposition the limit is the integral of log(phi - x) over 0 < x < 1."""
    g = "logdet(X.T @ X)/d"
    compiled = kernel("positive", g=g, slope=f"diff({g}, phi)")
    found = precise_outputs([compiled], {"a": sp.S.One, "phi": sp.Integer(3)}, 40)
    with mp.workdps(50):
        assert abs(mp.mpf(found["g"].text) - mp.quad(lambda x: mp.log(3 - x), [0, 1])) < 1e-39
        assert abs(mp.mpf(found["slope"].text) - mp.log(1.5)) < 1e-39
    with pytest.raises(ResolventError, match="singular in the limit"):
        require(*compiled.conditions, (compiled,), {"a": sp.S.One, "phi": sp.S.Half})
