"""The steps from (37) to (8): the bound of the second layer."""

from functools import cache, partial
from typing import Any

import numpy as np
from numpy.random import Generator

from resolvent.claims.python import PythonClaim
from resolvent.generated import log_determinant
from resolvent.numerics import two_layer_simulation as finite
from resolvent.numerics.networks import Array
from resolvent.studies.assembly import drawn
from resolvent.studies.seroussi_zeitouni import settings as s

SOURCES: dict[str, Any] = {"t": 0.3 + 0.5j, "s1": 0.2, "s2": 0.4, "xi": 0.35, "nu": 0.15}
SOURCES |= {"beta1": s.BETA1, "gamma0": s.GAMMA0}


def _norm(symmetric: Array) -> float:
    return float(np.abs(np.linalg.eigvalsh(symmetric)).max())


def _covariances(rng: Generator, d: int) -> Array:
    """The covariances of the pre-activations."""
    w = s.V * rng.standard_normal((d, d))
    return np.asarray(w @ w.T / d)


def _cosine(rng: Generator, d: int) -> tuple[Array, Array]:
    """For σ = cos, which meets Assumption 2.3 and has xi = 0: Σ - nu·I, exactly, and the means m."""
    q = _covariances(rng, d)
    m, nu = np.exp(-np.diag(q) / 2), (1 - np.exp(-(s.V**2))) ** 2 / 2
    return np.outer(m, m) * np.cosh(q) - nu * np.eye(len(q)), m


def _lemma_5_3(rng: Generator, d: int, corrected: bool) -> tuple[float, float]:
    rest, m = _cosine(rng, d)
    a = s.V**4 * np.exp(-(s.V**2)) / 2
    return _norm(rest - a / d * (1 - np.eye(d)) - corrected * np.outer(m, m)), 0


def _lemma_5_3_any_a(rng: Generator, d: int) -> tuple[float, float]:
    """On a unit vector orthogonal to 1, the term in a is -a/d, which vanishes for any constant."""
    rest, m = _cosine(rng, d)
    p = (m - m.mean()) / np.linalg.norm(m - m.mean())
    return float(p @ rest @ p), 0


def _eq_61(rng: Generator, d: int) -> tuple[float, float]:
    off = 1 - np.eye(d)
    return _norm((_covariances(rng, d) ** 2 - s.V**4 / d) * off), 0


@cache
def _limit() -> Any:
    return log_determinant.evaluate(**SOURCES)


def _block_matrix(rng: Generator, d: int, printed: bool) -> tuple[float, float]:
    """The real parts of G_d and g. The blocks that are printed transposed are put where they fit."""
    hidden, samples = round(s.BETA1 * d), round(d / s.GAMMA0)
    w = rng.standard_normal((hidden, d)) / np.sqrt(s.ALPHA * d)
    activation = finite.odd_activation(SOURCES["xi"], SOURCES["nu"])
    f = activation(s.ALPHA**0.5 * w @ rng.standard_normal((d, samples))) / (1 if printed else d**0.5)
    corner = SOURCES["s1"] * np.eye(hidden) + SOURCES["s2"] * (1 if printed else s.ALPHA) * w @ w.T
    block = np.block([[corner, f], [f.T, np.zeros((samples, samples))]])
    return np.linalg.slogdet(block - SOURCES["t"] * np.eye(len(block)))[1] / d, float(_limit().g.real)


def _eq_46(rng: Generator, d: int, name: str) -> tuple[float, float]:
    return finite.log_determinant(d, rng, **SOURCES)[name].imag, float(getattr(_limit(), name).imag)


def claims() -> list[PythonClaim | str]:
    relu = finite.Network(s.RELU.value, s.BETA1, s.GAMMA0, s.NOISE_VAR, s.ALPHA, s.ALPHA2, s.SIGMA_X)
    limit: dict[str, Any] = {"sizes": (16, 32, 64), "extrapolate": True}
    trend: dict[str, Any] = {"sizes": (24, 72, 216), "draws": 400}
    return [
        drawn(
            "eq-40-limit",
            "For ReLU, which Assumption 2.3 leaves out, (40) with the true features tends to (8).",
            lambda rng, d: (relu.second_bound(d, rng), s.limits(s.RELU).B2),
            draws=1000,
            **limit,
        ),
        drawn(
            "lemma-5.3",
            "(41), (58): the norm of Σ - Σ̃ tends to 0, here for σ = cos.",
            partial(_lemma_5_3, corrected=False),
            expect="refuted",
            note="A term of rank one is missing, so (8) stands. The lemma holds for odd activations.",
            **trend,
        ),
        drawn(
            "lemma-5.3-any-a",
            "It does for some other constant a. Then so does pᵀ(Σ - Σ̃)p, for a unit vector p orthogonal to "
            "1.",
            _lemma_5_3_any_a,
            sizes=(40, 80, 160),
            extrapolate=True,
            draws=300,
            expect="refuted",
        ),
        drawn(
            "lemma-5.3-corrected",
            "It does with m mᵀ added to Σ̃, where m is the mean of σ(q), and a = v⁴·(E σ″)²/2.",
            partial(_lemma_5_3, corrected=True),
            **trend,
        ),
        drawn("eq-61", "The norm in (61) tends to 0.", _eq_61, **trend),
        "third-term",
        "t2",
        "t2-corrected",
        drawn(
            "a-matrix",
            "(46): with A(s) as printed, G_d tends to g.",
            partial(_block_matrix, printed=True),
            sizes=(16, 32, 64),
            draws=40,
            expect="refuted",
        ),
        drawn(
            "a-matrix-corrected",
            "It does once the features are divided by √d and Q is multiplied by alpha.",
            partial(_block_matrix, printed=False),
            draws=400,
            **limit,
        ),
        "eq-43",
        *(
            drawn(
                name,
                f"With the corrected A(s) and Ξ, {what}.",
                partial(_eq_46, name=output),
                draws=300,
                **limit,
            )
            for name, output, what in (
                ("eq-46", "g", "the imaginary part of G_d tends to that of g"),
                ("eq-46-s1", "dg_ds1", "so does that of its slope in s1"),
                ("eq-46-s2", "dg_ds2", "so does that of its slope in s2"),
            )
        ),
    ]
