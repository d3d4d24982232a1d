"""The finite matrices behind the two-layer bounds, with the activation itself and no Gaussian equivalent.

Equation numbers are those of Seroussi and Zeitouni. There are d inputs, N = beta1·d hidden units and
M = d/gamma0 samples.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import ndtr

from resolvent.numerics.networks import Array
from resolvent.numerics.van_trees import last_hidden_layer

Activation = Callable[[Array], Array]


def _widths(d: int, beta1: float, gamma0: float) -> tuple[int, int]:
    """N and M. Rounding them would add a bias that is not smooth in 1/d, so they must be whole."""
    exact = np.array([beta1 * d, d / gamma0])
    if not np.allclose(exact, exact.round(), rtol=1e-12, atol=0):
        raise ValueError(f"beta1·d and d/gamma0 must be integers, but at d={d} they are {exact}")
    return round(exact[0]), round(exact[1])


@dataclass(frozen=True)
class Network:
    activation: Activation
    beta1: float
    gamma0: float
    noise_var: float
    alpha: float
    alpha2: float
    sigma_x: float

    @cached_property
    def _slopes(self) -> tuple[Array, Array, Array]:
        """A table of |x|/(sigma_x √d), and of (E σ')² and Var σ' over the first layer at such an input."""
        radii = np.linspace(0, 3, 601)[1:]
        z = np.linspace(-9, 9, 3601)
        masses = np.diff(ndtr(z))
        q = np.outer(radii * self.sigma_x / np.sqrt(self.alpha), z)
        slopes = np.diff(self.activation(q)) / np.diff(q)
        mean = slopes @ masses
        return radii, mean**2, (slopes - mean[:, None]) ** 2 @ masses

    def first_bound(self, d: int, rng: np.random.Generator) -> float:
        """(16), exact given the inputs and the second layer.

        The second layer is drawn on the sphere of its mean square. That leaves the limit alone, and
        removes a noise of order d^(-1/2) that would hide everything else.
        """
        hidden, samples = _widths(d, self.beta1, self.gamma0)
        inputs = rng.standard_normal((d, samples)) / np.sqrt(d)
        w = rng.standard_normal(hidden)
        w *= np.sqrt(hidden / self.alpha2) / np.linalg.norm(w)
        radii, mean_square, variance = self._slopes
        lengths = np.linalg.norm(inputs, axis=0)
        squares, spreads = (np.interp(lengths, radii, f) for f in (mean_square, variance))
        ridge = self.noise_var * self.alpha
        trace = d * last_hidden_layer(self.sigma_x * inputs.T, np.eye(d), w, squares, spreads, ridge)
        # Q of (17) is kappa·(w wᵀ/N ⊗ 1), and kappa a mean over the chi law of the test input's length.
        chi = np.exp((d - 1) * np.log(radii) - d * (radii**2 - 1) / 2)
        kappa = self.sigma_x**2 * np.average(mean_square * radii**2, weights=chi)
        return float(self.noise_var * kappa * trace / d)

    def second_bound(self, d: int, rng: np.random.Generator) -> float:
        """(40), with the uncentred Σ estimated without bias from 2d fresh inputs."""
        hidden, samples = _widths(d, self.beta1, self.gamma0)
        weights = rng.standard_normal((hidden, d)) / np.sqrt(self.alpha)
        inputs = self.sigma_x * rng.standard_normal((d, samples + 2 * d))
        train, test = np.hsplit(self.activation(weights @ inputs / np.sqrt(d)), [samples])
        fisher = train @ train.T / d + hidden * self.noise_var * self.alpha2 / d * np.eye(hidden)
        whitened = solve_triangular(np.linalg.cholesky(fisher), test, lower=True, check_finite=False)
        return float(self.noise_var / d * np.sum(whitened**2) / test.shape[1])

    def unlearned_mean(self, sizes: Iterable[int]) -> float:
        """The part of (40) that a polynomial in 1/d through these sizes fails to extrapolate away.

        The activation's mean μ adds about μ²/(alpha2·(1 + M·μ²/D)), where D is at most the variance of a
        label times alpha2. For a small μ that is far from its series in 1/d, and leaves one such factor
        for each size.
        """
        z = np.linspace(-9, 9, 3601)
        values, density = self.activation(self.sigma_x / np.sqrt(self.alpha) * z), np.exp(-(z**2) / 2)
        mean = np.average(values, weights=density)
        spread = self.noise_var * self.alpha2 + np.average((values - mean) ** 2, weights=density)
        return float(mean**2 / self.alpha2 / np.prod([1 + d / self.gamma0 * mean**2 / spread for d in sizes]))


def odd_activation(xi: float, nu: float) -> Activation:
    """a·x + b·sin(kx) with the moments xi and nu at unit variance.

    Being odd, it gives the features no outlying singular value, whose log d/d would spoil a fit in 1/d.
    """
    k = 1.5
    # E z sin(kz), and the variance of sin(kz) that remains without its linear part.
    linear = k * np.exp(-(k**2) / 2)
    b = np.sqrt(nu / (-np.expm1(-2 * k**2) / 2 - linear**2))
    return lambda x: (np.sqrt(xi) - b * linear) * x + b * np.sin(k * x)


def log_determinant(
    d: int,
    rng: np.random.Generator,
    *,
    t: complex,
    s1: float,
    s2: float,
    xi: float,
    nu: float,
    beta1: float,
    gamma0: float,
) -> dict[str, complex]:
    """G_d, its derivatives in s and the block traces of (A - t)⁻¹, under the names of their limits.

    A = [[s1 + s2·Q, F], [Fᵀ, 0]], with Q = W Wᵀ/d and F = σ(W X/√d)/√d.
    """
    hidden, samples = _widths(d, beta1, gamma0)
    weights = rng.standard_normal((hidden, d)) / np.sqrt(d)
    features = odd_activation(xi, nu)(weights @ rng.standard_normal((d, samples))) / np.sqrt(d)
    corner = s1 * np.eye(hidden) + s2 * weights @ weights.T
    spectrum, basis = np.linalg.eigh(np.block([[corner, features], [features.T, np.zeros((samples,) * 2)]]))

    def trace(projection: Array) -> complex:
        return complex(np.sum(np.sum(projection**2, axis=0) / (spectrum - t)) / d)

    m1 = trace(basis[:hidden])
    return {
        "g": complex(np.sum(np.log(spectrum - t)) / d),
        "m1": m1,
        "m2": trace(basis[hidden:]),
        "dg_ds1": m1,
        "dg_ds2": trace(weights.T @ basis[:hidden]),
    }
