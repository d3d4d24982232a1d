"""A limit where two ranks tie, so that a pseudoinverse is unbounded.

A trace that is a sum of squares is infinite there if it has a pole beside the threshold. Nothing is known of
any other trace that keeps an unbounded inverse, unless its factor is exactly 0.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import sympy as sp

from resolvent.derive.calculus.matrices.chains import chain, factored, turned
from resolvent.derive.calculus.matrices.positivity import has_nonnegative_spectrum
from resolvent.derive.calculus.matrices.pseudoinverses import random_parts
from resolvent.derive.calculus.matrices.scaling import Growth, finite, leading
from resolvent.derive.calculus.matrices.vectors import Fluctuation
from resolvent.derive.kernel.stages import Assignment, Stage
from resolvent.derive.language import forms
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.matrix_kinds import Gaussian

# A longer formula is not searched for a pole.
MOST_OPERATIONS = 400


def reason(value: sp.Expr) -> str:
    if value.has(sp.oo, -sp.oo):
        return "the pseudoinverse is unbounded, and a sum of squares that grows with it is infinite."
    if value.has(sp.nan):
        return "the pseudoinverse is unbounded, so there is a limit only where its factor is 0."
    return "what is unbounded there cancels, so the limit is continuous."


def is_explicit(stages: Sequence[Stage]) -> bool:
    return all(isinstance(stage, Assignment) for stage in stages)


class _Square(NamedTuple):
    """tr(outer @ W @ inner @ W.T), where the weights are semidefinite or absent."""

    outer: list[m.Matrix]
    word: list[m.Matrix]
    inner: list[m.Matrix]


def _squares(node: m.Functional) -> Iterator[_Square]:
    """Each way to read the node as a sum of squares."""
    word = list(m.factors(node.matrix))
    for k in range(len(word) if isinstance(node, m.Trace) and not forms.may_be_complex(node) else 0):
        turn = word[k:] + word[:k]
        for outer in ([], turn[:1]):
            rest = turn[len(outer) :]
            half, inner = rest[: len(rest) // 2], rest[len(rest) // 2 : (len(rest) + 1) // 2]
            is_weight = (x == turned(x) and has_nonnegative_spectrum(x) for x in (*outer, *inner))
            if half and rest[-len(half) :] == [turned(factor) for factor in half[::-1]] and all(is_weight):
                yield _Square(outer, half, inner)


def _cannot_cancel(factor: m.Matrix, inverse: m.PseudoInverse) -> bool:
    """Whether the factor knows nothing of the direction in which the pseudoinverse is large."""
    bare = factor.matrix if isinstance(factor, m.Transposed) else factor
    own, shared = bare.atoms(Gaussian), inverse.atoms(Gaussian)
    if isinstance(bare, m.Entrywise):
        return not own <= shared
    is_hidden = isinstance(bare, Gaussian) and isinstance(inverse.matrix, m.Entrywise)
    return is_hidden or not (own & shared or random_parts(bare))


def _term(word: Sequence[m.Matrix], inverse: m.PseudoInverse) -> list[m.Matrix] | None:
    """The one term of the product that holds the pseudoinverse, if nothing beside it can cancel it."""
    places = [k for k, factor in enumerate(word) if factor.has(inverse)]
    if len(places) != 1:
        return None
    before, own, after = word[: places[0]], word[places[0]], word[places[0] + 1 :]
    middle = [own] if own in (inverse, inverse.T) else None
    if isinstance(own, m.MatrixSum):
        (scalar, term), *more = (factored(term) for term in own.args if term.has(inverse))
        middle = _term(m.factors(term), inverse) if scalar.is_nonzero and not more else None
    is_apart = all(_cannot_cancel(factor, inverse) for factor in (*before, *after))
    return [*before, *middle, *after] if middle and is_apart else None


def _generic(inverse: m.PseudoInverse) -> m.Matrix:
    """A Gaussian matrix of its shape, cut as the stacks in it are."""
    first, last = m.factors(inverse.matrix)[0], m.factors(inverse.matrix)[-1]
    heights = last.widths if isinstance(last, m.Stack) else inverse.shape[:1]
    widths = first.heights if isinstance(first, m.Stack) else inverse.shape[1:]
    rows = [[Gaussian(f"({i} {j})", a, b, 1) for j, b in enumerate(widths)] for i, a in enumerate(heights)]
    return m.stack(rows) if len(heights) * len(widths) > 1 else rows[0][0]


def exposure(node: m.Functional, ends: Callable[[m.PseudoInverse], Sequence[m.Matrix]]) -> m.Matrix | None:
    """A matrix whose trace is positive only if the node diverges. `ends` has the projections on the ranges.

    The large direction of a pseudoinverse is generic in its range, so a Gaussian matrix can stand for it.
    """
    inverse, *more = random_parts(node)
    for outer, word, inner in () if more else _squares(node):
        if (term := _term(word, inverse)) and all(_cannot_cancel(x, inverse) for x in (*outer, *inner)):
            columns, rows = ends(inverse)
            generic = chain(term).xreplace({inverse: rows @ _generic(inverse) @ columns})
            return chain([*outer, generic, *inner, turned(generic)])
    return None


def residue(value: sp.Expr, gaps: Collection[sp.Expr]) -> sp.Expr | None:
    """The value without its pole where the gaps close. None if it shows no such pole."""
    if sp.count_ops(value) > MOST_OPERATIONS:
        return None
    poles, rest = [], []
    for factor in sp.Mul.make_args(forms.factored(value)):
        base, power = factor.as_base_exp()
        ratios = (forms.factored(base / gap) for gap in gaps if power.is_negative)
        ratio = next((ratio for ratio in ratios if ratio.is_nonzero), None)
        poles += [] if ratio is None else [factor]
        rest.append(factor if ratio is None else ratio**power)
    return sp.Mul(*rest) if poles else None


@dataclass(frozen=True)
class Threshold:
    sizes: Mapping[sp.Symbol, sp.Expr]
    # The limit of a formula that holds nothing unbounded.
    bounded: Callable[[sp.Expr], sp.Expr]
    # The power of the size that a trace has beside the threshold, and a formula that is positive if that
    # trace has a pole.
    power: Callable[[m.Functional], sp.Rational]
    residue: Callable[[m.Functional], sp.Expr | None]

    def of(self, formula: sp.Expr, large: Sequence[m.Functional]) -> sp.Expr | None:
        """The limit, given the traces that are unbounded. None if it is nowhere derived."""
        cases = []
        if (absent := sp.And(*(_is_absent(formula, node) for node in large))) is not sp.false:
            with suppress(InputError):
                cases.append((self.bounded(formula.xreplace(dict.fromkeys(large, sp.S.Zero))), absent))
        with suppress(InputError):
            cases += self._infinite(formula, large, absent if cases else sp.false)
        return sp.Piecewise(*cases, (sp.nan, True)) if cases else None

    def _infinite(
        self, formula: sp.Expr, large: Sequence[m.Functional], absent: sp.Basic
    ) -> list[tuple[sp.Expr, sp.Basic]]:
        squares, small = sp.sift(large, lambda node: not isinstance(node, Fluctuation), binary=True)
        if not squares or not all(any(_squares(x)) for x in squares) or _degree(small) > _degree(squares):
            return []
        # Each infinite trace is an unknown positive multiple of a second large scale.
        scale, shares = m.Size("?large"), {node: sp.Dummy(positive=True) for node in squares}
        size = min(formula.atoms(m.Size), key=str)

        def growth(node: m.Functional) -> Growth:
            if node in shares:
                return Growth(shares[node], self.power(node))
            power = self.power(node)
            return Growth(self.bounded(node / size**power) * self.sizes[size] ** power, power)

        formula = formula.xreplace(dict.fromkeys(formula.atoms(Fluctuation), sp.S.Zero))
        limit = finite(formula, leading(formula, self.sizes, growth))
        if not all(map(limit.has, shares.values())):
            return []
        limit = limit.xreplace({share: share * scale for share in shares.values()})
        top = leading(limit, {scale: sp.S.One}, growth)
        if top.order <= 0:
            return []
        residues = [self.residue(node) or sp.S.Zero for node in squares]
        divides = any(x.exp.is_negative and x.has(*shares.values()) for x in top.coefficient.atoms(sp.Pow))
        if divides or not top.coefficient.is_nonnegative:
            if len(squares) > 1:
                return []
            rate, has_pole = top.coefficient.xreplace(dict.fromkeys(shares.values(), 1)), residues[0] > 0
            cases = [(sp.oo, (rate > 0) & has_pole), (-sp.oo, (rate < 0) & has_pole)]
            return [case for case in cases if case[1] is not sp.false]
        # No term can offset another, so one that diverges is enough.
        for found in ([x if x.is_positive else sp.S.Zero for x in residues], residues):
            rate = top.coefficient.xreplace(dict(zip(shares.values(), found, strict=True)))
            if rate.is_positive or (rate.is_nonnegative and sp.Eq(_zeros(forms.factored(rate)), 0) == absent):
                return [(sp.oo, sp.true)]
        return [(sp.oo, rate > 0)] if (rate > 0) is not sp.false else []


def _degree(nodes: Sequence[m.Functional]) -> int:
    """The most pseudoinverses that one term multiplies."""

    def degree(node: sp.Basic) -> int:
        if isinstance(node, m.PseudoInverse):
            return int(m.is_random(node))
        return (
            sum(map(degree, node.args))
            if isinstance(node, m.MatrixProduct)
            else max(map(degree, node.args), default=0)
        )

    return max(map(degree, nodes), default=0)


def _zeros(product: sp.Expr) -> sp.Expr:
    """A simpler product that vanishes where this one does."""
    powers = (factor.as_base_exp() for factor in sp.Mul.make_args(product))
    kept = (base for base, power in powers if power.is_positive and not base.is_nonzero)
    return sp.Mul(*(base.args[0] if isinstance(base, sp.Abs) else base for base in kept))


def _is_absent(formula: sp.Expr, node: m.Functional) -> sp.Basic:
    """Where the trace has a factor that is exactly 0, wherever it stands."""
    factors = []

    def search(part: sp.Basic, factor: sp.Expr) -> None:
        if part == node:
            factors.append(factor)
        elif part.has(node):
            own = part.as_independent(m.Size, m.Functional, as_Add=False)[0] if part.is_Mul else 1
            for each in part.args:
                search(each, factor * own)

    variances = [u.variance for u in node.vectors] if isinstance(node, Fluctuation) else []
    search(formula, sp.Mul(*variances).as_independent(m.Size, m.Functional, as_Add=False)[0])
    return sp.And(*(sp.Eq(_zeros(factor), 0) for factor in factors))
