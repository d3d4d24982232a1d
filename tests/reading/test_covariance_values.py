"""The values of covariances, from files, text and Python."""

import numpy as np
import pandas as pd
import pytest

import resolvent
from resolvent.derive.language.errors import InputError
from resolvent.reading import limits
from resolvent.reading.values import read_values

MODEL = resolvent.load(
    {
        "parameters": {"a": {"domain": "real", "default": "1"}},
        "sizes": {"d": "1"},
        "laws": {"spiked": "discrete([1, 11], [0.9, 0.1])"},
        "matrices": {"Sigma": "covariance(d)", "Theta": "covariance(d)"},
        "outputs": {"square": "tr(Sigma^2)/d"},
    }
)
MATRIX = [[2.5, 0.5], [0.5, 1.5]]


def data(**values):
    return read_values(MODEL, values).functions["Sigma"].data.tolist()


@pytest.mark.parametrize(
    ("text", "suffix", "expected"),
    [
        ("2.5,0.5\n0.5,1.5\n", "", MATRIX),
        ("2,5;0,5\r\n0,5;1,5\r\n", "", MATRIX),
        (",x,y\nx,2.5,0.5\ny,0.5,1.5\n", "", MATRIX),
        ("3 0\n0 0.5\n", "", [3, 0.5]),
        ("eigenvalue\n3.5\n1e-300\n", "", [3.5, 1e-300]),
        ("3.5,1.5,0\n", "", [3.5, 1.5, 0]),
        ("power,weight\n3.5,1.5\n0.5,2.5\n", "#weight", [1.5, 2.5]),
    ],
)
def test_files(tmp_path, text, suffix, expected):
    (path := tmp_path / "s.csv").write_text(text)
    assert data(Sigma=f"@{path}{suffix}") == expected


def test_arrays_frames_paths_and_text(tmp_path):
    np.save(path := tmp_path / "s.npy", MATRIX)
    for value in (path, MATRIX, np.float32(MATRIX), pd.DataFrame(MATRIX), str(MATRIX)):
        assert data(Sigma=value) == MATRIX
    for value in ("1,2,3", "1:3:3", [[1], [2], [3]], pd.Series([1, 2, 3])):
        assert data(Sigma=value) == [1, 2, 3]
    assert data(Sigma="I") == data(Sigma=1) == data(Sigma=[[1]]) == [1]


@pytest.mark.parametrize(
    ("law", "expected"),
    [
        ("uniform(1, 3)", 13 / 3),
        ("uniform(0, 3*a)", 3),
        ("marchenko_pastur(2)", 3),
        ("mixture([uniform(0, 3), discrete([2])], [1/4, 3/4])", 3.75),
        ("spiked", 13),
    ],
)
def test_laws(law, expected):
    assert resolvent.evaluate(MODEL, Sigma=law)["square"] == pytest.approx(expected, rel=1e-13)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({}, "no value for Sigma. "),
        ({"Sigma": "normal(5, 1)"}, "Sigma: it is not positive semidefinite: the law normal"),
        ({"Sigma": "discrete([1, -1])"}, "not positive semidefinite"),
        ({"Sigma": "uniform(a, 3)", "a": -1}, "gives negative eigenvalues"),
        ({"Sigma": "a"}, r"discrete\(\[a\]\)"),
        ({"Sigma": "s.csv"}, "write Sigma=@s.csv"),
        ({"Sigma": "1,2", "Sigma.header": "no"}, "a setting for a file"),
        ({"Sigma": [1j, 1]}, "complex number"),
        ({"Sigma": MATRIX, "Theta": "1,2,3"}, "Theta has the order 3, but Sigma has the order 2"),
        ({"Sigma": pd.DataFrame(MATRIX), "Theta": pd.Series([1, 2], [1, 0])}, "different pandas indexes"),
    ],
)
def test_refusals(values, message):
    with pytest.raises(InputError, match=message):
        resolvent.evaluate(MODEL, values)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1.5,2\n3,4\n5,6\n", r"s.csv: it is not square: it has the shape \(3, 2\).*@FILE#COLUMN"),
        ("1.5,2\n3,4\n", "it is not symmetric: row 1, column 2"),
        ("eigenvalue\n#DIV/0!\n1.5\n0.5\n", "row 2, column 1 is '#DIV/0!'"),
        ("eigenvalue\nabout 3.5\n1.5\n0.5\n", "row 2, column 1 is 'about 3.5'"),
    ],
)
def test_bad_files(tmp_path, text, message):
    (path := tmp_path / "s.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        data(Sigma=path)


def test_many_digits_are_not_given_for_entries_that_were_rounded():
    with pytest.raises(InputError, match=r"rounds them.*discrete"):
        resolvent.evaluate(MODEL, Sigma="1/3,1", digits=25)
    for value, digits in (("discrete([1/3, 1])", "0." + "5" * 24 + "6"), ("0.1,0.7", "0.25" + "0" * 23)):
        assert resolvent.evaluate(MODEL, Sigma=value, digits=25).text("square") == [digits]


def test_the_limit_on_the_order(monkeypatch):
    monkeypatch.setattr(limits, "DENSE_ORDER", 2)
    with pytest.raises(InputError, match=r"the limit for a matrix is 2\. Give its eigenvalues"):
        data(Sigma=np.ones((3, 3)))
