"""Verdicts as a Markdown table of errata."""

import re

from resolvent.reports.verdict import Verdicts


def escaped(text: str) -> str:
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
        lines.append(f"| {' | '.join(map(escaped, cells))} |")
    if result.unchecked:
        lines += ["", "Not checked:", ""]
        lines += [f"- {escaped(name)}: {escaped(why)}" for name, why in result.unchecked.items()]
    return "\n".join(lines) + "\n"


def document(result: Verdicts) -> str:
    blocks = [f"# {escaped(result.title)}", result.summary, escaped(result.preface)]
    for problem in result.problems:
        lines = (
            f"- {key}: {escaped('; '.join(text for text, _ in found))}"
            for key, found in problem.sections.items()
        )
        blocks += [f"## {escaped(result.heading(problem))}", "\n".join(lines)]
    blocks += ["## Verdicts" * bool(result.problems), errata_table(result)]
    return "\n\n".join(filter(None, blocks))
