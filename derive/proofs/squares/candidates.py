"""The terms that a certificate of one gap may use, and their values at samples."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, permutations, product
from typing import Any

import numpy as np
import sympy as sp

from resolvent.derive.calculus.matrices.chains import chain, turned
from resolvent.derive.calculus.matrices.positivity import with_signs
from resolvent.derive.language import matrices as m
from resolvent.derive.language import tensors, work
from resolvent.derive.language.expectation import outermost
from resolvent.derive.proofs.squares import words as w
from resolvent.derive.proofs.squares.gram import Square, as_squares, independent
from resolvent.derive.proofs.squares.premises import Premises
from resolvent.derive.proofs.squares.samples import Batch, batches

SAMPLES, MAX_PIECES, MAX_FACTORS = 100, 30, 40
SCALAR = m.Identity(1)
_BELOW_TRACE = "a semidefinite matrix is at most its trace times I"
_CAUCHY = "the Cauchy-Schwarz inequality holds"
_LOGARITHM = "log(x) <= x - 1 at each eigenvalue of a quotient of definite matrices"


@dataclass(frozen=True)
class Block:
    """The squares s·tr(H·Wᵀ·G·W) for W in the span of the pieces. H is None in a sum of matrices."""

    s: sp.Expr
    g: m.Matrix
    h: m.Matrix | None
    pieces: tuple[m.Matrix, ...]
    reason: str = ""

    def table(self, batch: Batch, probe: Any) -> tuple[Any, Any]:
        """The products of its pieces, and a Gram matrix that shows which of them depend on others."""
        pieces = np.stack([batch(piece) for piece in self.pieces], axis=1)
        pieces = pieces @ probe[:, None] if self.h is None else pieces
        weighted = batch(self.g)[:, None] @ pieces
        weighted = weighted if self.h is None else weighted @ batch(self.h)[:, None]
        left, right = (x.reshape(batch.count, len(self.pieces), -1) for x in (pieces, weighted))
        table, right = batch(self.s) * (left @ right.mT), right[batch.is_regular]
        work.spend(4e-4 + 4e-8 * pieces.size)
        return (table + table.mT)[batch.is_regular] / 2, (right @ right.mT).sum(axis=0)

    def combined(self, square: Square) -> tuple[sp.Expr, m.Matrix]:
        """The scalar, and W with whole coefficients."""
        shares = [
            (sp.Rational(c), piece) for c, piece in zip(square.direction, self.pieces, strict=True) if c
        ]
        unit = sp.gcd_list([c for c, _ in shares]) * sp.sign(shares[0][0])
        return sp.Rational(square.weight) * unit**2 * self.s, w.tidied(
            m.total([c / unit * x for c, x in shares])
        )

    def term(self, square: Square) -> sp.Basic:
        scalar, piece = self.combined(square)
        if self.g == self.h == SCALAR and not any(word for _, word in w.expanded(piece)):
            return scalar * sp.Add(*(c for c, _ in w.expanded(piece))) ** 2
        c, bare = m.unscaled(piece)
        factors = (
            []
            if isinstance(bare, m.Identity)
            else [turned(bare) if isinstance(bare, m.Named) else bare.T, bare]
        )
        factors[1:1] = [self.g] * (not isinstance(self.g, m.Identity))
        factors += [] if self.h is None or isinstance(self.h, m.Identity) else [self.h]
        matrix = m.product(factors or [bare])
        return scalar * c**2 * (matrix if self.h is None else m.Trace(matrix))


def _inner(p: m.Matrix, g: m.Matrix, q: m.Matrix) -> sp.Expr:
    c, bare = m.unscaled(w.tidied(chain([turned(p), g, q])))
    return c * (bare.shape[0] if isinstance(bare, m.Identity) else m.Trace(bare))


def _logarithmic_slacks(gap: sp.Expr, premises: Premises) -> Iterator[sp.Expr]:
    """A semidefinite matrix under a logdet is definite wherever the claim has a value."""
    found = [x for x in sp.ordered(gap.atoms(m.LogDeterminant)) if premises.is_semidefinite(x.matrix)]
    for x in found:
        n, matrix = x.matrix.shape[0], x.matrix
        yield from (m.Trace(matrix) - n - x, m.Trace(m.Inverse(matrix)) - n + x)
        if gap.has(sp.log(m.Trace(matrix))):
            yield n * sp.log(m.Trace(matrix)) - n * sp.log(n) - x
    for x, y in permutations(found, 2):
        if x.matrix.shape == y.matrix.shape:
            yield m.Trace(m.Inverse(y.matrix) @ x.matrix) - x.matrix.shape[0] - x + y


class Search:
    def __init__(self, gap: sp.Basic, premises: Premises) -> None:
        self.gap, self.premises, self.is_matrix = gap, premises, isinstance(gap, m.Matrix)
        self.logarithms = [] if self.is_matrix else list(_logarithmic_slacks(gap, premises))
        self.sources = sp.Tuple(gap, *self.logarithms)
        self.traces = (
            [] if self.is_matrix else list(outermost(self.sources, lambda x: isinstance(x, m.Functional)))
        )
        self.traces = [x for x in dict.fromkeys(self.traces) if isinstance(x, m.Trace)]
        matrices = [gap] if self.is_matrix else [x.matrix for x in self.traces]
        self.words = [word for matrix in matrices for word in w.words_of(matrix)]
        self.inner_scalars = [c for matrix in matrices for c, _ in w.expanded(matrix)]
        self.terms = [] if self.is_matrix else list(sp.Add.make_args(gap))
        self.orders = [x for x in premises.orders if x.atoms(m.Named) & gap.atoms(m.Named)]
        self.margins = [
            x
            for x in premises.margins
            if sp.Tuple(*x.atoms(sp.Symbol, m.Named)).free_symbols & gap.free_symbols
        ]
        formulas = [*self.sources, *self.orders, *self.margins]
        self.batches = batches(formulas, premises.region, SAMPLES)
        # Conditions bound what they hold, so terms of a higher degree can cancel.
        bounded = sp.Tuple(*self.orders, *self.margins).atoms(sp.Symbol, m.Named)
        self.degrees = w.Degrees((gap.free_symbols - gap.atoms(m.Size) | gap.atoms(m.Named)) - bounded)
        self.range = self.degrees(self.sources) + np.array([[-1e-9], [1e-9]])
        if any(isinstance(x, m.Named) for x in bounded):
            self.range[:, -1] = -np.inf, np.inf

    @property
    def vanishes(self) -> bool:
        return all(np.abs(batch(self.gap)[batch.is_regular]).max() < 1e-7 for batch in self.batches)

    def fits(self, degrees: Any) -> bool:
        return bool((degrees[0] >= self.range[0]).all() and (degrees[1] <= self.range[1]).all())

    def factors(self) -> list[sp.Expr]:
        """Nonnegative scalars: the divisors of the coefficients, also times the margin of a condition."""
        found = {sp.S.One: None}
        inverted = [c for x in sp.ordered(self.sources.atoms(m.Inverse)) for c, _ in w.expanded(x.matrix)]
        outer = [sp.Mul(*(x for x in sp.Mul.make_args(t) if not x.has(m.Functional))) for t in self.terms]
        inner = [a * b for a in dict.fromkeys(outer or [1]) for b in dict.fromkeys(self.inner_scalars)]
        scalars = dict.fromkeys(sp.S(x).as_coeff_Mul()[1] for x in (*self.terms, *inner, *inverted))
        for scalar in dict.fromkeys(
            x for s in scalars for x in (s, *sp.Add.make_args(sp.expand_mul(s, False)))
        ):
            choices = []
            for base, k in (x.as_base_exp() for x in sp.Mul.make_args(scalar) if not x.is_Rational):
                powers = (
                    [sp.sign(k) * sp.Rational(j, k.q) for j in range(1, abs(k.p) + 1)]
                    if k.is_Rational
                    else [k]
                )
                own = (x**j for x in (base, -base) for j in powers if x is base or j.is_odd)
                choices.append([1, *filter(self.premises.is_nonnegative, own)])
            found |= dict.fromkeys(sp.Mul(*choice) for choice in product(*choices))
        margins = [*self.margins, *(a * b for a, b in combinations(self.margins, 2))]
        found |= dict.fromkeys(x * margin for x in list(found) for margin in margins)
        return sorted(found, key=sp.count_ops)[:MAX_FACTORS]

    def pieces(self, level: int) -> dict[m.Shape, list[m.Matrix]]:
        """By shape. Level -1 has only I, 1 looks inside inverses, and 2 also multiplies by the parameters."""
        cut = w.endings if self.is_matrix else w.under_a_trace
        words = list(dict.fromkeys(piece for word in self.words for piece in cut(word) if level >= 0))
        if level > 0:
            diagonals = sp.ordered(self.gap.atoms(tensors.DiagonalOf))
            words += [(x,) for column in diagonals for x in (column.matrix, tensors.AsDiagonal(column))]
            words += [longer for word in words for longer in w.through_inverses(word)]
            words += [
                (x, *word)
                for word in words
                for g in self.orders
                for x in w.weights_in(w.words_of(g))
                if x.shape[1] == word[0].shape[0] and not isinstance(x, m.MatrixSum)
            ]
        sizes = [self.gap.shape[0]] if self.is_matrix else [x.matrix.shape[0] for x in self.traces]
        found: list[m.Matrix] = [m.Identity(n) for n in (*sizes, *(word[-1].shape[1] for word in words))]
        found += [m.product(word) for word in sorted(dict.fromkeys(words), key=len)]
        if not self.is_matrix and level >= 0:
            roots = [x for x in sp.ordered(self.gap.atoms(sp.Pow)) if x.exp == sp.S.Half]
            found += [x * SCALAR for x in (sp.S.One, *self.traces, *roots) if with_signs(x).is_real]
        if level == 2:
            scalars = {
                x.as_base_exp()[0] for c in (*self.inner_scalars, *self.terms) for x in c.atoms(sp.Symbol)
            }
            scalars = {x for x in scalars & self.gap.free_symbols if x.is_real and not isinstance(x, m.Size)}
            scalars |= {x.scalar.as_coeff_Mul()[1] for x in self.gap.atoms(m.Scaled) if x.scalar.has(m.Trace)}
            if not scalars:
                return {}
            found += [x * piece for piece in found for x in sp.ordered(scalars)]
        found = [x for x in found if not self.is_matrix or x.shape[1] == self.gap.shape[1]]
        shapes: dict[m.Shape, list[m.Matrix]] = defaultdict(list)
        seen = set()
        for piece in dict.fromkeys(found):
            value = np.round(np.concatenate([batch(piece)[:4].ravel() for batch in self.batches]), 7) + 0.0
            if value.any() and (key := (piece.shape, value.tobytes())) not in seen:
                seen.add(key)
                shapes[piece.shape].append(piece)
        return shapes

    def weights(self, pieces: Sequence[m.Matrix]) -> dict[m.Matrix, str]:
        """Semidefinite matrices, each with the reason unless its form gives it."""
        plain = [x for x in w.weights_in(self.words) if self.premises.is_semidefinite(x)]
        found = dict.fromkeys(plain, "") | dict.fromkeys(self.orders, "the conditions are given")
        if self.is_nonlinear:
            sides = (y for x in pieces if w.letters_of(x) for y in (x, turned(x)))
            # Between scalars, Cauchy-Schwarz says the same of a vector more plainly.
            outer = [chain([x, turned(x)]) for x in sides if self.is_matrix or 1 not in x.shape]
            for x in (x for x in (*plain, *outer) if x.shape[0] != 1 and not isinstance(x, m.Scaled)):
                found[m.Trace(x) * m.Identity(x.shape[0]) - x] = _BELOW_TRACE
            # H·W·H ≤ tr(H·W)·H says the same of the root of H around W.
            for h, x in product(plain, [m.Identity(m.ANY), *plain]):
                if h.shape[0] != 1 and (x := m.fitted(x, h.shape[0])).shape == h.shape:
                    found[_inner(h, x, m.Identity(h.shape[0])) * h - chain([h, x, h])] = _BELOW_TRACE
        return found

    @property
    def is_nonlinear(self) -> bool:
        """Whether a trace or a size multiplies or divides something."""
        bare = (term.as_independent(m.Functional, m.Size)[1] for term in self.terms)
        return (
            any(c.has(m.Functional, m.Size) for c in self.inner_scalars)
            or sp.Tuple(*self.margins).has(m.Trace)
            or any(x.has(m.Trace) and not isinstance(x, m.Trace) for x in bare)
        )

    def slacks(
        self, shapes: dict[m.Shape, list[m.Matrix]], weights: Sequence[m.Matrix]
    ) -> dict[sp.Expr, str]:
        """Scalars that a classical inequality shows to be nonnegative."""
        found, batch = dict.fromkeys(self.logarithms, _LOGARITHM), self.batches[0]
        if not self.is_nonlinear:
            return found
        rooted = [batch(x.base) for x in self.gap.atoms(sp.Pow) if x.exp.is_Rational and x.exp.q == 2]
        powers = (1, 2) if rooted else (2,)
        for (rows, _), pieces in shapes.items():
            for g in [m.Identity(rows), *(x for x in weights if x.shape[0] == rows)] if rows != 1 else ():
                for p, q in combinations(pieces[:MAX_PIECES], 2):
                    degrees = self.degrees(p) + self.degrees(q) + self.degrees(g)
                    if not any(self.fits(k * degrees + x) for x in self.factor_degrees for k in powers):
                        continue
                    pp, pq, qq = _inner(p, g, p), _inner(p, g, q), _inner(q, g, q)
                    found[pp * qq - pq**2] = _CAUCHY
                    if all(any(np.allclose(batch(x), y) for y in rooted) for x in (pp, qq)):
                        found |= {sp.sqrt(pp) * sp.sqrt(qq) + sign * pq: _CAUCHY for sign in (1, -1)}
        for node in sp.ordered(self.gap.atoms(tensors.Hadamard)):
            a, b, both = (_inner(x, m.Identity(x.shape[0]), x) for x in (*node.args, node))
            found[a * b - both] = "a product of sums of squares holds each product of corresponding terms"
        return found

    def blocks(self, level: int) -> Iterator[Block]:
        factors, shapes = self.factors(), self.pieces(level)
        self.factor_degrees = [self.degrees(s) for s in factors]
        weights = self.weights([piece for pieces in shapes.values() for piece in pieces])
        plain = [x for x, reason in weights.items() if reason != _BELOW_TRACE]
        for slack, reason in self.slacks(shapes, plain).items() if shapes and not self.is_matrix else ():
            for s in factors:
                if reason == _LOGARITHM or self.fits(self.degrees(s) + self.degrees(slack)):
                    yield Block(s * slack, SCALAR, SCALAR, (SCALAR,), reason)
        for (rows, columns), pieces in shapes.items():
            lefts = [m.Identity(rows), *(x for x in weights if x.shape[0] == rows)]
            rights = [m.Identity(columns), *(x for x in plain if x.shape[0] == columns)]
            own = [2 * self.degrees(piece) for piece in pieces]
            for s, g, h in product(factors, lefts, [None] if self.is_matrix else rights):
                degrees = self.degrees(s) + self.degrees(g) + (0 if h is None else self.degrees(h))
                if kept := [piece for piece, x in zip(pieces, own, strict=True) if self.fits(degrees + x)]:
                    yield Block(s, g, h, tuple(kept[:MAX_PIECES]), weights.get(g) or weights.get(h, ""))

    def solved(self, blocks: Sequence[Block]) -> list[tuple[Block, Square]]:
        rng = np.random.default_rng(0)
        # A matrix is sampled by its quadratic form in a random direction.
        probes = [rng.standard_normal((b.count, b(self.gap).shape[1], 1)) for b in self.batches]
        pairs = list(zip(self.batches, probes, strict=True))
        for block, batch in product(blocks, self.batches):
            batch.is_regular &= np.isfinite(batch(block.s)).ravel()
            for part in (block.g, *block.pieces, *[block.h] * (block.h is not None)):
                batch(part)
        forms = (v.mT @ b(self.gap) @ v if self.is_matrix else b(self.gap) for b, v in pairs)
        target = np.concatenate(
            [form[b.is_regular].ravel() for form, b in zip(forms, self.batches, strict=True)]
        )
        found = []
        for block in blocks:
            tables, grams = zip(*(block.table(*pair) for pair in pairs), strict=True)
            table = np.concatenate(tables)
            if own := [k for k in independent(sum(grams)) if np.abs(table[:, k, k]).max() > 1e-10]:
                found.append((block, table, own))
        squares = as_squares(target, [x[1] for x in found], [x[2] for x in found]) if found else None
        return [(found[square.table][0], square) for square in squares or () if square.weight > 0]
