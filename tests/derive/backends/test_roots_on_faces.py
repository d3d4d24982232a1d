"""The searches in several unknowns find the roots on closed ends, and those between other roots."""

import numpy as np
import pytest
from scipy.optimize import brentq

import resolvent

FIELD = "tanh((m + sqrt(alpha*r)*z)/T)"
HOPFIELD = {
    "parameters": {"alpha": "positive", "T": "positive"},
    "unknowns": {"m": "[0, 1]", "q": "[0, 1]", "r": "nonnegative"},
    "system": {
        "equations": [f"m = E({FIELD}, z)", f"q = E({FIELD}^2, z)", "r = q/(1 - (1 - q)/T)^2"],
        "given": ["1 - q < T"],
    },
}


def spin_glass(alpha, temperature):
    """q at m = 0, from one equation in the width of the field."""
    z = np.linspace(-10, 10, 2001)

    def q(width):
        return np.average(np.tanh(width * z / temperature) ** 2, weights=np.exp(-z * z / 2))

    return q(brentq(lambda s: s * (1 - (1 - q(s)) / temperature) - np.sqrt(alpha * q(s)), 0.01, 3))


@pytest.mark.slow
def test_the_spin_glass_is_found_alone_and_beside_the_retrieval_states():
    model = resolvent.load(HOPFIELD)
    found = resolvent.evaluate(model, alpha=0.1, T=0.5)
    assert found["m"] == 0 and found["q"] == pytest.approx(spin_glass(0.1, 0.5), rel=1e-10)
    with pytest.raises(resolvent.ResolventError, match="three roots"):
        resolvent.evaluate(model, alpha=0.03, T=0.5)


@pytest.mark.slow
def test_a_sweep_has_the_spin_glass_only_above_the_capacity():
    """At T = 0.5 retrieval ends near alpha = 0.06."""
    alphas = np.r_[np.linspace(0.005, 0.05, 10), np.linspace(0.07, 1, 20)]
    found = resolvent.evaluate(HOPFIELD, alpha=alphas, T=0.5, on_error="nan")["q"]
    expected = [spin_glass(alpha, 0.5) if alpha > 0.06 else np.nan for alpha in alphas]
    np.testing.assert_allclose(found, expected, rtol=1e-10)


def test_balls_find_the_root_between_two_on_a_face():
    """The first equation leaves only m = 0, and the second is a steep step that x crosses three times."""
    source = {
        "parameters": {"T": "positive"},
        "unknowns": {"m": "[0, 1]", "x": "[0, 1]"},
        "system": {"equations": ["m = x*tanh(m)/2", "x = sigmoid((3*x - 2 + m)/T)"]},
    }
    with pytest.raises(resolvent.ResolventError, match="three roots"):
        resolvent.evaluate(source, T=0.05)
