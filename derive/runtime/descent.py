"""The physical branch of a block equation.

Each diagonal block of the triangular form of L is doubled into a self-adjoint pencil, and followed from large
epsilon to 0 with Im G > 0, which has one solution. Im G ends as O(epsilon) if the inverse is bounded, as a
constant if 0 is inside the spectrum, and diverges if there is no inverse.
"""

import numpy as np

from resolvent.derive.runtime.arrays import Array
from resolvent.derive.runtime.blocks import _INACCURATE, _NO_CONVERGENCE, _NO_LIMIT
from resolvent.derive.runtime.pencils import _doubled, _Dyson, _magnitudes, _modulus, _Pencil, _State

_MOST_DOUBLED_UNKNOWNS = 600


class _NoValueError(ArithmeticError):
    """`inversion` is the index of the one at fault, if that is known."""

    def __init__(self, status: int, reason: str, inversion: int | None = None) -> None:
        super().__init__(reason)
        self.status, self.reason, self.inversion = status, reason, inversion


def _is_physical(g: Array, blocks: list[int]) -> bool:
    g = g[np.ix_(blocks, blocks)]
    imaginary = (g - g.conj().T).astype(complex) / 2j
    # In the doubled pencil the exact Im G has no part between the two copies.
    half = np.array(blocks) > np.median(blocks)
    imaginary *= half == half[:, None]
    root = np.sqrt(imaginary.diagonal().real)
    return bool((root > 0).all() and np.linalg.eigvalsh(imaginary / np.outer(root, root))[0] > -1e-4)


def _is_stable(dyson: _Dyson, state: _State) -> bool:
    """Whether a solution at epsilon = 0 is physical: the doubled equation must contract small Im G."""
    n = dyson.count
    doubled = _Dyson(_doubled(dyson.pencil, n))
    inverses = [np.block([[0 * r, r.conj().T], [r, 0 * r]]) for r in state.inverses]
    rows, columns = doubled.read
    slopes = doubled.slopes(state._replace(inverses=inverses), rows, columns)
    own = np.flatnonzero((rows < n) == (columns < n))
    return bool(np.abs(np.linalg.eigvals(slopes[np.ix_(own, own)])).max(initial=0) < 1 - 1e-11)


def _stable_root(plain: _Dyson, doubled: Array, steps: int, lean: int = 0) -> Array | None:
    """The doubled G at epsilon = 0, if Newton's method on L finds the physical root from near `doubled`.

    Close to a real spectrum the root has an imaginary part, which `lean` takes from Im G with either sign.
    """
    offset, numbers = len(doubled) // 2, plain.numbers
    heights = _modulus(doubled.diagonal())
    start = doubled[offset:, :offset] + np.diag(1j * lean * np.sqrt(heights[:offset] * heights[offset:]))
    try:
        _, state = plain.newton(
            start[plain.read], numbers.array(np.zeros(plain.count)), numbers.bits - 8, steps
        )
        if not _is_stable(plain, state):
            return None
    except np.linalg.LinAlgError:
        return None
    return np.block([[0 * state.g, state.g.conj().T], [state.g, 0 * state.g]])


def _descend(pencil: _Pencil) -> tuple[bool, _Dyson, Array]:
    """Whether the inverse of a balanced pencil is bounded; its doubled equation; and the last G."""
    plain, numbers = _Dyson(pencil), pencil.numbers
    dyson = _Dyson(_doubled(pencil, plain.count))
    if len(dyson.read[0]) > _MOST_DOUBLED_UNKNOWNS:
        raise _NoValueError(_NO_CONVERGENCE, "needs a block equation that is too large to follow")
    blocks, bits = list(dyson.sizes), min(numbers.bits, 256)
    table = _magnitudes(pencil)
    sizes = [float(_modulus(size)) for size in dyson.sizes.values()]
    constants = np.concatenate([c.ravel() for space in pencil.spaces for _, _, c in space.atoms]).astype(
        complex
    )
    constants = np.abs([constants, constants.imag])
    # Features of the spectrum can be as fine as the smallest coefficient.
    finest = min(table[table > 0].min(initial=1), constants[constants > 0].min(initial=1))
    epsilon, ratio = 8 * (max(sizes) / min(sizes)) ** 0.25 * max(1, table.sum(axis=1).max()), 1.0
    g, powers = numbers.array(np.eye(dyson.count) * 1j / epsilon), np.zeros((dyson.count,) * 2)
    level, trend = None, np.full(len(blocks), np.nan)
    for _ in range(600):
        shift = numbers.array(np.full(dyson.count, -1j * epsilon * ratio))
        try:
            # Inside the spectrum, only terms of the size of epsilon fix the gauge.
            wanted = min(bits - 6, 20 - np.log2(min(1, epsilon * ratio)))
            found = dyson.newton((g * ratio**powers)[dyson.read], shift, wanted, 8)[1].g
            accepted = _is_physical(found, blocks)
        except np.linalg.LinAlgError:
            accepted = False
        if not accepted:
            if ratio > 0.97:
                break
            ratio **= 0.4
            continue
        if ratio < 1:
            powers = np.nan_to_num(np.log(_modulus(found) / _modulus(g)) / np.log(ratio)).clip(-1, 1)
            trend = powers.diagonal()[blocks]
        g, epsilon, ratio = found, epsilon * ratio, max(min(ratio**1.5, 0.5 if ratio == 1 else 1), 1e-2)
        if trend.max() > 0.5 and (root := _stable_root(plain, g, 6 + numbers.bits.bit_length())) is not None:
            return True, dyson, root
        if level is None and epsilon < 2 ** (-0.55 * bits):
            level = g, trend, epsilon
        if epsilon < 2 ** (-0.7 * bits) * (min(1, finest) if trend.min() < -0.05 else 1):
            break
    for lean in (0, 1, -1):
        if (root := _stable_root(plain, g, 40, lean)) is not None:
            return True, dyson, root
    g, trend, last = level or (g, trend, epsilon)
    if last > 2 ** (-0.4 * bits) or finest < 100 * epsilon or trend.min() > 0.05:
        raise _NoValueError(_INACCURATE, "is too close to singular to be resolved")
    if trend.min() < -0.05:
        reason = "is singular" if trend.min() < -0.9 else "has an inverse that diverges"
        raise _NoValueError(_NO_LIMIT, reason)
    return False, dyson, g
