"""Regression problems whose inputs take finitely many values, so that Σ is known and n can be huge.

Everything that is measured here comes from running gradient descent.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator

from resolvent.numerics.gradient_descent import Array, descend
from resolvent.studies.kuzborskij.bounds import Situation


@dataclass(frozen=True)
class Instance:
    # The inputs that can occur, as rows; their probabilities; and how often each occurs in the sample.
    atoms: Array
    chances: Array
    counts: Array
    start: Array
    target: Array
    step: float
    steps: int
    noise_var: float
    x: float

    @property
    def n(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def design(self) -> Array:
        """One row for each atom, scaled so that its sample covariance is that of the whole sample."""
        return np.asarray(self.atoms * np.sqrt(self.counts * len(self.atoms) / self.n)[:, None])

    @cached_property
    def sample(self) -> Array:
        return self.design.T @ self.design / len(self.atoms)

    @cached_property
    def population(self) -> Array:
        return (self.atoms.T * self.chances) @ self.atoms

    @cached_property
    def error(self) -> float:
        return float(np.linalg.norm(self.sample - self.population, 2))

    @cached_property
    def eigenvalues(self) -> Array:
        singular = np.linalg.svd(self.design, compute_uv=False)
        return np.asarray(singular[singular > 1e-10 * singular[0]] ** 2 / len(self.atoms))

    @cached_property
    def situation(self) -> Situation:
        start2, target2, distance2 = (
            float(v @ v) for v in (self.start, self.target, self.start - self.target)
        )
        shape = self.n, len(self.start), self.eigenvalues
        return Situation(*shape, self.step, self.noise_var, start2, target2, distance2, self.x)

    def run(self, start: Array) -> Array:
        return descend(self.design, self.design @ self.target, start, self.step, self.steps)

    def noise_error(self, norm: Array) -> float:
        """E|A(w*) - w*|² in that norm. The iterate is linear in the noise, so a run a row gives it."""
        rows = len(self.atoms)
        kicks = np.sqrt(self.noise_var * rows / self.n) * np.eye(rows)
        moved = descend(self.design, kicks, np.zeros((len(self.start), rows)), self.step, self.steps)
        return float(np.sum(moved * (norm @ moved)))

    @property
    def risk(self) -> float:
        return (
            square(self.run(self.start) - self.target, self.population) + self.noise_error(self.population)
        ) / 2


def square(v: Array, norm: Array) -> float:
    return float(v @ norm @ v)


def listed(atoms: Any, counts: Any = None, **values: Any) -> dict[str, Any]:
    """An instance with equally likely atoms, and plain defaults."""
    atoms = np.array(atoms, dtype=float)
    rows, d = atoms.shape
    found = {"atoms": atoms, "chances": np.full(rows, 1 / rows), "counts": np.array(counts or [1] * rows)}
    return found | {"start": np.eye(d)[0], "target": np.zeros(d), "steps": 1, "noise_var": 0, "x": 3} | values


def random(rng: Generator, longest: float = 1) -> dict[str, Any]:
    """A problem in the unit ball, often of low rank, with a step of up to `longest`/λ₁."""
    rows, d = rng.integers(1, 12), rng.integers(1, 9)
    atoms = rng.standard_normal((rows, d)) * rng.uniform(0.1, 1, d)
    atoms *= rng.choice([1, rng.uniform(0.05, 1)]) / np.linalg.norm(atoms, axis=1).max()
    chances = rng.dirichlet(np.full(rows, 3))
    n = 10 ** rng.integers(4, 10) if rng.random() < 0.5 else rng.integers(1, 41)
    found: dict[str, Any] = {"atoms": atoms, "chances": chances, "counts": rng.multinomial(n, chances)}
    found |= {name: rng.standard_normal(d) * rng.choice([0.01, 1, 10]) for name in ("start", "target")}
    found |= {"step": 0, "steps": int(rng.choice([1, 2, 5, 40])), "x": rng.uniform(0.01, 5)}
    found["noise_var"] = rng.choice([0, 0.01, 1, 100])
    return found | {
        "step": longest * rng.choice([1, rng.uniform(0.01, 1)]) / Instance(**found).eigenvalues[0]
    }


def of(function: Any) -> Any:
    """A function of an Instance, as one of the keywords that a claim's sampler draws."""
    return lambda **drawn: function(Instance(**drawn))


HYPOTHESES = {
    "the inputs lie in the unit ball": of(lambda p: np.linalg.norm(p.atoms, axis=1) <= 1 + 1e-15),
    "the step is positive": of(lambda p: p.step > 0),
}
SHORT_STEP = {"step ≤ 1/λ₁": of(lambda p: p.situation.is_admissible)}
