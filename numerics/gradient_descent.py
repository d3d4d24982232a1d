"""Gradient descent on least squares for a given design: really run, and in closed form from its spectrum."""

from dataclasses import dataclass
from fractions import Fraction
from math import comb

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


def descend(design: Array, labels: Array, start: Array, step: float, steps: int) -> Array:
    """w_T. Labels and start may have a column for each of several runs."""
    for _ in range(steps):
        start = start - step * design.T @ (design @ start - labels) / len(design)
    return start


def remaining(eigenvalues: Array, step: float, steps: float) -> tuple[Array, Array]:
    """The share (1 - step·λ)^T of each mode's error that is left, and 1 minus that, without cancellation."""
    x = step * eigenvalues
    if steps == np.inf:
        return np.zeros_like(x), np.ones_like(x)
    exponent, is_small = steps * np.log1p(-np.minimum(x, 0.5)), x < 0.5
    left = np.where(is_small, np.exp(exponent), (1 - np.maximum(x, 0.5)) ** float(steps))
    return left, np.where(is_small, -np.expm1(exponent), 1 - left)


@dataclass(frozen=True)
class Modes:
    """A problem in the eigenvectors u of DᵀD/n whose eigenvalues are positive."""

    samples: int
    eigenvalues: Array
    # uᵀ Σ u, for the test covariance Σ.
    weights: Array
    # The mean error is rest + Σ left·(column of `errors`), in coordinates where Σ is the identity. If the
    # columns and the rest are orthogonal, `errors` and `rest` hold only their lengths.
    errors: Array
    rest: Array

    def risk(self, step: float, steps: float, noise_var: float) -> tuple[float, float]:
        """The bias and the variance of the expected excess risk."""
        left, learned = remaining(self.eigenvalues, step, steps)
        mean = (
            self.errors @ left + self.rest
            if self.errors.ndim == 2
            else np.append(self.errors * left, self.rest)
        )
        variance = noise_var / self.samples * np.sum(learned**2 / self.eigenvalues * self.weights)
        return float(mean @ mean / 2), float(variance / 2)


def limit_by_moments(gamma: Fraction, step: Fraction, steps: int) -> tuple[Fraction, Fraction]:
    """E P² and gamma·E (1 - P)²/s for P = (1 - step·s)^T, exactly, from the Narayana moments of s."""

    def moment(k: int) -> Fraction:
        return sum(
            (Fraction(comb(k, j) * comb(k - 1, j), j + 1) * gamma**j for j in range(k)), Fraction(not k)
        )

    moments = [moment(k) for k in range(2 * steps + 1)]
    bias = sum((comb(2 * steps, k) * (-step) ** k * m for k, m in enumerate(moments)), Fraction())
    orders = range(2, 2 * steps + 1)
    terms = ((comb(2 * steps, k) - 2 * comb(steps, k)) * (-step) ** k * moments[k - 1] for k in orders)
    return bias, gamma * sum(terms, Fraction())


def simulated_risk(d: int, rng: np.random.Generator, gamma: float, step: float, steps: int) -> list[float]:
    """The same two quantities from runs on a Gaussian design: without noise, and from the optimum."""
    design, runs = rng.standard_normal((round(d / gamma), d)), 16
    start = rng.standard_normal((d, runs))
    noise = rng.standard_normal((len(design), runs))
    quiet = descend(design, 0 * noise, start / np.linalg.norm(start, axis=0), step, steps)
    noisy = descend(design, noise, 0 * start, step, steps)
    return [float(np.sum(w**2) / runs) for w in (quiet, noisy)]
