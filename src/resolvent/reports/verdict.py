"""The results of `verify`, and what every form of a report says about them."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from html import escape
from typing import Any, Literal

from resolvent.derive.language.claims import Expected
from resolvent.derive.proofs.finding import Convergence, Outcome
from resolvent.reports.convergence import plot
from resolvent.reports.markup import briefly, definitions, witness
from resolvent.reports.mathml import formula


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

    @property
    def label(self) -> str:
        if self.expect == "refuted" and self.passed:
            return "refuted, as expected"
        if self.passed or self.expect == "holds":
            return self.verdict
        return f"{self.verdict}, but expected {self.expect}"

    @property
    def readings(self) -> dict[str, str]:
        """The claim as it was typed and as it was read, by heading."""
        found = {
            "As typed": self.typed if self.latex else "",
            "As read": self.statement,
            "About": "the limit of large sizes" * (self.reading == "limit"),
            "Where": ", ".join(self.where),
        }
        return {heading: text for heading, text in found.items() if text}

    @property
    def facts(self) -> dict[str, str]:
        """Where a claim fails and what to do about it, by heading."""
        left, right = map(briefly, self.sides or ("", ""))
        found = {
            "Breaks at": f"link {self.link}" if self.link else "",
            "Witness": ", ".join(f"{k} = {briefly(v)}" for k, v in (self.counterexample or {}).items()),
            "Left side": left,
            "Right side": right,
            "Difference": f"left - right = {self.difference}" * bool(self.difference),
            "Suggestion": self.suggestion,
            "Rerun": self.rerun,
        }
        return {heading: text for heading, text in found.items() if text}

    @property
    def badge(self) -> str:
        """The label as HTML, coloured by the outcome."""
        kind = "open" if self.verdict == "undecided" else "pass" if self.passed else "fail"
        kind = "erratum" if self.passed and self.verdict == "refuted" else kind
        return f'<b class="{kind}">{self.label}</b>'

    def _repr_html_(self) -> str:
        told = {**(self.readings if self.latex else {}), "Expected": self.expect}
        told |= {"Note": self.note, "Evidence": self.evidence, **self.facts}
        rows = {heading: escape(text) for heading, text in told.items() if text}
        if self.counterexample:
            rows["Witness"] = "".join(witness(*pair) for pair in self.counterexample.items())
        rows |= {key: f"<code>{rows[key]}</code>" for key in ("As typed", "Rerun") if key in rows}
        shown = formula(self.latex, self.statement)
        if self.latex:
            rows["As read"] = shown + f"<code>{rows['As read']}</code>" * (self.statement != self.typed)
            shown = ""
        steps = "".join(
            f"<li>{escape(step.reason)}{''.join(map(formula, step.latex, step.text))}</li>"
            for step in self.steps
        )
        return (
            f"<h2>{escape(self.name)}: {self.badge}</h2>{shown}{definitions(rows)}"
            + f"<details><summary>Steps</summary><ol>{steps}</ol></details>" * bool(steps)
            + "".join(
                f"<figure>{plot(data)}<figcaption>{escape(data.label)}</figcaption></figure>"
                for data in self.convergence
            )
        )


@dataclass(frozen=True)
class Problem:
    """What some claims are about. Under each heading are lines, as text and as LaTeX."""

    title: str
    claims: tuple[str, ...]
    sections: Mapping[str, tuple[tuple[str, str], ...]]


@dataclass(frozen=True, repr=False)
class Verdicts(Mapping[str, Verdict]):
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

    @property
    def summary(self) -> str:
        counts = "; ".join(f"{n} {label}" for label, n in Counter(v.label for v in self.verdicts).items())
        failed = sum(not verdict.passed for verdict in self.verdicts)
        ending = "Interrupted." if self.interrupted else f"{failed} did not pass." if failed else "Passed."
        return f"{len(self)} claim{'s' * (len(self) != 1)}: {counts}. {ending}"

    def heading(self, problem: Problem) -> str:
        return "The problem" + f": {problem.title}" * (len(self.problems) > 1)
