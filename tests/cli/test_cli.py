"""The commands, as a user runs them."""

import csv
import importlib.util
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from mpmath import mp
from places import EXAMPLES, ROOT

RIDGE = EXAMPLES / "ridge.toml"
EXAMPLE_FILES = sorted(EXAMPLES.glob("*.toml"))
MAGNET = """
[parameters]
beta = "positive"
h = "real"
[unknowns]
m = {}
[system]
equations = ["m = tanh(beta*(m + h))"]
"""


@pytest.mark.slow
def test_the_main_job(cli, monkeypatch):
    # As on a slow machine, where the simulations go to other processes.
    monkeypatch.setattr("resolvent.numerics.executor.WORTH_SHARING", 0)
    run = cli("derive", "two-layer")
    assert run.status == 0, run.out
    for phrase in ("Stein", "Envelope", "Rotate", "Stieltjes", "finite", "quadrature"):
        assert phrase in run.out
    assert "FAIL" not in run.out
    assert Path("evaluators/two_layer.py").read_bytes() == (ROOT / "generated/two_layer.py").read_bytes()


def test_the_examples_are_found():
    assert len(EXAMPLE_FILES) >= 18


@pytest.mark.slow
@pytest.mark.parametrize("path", EXAMPLE_FILES, ids=lambda path: path.stem)
def test_examples(cli, path):
    run = cli("derive", path, "--json")
    assert run.status == 0, run.out
    assert Path(run.json["file"]).exists()
    assert run.json["checks"]
    commands = re.findall(r"^# resolvent (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
    assert commands
    for command in commands:
        words = [word.replace("examples/", f"{EXAMPLES}/") for word in shlex.split(command)]
        assert words[0] == "derive" or cli(*words).status == 0


def test_help_imports_nothing_heavy():
    script = "import sys, resolvent.cli.main; assert not {'sympy', 'numpy', 'rich'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_list(cli):
    assert "two-layer" in [model["name"] for model in cli("list", "--json").json["models"]]
    assert "noise_var" in cli("list").out


def test_latex_steps(cli):
    out = cli("derive", RIDGE, "--latex", "--no-check").out
    assert r"\[ m = \frac{1}{\lambda + \frac{1}{m \phi + 1}} \]" in out


def test_fifty_digits(cli):
    text = cli("eval", RIDGE, "lambda=0.1", "phi=1", "--digits", 50, "--json").json["outputs"]["trace"]
    with mp.workdps(80):
        assert abs(mp.mpf(text) - (mp.sqrt(41) - 1) / 2) < 1e-49


def test_a_zero_comes_with_its_bound(cli):
    out = cli("eval", "sin(x)^2 + cos(x)^2 - 1", "x=1", "--digits", 20).out
    assert "cannot be told from zero" in out


def test_sweep_and_table(cli):
    run = cli("eval", "-x*y", "x=1,2", "--json", "y=0:1:3", "--table", "out.csv")
    assert [float(text) for text in run.json["outputs"]["value"]] == [0, -0.5, -1, 0, -1, -2]
    with open("out.csv", newline="") as file:
        assert list(csv.DictReader(file))[-1] == {"x": "2.0", "y": "1.0", "value": "-2.0"}


def test_float64_takes_decimals_exactly_at_a_jump_and_leaves_the_reals(cli):
    assert cli("eval", "heaviside(x - 1/10)", "x=0.1", "--json").json["outputs"]["value"] == "0.5"
    assert complex(cli("eval", "sqrt(x)", "x=-4", "--json").json["outputs"]["value"]) == 2j


def test_other_roots_are_mentioned_beside_the_one_from_the_start(cli, toml):
    run = cli("eval", toml(MAGNET.format('{ domain = "real", start = "1" }')), "beta=1.5", "h=0", "--json")
    assert float(run.json["outputs"]["m"]) == pytest.approx(0.8585596366401104, rel=1e-13)
    assert "-0.85856" in run.err


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["eval", RIDGE, "lambda=1", "phy=1"], "phi"),
        (["eval", RIDGE, "lambda=-1", "phi=1"], "positive"),
        (["eval", RIDGE, "lambda=1"], "phi"),
        (["eval", RIDGE, "lambda"], "name=value"),
        (["eval", "absent.toml"], "absent.toml"),
        (["eval", "two_layer"], "two-layer"),
        (["eval", "1/(x - 1/10)", "x=0.1"], "pole"),
        (["eval", "9**9**9"], "exponent beyond"),
        (["eval", "pi", "--digits", "0"], "digits"),
        (["derive", "two-layer", "--timeout", "0.001"], "--timeout"),
    ],
)
def test_bad_input(cli, words, cause):
    run = cli(*words)
    assert (run.status, run.out) == (2, "")
    assert cause in run.err


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["eval", "beta=1.5", "h=-0.01"], "two positive roots"),
        (["eval", "beta=0.5,1.5", "h=-0.01", "--digits", "20"], "no positive root"),
        (["derive"], "two positive roots"),
    ],
)
def test_no_root_is_picked_silently(cli, toml, words, cause):
    run = cli(words[0], toml(MAGNET.format('"positive"')), *words[1:])
    assert run.status == 2
    assert cause in run.err


def test_a_foreign_file_is_never_overwritten(cli):
    Path("ridge.py").write_text("mine = 1")
    assert cli("derive", RIDGE, "--no-check", "--out", ".").status == 2
    assert Path("ridge.py").read_text() == "mine = 1"
    assert [cli("derive", RIDGE, "--no-check").status for _ in range(2)] == [0, 0]


def test_a_scalar_problem_loads_no_matrix_engine_and_no_plots():
    ours = {
        f"resolvent.derive.{name}"
        for name in ("calculus.matrices.reduction", "calculus.matrices.self_consistency")
    }
    assert all(map(importlib.util.find_spec, ours))
    script = (
        "import sys, resolvent.cli.main as c, resolvent.cli.verify; "
        "assert not c.main(['eval', 'x^2', 'x=3']); "
        f"assert not {ours | {'matplotlib', 'scipy.stats'}} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("name", ["", "values.txt"])
def test_a_table_needs_a_name_that_tells_its_format(cli, name):
    run = cli("eval", "x + 1", "x=1", "--table", name)
    assert run.status == 2
    assert f"cannot tell the format of the table {name!r}" in run.err
