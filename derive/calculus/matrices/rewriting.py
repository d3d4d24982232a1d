"""Noncommutative polynomials, and the completion of their relations to rewriting rules (Buchberger-Mora).

A word is a string, one character a matrix. All the words of a polynomial have one shape, which is that of
the identity that the empty word stands for. Every rule follows from the relations, complete or not.
"""

import heapq
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from itertools import count

from resolvent.derive.calculus.matrices.coefficients import Field, Ratio
from resolvent.derive.language import work
from resolvent.derive.language.errors import BeyondMethod
from resolvent.derive.language.shared import in_order

Polynomial = dict[str, Ratio]
MAX_WORDS = 4000
MAX_SPARE = 12
MAX_REWRITES = 150_000
REWRITE_WORK = 3e-5


def order(word: str) -> tuple[int, str]:
    return len(word), word


def content(p: Polynomial) -> Hashable:
    return frozenset((word, c.key) for word, c in p.items())


def collected(terms: Iterable[tuple[str, Ratio]]) -> Polynomial:
    result: Polynomial = {}
    for word, c in terms:
        result[word] = result[word] + c if word in result else c
    if len(result) > MAX_WORDS:
        raise BeyondMethod
    return {word: c for word, c in result.items() if c}


def times(c: Ratio, p: Polynomial, left: str = "", right: str = "") -> Polynomial:
    return collected((left + word + right, c * value) for word, value in p.items())


def minus(p: Polynomial, q: Polynomial) -> Polynomial:
    return collected([*p.items(), *((word, -c) for word, c in q.items())])


@dataclass(frozen=True, eq=False)
class Rule:
    """lead = tail, or 0 = tail if there is no lead. A rule with no parents is one of the given relations.

    `reason` names the fact that gave it, where that is neither a definition nor an overlap of its parents.
    """

    number: int
    lead: str
    tail: Polynomial
    parents: frozenset["Rule"]
    reason: str = ""


def ancestry(rules: Iterable[Rule]) -> list[Rule]:
    """The rules and all that they follow from, in the order in which they were found."""
    return sorted(in_order(rules, lambda rule: rule.parents), key=lambda rule: rule.number)


class Rewriting:
    def __init__(self, field: Field) -> None:
        self.field = field
        self.rules: dict[str, Rule] = {}
        # The rules behind the relations between scalars that the field has learnt.
        self.rules_for_scalars: set[Rule] = set()
        # The relations that are no rules, since their leading coefficients might vanish, as 0 = tail.
        self.spare: dict[Hashable, Rule] = {}
        self._lengths: list[int] = []
        self._overlaps: list[tuple[int, int, Rule, Rule, int]] = []
        self._numbers = count()
        self._rewrites = 0

    def spend(self, rewrites: int) -> None:
        work.spend(REWRITE_WORK * rewrites)
        self._rewrites += rewrites
        if self._rewrites > MAX_REWRITES:
            raise BeyondMethod

    def _match(self, word: str) -> tuple[int, Rule] | None:
        # A completion that never ends makes ever longer words, and then matching is most of the work.
        if cost := len(word) * len(self._lengths) // 60:
            self.spend(cost)
        for length in self._lengths:
            for start in range(len(word) - length + 1):
                if rule := self.rules.get(word[start : start + length]):
                    return start, rule
        return None

    def reduced(self, p: Polynomial, used: set[Rule]) -> Polynomial:
        """p, rewritten until no rule applies. The rules applied are added to `used`."""
        waiting, result = dict(p), {}
        while waiting:
            word = max(waiting, key=order)
            if not (c := waiting.pop(word)):
                continue
            if not (match := self._match(word)):
                result[word] = c
                continue
            start, rule = match
            used.add(rule)
            self.spend(len(rule.tail) + len(waiting) // 30)
            for middle, value in rule.tail.items():
                new = word[:start] + middle + word[start + len(rule.lead) :]
                waiting[new] = waiting[new] + c * value if new in waiting else c * value
        return result

    def add(self, relation: Polynomial, parents: Iterable[Rule] = (), reason: str = "") -> None:
        """Add the rule `relation` = 0. It is set aside if its leading coefficient might vanish."""
        waiting = [(relation, set(parents), reason)]
        while waiting:
            p, used, why = waiting.pop()
            p = self.reduced(p, used)
            if not p:
                continue
            lead = max(p, key=order)
            if not lead:
                if self.field.learn(p[lead]):
                    self.rules_for_scalars |= used
            elif self.field.divides(p[lead]):
                rule = Rule(next(self._numbers), lead, times(-(p.pop(lead) ** -1), p), frozenset(used), why)
                for old in [self.rules.pop(word) for word in list(self.rules) if lead in word]:
                    waiting.append((minus({old.lead: self.field.one}, old.tail), {old}, ""))
                self._insert(rule)
            elif len(self.spare) < MAX_SPARE:
                self.spare.setdefault(content(p), Rule(next(self._numbers), "", p, frozenset(used), why))

    def with_spare(self, p: Polynomial, used: set[Rule]) -> Polynomial:
        """p, after a single use of each spare relation: between two words, or solved for a shorter word."""
        for relation in self.spare.values():
            zero = relation.tail
            if p and (lead := max(zero, key=order)) in (top := max(p, key=order)):
                c, (left, _, right) = p[top] * zero[lead] ** -1, top.partition(lead)
                rest = self.reduced(minus(p, times(c, zero, left, right)), behind := {relation})
                if not rest and self.field.divides(Ratio(self.field, c.below)):
                    used |= behind
                    return {}
            solvable = [word for word, c in zero.items() if word and self.field.is_nonzero(c)]
            if solvable and any((lead := max(solvable, key=order)) in word for word in p):
                used.add(relation)
                for word, c in list(p.items()):
                    if lead in word:
                        left, _, right = word.partition(lead)
                        p = minus(p, times(c * zero[lead] ** -1, zero, left, right))
                p = self.reduced(p, used)
        return p

    def _insert(self, rule: Rule) -> None:
        self.rules[rule.lead] = rule
        self.spend(len(self.rules) * len(rule.lead) // 100)
        self._lengths = sorted({len(lead) for lead in self.rules})
        for other in self.rules.values():
            for first, second in dict.fromkeys([(rule, other), (other, rule)]):
                for shared in range(1, min(len(first.lead), len(second.lead))):
                    if first.lead.endswith(second.lead[:shared]):
                        length = len(first.lead) + len(second.lead) - shared
                        heapq.heappush(self._overlaps, (length, next(self._numbers), first, second, shared))

    def _current_overlaps(self) -> Iterator[tuple[Rule, Rule, int]]:
        while self._overlaps:
            _, _, first, second, shared = heapq.heappop(self._overlaps)
            if self.rules.get(first.lead) is first and self.rules.get(second.lead) is second:
                yield first, second, shared

    def complete(self, overlaps: int) -> None:
        """For the shortest words in which two rules overlap, equate the two rewritings, `overlaps` times."""
        one = self.field.one
        for _, (first, second, shared) in zip(range(overlaps), self._current_overlaps(), strict=False):
            left = times(one, first.tail, right=second.lead[shared:])
            self.add(minus(left, times(one, second.tail, left=first.lead[:-shared])), (first, second))
