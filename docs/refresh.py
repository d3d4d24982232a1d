"""Run the audit of each paper named, or of all, and write its errata into the paper's page.

With the name of a figure, or with no name, also draw it by the command that its page shows.
"""

import contextlib
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path
from textwrap import fill

import resolvent
from resolvent.cli.main import main
from resolvent.reports.markdown import escaped
from resolvent.reports.verdict import Verdict, Verdicts
from resolvent.studies import catalogue

START, END = "<!-- audit -->\n", "<!-- end -->"
DOCS = Path(__file__).resolve().parent
# The page of each figure.
FIGURES = {"double_descent.png": "random-matrices.md"}


def _typed(value: object) -> str:
    """A number or a matrix of a witness. What a Python claim draws has no short form."""
    if isinstance(value, list) and all(
        isinstance(row, list) and all(isinstance(x, str) for x in row) for row in value
    ):
        return str(value).replace("'", "")
    return value if isinstance(value, str) else ""


def _witness(verdict: Verdict) -> str:
    values = {name: _typed(value) for name, value in (verdict.counterexample or {}).items()}
    plain = ", ".join(f"{name} = {value}" for name, value in values.items()) if all(values.values()) else ""
    if verdict.convergence or not verdict.sides or max(map(len, verdict.sides)) > 30:
        return plain if "[[" in plain else verdict.evidence
    return f"{plain or verdict.evidence.rstrip('.')}: {verdict.sides[0]} against {verdict.sides[1]}"


def errata(result: Verdicts) -> str:
    """A row for each refuted statement and its corrections. The others are only named."""
    lines = ["| Claim | As printed | Witness | Correction |", "|---|---|---|---|"]
    rest = dict(result)

    def told(verdict: Verdict) -> str:
        is_short = verdict.latex and len(verdict.statement) < 90
        statement = (
            f"`{verdict.statement}`" if is_short else "" if verdict.latex else escaped(verdict.statement)
        )
        return f"{statement} {escaped(verdict.note)}".strip()

    for verdict in (v for v in result.verdicts if v.verdict == "refuted"):
        stem = rest.pop(verdict.name).name.removesuffix("-as-printed")
        repairs = [rest.pop(name) for name in list(rest) if name.startswith(f"{stem}-corrected")]
        corrections = " ".join(f"{told(repair) or repair.name} ({repair.verdict})" for repair in repairs)
        lines.append(f"| `{verdict.name}` | {told(verdict)} | {escaped(_witness(verdict))} | {corrections} |")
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
        *(f"- {escaped(n)}. {escaped(why)}" for n, why in result.unchecked.items()),
    ]
    return "\n".join(lines) + "\n"


def redraw(figure: str) -> None:
    page = (DOCS / FIGURES[figure]).read_text(encoding="utf-8")
    (command,) = re.findall(rf"^    resolvent (plot .*) --out {re.escape(figure)}$", page, re.MULTILINE)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(DOCS.parent):
        if status := main([*shlex.split(command), "--out", f"{folder}/{figure}"]):
            sys.exit(status)
        shutil.copyfile(f"{folder}/{figure}", DOCS / "figures" / figure)


if __name__ == "__main__":
    for name in sys.argv[1:] or [*catalogue.PAPERS, *FIGURES]:
        if name in FIGURES:
            redraw(name)
            continue
        page, result = Path(__file__).with_name(f"{name}.md"), resolvent.verify(name)
        if not result.passed:
            sys.exit(f"{name}: {[verdict for verdict in result.verdicts if not verdict.passed]}")
        before, rest = page.read_text(encoding="utf-8").split(START)
        page.write_text(before + START + errata(result) + rest[rest.index(END) :], encoding="utf-8")
