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
