"""Limits of random quantities, from simulations at several sizes extrapolated in 1/d."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtrit

from resolvent.numerics.executor import run_all, stream

Array = NDArray[np.float64]
Sampler = Callable[[int, np.random.Generator], ArrayLike]

# The chance that noise alone puts some component of a correct limit outside its margin.
FALSE_ALARM = 2e-5
ROUNDING = 1e-10
PIECES = 8


@dataclass(frozen=True)
class Limit:
    """The intercept at 1/d = 0 of each component of the samples."""

    value: NDArray[np.inexact]
    standard_error: Array
    # An allowance for the orders in 1/d that were not fitted.
    bias: Array
    # How far from `value` the true limit can lie, noise and bias together.
    margin: Array

    def admits(self, claimed: ArrayLike) -> NDArray[np.bool_]:
        return np.asarray(np.abs(np.asarray(claimed) - self.value) <= self.margin)


def draw(sample: Sampler, size: int, repeat: int, seed: int) -> NDArray[np.inexact]:
    """One sample, from a stream of its own: neither order nor the division of work can change it."""
    return np.atleast_1d(np.asarray(sample(size, stream(seed, size, repeat))) + 0.0)


def _share(sample: Sampler, spans: Mapping[int, range], seed: int) -> dict[int, list[NDArray[np.inexact]]]:
    with np.errstate(all="ignore"):
        return {size: [draw(sample, size, k, seed) for k in span] for size, span in spans.items()}


def draw_all(sample: Sampler, repeats: Mapping[int, int], seed: int) -> dict[int, NDArray[np.inexact]]:
    """`repeats[d]` samples at each size d, as rows. Each piece on the executor draws a part of every size."""
    spans = [
        {d: range(k * n // PIECES, (k + 1) * n // PIECES) for d, n in repeats.items()} for k in range(PIECES)
    ]
    found = run_all(_share, [{"sample": sample, "spans": own, "seed": seed} for own in spans])
    return {d: np.array([row for part in found for row in part[d]]) for d in repeats}


def simulate_limit(sample: Sampler, repeats: Mapping[int, int], seed: int) -> Limit:
    """Draw `repeats[d]` samples at each size d, and extrapolate."""
    return extrapolate(draw_all(sample, repeats, seed))


def extrapolate(draws: Mapping[int, NDArray[np.inexact]]) -> Limit:
    """Fit a + b/d + c/d² to the means of draws[d], whose rows are independent samples.

    The margin assumes that the means are close to normal: use dozens of repeats, or hundreds when the
    samples are skewed.
    """
    sizes = np.array(sorted(draws))
    counts = np.array([len(draws[d]) for d in sizes])
    if len(sizes) < 3 or counts.min() < 2:
        raise ValueError("extrapolation needs at least three sizes, and two repeats of each")
    means = np.array([draws[d].mean(axis=0) for d in sizes])
    variances = np.array([draws[d].var(axis=0, ddof=1) / len(draws[d]) for d in sizes])

    weights = _intercept_weights(sizes, counts, degree=2)
    value = weights @ means
    shares = weights[:, None] ** 2 * variances
    variance = shares.sum(axis=0)
    # Welch-Satterthwaite, since the variances are estimates too.
    fractions = np.divide(shares, variance, out=np.ones_like(shares), where=variance > 0)
    freedom = 1 / (fractions**2 / (counts[:, None] - 1)).sum(axis=0)
    # A complex error's modulus has lighter tails than a real error of the same variance.
    quantile = -stdtrit(freedom, FALSE_ALARM / (2 * value.size))
    # If each order in 1/d adds at most a third of the one before, the rest sum to half the last.
    bias = np.abs(value - _intercept_weights(sizes[1:], counts[1:], degree=1) @ means[1:]) / 2
    error = np.sqrt(variance)
    return Limit(value, error, bias, quantile * error + bias + ROUNDING * np.abs(means).max(axis=0))


def extrapolate_warily(draws: Mapping[int, NDArray[np.inexact]], has_vectors: bool = False) -> Limit:
    """`extrapolate` for samples of unknown kind, at three sizes that double.

    The tails may be too heavy for a mean, and the bias may hold log(d)/d or 1/√d. The margin is infinite
    for a component that is not yet settling at these sizes. With vectors the spread falls only like 1/√d.
    """
    sizes = sorted(draws)
    finite = np.all([np.isfinite(draws[d]).all(axis=0) for d in sizes], axis=0)
    rows = [np.where(finite, draws[d], 0) for d in sizes]
    clipped, spreads = zip(*map(_clipped, rows), strict=True)
    limit = extrapolate(dict(zip(sizes, clipped, strict=True)))
    means = np.array([sample.mean(axis=0) for sample in clipped])
    errors = np.array([sample.std(axis=0) / np.sqrt(len(sample)) for sample in clipped])
    floor = 1e-7 * np.abs(means).max(axis=0)

    # A regular trace is normal in the limit, with a spread that falls like 1/d.
    outliers = np.mean(np.concatenate([a != b for a, b in zip(rows, clipped, strict=True)]), axis=0)
    irregular = (outliers > 0.01) | (spreads[2] > (0.7 if has_vectors else 0.4) * spreads[0])
    # The bias of a regular form in vectors goes with the square of its spread.
    share = spreads[2] / (spreads[2] + np.abs(means[2]) + 1e-300)
    spread = np.where(has_vectors & ~irregular, share, 1) * spreads[2]
    # A term in log(d)/d leaves four times the usual allowance, and one in 1/√d all that was extrapolated.
    slow = spreads[2] / 2 + 1.5 * np.abs(limit.value - means[2])
    bias = 5 * limit.bias + spread / 4 + np.where(irregular, slow, 0) + floor

    first, second = np.abs(np.diff(means, axis=0))
    drifts = second > 0.85 * first + 4 * errors.sum(axis=0) + floor
    unsettled = ~finite | drifts | (spreads[2] > 0.8 * spreads[0] + floor)
    margin = np.where(unsettled, np.inf, limit.margin - limit.bias + bias)
    return Limit(limit.value, limit.standard_error, bias, margin)


def _clipped(rows: NDArray[np.inexact]) -> tuple[NDArray[np.inexact], Array]:
    """The rows with outliers pulled in to five normal deviations, and the range of the middle 80%."""
    if np.iscomplexobj(rows):
        (real, across), (imaginary, up) = _clipped(rows.real), _clipped(rows.imag)
        return real + 1j * imaginary, np.hypot(across, up)
    low, high = np.quantile(rows, [0.1, 0.9], axis=0)
    spread = high - low
    return np.clip(rows, low - 1.5 * spread, high + 1.5 * spread), spread


def _intercept_weights(sizes: NDArray[np.int_], counts: NDArray[np.int_], degree: int) -> Array:
    # A normalised trace fluctuates like 1/d. Weights fixed in advance keep the intercept unbiased.
    precision = sizes * np.sqrt(counts)
    design = np.vander(sizes[0] / sizes, degree + 1, increasing=True)
    return np.asarray(np.linalg.pinv(design * precision[:, None])[0] * precision)


BATCHES = 64
# The draws that must share the variance of a sample for its mean to be taken as normal.
EFFECTIVE_DRAWS = 300


def jackknife_means(sample: NDArray[np.inexact]) -> NDArray[np.inexact] | None:
    """The mean, then the mean without each batch in turn. None if the variance cannot be estimated."""
    squares = np.abs(sample - sample.mean()) ** 2
    if not 1e-20 * abs(sample.mean()) ** 2 < squares.mean() < np.inf:
        return None
    if ((squares / squares.sum()) ** 2).sum() * EFFECTIVE_DRAWS > 1:
        return None
    means = sample.reshape(BATCHES, -1).mean(axis=1)
    return np.append(means.mean(), (means.sum() - means) / (BATCHES - 1))


def jackknife_error(estimates: NDArray[np.inexact]) -> float:
    """The standard error of a smooth function of means, from its values at `jackknife_means`."""
    return float(np.sqrt((BATCHES - 1) * np.var(estimates[1:])))


def standard_errors_allowed(comparisons: int) -> float:
    return float(-stdtrit(BATCHES - 1, FALSE_ALARM / (2 * comparisons)))
