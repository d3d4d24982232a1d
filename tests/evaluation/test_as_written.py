"""Values, refusals and reports that depend on how a statement was written."""

import itertools
import time

import pytest

import resolvent
from resolvent.derive.language import work
from resolvent.derive.language.errors import WorkLimitError
from resolvent.derive.language.time_limit import work_limit
from resolvent.evaluation import checking

MATRIX = {"sizes": {"n": "1"}, "matrices": {"X": "gaussian(n, n)"}}
RIDGE = """
[parameters]
lambda = "positive"
t = "(0, 1]"
[sizes]
d = "1"
n = "2"
[matrices]
X = "gaussian(n, d, variance=1/n)"
[unknowns]
m = "positive"
[system]
equations = ["1/m = lambda + 2/(2 + m)"]
[definitions]
df = "1 - lambda*m"
[claims]
root = "sqrt(t²) = t"
slip = '$(t + 1)^2 = t^2 + t + 1$'
"""


@pytest.mark.parametrize(
    ("source", "values", "expected"),
    [
        ("diff(E(relu(v*z)^2, z), v, 2)", {"v": 0}, 1),
        ("diff(E(arg(z - a), z), a)/(pi*normal_pdf(a))", {"a": "0.3"}, 1),
        ("diff(exp(x), x, 2)", {"x": 0}, 1),
        ("abs(expm1(1e-5))/(exp(1e-5) - 1)", {}, 1),
        ("limit(log(x)^20/exp(sqrt(log(x))), x, inf)", {}, 0),
        (
            {
                "parameters": {"s": "nonnegative"},
                "sizes": {"n": "1"},
                "matrices": {"S": "diagonal(n, values=[1, s])"},
                "outputs": {"value": "tr(inv(n*S + I))/n"},
            },
            {"s": 0},
            0.5,
        ),
    ],
)
def test_a_value_is_that_of_the_statement(source, values, expected):
    precise = resolvent.evaluate(source, values, digits=20)
    assert precise["value"] == expected and not precise.unsigned
    assert resolvent.evaluate(source, values)["value"] == pytest.approx(expected, rel=1e-13)


@pytest.mark.parametrize("source", ["x^2/x", "diff(abs(x), x)", "diff(E(abs(x*z), z), x)"])
def test_what_has_no_value_as_written_is_refused_by_eval_and_by_the_module(source):
    for digits in (None, 20):
        with pytest.raises(resolvent.InputError, match="x"):
            resolvent.evaluate(source, x=0, digits=digits)
    module = resolvent.derivation(source, check=False).evaluator
    assert module.evaluate(x=2).value == pytest.approx(
        float(resolvent.evaluate(source, x=2, digits=17)["value"])
    )
    with pytest.raises(ValueError):
        module.evaluate(x=0)


@pytest.mark.parametrize(
    "source",
    [
        "$A^T B$",
        r"$\operatorname{tr}[A]$",
        "$g(1 + x)$",
        r"$\mathbb{E}_z(z + 1)^2$",
        {"sizes": {"n": "1", "rows": "n - 1"}, "outputs": {"y": "rows/n"}},
        {"sizes": {"n": "1", "rows": "n^2"}, "outputs": {"y": "rows/n"}},
        {
            "parameters": {"t": "real"},
            "unknowns": {"m": "real"},
            "system": {"equations": ["m = t + diff(m, t)"]},
        },
        {"parameters": {"z": "real"}, "definitions": {"h": "1 + z"}, "outputs": {"y": "E(h^2, z)"}},
        {**MATRIX, "outputs": {"y": "E(tanh(X)^2, X)"}},
    ],
)
def test_text_with_two_readings_is_refused(source):
    with pytest.raises(resolvent.InputError, match=r"two readings|ambiguous"):
        resolvent.load(source)


def test_a_value_or_an_assumption_makes_a_name_a_number():
    assert resolvent.evaluate("$g(1 + x)$", g=2, x=3)["value"] == 8
    assert resolvent.verify("$g(1 + x) = g + g x$", assume={"g": "real"}).passed


@pytest.mark.parametrize("suffix", ["", ".html", ".md"])
def test_a_report_opens_with_the_problem_and_shows_each_claim_as_typed(cli, toml, tmp_path, suffix):
    run = cli("verify", toml(RIDGE), *(["--report", f"report{suffix}"] * bool(suffix)))
    text = (tmp_path / f"report{suffix}").read_text(encoding="utf-8") if suffix else run.out
    order = ["Domains", "Sizes", "gaussian(n, d, variance=1/n)", "Definitions", "Equations", "sqrt(t²) = t"]
    places = [text.index(part) for part in (*order, "sqrt(t^2) = t", "left - right = t")]
    assert places == sorted(places)


def test_the_json_has_the_problem_and_the_reading(cli, toml):
    found = cli("verify", toml(RIDGE), "--json").json
    (problem,), (root, slip) = found["problems"], found["claims"]
    assert problem["sections"]["domains"] == ["lambda > 0", "0 < t <= 1"]
    assert problem["sections"]["equations"] == ["1/m = lambda + 2/(2 + m)"]
    assert (root["typed"], root["statement"]) == ("sqrt(t²) = t", "sqrt(t^2) = t")
    assert (root["reading"], root["where"], root["signed"], slip["difference"]) == ("exact", [], True, "t")


@pytest.mark.slow
def test_a_racing_clock_changes_no_verdict(monkeypatch):
    claims = ["tanh(x)^2 <= x^2", "erf(x)^2 + exp(-x^2) >= 1", "limit(E(tanh(x*z)^2, z)/x^2, x, 0) = 1"]

    def verdicts():
        return [(v.verdict, v.signed) for claim in claims for v in resolvent.verify(claim).verdicts]

    before, ticks = verdicts(), itertools.count(step=100)
    monkeypatch.setattr(time, "process_time", lambda: next(ticks))
    monkeypatch.setattr(time, "perf_counter", lambda: next(ticks))
    spend = work.spend
    monkeypatch.setattr(
        work, "spend", lambda amount: (time.sleep(amount / 4) if amount > 1e-4 else 0, spend(amount))
    )
    assert verdicts() == before and "undecided" not in dict(before)


def test_a_work_limit_counts_work_and_not_time():
    with work_limit(0.01):
        time.sleep(0.2)
    start = work.done()
    with pytest.raises(WorkLimitError), work_limit(0.01):
        work.spend(5)
    assert work.done() - start == pytest.approx(0.01)


def test_the_choice_of_root_is_checked_at_every_point_of_a_sweep(monkeypatch):
    """The equation has three roots at just one point of the sweep, which a spot check would miss."""
    monkeypatch.setattr(checking, "SPOT_WORK", 0)
    source = {
        "parameters": {"b": "real"},
        "unknowns": {"m": "real"},
        "system": {"equations": ["m = tanh(b*m + 1/1000)"]},
    }
    sweep = [k / 50 for k in range(40)]
    assert not resolvent.evaluate(source, b=sweep).notes
    with pytest.raises(resolvent.InputError, match="three real roots"):
        resolvent.evaluate(source, b=[*sweep[:37], 2, *sweep[37:]])
