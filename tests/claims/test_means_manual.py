"""The files in docs/exact-means.md, and the degree that it promises."""

import re

import pytest
from places import ROOT

FILES = re.findall(r"^```toml\n(.*?)^```", (ROOT / "docs" / "exact-means.md").read_text("utf-8"), re.M | re.S)


@pytest.mark.slow
@pytest.mark.parametrize("number", range(2))
def test_every_claim_is_proved_or_refuted_as_the_page_says(number, cli, toml):
    status, printed, *_ = cli("verify", toml(FILES[number]))
    assert status == 0, printed
    assert not re.search("undecided|confirmed", printed)


@pytest.mark.slow
def test_a_claim_of_degree_eight_is_proved(cli, toml):
    lhs, rhs = (" @ ".join(f"W @ {name}" for name in word) for word in ("ABCDACBD", "DABCDACB"))
    matrices = "".join(f'{name} = "matrix(d, d)"\n' for name in "ABCD")
    text = f'[matrices]\nW = "wigner(d)"\n{matrices}[claims]\nc = "E(tr({lhs}), W) = E(tr({rhs}), W)"\n'
    status, printed, *_ = cli("verify", toml(text))
    assert status == 0 and "proved" in printed, printed
