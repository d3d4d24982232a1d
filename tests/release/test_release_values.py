"""The examples and the manual's commands give the values and verdicts that the release printed."""

import shlex
from decimal import Decimal

import pytest
from release_support import SOURCES, assert_columns, recorded, workspace  # noqa: F401

VALUES = recorded("values.json")
VERDICTS = recorded("verdicts.json")
ALLOWED = {"proved": {"proved"}, "confirmed": {"confirmed", "proved"}, "refuted": {"refuted"}}
SLOW = {"eval two-layer beta1=1 gamma0=2 --limit noise_var=0", "verify examples/ridge_by_hand.toml"}


def cases(commands):
    return [pytest.param(command, marks=[pytest.mark.slow] * (command in SLOW)) for command in commands]


def test_the_command_of_every_example_is_covered():
    examples = list(SOURCES.glob("examples/*.toml"))
    assert len(examples) == 18
    lines = [path.read_text(encoding="utf-8").splitlines()[0] for path in examples]
    commands = {line.removeprefix("# resolvent ") for line in lines}
    # The one left is run in test_release_commands.py.
    assert commands - VALUES.keys() - VERDICTS.keys() == {"derive examples/ridge.toml"}


@pytest.mark.slow
@pytest.mark.parametrize("command", cases(VALUES))
def test_values(cli, command):
    run = cli(*shlex.split(command), "--json")
    assert run.status == 0, run.err
    for part, columns in VALUES[command].items():
        assert_columns(run.json[part], columns)
    if "--digits 50" in command:
        for name, text in VALUES[command]["outputs"].items():
            got, expected = Decimal(run.json["outputs"][name]), Decimal(text)
            assert len(got.as_tuple().digits) == 50
            assert abs(got - expected) <= Decimal(10) ** (expected.adjusted() - 49)


@pytest.mark.slow
@pytest.mark.parametrize("command", cases(VERDICTS))
def test_verdicts(cli, command):
    expected = VERDICTS[command]
    run = cli(*shlex.split(command), "--json")
    assert run.status == expected["status"], run.out
    assert run.json["passed"] is (run.status == 0)
    claims = {claim["name"]: claim for claim in run.json["claims"]}
    assert claims.keys() == expected["verdicts"].keys()
    for name, verdict in expected["verdicts"].items():
        assert claims[name]["verdict"] in ALLOWED[verdict], claims[name]
        assert bool(claims[name]["counterexample"]) == (verdict == "refuted"), claims[name]
