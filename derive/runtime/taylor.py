"""A summed Taylor series in place of a formula that cancels."""

import numpy as np

from resolvent.derive.runtime.arrays import Value
from resolvent.derive.runtime.tracked import _Tracked
from resolvent.derive.runtime.wide import _narrow, _Wide


def _series_or_direct(t: Value, lowest: int, step: int, pade: list[list[float]], direct: Value) -> Value:
    """t^lowest·P/Q where t > 0, its error is the smaller one, and the direct value allows it.

    `pade` lists P and Q, in rising powers of t^step, and then a pair of lower order to judge them by.
    """
    if not isinstance(t, _Tracked) or isinstance(t.value, _Wide):
        return direct
    t = _Tracked(near := _narrow(t.value), t.error + np.abs(_narrow(t.value - near)))
    x, leading = t.value**step, t.value**lowest
    p, q, rough_p, rough_q = (np.polyval(c[::-1], x) for c in pade)
    value, drift = leading * p / q, t.error / t.value
    relative = 2 * np.abs(1 - rough_p / rough_q * q / p) + abs(lowest) * drift
    if not np.any(relative < 3e-14):
        return direct
    for c, total in zip(pade, (p, q), strict=False):
        n = np.arange(len(c))[::-1]
        sizes = np.abs(c[::-1])
        rounding = 3.4e-16 * np.polyval(sizes * (n + 1), x) + step * drift * np.polyval(sizes * n, x)
        relative = relative + rounding / np.abs(total)
    error = relative * np.abs(value)
    better = (t.value > 0) & (np.abs(value) > 1e-290) & (error < direct.error) & (relative < 3e-14)
    better &= np.abs(value - direct.value) <= error + direct.error
    return _Tracked(np.where(better, value, direct.value), np.where(better, error, direct.error))
