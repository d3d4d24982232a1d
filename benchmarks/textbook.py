"""Textbook identities and their slips: how many are proved, and whether every slip is refuted.

    python benchmarks/textbook.py [NAME ...]

The exit status is 1 unless 90% of the identities are proved, every slip is refuted and no verdict is wrong.
"""

import argparse
import statistics
import sys
from pathlib import Path

import resolvent

CLAIMS = Path(__file__).with_suffix(".toml")
VERDICTS = ("proved", "confirmed", "refuted", "undecided")
PROVED_TARGET = 0.9


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="verify just these claims")
    found = list(resolvent.verify(CLAIMS, claims=parser.parse_args().names, timeout=15).values())
    slips = [claim for claim in found if claim.expect == "refuted"]
    identities = [claim for claim in found if claim.expect != "refuted"]
    print("| | Claims | Proved | Confirmed | Refuted | Undecided | Signed | Median s | Longest s |")
    print("|---" * 9 + "|")
    for label, group in (("Identities", identities), ("Slips", slips)):
        counts = [sum(claim.verdict == verdict for claim in group) for verdict in VERDICTS]
        seconds = [claim.seconds for claim in group] or [0.0]
        cells = label, len(group), *counts, sum(claim.signed for claim in group)
        print(f"| {' | '.join(map(str, cells))} | {statistics.median(seconds):.2f} | {max(seconds):.1f} |")
    unproved = [claim for claim in identities if claim.verdict != "proved"]
    missed = [claim for claim in slips if claim.verdict != "refuted"]
    for claim in (*unproved, *missed):
        print(f"\n{claim.name} is {claim.verdict}. {claim.evidence}")
    is_wrong = any(claim.verdict == "refuted" for claim in identities)
    return int(is_wrong or bool(missed) or len(unproved) > (1 - PROVED_TARGET) * len(identities))


if __name__ == "__main__":
    sys.exit(main())
