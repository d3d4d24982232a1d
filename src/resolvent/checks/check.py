"""One piece of evidence about a generated evaluator."""

from dataclasses import dataclass

ROUNDING = "rounding, printing, a solver that stopped early"
DERIVATION = "a wrong derivation"
STATEMENT = "a wrong potential, branch or scaling"


@dataclass(frozen=True)
class Check:
    """Every field is plain data: `dataclasses.asdict` gives the JSON."""

    name: str
    passed: bool
    # The kind of fault that this evidence can reveal.
    catches: str
    # One line: what was compared and how closely it agreed, or the first failure.
    detail: str
    # How many points were compared.
    points: int = 0
    # Every disagreement, each with the point at which to rerun it.
    failures: tuple[str, ...] = ()

    @property
    def verdict(self) -> str:
        return "pass" if self.passed else "FAIL" if self.points or self.failures else "no evidence"

    @property
    def row(self) -> tuple[str, str, str, str]:
        """As a table shows it."""
        return self.name, self.verdict, self.catches, self.detail
