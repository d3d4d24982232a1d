"""Concentration of the sample covariance and of its least eigenvalue: Theorems 3 to 5 and Lemma 1."""

import math
from fractions import Fraction
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.random import Generator

from resolvent.claims.python import PythonClaim
from resolvent.numerics.gradient_descent import Array
from resolvent.studies.assembly import erratum
from resolvent.studies.kuzborskij.bounds import FACTOR, C, lemma_1, radius
from resolvent.studies.kuzborskij.instances import HYPOTHESES, Instance, listed, of, random

X = 3
LIKELY, TWICE_AS_RARE = -math.expm1(-X), 1 - 2 * math.exp(-X)


def _theorem_3(p: Instance) -> tuple[float, float]:
    return p.error, 6 * (math.sqrt(math.log(len(p.start))) + math.sqrt(p.x)) / math.sqrt(p.n)


def _coin(rng: Generator) -> dict[str, Any]:
    return listed([[0], [1]], [[1, 0], [0, 1]][rng.integers(2)], step=1, x=0.005)


def _finite_law(rng: Generator, atoms: Array, n: int, k2: float) -> dict[str, Any]:
    return {"atoms": atoms, "counts": rng.multinomial(n, np.full(len(atoms), 1 / len(atoms))), "k2": k2}


def _lemma_1(atoms: Array, counts: Array, k2: float, factor: float) -> tuple[float, float]:
    p = Instance(**listed(atoms, counts.tolist(), step=1))
    return p.eigenvalues[-1], np.linalg.eigvalsh(p.population)[0] * lemma_1(
        p.n, atoms.shape[1], X, k2, factor
    )


def _is_sub_gaussian(atoms: Array, k2: float, **_: Any) -> bool:
    """|X|² ≤ K²·ln 2 bounds both the Orlicz and the moment form of the norm."""
    return bool(np.sum(atoms**2, axis=1).max() <= k2 * math.log(2) * (1 + 1e-12))


def _is_on_ellipsoid(atoms: Array, **_: Any) -> bool:
    lengths = np.sum(atoms * np.linalg.solve(atoms.T @ atoms / len(atoms), atoms.T).T, axis=1)
    return bool(np.allclose(lengths, atoms.shape[1]))


def _signs(d: int) -> Array:
    return np.array(list(product((1.0, -1.0), repeat=d)))


def _wide_signs(rng: Generator) -> dict[str, Any]:
    """Two rows of d = 1e6 signs, through the number of places at which they agree."""
    return {"d": 10**6, "agree": int(rng.binomial(10**6, 0.5))}


def _lemma_1_wide(d: int, agree: int) -> tuple[float, float]:
    # The Gram matrix of the two rows has the eigenvalues d ± their inner product.
    return (d - abs(2 * agree - d)) / 2, lemma_1(2, d, X, 1)


def _log_failure(n: int, x: int, k2: float, factor: float) -> tuple[float, float]:
    """For X = ±√10 with probability 1/10, else 0: the logarithms of the exact and of the allowed chance."""
    most = math.ceil(Fraction(lemma_1(n, 1, x, k2, factor)) * n / 10) - 1
    ways = sum(math.comb(n, k) * 9 ** (n - k) for k in range(1, most + 1))
    return math.log(max(ways, 1)) - n * math.log(10), math.log(2) - x


def _moment_norm(k2: float, **_: Any) -> bool:
    return all(10 * 0.1 ** (2 / p) / p <= k2 for p in np.linspace(1, 60, 6000))


def _singular_values(rng: Generator, tall: bool) -> dict[str, Any]:
    long, short = rng.integers(30, 2000), rng.integers(1, 12)
    rows = rng.standard_normal((long, short) if tall else (short, long))
    on_sphere = rows / np.linalg.norm(rows, axis=1, keepdims=True) * math.sqrt(rows.shape[1])
    return {"rows": [np.sign(rows), on_sphere, rows][rng.integers(2 + tall)]}


def _spread(rows: Array, weight: int) -> tuple[float, float]:
    """The two sides with K² = 1/2, which no isotropic law goes below."""
    allowed = (C * math.sqrt(min(rows.shape)) + weight * FACTOR * math.sqrt(X)) / 2
    return np.abs(np.linalg.svd(rows, compute_uv=False) - math.sqrt(max(rows.shape))).max(), allowed


def claims() -> list[PythonClaim | str]:
    covariance = partial(PythonClaim, relation="<=", hypotheses=HYPOTHESES, probability=LIKELY, draws=2000)
    least = partial(PythonClaim, relation=">=", probability=TWICE_AS_RARE, draws=500)
    bounded = {"K bounds the sub-Gaussian norm of X": _is_sub_gaussian}
    printed, repaired = (partial(_lemma_1, factor=factor) for factor in (1, FACTOR))
    not_proved = "The explicit constants are not contradicted, and not proved."
    return [
        covariance(
            "theorem-3",
            "With probability 1 - exp(-3), |Σ - Σ̂| ≤ 6(√ln d + √3)/√n.",
            sides=of(_theorem_3),
            sample=lambda rng: random(rng) | {"x": X},
        ),
        covariance(
            "theorem-3-one-dimension",
            "It holds for every x. Here d = n = 1, X is 0 or 1, and x = 0.005.",
            sides=of(_theorem_3),
            sample=_coin,
            probability=-math.expm1(-0.005),
            draws=6000,
            expect="refuted",
            note="Harmless: it takes d = 1 and x < 0.0098.",
        ),
        covariance(
            "theorem-3-corrected",
            "With probability 1 - exp(-3), |Σ - Σ̂| ≤ (1 + √(3/2))/√n, whatever d is.",
            sides=of(lambda p: (p.error, radius(p.n, X))),
            sample=random,
        ),
        *erratum(
            least(
                "lemma-1",
                "For n ≥ d, the least positive eigenvalue is above the printed bound with probability "
                "1 - 2exp(-x). Here X = ±0.05 on one of two axes, n = 3 and x = 3.",
                sides=printed,
                sample=partial(
                    _finite_law,
                    atoms=0.05 * np.vstack([np.eye(2), -np.eye(2)]),
                    n=3,
                    k2=0.05**2 / math.log(2),
                ),
                hypotheses=bounded,
            ),
            "K must bound the whitened input, and √(x/n) needs the factor 2^3.5. Tried where the bound is "
            "positive: scaled signs in three dimensions, with n = 1e5.",
            sides=repaired,
            sample=partial(_finite_law, atoms=_signs(3) * [0.5, 0.1, 0.02], n=10**5, k2=1),
            hypotheses={"the bound is positive": lambda **drawn: repaired(**drawn)[1] > 0},
        ),
        *erratum(
            least(
                "lemma-1-wide",
                "And for n < d. Here X = ±0.02 in each of three places, n = 2 and x = 3.",
                sides=printed,
                sample=partial(_finite_law, atoms=0.02 * _signs(3), n=2, k2=3 * 0.02**2 / math.log(2)),
                hypotheses=bounded | {"the whitened input has the norm √d": _is_on_ellipsoid},
            ),
            "The same two repairs. Tried on two rows of 1e6 signs.",
            sides=_lemma_1_wide,
            sample=_wide_signs,
            hypotheses={"the bound is positive": lambda **drawn: _lemma_1_wide(**drawn)[1] > 0},
        ),
        *erratum(
            PythonClaim(
                "lemma-1-constant",
                "Even for a whitened input, it fails no more often than 2exp(-x). The sides are logarithms, "
                "from the exact binomial law of a sparse X.",
                sides=partial(_log_failure, factor=1),
                relation="<=",
                instances=[{"n": 10_000, "x": 200, "k2": 0.8}],
                hypotheses={"K bounds the moment form of the norm": _moment_norm},
                note="Of no practical weight, and not a witness for the Orlicz form.",
            ),
            "It does with the factor 2^3.5 that the proof ends with.",
            sides=partial(_log_failure, factor=FACTOR),
            instances=[{"n": 10_000, "x": x, "k2": 0.8} for x in (1, 5, 20, 60)],
        ),
        *(
            least(
                name,
                f"The singular values of {what} lie in the printed interval, even with K² = 1/2.",
                sides=partial(_spread, weight=weight),
                sample=partial(_singular_values, tall=weight == 1),
                relation="<=",
                note=not_proved,
            )
            for name, what, weight in (
                ("theorem-4", "a tall isotropic matrix", 1),
                ("theorem-5", "a wide one with rows of norm √d", 6),
            )
        ),
        "gram-identity",
    ]
