"""Tables, and the care with which files are written."""

import csv
import json
import os

import numpy as np
import pytest

from resolvent.derive.language.errors import InputError
from resolvent.reports.tables import float_text, table_file, table_target, text_table
from resolvent.reports.targets import check, write

LONG = "0." + "3" * 300
PARAMETERS, OUTPUTS = {"σ": ["1", "2"]}, {"m": [LONG, "1.0-2.0j"]}
ROWS = [["σ", "m"], ["1", LONG], ["2", "1.0-2.0j"]]


def save_table(path, parameters, outputs):
    check([target := table_target(path)])
    write(table_file(target, parameters, outputs))


@pytest.mark.parametrize("value", [0.1, np.float64(1) / 3, 5e-324, -np.inf, 1e22 - 1e-7j, np.complex128(2j)])
def test_floats_round_trip(value):
    assert type(value)(float_text(value)) == value
    assert "(" not in float_text(value)


def test_text_keeps_every_digit():
    assert [line.split() for line in text_table(PARAMETERS, OUTPUTS).splitlines()] == ROWS


def test_tables_replace_earlier_ones(tmp_path):
    for name in ("t.csv", "t.json"):
        save_table(tmp_path / "new" / name, {"a": ["1"]}, {"b": ["2"]})
        save_table(tmp_path / "new" / name, PARAMETERS, OUTPUTS)
    assert list(csv.reader((tmp_path / "new/t.csv").read_text("utf-8").splitlines())) == ROWS
    assert json.loads((tmp_path / "new/t.json").read_text("utf-8"))["outputs"] == OUTPUTS


@pytest.mark.parametrize(
    ("name", "content"),
    [("t.csv", "σ,m\n1,2\n".encode()), ("t.csv", b"\xff\xfe"), ("t.json", b'{"outputs": {}}')],
)
@pytest.mark.parametrize("once_ours", [False, True])
def test_a_users_table_is_left_alone(tmp_path, name, content, once_ours):
    if once_ours:
        save_table(tmp_path / name, PARAMETERS, OUTPUTS)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match="left alone"):
        save_table(tmp_path / name, PARAMETERS, OUTPUTS)
    assert (tmp_path / name).read_bytes() == content


def test_bad_places(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "folder.csv").mkdir()
    for name, cause in [
        ("t.xlsx", "csv or .json"),
        ("file/t.csv", "not a folder"),
        ("folder.csv", "a folder"),
    ]:
        with pytest.raises(InputError, match=cause):
            save_table(tmp_path / name, PARAMETERS, OUTPUTS)


def test_permissions_are_those_of_any_new_file(tmp_path):
    (tmp_path / "plain").touch()
    save_table(tmp_path / "t.csv", PARAMETERS, OUTPUTS)
    assert (tmp_path / "t.csv").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    save_table(tmp_path / "t.json", PARAMETERS, OUTPUTS)
    old = (tmp_path / "t.json").read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="No space"):
        save_table(tmp_path / "t.json", {}, OUTPUTS)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [old]


def test_cells_are_aligned_and_left_as_they_are():
    long = "0." + "1230" * 2500
    table = text_table({"x": ["1.50", "", "[b]"]}, {"long": [long, "a\nb", ""], "y": ["", "1e5", ""]})
    assert table.split("\n") == [
        f"x     {'long':<10002}  y",
        f"1.50  {long}",
        "      " + r"'a\nb'".ljust(10002) + "  1e5",
        "[b]",
    ]
