"""Statements that compare the bounds with the errors of estimators: Sections 1 to 3 and Appendix A."""

from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.integrate import quad
from scipy.special import softmax

from resolvent.claims.python import PythonClaim
from resolvent.numerics import linear_estimator
from resolvent.numerics.networks import Architecture
from resolvent.numerics.van_trees import layer_bound
from resolvent.studies.assembly import drawn
from resolvent.studies.seroussi_zeitouni import settings as s


def _law(gamma: float) -> tuple[Any, Any]:
    """Moments 0 to 2 of the printed law, and those of a Wishart matrix by counting pairings."""
    low, high = (1 - gamma**0.5) ** 2, (1 + gamma**0.5) ** 2
    bulk = [quad(lambda x, k=k: x ** (k - 1), low, high, weight="alg", wvar=(0.5, 0.5))[0] for k in range(3)]
    return np.array(bulk) / (2 * np.pi * gamma) + [max(0, 1 - 1 / gamma), 0, 0], np.array([1, 1, 1 + gamma])


def _data(net: Architecture, samples: int, rng: Generator) -> tuple[Any, ...]:
    weights, x, test = net.weights(rng), net.inputs(rng, samples), net.inputs(rng, 200)
    y = net.output(weights, x) + s.NOISE_VAR**0.5 * rng.standard_normal(samples)
    return weights, x, y, test


def _ridge_regression(rng: Generator, d: int) -> tuple[float, float]:
    net, moments = s.network(d, s.TANH), s.moments(s.TANH)
    weights, x, y, test = _data(net, round(d / s.GAMMA0), rng)
    ridge = (s.NOISE_VAR * s.ALPHA2 + moments["nu"]) / moments["xi"] * d * s.SIGMA_X**2
    misses = test @ linear_estimator.coefficients(x, y, ridge) - net.output(weights, test)
    return float(np.mean(misses**2)), float(s.limits(s.TANH).bayes)


def _posterior_mean(rng: Generator, layer: int) -> tuple[float, float]:
    """The bound, and the error of a mean over networks from the prior, weighted by their likelihood."""
    net = Architecture((2, 3, 3, 1), s.TANH, s.ALPHA, s.ALPHA2, s.SIGMA_X)
    weights, x, y, test = _data(net, 3, rng)
    others = [rng.standard_normal((150, *w.shape)) / net.precision(k) ** 0.5 for k, w in enumerate(weights)]
    shares = softmax(-np.sum((net.output(others, x) - y) ** 2, axis=1) / (2 * s.NOISE_VAR))
    misses = shares @ net.output(others, test[:20]) - net.output(weights, test[:20])
    return layer_bound(net, layer, 3, s.NOISE_VAR, 16, rng)[0], float(np.mean(misses**2))


def claims() -> list[PythonClaim | str]:
    return [
        PythonClaim(
            "eq-1",
            "The printed Marchenko-Pastur law has the mass 1, the mean 1 and the second moment 1 + γ.",
            sample=lambda rng: {"gamma": rng.uniform(0.05, 0.9) ** rng.choice([-1, 1])},
            sides=_law,
            tolerance=1e-7,
        ),
        drawn(
            "bayes-is-attained",
            "On a tanh teacher, the error of ridge regression tends to the proposed Bayes error.",
            _ridge_regression,
            sizes=(16, 32, 64),
            extrapolate=True,
            draws=1500,
            note="That nothing does better is the proposal of Cui, Krzakala and Zdeborová: not checked.",
        ),
        "remark-3.5",
        "eq-9-divided",
        "eq-9-multiplied",
        "theorem-3.8",
        *(
            drawn(
                f"eq-71-layer-{layer + 1}",
                f"With (73) corrected, the bound of layer {layer + 1} is below the error of the posterior "
                "mean, for a tanh network of widths 2, 3, 3, 1.",
                partial(_posterior_mean, layer=layer),
                relation="<=",
                draws=1000,
            )
            for layer in range(3)
        ),
    ]
