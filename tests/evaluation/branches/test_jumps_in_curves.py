"""Which steps of a curve are left out."""

import numpy as np
import pytest

from resolvent.evaluation.branches.jumps import breaks


@pytest.mark.parametrize("count", [6, 41, 400])
@pytest.mark.parametrize(
    ("f", "places"),
    [
        (lambda x: 1 / (x - 0.333), [0.333]),
        (lambda x: 1 / (x - 0.333) ** 2, [0.333]),
        (lambda x: np.log(np.abs(x - 0.333)), [0.333]),
        (lambda x: x + (x > 0.71) / 10, [0.71]),
        (lambda x: np.abs(x - 0.333), []),
        (lambda x: np.cbrt(x - 0.333), []),
        (lambda x: np.tanh(300 * (x - 0.333)), []),
        (lambda x: np.exp(20 * x), []),
        (np.zeros_like, []),
    ],
)
def test_only_jumps_and_poles_break_a_curve(f, places, count):
    x = np.linspace(0, 1, count)
    (found,) = breaks(x, f(x)[None], lambda _, points: f(points))
    assert np.flatnonzero(found).tolist() == (np.searchsorted(x, places) - 1).tolist()


def test_a_smooth_curve_costs_no_further_point():
    x = np.linspace(0, 3, 60)
    assert not breaks(x, np.sin(x)[None], lambda *_: pytest.fail("sampled")).any()
