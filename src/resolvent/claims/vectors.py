"""The verdict on a claim with a vector that has no value: it is about every vector."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from resolvent.claims.effort import Effort
from resolvent.derive.language.vectors import Vector
from resolvent.derive.proofs.finding import Finding

# Short ones come first, as they make the plainest witnesses. Then equal, zero, far apart and tiny entries.
PLAIN = ((2,), (1, -2), (0.5, 3, -1), (1, 1, 1), (0, 1), (-0.5,), (1000, -0.001, 30), (0.01, 0.02), (0, 0))
# The lengths of those that are drawn.
DRAWN = (5, 12, 40)
# Equal entries are the worst case of many bounds, which may fail only for long vectors.
FLAT = 1000


def _trials(vector: Vector, seed: int, shift: int) -> Iterator[Vector]:
    """Vectors with different shifts have the same lengths in turn, but other entries."""
    rng = np.random.default_rng([seed, shift])
    plain = [np.roll(entries, shift) * (1.0 + shift) for entries in PLAIN]
    drawn = [np.round(rng.choice((-1, 1), n) * np.exp(rng.normal(size=n)), 3) for n in DRAWN]
    for entries in (*plain[:3], drawn[0], *plain[3:], *drawn[1:], np.ones(FLAT)):
        entries = entries if vector.sign == "real" else np.abs(entries)
        yield vector.holding(np.where(entries == 0, 1e-6, entries) if vector.sign == "positive" else entries)


def typed(vector: Vector) -> str:
    """As the command line takes it."""
    assert vector.data is not None
    return ",".join(repr(float(x)).removesuffix(".0") for x in vector.data)


def decide_for_vectors(
    vectors: Sequence[Vector], effort: Effort, decide: Callable[[Effort], Finding]
) -> Finding:
    """`decide` judges the comparison once an effort binds each of the vectors. No trial proves anything."""
    choices = list(zip(*(_trials(v, effort.seed, k) for k, v in enumerate(vectors)), strict=True))
    if len(vectors) > 1:
        choices += [(choices[i][0], *choices[k][1:]) for i, k in ((1, 2), (2, 1))]
    held: list[tuple[int, Finding]] = []
    doubts = []
    for index, choice in enumerate(choices):
        bound = {vector.name: vector for vector in choice}
        share = effort.share(min(0.9, 1.5 / (len(choices) - index)))
        share = replace(share, functions={**effort.functions, **bound})
        found = effort.attempt(lambda: decide(share), 0.6, 3 * share.left + 0.3)  # noqa: B023
        found = found or Finding("undecided", "It takes too much work.")
        points = tuple(replace(c, functions={**c.functions, **bound}) for c in found.checkpoints)
        found = replace(found, checkpoints=points)
        named = found.naming({name: typed(vector) for name, vector in bound.items()})
        if found.verdict == "refuted":
            return named
        if found.verdict != "undecided":
            held.append((max(np.size(vector.data) for vector in choice), found))
        elif not found.is_void:
            doubts.append(named.evidence)
    subject = " and ".join(vector.name for vector in vectors)
    advice = f"To ask about one vector, pin it, as in {vectors[0].name}=@FILE."
    lengths, findings = [length for length, _ in held], [found for _, found in held]
    if doubts or max(lengths, default=0) < DRAWN[0]:
        doubt = doubts[0] if doubts else f"It has no value for the {subject} that were drawn."
        return Finding("undecided", f"It holds for {len(held)} of {len(choices)} trials. {doubt} {advice}")
    return Finding(
        "confirmed",
        f"It holds for {len(held)} trials of {subject}, with {min(lengths)} to {max(lengths)} entries. "
        + f"It is undefined for {len(choices) - len(held)} more. " * (len(held) < len(choices))
        + "No proof for every vector is attempted.",
        reading=findings[0].reading,
        where=tuple(c for c in findings[0].where if all(c in f.where for f in findings)),
        checkpoints=tuple(c for found in findings[:4] for c in found.checkpoints[:2]),
    )
