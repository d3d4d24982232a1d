"""A failure costs only its point, and the checks never cost the value."""

import gc
import json
import pickle
import weakref
from pathlib import Path

import numpy as np
import pytest
import sympy as sp

import resolvent
from resolvent.derive.language import work
from resolvent.evaluation import checking, floating, prepared, values

POLE = """[parameters]
x = "real"
[outputs]
pole = "1/(x - 3/10) + 1/(x - 1)"
status = "2*x"
"""


def system(equation, unknown="real"):
    return {"parameters": {"b": "real"}, "unknowns": {"m": unknown}, "system": {"equations": [equation]}}


MAGNET = system("m = tanh(b*m + 1/1000)")
STARTED = system("m = tanh(b*m + 1/1000)", {"domain": "real", "start": 1})


@pytest.mark.parametrize("options", [[], ["--digits", 20]], ids=["float64", "digits"])
def test_a_pole_costs_one_cell(cli, toml, options):
    run = cli("eval", toml(POLE), "x=0,0.3,1,2", "--json", "--table", "t.csv", *options)
    assert (run.status, run.json["status"]) == (2, ["ok", "undefined", "undefined", "ok"])
    pole, double = run.json["outputs"].values()
    assert pole[1:3] == [None, None] and float(pole[3]) == pytest.approx(1 / 1.7 + 1, rel=1e-14)
    assert list(map(float, double)) == [0, 0.6, 2, 4]
    assert "2 of the 4 points failed" in run.err and "x=0.3" in run.err and "pole" in run.err
    header, _, row, *_ = Path("t.csv").read_text().splitlines()
    assert header == "x,pole,status,status_" and row.split(",")[1::2] == ["", "undefined"]


def test_a_status_is_shown_only_if_a_point_failed(cli):
    good, bad = (cli("eval", "1/x", x, "--table", "t.json") for x in ("x=1,2", "x=0,2"))
    assert (good.status, good.out.split()[:3], good.err) == (0, ["x", "value", "1.0"], "Wrote t.json.\n")
    assert bad.out.split() == ["x", "value", "status", "0.0", "nan", "undefined", "2.0", "0.5", "ok"]
    table = json.loads(Path("t.json").read_text())
    assert (table["outputs"], table["status"]) == ({"value": [None, "0.5"]}, ["undefined", "ok"])


def test_one_point_and_a_value_outside_the_domain_fail_as_a_whole(cli):
    for words in (["x=0"], ["x=-1,1", "--assume", "x=positive"], ["x=1,2", "--digits", 0]):
        run = cli("eval", "1/x", *words, "--json")
        assert (run.status, list(run.json)) == (2, ["error"])


def test_rows_of_points_and_limits(cli):
    Path("p.csv").write_text("a\n1\n0\n")
    for words in (["1/a"], ["sin(x)/x*a^2 + (1 - a)*abs(x)/x", "--limit", "x=0"]):
        run = cli("eval", *words, "--points", "p.csv", "--json")
        assert (run.status, run.json["outputs"]["value"]) == (2, ["1.0", None])


@pytest.mark.slow
@pytest.mark.parametrize("digits", [None, 15])
@pytest.mark.parametrize(
    ("source", "good", "bad", "status", "cause"),
    [
        (MAGNET, 0.5, 2, "several_roots", "three real roots"),
        (system("m^2 = b", "positive"), 4, -1, "no_convergence", "no positive root"),
        ("E(exp(b*z^2), z)", 0.25, 1, "(undefined|outside_domain)", "diverge"),
        ("E(z^2, z, law=normal(0, b))", 2, -1, "outside_domain", "variance"),
    ],
)
def test_each_cause_is_named(source, good, bad, status, cause, digits):
    found = resolvent.evaluate(source, b=[good, bad], on_error="nan", digits=digits)
    (name,) = found
    assert found.status[0] == "ok" and found.status[1] in status and list(found.failures) == [1]
    assert cause in found.failures[1] and f"b={bad}" in found.failures[1]
    assert np.isnan(found[name].astype(float)).tolist() == [False, True]
    assert dict(pickle.loads(pickle.dumps(found)).failures) == dict(found.failures)
    with pytest.raises(resolvent.InputError, match=cause):
        resolvent.evaluate(source, b=[good, bad], digits=digits)


def test_many_failures_are_told_briefly(cli, toml, monkeypatch):
    monkeypatch.setattr(checking, "FAILURE_WORK", 0.02)
    source = toml('[parameters]\nb = "real"\n[unknowns]\nm = "positive"\n[system]\nequations = ["m^2 = b"]')
    run = cli("eval", source, "b=-1:1:2000", "--json")
    assert run.json["status"] == ["no_convergence"] * 1000 + ["ok"] * 1000
    assert "1,000 of the 2,000" in run.err and len(run.err) < 600


def test_repairs_do_not_count_as_failures(monkeypatch):
    monkeypatch.setattr(checking, "FAILURE_WORK", 0.001)
    x = np.arange(-20.0, 0)
    np.testing.assert_allclose(resolvent.evaluate("sqrt(x)", x=x, on_error="nan")["value"], np.sqrt(x + 0j))


def test_a_point_that_runs_away_costs_only_itself(monkeypatch):
    once = floating.Solver._once

    def stalling(self, known, count, wanted):
        if 3 in known["x"]:
            raise floating.TimeLimitError("too long")
        return once(self, known, count, wanted)

    monkeypatch.setattr(floating.Solver, "_once", stalling)
    found = resolvent.evaluate("2*x", x=range(40), on_error="nan")
    assert list(found.failures) == [3] and found.status[3] == "timed_out" and "x=3" in found.failures[3]
    assert np.nansum(found["value"]) == 39 * 40 - 6


def test_options_leave_room_for_parameters_of_their_names():
    assert resolvent.evaluate("check + on_error", check=1, on_error=2, timeout=None)["value"] == 3
    with pytest.raises(resolvent.InputError, match='"raise" or "nan"'):
        resolvent.evaluate("x", x=1, on_error="skip")


def test_no_check_only_solves(cli, toml, monkeypatch):
    monkeypatch.setattr(checking, "checked_outputs", None)
    monkeypatch.setattr(values, "other_roots", None)
    found = resolvent.evaluate(STARTED, b=2, check=False)
    assert found["m"] == pytest.approx(np.tanh(2 * found["m"] + 0.001), rel=1e-14) and not found.notes
    assert cli("eval", "exp(x)", "x=0.1", "--no-check").status == 0
    assert cli("eval", "exp(x)", "x=0.1", "--no-check", "--digits", 20, "--json").json["signed"] == {
        "value": False
    }


def endless(*_, **__):
    work.spend(100)
    raise resolvent.PrecisionError("unsettled")


def test_a_check_that_runs_out_leaves_the_value_and_a_note(monkeypatch):
    monkeypatch.setattr(checking, "checked_outputs", endless)
    found = resolvent.evaluate(MAGNET | {"outputs": {"square": "m^2"}}, b=0)
    assert found["square"] == pytest.approx(np.tanh(0.001) ** 2, rel=1e-14)
    (note,) = found.notes
    assert "could not check" in note and "second route bears out square" in note


def test_the_second_route_withholds_a_wrong_value_at_every_call(monkeypatch):
    derived = prepared.derived

    def wrong(*arguments):
        problem = derived(*arguments)
        problem.kernels[0].outputs["value"] += 1
        return problem

    monkeypatch.setattr(prepared, "derived", wrong)
    model = resolvent.load("exp(x)")
    for _ in range(2):
        found = resolvent.evaluate(model, x=[1, 2, 3], on_error="nan")
        assert np.isnan(found["value"]).all() and all("disagree" in x for x in found.failures.values())


def test_a_loaded_model_is_derived_once_and_then_let_go(monkeypatch):
    calls, derived = [], prepared.derived
    monkeypatch.setattr(prepared, "derived", lambda *given: calls.append(1) or derived(*given))
    model = resolvent.load({"parameters": {"x": "real", "f": "function"}, "outputs": {"y": "f(x)"}})
    for x in (1, 2):
        for f in ("tanh", "exp"):
            assert resolvent.evaluate(model, x=x, f=f)["y"] == pytest.approx(getattr(np, f)(x), rel=1e-14)
    assert len(calls) == 2
    model.outputs["y"] = sp.S(7)
    assert resolvent.evaluate(model, x=1, f="exp")["y"] == 7
    (kept,) = map(weakref.ref, prepared._kept[id(model)][1].values())
    del model
    gc.collect()
    assert kept() is None


def test_later_calls_still_mind_the_other_roots(monkeypatch):
    monkeypatch.setattr(checking, "AGAIN_WORK", -1)
    magnet, started = resolvent.load(MAGNET), resolvent.load(STARTED)
    for b in (0.5, 0.6):
        assert not resolvent.evaluate(magnet, b=b).notes and not resolvent.evaluate(started, b=b).notes
    with pytest.raises(resolvent.InputError, match="three real roots"):
        resolvent.evaluate(magnet, b=2)
    assert "also holds" in resolvent.evaluate(started, b=2).notes[0]


PAIR = {
    "parameters": {"b": "positive"},
    "unknowns": {"x": "positive", "y": "positive"},
    "system": {"equations": ["x^3 + tanh(y) = b", "y^3 + y = tanh(x)"]},
    "outputs": {"total": "x^3 + tanh(y)"},
}


def test_balls_refine_the_root_when_their_own_search_is_too_long(monkeypatch):
    monkeypatch.setattr(checking, "SEARCH_WORK", 1e-4)
    found = resolvent.evaluate(PAIR, b=2)
    assert found["total"] == pytest.approx(2, rel=1e-14) and "confirms the root" in found.notes[0]


def test_every_call_says_that_a_root_repels(monkeypatch):
    source = system("m = 2*b*m - 1 + tanh(m)/10", {"domain": "real", "start": 1})
    model = resolvent.load(source | {"outputs": {"square": "m^2"}})
    for b in (2, 3):
        assert "repelling" in resolvent.evaluate(model, b=b).notes[-1]
        monkeypatch.setattr(floating, "evaluator", None)


def test_a_vector_that_was_changed_in_place_is_read_again():
    model = resolvent.load({"parameters": {"v": "vector"}, "outputs": {"mean": "E(x, x, law=empirical(v))"}})
    v = np.array([1.0, 2.0])
    assert resolvent.evaluate(model, v=v)["mean"] == 1.5
    v[0] = 4
    assert resolvent.evaluate(model, v=v)["mean"] == 3


def test_a_table_never_replaces_the_file_of_a_vector(cli, toml):
    Path("v.csv").write_text("1\n2\n")
    source = toml('[parameters]\nv = "vector"\n[outputs]\nmean = "E(x, x, law=empirical(v))"')
    run = cli("eval", source, "v=@v.csv", "--table", "v.csv", "--force")
    assert run.status == 2 and "is an input" in run.err and Path("v.csv").read_text() == "1\n2\n"
