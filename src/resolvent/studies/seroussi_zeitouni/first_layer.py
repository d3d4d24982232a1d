"""The steps from (16) to (7): the bound of the first layer. Samples are rows here."""

from functools import cache, partial
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.stats import chi2

from resolvent.claims.python import PythonClaim
from resolvent.numerics.networks import Architecture, Array, slope_moments
from resolvent.numerics.two_layer_simulation import Network
from resolvent.numerics.van_trees import last_hidden_layer
from resolvent.studies.assembly import drawn, erratum
from resolvent.studies.seroussi_zeitouni import settings as s

_norm = partial(np.linalg.norm, ord=2)


def _small(rng: Generator) -> dict[str, Any]:
    d, hidden, samples = rng.integers(2, 5, 3)
    sigma_x, alpha, noise_var = np.exp(rng.normal(size=3)).round(2) + 0.01
    x = sigma_x * rng.standard_normal((samples, d))
    return {
        "w": rng.standard_normal(hidden),
        "x": x,
        "sigma_x": sigma_x,
        "alpha": alpha,
        "noise_var": noise_var,
    }


def _fisher(w: Array, x: Array, alpha: float) -> Array:
    """(18), whole."""
    u = x / np.sqrt(x.shape[1])
    mean_square, variance = slope_moments(s.TANH, np.linalg.norm(u, axis=1) / alpha**0.5)
    gram = [(u.T * weights) @ u for weights in (mean_square, variance)]
    return np.asarray((np.kron(np.outer(w, w), gram[0]) + np.kron(np.diag(w**2), gram[1])) / len(w))


def _eq_16(w: Array, x: Array, alpha: float, noise_var: float, **_: Any) -> tuple[float, float]:
    u, ridge = x / np.sqrt(x.shape[1]), alpha * noise_var
    moments = slope_moments(s.TANH, np.linalg.norm(u, axis=1) / alpha**0.5)
    q = np.kron(np.outer(w, w) / len(w), np.eye(x.shape[1]))
    whole = np.trace(np.linalg.solve(_fisher(w, x, alpha) + ridge * np.eye(len(q)), q)) / x.shape[1]
    return float(whole), last_hidden_layer(u, np.eye(x.shape[1]), w, *moments, ridge)


def _eq_18(w: Array, x: Array, scaled: bool, **_: Any) -> tuple[Array, Array]:
    hidden, d = len(w), x.shape[1]
    gradients = Architecture((d, hidden, 1), s.LINEAR).gradients([np.ones((hidden, d)), w[None]], x)
    first = gradients[:, : hidden * d]
    return first.T @ first, np.kron(np.outer(w, w), x.T @ x) / (hidden * d if scaled else 1)


def _shifted(w: Array, x: Array, alpha: float, noise_var: float, **_: Any) -> Array:
    return _fisher(w, x, alpha) + alpha * noise_var * np.eye(len(w) * x.shape[1])


def _products(w: Array, x: Array, sigma_x: float, scaled: bool, **_: Any) -> tuple[Array, Array]:
    """(33) and (34), side by side."""
    hidden, d = len(w), x.shape[1]
    j_w = np.kron(w[:, None], np.eye(d)) / np.sqrt(hidden)
    j_x = np.kron(w[:, None], x.T) / (sigma_x * np.sqrt(hidden * d))
    u = x / np.sqrt(d) / (sigma_x if scaled else 1)
    return j_x.T @ np.hstack([j_w, j_x]), w @ w / hidden * np.hstack([u, u @ u.T])


def _eq_32(w: Array, x: Array, scaled: bool, **_: Any) -> tuple[float, float]:
    d = x.shape[1]
    return np.trace(np.kron(np.outer(w, w), np.eye(d))) / d / (len(w) if scaled else 1), float(w @ w) / len(w)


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


def claims() -> list[PythonClaim]:
    small = partial(PythonClaim, sample=_small)
    narrow, usual = _finite(0.5), _finite(s.BETA1)
    limit: dict[str, Any] = {"sizes": (24, 48, 96), "extrapolate": True, "draws": 150}
    return [
        small("eq-16", "(16) with the whole Fisher matrix equals its form in d × d matrices.", sides=_eq_16),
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
        *erratum(
            small(
                "eq-18",
                "The two lines of (18) agree, for a linear activation.",
                sides=partial(_eq_18, scaled=False),
            ),
            "They do once the second is divided by N·d.",
            sides=partial(_eq_18, scaled=True),
        ),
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
        *erratum(
            small(
                "eq-24",
                "In (24), the inverse of I + alpha·noise_var has norm at most 1/alpha.",
                sides=lambda **at: (_norm(np.linalg.inv(_shifted(**at))), 1 / at["alpha"]),
                relation="<=",
                note="Harmless.",
            ),
            "Its norm is at most 1/(alpha·noise_var). This corrects eq-27 too.",
            sides=lambda **at: (_norm(np.linalg.inv(_shifted(**at))), 1 / (at["alpha"] * at["noise_var"])),
        ),
        small(
            "eq-27",
            "Before (27), I + alpha·noise_var itself has norm at most 1/(alpha·noise_var).",
            sides=lambda **at: (_norm(_shifted(**at)), 1 / (at["alpha"] * at["noise_var"])),
            relation="<=",
            expect="refuted",
            note="The inverse is meant: see eq-24-corrected.",
        ),
        drawn(
            "eq-28",
            "Dropping G changes (16) by an amount that tends to 0.",
            _eq_28,
            sizes=(16, 48, 144),
            draws=100,
        ),
        *erratum(
            small("eq-32", "The middle expression of (32) is r_w.", sides=partial(_eq_32, scaled=False)),
            "It is once it is divided by N.",
            sides=partial(_eq_32, scaled=True),
        ),
        *erratum(
            small(
                "eq-33",
                "(33) and (34), which (35) uses, hold for any sigma_x.",
                sides=partial(_products, scaled=False),
                note="(36) is not affected.",
            ),
            "They hold with X/sigma_x in place of X.",
            sides=partial(_products, scaled=True),
        ),
        *erratum(
            small(
                "eq-56",
                "(56) takes the squared norm of w wᵀ to be |w|².",
                sides=lambda w, **_: (_norm(np.outer(w, w)) ** 2, w @ w),
                note="Lemma 5.2 holds all the same.",
            ),
            "The norm of Σ Δθ·w wᵀ ⊗ x xᵀ is at most |w|²·max|Δθ|·|X|², which repairs the step.",
            sides=lambda w, x, **_: (
                _norm(np.kron(np.outer(w, w), (x.T * np.sin(x[:, 0])) @ x)),
                w @ w * np.abs(np.sin(x[:, 0])).max() * _norm(x) ** 2,
            ),
            relation="<=",
        ),
    ]
