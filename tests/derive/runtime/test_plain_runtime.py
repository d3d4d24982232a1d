"""The solvers and the quadrature of plain modules, against closed forms."""

import ast
from collections import Counter

import numpy as np
import pytest
from places import ROOT
from scipy import special

from resolvent.derive.runtime.plain_means import _over_normal, _over_student_t, _over_uniform
from resolvent.derive.runtime.plain_roots import _bisection, _linear_solution, _log_newton, _stieltjes_root

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
SCALES = np.array([1e-12, 1e-3, 1, 1e3, 1e12])


def test_no_other_file_of_the_runtime_has_these_names():
    """The linker finds a definition by its name alone."""
    files = {
        path.name: ast.parse(path.read_text("utf-8")).body for path in (ROOT / "derive/runtime").glob("*.py")
    }
    names = [(file, node.name) for file, body in files.items() for node in body if hasattr(node, "name")]
    counts = Counter(name for _, name in names)
    assert {counts[name] for file, name in names if file.startswith("plain_")} == {1}


def test_bisection_finds_the_last_bit_at_any_scale():
    roots = np.array([*SCALES, *-SCALES, 0, 1e-250, 1e250])
    np.testing.assert_array_equal(_bisection(lambda x, a: a - x, -np.inf, np.inf, roots), roots)
    assert np.isnan(_bisection(lambda x, a: x - a, 0, 1, np.array([-1.0, 2.0]))).all()


def test_an_infinite_slope_is_no_convergence():
    assert np.isnan(_log_newton(lambda x, a: (x - a, np.inf), np.array(2.0)))


def test_a_singular_matrix_spoils_only_its_point():
    x = _linear_solution([[1, 2], [np.array([0.5, 1.0]), 1]], [1, 0])
    np.testing.assert_array_equal(x, [[np.nan, -1], [np.nan, 1]])


def test_the_stieltjes_root_keeps_its_branch_next_to_the_edges():
    z = np.add.outer([-3, -2 - 1e-6, -2 + 1e-6, 0, 1, 2 - 1e-6, 2 + 1e-6, 50], [1e-12j, 1e-6j, 1j])
    [m] = _stieltjes_root(lambda m, z: ([m * m + z * m + 1], [[2 * m + z]]), 1, 1.0, z)
    np.testing.assert_allclose(m, -2 / (z + np.sqrt(z - 2) * np.sqrt(z + 2)), rtol=1e-12, equal_nan=False)


def test_a_normal_mean_at_any_scale():
    mean = _over_normal(lambda z, a: special.erf(a * z) ** 2, [], SCALES)
    exact = 2 / np.pi * np.arctan(2 * SCALES**2 / np.sqrt(1 + 4 * SCALES**2))
    np.testing.assert_allclose(mean, exact, rtol=1e-14, equal_nan=False)


def test_a_jump_needs_its_cut():
    a = np.array([-3, 0.3, 12])
    np.testing.assert_allclose(
        _over_normal(np.greater, [a], a), special.ndtr(-a), rtol=1e-13, equal_nan=False
    )
    assert np.isnan(_over_normal(np.greater, [], a)).all()


def test_a_divergent_mean_is_nan():
    assert np.isnan(_over_normal(lambda z: 1 / z, []))
    assert np.isnan(_over_uniform(lambda x: 1 / (x - 0.5), [0.5]))
    variances = _over_student_t(np.square, [], np.array([2.0, 5.0]))
    np.testing.assert_allclose(variances, [np.nan, 5 / 3], rtol=1e-14)
