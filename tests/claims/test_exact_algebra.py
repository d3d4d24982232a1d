"""The cases of exact algebra, through the command line, and a sample of the textbook benchmark."""

import json
import tomllib

import pytest
from places import CASE_FILES, ROOT

import resolvent

CASES = json.loads((CASE_FILES / "exact_algebra.json").read_text(encoding="utf-8"))
TEXTBOOK = tomllib.loads((ROOT / "benchmarks" / "textbook.toml").read_text(encoding="utf-8"))
IDENTITIES = [name for name in TEXTBOOK["claims"] if not name.endswith("-slip")]


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_a_known_case(case, cli, toml):
    if "want" in case:
        outputs = cli("eval", toml(case["toml"]), *case["at"], "--json").json["outputs"]
        for name, value in case["want"].items():
            assert float(outputs[name]) == pytest.approx(float(value), rel=10.0 ** -case["digits"], abs=0)
        return
    (found,) = cli("verify", toml(case["toml"]), "--timeout", "15", "--json").json["claims"]
    assert found["verdict"] == (case["verdict"] if case["true"] else "refuted"), found["evidence"]
    assert found["signed"], found["evidence"]


def test_each_textbook_identity_has_a_slip():
    claims = TEXTBOOK["claims"]
    assert len(IDENTITIES) >= 100
    assert all(claims[f"{name}-slip"]["expect"] == "refuted" for name in IDENTITIES)


@pytest.mark.slow
def test_a_sample_of_the_textbook():
    names = IDENTITIES[::10]
    found = resolvent.verify(TEXTBOOK, claims=[*names, *(f"{name}-slip" for name in names)])
    assert [found[name].verdict for name in names] == ["proved"] * len(names)
    assert [found[f"{name}-slip"].verdict for name in names] == ["refuted"] * len(names)


def test_a_draw_that_refutes_a_claim_on_undeclared_sizes_says_what_else_was_meant():
    document = {"matrices": {"X": "gaussian(n, d, variance=1/n)"}, "claims": {"c": "tr(X.T @ X)/d = 1"}}
    found = resolvent.verify(document)["c"]
    assert found.verdict == "refuted" and "E(..., X)" in found.evidence and "[sizes]" in found.evidence
