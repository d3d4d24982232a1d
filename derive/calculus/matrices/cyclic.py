"""The linear relations between traces that follow from cyclicity, transposition and the rewriting rules."""

import heapq
from collections.abc import Iterator

import sympy as sp

from resolvent.derive.calculus.matrices.letters import Algebra, rotations
from resolvent.derive.calculus.matrices.rewriting import Polynomial, Rule, collected, minus, order, times
from resolvent.derive.language import work


class _Traces:
    """Gaussian elimination on sums of traces that vanish. The empty word is the number 1."""

    def __init__(self, algebra: Algebra) -> None:
        self.algebra = algebra
        self.rows: dict[str, tuple[Polynomial, set[Rule]]] = {}

    def canonical(self, p: Polynomial, size: sp.Expr) -> Polynomial:
        """The trace of p, each word turned to its first rotation."""
        return collected(
            (min(rotations(word)), c) if word else ("", c * self.algebra.scalar(size))
            for word, c in p.items()
        )

    def add(self, row: Polynomial, used: set[Rule]) -> None:
        field, rewriting = self.algebra.field, self.algebra.rewriting
        while row and (lead := max(row, key=order)) in self.rows:
            pivot, behind = self.rows[lead]
            rewriting.spend(len(pivot))
            row, used = minus(row, times(row[lead], pivot)), used | behind
        if not row:
            return
        if not lead:
            if field.learn(row[lead]):
                rewriting.rules_for_scalars |= used
        elif field.divides(row[lead]):
            self.rows[lead] = times(row[lead] ** -1, row), used

    def explore(self, word: str) -> Iterator[str]:
        """Add what each rotation of the word and of its transpose rewrites to, and yield the words met."""
        algebra = self.algebra
        forms = [(algebra.word(turn), algebra.shape(turn)[0]) for turn in rotations(word)]
        for form, size in [*forms, (algebra.transposed(algebra.word(word)), algebra.shape(word)[0])]:
            used: set[Rule] = set()
            same = self.canonical(algebra.rewriting.reduced(form, used), size)
            self.add(minus(algebra.word(word), same), used)
            yield from same

    def sources(self, word: str) -> Iterator[str]:
        """Longer words that a rule rewrites to a sum in which this one appears."""
        shape, turns = self.algebra.shape, rotations(word)
        for rule in self.algebra.rewriting.rules.values():
            work.spend(2e-7 * len(turns) * len(rule.tail))
            for part in rule.tail:
                for turn in turns:
                    if turn.startswith(part) and shape(turn)[0] == shape(rule.lead)[0]:
                        yield min(rotations(rule.lead + turn[len(part) :]))


def relate_traces(algebra: Algebra, words: int) -> None:
    """Give the field the relations between its traces that are found among at most `words` words."""
    traces = _Traces(algebra)
    # Words wait by the number of steps against the rules that led to them, and then by length.
    waiting = []
    for word, atom in list(algebra.traces.items()):
        start = min(rotations(word))
        traces.add({start: algebra.field.one, "": -atom}, set())
        waiting.append((0, len(start), start))
    heapq.heapify(waiting)
    seen = {""}
    while waiting and len(seen) <= words:
        distance, _, word = heapq.heappop(waiting)
        if word not in seen:
            seen.add(word)
            for other in set(traces.explore(word)) - seen:
                heapq.heappush(waiting, (distance, len(other), other))
            for other in set(traces.sources(word)) - seen:
                heapq.heappush(waiting, (distance + 1, len(other), other))
