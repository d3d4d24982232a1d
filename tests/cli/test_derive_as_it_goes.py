"""A later time-out loses no step, and the checks keep to their budget."""

import pytest
import sympy as sp

import resolvent
from resolvent.api import deriving
from resolvent.checks import run as checks
from resolvent.checks.accuracy import Budget, module_outputs
from resolvent.checks.points import kernel_points
from resolvent.derive.language import work
from resolvent.derive.language.errors import TimeLimitError
from resolvent.derive.language.points import sample_points
from resolvent.evaluation.sources import derived


def too_long(*_, **__):
    raise TimeLimitError("It ran past the time limit.")


@pytest.mark.parametrize("stage", ["generate", "run_checks"])
def test_a_time_out_loses_no_step(cli, monkeypatch, stage):
    monkeypatch.setattr(deriving, stage, too_long)
    text, latex, json = (cli("derive", "2*x", *flag) for flag in ([], ["--latex"], ["--json"]))
    assert (text.status, latex.status, json.status) == (2, 2, 2)
    assert "value = 2*x" in text.out and ("Wrote" in text.out) == (stage == "run_checks")
    assert latex.out.startswith("\\begin{enumerate}") and latex.out.endswith("\\end{enumerate}\n")
    assert json.json["steps"] and "time limit" in json.json["error"]
    assert ("file" in json.json) == (stage == "run_checks")


def test_the_pieces_add_up_to_the_whole(cli):
    result = resolvent.derivation("exp(x) - 1", check=False)
    assert "loses digits" in str(result)
    assert cli("derive", "exp(x) - 1", "--no-check").out.startswith(f"{result}\n\nWrote")
    assert cli("derive", "exp(x) - 1", "--no-check", "--latex").out == f"{result.latex()}\n"


def test_a_check_says_what_its_budget_left_out(cli, monkeypatch):
    exact = checks.kernel_values
    monkeypatch.setattr(checks, "kernel_values", lambda *given: work.spend(2.5) or exact(*given))
    first = resolvent.derivation("2*x").checks[0]
    assert (first.passed, first.points) == (True, 3) and "29 left out" in first.detail
    monkeypatch.setattr(checks, "ACCURACY", Budget(1, 1))
    run = cli("derive", "2*x")
    assert run.status == 1 and "no evidence" in run.out and "could compare nothing" in run.err


def test_the_work_of_a_module_counts():
    module = resolvent.derivation("2*x", check=False).evaluator
    numpy, start = module.np, work.done()
    assert module_outputs(module, ["value"], {"x": sp.S(2)}) == ("ok", {"value": 4})
    assert work.done() > start and module.np is numpy


def test_no_sampled_sum_is_enormous():
    source = {
        "parameters": {"n": "positive integer", "x": "positive"},
        "outputs": {"s": "sum(tanh(k*x), k, 1, n)"},
    }
    (kernel,) = derived(resolvent.load(source), {}, 60).kernels
    points, drawn = kernel_points(kernel, 40, 0), sample_points(kernel.parameters, 40, 0)
    assert max(p["n"] for p in points) <= 100 < max(p["n"] for p in drawn)
    assert [p["x"] for p in points] == [p["x"] for p in drawn]
    assert {p["n"] for p in kernel_points(kernel, 4, 0, {"n": sp.S(5000)})} == {5000}
