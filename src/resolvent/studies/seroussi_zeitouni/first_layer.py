"""The steps from (16) to (7): the bound of the first layer. Samples are rows here."""

from functools import cache
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.stats import chi2

from resolvent.claims.python import PythonClaim
from resolvent.numerics.networks import Array, slope_moments
from resolvent.numerics.two_layer_simulation import Network
from resolvent.numerics.van_trees import last_hidden_layer
from resolvent.studies.assembly import drawn
from resolvent.studies.seroussi_zeitouni import settings as s


@cache
def _kappa_error(d: int) -> float:
    """Q of (17) is kappa·(w wᵀ/N ⊗ 1) by symmetry. This is |kappa - alpha·xi|."""
    squares = np.linspace(chi2.ppf(1e-12, d), chi2.ppf(1 - 1e-12, d), 2001) / d
    mean_square = slope_moments(s.TANH, s.V * np.sqrt(np.append(squares, 1)))[0]
    kappa = np.average(mean_square[:-1] * squares, weights=chi2.pdf(d * squares, d))
    return float(s.SIGMA_X**2 * abs(kappa - mean_square[-1]))


def _layer(rng: Generator, d: int) -> tuple[Array, Array, Array, Array]:
    w = rng.standard_normal(round(s.BETA1 * d)) / s.ALPHA2**0.5
    u = s.SIGMA_X * rng.standard_normal((round(d / s.GAMMA0), d)) / np.sqrt(d)
    return w, u, *slope_moments(s.TANH, np.linalg.norm(u, axis=1) / s.ALPHA**0.5)


def _lemma_5_1(rng: Generator, d: int) -> tuple[float, float]:
    return _kappa_error(d) * np.sqrt(d) * rng.chisquare(s.BETA1 * d) / (s.BETA1 * d * s.ALPHA2), 0


def _lemma_5_2(rng: Generator, d: int) -> tuple[float, float]:
    w, u, mean_square, _ = _layer(rng, d)
    change = mean_square - s.moments(s.TANH)["xi"] / s.V**2
    return float(np.mean(w**2) * np.abs(np.linalg.eigvalsh((u.T * change) @ u)).max()) ** 2, 0


def _eq_28(rng: Generator, d: int) -> tuple[float, float]:
    w, u, mean_square, variance = _layer(rng, d)
    whole, without = (
        last_hidden_layer(u, np.eye(d), w, mean_square, c, s.ALPHA * s.NOISE_VAR)
        for c in (variance, 0 * variance)
    )
    return without, whole


def _finite(beta1: float) -> Network:
    return Network(np.tanh, beta1, s.GAMMA0, s.NOISE_VAR, s.ALPHA, s.ALPHA2, s.SIGMA_X)


def claims() -> list[PythonClaim | str]:
    narrow, usual = _finite(0.5), _finite(s.BETA1)
    limit: dict[str, Any] = {"sizes": (24, 48, 96), "extrapolate": True, "draws": 150}
    return [
        "eq-16",
        drawn(
            "eq-16-limit",
            "For tanh, (16) tends to (7).",
            lambda rng, d: (usual.first_bound(d, rng), s.limits(s.TANH).B1),
            **limit,
        ),
        drawn(
            "remark-3.4",
            "The limit of (16) is the same at beta1 = 0.5 and 1.5.",
            lambda rng, d: (narrow.first_bound(d, rng), usual.first_bound(d, rng)),
            **limit,
        ),
        "eq-18",
        "eq-18-corrected",
        drawn(
            "lemma-5.1",
            "(19), (20): the Hilbert-Schmidt norm of Q - Q̃ tends to 0.",
            _lemma_5_1,
            sizes=(100, 1600, 25600),
        ),
        drawn(
            "lemma-5.2",
            "(22), (23), (55): the squared norm of I - Ĩ tends to 0.",
            _lemma_5_2,
            sizes=(24, 72, 216),
            draws=1000,
        ),
        "eq-24",
        "eq-24-corrected",
        "eq-27",
        drawn(
            "eq-28",
            "Dropping G changes (16) by an amount that tends to 0.",
            _eq_28,
            sizes=(16, 48, 144),
            draws=100,
        ),
        "eq-32",
        "eq-32-corrected",
        "eq-33",
        "eq-33-corrected",
        "eq-56",
        "eq-56-corrected",
    ]
