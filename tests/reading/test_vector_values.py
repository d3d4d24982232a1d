"""The values of vector parameters."""

from pathlib import Path

import numpy as np
import pytest

import resolvent
from resolvent import InputError
from resolvent.reading.values import read_values

MODEL = resolvent.load({"parameters": {"v": "positive vector"}, "outputs": {"o": "v[1]"}})


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def entries(value, **settings):
    given = {"v": value, **{f"v.{key}": x for key, x in settings.items()}}
    return read_values(MODEL, given).functions["v"].data.tolist()


@pytest.mark.parametrize(
    ("text", "column", "settings"),
    [
        ("0.5\n2\n3.25\n", "", {}),
        ("0.5,2,3.25\n", "", {}),
        ("\ufeffeta\r\n0.5\r\n2\r\n3.25\r\n", "", {}),
        (",eta\n0,0.5\n1,2\n2,3.25\n", "", {}),
        ("k,eta,w\n1,0.5,9\n2,2,9\n3,3.25,9\n", "#eta", {}),
        ("name;eta\na;0,5\nb;2\nc;3,25\n", "#eta", {}),
        ("9,0.5\n8,2\n7.5,3.25\n", "#2", {}),
        ("7\n0.5\n2\n3.25\n", "", {"header": "yes"}),
    ],
)
def test_files(text, column, settings):
    Path("v.csv").write_bytes(text.encode())
    assert entries(f"@v.csv{column}", **settings) == [0.5, 2, 3.25]


def test_a_column_that_looks_like_an_index_can_be_picked():
    Path("v.csv").write_text("k,eta\n1,0.5\n2,2\n3,3.25\n")
    assert entries("@v.csv#k") == [1, 2, 3]


def test_numpy_files_lists_and_arrays():
    np.save("v.npy", [1.0, 2.0])
    np.savez("v.npz", a=[3.0], b=[1.0, 2.0])
    for value in ("@v.npy", "@v.npz#b", Path("v.npy"), "1,2", "1:2:2", [1, 2], np.array([1, 2])):
        assert entries(value) == [1, 2]


def test_a_later_change_of_the_array_does_not_reach_the_value():
    array = np.array([1.0, 2.0])
    vector = read_values(MODEL, {"v": array}).functions["v"]
    array[0] = 5
    assert vector.data[0] == 1


@pytest.mark.parametrize(
    ("text", "value", "message"),
    [
        ("eta\n1\noops\n3\n4\n", "@v.csv", r"v: v.csv: .*(row|line) 3.*oops"),
        ("a,b\n1,2\n3,\n5,6\n", "@v.csv#b", r"v.csv: .*(row|line) 3"),
        ("a,b\n1.5,2\n3,4.5\n", "@v.csv#c", "there is no column c"),
        ("a,b\n1.5,2\n3,4.5\n", "@v.csv", "FILE#COLUMN"),
        ("mode,eta\na,1.5\nb,2\nTotal,3.5\n", "@v.csv#eta", "the last row, Total"),
        ("1\n-2\n", "@v.csv", "entry 2 is -2.0"),
        ("", "@missing.csv", "cannot read it"),
        ("", "v.csv", "write v=@v.csv"),
        ("", [1, np.nan], "entry 2 is nan"),
        ("", [[1, 2], [3, 4]], "one-dimensional"),
        ("", [], "one-dimensional"),
    ],
)
def test_refusals(text, value, message):
    Path("v.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        entries(value)
