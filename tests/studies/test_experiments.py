"""The commands that run experiments and draw their figures."""

import csv
from pathlib import Path

import pytest

import resolvent
from resolvent.studies import journal

SMALL_SGD = ["d=5", "width=5", "student=6", "epochs=2", "teachers=2", "gamma0=0.5,1", "activation=tanh"]


def table(name):
    with Path(name).open() as file:
        return list(csv.DictReader(file))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("figure", "place", "want"),
    [
        ("figure-2", ("snr", "10,20"), (0.057916, 0.058546, 0.116893)),
        ("figure-3", ("gamma0", "2,3"), (0.171107, 0.191358, 0.278819)),
    ],
)
def test_figures_hold_the_values_of_the_notes(cli, figure, place, want):
    run = cli("plot", figure, "=".join(place), "activation=relu", "d=10", "draws=3", "--out", "f.svg")
    assert run.status == 0
    first, *_, last = table("f.csv")
    assert [float(first[name]) for name in ("B1", "B2", "bayes")] == pytest.approx(want, abs=1e-6)
    assert float(last["finite_B2_error"]) > 0
    assert "Curves" in Path("f.svg").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    "words",
    [
        ["figure-4", "activation=relu", "d=10", "draws=2", "--out", "f.pdf"],
        ["figure-5", *SMALL_SGD, "--out", "f.png"],
        ["figure-6", *SMALL_SGD, "--out", "f.png"],
        ["tightness", "activation=relu", "--out", "f.png"],
    ],
)
def test_a_figure_comes_with_its_data_and_leaves_no_journal(cli, words):
    assert cli("plot", *words).status == 0
    assert len(table("f.csv")) > 1
    assert sorted(path.name for path in Path().glob("[!.]*")) == sorted([words[-1], "f.csv"])


def test_tightness_matches_the_notes():
    found = resolvent.simulate("tightness", activation="relu", beta1=1, noise_var=0.02, gamma0="0.1,0.5,4")
    assert found["ratio"].round(2).tolist() == [0.02, 0.11, 0.77]


def test_finished_pieces_survive_an_interruption(cli, monkeypatch):
    words = ["simulate", "sgd", *SMALL_SGD, "--json", "--table", "t.csv"]
    record, calls = journal.Journal.record, []

    def counted(self, *arguments):
        record(self, *arguments)
        calls.append(arguments)
        if len(calls) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(journal.Journal, "record", counted)
    stopped = cli(*words)
    assert stopped.status == 130 and "t.csv.partial" in stopped.err
    resumed = cli(*words)
    assert len(calls) == 2
    assert resumed.json["outputs"] == cli(*words).json["outputs"]


def test_an_activation_stays_text_in_csv(cli):
    cli("simulate", "fisher-rank", "widths=2,2,1", "activation=-tanh(x)", "--table", "t.csv")
    assert table("t.csv")[0]["activation"] == "'-tanh(x)"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["simulate", "van-tree"], "van-trees"),
        (["simulate", "van-trees", "widths=5,5"], "single output"),
        (["simulate", "van-trees", "sample=5"], "samples"),
        (["simulate", "van-trees", "samples=2.5"], "whole number"),
        (["simulate", "van-trees", "noise_var=0"], "above 0"),
        (["simulate", "van-trees", "activation=sign"], "jumps"),
        (["simulate", "fisher-rank", "widths=500,500,1"], "limit is"),
        (["simulate", "sgd", "prior=cauchy"], "uniform"),
        (["plot", "van-trees", "--out", "f.png"], "no figure"),
        (["eval", "van-trees"], "resolvent simulate"),
    ],
)
def test_bad_input_names_the_cause(cli, words, cause):
    run = cli(*words)
    assert run.status == 2 and cause in run.err


def test_list_shows_the_experiments_and_their_settings(cli):
    assert "van-trees" in cli("list", "--json").json["experiments"]
    assert cli("list", "figure-6", "--json").json["settings"]["student"]["default"] == "150"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("values", "limit", "name", "want"),
    [
        ({"activation": "relu", "beta1": 1, "gamma0": 2}, {"noise_var": 0}, "B2", 0.129795),
        ({"activation": "linear", "beta1": 1, "gamma0": 2}, {"noise_var": 0}, "B2", 0.25),
        ({"activation": "relu", "gamma0": 0.5, "noise_var": 0.1}, {"beta1": "inf"}, "B2", 0.180741),
        ({"activation": "relu", "beta1": 1, "noise_var": 0.1}, {"gamma0": "inf"}, "B1", 0.25),
    ],
)
def test_limits_of_the_bounds_match_the_notes(values, limit, name, want):
    assert resolvent.evaluate("two-layer", values, limit=limit)[name] == pytest.approx(want, abs=1e-6)
