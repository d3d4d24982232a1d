"""The folders, the list of packages and the paths that the docs name."""

import re
import tomllib

import pytest
from places import ROOT

SETUP = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["tool"]["setuptools"]


def test_every_package_is_installed():
    """setuptools cannot find the packages of mapped folders, so a wheel holds only those that are listed."""
    found = {
        ".".join([package, *file.parent.relative_to(ROOT / folder).parts])
        for package, folder in SETUP["package-dir"].items()
        for file in (ROOT / folder).rglob("*.py")
    }
    assert found == set(SETUP["packages"])


@pytest.mark.parametrize("page", ["architecture", "extending"])
def test_the_paths_on_a_page_exist(page):
    folders = [*SETUP["package-dir"].values(), "tests", "docs"]
    paths = [
        f"/{p.relative_to(ROOT).as_posix()}{'/' * p.is_dir()}" for f in folders for p in (ROOT / f).rglob("*")
    ]
    paths += [f"/{folder}/" for folder in folders]
    text = (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8")
    named = re.findall(r"`([\w/]+(?:/|\.pyi?))`", text)
    assert len(named) > 20
    assert [name for name in named if not any(path.endswith(f"/{name}") for path in paths)] == []
