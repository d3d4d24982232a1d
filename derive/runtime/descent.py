"""The physical branch of a block equation.

Each diagonal block of the triangular form of L is doubled into a self-adjoint pencil, and followed from large
epsilon to 0 with Im G > 0, which has one solution. Im G ends as O(epsilon) if the inverse is bounded, as a
constant if 0 is inside the spectrum, and diverges if there is no inverse.
"""

from contextlib import suppress

import numpy as np

from resolvent.derive.runtime.arrays import Value
from resolvent.derive.runtime.blocks import _INACCURATE, _NO_CONVERGENCE, _NO_LIMIT
from resolvent.derive.runtime.paths import _Path
from resolvent.derive.runtime.pencils import _doubled, _Dyson, _magnitudes, _modulus, _Pencil, _State

_MOST_DOUBLED_UNKNOWNS = 600


class _NoValueError(ArithmeticError):
    """The pencil has no value at this point. The argument is the point's status."""


def _is_physical(g: Value, blocks: list[int]) -> bool:
    g = g[np.ix_(blocks, blocks)]
    imaginary = (g - g.conj().T) / 2j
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


def _stable_root(plain: _Dyson, doubled: Value, steps: int, lean: int = 0) -> Value | None:
    """The doubled G at epsilon = 0, if Newton's method on L finds the physical root from near `doubled`.

    Close to a real spectrum the root has an imaginary part, which `lean` takes from Im G with either sign.
    """
    offset = len(doubled) // 2
    heights = _modulus(doubled.diagonal())
    start = doubled[offset:, :offset] + np.diag(1j * lean * np.sqrt(heights[:offset] * heights[offset:]))
    with suppress(np.linalg.LinAlgError):
        state = plain.root(start[plain.read], 0, plain.bits - 8, steps)
        if _is_stable(plain, state):
            return np.block([[0 * state.g, state.g.conj().T], [state.g, 0 * state.g]])
    return None


def _physical_root(dyson: _Dyson, guess: Value, epsilon: float) -> Value | None:
    """The doubled G at this epsilon, if a few Newton steps from the guess find one with Im G > 0."""
    # Inside the spectrum, only terms of the size of epsilon fix the gauge.
    bits = min(dyson.bits - 6, 20 - np.log2(min(1, epsilon)))
    with suppress(np.linalg.LinAlgError):
        g = dyson.root(guess[dyson.read], -1j * epsilon, bits, 8).g
        return g if _is_physical(g, list(dyson.sizes)) else None
    return None


def _descend(pencil: _Pencil) -> tuple[bool, _Dyson, Value]:
    """Whether the inverse of a balanced pencil is bounded; its doubled equation; and the last G."""
    plain = _Dyson(pencil)
    dyson = _Dyson(_doubled(pencil, plain.count))
    if len(dyson.read[0]) > _MOST_DOUBLED_UNKNOWNS:
        raise _NoValueError(_NO_CONVERGENCE)
    blocks, bits, table = list(dyson.sizes), dyson.bits, _magnitudes(pencil)
    sizes = [float(_modulus(size)) for size in dyson.sizes.values()]
    constants = np.concatenate([c.ravel() for space in pencil.spaces for _, _, c in space.atoms])
    constants = _modulus([constants, constants.imag])
    # Features of the spectrum can be as fine as the smallest coefficient.
    finest = min(table[table > 0].min(initial=1), constants[constants > 0].min(initial=1))
    epsilon = 8 * (max(sizes) / min(sizes)) ** 0.25 * max(1, table.sum(axis=1).max())
    if (g := _physical_root(dyson, np.eye(dyson.count) * 1j / epsilon, epsilon)) is None:
        raise _NoValueError(_INACCURATE)
    # Epsilon falls by a factor 2 at first, and by 100 at most.
    pace: Value = {"first": np.log(2), "shortest": 0.012, "longest": np.log(100), "retreat": 0.4}
    path = _Path(g.reshape(-1, 1), np.log(epsilon), -np.inf, most_steps=600, **pace)
    # The powers of epsilon that the diagonal of G follows; and those, with G, before rounding blurs them.
    trend, clear = np.full(len(blocks), np.nan), None
    for _, [level], guess in path:
        if (found := _physical_root(dyson, guess.reshape(g.shape), np.exp(level))) is None:
            continue
        path.accept(found, 1.5)
        path.slope[:] = path.slope.real.clip(-1, 1)  # no entry of G changes faster than epsilon
        g, epsilon, trend = found, np.exp(level), path.slope.real.reshape(g.shape)[blocks, blocks]
        if trend.max() > 0.5 and (root := _stable_root(plain, g, 6 + bits.bit_length())) is not None:
            return True, dyson, root
        if clear is None and epsilon < 2 ** (-0.55 * bits):
            clear = g, trend, epsilon
        if epsilon < 2 ** (-0.7 * bits) * (min(1, finest) if trend.min() < -0.05 else 1):
            break
    for lean in (0, 1, -1):
        if (root := _stable_root(plain, g, 40, lean)) is not None:
            return True, dyson, root
    g, trend, last = clear or (g, trend, epsilon)
    if last > 2 ** (-0.4 * bits) or finest < 100 * epsilon or trend.min() > 0.05:
        raise _NoValueError(_INACCURATE)  # too close to singular to be resolved
    if trend.min() < -0.05:
        raise _NoValueError(_NO_LIMIT)  # the inverse diverges
    return False, dyson, g
