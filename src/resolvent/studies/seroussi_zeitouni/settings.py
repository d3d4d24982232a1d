"""The network on which statements about limits are tried. No scale is 1, so that a slip in any shows."""

from functools import cache
from typing import Any

import numpy as np

from resolvent.evaluation.activations import Activation
from resolvent.generated import two_layer
from resolvent.numerics.networks import Architecture

BETA1, GAMMA0, NOISE_VAR, ALPHA, ALPHA2, SIGMA_X = 1.5, 2.0, 0.15, 1.7, 0.6, 1.3
V = SIGMA_X / ALPHA**0.5

LINEAR = Activation("linear", lambda q: q, np.ones_like)
TANH = Activation("tanh", np.tanh, lambda q: 1 - np.tanh(q) ** 2)
RELU = Activation("relu", lambda q: np.maximum(q, 0), lambda q: np.heaviside(q, 0.5))


def network(d: int, activation: Activation) -> Architecture:
    return Architecture((d, round(BETA1 * d), 1), activation, ALPHA, ALPHA2, SIGMA_X)


@cache
def moments(activation: Activation) -> dict[str, float]:
    z = np.linspace(-10, 10, 200_001)
    values, density = activation.value(V * z), np.exp(-(z**2) / 2)
    mean, slope, square = (np.average(f, weights=density) for f in (values, z * values, values**2))
    return {"xi": float(slope**2), "nu": max(0.0, float(square - mean**2 - slope**2))}


@cache
def limits(activation: Activation) -> Any:
    """(7), (8) and the Bayes error."""
    xi, nu = (moments(activation)[name] for name in ("xi", "nu"))
    return two_layer.evaluate(xi=xi, nu=nu, beta1=BETA1, gamma0=GAMMA0, noise_var=NOISE_VAR, alpha2=ALPHA2)
