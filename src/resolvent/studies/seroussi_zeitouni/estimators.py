"""Statements that compare the bounds with the errors of estimators: Sections 1 to 3 and Appendix A."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.integrate import quad
from scipy.special import softmax

from resolvent.claims.python import PythonClaim
from resolvent.numerics import linear_estimator
from resolvent.numerics.networks import Architecture
from resolvent.numerics.van_trees import last_layer, layer_bound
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


def _random_features(rng: Generator) -> tuple[float, float]:
    net, ridge = s.network(6, s.RELU), s.NOISE_VAR * s.ALPHA2
    weights, x, y, test = _data(net, 5, rng)
    train, fresh = (net.layer_input(weights[:1], inputs) for inputs in (x, test))
    misses = fresh @ linear_estimator.coefficients(train, y, ridge) - net.output(weights, test)
    return float(np.mean(misses**2)), s.NOISE_VAR * last_layer(train, fresh, ridge)


def _best_ridge(rng: Generator, scale: float) -> tuple[float, float]:
    net, seed = replace(s.network(8, s.LINEAR), sigma_x=2.0), rng.integers(2**62)
    printed, other = (linear_estimator.risk(net, 8, 2.0, np.random.default_rng(seed), k) for k in (1, scale))
    return printed, other


def _least_squares(rng: Generator) -> tuple[float, float]:
    x, noise = rng.standard_normal((20, 5)), s.NOISE_VAR**0.5 * rng.standard_normal(20)
    return float(np.sum(np.linalg.lstsq(x, noise)[0] ** 2)), s.NOISE_VAR * 5 / 20


def _posterior_mean(rng: Generator, layer: int) -> tuple[float, float]:
    """The bound, and the error of a mean over networks from the prior, weighted by their likelihood."""
    net = Architecture((2, 3, 3, 1), s.TANH, s.ALPHA, s.ALPHA2, s.SIGMA_X)
    weights, x, y, test = _data(net, 3, rng)
    others = [rng.standard_normal((150, *w.shape)) / net.precision(k) ** 0.5 for k, w in enumerate(weights)]
    shares = softmax(-np.sum((net.output(others, x) - y) ** 2, axis=1) / (2 * s.NOISE_VAR))
    misses = shares @ net.output(others, test[:20]) - net.output(weights, test[:20])
    return layer_bound(net, layer, 3, s.NOISE_VAR, 16, rng)[0], float(np.mean(misses**2))


def claims() -> list[PythonClaim]:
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
        drawn(
            "remark-3.5",
            "With the teacher's own features, ridge regression attains (40).",
            _random_features,
            draws=4000,
        ),
        *(
            drawn(
                f"eq-9-{name}",
                f"At sigma_x = 2, (9) errs less than it would with its prior variance {name} by sigma_x².",
                partial(_best_ridge, scale=scale),
                relation="<=",
                draws=1000,
            )
            for name, scale in (("divided", 4), ("multiplied", 0.25))
        ),
        drawn(
            "theorem-3.8",
            "Least squares, which is unbiased, errs by at least noise_var·rank/M.",
            _least_squares,
            relation=">=",
            draws=1000,
        ),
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
