"""ReLU networks on images, trained by full-batch gradient descent, and the spectrum of their last features.

Weights start normal, cut at two deviations, with variance 1/fan-in. Biases start at 0. The loss is the
softmax cross-entropy. Training is in float32; features and their SVD are in float64.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri, softmax

from resolvent.numerics.gradient_descent import remaining

Array = NDArray[Any]
Layer = tuple[Array, Array]
# The deviation of a standard normal that is cut at ±2.
_CUT_DEVIATION = 0.87962566103423978
READOUT_STEPS = {"gd_1e4": 1e4, "gd_1e6": 1e6, "least_squares": np.inf}


@dataclass(frozen=True)
class Images:
    """Rows of bytes with labels from 0. It prints as its digest."""

    digest: str
    train: Array = field(repr=False)
    train_labels: Array = field(repr=False)
    test: Array = field(repr=False)
    test_labels: Array = field(repr=False)


def initial(widths: Sequence[int], rng: np.random.Generator) -> list[Layer]:
    def weights(rows: int, columns: int) -> Array:
        cut = ndtri(rng.uniform(ndtr(-2), ndtr(2), (rows, columns)))
        return np.asarray(cut / (_CUT_DEVIATION * np.sqrt(rows)), np.float32)

    return [(weights(a, b), np.zeros(b, np.float32)) for a, b in pairwise(widths)]


def forward(layers: Sequence[Layer], x: Array, skips: bool) -> tuple[list[Array], list[Array]]:
    """The input of each layer, and where each hidden unit is active. Skips join hidden layers only."""
    inputs, active = [x], []
    for k, (w, b) in enumerate(layers[:-1]):
        q = inputs[-1] @ w + b
        active.append(q > 0)
        inputs.append(np.maximum(q, 0) + inputs[-1] if skips and k else np.maximum(q, 0))
    return inputs, active


def descend(layers: Sequence[Layer], x: Array, targets: Array, step: float, skips: bool) -> None:
    """One step, in place."""
    inputs, active = forward(layers, x, skips)
    pull = (softmax(inputs[-1] @ layers[-1][0] + layers[-1][1], axis=1) - targets) * (step / len(x))
    through: Any = 0
    for k in reversed(range(len(layers))):
        w, b = layers[k]
        if k:
            through = pull @ w.T + (through if skips else 0)
        w -= inputs[k].T @ pull
        b -= pull.sum(axis=0)
        if k:
            pull = through * active[k - 1]


def measured(layers: Sequence[Layer], images: Images, skips: bool, classes: int) -> dict[str, float]:
    train, test = (forward(layers, x / 255, skips)[0][-1] for x in (images.train, images.test))

    def error(scores: Array) -> float:
        return float(np.mean(scores.argmax(axis=1) != images.test_labels))

    if not (np.isfinite(train).all() and train.any()):
        raise FloatingPointError
    left, singular, right = np.linalg.svd(train, full_matrices=False)
    rank = int(np.sum(singular > max(train.shape) * np.finfo(float).eps * singular[0]))
    eigenvalues = singular[:rank] ** 2 / len(train)
    found = {
        "rank": rank,
        "lambda_min": eigenvalues[-1],
        "lambda_max": eigenvalues[0],
        "condition": eigenvalues[0] / eigenvalues[-1],
        "network": error(test @ layers[-1][0] + layers[-1][1]),
    }
    fitted = left[:, :rank].T @ np.eye(classes)[images.train_labels] / singular[:rank, None]
    for name, steps in READOUT_STEPS.items():
        learned = remaining(eigenvalues, 1 / eigenvalues[0], steps)[1]
        found[name] = error(test @ (right[:rank].T @ (learned[:, None] * fitted)))
    return found


def trajectory(
    images: Images,
    hidden: Sequence[int],
    skips: bool,
    step: float,
    stops: Sequence[int],
    rng: np.random.Generator,
) -> list[dict[str, float]]:
    """What is measured after each of these rising numbers of steps."""
    classes = int(max(images.train_labels.max(), images.test_labels.max())) + 1
    layers = initial((images.train.shape[1], *hidden, classes), rng)
    x = (images.train / 255).astype(np.float32)
    targets = np.eye(classes, dtype=np.float32)[images.train_labels]
    found = []
    for done, stop in pairwise((0, *stops)):
        with np.errstate(all="ignore"):
            for _ in range(stop - done):
                descend(layers, x, targets, step, skips)
            found.append(measured(layers, images, skips, classes))
    return found
