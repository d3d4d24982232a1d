"""docs/tutorial.md, followed from top to bottom in an empty folder."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from places import EXAMPLES, ROOT

PAGE = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
EXAMPLE = EXAMPLES / "ridge_by_hand.toml"
BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


def assert_shown(shown, printed):
    """Line breaks depend on the terminal, and `...` stands for text that the page leaves out."""
    rest = " ".join(printed.split())
    for piece in (" ".join(piece.split()) for piece in shown.split("...")):
        assert piece in rest, printed
        rest = rest[rest.index(piece) + len(piece) :]


def run(words, cli):
    if words[0] == "resolvent":
        return cli(*words[1:])[:2]
    if words[0] == "cp":
        shutil.copy(ROOT / words[1], words[2])
        return 0, ""
    assert words[0] == "pytest"
    done = subprocess.run([sys.executable, "-m", *words], capture_output=True, text=True, check=False)
    return done.returncode, done.stdout


def test_the_page_shows_the_example_as_it_is():
    (shown,) = [text for language, text in BLOCKS if language == "toml"]
    assert EXAMPLE.read_text(encoding="utf-8").endswith(shown)


@pytest.mark.slow
def test_the_commands_print_what_the_page_shows(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "1000")
    statuses = []
    for language, text in BLOCKS:
        if language == "console":
            for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE):
                status, printed = run(shlex.split(command), cli)
                assert_shown(shown, printed)
                statuses.append(status)
        elif language == "diff":
            old, new = (line[1:] for line in text.splitlines())
            Path("ridge.toml").write_text(Path("ridge.toml").read_text().replace(old, new))
        elif language == "python":
            Path(text.split()[1]).write_text(text)
    assert statuses == [0, 1, 1, 0, 0, 0]
    assert "sandwich" in Path("ridge.html").read_text(encoding="utf-8")
