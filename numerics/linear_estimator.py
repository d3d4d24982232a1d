"""The estimator (9) of Seroussi and Zeitouni, for a two-layer network with a linear activation."""

import numpy as np

from resolvent.numerics.networks import Architecture, Array


def coefficients(x: Array, y: Array, ridge: float) -> Array:
    """xᵀ (x xᵀ + ridge)⁻¹ y. In (9), ridge = noise_var·alpha·alpha2·d."""
    left, singular, right = np.linalg.svd(x, full_matrices=False)
    return np.asarray(right.T @ (singular / (singular**2 + ridge) * (left.T @ y)))


def risk(net: Architecture, samples: int, noise_var: float, rng: np.random.Generator) -> float:
    """The test error for one teacher and one data set, with the ridge of (9)."""
    d, hidden, _ = net.widths
    first, second = net.weights(rng)
    truth = (second @ first)[0] / np.sqrt(hidden * d)
    x = net.inputs(rng, samples)
    y = x @ truth + np.sqrt(noise_var) * rng.standard_normal(samples)
    error = coefficients(x, y, noise_var * net.alpha * net.alpha2 * d) - truth
    return float(net.sigma_x**2 * error @ error)
