"""Roots in float64 at several values of the parameter, from which the branches are followed."""

from contextlib import nullcontext, suppress

import numpy as np

from resolvent.derive.language.errors import InputError
from resolvent.evaluation.branches.family import Family, solved
from resolvent.reading.axes import Array

# Without means, and with them.
SCANNED, STARTS, STEPS = (600, 48), (96, 16), (60, 25)


def _spread(low: float, high: float, share: Array, octaves: Array | float) -> Array:
    """Numbers between the ends, over this many octaves each way, that increase with a share from 0 to 1."""
    s = 2 * share - 1
    # The cube keeps most of them of order one.
    distance = 2.0 ** (3 * s + (octaves - 3) * s**3)
    if np.isfinite(low) and np.isfinite(high):
        return np.array((low + high * distance) / (1 + distance))
    if np.isfinite(low) or np.isfinite(high):
        return np.array(low + distance if np.isfinite(low) else high - 1 / distance)
    return np.array((distance - 1 / distance) / 2)


def _scanned(family: Family, values: Array) -> tuple[Array, Array]:
    """Starts for one unknown: where the residual changes sign or dips, and on the ends."""
    compiled = family.compiled
    low, high = compiled.low[0], compiled.high[0]
    grid = _spread(
        low, high, np.linspace(0, 1, SCANNED[compiled.is_costly]), 12 if compiled.is_costly else 40
    )
    x, p = np.meshgrid(grid, values)
    f = family.sample(x.reshape(-1, 1), p.ravel()).residuals.reshape(x.shape)
    row, cell = np.nonzero(f[:, 1:] * f[:, :-1] < 0)
    share = f[row, cell] / (f[row, cell] - f[row, cell + 1])
    size = np.pad(np.nan_to_num(np.abs(f), nan=np.inf), ((0, 0), (1, 1)), constant_values=np.inf)
    is_least = (size[:, 1:-1] < size[:, :-2]) & (size[:, 1:-1] <= size[:, 2:])
    is_least[row, cell] = is_least[row, cell + 1] = False
    special = [end for end in {low, high, np.clip(0, low, high)} if np.isfinite(end)]
    starts = [grid[cell] + share * np.diff(grid)[cell], x[is_least], np.repeat(special, len(values))]
    return np.concatenate(starts)[:, None], np.concatenate(
        [values[row], p[is_least], *[values] * len(special)]
    )


def _scattered(family: Family, values: Array) -> tuple[Array, Array]:
    """Starts for several unknowns. Some lie on ends or at 0, and some have been iterated."""
    compiled, rng = family.compiled, np.random.default_rng(0)
    p = np.repeat(values, STARTS[compiled.is_costly])
    octaves = rng.choice([3, 3, 6] if compiled.is_costly else [3, 3, 8, 24], len(p))
    x = np.zeros((len(p), len(compiled.low)))
    for i, (low, high) in enumerate(zip(compiled.low, compiled.high, strict=True)):
        special = rng.choice([end for end in (low, high, np.clip(0, low, high)) if np.isfinite(end)], len(p))
        x[:, i] = np.where(rng.random(len(p)) < 0.2, special, _spread(low, high, rng.random(len(p)), octaves))
    for _ in range(8 if compiled.subject.update is not None else 0):
        sample = family.sample(x[::2], p[::2])
        step = (sample.response @ solved(sample.slopes, sample.residuals[..., None]))[..., 0]
        x[::2] = np.clip(x[::2] - np.nan_to_num(step) / 2, compiled.low, compiled.high)
    return x, p


def _newton(family: Family, x: Array, p: Array, steps: int, tolerance: float) -> tuple[Array, Array]:
    """The distinct roots to which these starts lead."""
    low, high = family.compiled.low, family.compiled.high
    before, is_root, active = x.copy(), np.zeros(len(x), bool), np.arange(len(x))
    losses = np.zeros(len(x), int)
    for _ in range(steps if len(x) else 0):
        here = x[active]
        f, slopes, *_ = family.sample(here, p[active])
        step = solved(slopes, f[..., None])[..., 0]
        is_lost = ~np.isfinite(step).all(axis=1)
        # Next to an end a pole or a logarithm makes the step small, though the residual is not.
        gap = np.minimum(here - low, high - here)
        room = np.minimum(np.abs(here), gap + 1e-5 * np.abs(here))
        is_small = np.abs(f) <= tolerance * (np.abs(slopes) @ room[..., None])[..., 0] + 1e-13
        is_small &= (np.abs(f) < 1e-6) | (gap >= 1e-9 * np.abs(here)).all(axis=1, keepdims=True)
        is_root[active] = (is_small & (np.abs(step) <= 100 * tolerance * np.abs(here) + 1e-13)).all(axis=1)
        step /= np.maximum(1, (np.abs(step) / (1 + 2 * np.abs(here))).max(axis=1, keepdims=True))
        new = here - step
        for end in (low, high, np.clip(0, low, high)):
            if end is low or end is high:
                new = np.where(new < low if end is low else new > high, end + (here - end) / 10, new)
            new = np.where(np.abs(new - end) < np.minimum(1e-7, np.abs(here - end) / 5), end, new)
        new[is_lost] = (here[is_lost] + before[active[is_lost]]) / 2
        before[active[~is_lost]] = here[~is_lost]
        goes_on = ~is_root[active] & (new != here).any(axis=1) & (np.abs(new) < 1e30).all(axis=1)
        losses[active] += is_lost
        goes_on &= ~(is_lost & (gap == 0).any(axis=1)) & (losses[active] < steps // 10 + 1)
        x[active[is_root[active]]] = new[is_root[active]]
        active = active[goes_on]
        x[active] = new[goes_on]
        if not active.size:
            break
    x, p = x[is_root], p[is_root]
    _, first = np.unique(
        np.column_stack([p, np.arcsinh(1e9 * x).round(3 if tolerance < 1e-9 else 2)]),
        axis=0,
        return_index=True,
    )
    return x[first], p[first]


def seeds(family: Family, values: Array) -> tuple[Array, Array]:
    """The roots that Newton's method finds, each once, and the value of the parameter at each."""
    compiled, count = family.compiled, len(family.compiled.low)
    # Rough means can hide the roots next to a fold, so one scan at one value does without them.
    steps, is_rough = STEPS[compiled.is_costly], compiled.is_nested and (len(values) > 1 or count > 1)
    with compiled.equations.roughly() if is_rough else nullcontext():
        if len(family.held) == count:
            x, p = np.zeros((len(values), count)), values
        else:
            x, p = (_scanned if count == 1 else _scattered)(family, values)
        for i, way in family.held:
            x[:, i] = compiled.ends[i, way][0]
        if is_rough:
            (x, p), steps = _newton(family, x, p, steps, 1e-5), 8
    if count > 1 and compiled.subject.system.has_start and not family.held:
        # The author's start may be the only one from which a solver finds the root that is meant.
        distinct = np.unique(values)
        x, p = np.vstack([x, family.selected(distinct)]), np.concatenate([p, distinct])
    if count == 1 and not (compiled.is_costly or family.held):
        with suppress(InputError):  # There is no code for the scan.
            x, p = (np.concatenate(parts) for parts in zip((x, p), family.scanned(values), strict=True))
    return _newton(family, x, p, steps, 1e-10)
