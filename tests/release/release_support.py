"""What release 0.1.0 (commit d8ed711) documented, printed and wrote.

`sources/` holds its examples and the derivation files of its manual, `written/` files that it wrote, and the
JSON files what it printed for each command. Never record them again from later code: a difference is a break.
"""

import cmath
import json
import shutil
from pathlib import Path

import pytest
from threadpoolctl import threadpool_limits

HERE = Path(__file__).parent
SOURCES = HERE / "sources"
WRITTEN = HERE / "written"


def recorded(name):
    found = json.loads((HERE / name).read_text(encoding="utf-8"))
    assert found
    return found


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """A working folder with the release's sources, so that commands run as the manual writes them."""
    shutil.copytree(SOURCES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    with threadpool_limits(1):
        yield


def _agrees(got, expected, tolerance):
    if isinstance(expected, list):
        alike = isinstance(got, list) and len(got) == len(expected)
        return alike and all(_agrees(*pair, tolerance) for pair in zip(got, expected, strict=True))
    if not isinstance(expected, str) or not isinstance(got, str):
        return got == expected
    try:
        left, right = complex(got), complex(expected)
    except ValueError:
        return got == expected
    return got == expected or cmath.isclose(left, right, rel_tol=tolerance, abs_tol=0 if right else 1e-15)


def assert_columns(got, expected, tolerance=1e-11):
    """Each recorded column is there, in the same shape and with the same numbers. Others may be added."""
    __tracebackhide__ = True
    for name, column in expected.items():
        assert name in got, f"{name} is missing from {list(got)}"
        assert _agrees(got[name], column, tolerance), f"{name} is {got[name]!r}, and was {column!r}"
