"""The steps of a sampled curve that pass a jump or a pole, and so must not be drawn."""

from collections.abc import Callable, Mapping
from contextlib import suppress

import numpy as np

from resolvent.derive.language.errors import ResolventError
from resolvent.derive.language.model import Model
from resolvent.derive.language.time_limit import work_limit
from resolvent.evaluation.values import evaluate
from resolvent.reading.axes import Array
from resolvent.reading.names import canonical
from resolvent.reading.sweep import Sweep
from resolvent.reports.curves import MAX_CURVES, across_first, as_curves, coordinate, is_wide, real_parts

# A jump of twice this share of a curve's height can be seen.
VISIBLE = 2.5e-3
ROUNDS, MOST_SUSPECTS, WORK = 9, 200, 3
# Uneven, so that no round number is hit, where a formula may be 0/0.
_SHARES = np.linspace(0, 1, 9) ** 1.0137


def _bends(x: Array, y: Array) -> Array:
    """How far each inner point lies from the chord between its neighbours."""
    share = (x[..., 1:-1] - x[..., :-2]) / (x[..., 2:] - x[..., :-2])
    return np.array(np.abs(y[..., 1:-1] - y[..., :-2] * (1 - share) - y[..., 2:] * share))


@np.errstate(all="ignore")
def breaks(
    x: Array, curves: Array, sample: Callable[[Array, Array], Array], noise: Array | float = 0
) -> Array:
    """For each row of `curves`, whether each step breaks. `sample(rows, x)` gives more points of those rows.

    A step next to a sudden bend is cut into ever smaller parts. The bend of a continuous curve then fades.
    """
    found, bends = np.zeros((len(curves), len(x) - 1), bool), np.nan_to_num(_bends(x, curves), posinf=0)
    finite = np.ma.masked_invalid(curves)
    least = np.ma.filled(
        VISIBLE * np.ma.ptp(finite, axis=1) + 1e-9 * np.abs(finite).max(axis=1) + noise, np.inf
    )
    padded, count = np.pad(bends, ((0, 0), (3, 3)), constant_values=np.nan), bends.shape[1]
    around = np.nan_to_num(np.fmin.reduce([padded[:, k : k + count] for k in (0, 1, 5, 6)]))
    sudden = np.pad(np.where(bends > np.maximum(least[:, None], 3 * around), bends, 0), ((0, 0), (1, 1)))
    score = np.maximum(sudden[:, 1:], sudden[:, :-1]) / least[:, None]
    worst = np.argsort(-np.nan_to_num(score), axis=None)[: min(MOST_SUSPECTS, int((score > 0).sum()))]
    rows, steps = np.unravel_index(worst, score.shape)
    low, high, floor = x[steps], x[steps + 1], least[rows]
    with suppress(ResolventError), work_limit(WORK):
        for round_ in range(ROUNDS):
            if not rows.size:
                break
            points = low[:, None] + (high - low)[:, None] * _SHARES
            bends = np.nan_to_num(_bends(points, sample(rows, points)), nan=np.inf, posinf=np.inf)
            peak, size = bends.argmax(axis=1), bends.max(axis=1)
            found[rows, steps] = (size == np.inf) | ((size > floor) & (round_ > 1))
            kept = np.flatnonzero((size > floor) & (size < np.inf))
            floor = np.maximum(floor, size / 10) if round_ == 0 else floor
            rows, steps, floor = rows[kept], steps[kept], floor[kept]
            low, high = points[kept, peak[kept]], points[kept, peak[kept] + 2]
    return found


def breaks_in_sweep(
    model: Model, given: Mapping[str, object], sweep: Sweep, outputs: Mapping[str, Array], timeout: float
) -> dict[str, Array]:
    """The breaks of the curves in each panel."""
    name, *others = across_first(sweep)
    across = coordinate(sweep, name)
    panels = {panel: as_curves(sweep, column) for panel, column in real_parts(outputs).items()}
    count, length = next(iter(panels.values())).shape
    is_whole = any(p.name == name and p.domain.kind == "integer" for x in model.parts for p in x.parameters)
    if count > MAX_CURVES or is_whole or length < 3 or model.exact_outputs:
        return {panel: np.zeros((count, length - 1), bool) for panel in panels}
    order = np.argsort(across.values)
    x, values = (
        (np.log if across.is_log else np.array)(across.values[order]),
        sweep.axes[name].rounded()[order],
    )
    is_log = np.repeat([across.is_log and is_wide(curves) for curves in panels.values()], count)[:, None]

    def sample(rows: Array, places: Array) -> Array:
        between = np.exp(places) if across.is_log else places
        if np.iscomplexobj(values):
            between = np.interp(between, across.values[order], values)
        points = {name: np.clip(between.ravel(), values.min(), values.max())}
        points |= {n: np.repeat(sweep.axes[n].rounded()[rows % count], places.shape[1]) for n in others}
        fixed = {n: value for n, value in given.items() if canonical(n) not in points}
        found = evaluate(model, fixed, points=points, timeout=timeout, on_error="nan", check=False)
        parts = np.array([*real_parts({n: found[n] for n in outputs}, outputs).values()])
        y = parts.reshape(len(panels), *places.shape)[rows // count, np.arange(len(rows))]
        return np.array(np.where(is_log[rows], np.log(y), y))

    with np.errstate(all="ignore"):
        curves = np.vstack([*panels.values()])
        found = breaks(x, np.where(is_log, np.log(curves), curves), sample)
    return dict(zip(panels, found.reshape(len(panels), count, -1), strict=True))
