"""Verdicts as a Markdown table of errata."""

import re
from textwrap import fill

from resolvent.reports.verdict import Verdict, Verdicts


def _text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$#~])", r"\\\1", " ".join(text.split()))


def errata_table(result: Verdicts) -> str:
    """The table, then the list of what was not checked."""
    lines = ["| Claim | Statement | Verdict | Witness or evidence | Note |", "|---|---|---|---|---|"]
    for verdict in result.verdicts:
        found = "; ".join(f"{key}: {text}" for key, text in verdict.facts.items() if key != "Rerun")
        evidence = found if verdict.counterexample else f"{verdict.evidence} {found}"
        read = "; ".join(f"{key}: {text}" for key, text in verdict.readings.items())
        cells = (
            verdict.name,
            read if verdict.latex else verdict.statement,
            verdict.label,
            evidence,
            verdict.note,
        )
        lines.append(f"| {' | '.join(map(_text, cells))} |")
    if result.unchecked:
        lines += ["", "Not checked:", ""]
        lines += [f"- {_text(name)}: {_text(why)}" for name, why in result.unchecked.items()]
    return "\n".join(lines) + "\n"


def document(result: Verdicts) -> str:
    blocks = [f"# {_text(result.title)}", result.summary, _text(result.preface)]
    for problem in result.problems:
        lines = (
            f"- {key}: {_text('; '.join(text for text, _ in found))}"
            for key, found in problem.sections.items()
        )
        blocks += [f"## {_text(result.heading(problem))}", "\n".join(lines)]
    blocks += ["## Verdicts" * bool(result.problems), errata_table(result)]
    return "\n\n".join(filter(None, blocks))


def _witness(verdict: Verdict) -> str:
    values = verdict.counterexample or {}
    plain = ", ".join(f"{name} = {value}" for name, value in values.items() if isinstance(value, str))
    if verdict.convergence or not verdict.sides or max(map(len, verdict.sides)) > 30:
        return verdict.evidence
    shown = plain if len(values) == sum(isinstance(value, str) for value in values.values()) else ""
    return f"{shown or verdict.evidence.rstrip('.')}: {verdict.sides[0]} against {verdict.sides[1]}"


def errata(result: Verdicts) -> str:
    """A row for each refuted statement and its corrections. The others are only named."""
    lines = ["| Claim | As printed | Witness | Correction |", "|---|---|---|---|"]
    rest = dict(result)

    def told(verdict: Verdict) -> str:
        is_short = verdict.latex and len(verdict.statement) < 90
        statement = (
            f"`{verdict.statement}`" if is_short else "" if verdict.latex else _text(verdict.statement)
        )
        return f"{statement} {_text(verdict.note)}".strip()

    for verdict in (v for v in result.verdicts if v.verdict == "refuted"):
        stem = rest.pop(verdict.name).name.removesuffix("-as-printed")
        repairs = [rest.pop(name) for name in list(rest) if name.startswith(f"{stem}-corrected")]
        corrections = " ".join(f"{told(repair) or repair.name} ({repair.verdict})" for repair in repairs)
        lines.append(f"| `{verdict.name}` | {told(verdict)} | {_text(_witness(verdict))} | {corrections} |")
    for outcome in ("proved", "confirmed", "undecided"):
        if names := [name for name, verdict in rest.items() if verdict.verdict == outcome]:
            lines += [
                "",
                fill(f"**{outcome.capitalize()}:** {', '.join(names)}.", 120, break_on_hyphens=False),
            ]
    lines += [
        "",
        "**Not checked:**",
        "",
        *(f"- {_text(n)}. {_text(why)}" for n, why in result.unchecked.items()),
    ]
    return "\n".join(lines) + "\n"
