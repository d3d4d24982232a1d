"""The audits reach the verdicts that the notes on each paper expect, and the manual shows them."""

import re
import runpy

import pytest
from places import ROOT

import resolvent
from resolvent.api.verification import gather

HOLD = {
    "seroussi-zeitouni": ["eq-7", "eq-8", "eq-10", "eq-25", "eq-30", "eq-44", "eq-45", "lemma-5.5"],
    "kuzborskij": ["proposition-1", "proposition-2", "lemma-2"],
}
FAIL = {
    "seroussi-zeitouni": ["xi-as-printed", "remark-3.2-b2", "eq-12", "lemma-5.3", "eq-73"],
    "kuzborskij": ["theorem-2", "corollary-1", "lemma-3", "proposition-3", "lemma-1"],
}


@pytest.mark.parametrize("paper", HOLD)
def test_names_are_distinct(paper):
    names = [entry.name for entry in gather(paper).entries]
    assert len(set(names)) == len(names)
    assert {*HOLD[paper], *FAIL[paper]} <= set(names)


def test_a_witness_can_be_rerun(cli):
    (claim,) = cli("verify", "seroussi-zeitouni", "--claim", "eq-73", "--json").json["claims"]
    assert float(claim["counterexample"]["noise_var"]) < 1
    (again,) = cli(*claim["rerun"].split()[1:], "--json").json["claims"]
    assert (again["verdict"], again["sides"]) == ("refuted", claim["sides"])


@pytest.mark.slow
def test_a_limit_is_tried_in_every_region():
    # It holds where the search starts, and fails only for beta1·gamma0 > 1.
    name = "remark-3.2-b2-many-samples"
    found = resolvent.verify("seroussi-zeitouni", claims=name, timeout=120)[name].counterexample
    assert float(found["beta1"]) * float(found["gamma0"]) > 1 > float(found["gamma0"])


def claims_in(table):
    return re.findall(r"^\| `([^`]+)`", table, flags=re.MULTILINE)


@pytest.mark.slow
@pytest.mark.parametrize("paper", HOLD)
def test_whole_audit(paper):
    result = resolvent.verify(paper, timeout=180)
    assert [verdict for verdict in result.verdicts if not verdict.passed] == []
    assert all(result[name].verdict in ("proved", "confirmed") for name in HOLD[paper])
    assert all(result[name].verdict == "refuted" and result[name].counterexample for name in FAIL[paper])
    assert result.unchecked
    errata = runpy.run_path(ROOT / "docs" / "refresh.py")["errata"]
    page = (ROOT / "docs" / f"{paper}.md").read_text(encoding="utf-8")
    assert claims_in(page.partition("<!-- audit -->")[2].partition("<!-- end -->")[0]) == claims_in(
        errata(result)
    )
