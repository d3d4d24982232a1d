"""Verify claims that are composed at random, and compare each verdict with the known truth.

The exit status is 1 unless no verdict is wrong and at least 85% of the claims are decided.
"""

import argparse
import json
import os
import sys

from .compose import KINDS, SUITES, draw
from .score import passes, shown, summary, verified


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.random_claims", description=__doc__)
    parser.add_argument("--count", type=int, default=2000, help="how many claims to draw")
    parser.add_argument("--seed", type=int, default=0, help="a claim depends only on this and its index")
    parser.add_argument("--timeout", type=float, default=15, help="seconds for each claim")
    parser.add_argument("--suite", choices=SUITES, help="general by default, or the one that has --kind")
    parser.add_argument("--kind", choices=KINDS, help="keep only the drawn claims of this kind")
    parser.add_argument("--only", type=int, nargs="+", metavar="INDEX", help="draw just these claims")
    parser.add_argument("--show", action="store_true", help="print the claims as TOML, and verify nothing")
    parser.add_argument("--log", metavar="FILE", help="write one line of JSON for each verdict")
    options = parser.parse_args()

    suite = options.suite or next((name for name in SUITES if options.kind in SUITES[name]), "general")
    drawn = (
        draw(options.seed, index, suite) for index in dict.fromkeys(options.only or range(options.count))
    )
    claims = [claim for claim in drawn if options.kind in (None, claim.kind)]
    if not claims:
        parser.error("no claim is selected: raise --count, or leave out --kind")
    if options.show:
        print("\n".join(map(shown, claims)), end="")
        return 0
    records = []
    with open(options.log or os.devnull, "w", encoding="utf-8") as log:
        for record in verified(claims, options.timeout, options.seed):
            records.append(record)
            print(json.dumps(record._asdict()), file=log, flush=True)
            if record.wrong or not record.decided:
                label = "WRONG, " * record.wrong + record.verdict
                print(f"{shown(record)}# {label}: {record.evidence}\n", file=sys.stderr)
    print(summary(records))
    return 0 if passes(records) else 1


if __name__ == "__main__":
    sys.exit(main())
