"""Claims as pytest cases."""

from collections.abc import Callable
from typing import Any

from resolvent.api.verification import Claims, gather, verify
from resolvent.derive.language.precision import exclusive


@exclusive
def pytest_cases(source: Claims, **options: Any) -> Callable[[str], None]:
    """`test_claims = pytest_cases("paper.toml")` makes one test of each claim. Options go to `verify`."""
    import pytest

    entries = gather(source, options.get("assume"), options).entries

    @pytest.mark.parametrize("name", [entry.name for entry in entries])
    def test_claim(name: str) -> None:
        found = verify(source, claims=name, **options)[name]
        if not found.passed:
            lines = [f"{name} is {found.verdict} (expect = {found.expect})", found.statement, found.evidence]
            if found.counterexample:
                lines.append(f"Counterexample: {found.counterexample}; sides: {found.sides}")
            pytest.fail("\n".join([*lines, found.rerun]), pytrace=False)

    return test_claim
