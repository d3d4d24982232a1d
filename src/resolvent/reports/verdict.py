"""The results of `verify`, as plain data."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, Literal

from resolvent.derive.language.claims import Expected
from resolvent.derive.proofs.finding import Convergence, Outcome


@dataclass(frozen=True)
class ShownStep:
    """A reason, and its formulas as text and as LaTeX."""

    reason: str
    text: tuple[str, ...]
    latex: tuple[str, ...]


@dataclass(frozen=True)
class Verdict:
    """One claim's verdict. `statement` is the claim as it was read, and `latex` is empty if that is prose."""

    name: str
    statement: str
    latex: str
    expect: Expected
    note: str
    verdict: Outcome = "undecided"
    evidence: str = ""
    steps: tuple[ShownStep, ...] = ()
    counterexample: Mapping[str, Any] | None = None
    # The two sides at the counterexample.
    sides: tuple[str, str] | None = None
    # In a chain, the number of the first link that breaks, from 1.
    link: int | None = None
    # A repair that has itself been verified.
    suggestion: str = ""
    # The command that finds the counterexample again.
    rerun: str = ""
    convergence: tuple[Convergence, ...] = ()
    seconds: float = 0.0
    # The claim as its author typed it.
    typed: str = ""
    # `limit` if it was read as one about large sizes.
    reading: Literal["exact", "limit"] = "exact"
    # The conditions that narrow it, beyond the declared domains.
    where: tuple[str, ...] = ()
    # Whether a second route, which evaluates the claim as it was written, agrees.
    signed: bool = False
    # left - right of the link that breaks, as a formula, if that is short.
    difference: str = ""

    @property
    def passed(self) -> bool:
        """Whether the verdict is the one expected."""
        return self.verdict in (("proved", "confirmed") if self.expect == "holds" else (self.expect,))

    def __repr__(self) -> str:
        return f"<{self.name}: {self.verdict}. {self.evidence}>"

    def _repr_html_(self) -> str:
        from resolvent.reports.page import section

        return section(self)


@dataclass(frozen=True)
class Problem:
    """What some claims are about. Under each heading are lines, as text and as LaTeX."""

    title: str
    claims: tuple[str, ...]
    sections: Mapping[str, tuple[tuple[str, str], ...]]


@dataclass(frozen=True)
class Verification(Mapping[str, Verdict]):
    """The verdicts by name, in the order of the source."""

    title: str
    verdicts: tuple[Verdict, ...]
    seed: int
    preface: str = ""
    # What an audit leaves out, and why.
    unchecked: Mapping[str, str] = field(default_factory=dict)
    # After Ctrl-C, the claims that had not finished are undecided.
    interrupted: bool = False
    problems: tuple[Problem, ...] = ()

    @property
    def passed(self) -> bool:
        return all(verdict.passed for verdict in self.verdicts)

    def __getitem__(self, name: str) -> Verdict:
        return {verdict.name: verdict for verdict in self.verdicts}[name]

    def __iter__(self) -> Iterator[str]:
        return (verdict.name for verdict in self.verdicts)

    def __len__(self) -> int:
        return len(self.verdicts)

    def __repr__(self) -> str:
        from resolvent.reports.wording import label, summary

        return "\n".join([*(f"{v.name}: {label(v)}" for v in self.verdicts), summary(self)])

    def _repr_html_(self) -> str:
        from resolvent.reports.page import problems
        from resolvent.reports.wording import summary

        return f"<p><b>{summary(self)}</b></p>{problems(self)}" + "".join(
            v._repr_html_() for v in self.verdicts
        )

    def report(self, path: str | PathLike[str], *, force: bool = False) -> None:
        """Write one self-contained HTML page, or a Markdown table if the name ends in .md."""
        from resolvent.reports.page import report_file, report_target
        from resolvent.reports.targets import check, write

        check([target := report_target(path, force)])
        write(report_file(target, self))
