"""Whether a distance falls to zero over growing sizes."""

import numpy as np
from numpy.typing import ArrayLike

from resolvent.derive.proofs.finding import Outcome

# Standard errors allowed on every mean.
MARGIN = 5


def vanishes(sizes: ArrayLike, gaps: ArrayLike, errors: ArrayLike) -> Outcome:
    """Whether the gaps fall to 0, by the three largest sizes. Decay like 1/log(size) is never refuted."""
    n, gap, error = (np.abs(np.asarray(x, dtype=float))[-3:] for x in (sizes, gaps, errors))
    low, high = gap - MARGIN * error, gap + MARGIN * error
    # The gap falls by less than a quarter of what 1/log(size) would, on a log scale.
    slow = (np.log(n[:-1]) / np.log(n[1:])) ** 0.25
    if np.all(low > 0) and np.all(low[1:] > slow * high[:-1]):
        return "refuted"
    # A gap that levels off falls at a slowing rate, so the last step must keep the pace of the first.
    if np.all(low > 0) and np.all(high[1:] < low[:-1]):
        rates = -np.diff(np.log(gap)) / np.diff(np.log(n))
        if rates.min() > 0.2 and rates[1] > 0.9 * rates[0]:
            return "confirmed"
    return "undecided"
