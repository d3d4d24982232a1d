"""Published systems through the command line, against values that were computed without Resolvent."""

import json

import pytest
from places import CASE_FILES

import resolvent

CASES = {
    case["name"]: case
    for file in ("fixed_points.json", "everyday.json")
    for case in json.loads((CASE_FILES / file).read_text())
}


def having(key):
    return [name for name, case in CASES.items() if key in case]


def evaluated(cli, toml, case, *flags):
    run = cli("eval", toml(case["toml"]), *case["at"], "--json", *flags)
    assert run.status == 0, run.err
    return run.json


def test_every_case_is_of_a_kind_that_is_run():
    assert sorted([*having("want"), *having("roots"), *having("transitions")]) == sorted(CASES)
    assert len(CASES) == 13


@pytest.mark.slow
@pytest.mark.parametrize("name", having("want"))
def test_values(cli, toml, name):
    case = CASES[name]
    outputs = evaluated(cli, toml, case)["outputs"]
    found = {output: float(outputs[output]) for output in case["want"]}
    wanted = {output: float(value) for output, value in case["want"].items()}
    assert found == pytest.approx(wanted, rel=10.0 ** -case["digits"], abs=0)


@pytest.mark.slow
@pytest.mark.parametrize("name", having("roots"))
def test_roots(cli, toml, name):
    roots = evaluated(cli, toml, CASES[name], "--roots")["roots"]
    found = sorted((float(root["outputs"]["q"]), root["stable"]) for root in roots)
    assert found == [(pytest.approx(float(r["q"]), rel=1e-8), r["stable"]) for r in CASES[name]["roots"]]


@pytest.mark.slow
@pytest.mark.parametrize("name", having("transitions"))
def test_transitions(cli, toml, name):
    found = evaluated(cli, toml, CASES[name], "--transitions")["transitions"]
    wanted = [(t["kind"], pytest.approx(float(t["at"]), rel=1e-8)) for t in CASES[name]["transitions"]]
    assert [(t["kind"], float(t["at"])) for t in found] == wanted


@pytest.mark.slow
def test_a_dense_system_of_thirty_unknowns_is_checked_within_the_budgets():
    half = range(15)
    equations = [
        f"1/{a}{i} = lambda + " + " + ".join(f"{b}{j}/{1 + abs(i - j)}" for j in half)
        for a, b in ("mn", "nm")
        for i in half
    ]
    unknowns = {f"{a}{i}": "positive" for a in "mn" for i in half}
    source = {"parameters": {"lambda": "positive"}, "unknowns": unknowns, "system": {"equations": equations}}
    checks = resolvent.derivation(source).checks
    assert [check.passed for check in checks] == [True, True]
