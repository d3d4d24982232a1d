"""Proof of an identity by rewriting the difference of its sides to zero."""

from collections.abc import Iterable
from itertools import groupby

import sympy as sp

from resolvent.derive.calculus.matrices.cyclic import relate_traces
from resolvent.derive.calculus.matrices.function_letters import FunctionAlgebra, formula_of
from resolvent.derive.calculus.matrices.function_rules import PENROSE, relate_functions
from resolvent.derive.calculus.matrices.letters import Algebra
from resolvent.derive.calculus.matrices.positivity import is_real
from resolvent.derive.calculus.matrices.products import X
from resolvent.derive.calculus.matrices.rewriting import Polynomial, Rule, ancestry, minus
from resolvent.derive.calculus.matrices.tensors.algebra import TensorAlgebra
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import BeyondMethod
from resolvent.derive.language.matrix_operators import MatrixSeries, Power
from resolvent.derive.language.printing import text
from resolvent.derive.language.steps import Step, equal
from resolvent.derive.language.sums import Series

# The overlaps to resolve, and the words of traces to explore, before each attempt.
ROUNDS = ((0, 0), (0, 10), (20, 20), (40, 40), (80, 80), (160, 160), (320, 320), (640, 320), (1280, 320))
# The rounds in which rules for functions are sought, and the most words of a remainder that is squared.
_FUNCTION_ROUNDS, _MAX_SQUARED = 6, 12
_OVERLAP = "Rewrite one product in two ways by the rules so far, and equate the results."
_HYPOTHESIS = "By the hypothesis:"


def pinned_symbols(*sides: sp.Basic) -> set[sp.Basic]:
    """The parameters in which the sides may jump, as under a root or pinv, or that must stay whole."""
    statement = sp.Tuple(*sides)
    parts = [*statement.atoms(m.SquareRoot, m.PseudoInverse, MatrixSeries, Series, sp.Abs)]
    parts += [p.exp if p.exp.is_integer else p for p in statement.atoms(sp.Pow)]
    parts += [p.exponent for p in statement.atoms(Power)]
    parts += [f for f in statement.atoms(m.Spectral) if formula_of(f) != sp.exp(X)]
    return {symbol for part in parts for symbol in part.atoms(sp.Symbol)}


def continuity(algebra: Algebra) -> list[Step]:
    divisors = ", ".join(map(text, algebra.field.by_continuity.values()))
    reason = f"Where a divisor vanishes ({divisors}) and both sides are defined, they agree by continuity."
    return [Step(reason)] if divisors else []


def _reason(rule: Rule) -> str:
    """Nothing, for a rule that defines a letter."""
    return rule.reason if rule.reason not in ("", PENROSE) else _OVERLAP * bool(rule.parents)


def _steps(algebra: FunctionAlgebra, difference: sp.Basic, used: set[Rule], ending: str) -> list[Step]:
    def shown(rule: Rule) -> sp.Eq:
        if not rule.lead:
            shape = algebra.shape(max(rule.tail, key=len))
            return equal(algebra.shown(rule.tail, shape), m.Zero(*shape))
        return equal(algebra.spelt(rule.lead), algebra.shown(rule.tail, algebra.shape(rule.lead)))

    field, rules = algebra.field, ancestry(used | algebra.rewriting.rules_for_scalars)
    blocks = [
        Step(
            f"{', '.join(text(algebra.spelt(column)) for column in columns)} are the block columns of the "
            f"identity, of widths {', '.join(map(text, sizes))}."
        )
        for sizes, columns in algebra.partitions.items()
    ]
    if algebra.facts:
        facts = tuple(equal(*fact) for fact in algebra.facts.items())
        blocks.append(Step("By the kinds of the matrices, and the eigenvalues of their functions:", facts))
    # Rules have then been applied already, inside Kronecker or Hadamard products.
    is_settled = difference == 0 or isinstance(difference, m.Zero)
    stages = [
        Step("Expand the difference of the two sides.", () if is_settled else (difference,)),
        Step(
            "By definition, each solved for its longest product:",
            tuple(shown(rule) for rule in rules if not rule.parents and not rule.reason),
        ),
        Step(PENROSE, tuple(shown(rule) for rule in rules if not rule.parents and rule.reason == PENROSE)),
        *(Step(reason, tuple(map(shown, run))) for reason, run in groupby(filter(_reason, rules), _reason)),
        Step(
            "A trace is unchanged by cyclic shifts and by transposition, and tr I is the size. Hence:",
            tuple(equal(field.meanings[index], field.shown(value)) for index, value in field.solved),
        ),
    ]
    if not rules and not field.solved and not field.unsolved:
        parts = "transposes and inverses of products"
        if algebra.has_powers():
            parts = "transposes, powers and roots"
        return [*blocks, Step(f"Expanded, with {parts} taken apart, the sides agree."), *continuity(algebra)]
    return [*blocks, *(step for step in stages if step.formulas), Step(ending), *continuity(algebra)]


def _ending(algebra: FunctionAlgebra, remainder: Polynomial, used: set[Rule], cancels: bool) -> str | None:
    """The last step, if the remainder is seen to vanish."""
    spare: set[Rule] = set()
    if not algebra.rewriting.with_spare(remainder, spare):
        used |= spare
        return "These rules rewrite the difference to 0."
    if cancels and len(remainder) <= _MAX_SQUARED:
        turned = algebra.transposed(remainder)
        for square, pair in (("R.T @ R", (turned, remainder)), ("R @ R.T", (remainder, turned))):
            if not algebra.reduced(algebra.product(*pair), behind := set[Rule]()):
                used |= behind
                return f"For the difference R, these rules rewrite {square} to 0. As R is real, it is 0."
    return None


def rewrite_to_zero(
    lhs: sp.Basic, rhs: sp.Basic, pinned: Iterable[sp.Basic], rounds: int, given: sp.Tuple | None = None
) -> list[Step]:
    """The steps that show lhs = rhs, which hold no `diff`. Raises BeyondMethod if none are found.

    `given` are two more sides, which are known to be defined and equal.
    """
    algebra, sides = TensorAlgebra(pinned), sp.Tuple(lhs, rhs)
    cancels = isinstance(lhs, m.Matrix) and sides.has(m.PseudoInverse) and is_real(sides)

    def difference(left: sp.Basic, right: sp.Basic) -> Polynomial:
        if isinstance(left, m.Matrix):
            return minus(algebra(left), algebra(right))
        return minus({"": algebra.scalar(left)}, {"": algebra.scalar(right)})

    first = difference(lhs, rhs)
    for number, (overlaps, words) in enumerate(ROUNDS[:rounds]):
        if algebra.is_exhausted():
            break
        if given is not None:
            hypothesis = difference(*given)
            for relation in (hypothesis, algebra.transposed(hypothesis)):
                algebra.rewriting.add(relation, reason=_HYPOTHESIS)
        if first and number < _FUNCTION_ROUNDS:
            relate_functions(algebra)
        if 0 < number < _FUNCTION_ROUNDS:
            algebra.relate_tensors(first)
        algebra.rewriting.complete(overlaps)
        relate_traces(algebra, words)
        for anew in (False, True):
            if anew:
                # Only a new translation sees that two functions have equal arguments.
                algebra.known.clear()
            used: set[Rule] = set()
            remainder = algebra.reduced(difference(lhs, rhs) if anew else first, used)
            if ending := _ending(algebra, remainder, used, cancels and number > 1):
                if isinstance(lhs, m.Matrix):
                    return _steps(algebra, algebra.shown(first, lhs.shape), used, ending)
                return _steps(algebra, algebra.field.shown(first.get("", algebra.field.zero)), used, ending)
    raise BeyondMethod
