"""Run the audit of each paper named, or of all, and write its errata into the paper's page."""

import sys
from pathlib import Path

import resolvent
from resolvent.reports.markdown import errata
from resolvent.studies import catalogue

START, END = "<!-- audit -->\n", "<!-- end -->"

if __name__ == "__main__":
    for name in sys.argv[1:] or catalogue.PAPERS:
        page, result = Path(__file__).with_name(f"{name}.md"), resolvent.verify(name)
        if not result.passed:
            sys.exit(f"{name}: {[verdict for verdict in result.verdicts if not verdict.passed]}")
        before, rest = page.read_text(encoding="utf-8").split(START)
        page.write_text(before + START + errata(result) + rest[rest.index(END) :], encoding="utf-8")
