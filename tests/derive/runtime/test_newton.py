"""The Newton solver and the path follower that every route to a root shares."""

from functools import partial

import numpy as np
import pytest

from resolvent.derive.backends.numpy import library
from resolvent.derive.runtime.newton import _full_step, _newton
from resolvent.derive.runtime.paths import _corrected, _Path


def square(x, a):
    return [x * x - a], [[2 * x]]


SQUARE_ROOT = partial(_full_step, square)


@np.errstate(all="ignore")
def test_each_point_stops_by_itself():
    a, counts = np.array([1, 1e6, -1, np.nan, 2]), []

    def step(x, p):
        counts.append(len(x[0]))
        return SQUARE_ROOT(x, p)

    [root] = _newton(step, [np.ones(5)], [a], most_steps=30)
    np.testing.assert_allclose(root, [1, 1000, np.nan, np.nan, 2**0.5], rtol=1e-15)
    assert counts[0] == 5 and counts[-1] == 1 and len(counts) < 30


@pytest.mark.parametrize("start", [np.float64(1), np.ones(1)], ids=["scalar", "array"])
def test_a_point_that_runs_out_of_steps_has_no_root(start):
    assert np.isnan(_newton(SQUARE_ROOT, [start], [1e6], most_steps=8)).all()
    np.testing.assert_allclose(_newton(SQUARE_ROOT, [start], [1e6], most_steps=30)[0], 1000, rtol=1e-15)


def test_a_step_that_stops_shrinking_counts_only_below_the_noise():
    sizes = np.array([1e-7, 1e-3])

    def solve(noise):
        return _newton(lambda x, p: (x, p[0]), [np.ones(2)], [sizes], most_steps=9, noise=noise)

    np.testing.assert_array_equal(solve(1e-6), [[1, np.nan]])
    np.testing.assert_array_equal(solve(0), [[np.nan, np.nan]])


def test_a_path_keeps_its_branch_and_stops_where_it_is_refused():
    # Half a turn round 0 takes the square root from 1 to ±i, by the side on which it passes.
    turn, wall = np.array([1j, -1j, 1j]), np.array([-np.inf, -np.inf, -1])
    path = _Path(np.ones((1, 3), complex), 0, -np.pi, most_steps=200, first=3, shortest=1e-6)
    for at, level, guess in path:
        x, good, growth = _corrected(square, guess, [np.exp(-turn[at] * level)], noise=1e-8)
        path.accept(x, growth, good & (level > wall[at]))
    np.testing.assert_allclose(path.level, [-np.pi, -np.pi, -1], rtol=1e-5)
    np.testing.assert_allclose(path.x[0], [1j, -1j, np.exp(0.5j)], rtol=1e-5)


def test_a_definition_of_a_module_replaces_that_of_the_runtime():
    def limits(*own):
        return [
            source for source in library.support(["_normal_mean"], own)[1] if "\n_MOST_DIGITS = " in source
        ]

    assert len(limits()) == 1
    assert not limits("_MOST_DIGITS")
