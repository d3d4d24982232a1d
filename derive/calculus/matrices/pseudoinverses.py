"""The pseudoinverse of a random matrix, as a formula in inverses for each rank that it can have.

A product of independent generic matrices, with deterministic ones between them, has the least of the ranks
along it. Cut there, A = B @ C with B one-to-one and C onto, and pinv(A) = pinv(C) @ pinv(B). Each of those is
an inverse of a Gram matrix. If the cut is a singular matrix with range P, I - P fills that Gram's null space.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import combinations, product
from typing import NamedTuple

import sympy as sp

from resolvent.derive.calculus.matrices.chains import (
    chain,
    factored,
    flattened,
    is_symmetric,
    turned,
    whole_roots,
)
from resolvent.derive.calculus.matrices.positivity import has_nonnegative_spectrum, is_definite
from resolvent.derive.calculus.matrices.products import expanded
from resolvent.derive.calculus.matrices.vectors import Fluctuation
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.matrix_kinds import Covariance, Gaussian
from resolvent.derive.language.printing import text
from resolvent.derive.language.traces import Letter, invertible
from resolvent.derive.language.validity import Condition

MOST_BLOCKS, MOST_TERMS = 4, 16
# Second differences at these points tell a function from a line.
_SPOTS = [sp.Rational(k, 7) for k in (-9, 2, 8)]


class Cut(NamedTuple):
    """A bound on the rank, and the pseudoinverse where it is the least: None if no formula is known."""

    rank: sp.Expr
    label: str
    formula: m.Matrix | None
    # The inverses that turn singular when a cut to the left, or to the right, is as small as this one.
    left: m.Matrix | None = None
    right: m.Matrix | None = None
    # On the range of a singular matrix at the cut.
    projection: m.Matrix | None = None


def random_parts(formula: sp.Basic) -> list[m.PseudoInverse]:
    return [node for node in sp.ordered(formula.atoms(m.PseudoInverse)) if m.is_random(node)]


def in_matrices(formula: sp.Expr, rewrite: Callable[[m.Matrix], m.Matrix]) -> sp.Expr:
    """The formula with the matrix under each trace rewritten, if that holds a random pseudoinverse."""

    def rewritten(node: m.Functional) -> sp.Expr:
        scalar, matrix = m.unscaled(rewrite(node.matrix))
        is_linear = not isinstance(node, m.Determinant | m.LogDeterminant)
        return scalar * node.func(matrix) if is_linear else node.func(scalar * matrix)

    return formula.replace(lambda node: isinstance(node, m.Functional) and random_parts(node), rewritten)


def _gram_root(matrix: m.Matrix) -> m.Matrix | None:
    """G, if the matrix is G.T @ G."""
    if isinstance(matrix, m.MatrixSum):
        parts = [(c, _gram_root(term)) for c, term in map(factored, matrix.args)]
        roots = [sp.sqrt(c) * root for c, root in parts if root is not None and c.is_nonnegative]
        return m.stack([[root] for root in roots]) if len(roots) == len(parts) else None
    word = list(m.factors(matrix))
    half, middle = word[(len(word) + 1) // 2 :], word[len(word) // 2 : (len(word) + 1) // 2]
    if not half or not is_symmetric(matrix):
        return None
    if any(m.is_random(x) or not has_nonnegative_spectrum(x) for x in middle):
        return None
    return m.product([*map(m.SquareRoot, middle), *half])


@lru_cache(maxsize=4096)
def _core(fixed: m.Matrix) -> m.Matrix:
    """A simpler matrix of the same range."""
    (first, *rest), whole = dict.fromkeys(m.factors(fixed)), fixed
    if rest or not is_symmetric(first):
        return whole
    return _core(factored(first.matrix)[1]) if isinstance(first, m.SquareRoot | m.PseudoInverse) else first


def _penrose(matrix: m.Matrix) -> m.Matrix:
    """A flat product, shortened by the identities that hold at every rank."""
    scalar, bare = m.unscaled(matrix)
    word = list(m.factors(bare))
    for inverse in random_parts(bare) if len(word) > 2 else ():
        own, other = list(m.factors(inverse.matrix)), list(m.factors(turned(inverse.matrix)))
        rules = [([inverse, inverse.T, *other], [inverse]), ([*other, inverse.T, inverse], [inverse])]
        rules += [([inverse, *own, inverse], [inverse]), ([*own, inverse, *own], own)]
        rules += [([turned(x) for x in a[::-1]], [turned(x) for x in b[::-1]]) for a, b in rules]
        for (pattern, short), k in product(rules, range(len(word))):
            if word[k : k + len(pattern)] != pattern:
                continue
            # The middle of a sum of squares stays, as its form shows that it diverges on a threshold.
            longer = word[max(k - len(own), 0) : k + len(pattern)], word[k : k + len(pattern) + len(own)]
            if not any(len(x) > len(pattern) and is_symmetric(m.product(x)) for x in longer):
                return _penrose(scalar * m.product([*word[:k], *short, *word[k + len(pattern) :]]))
    return matrix


def _without_roots(matrix: m.Matrix) -> m.Matrix:
    """A flat product, with A for sqrt(A) @ sqrt(A)."""
    scalar, bare = m.unscaled(matrix)
    return chain([m.scaled(scalar, whole_roots(bare))])


def _are_independent(parts: Sequence[m.Matrix]) -> bool:
    leaves = [leaf for part in parts for leaf in part.atoms(m.Named) if leaf.is_random]
    return len(leaves) == len(set(leaves))


class Pseudoinverses:
    """`order` gives the power of the size by which a square matrix exceeds one of order one.

    `is_whole` tells whether the trace of a projection is its order. What must not vanish joins `conditions`.
    """

    def __init__(
        self,
        order: Callable[[m.Matrix], sp.Rational],
        is_whole: Callable[[m.Matrix], bool],
        conditions: list[Condition],
    ) -> None:
        self._order, self._is_whole, self._conditions = order, is_whole, conditions
        self._cuts: dict[m.PseudoInverse, list[Cut]] = {}
        # The formulas that are 0 where an activation is linear.
        self._bends: set[sp.Expr] = set()
        self._insides: dict[object, m.Matrix] = {}
        # A letter stands for each projection until the products have been cancelled.
        self._letters: dict[m.Matrix, m.Matrix] = {}
        self._ranges: dict[m.Matrix, m.Matrix] = {}
        # Each inverse, with the product that it inverts and the letter that is left when they cancel.
        self._grams: dict[m.Matrix, tuple[m.Matrix, m.Matrix | None]] = {}

    def reduced(self, formula: sp.Expr) -> sp.Expr:
        """With each pseudoinverse written in those of matrices that are no Gram matrices and no multiples."""
        return in_matrices(formula, lambda matrix: flattened(matrix, self._reduced))

    def _reduced(self, node: m.Matrix) -> m.Matrix:
        if not (isinstance(node, m.PseudoInverse) and m.is_random(node)):
            return _penrose(node)
        scalar, matrix = factored(node.matrix)
        self._nonzero(scalar, node)
        if isinstance(matrix, m.Inverse) or is_definite(matrix):
            return m.scaled(1 / scalar, m.Inverse(matrix))
        if (root := _gram_root(matrix)) is not None:
            half = self._reduced(m.PseudoInverse(root))
            return m.scaled(1 / scalar, chain([half, turned(half)]))
        other = turned(matrix)
        if (other.count(m.Transposed), str(other)) < (matrix.count(m.Transposed), str(matrix)):
            return m.scaled(1 / scalar, m.PseudoInverse(other).T)
        return m.scaled(1 / scalar, m.PseudoInverse(matrix))

    def _nonzero(self, scalar: sp.Expr, node: m.Matrix) -> None:
        if scalar.has(m.Functional):
            raise InputError(f"a trace scales the matrix in {text(node)}. Put it outside the pseudoinverse.")
        if not scalar.is_nonzero:
            margin = scalar.as_independent(m.Size, as_Add=False)[0]
            cause = (
                "the function under entrywise is linear" if scalar in self._bends else f"{text(margin)} is 0"
            )
            breach = f"{cause}, which lowers the rank in {text(node)}"
            if not (condition := Condition(margin, sp.Ne, breach)).decided():
                self._conditions.append(condition)

    def _margins(self, matrix: m.Matrix) -> list[sp.Expr] | None:
        """What must not be 0 for the matrix to be generic: of full rank between any two others."""
        match matrix:
            case Gaussian():
                return [matrix.variance]
            case m.Transposed():
                return self._margins(matrix.matrix)
            case m.Scaled():
                found = self._margins(matrix.matrix)
                return found and [matrix.scalar, *found]
            case m.Entrywise():
                f, inside = matrix.function, matrix.matrix
                bends = (f(x + 1) - 2 * f(x) + f(x - 1) for x in _SPOTS)
                bend = sum(abs(sp.expand(x).as_independent(m.Size, as_Add=False)[0]) for x in bends)
                self._bends.add(bend)
                variances = [leaf.variance for leaf in inside.atoms(Gaussian)]
                return [bend, factored(inside)[0], *variances] if bend != 0 else None
            case m.MatrixSum():
                terms = matrix.args
                own = (
                    x
                    for k, x in enumerate(terms)
                    if _are_independent([x, sp.Tuple(*terms[:k], *terms[k + 1 :])])
                )
                options = [found for term in own if (found := self._margins(term))]
                return min(options, key=lambda found: sum(not x.is_nonzero for x in found), default=None)
            case m.Stack():
                blocks = [block for row in matrix.args for block in row]
                parts = [self._block(block) for block in blocks]
                cores = [part[1] for part in parts if part]
                is_shared = len(matrix.widths) == 1 and len(set(cores)) == 1 and None not in cores
                is_whole = len(cores) == len(blocks) and _are_independent(blocks) and not is_shared
                if is_whole and self._taken_whole([x for x in cores if x is not None], matrix):
                    return [x for part in parts if part for x in part[0]]
        return None

    def _taken_whole(self, parts: Sequence[m.Matrix], matrix: m.Matrix) -> bool:
        """Whether all are covariances. Their joint rank is not followed, so each must be invertible."""
        if is_taken := all(isinstance(part, Covariance) for part in parts):
            for part in parts:
                breach = f"{text(part)} is singular, and then the rank of {text(matrix)} is not established"
                self._conditions.append(invertible(Letter(part), breach))
        return is_taken

    def _block(self, block: m.Matrix) -> tuple[list[sp.Expr], m.Matrix | None] | None:
        """For a generic matrix times a deterministic one: its margins, and the latter if that is singular."""
        scalar, bare = factored(block)
        first, *rest = m.factors(bare)
        if not (margins := self._margins(first)) or any(map(m.is_random, rest)):
            return None
        is_singular = rest and self._projection(turned(m.product(rest))) is not None
        return [scalar, *margins], _core(turned(m.product(rest))) if is_singular else None

    def _projection(self, fixed: m.Matrix) -> m.Matrix | None:
        """On the range of a deterministic matrix. None if that is everything."""
        core = _core(fixed)
        if all(isinstance(x, m.Inverse) or is_definite(_core(x)) for x in m.factors(core)):
            return None
        if isinstance(core, m.MatrixProduct) and self._taken_whole([*map(_core, core.args)], core):
            return None
        projection = core @ m.PseudoInverse(core)
        return None if self._is_whole(projection) else projection

    def _letter(self, projection: m.Matrix | None) -> m.Matrix | None:
        if projection is not None and projection not in self._letters:
            self._letters[projection] = Covariance(f"({len(self._letters)})", *projection.shape)
            if is_symmetric(core := m.product(m.factors(projection)[:-1] or [projection])):
                self._ranges[core] = self._letters[projection]
        return projection and self._letters[projection]

    def _written(self, matrix: m.Matrix) -> m.Matrix:
        return flattened(matrix.xreplace({letter: p for p, letter in self._letters.items()}), _without_roots)

    def _gram_inverse(self, factor: m.Matrix, projection: m.Matrix | None) -> m.Matrix:
        """The inverse of factor.T @ factor, on the range of the projection."""
        gram = whole = chain([turned(factor), factor])
        if (letter := self._letter(projection)) is not None:
            size = gram.shape[0]
            whole = gram + size ** self._order(self._written(gram)) * (m.Identity(size) - letter)
        self._grams[m.Inverse(whole)] = gram, letter
        return m.Inverse(whole)

    def _cut(self, before: list[m.Matrix], fixed: list[m.Matrix], after: list[m.Matrix]) -> Cut:
        """At a deterministic product, which may be empty."""
        whole = m.product([*before, *fixed, *after])
        size = before[-1].shape[1] if before else whole.shape[0]
        if any(factor.shape != (size, size) for factor in fixed):
            raise self._unknown(whole)
        middle = fixed and (turned(m.product(fixed)) if before else m.product(fixed))
        return self._cut_on(
            self._projection(middle) if middle else None, size, [*before, *fixed], after, bool(before)
        )

    def _cut_on(
        self,
        projection: m.Matrix | None,
        size: sp.Expr,
        first: list[m.Matrix],
        second: list[m.Matrix],
        has_left: bool = True,
    ) -> Cut:
        rank, label = (size, text(size)) if projection is None else _rank(projection)
        if not has_left:
            first, second = [], first + second
        elif second and (letter := self._letter(projection)) is not None:
            second = [letter, *second]
        left = self._gram_inverse(m.product(first), projection) if first else None
        right = self._gram_inverse(turned(m.product(second)), projection) if second else None
        parts = [turned(m.product(second)), right] if right else []
        parts += [left, turned(m.product(first))] if left else []
        return Cut(rank, label, chain(parts), left, right, projection)

    def _unknown(self, matrix: m.Matrix) -> InputError:
        return InputError(
            f"the rank of {text(matrix)} is not established, so its pinv has no derived limit. It must be a "
            "product of independent gaussian matrices, features, stacks of those, and square deterministic "
            "matrices, or a Gram matrix of one. Use inv if it is invertible, or add lambda*I."
        )

    def cuts(self, node: m.PseudoInverse) -> list[Cut]:
        """From left to right."""
        if node not in self._cuts:
            self._cuts[node] = list(self._found(node))
        return self._cuts[node]

    def ranges(self, node: m.PseudoInverse) -> list[m.Matrix]:
        """Deterministic projections, whose ranges hold the columns and the rows of its matrix."""
        first, *_, last = (cut.projection for cut in self.cuts(node) if cut.formula)
        return [p or m.Identity(size) for p, size in zip((first, last), node.matrix.shape, strict=True)]

    def _found(self, node: m.PseudoInverse) -> Iterator[Cut]:
        word = list(m.factors(node.matrix))
        places = [k for k, factor in enumerate(word) if m.is_random(factor)]
        margins = [self._margins(word[k]) for k in places]
        if not all(margins) and isinstance(node.matrix, m.Stack):
            yield from self._of_stack(node)
            return
        if not all(margins) or not _are_independent(word) or random_parts(node.matrix):
            raise self._unknown(node.matrix)
        for margin in (margin for found in margins for margin in found or ()):
            self._nonzero(margin, node)
        for start, end in zip([0, *(k + 1 for k in places)], [*places, len(word)], strict=True):
            yield self._cut(word[:start], word[start:end], word[end:])

    def _of_stack(self, node: m.PseudoInverse) -> Iterator[Cut]:
        """Data sets or groups of features, each with a covariance of its own."""
        matrix = node.matrix
        blocks, (rows, columns) = [block for row in matrix.args for block in row], matrix.shape
        parts = [part for block in blocks if (part := self._block(block))]
        is_line = 1 in (len(matrix.heights), len(matrix.widths)) and len(blocks) <= MOST_BLOCKS
        if not (is_line and len(parts) == len(blocks) and _are_independent(blocks)):
            raise self._unknown(matrix)
        for margin in (margin for margins, _ in parts for margin in margins):
            self._nonzero(margin, node)
        cores = [core for _, core in parts]
        yield self._cut_on(None, rows, [matrix], [], has_left=False)
        if len(matrix.heights) == 1:
            ranges = [
                (core and self._projection(core)) or m.Identity(k)
                for core, k in zip(cores, matrix.widths, strict=True)
            ]
            cells = [[p if i == j else None for j in range(len(ranges))] for i, p in enumerate(ranges)]
            yield self._cut_on(m.stack(cells), columns, [matrix], [])
            return
        yield self._cut_on(self._joint(cores), columns, [matrix], [])
        # By Rado's theorem, some data sets may fill their own range while the rest add their rows.
        for count in range(1, len(cores)) if len(set(cores)) > 1 else ():
            for chosen in combinations(range(len(cores)), count):
                if (projection := self._joint([cores[k] for k in chosen])) is not None:
                    rank, label = _rank(projection)
                    rest = sp.Add(*(n for k, n in enumerate(matrix.heights) if k not in chosen))
                    yield Cut(rank + rest, f"{label} + {text(rest)}", None)

    def _joint(self, cores: Sequence[m.Matrix | None]) -> m.Matrix | None:
        """The projection on the sum of their ranges."""
        if None in cores:
            return None
        present = [core for core in dict.fromkeys(cores) if core is not None]
        is_kept = [len(present) == 1 or (is_symmetric(x) and has_nonnegative_spectrum(x)) for x in present]
        return self._projection(
            m.total([x if k else x @ turned(x) for x, k in zip(present, is_kept, strict=True)])
        )

    def _spelt(self, word: Sequence[m.Matrix]) -> list[m.Matrix]:
        """With its projection on each side of a singular factor."""
        spelt: list[m.Matrix] = []
        for factor in word:
            letter = self._ranges.get(_core(factor))
            for part in [letter, factor, letter] if letter else [factor]:
                spelt += [] if spelt[-1:] == [part] and part in self._letters.values() else [part]
        return spelt

    def _cancelled(self, matrix: m.Matrix) -> m.Matrix:
        """A product in which no inverse stands beside its Gram matrix."""
        scalar, bare = factored(matrix)
        word = self._spelt(m.factors(bare))
        for k, factor in enumerate(word):
            if factor in self._grams:
                gram, letter = self._grams[factor]
                own = self._spelt(m.factors(gram))
                for start, pattern in ((k, [factor, *own]), (k - len(own), [*own, factor])):
                    if start >= 0 and word[start : start + len(pattern)] == pattern:
                        rest = [
                            *word[:start],
                            letter or m.Identity(gram.shape[0]),
                            *word[start + len(pattern) :],
                        ]
                        return self._cancelled(scalar * chain(rest))
        beside = [None, *(self._ranges.get(_core(factor)) for factor in word), None]
        kept = [x for k, x in enumerate(word) if x not in (beside[k], beside[k + 2])]
        return m.scaled(scalar, chain(kept))

    def _around(self, matrix: m.Matrix) -> m.Matrix:
        """A product under a trace, cancelled around its ends too."""
        scalar, bare = m.unscaled(matrix)
        word = m.factors(bare)
        turns = (self._cancelled(m.product([*word[k:], *word[:k]])) for k in range(len(word)))
        best = min([bare, *turns], key=lambda turn: sum(x in self._grams for x in m.factors(turn)))
        return matrix if best is bare else self._around(m.scaled(scalar, best))

    def _shortest(self, matrix: m.Matrix, is_cyclic: bool) -> m.Matrix:
        """Cancelled. Its sums are multiplied out only if that removes an inverse, or leaves nothing."""
        finished = self._around if is_cyclic else lambda word: word
        matrix = finished(_outside(matrix, self._cancelled, set(self._grams)))
        collected: dict[m.Matrix, sp.Expr] = defaultdict(lambda: sp.S.Zero)
        if sp.prod(len(m.terms(factor)) for factor in m.factors(m.unscaled(matrix)[1])) > MOST_TERMS:
            return matrix
        for c, word in expanded(matrix, lambda _: True):
            scalar, bare = m.unscaled(
                finished(self._cancelled(m.product(word or [m.Identity(matrix.shape[0])])))
            )
            collected[bare] += c * scalar
        if not (terms := [c * word for word, c in collected.items() if c != 0]):
            return m.Zero(*matrix.shape)
        if not all(m.unscaled(term)[1].shape == terms[0].shape for term in terms):
            return matrix
        is_shorter = any(matrix.has(x) and not sp.Tuple(*terms).has(x) for x in self._grams)
        return m.total(terms) if is_shorter else matrix

    def _inside(self, node: m.Functional, choice: Mapping[m.PseudoInverse, Cut]) -> m.Matrix:
        """The matrix of a trace, or that between the vectors of a fluctuation, for this choice of cuts."""
        matrix = node.between if isinstance(node, Fluctuation) else node.matrix
        if (key := (node, frozenset(choice.items()))) not in self._insides:
            matrix = flattened(matrix.xreplace({inverse: cut.formula for inverse, cut in choice.items()}))
            self._insides[key] = self._shortest(matrix, isinstance(node, m.Trace))
        return self._insides[key]

    def holds(
        self, node: m.Functional, choice: Mapping[m.PseudoInverse, Cut], inverses: Sequence[m.Matrix]
    ) -> bool:
        """Whether any of these inverses is left in the trace, once it is written for this choice of cuts."""
        return bool(self._inside(node, choice).has(*inverses))

    def order(self, node: m.Trace, choice: Mapping[m.PseudoInverse, Cut]) -> sp.Rational:
        """The power of the size that the trace has."""
        return self._order(self._written(self._inside(node, choice))) + 1

    def formula(self, cut: Cut) -> m.Matrix:
        assert cut.formula is not None
        return self._written(_outside(cut.formula, self._cancelled, set(self._grams)))

    def written(self, formula: sp.Expr, choice: Mapping[m.PseudoInverse, Cut]) -> sp.Expr:
        """The formula with no random pseudoinverse, where these cuts are the least."""

        def rewritten(node: m.Functional) -> sp.Expr:
            scalar, matrix = m.unscaled(self._written(self._inside(node, choice)))
            if isinstance(node, m.Determinant | m.LogDeterminant):
                return node.func(scalar * matrix)
            if isinstance(matrix, m.Zero):
                return sp.S.Zero
            if isinstance(node, Fluctuation):
                return scalar * Fluctuation(chain([node.vectors[0].T, matrix, node.vectors[1]]))
            return scalar * m.Trace(matrix)

        return formula.replace(lambda node: isinstance(node, m.Functional) and node.has(*choice), rewritten)


def _outside(node: sp.Basic, step: Callable[[m.Matrix], m.Matrix], kept: set[m.Matrix]) -> m.Matrix:
    """Apply the step to each product, from the leaves up, but not inside the kept matrices."""
    if node not in kept and isinstance(node, m.Matrix | sp.Tuple) and not isinstance(node, m.Named):
        node = node.func(*(_outside(part, step, kept) for part in node.args))
    result: m.Matrix = step(node) if isinstance(node, m.MatrixProduct) else node
    return result


def _rank(projection: m.Matrix) -> tuple[sp.Expr, str]:
    if isinstance(projection, m.Stack):
        ranks, labels = zip(*(_rank(row[k]) for k, row in enumerate(projection.args)), strict=True)
        return sp.Add(*ranks), " + ".join(labels)
    if isinstance(projection, m.Identity):
        return projection.shape[0], text(projection.shape[0])
    return m.Trace(projection), f"rank({text(projection.args[-1].matrix)})"
