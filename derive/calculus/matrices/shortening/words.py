"""Sums of products with scalar coefficients: what cancels between neighbours, and common factors."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress

import sympy as sp

from resolvent.derive.calculus.matrices import building as b
from resolvent.derive.calculus.matrices.shortening.lengths import least, length
from resolvent.derive.language import matrices as m
from resolvent.derive.language import work
from resolvent.derive.language.matrix_kinds import Orthogonal
from resolvent.derive.language.matrix_operators import Power
from resolvent.derive.language.tensors import AsDiagonal

Word = tuple[m.Matrix, ...]
Terms = dict[Word, sp.Expr]
# Past so many terms, only the side that promises most is tried for a common factor.
_BOTH_SIDES = 8
# The work for each factor of a word, and that after which sums are left as they come.
_FACTOR_WORK, _SEARCH_WORK = 1e-5, 0.4


def as_term(matrix: m.Matrix) -> tuple[Word, sp.Expr]:
    """The factors as they stand, and the scalar in front."""
    scalar, bare = m.unscaled(matrix)
    if isinstance(bare, m.Zero):
        return (), sp.S.Zero
    return tuple(factor for factor in m.factors(bare) if not isinstance(factor, m.Identity)), scalar


def spelt(word: Word, size: sp.Expr) -> m.Matrix:
    return m.product(word) if word else m.Identity(size)


def collected(terms: Iterable[tuple[Word, sp.Expr]]) -> Terms:
    found = defaultdict(list)
    for word, c in terms:
        found[word].append(c)
    return {word: total for word, parts in found.items() if (total := sp.Add(*parts)) != 0}


def turned(factor: m.Matrix) -> m.Matrix:
    """The transpose of one factor, as one factor."""
    if isinstance(factor, m.MatrixSum):
        terms = [(tuple(map(turned, word[::-1])), c) for word, c in map(as_term, factor.args)]
        if dict(terms) == dict(map(as_term, factor.args)) or factor.shape == (1, 1):
            return factor
        inside = m.total([m.scaled(c, spelt(word, factor.shape[1])) for word, c in terms])
        return inside if length(inside) < length(factor) + 2 else factor.T
    if isinstance(factor, m.Inverse) and isinstance(factor.matrix, m.MatrixSum):
        return factor if turned(factor.matrix) == factor.matrix else factor.T
    return b.transposed(factor)


def _multiple(left: m.Matrix, right: m.Matrix) -> sp.Expr | None:
    """The number c with left = c*right, if they are equal, or are sums of the same products."""
    if left == right:
        return sp.S.One
    if not (isinstance(left, m.MatrixSum) and isinstance(right, m.MatrixSum)):
        return None
    ours, theirs = (collected(map(as_term, side.args)) for side in (left, right))
    ratios = {c / theirs[word] for word, c in ours.items()} if ours.keys() == theirs.keys() else set()
    return ratio if len(ratios) == 1 and (ratio := ratios.pop()).is_Rational else None


def _under(factor: m.Matrix, kind: type[m.Unary]) -> Word:
    """The factors of M, if this is kind(M) or the transpose of kind(M.T)."""
    is_turned = isinstance(factor, m.Transposed)
    inner = factor.matrix if is_turned else factor
    if not isinstance(inner, kind) or isinstance(inner.matrix, m.Scaled):
        return ()
    word = tuple(m.factors(inner.matrix))
    return tuple(map(turned, word[::-1])) if is_turned else word


def _by_penrose(word: Word, i: int) -> Word | None:
    """The word made simpler by Penrose's equations for its factor i, if that is P = pinv(X)."""
    if not (x := _under(word[i], m.PseudoInverse)):
        return None
    p, pt, xt = word[i : i + 1], (turned(word[i]),), tuple(map(turned, x[::-1]))
    rules = [(p + x + p, p), (x + p + x, x)]
    # These need X to be real, as what pinv takes always is.
    rules += [(xt + x + p, xt), (p + x + xt, xt), (pt + p + x, pt), (x + p + pt, pt)]
    if isinstance(word[i], m.Transposed) and not isinstance(pt[0], m.Transposed):
        # The two projections are symmetric, and each is spelt in one way.
        rules += [(p + x, xt + pt), (x + p, pt + xt)]
    for old, new in rules:
        for start in range(max(i + 1 - len(old), 0), i + 1):
            if word[start : start + len(old)] == old:
                return word[:start] + new + word[start + len(old) :]
    return None


def _as_power(factor: m.Matrix) -> tuple[m.Matrix, sp.Expr]:
    if isinstance(factor, Power | m.Inverse):
        return factor.matrix, factor.exponent if isinstance(factor, Power) else sp.S.NegativeOne
    return factor, sp.S.One


def _blockwise(left: m.Stack, right: m.Stack) -> m.Matrix:
    def entry(row: sp.Tuple, column: Word) -> m.Matrix:
        return b.plus(map(b.times, row, column), (row[0].shape[0], column[0].shape[1]))

    rows = [sp.Tuple(*(entry(row, column) for column in zip(*right.args, strict=True))) for row in left.args]
    return m.Stack(*rows)


class Words:
    """`matrix` and `scalar` shorten what a cancellation has made."""

    def __init__(self, matrix: Callable[[m.Matrix], m.Matrix], scalar: Callable[[sp.Expr], sp.Expr]) -> None:
        self.matrix, self.scalar = matrix, scalar
        # One order for the terms of each sum.
        self._spellings: dict[frozenset[object], m.Matrix] = {}
        self._deadline, self._asked, self._is_late = work.done() + _SEARCH_WORK, 0, False
        self._sums: dict[tuple[object, ...], m.Matrix] = {}

    def is_late(self) -> bool:
        self._asked += 1
        # Counting the work takes some.
        self._is_late = self._is_late or (self._asked % 16 == 0 and work.done() > self._deadline)
        return self._is_late

    def _joined(self, left: m.Matrix, right: m.Matrix) -> m.Matrix | None:
        """The product of two neighbours, if it is simpler."""
        size = left.shape[0]
        if Orthogonal in (type(left), type(right)) and turned(left) == right:
            return m.Identity(size)
        if isinstance(left, m.SquareRoot) and left == right:
            inside: m.Matrix = left.matrix
            return inside
        if (
            Power in (type(left), type(right))
            and (low := _as_power(left))[0] == (high := _as_power(right))[0]
        ):
            return b.power(low[1] + high[1], low[0])
        if isinstance(left, AsDiagonal) and right == b.ones(size):
            return self.matrix(left.matrix)
        if isinstance(right, AsDiagonal) and turned(left) == b.ones(left.shape[1]):
            return self.matrix(right.matrix.T)
        found = None
        if isinstance(left, AsDiagonal) and isinstance(right, AsDiagonal):
            found = self.matrix(AsDiagonal(b.hadamard(left.matrix, right.matrix)))
        if isinstance(left, m.Stack) and isinstance(right, m.Stack) and left.widths == right.heights:
            found = self.matrix(_blockwise(left, right))
        return found if found and length(found) < length(left) + length(right) else None

    def _step(self, word: Word) -> tuple[Word, sp.Expr] | None:
        for i, factor in enumerate(word):
            if base := _under(factor, m.Inverse):
                for start in (i + 1, i - len(base)):
                    beside = word[max(start, 0) : start + len(base)]
                    ratios = list(map(_multiple, beside, base))
                    if start >= 0 and len(beside) == len(base) and None not in ratios:
                        return word[: min(start, i)] + word[max(start + len(base), i + 1) :], sp.Mul(*ratios)
            if simpler := _by_penrose(word, i):
                return simpler, sp.S.One
            if word[i + 1 :] and (both := self._joined(factor, word[i + 1])):
                middle, c = as_term(both)
                return word[:i] + middle + word[i + 2 :], c
        ones = [i for i, factor in enumerate(word) if factor.shape[0] == 1]
        ones += [len(word)] if word and word[-1].shape[1] == 1 else []
        if ones[1:] and ones[1] - ones[0] < len(word):
            start, end = ones[:2]
            return word[:start] + word[end:], self.scalar(m.Trace(m.product(word[start:end])))
        return None

    def cancelled(self, word: Word, c: sp.Expr) -> tuple[Word, sp.Expr]:
        """With inverses cancelled, and the 1 × 1 parts of the word moved into the coefficient."""
        work.spend(_FACTOR_WORK * len(word))
        while c != 0 and (step := self._step(word)):
            word, c = step[0], c * step[1]
        return word, c

    def _plain(self, terms: Iterable[tuple[Word, sp.Expr]], size: sp.Expr) -> m.Matrix:
        parts = [x for word, c in terms for x in m.terms(m.scaled(self.scalar(c), spelt(word, size)))]
        leader = next((x for x in parts if not m.unscaled(x)[0].could_extract_minus_sign()), parts[0])
        parts.remove(leader)
        if parts and leader == parts[0].T:
            leader, parts[0] = parts[0], leader
        return self._spellings.setdefault(
            frozenset(Counter([leader, *parts]).items()), m.total([leader, *parts])
        )

    def _pulled(self, terms: Terms, shape: m.Shape, end: int, factor: m.Matrix) -> m.Matrix:
        """With a factor that stands at this end, 0 or -1, taken out of the terms that have it."""
        group = {word: c for word, c in terms.items() if word and word[end] == factor}
        rests = {word[:-1] if end else word[1:]: c for word, c in group.items()}
        inner = (shape[0], factor.shape[0]) if end else (factor.shape[1], shape[1])
        word, c = as_term(self.summed(rests, inner))
        whole = self.cancelled((*word, factor) if end else (factor, *word), c)
        # In the place of the first term that had it.
        first = next(iter(group))
        kept = (
            whole if word == first else (word, c)
            for word, c in terms.items()
            if word == first or word not in group
        )
        return self.summed(collected(kept), shape)

    def _summed(self, terms: Terms, shape: m.Shape) -> m.Matrix:
        if not terms:
            return m.Zero(*shape)
        found = [self._plain(terms.items(), shape[0])]
        if len(terms) == 1 or self.is_late():
            return found[0]
        if (common := _common(list(terms.values()))) != 1:
            inside = self.summed({word: c / common for word, c in terms.items()}, shape)
            found.append(m.scaled(self.scalar(common), inside))
        savings = Counter[tuple[int, m.Matrix]]()
        for end in (0, -1):
            counts = Counter(word[end] for word in terms if word)
            if (
                counts
                and (best := max(counts, key=lambda x: (counts[x] - 1) * (length(x) + 3)))
                and counts[best] > 1
            ):
                savings[end, best] = (counts[best] - 1) * (length(best) + 3)
        for (end, factor), _ in savings.most_common(1 + (len(terms) <= _BOTH_SIDES)):
            found.append(self._pulled(terms, shape, end, factor))
        return least(found[::-1])

    def summed(self, terms: Terms, shape: m.Shape) -> m.Matrix:
        """The sum, with common scalars and common left and right factors taken out where that is shorter."""
        if (key := (shape, *terms.items())) not in self._sums:
            work.spend(_FACTOR_WORK * sum(len(word) + 2 for word in terms))
            self._sums[key] = self._summed(terms, shape)
        return self._sums[key]


def _common(scalars: list[sp.Expr]) -> sp.Expr:
    """A factor of each, which leaves no new divisor behind."""
    numbers, rests = zip(*(scalar.as_coeff_Mul(rational=True) for scalar in scalars), strict=True)
    common = sp.gcd_list(numbers) if len(set(map(abs, numbers))) > 1 else abs(numbers[0])
    common *= -1 if all(number < 0 for number in numbers) else 1
    powers = [dict(factor.as_base_exp() for factor in sp.Mul.make_args(rest)) for rest in rests]
    for base in powers[0]:
        exponents = [each.get(base, sp.S.Zero) for each in powers]
        with suppress(TypeError):
            if len(set(exponents)) == 1 or min(exponents) > 0 or max(exponents) < 0:
                common *= base ** min(exponents, key=abs)
    return common
