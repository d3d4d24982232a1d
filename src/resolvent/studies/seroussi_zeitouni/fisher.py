"""The Fisher matrix and its rank: (13), Section 5.2 and Appendices B and C."""

from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from resolvent.claims.python import PythonClaim
from resolvent.numerics.fisher_rank import fisher_rank
from resolvent.numerics.networks import Architecture, Array
from resolvent.studies.assembly import drawn
from resolvent.studies.seroussi_zeitouni import settings as s


def _eq_13(rng: Generator) -> tuple[float, float]:
    """Along one direction: the squared score of four samples, by differences of the likelihood."""
    net = s.network(2, s.TANH)
    weights, direction, x = net.weights(rng), net.weights(rng), net.inputs(rng, 4)
    y = net.output(weights, x) + s.NOISE_VAR**0.5 * rng.standard_normal((200, 4))

    def likelihood(step: float) -> Array:
        moved = [w + step * change for w, change in zip(weights, direction, strict=True)]
        return np.asarray(-np.sum((y - net.output(moved, x)) ** 2, axis=1) / (2 * s.NOISE_VAR))

    along = net.gradients(weights, x) @ np.concatenate([change.ravel() for change in direction])
    score = (likelihood(1e-5) - likelihood(-1e-5)) / 2e-5
    return float(np.mean(score**2)), float(4 / s.NOISE_VAR * np.mean(along**2))


def _linear(rng: Generator) -> dict[str, Any]:
    widths = (*(int(n) for n in rng.integers(1, 5, rng.integers(1, 4))), 1)
    return {"widths": widths, "rank": int(rng.integers(1, widths[0] + 1)), "seed": int(rng.integers(1000))}


def _linear_rank(widths: tuple[int, ...], rank: int, seed: int) -> int:
    return fisher_rank(Architecture(widths, s.LINEAR), np.random.default_rng(seed), rank).rank


def _rank(rng: Generator, d: int, depth: int, of_all: bool = False) -> tuple[float, float]:
    net = Architecture((*[d] * depth, 1), s.TANH)
    return fisher_rank(net, rng, excess=1).rank / d**2, depth - 1 if of_all else 1


def _entries(rng: Generator, d: int) -> tuple[Array, ...]:
    """For σ = cos and N = d, block (i, j) of A_R is w_i·w_j·(a·1 - a·(u uᵀ + v vᵀ) + c·(u vᵀ + v uᵀ)).

    Here u and v are rows i and j of W/√d, a = E σ′σ′ and c = E σ″σ″, by Stein's identity. Also E σ″.
    """
    rows = rng.standard_normal((d, d)) / np.sqrt(d)
    q = rows @ rows.T
    m = np.exp(-np.diag(q) / 2)
    return rng.standard_normal(d), rows, q, np.outer(m, m) * np.sinh(q), np.outer(m, m) * np.cosh(q), -m


def _lemma_c_3(rng: Generator, d: int) -> tuple[float, float]:
    """The lemma would leave only o(d²) eigenvalues of A_R - D ⊗ 1 outside any interval round 0."""
    w, rows, _, a, c, _ = _entries(rng, d)
    whole = partial(np.einsum, optimize=True)
    weighted, curved = a * np.outer(w, w), c * np.outer(w, w)
    half = whole("ij,ia,jb->iajb", curved, rows, rows) + whole("ij,ja,ib->iajb", curved, rows, rows)
    half -= whole("ij,ia,ib->iajb", weighted, rows, rows) + whole("ij,ja,jb->iajb", weighted, rows, rows)
    rest = half.reshape(d * d, -1) + np.kron(weighted - np.diag(np.diag(weighted)), np.eye(d))
    return max(0, int(np.sum(np.abs(np.linalg.eigvalsh(rest)) > 0.1)) - (2 * d + 2)) / d**2, 0


def _lemma_c_3_corrected(rng: Generator, d: int) -> tuple[float, float]:
    w, _, q, a, c, theta2 = _entries(rng, d)
    off, own, second = 1 - np.eye(d), np.diag(q), np.outer(theta2, theta2)
    one, cross = (a - second * q) * off, c - second
    mixed = q * (own[:, None] + own)
    # The squared norm of each block, from the inner products of u and v.
    squares = (
        d * one**2
        + a**2 * (own[:, None] ** 2 + own**2 + 2 * q**2)
        + 2 * cross**2 * (np.outer(own, own) + q**2)
    )
    squares += 2 * one * (2 * cross * q - a * (own[:, None] + own)) - 4 * a * cross * mixed
    return float(w**2 @ squares @ w**2 / d**2), 0


def _eq_92(rng: Generator, d: int, corrected: bool) -> tuple[float, float]:
    _, rows, q, a, c, theta2 = _entries(rng, d)
    first = rows[:, 0]
    error = a * (1 - first[:, None] ** 2 - first**2) + 2 * c * np.outer(first, first)
    error -= corrected * np.outer(theta2, theta2) * q
    return float(d * np.sum(error**2 * (1 - np.eye(d))) / (d * (d - 1))), 0


def claims() -> list[PythonClaim | str]:
    linear = partial(PythonClaim, sample=_linear)
    trend: dict[str, Any] = {"sizes": (16, 48, 144), "draws": 600}
    return [
        drawn(
            "eq-13",
            "The mean square of the score is M/noise_var times that of the gradient.",
            _eq_13,
            draws=2000,
        ),
        "eq-63",
        linear(
            "corollary-b.1",
            "The Fisher matrix of a linear network of any depth has the rank of the inputs' covariance.",
            sides=lambda **at: (_linear_rank(**at), at["rank"]),
        ),
        linear(
            "corollary-b.1-proof",
            "Its proof says that the rank is d.",
            sides=lambda **at: (_linear_rank(**at), at["widths"][0]),
            expect="refuted",
            note="The corollary itself is right.",
        ),
        drawn(
            "theorem-b.2",
            "For two layers of tanh, rank/d² tends to beta1.",
            partial(_rank, depth=2),
            sizes=(4, 8, 16),
            draws=20,
            note="Its proof uses Lemma C.3, and so has a gap when E σ″ is not 0.",
        ),
        drawn(
            "remark-b.3",
            "For three layers, rank/d² tends to beta1 too.",
            partial(_rank, depth=3),
            sizes=(6, 11, 16),
            draws=20,
            expect="refuted",
        ),
        drawn(
            "remark-b.3-corrected",
            "The rank is the number of weights, to leading order.",
            partial(_rank, depth=3, of_all=True),
            sizes=(3, 6, 12),
            draws=20,
        ),
        "lemma-c.1",
        "eq-87",
        drawn(
            "lemma-c.3",
            "Beyond the rank of B, the share of eigenvalues of A_R - D ⊗ I above 0.1 in modulus tends to 0, "
            "as Lemma C.3 implies. Here σ = cos.",
            _lemma_c_3,
            sizes=(5, 10, 20),
            draws=200,
            expect="refuted",
            note="It holds when E σ″ = 0, as for tanh and the sigmoid.",
        ),
        drawn(
            "lemma-c.3-corrected",
            "The remainder is o(d²) in squared norm once the part that multiplies E σ″·E σ″ is taken out "
            "too.",
            _lemma_c_3_corrected,
            **trend,
        ),
        drawn(
            "eq-92",
            "(92): d times the second moment of the error tends to 0, here for σ = cos.",
            partial(_eq_92, corrected=False),
            expect="refuted",
            extrapolate=True,
            **trend,
        ),
        drawn(
            "eq-92-corrected",
            "It does once the term θ2·θ2·ε is kept.",
            partial(_eq_92, corrected=True),
            **trend,
        ),
    ]
