"""Verdicts on the claims, and their tally against the truth."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import resolvent

from .compose import KINDS, Claim
from .notation import toml

BATCH = 40
VERDICTS = ("proved", "confirmed", "refuted", "undecided")
DECIDED_TARGET = 0.85


class Record(NamedTuple):
    index: int
    kind: str
    document: dict[str, Any]
    truth: bool
    verdict: str
    signed: bool
    seconds: float
    evidence: str

    @property
    def decided(self) -> bool:
        return self.verdict != "undecided"

    @property
    def wrong(self) -> bool:
        return self.decided and self.truth == (self.verdict == "refuted")


def shown(claim: Claim | Record) -> str:
    return f"# {claim.index}: {claim.kind}, {str(claim.truth).lower()}\n{toml(claim.document)}"


def verified(claims: Sequence[Claim], timeout: float, seed: int) -> Iterator[Record]:
    for start in range(0, len(claims), BATCH):
        batch = [(claim, refusal(claim)) for claim in claims[start : start + BATCH]]
        documents = [claim.document for claim, cause in batch if not cause]
        results = resolvent.verify(documents, timeout=timeout, seed=seed) if documents else None
        for claim, cause in batch:
            if cause or results is None:
                yield Record(*claim[:4], "undecided", False, 0, f"It is refused: {cause}")
            else:
                found = results[claim.name]
                yield Record(*claim[:4], str(found.verdict), found.signed, found.seconds, found.evidence)


def refusal(claim: Claim) -> str:
    """Why the claim cannot be read, if so. It then counts as undecided."""
    try:
        resolvent.load(claim.document)
    except resolvent.InputError as error:
        return str(error)
    return ""


def passes(records: Sequence[Record]) -> bool:
    return not any(r.wrong for r in records) and sum(r.decided for r in records) >= DECIDED_TARGET * len(
        records
    )


def share(flags: Sequence[bool]) -> str:
    return f"{sum(flags)} of {len(flags)}" + (f", {sum(flags) / len(flags):.1%}" if flags else "")


def summary(records: Sequence[Record]) -> str:
    lines = [
        "| Kind | Claims | Proved | Confirmed | Refuted | Undecided | Wrong | Signed |",
        "|---" * 8 + "|",
    ]
    for kind in (*KINDS, "all"):
        if group := [r for r in records if kind in (r.kind, "all")]:
            counts = [sum(r.verdict == verdict for r in group) for verdict in VERDICTS]
            cells = kind, len(group), *counts, sum(r.wrong for r in group), sum(r.signed for r in group)
            lines.append(f"| {' | '.join(map(str, cells))} |")
    firm = [r.signed for r in records if r.verdict in ("proved", "refuted")]
    lines += [
        "",
        f"Decided: {share([r.decided for r in records])} (target: at least {DECIDED_TARGET:.0%})",
        f"Wrong verdicts: {sum(r.wrong for r in records)} (target: 0)",
        f"Signed, of those proved or refuted: {share(firm)} (aim: 90%)",
        f"Signed, of those decided: {share([r.signed for r in records if r.decided])}",
    ]
    return "\n".join(lines)
