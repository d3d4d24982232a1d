"""Identities between products of determinants, and between sums of their logarithms.

A product whose logarithmic derivative vanishes in every direction is constant, since the complex matrices at
which it is defined and not zero form a connected set. Its value is read at one simple point, which also
shows that this set is not empty, and so is dense, whatever the sizes.
"""

from collections.abc import Iterable
from typing import NamedTuple

import sympy as sp

from resolvent.derive.calculus.matrices.coefficients import Ratio
from resolvent.derive.calculus.matrices.gradients.chain_rule import with_stand_ins
from resolvent.derive.calculus.matrices.letters import Algebra, is_whole
from resolvent.derive.calculus.matrices.normal_form import continuity, rewrite_to_zero
from resolvent.derive.calculus.matrices.positivity import has_nonnegative_spectrum, is_nonnegative
from resolvent.derive.calculus.matrices.variation import Variation
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import BeyondMethod
from resolvent.derive.language.matrix_kinds import (
    Arbitrary,
    Covariance,
    Deterministic,
    Orthogonal,
    PositiveDefinite,
    Symmetric,
)
from resolvent.derive.language.matrix_walker import Walker
from resolvent.derive.language.printing import text
from resolvent.derive.language.steps import Step, equal
from resolvent.derive.language.tensors import AsDiagonal, Kronecker

# Each base with its whole exponent. A matrix stands for its determinant.
Powers = list[tuple[sp.Basic, sp.Expr]]
_RATIONAL = (
    m.Named
    | m.Identity
    | m.Zero
    | m.Scaled
    | m.Transposed
    | m.Inverse
    | m.MatrixSum
    | m.MatrixProduct
    | m.Stack
    | Kronecker
)


class _Blocks(NamedTuple):
    """A matrix whose blocks are multiples of I where their height and width agree, and 0 elsewhere."""

    heights: tuple[sp.Expr, ...]
    widths: tuple[sp.Expr, ...]
    entries: sp.Matrix

    def cut(self, heights: tuple[sp.Expr, ...], widths: tuple[sp.Expr, ...]) -> sp.Matrix:
        """The entries for this partition. Only 0 and a multiple of I can be cut anew."""
        if (heights, widths) == (self.heights, self.widths):
            return self.entries
        if self.entries.is_zero_matrix:
            return sp.zeros(len(heights), len(widths))
        if self.entries.shape == (1, 1) and heights == widths:
            return self.entries[0] * sp.eye(len(heights))
        raise BeyondMethod


class _SimplePoint(Walker[_Blocks]):
    """Evaluates where each square matrix is a multiple of I and each other matrix is 0."""

    task = "a proof about determinants"

    def __init__(self, leaves: Iterable[m.Matrix], algebra: Algebra) -> None:
        super().__init__()
        self.multiples = {leaf: sp.prime(2 * i + 1) for i, leaf in enumerate(leaves)}
        self.algebra = algebra

    def nonzero(self, value: sp.Expr) -> sp.Expr:
        if not self.algebra.field.divides(self.algebra.scalar(value)):
            raise BeyondMethod
        return value

    def scalar(self, node: sp.Expr) -> sp.Expr:
        """The value of a scalar. Raises unless it is rational in the entries and defined at this point."""
        if not node.has(m.Functional):
            return node
        if isinstance(node, m.Trace):
            heights, entries = self._square(node.matrix)
            return sp.Add(*(size * entries[i, i] for i, size in enumerate(heights)))
        if node.is_Add or node.is_Mul:
            return node.func(*map(self.scalar, node.args))
        if node.is_Pow and node.exp.is_Integer:
            base = self.scalar(node.base)
            return (base if node.exp > 0 else self.nonzero(base)) ** node.exp
        raise BeyondMethod

    def _square(self, node: m.Matrix) -> tuple[tuple[sp.Expr, ...], sp.Matrix]:
        value = self(node)
        return value.heights, value.cut(value.heights, value.heights)

    def determinant(self, node: m.Matrix) -> Powers:
        heights, entries = self._square(node)
        places = {size: [i for i, height in enumerate(heights) if height == size] for size in heights}
        return [
            (self.nonzero(entries.extract(i, i).det(method="berkowitz")), size) for size, i in places.items()
        ]

    def rule(self, node: m.Matrix) -> _Blocks:
        rows, columns = node.shape
        match node:
            case m.Named() | m.Identity() | m.Zero():
                entry = self.multiples.get(node, int(isinstance(node, m.Identity))) if rows == columns else 0
                return _Blocks((rows,), (columns,), sp.Matrix([entry]))
            case m.Scaled():
                value = self(node.matrix)
                return value._replace(entries=self.scalar(node.scalar) * value.entries)
            case m.Transposed():
                value = self(node.matrix)
                return _Blocks(value.widths, value.heights, value.entries.T)
            case m.Inverse():
                self.determinant(node.matrix)
                heights, entries = self._square(node.matrix)
                return _Blocks(heights, heights, entries.adjugate() / entries.det(method="berkowitz"))
            case m.MatrixSum():
                terms = [self(term) for term in node.args]
                finest = max(terms, key=lambda term: len(term.entries))
                parts = [term.cut(finest.heights, finest.widths) for term in terms]
                return finest._replace(entries=sum(parts[1:], parts[0]))
            case m.MatrixProduct():
                left, right = self(node.args[0]), self(m.product(node.args[1:]))
                inner = max(left.widths, right.heights, key=len)
                heights = inner if left.heights == left.widths else left.heights
                widths = inner if right.heights == right.widths else right.widths
                return _Blocks(heights, widths, left.cut(heights, inner) * right.cut(inner, widths))
            case Kronecker():
                a, b = (self(part).cut(part.shape[:1], part.shape[1:]) for part in node.args)
                return _Blocks((rows,), (columns,), a * b)
            case m.Stack():
                cells = [[self(b).cut(b.shape[:1], b.shape[1:])[0] for b in row] for row in node.args]
                return _Blocks(tuple(node.heights), tuple(node.widths), sp.Matrix(cells))
        return super().rule(node)


def _generalised(statement: sp.Basic) -> tuple[sp.Basic, dict[sp.Basic, sp.Basic]]:
    """The statement for matrices that each range over a whole linear space, and a direction δ for each.

    What is not rational in the entries becomes an arbitrary matrix. An orthogonal matrix becomes any
    invertible one, with its inverse for its transpose, and a semidefinite one any symmetric one, or the
    square of its root.
    """
    roots = [
        root
        for root in statement.atoms(m.SquareRoot)
        if isinstance(root.matrix, Covariance | PositiveDefinite)
    ]
    free = {root: Symmetric(text(root), *root.shape) for root in roots}
    statement = statement.xreplace(free | {root.matrix: x @ x for root, x in free.items()})
    opaque = sp.ordered(node for node in statement.atoms(m.Matrix) if not isinstance(node, _RATIONAL))
    statement = statement.xreplace(
        {node: Arbitrary(f"[{node}]#{i}", *node.shape) for i, node in enumerate(opaque)}
    )
    wider = {q: Arbitrary(q.name, *q.shape) for q in statement.atoms(Orthogonal)}
    wider |= {q.T: m.Inverse(x) for q, x in wider.items()}
    wider |= {p: Symmetric(p.name, *p.shape) for p in statement.atoms(Covariance, PositiveDefinite)}
    statement = statement.xreplace(wider)
    directions: dict[sp.Basic, sp.Basic] = {}
    for leaf in sp.ordered(statement.atoms(m.Named)):
        name = f"δ{leaf.name}"
        while any(other.name == name for other in statement.atoms(m.Named)):
            name += "′"
        directions[leaf] = (
            leaf.func(name, *leaf.args[1:]) if leaf.is_symmetric else Arbitrary(name, *leaf.shape)
        )
    return statement, directions


def is_mostly_invertible(matrix: m.Matrix, pinned: set[sp.Basic]) -> bool:
    """Whether at every size it is invertible on a dense set of the matrices and free parameters in it.

    Its determinant is then a rational function that is not 0 at one point, and each kind is open in its span.
    """
    if isinstance(matrix, AsDiagonal) and isinstance(matrix.matrix, Arbitrary):
        return True
    nodes = matrix.atoms(m.Matrix)
    if not all(isinstance(node, _RATIONAL) for node in nodes) or matrix.has(Orthogonal, Deterministic):
        return False
    try:
        _SimplePoint(sp.ordered(matrix.atoms(m.Named)), Algebra(pinned)).determinant(matrix)
    except BeyondMethod:
        return False
    return True


def _powers(scalar: sp.Expr, exponent: sp.Expr) -> Powers:
    plain, functionals = with_stand_ins(scalar)
    powers = []
    for factor in sp.Mul.make_args(sp.factor(plain) if functionals and plain.is_Add else plain):
        base, k = factor.as_base_exp()
        base, k = (base, k) if is_whole(k * exponent) and is_whole(k) else (factor, 1)
        base = base.xreplace(functionals)
        powers.append((base.matrix if isinstance(base, m.Determinant) else base, k * exponent))
    return powers


def _product_is_one(powers: Powers, pinned: set[sp.Basic], rounds: int) -> list[Step]:
    general, directions = _generalised(sp.Tuple(*(sp.Tuple(*power) for power in powers)))
    algebra, variation = Algebra(pinned), Variation(directions)
    point = _SimplePoint(directions, algebra)
    value, slope = algebra.field.one, sp.S.Zero
    # Gathered by size before they are raised to it, so that (1 + i)ⁿ (1 - i)ⁿ is 2ⁿ.
    bases: dict[sp.Expr, Ratio] = {}
    for base, k in general:
        is_matrix = isinstance(base, m.Matrix)
        for factor, size in (
            point.determinant(base) if is_matrix else [(point.nonzero(point.scalar(base)), 1)]
        ):
            if not is_whole(size * k):
                raise BeyondMethod
            for unit, count in sp.expand(size * k).as_coefficients_dict().items():
                bases[unit] = bases.get(unit, algebra.field.one) * algebra.scalar(factor) ** int(count)
        slope += k * (
            variation.scalar(m.LogDeterminant(base)) if is_matrix else variation.scalar(base) / base
        )
    for unit, gathered in bases.items():
        value *= algebra.power(gathered, unit, sp.Pow(algebra.field.shown(gathered), unit))
    if value + -algebra.field.one:
        raise BeyondMethod
    product = sp.Mul(*((m.Determinant(b) if isinstance(b, m.Matrix) else b) ** k for b, k in powers))
    widened = "Let each orthogonal matrix be any invertible one, with its inverse in place of its transpose."
    return [
        *[Step(widened)] * product.has(Orthogonal),
        Step(
            "This product is 1, with no factor 0, when the square matrices are certain multiples of I and "
            "the others are 0. So its factors are invertible on a dense, connected set of complex matrices.",
            (product,),
        ),
        Step(
            "There, its logarithmic derivative in any direction δ is to vanish.",
            (equal(slope, sp.S.Zero),),
        ),
        *rewrite_to_zero(slope, sp.S.Zero, pinned, rounds),
        Step("So the product is 1 on that set, and the identity extends from it by continuity."),
        *continuity(algebra),
    ]


def equal_products(lhs: sp.Expr, rhs: sp.Expr, pinned: set[sp.Basic], rounds: int) -> list[Step]:
    """The steps that show lhs = rhs, for products of determinants and scalars."""
    if lhs == 0 or rhs == 0:
        first, *others = sp.Add.make_args(lhs - rhs)
        lhs, rhs = first, -sp.Add(*others)
    return _product_is_one([*_powers(lhs, sp.S.One), *_powers(rhs, sp.S.NegativeOne)], pinned, rounds)


def _logarithms(difference: sp.Expr) -> Powers:
    """The argument and whole coefficient of each logarithm, in a real multiple of the difference."""
    symbols = {node: sp.Dummy() for node in sp.ordered(difference.atoms(m.LogDeterminant, sp.log))}
    plain = difference.xreplace(symbols)
    slopes = {node: plain.diff(symbol) for node, symbol in symbols.items() if plain.has(symbol)}
    rest = plain - sp.Add(*(slope * symbols[node] for node, slope in slopes.items()))
    if not slopes or sp.Tuple(*slopes.values()).has(m.Functional, *symbols.values()):
        raise BeyondMethod
    if sp.expand(with_stand_ins(rest)[0]) != 0:
        raise BeyondMethod
    for unit in (sp.S.One, *slopes.values()):
        ratios = [sp.cancel(slope / unit) for slope in slopes.values()]
        scale = sp.lcm([sp.denom(sp.together(ratio)) for ratio in ratios])
        whole = [sp.cancel(ratio * scale) for ratio in ratios]
        if unit.is_real and scale.is_positive and all(map(is_whole, whole)):
            return [(node.args[0], k) for node, k in zip(slopes, whole, strict=True)]
    raise BeyondMethod


def equal_logarithms(difference: sp.Expr, pinned: set[sp.Basic], rounds: int) -> tuple[list[Step], bool]:
    """The steps that show a sum of logarithms to vanish, and whether they show it for the real part only."""
    logarithms = _logarithms(difference)
    matrices = [(base, k) for base, k in logarithms if isinstance(base, m.Matrix)]
    scalars = [(base, k) for base, k in logarithms if not isinstance(base, m.Matrix)]
    product = sp.Mul(*(m.Determinant(base) ** k for base, k in matrices), *(base**k for base, k in scalars))
    steps = [Step("Exponentiate. It is to be shown that", (equal(product, sp.S.One),))]
    try:
        steps += rewrite_to_zero(product, sp.S.One, pinned, rounds=3)
    except BeyondMethod:
        factors = [power for base, k in scalars for power in _powers(base, k)]
        steps += _product_is_one([*matrices, *factors], pinned, rounds)
    if all(has_nonnegative_spectrum(base) for base, _ in matrices) and all(
        is_nonnegative(b) for b, _ in scalars
    ):
        return [
            *steps,
            Step("Every eigenvalue is positive, so the logarithms are real and they agree."),
        ], False
    z = sp.Dummy("z")
    shifted: Powers = [(base + z * m.Identity(base.shape[0]), k) for base, k in matrices]
    shifted += [(base + z, k) for base, k in scalars]
    excess = sp.Add(*(k * base.shape[0] for base, k in matrices), *(k for _, k in scalars))
    try:
        spectra = _product_is_one([*shifted, (1 + z, -excess)], pinned, rounds=5)
    except BeyondMethod:
        reason = (
            "So the real parts, with log|det| for logdet, agree. The logarithms are known only modulo 2πi."
        )
        return [*steps, Step(reason)], True
    ending = Step("So the eigenvalues other than 1 agree, and with them the sums of their logarithms.")
    return [Step("Compare the characteristic polynomials, in z."), *spectra, ending], False
