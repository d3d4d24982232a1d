"""Proof of an identity by rewriting the difference of its sides to zero."""

from collections.abc import Iterable

import sympy as sp

from resolvent.derive.calculus.matrices.cyclic import relate_traces
from resolvent.derive.calculus.matrices.letters import Algebra
from resolvent.derive.calculus.matrices.rewriting import Polynomial, Rule, ancestry, collected, minus
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import BeyondMethod
from resolvent.derive.language.printing import text
from resolvent.derive.language.steps import Step, equal

# The overlaps to resolve, and the words of traces to explore, before each attempt.
ROUNDS = ((0, 0), (0, 10), (20, 20), (40, 40), (80, 80), (160, 160), (320, 320), (640, 320), (1280, 320))


def pinned_symbols(*sides: sp.Basic) -> set[sp.Basic]:
    """The parameters under a square root."""
    statement = sp.Tuple(*sides)
    roots = [*statement.atoms(m.SquareRoot), *(p for p in statement.atoms(sp.Pow) if not p.exp.is_integer)]
    return {symbol for root in roots for symbol in root.free_symbols}


def continuity(algebra: Algebra) -> list[Step]:
    divisors = ", ".join(map(text, algebra.field.by_continuity.values()))
    reason = f"Where a divisor vanishes ({divisors}) and both sides are defined, they agree by continuity."
    return [Step(reason)] if divisors else []


def _steps(algebra: Algebra, difference: sp.Basic, used: set[Rule]) -> list[Step]:
    def shown(rule: Rule) -> sp.Eq:
        return equal(algebra.spelt(rule.lead), algebra.shown(rule.tail, algebra.shape(rule.lead)))

    field, rules = algebra.field, ancestry(used | algebra.rewriting.rules_for_scalars)
    blocks = [
        Step(
            f"{', '.join(text(algebra.spelt(column)) for column in columns)} are the block columns of the "
            f"identity, of widths {', '.join(map(text, sizes))}."
        )
        for sizes, columns in algebra.partitions.items()
    ]
    stages = [
        Step("Expand the difference of the two sides.", (difference,)),
        Step(
            "By definition, each solved for its longest product:",
            tuple(shown(r) for r in rules if not r.parents),
        ),
        Step(
            "Rewrite one product in two ways by the rules so far, and equate the results.",
            tuple(shown(rule) for rule in rules if rule.parents),
        ),
        Step(
            "A trace is unchanged by cyclic shifts and by transposition, and tr I is the size. Hence:",
            tuple(equal(field.meanings[index], field.shown(value)) for index, value in field.solved),
        ),
    ]
    if not rules and not field.solved and not field.unsolved:
        return [
            *blocks,
            Step("Expanded, with transposes and inverses of products taken apart, the sides agree."),
        ]
    ending = Step("These rules rewrite the difference to 0.")
    return [*blocks, *(step for step in stages if step.formulas), ending, *continuity(algebra)]


def rewrite_to_zero(lhs: sp.Basic, rhs: sp.Basic, pinned: Iterable[sp.Basic], rounds: int) -> list[Step]:
    """The steps that show lhs = rhs, which hold no `diff`. Raises BeyondMethod if none are found."""
    algebra = Algebra(pinned)

    def difference() -> Polynomial:
        # Translate anew, with what has been learnt about the traces.
        algebra.known.clear()
        if isinstance(lhs, m.Matrix):
            return minus(algebra(lhs), algebra(rhs))
        return minus({"": algebra.scalar(lhs)}, {"": algebra.scalar(rhs)})

    first = difference()
    for overlaps, words in ROUNDS[:rounds]:
        algebra.rewriting.complete(overlaps)
        relate_traces(algebra, words)
        # Only a new translation sees that two functions have equal arguments.
        for anew in (False, True):
            used: set[Rule] = set()
            remainder = algebra.rewriting.reduced(difference() if anew else first, used)
            if not collected((word, algebra.field.settled(c)) for word, c in remainder.items()):
                if isinstance(lhs, m.Matrix):
                    return _steps(algebra, algebra.shown(first, lhs.shape), used)
                return _steps(algebra, algebra.field.shown(first.get("", algebra.field.zero)), used)
    raise BeyondMethod
