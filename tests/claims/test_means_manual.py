"""The files in docs/exact-means.md."""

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
