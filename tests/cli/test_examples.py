"""The examples with expectations, against plain iteration and against the algorithm itself."""

import numpy as np
import pytest
from places import EXAMPLES

import resolvent

# The trapezoidal rule converges geometrically for tanh.
Z = np.linspace(-9, 9, 361)
WEIGHTS = np.exp(-(Z**2) / 2) / np.exp(-(Z**2) / 2).sum()


def limiting_variance(weight_var, bias_var):
    q = 1.0
    for _ in range(500):
        q = weight_var * WEIGHTS @ np.tanh(np.sqrt(q) * Z) ** 2 + bias_var
    return q


def test_variance_map():
    weight_vars = [0.5, 1.76, 4.0]
    got = resolvent.evaluate(EXAMPLES / "variance_map.toml", weight_var=weight_vars, bias_var=0.05)
    for i, weight_var in enumerate(weight_vars):
        q = limiting_variance(weight_var, 0.05)
        response = (limiting_variance(weight_var, 0.050001) - limiting_variance(weight_var, 0.049999)) / 2e-6
        assert got["q"][i] == pytest.approx(q, rel=1e-12)
        assert got["chi"][i] == pytest.approx(weight_var * WEIGHTS @ np.cosh(np.sqrt(q) * Z) ** -4, rel=1e-12)
        assert got["response"][i] == pytest.approx(response, rel=1e-7)


def test_variance_map_of_another_activation():
    got = resolvent.evaluate(EXAMPLES / "variance_map.toml", weight_var=1.5, bias_var=0.1, activation="relu")
    assert [got["q"], got["chi"], got["response"]] == pytest.approx([0.4, 0.75, 4], rel=1e-13)


def test_correlation_map():
    correlations = [-1, -0.3, 0.9, 1]
    got = resolvent.evaluate(EXAMPLES / "correlation_map.toml", weight_var=2, bias_var=0.05, c=correlations)
    q = limiting_variance(2, 0.05)
    for c, next_c in zip(correlations, got["next_c"], strict=True):
        second = np.tanh(np.sqrt(q) * (c * Z[:, None] + np.sqrt(1 - c * c) * Z)) @ WEIGHTS
        assert next_c == pytest.approx(
            (2 * WEIGHTS @ (np.tanh(np.sqrt(q) * Z) * second) + 0.05) / q, rel=1e-12
        )


@pytest.mark.slow
def test_state_evolution_predicts_the_error_of_message_passing():
    size, delta, sparsity, noise_var, alpha = 1500, 0.8, 0.1, 0.04, 1.5
    rng, rows, errors = np.random.default_rng(0), int(delta * size), []
    for _ in range(16):
        matrix = rng.standard_normal((rows, size)) / np.sqrt(rows)
        signal = rng.choice([-1.0, 1.0], size) * (np.arange(size) < sparsity * size)
        observed = matrix @ signal + np.sqrt(noise_var) * rng.standard_normal(rows)
        x, residual = np.zeros(size), observed
        for _ in range(30):
            noisy = x + matrix.T @ residual
            x = np.sign(noisy) * np.maximum(np.abs(noisy) - alpha * np.sqrt(np.mean(residual**2)), 0)
            residual = observed - matrix @ x + residual * np.count_nonzero(x) / rows
        errors.append(np.mean((x - signal) ** 2))
    got = resolvent.evaluate(
        EXAMPLES / "message_passing.toml", delta=delta, sparsity=sparsity, noise_var=noise_var
    )
    standard_error = np.std(errors, ddof=1) / np.sqrt(len(errors))
    assert standard_error < 0.05 * got["mse"]
    assert abs(np.mean(errors) - got["mse"]) < 4 * standard_error
