"""Theorem 2 and the steps of its proof: Section C."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from resolvent.claims.python import PythonClaim
from resolvent.numerics.gradient_descent import Array, iterates, remaining
from resolvent.studies.assembly import erratum
from resolvent.studies.kuzborskij.bounds import radius
from resolvent.studies.kuzborskij.instances import (
    HYPOTHESES,
    SHORT_STEP,
    Instance,
    listed,
    of,
    random,
    square,
)

ADMISSIBLE = HYPOTHESES | SHORT_STEP
CONCENTRATED = {
    "|Σ - Σ̂| is within the radius of theorem-3-corrected": of(lambda p: p.error <= radius(p.n, p.x))
}
LIKELY = -math.expm1(-3)


def _redrawn(rng: Generator, atoms: Any, n: int, **values: Any) -> dict[str, Any]:
    found = listed(atoms, **values)
    found["counts"] = rng.multinomial(n, found["chances"])
    return found if "step" in found else found | {"step": 1 / Instance(**found, step=0).eigenvalues[0]}


def _noisy(rng: Generator, longest: float = 1) -> dict[str, Any]:
    found = random(rng, longest)
    return found | {"noise": rng.standard_normal(len(found["atoms"])) * np.sqrt(found["noise_var"])}


def _exact_risk(p: Instance) -> tuple[float, float]:
    values, vectors = np.linalg.eigh(p.sample)
    left, learned = remaining(np.maximum(values, 0), p.step, p.steps)
    seen = np.sum(vectors * (p.population @ vectors), axis=0)
    variance = np.sum((learned**2 * seen)[::-1][: len(p.eigenvalues)] / p.eigenvalues) * p.noise_var / p.n
    return p.risk, (
        square(vectors @ (left * (vectors.T @ (p.start - p.target))), p.population) + variance
    ) / 2


def _proposition_1(p: Instance, noise: Array) -> tuple[float, float]:
    end, other = p.run(p.start, noise), p.run(p.target, noise)
    terms = square(end - other, p.sample) + square(other - p.target, p.sample)
    return square(end - p.target, p.population) / 2, terms + p.error * float(end @ end + p.target @ p.target)


def _proposition_1_proof(p: Instance, noise: Array, norm: Array) -> tuple[float, float]:
    end, other = p.run(p.start, noise), p.run(p.target, noise)
    return square(end - p.target, norm), 2 * square(end - other, p.sample) + 2 * square(
        other - p.target, p.sample
    )


def _proposition_2(p: Instance, noise: Array) -> tuple[Array, Array]:
    shrink = np.eye(len(p.start)) - p.step * p.sample
    powers = [np.linalg.matrix_power(shrink, t) for t in range(p.steps + 1)]
    pull = p.design.T @ (p.design @ p.target + noise) / len(p.atoms)
    return p.run(p.start, noise), powers[-1] @ p.start + p.step * np.sum(powers[:-1], axis=0) @ pull


def _contraction(p: Instance, power: float | None) -> tuple[float, float]:
    """The two sides with w* for u0, squared. Without a power of λ₁, the constant is the best one."""
    values = p.eigenvalues
    best = np.max(values * (1 - p.step * values) ** (2 * p.steps))
    constant = (
        best if power is None else values[0] ** (2 * power) * (1 - p.step * values[-1]) ** (2 * p.steps)
    )
    return square(p.run(p.start) - p.run(p.target), p.sample), constant * p.situation.distance2


def _losses(p: Instance, noise: Array) -> tuple[list[float], list[float]]:
    """The loss, and the squared gradient, at each iterate."""
    labels, rows = p.design @ p.target + noise, len(p.atoms)
    misses = [p.design @ w - labels for w in iterates(p.design, labels, p.start, p.step, p.steps)]
    return [float(m @ m) / (2 * rows) for m in misses], [np.sum((p.design.T @ m / rows) ** 2) for m in misses]


def _lemma_2(p: Instance, noise: Array) -> tuple[float, float]:
    losses, slopes = _losses(p, noise)
    return sum(slopes[:-1]), 2 / p.step * (losses[0] - losses[-1])


def _lemma_3(p: Instance, power: int) -> tuple[float, float]:
    return p.noise_error(p.sample), 4 * p.noise_var / p.n * p.eigenvalues[0] ** power / p.eigenvalues[-1] ** 2


def _interpolant(design: Array, target: Array, noise: Array, printed: bool) -> tuple[float, float]:
    w, inverse = np.linalg.lstsq(design, design @ target + noise)[0], np.linalg.pinv(design)
    if printed:
        cross = 2 * noise @ inverse @ inverse.T @ target
        return float(w @ w), target @ target + cross + noise @ np.linalg.solve(design @ design.T, noise)
    seen = inverse @ design @ target
    return float(w @ w), seen @ seen + 2 * noise @ design @ inverse @ inverse.T @ target + square(
        noise, inverse.T @ inverse
    )


def _design(rng: Generator) -> dict[str, Any]:
    n, d, rank = rng.integers(1, 8, 3)
    design = rng.integers(-3, 4, (n, rank)) @ rng.integers(-3, 4, (rank, d)) + 0.0
    design[0, 0] += not design.any()
    design /= np.linalg.norm(design, axis=1).max()
    return {"design": design, "target": rng.standard_normal(d), "noise": rng.standard_normal(n)}


def _noise_term(design: Array, scaled: bool, **_: Any) -> tuple[float, float]:
    """For noise of variance 1: the mean of the last term of Proposition 3."""
    singular = np.linalg.svd(design, compute_uv=False)
    total = np.sum(len(design) / singular[singular > 1e-10] ** 2)
    return float(np.sum(np.linalg.pinv(design, rtol=1e-11) ** 2)), total / (len(design) if scaled else 1)


def claims() -> list[PythonClaim]:
    # Sides that should vanish are left with rounding, of the size of eps·|w*|².
    bound = partial(
        PythonClaim, relation="<=", hypotheses=ADMISSIBLE, sample=random, draws=2000, absolute=1e-13
    )
    any_step = partial(bound, hypotheses=HYPOTHESES)
    halves = partial(_redrawn, atoms=[[0.5], [-0.5]], n=10**6, step=0.1)
    axes = partial(_redrawn, atoms=np.eye(20), n=10**8, start=np.zeros(20), noise_var=1, steps=10)
    theorem_2 = bound(
        "theorem-2",
        "With probability 1 - exp(-x), the expected excess risk is at most the printed bound. Here X = ±1/2, "
        "n = 1e6 and x = 3.",
        sides=of(lambda p: (p.risk, p.situation.printed(p.steps))),
        sample=halves,
        probability=LIKELY,
        draws=200,
        note="It takes a large n to show.",
    )
    repaired = of(lambda p: (p.risk, p.situation.repaired(p.steps)))
    slip = "A slip in the proof of Lemma 3."
    return [
        any_step(
            "exact-risk",
            "The closed form of the expected excess risk equals that of gradient descent really run.",
            sides=of(_exact_risk),
            relation="=",
            sample=partial(random, longest=1.9),
            tolerance=1e-7,
        ),
        *erratum(theorem_2, "It holds with λ₁ in place of λ₁² in the first term.", sides=repaired),
        bound(
            "theorem-2-corrected-everywhere",
            "So it does for any law, and n up to 1e9.",
            sides=repaired,
            hypotheses=ADMISSIBLE | CONCENTRATED,
        ),
        bound(
            "theorem-2-corrected-sharp",
            "So does λ₁ρ²ᵀ|Δ|²/2 + σ²Σg²/(2n) + δ(|Δ|² + σ²Σ(g²/λ)/n)/2, where δ = |Σ - Σ̂|.",
            sides=of(lambda p: (p.risk, p.situation.sharp(p.steps, p.error))),
        ),
        bound(
            "theorem-2-large-eigenvalue",
            "The printed form holds when λ₁ ≥ 1/2.",
            sides=theorem_2.sides,
            hypotheses=ADMISSIBLE | CONCENTRATED | {"λ₁ ≥ 1/2": of(lambda p: p.eigenvalues[0] >= 0.5)},
        ),
        *erratum(
            PythonClaim(
                "noise-term",
                "The mean of the noise's squared norm in Proposition 3 is σ²·Σ 1/λ.",
                sides=partial(_noise_term, scaled=False),
                sample=_design,
                note="The error is on the safe side.",
            ),
            "It is that over n.",
            sides=partial(_noise_term, scaled=True),
        ),
        bound(
            "theorem-2-with-exact-noise-term",
            "The repaired theorem still holds with that 1/n restored. Here X is one of 20 axes, and n = 1e8.",
            sides=of(lambda p: (p.risk, p.situation.printed(p.steps, 1, 1 / p.n))),
            sample=axes,
            probability=LIKELY,
            draws=200,
            expect="refuted",
            note="The paper does not say so. The spare factor n is what covers the error in Lemma 3.",
        ),
        any_step(
            "proposition-1",
            "The excess risk is at most the sum of the three terms.",
            sides=of(_proposition_1),
            sample=_noisy,
        ),
        *erratum(
            bound(
                "proposition-1-proof",
                "Its proof bounds the error in the norm of the projector M̂ by the two terms in that of Σ̂.",
                sides=of(
                    lambda p, noise: _proposition_1_proof(p, noise, np.linalg.pinv(p.design) @ p.design)
                ),
                sample=_noisy,
            ),
            "The norm is that of Σ̂ on both sides.",
            sides=of(lambda p, noise: _proposition_1_proof(p, noise, p.sample)),
        ),
        any_step(
            "proposition-2",
            "The iterate has the printed closed form, for any step, divergent ones included.",
            sides=of(_proposition_2),
            sample=partial(_noisy, longest=2.3),
            relation="=",
            absolute=1e-9,
        ),
        *erratum(
            any_step(
                "corollary-1",
                "Two runs end at most λ₁·ρᵀ times their first distance apart, in the norm of Σ̂.",
                sides=of(partial(_contraction, power=1)),
                instances=[listed([[0.5]], step=1)],
                note="The sides shown are squared.",
            ),
            "It holds with √λ₁, for step ≤ 2/(λ₁ + λ_min).",
            sides=of(partial(_contraction, power=0.5)),
            sample=partial(random, longest=2),
            hypotheses=HYPOTHESES
            | {"step ≤ 2/(λ₁ + λ_min)": of(lambda p: p.step * p.eigenvalues[[0, -1]].sum() <= 2)},
        ),
        *erratum(
            any_step(
                "corollary-1-any-step",
                "With √λ₁, it holds for every step, as printed.",
                sides=of(partial(_contraction, power=0.5)),
                instances=[listed([[1, 0], [0, 0.5]], step=3.6)],
            ),
            "For any step the constant is the largest √λ·|1 - step·λ|ᵀ.",
            sides=of(partial(_contraction, power=None)),
            sample=partial(random, longest=2.3),
        ),
        *erratum(
            PythonClaim(
                "proposition-3",
                "The squared norm of the pseudoinverse solution is the printed sum.",
                sides=partial(_interpolant, printed=True),
                instances=[{"design": np.array([[0.5]]), "target": np.ones(1), "noise": np.ones(1)}],
                hypotheses={
                    "the design is square and invertible, so the printed sum exists": lambda design, **_: (
                        design.shape == (np.linalg.matrix_rank(design),) * 2
                    )
                },
            ),
            "It is |M̂w*|² + 2εᵀD(DᵀD)⁺w* + εᵀ(DDᵀ)⁺ε, for any design.",
            sides=partial(_interpolant, printed=False),
            sample=_design,
            hypotheses={},
            draws=2000,
            tolerance=1e-7,
        ),
        bound(
            "lemma-2",
            "The squared gradients sum to at most 2/step times the fall in the loss.",
            sides=of(_lemma_2),
            sample=_noisy,
        ),
        any_step(
            "lemma-2-without-noise",
            "Without noise, a run from w* stays there.",
            sides=of(lambda p: (p.run(p.target), p.target)),
            relation="=",
        ),
        *erratum(
            bound(
                "lemma-3",
                "A run from w* ends within 4σ²κ²/n of it, in mean squared norm of Σ̂.",
                sides=of(partial(_lemma_3, power=2)),
                instances=[listed(np.eye(5), step=5, noise_var=1)],
            ),
            "It holds with 4σ²λ₁/(n·λ_min²), for step ≤ 1/λ₁.",
            sides=of(partial(_lemma_3, power=1)),
        ),
        any_step(
            "lemma-3-corrected-exact",
            "For any step it is exactly σ²·Σ(1 - (1 - step·λ)ᵀ)²/n.",
            sides=of(
                lambda p: (
                    p.noise_error(p.sample),
                    p.noise_var / p.n * np.sum(remaining(p.eigenvalues, p.step, p.steps)[1] ** 2),
                )
            ),
            sample=partial(random, longest=2.3),
            relation="=",
            tolerance=1e-7,
        ),
        bound(
            "lemma-3-in-prose",
            "The form 4σ²/(n·λ_min²), in the text of Section C, holds.",
            sides=of(partial(_lemma_3, power=0)),
        ),
        bound(
            "lemma-3-low-rank",
            "The printed form holds when the rank is at most 4κ².",
            sides=of(partial(_lemma_3, power=2)),
            hypotheses=ADMISSIBLE
            | {
                "rank ≤ 4κ²": of(
                    lambda p: len(p.eigenvalues) <= 4 * (p.eigenvalues[0] / p.eigenvalues[-1]) ** 2
                )
            },
        ),
        bound(
            "lemma-3-minimiser",
            "w* minimises the training loss, so no run from it lowers that.",
            sides=of(lambda p, noise: tuple(_losses(p, noise)[0])),
            instances=[listed([[1]], start=np.zeros(1), step=1, noise_var=1, noise=np.ones(1))],
            sample=None,
            expect="refuted",
            note=slip,
        ),
    ]
