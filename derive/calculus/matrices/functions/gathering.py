"""A trace as words in which the functions of one matrix have been moved together."""

import sympy as sp

from resolvent.derive.calculus.matrices import products
from resolvent.derive.calculus.matrices.functions.analytic import Region, region
from resolvent.derive.calculus.matrices.positivity import has_nonnegative_spectrum
from resolvent.derive.calculus.matrices.products import Word, X, applied, as_function
from resolvent.derive.language import matrices as m


def is_function(node: sp.Basic) -> bool:
    """Whether it is a function or a root of a random matrix."""
    return isinstance(node, m.Spectral | m.SquareRoot) and any(
        x.is_random for x in products.leaves(node.matrix)
    )


def holds_function(node: m.Matrix) -> bool:
    return any(map(is_function, products.parts(node)))


def _as_one(node: m.Matrix) -> m.Matrix:
    """A matrix that holds functions as one function of a base that holds none, if it is one."""
    for base in products.bases(node) if holds_function(node) else ():
        if (
            m.is_random(base)
            and not holds_function(base)
            and (formula := as_function(node, base)) is not None
        ):
            return applied(formula, base)
    return node


def _formula(node: m.Spectral) -> sp.Expr:
    return products.value_at(node.function, X)


def _joined(word: Word) -> Word | None:
    """The word with what follows its first letter, a function, taken into that function."""
    first, *rest = word
    assert isinstance(first, m.Spectral)
    base = tuple(m.factors(first.matrix))
    for count in (1, len(base)):
        if (
            0 < count <= len(rest)
            and (formula := as_function(m.product(rest[:count]), first.matrix)) is not None
        ):
            # A resolvent whose pole a path might enclose stays with the engine.
            worst = Region.RIGHT_AND_ZERO if has_nonnegative_spectrum(first.matrix) else Region.PLANE
            if is_function(rest[0]) or region(formula) <= worst:
                return applied(_formula(first) * formula, first.matrix), *rest[count:]
    place = next((k for k, letter in enumerate(rest) if is_function(letter)), None)
    if place is not None:
        gap, second = tuple(rest[:place]), rest[place]
        assert isinstance(second, m.Spectral)
        # If A·W = W·B, then f(A)·W = W·f(B).
        if base + gap == gap + tuple(m.factors(second.matrix)):
            return *gap, applied(_formula(first) * _formula(second), second.matrix), *rest[place + 1 :]
    return None


def _merged(word: Word) -> Word:
    for k in (k for k, letter in enumerate(word) if is_function(letter)):
        if joined := _joined(word[k:] + word[:k]):
            return _merged(joined)
        # What stands before it is seen in the transpose, which has the same trace.
        if joined := _joined(_turned(word[k + 1 :] + word[: k + 1])):
            return _merged(_turned(joined))
    start = next((k for k, letter in enumerate(word) if is_function(letter)), 0)
    return word[start:] + word[:start]


def _turned(word: Word) -> Word:
    return tuple(products.tidy(letter.T) if not is_function(letter) else letter for letter in word[::-1])


def gathered(matrix: m.Matrix) -> list[tuple[sp.Expr, Word]]:
    """Scalars and words with the same trace as a tidy matrix. Each function is one of a base."""
    terms = products.expanded(matrix, lambda total: holds_function(total) and _as_one(total) == total)
    return [(c, _merged(tuple(map(_as_one, word)))) for c, word in terms]
