"""A limit where two ranks tie, so that a pseudoinverse is unbounded.

A trace that is a sum of squares is infinite there if it has a pole beside the threshold. Nothing is known of
any other trace that keeps an unbounded inverse, unless its factor is exactly 0.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import sympy as sp

from resolvent.derive.calculus.matrices.chains import chain, factored, turned
from resolvent.derive.calculus.matrices.positivity import has_nonnegative_spectrum
from resolvent.derive.calculus.matrices.pseudoinverses import random_parts
from resolvent.derive.calculus.matrices.scaling import Growth, finite, leading
from resolvent.derive.calculus.matrices.vectors import Fluctuation
from resolvent.derive.kernel.stages import Assignment, Stage, reached_stages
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


def _halves(node: m.Functional) -> list[list[m.Matrix]]:
    """Each word W for which the node is tr(W @ A @ W.T @ B), with A and B semidefinite or absent."""
    word, found = list(m.factors(node.matrix)), []
    for k in range(len(word) if isinstance(node, m.Trace) else 0):
        turn = word[k:] + word[:k]
        for ends in ([], turn[:1]):
            rest = turn[len(ends) :]
            half, middle = rest[: len(rest) // 2], rest[len(rest) // 2 : (len(rest) + 1) // 2]
            mirrored = [turned(factor) for factor in reversed(half)]
            is_weight = [x == turned(x) and has_nonnegative_spectrum(x) for x in (*ends, *middle)]
            if half and rest[-len(half) :] == mirrored and all(is_weight):
                found.append([*ends, *half, *middle])
    return found if node.is_real is not False and not forms.may_be_complex(node) else []


def must_diverge(node: m.Functional) -> bool:
    """Whether it is the squared norm of one pseudoinverse, between matrices that cannot cancel it."""

    def is_apart(factor: m.Matrix, inverse: m.PseudoInverse) -> bool:
        bare = factor.matrix if isinstance(factor, m.Transposed) else factor
        is_fresh = not bare.atoms(Gaussian) <= inverse.atoms(Gaussian)
        if isinstance(bare, m.Entrywise):
            return is_fresh and bare.function.expr.free_symbols == set(bare.function.variables)
        is_inside = isinstance(inverse.matrix, m.Entrywise)
        return isinstance(bare, Gaussian) and bool(bare.variance.is_positive) and (is_fresh or is_inside)

    def grows(word: Sequence[m.Matrix], inverse: m.PseudoInverse) -> bool:
        (own, *more), others = sp.sift(word, lambda factor: factor.has(inverse), binary=True)
        if more or not all(is_apart(factor, inverse) for factor in others):
            return False
        if isinstance(own, m.MatrixSum):
            (scalar, term), *more = (factored(term) for term in own.args if term.has(inverse))
            return not more and bool(scalar.is_nonzero) and grows(m.factors(term), inverse)
        return own in (inverse, inverse.T)

    inverse, *more = random_parts(node)
    return not more and any(chain(half).has(inverse) and grows(half, inverse) for half in _halves(node))


def residue(value: sp.Expr, gaps: Collection[sp.Expr], stages: Sequence[Stage]) -> sp.Expr | None:
    """The value without its pole where the gaps close. None if it shows no such pole."""
    for stage in reversed(reached_stages(stages, value.free_symbols)):
        if isinstance(stage, Assignment) and sp.count_ops(value) <= MOST_OPERATIONS:
            value = value.xreplace({stage.symbol: stage.value})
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
        if not squares or not all(map(_halves, squares)) or _degree(small) > _degree(squares):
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
        residues = [self.residue(node) for node in squares]
        # Only one term has to diverge, if none can offset it.
        is_sum = top.coefficient.is_nonnegative and not any(
            power.exp.is_negative and power.has(*shares.values()) for power in top.coefficient.atoms(sp.Pow)
        )
        if not is_sum and len(squares) > 1:
            return []
        found = [sp.S.Zero if x is None else x for x in residues]
        if not is_sum:
            rate, has_pole = top.coefficient.xreplace(dict.fromkeys(shares.values(), 1)), found[0] > 0
            cases = [(sp.oo, (rate > 0) & has_pole), (-sp.oo, (rate < 0) & has_pole)]
        else:
            rate = top.coefficient.xreplace(dict(zip(shares.values(), found, strict=True)))
            rate = sp.Mul(*(x for x in sp.Mul.make_args(forms.factored(rate)) if not x.is_positive))
            is_rest = rate.is_nonnegative and sp.Eq(_zeros(rate), 0) == absent
            cases = [(sp.oo, sp.true if is_rest else rate > 0)]
        return [case for case in cases if case[1] is not sp.false]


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
