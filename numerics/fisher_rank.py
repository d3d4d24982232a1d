"""The rank of a network's Fisher matrix, which sets the bound on unbiased estimators (Theorem 3.8)."""

from typing import NamedTuple

import numpy as np

from resolvent.numerics.networks import Architecture

CUT = 1e-12


class Rank(NamedTuple):
    rank: int
    # The singular values on either side of the cut, over the largest. Rounding stands in for a missing one.
    kept: float
    dropped: float


def fisher_rank(
    net: Architecture, rng: np.random.Generator, input_rank: int | None = None, excess: int = 4
) -> Rank:
    """The rank at weights from the prior, from gradients at `excess` times as many inputs as weights.

    The gradients are decomposed as they stand, since their Gram matrix would square the gap.
    """
    weights, x = net.weights(rng), net.inputs(rng, excess * net.size + 200)
    if input_rank is not None:
        basis = np.linalg.qr(rng.standard_normal((net.widths[0], input_rank)))[0]
        x = x @ basis @ basis.T
    gradients = net.gradients(weights, x)
    norms = np.linalg.norm(gradients, axis=0)
    if not np.isfinite(norms).all():
        raise FloatingPointError("the gradients overflow")
    if not norms.any():
        return Rank(0, 1.0, float(np.finfo(float).eps))
    singular = np.linalg.svd(gradients[:, norms > 0] / norms[norms > 0], compute_uv=False)
    singular = np.append(singular / singular[0], 0)
    rank = int(np.sum(singular > CUT))
    return Rank(rank, float(singular[rank - 1]), float(max(singular[rank], np.finfo(float).eps)))
