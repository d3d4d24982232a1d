"""`eval --roots`, `eval --transitions`, and what `plot` makes of several roots and of gaps."""

import csv
import math
from pathlib import Path

import numpy as np
import pytest

from resolvent.cli import plot

MAGNET = """
[parameters]
beta = "positive"
h = "real"
[unknowns]
m = "[-1, 1]"
[system]
"""
EQUATION = MAGNET + 'equations = ["m = tanh(beta*(m + h))"]'
POTENTIAL = MAGNET + 'potential = "m^2/2 - log(cosh(beta*(m + h)))/beta"\nselect = "minimum"'


def spinodal(beta):
    m = math.sqrt(1 - 1 / beta)
    return m - math.atanh(m) / beta


def rows(name):
    return list(csv.DictReader(Path(name).read_text().splitlines()))


@pytest.fixture
def figures(monkeypatch):
    """The figures that are saved."""
    kept, save = [], plot.figure_files
    monkeypatch.setattr(plot, "figure_files", lambda *given: kept.append(given[1]) or save(*given))
    return kept


def test_roots(cli, toml):
    run = cli("eval", toml(EQUATION), "beta=2", "h=0", "--roots", "--json", "--table", "t.csv")
    assert run.status == 0
    assert [root["stable"] for root in run.json["roots"]] == [True, False, True]
    assert [row["m"] for row in rows("t.csv")] == [root["outputs"]["m"] for root in run.json["roots"]]
    assert "scan" in run.err


def test_transitions(cli, toml):
    run = cli("eval", toml(POTENTIAL), "beta=2", "h=-1:1:3", "--transitions", "--json", "--table", "t.csv")
    assert [x["kind"] for x in run.json["transitions"]] == ["fold", "crossing", "fold"]
    at = [x["at"] for x in run.json["transitions"]]
    assert [*map(float, at)] == pytest.approx([-spinodal(2), 0, spinodal(2)], abs=1e-10)
    assert [row["h"] for row in rows("t.csv")] == at


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("eval beta=1,2 h=0 --roots", "one point"),
        ("eval beta=1,2 h=0,1 --transitions", "exactly one swept"),
        ("eval beta=2 --roots --limit h=0", "--limit"),
        ("plot beta=2 h=0 --roots --out a.png", "needs a swept parameter"),
        ("plot beta=1,2 h=0,1 --roots --out a.png", "exactly one swept"),
    ],
)
def test_refusals(cli, toml, words, message):
    command, *rest = words.split()
    run = cli(command, toml(EQUATION), *rest)
    assert run.status == 2
    assert message in run.err


@pytest.mark.slow
def test_a_plot_of_several_roots_draws_them_all(cli, toml, figures):
    assert cli("plot", toml(EQUATION), "beta=2", "h=-0.6:0.6:7", "--out", "a.svg").status == 0
    h, m = np.array([[float(row["h"]), float(row["m"])] for row in rows("a.csv")]).T
    np.testing.assert_allclose(m, np.tanh(2 * (m + h)), atol=1e-10)
    styles = {x.get_label(): x.get_linestyle() for x in figures[0].axes[0].get_lines()}
    assert (styles["stable"], styles["unstable"]) == ("-", "--")
    assert {row["stable"] for row in rows("a.csv") if abs(float(row["m"])) < 0.7} == {"no"}
    assert "fold at h = -0.26642, 0.26642" in [text.get_text() for text in figures[0].legends[0].get_texts()]


@pytest.mark.slow
def test_the_selected_branch_stops_at_the_crossing(cli, toml):
    assert cli("plot", toml(POTENTIAL), "beta=2", "h=-0.6:0.6:4", "--out", "a.svg").status == 0
    for row in rows("a.csv"):
        is_best = row["stable"] == "yes" and float(row["m"]) * float(row["h"]) > -1e-12
        assert (row["selected"] == "yes") == is_best


@pytest.mark.slow
def test_an_optimum_on_a_kink_is_drawn_as_a_plain_curve(cli, toml):
    source = toml(MAGNET + 'potential = "(m - h)^2/2 + beta*abs(m)"\nselect = "minimum"')
    assert cli("plot", source, "beta=0.5", "h=-1:1:7", "--out", "a.svg").status == 0
    h = np.linspace(-1, 1, 7)
    assert [float(row["m"]) for row in rows("a.csv")] == pytest.approx(h - np.clip(h, -0.5, 0.5))


@pytest.mark.slow
def test_a_phase_diagram(cli, toml):
    run = cli("plot", toml(POTENTIAL), "beta=0.5:3:4", "h=-0.5:0.5:4", "--transitions", "--out", "a.svg")
    assert run.status == 0
    assert {row["kind"] for row in rows("a.csv")} >= {"fold", "crossing"}
    for row in rows("a.csv"):
        expected = spinodal(float(row["beta"])) if row["kind"] == "fold" else 0
        assert abs(float(row["h"])) == pytest.approx(expected, abs=1e-9)
    assert len({row["line"] for row in rows("a.csv") if row["kind"] == "crossing"}) == 1


@pytest.mark.slow
def test_a_failed_point_is_a_named_gap_and_a_jump_is_not_joined(cli, figures):
    run = cli("plot", "1/(x - 1) + 9*sign(x - 1.55)", "x=0:2:21", "--out", "a.svg", "--json")
    assert run.status == 0
    assert run.json["outputs"]["value"][10] is None
    assert "x=1.0 (undefined)" in run.err
    assert [text.get_text() for text in figures[0].legends[0].get_texts()] == ["undefined at x=1"]
    x, y = figures[0].axes[0].get_lines()[0].get_data()
    assert x[np.isnan(y)].tolist() == [1, 1.5]


def test_a_plot_with_no_value_fails(cli):
    assert cli("plot", "1/(x*(x - 1))", "x=0,1", "--out", "a.svg").status == 2
    assert not Path("a.svg").exists()
