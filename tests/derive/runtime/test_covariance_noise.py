"""What counts as a covariance, and which of its eigenvalues are only rounding."""

import numpy as np
import pytest

from resolvent.derive.runtime.covariances import _covariance, _covariances


def written(spec):
    return lambda x: np.vectorize(lambda entry: float(spec % entry))(x.T @ x / len(x))


def single(x):
    return x.astype(np.float32).T @ x.astype(np.float32) / np.float32(len(x))


SAVED = {
    "float64": lambda x: x.T @ x / len(x),
    "float32": single,
    "float32 as text": lambda x: single(x).astype(str).astype(float),
    "six digits": written("%.6g"),
    "six decimals": written("%.6f"),
    "ten digits": written("%.9e"),
}


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize(("rows", "order"), [(2, 3), (9, 10), (5, 40), (100, 150), (80, 40)])
def test_a_sample_covariance_keeps_its_rank_however_it_is_saved(way, rows, order):
    for seed in range(4):
        x = np.random.default_rng(seed).standard_normal((rows, order))
        found = _covariance("S", SAVED[way](x)).eigenvalues
        assert np.count_nonzero(found) == min(rows, order)
        expected = np.linalg.svd(x, compute_uv=False)[::-1] ** 2 / rows
        np.testing.assert_allclose(found[found > 0], expected, atol=3e-5)


def test_noise_that_the_digits_do_not_show_is_told_by_its_negative_eigenvalues():
    x = np.random.default_rng(0).standard_normal((10, 60))
    assert np.count_nonzero(_covariance("S", single(x).astype(float) / 3).eigenvalues) == 10


def test_small_eigenvalues_that_are_no_noise_are_kept():
    basis, spectrum = (
        np.linalg.qr(np.random.default_rng(0).standard_normal((30, 30)))[0],
        np.logspace(-12, 0, 30),
    )
    np.testing.assert_allclose(
        _covariance("S", (basis * spectrum) @ basis.T).eigenvalues, spectrum, rtol=1e-3
    )
    assert _covariance("S", [[1, 1e-9], [1e-9, 1e-7]]).eigenvalues[0] == pytest.approx(1e-7)
    for given in ([1, 1e-300], np.diag([1, 1e-300])):
        assert _covariance("S", given).eigenvalues.tolist() == [1, 1e-300]


def test_a_small_eigenvalue_is_kept_unless_something_shows_it_to_be_noise():
    assert _covariance("S", [[1, 0.999999], [0.999999, 1]]).eigenvalues[0] == pytest.approx(1e-6)
    basis = np.linalg.qr(np.random.default_rng(0).standard_normal((30, 30)))[0]
    rounded = ((basis * np.logspace(-7.3, 0, 30)) @ basis.T).astype(np.float32).astype(float)
    np.testing.assert_allclose(_covariance("S", rounded).eigenvalues, np.linalg.eigvalsh(rounded), atol=1e-14)


def test_listed_eigenvalues_may_come_from_a_singular_matrix():
    x = np.random.default_rng(0).standard_normal((5, 50))
    assert np.count_nonzero(_covariance("S", np.linalg.eigvalsh(x.T @ x)).eigenvalues) == 5


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([[2, 1], [1.001, 2]], "S is not symmetric: row 1, column 2 is 1.0, but row 2, column 1 is 1.001"),
        ([[1, 2], [2, 1]], "not positive semidefinite: it has the eigenvalue -1,"),
        ([[1, 1.0001], [1.0001, 1]], "not positive semidefinite: it has the eigenvalue -0.0001,"),
        (np.array([[1, 2], [2, 1]]) * 1e-200, "the eigenvalue -1e-200"),
        ([[0, 1], [1, 0]], "the eigenvalue -1,"),
        ([1, -1e-9], "not positive semidefinite: eigenvalue 2 is -1e-09"),
        (np.ones((2, 3)), r"not square: it has the shape \(2, 3\)"),
        ([], "not square"),
        ([[1, np.nan], [np.nan, 1]], "row 1, column 2 is nan"),
        ([1, np.inf], "eigenvalue 2 is inf"),
    ],
)
def test_what_is_no_covariance_is_refused_with_the_cause(given, message):
    with pytest.raises(ValueError, match=message):
        _covariance("S", given)


def test_covariances_of_one_size_have_one_order_unless_they_are_numbers():
    assert set(_covariances({"A": [1, 2, 3], "B": 2, "C": [[5]], "D": np.eye(3)})) == set("ABCD")
    with pytest.raises(ValueError, match="B has the order 2, but A has the order 3"):
        _covariances({"A": [1, 2, 3], "B": np.eye(2)})


def test_a_matrix_that_is_edited_in_place_is_diagonalised_again():
    matrix = np.array([[2.0, 1], [1, 2]])
    assert _covariance("S", matrix).eigenvalues == pytest.approx([1, 3])
    matrix *= 2
    assert _covariance("S", matrix).eigenvalues == pytest.approx([2, 6])
