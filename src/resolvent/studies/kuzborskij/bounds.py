"""Theorem 2 and Lemma 1, as printed and as repaired."""

import math
from dataclasses import dataclass

import numpy as np

from resolvent.numerics.gradient_descent import Array, remaining

FACTOR = 2**3.5
C = FACTOR * math.sqrt(math.log(9))


def radius(samples: int, x: float) -> float:
    """|Σ - Σ̂| is below this with probability 1 - exp(-x), for inputs in the unit ball.

    Its mean is at most 1/√n, through the Frobenius norm, and one input moves it by at most 1/n (McDiarmid).
    """
    return (1 + math.sqrt(x / 2)) / math.sqrt(samples)


@dataclass(frozen=True)
class Situation:
    """What the bounds depend on. The eigenvalues are the positive ones of Σ̂, in falling order."""

    samples: int
    dimension: int
    eigenvalues: Array
    step: float
    noise_var: float
    # |w0|², |w*|² and |w0 - w*|².
    start2: float
    target2: float
    distance2: float
    x: float

    @property
    def is_admissible(self) -> bool:
        return bool(self.step * self.eigenvalues[0] <= 1 + 1e-12)

    def _contraction(self, steps: float) -> float:
        return float(remaining(self.eigenvalues[-1:], self.step, steps)[0][0] ** 2 * self.distance2)

    def printed(self, steps: float, power: int = 2, noise_scale: float = 1) -> float:
        top, least = self.eigenvalues[[0, -1]]
        spread = 12 * (math.sqrt(math.log(self.dimension)) + math.sqrt(self.x)) / math.sqrt(self.samples)
        norms = self.start2 + 2 * self.target2 + noise_scale * self.noise_var * np.sum(1 / self.eigenvalues)
        noise = 4 * self.noise_var / self.samples * (top / least) ** 2
        return float(top**power * self._contraction(steps) + noise + spread * norms)

    def repaired(self, steps: float) -> float:
        """The bound with the largest eigenvalue in place of its square."""
        return self.printed(steps, power=1)

    def sharp(self, steps: float, error: float | None = None) -> float:
        """The exact risk with Σ ≤ Σ̂ + error·I put in. The error is `radius` unless it is known."""
        error = radius(self.samples, self.x) if error is None else error
        learned = remaining(self.eigenvalues, self.step, steps)[1] ** 2
        noise = self.noise_var / self.samples * np.sum(learned * (1 + error / self.eigenvalues))
        return float(self.eigenvalues[0] * self._contraction(steps) + noise + error * self.distance2) / 2


def lemma_1(n: int, d: int, x: float, k2: float, factor: float = FACTOR) -> float:
    """The lower bound on the ratio of the least positive eigenvalues of Σ̂ and Σ. It prints a factor of 1."""
    if n >= d:
        return max(0, 1 - k2 * (C * math.sqrt(d / n) + factor * math.sqrt(x / n))) ** 2
    return max(0, math.sqrt(d / n) - k2 * (C + 6 * factor * math.sqrt(x / n))) ** 2


def is_vacuous(n: int, d: int, x: float) -> bool:
    """Whether the repaired lemma gives 0 with probability 1 - exp(-x), even for the least K², 1/2."""
    return lemma_1(n, d, x + math.log(2), 0.5) == 0
