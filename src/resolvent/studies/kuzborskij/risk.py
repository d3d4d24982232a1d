"""Theorem 2 and the steps of its proof: Section C."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from resolvent.claims.python import PythonClaim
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


def _contraction(p: Instance, power: float | None) -> tuple[float, float]:
    """The two sides with w* for u0, squared. Without a power of λ₁, the constant is the best one."""
    values = p.eigenvalues
    best = np.max(values * (1 - p.step * values) ** (2 * p.steps))
    constant = (
        best if power is None else values[0] ** (2 * power) * (1 - p.step * values[-1]) ** (2 * p.steps)
    )
    return square(p.run(p.start) - p.run(p.target), p.sample), constant * p.situation.distance2


def _lemma_3(p: Instance, power: int) -> tuple[float, float]:
    return p.noise_error(p.sample), 4 * p.noise_var / p.n * p.eigenvalues[0] ** power / p.eigenvalues[-1] ** 2


def claims() -> list[PythonClaim | str]:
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
    return [
        "exact-risk",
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
        "noise-term",
        "noise-term-corrected",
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
        "proposition-1",
        "proposition-1-proof",
        "proposition-1-proof-corrected",
        "proposition-2",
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
        "proposition-3",
        "proposition-3-corrected",
        "lemma-2",
        "lemma-2-without-noise",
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
        "lemma-3-corrected-exact",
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
        "lemma-3-minimiser",
    ]
