"""`plot --simulate`, against means that are known exactly at finite sizes."""

import csv

import numpy as np
import pytest
from places import EXAMPLES

from resolvent.cli import plot

WISHART = """
[parameters]
gamma = "positive"
s = { domain = "positive", default = 1 }
[sizes]
d = "1"
n = "1/gamma"
[matrices]
X = "gaussian(n, d, variance=s)"
[definitions]
S = "X.T @ X/n"
[outputs]
"""
SECOND = 'second = "tr(S @ S)/d"\n'


@pytest.fixture
def drawn(cli, toml, monkeypatch):
    """The run, and the figure's panels."""
    figures, save = [], plot.figure_files
    monkeypatch.setattr(plot, "figure_files", lambda *x: figures.append(x[1]) or save(*x))

    def run(outputs, *words, model=WISHART):
        result = cli("plot", toml(model + outputs), *words, "--simulate", "--out", "a.svg", "--json")
        assert result.status == 0, result.err
        return result, figures[-1].axes

    return run


def numbers(columns, *names):
    return (np.array(columns[name], float) for name in names)


@pytest.mark.slow
def test_points_are_finite_matrices_and_not_the_limit(drawn, tmp_path):
    run, (axes,) = drawn(SECOND, "gamma=0.1:2:50:log", "s=1,2", "--size", 8, "--repeats", 300)
    found = run.json["simulated"]
    gamma, s = numbers(found["parameters"], "gamma", "s")
    d, n = numbers(found["sizes"], "d", "n")
    mean, std, error, limit = numbers(found["outputs"]["second"], "mean", "std", "stderr", "limit")
    assert len(gamma) == 24 and set(d) == {8} and all(n == n.round()) and gamma == pytest.approx(d / n)
    assert limit == pytest.approx(s**2 * (1 + gamma)) and error == pytest.approx(std / 300**0.5)
    # The exact second moment of a Wishart matrix.
    assert np.abs((mean - s**2 * (1 + (d + 1) / n)) / error).max() < 4.5
    assert np.mean((mean - limit) / error) > 1.5

    assert axes.get_xscale() == "log"
    for line, (points, _, (bars,)), value in zip(axes.get_lines(), axes.containers, (1, 2), strict=False):
        assert points.get_color() == line.get_color() and points.get_ydata() == pytest.approx(
            mean[s == value]
        )
        assert [np.ptp(bar[:, 1]) for bar in bars.get_segments()] == pytest.approx(2 * std[s == value])
    caption = axes.figure.legends[0].get_texts()[0].get_text()
    assert len(axes.containers) == 2 and "deviation of 300 draws, with d = 8, n = 4 to 80" in caption

    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert [row["kind"] for row in rows] == ["limit"] * 100 + ["simulated"] * 24
    assert [(float(r["second"]), float(r["second_std"])) for r in rows[100:]] == [
        *zip(mean, std, strict=True)
    ]


def test_a_seed_fixes_the_points(drawn):
    runs = (drawn(SECOND, "s=1,2", "gamma=1/2", "--size", "n=10", "--seed", seed)[0] for seed in (3, 3, 4))
    first, again, other = (run.json["simulated"] for run in runs)
    assert first == again and first["outputs"] != other["outputs"] and first["sizes"]["d"] == ["5", "5"]


@pytest.mark.slow
@pytest.mark.parametrize("sweep", ["gamma=0.2:1.8:401", "gamma=0.25:4:13:log"])
def test_a_threshold_leaves_the_axes_readable(drawn, sweep):
    run, (axes,) = drawn('v = "norm(pinv(X))^2"', sweep, "--size", 40, "--repeats", 100)
    found = run.json["simulated"]
    d, n = numbers(found["sizes"], "d", "n")
    mean, error = numbers(found["outputs"]["v"], "mean", "stderr")
    # The mean of an inverse Wishart matrix.
    far = np.abs(n - d) > 8
    exact = np.minimum(n, d)[far] / (np.abs(n - d)[far] - 1)
    assert (n != d).all() and far.sum() >= 8 and np.abs((mean[far] - exact) / error[far]).max() < 4.5
    assert "inf" in run.json["outputs"]["v"] and 4 < axes.get_ylim()[1] < 100


@pytest.mark.slow
def test_unknowns_complex_outputs_and_covariances(drawn, tmp_path):
    model = WISHART.replace("[definitions]", 'C = "covariance(d)"\n[unknowns]\nk = "positive"\n[definitions]')
    outputs = 'a = "k*tr(S @ C)/d + 1j*tr(S)/d"\nb = "tr(C)/d"\n[system]\nequations = ["k^2 = 9*s^2"]'
    (tmp_path / "c.csv").write_text("1\n2\n6\n")
    run, panels = drawn(outputs, "s=1:2:5", "gamma=1/2", "C=@c.csv", "--size", 30, model=model)
    found = run.json["simulated"]
    (s,), (error,) = numbers(found["parameters"], "s"), numbers(found["outputs"]["a"], "stderr")
    mean = np.array([*map(complex, found["outputs"]["a"]["mean"])])
    assert (np.abs(mean - 9 * s**2 - 1j * s) < 4.5 * error).all()
    assert [len(axes.containers) for axes in panels] == [1, 1, 0] and "b is not simulated" in run.err


def test_points_that_cannot_be_drawn_are_named(cli, toml):
    words = "gamma=1,2,50", "--simulate", "--size", 20, "--out", "a.svg"
    run = cli("plot", toml(WISHART + SECOND + 'slope = "diff(second, gamma)"'), *words)
    assert run.status == 0 and "Nothing is simulated at gamma=50: a dimension would be below 3" in run.err
    assert "slope is not simulated: it is a derivative in gamma" in run.err
    assert "of 20 draws, with d = 20, n = 10 to 20. Seed 0." in run.out and run.out.count("±") == 3


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("gamma=1,2 --size 9", "belong to --simulate"),
        ("gamma=1 --simulate", "needs a swept parameter"),
        ("gamma=1:2:9 s=1:2:9 --simulate", "at most 8 values"),
        ("gamma=1,2 --simulate --roots", "plain curves"),
        ("gamma=1,2 --simulate --repeats 1", "two draws"),
        ("gamma=1,2 --simulate --size 1.5", "--size is a dimension"),
        ("gamma=1,2 --simulate --size p=9", "The sizes are d, n"),
        ("gamma=1,2 --simulate --size 900000", "too large"),
    ],
)
def test_refusals(cli, toml, tmp_path, words, cause):
    run = cli("plot", toml(WISHART + SECOND), *words.split(), "--out", "a.svg")
    assert run.status == 2 and cause in run.err and not (tmp_path / "a.svg").exists()


def test_a_model_without_matrices_is_refused(cli):
    run = cli("plot", EXAMPLES / "ridge.toml", "lambda=1,2", "phi=2", "--simulate", "--out", "a.svg")
    assert run.status == 2 and "nothing to simulate" in run.err and "no random matrix stands in" in run.err
