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


@pytest.mark.slow
@pytest.mark.parametrize("singular", ["(P - 17*I)", "((t - 17/3)*P)", "((t - 17)*P)", "((n - 37)*P)"])
def test_a_claim_that_fails_where_a_rank_drops_at_a_constant_is_not_confirmed(singular):
    claim = f"pinv({singular}) @ {singular} = I"
    document = {
        "parameters": {"t": "real"},
        "matrices": {"P": "positive_definite(n)"},
        "claims": {"c": claim},
    }
    assert resolvent.verify(document)["c"].verdict in ("refuted", "undecided")


def test_a_claim_at_a_numeric_size_is_signed():
    found = resolvent.verify(
        {"matrices": {"M": "matrix(2, 2)"}, "claims": {"c": "M^2 = tr(M)*M - det(M)*I"}}
    )["c"]
    assert found.passed and found.signed and "up to 1." not in found.evidence


def test_a_mean_that_divides_by_its_matrix_has_no_value_at_the_variance_0():
    document = {
        "parameters": {"t": "real"},
        "matrices": {"y": "gaussian(n, 1, variance=t^2)"},
        "outputs": {"v": "E(tr(y @ y.T @ y @ y.T)/norm(y)^2, y)"},
    }
    assert resolvent.evaluate(document, t=2, n=3)["v"] == 12
    with pytest.raises(resolvent.InputError, match="> 0"):
        resolvent.evaluate(document, t=0, n=3)
