"""The search from many starts gives up those that run to an end, and no others."""

import numpy as np
import pytest
import sympy as sp

from resolvent.derive.runtime.starts import _roots_from_starts

x, y, z, a = sp.symbols("x y z a")


def search(residuals, values):
    """The positive roots at each value of a, and the evaluations for each start."""
    unknowns, sizes = [x, y, z][: len(residuals)], []
    function = sp.lambdify([*unknowns, a], (residuals, sp.Matrix(residuals).jacobian(unknowns).tolist()))

    def equations(*arguments):
        sizes.append(len(arguments[0]))
        return function(*arguments)

    n = len(unknowns)
    ends, closed, unknown = [[0, np.inf]] * n, [[False, False]] * n, np.full((n, len(values)), np.nan)
    with np.errstate(all="ignore"):
        owner, roots = _roots_from_starts(equations, lambda _: ends, closed, 48, False, [values], unknown)
    return [roots[:, owner == k] for k in range(len(values))], sum(sizes) / (48 * len(values))


@pytest.mark.parametrize("first", [x + 1, 1 + 1 / x, x**2 + 1])
def test_starts_that_run_to_an_end_are_given_up(first):
    (roots,), evaluations = search([first, y - a], np.array([2.0]))
    assert roots.size == 0 and evaluations < 20


@pytest.mark.parametrize("others", [[y - 2], [y - 2, z - y]])
@pytest.mark.parametrize("first", [x + 1 - a / x, 1 + 1 / x - a * x])
def test_a_root_far_beyond_every_start_is_found(first, others):
    values = 10.0 ** -np.arange(15, 50, 5)
    found, _ = search([first, *others], values)
    expected = values if first.has(a / x) else 1 / values
    np.testing.assert_allclose([roots[0] for roots in found], expected[:, None], rtol=1e-12)


def test_each_point_of_a_long_sweep_gets_its_own_roots():
    values = np.linspace(3, 9, 400)
    found, _ = search([x * y - 1, x + y - a], values)
    larger = (values + np.sqrt(values**2 - 4)) / 2
    np.testing.assert_allclose([np.sort(roots[0]) for roots in found], np.c_[1 / larger, larger], rtol=1e-12)


def in_a_box(residuals, low, starts, most=1):
    unknowns = [x, y, z][: len(residuals)]
    function = sp.lambdify([*unknowns, a], (residuals, sp.Matrix(residuals).jacobian(unknowns).tolist()))
    ends, closed = [[low, most]] * len(unknowns), [[True, True]] * len(unknowns)
    unknown = np.full((len(unknowns), 1), np.nan)
    with np.errstate(all="ignore"):
        return _roots_from_starts(function, lambda _: ends, closed, starts, False, [np.ones(1)], unknown)[1]


def test_starts_are_added_while_they_find_new_roots():
    """Each of three uncoupled magnets has three states."""
    roots = in_a_box([u - sp.tanh(2 * u) for u in (x, y, z)], -1, starts=8)
    assert roots.shape[1] == len({*map(tuple, np.sign(roots.round(9)).T)}) == 27


def test_rounding_in_an_unknown_that_vanishes_makes_no_second_root():
    roots = in_a_box([x - (sp.tanh(y + x) - sp.tanh(y - x)) / 5, y - sp.cos(x + y)], -1, starts=48)
    np.testing.assert_allclose(roots.T, [[0, 0.7390851332151607]], atol=1e-15)


def test_faint_roots_that_differ_stay_apart():
    roots = in_a_box([x**2 - 1e-30, y - sp.cos(y)], -1, starts=48)
    np.testing.assert_allclose(np.sort(roots[0]), [-1e-15, 1e-15], rtol=1e-12)
