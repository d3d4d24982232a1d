"""Normalised traces of semidefinite matrices, as means over their eigenvalues.

With eigenvectors u and v, tr(f(A) g(B))/d is the mean of f(a)·g(b) under the weights (uᵢ·vⱼ)²/d. These sum
to 1 and do not depend on f or g, so such traces of two matrices are means under one law, commuting or not.
"""

from collections.abc import Callable, Mapping
from itertools import product

import sympy as sp

from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import BeyondMethod
from resolvent.derive.language.traces import (
    Applied,
    Letter,
    MeanTrace,
    is_symmetric,
    letters,
    mean_trace,
    on_eigenvalues,
)

Word = tuple[sp.Expr, ...]
MAX_TERMS = 64
# Stands for an eigenvalue where a form holds just one matrix.
EIGENVALUE = sp.Dummy("x", nonnegative=True)


def form_of(matrix: m.Matrix) -> sp.Expr:
    """The form of an expression in symmetric matrices. Raises BeyondMethod for any other."""
    match matrix:
        case m.Named() if matrix.is_symmetric:
            return Letter(matrix)
        case m.Identity():
            return sp.S.One
        case m.Zero():
            return sp.S.Zero
        case m.Scaled() if not matrix.scalar.has(m.Functional):
            return matrix.scalar * form_of(matrix.matrix)
        case m.MatrixSum():
            return sp.Add(*map(form_of, matrix.args))
        case m.MatrixProduct():
            return sp.Mul(*map(form_of, matrix.args))
        case m.Inverse():
            return form_of(matrix.matrix) ** -1
        case m.SquareRoot() if is_semidefinite(form := form_of(matrix.matrix), lambda x: x.is_nonnegative):
            return sp.sqrt(form)
        case m.Transposed() if isinstance(matrix.matrix, m.Named):
            return form_of(matrix.matrix)
    raise BeyondMethod


def with_mean_traces(scalar: sp.Expr) -> sp.Expr:
    """Each tr and logdet as the order times a MeanTrace. Raises BeyondMethod if one has no form."""

    def mean(node: m.Functional) -> sp.Expr:
        form = form_of(node.matrix)
        if isinstance(node, m.Trace):
            return mean_trace(form)
        if not (letters(form) and is_semidefinite(form, lambda x: x.is_nonnegative)):
            raise BeyondMethod
        return MeanTrace(Applied(sp.Lambda(EIGENVALUE, sp.log(EIGENVALUE)), form))

    return scalar.xreplace({x: x.matrix.shape[0] * mean(x) for x in scalar.atoms(m.Trace, m.LogDeterminant)})


def has_plain_letters(form: sp.Expr) -> bool:
    """Whether its matrices are semidefinite as declared, and no trace stands among its scalars."""
    needs = [letter.matrix.semidefinite_if for letter in letters(form)]
    return not form.has(MeanTrace) and all(n is not None and all(x.is_nonnegative for x in n) for n in needs)


def at_an_eigenvalue(form: sp.Expr) -> sp.Expr:
    return on_eigenvalues(form, dict.fromkeys(letters(form), EIGENVALUE))


def _joined(word: Word) -> Word:
    """With neighbours that are functions of one and the same matrix as one factor."""
    found: list[sp.Expr] = []
    for factor in word:
        if found and len(letters(sp.Tuple(found[-1], factor))) == 1:
            found[-1] *= factor
        else:
            found.append(factor)
    return tuple(found)


def _factors(form: sp.Expr) -> tuple[sp.Expr, Word]:
    """Its scalar and its factors, with the whole powers of a mixed form written out."""
    scalars, parts = form.args_cnc()
    word: list[sp.Expr] = []
    for part in parts:
        is_repeated = part.is_Pow and part.exp.is_Integer and len(letters(part)) > 1
        word += [part.base ** sp.sign(part.exp)] * abs(int(part.exp)) if is_repeated else [part]
    return sp.Mul(*scalars), _joined(tuple(word))


def _terms(form: sp.Expr) -> list[tuple[sp.Expr, Word]]:
    """The form multiplied out, but for the functions of a single matrix."""
    if form.is_Add and len(letters(form)) > 1:
        return [term for part in form.args for term in _terms(part)]
    scalar, word = _factors(form)
    if word == (form,):
        return [(scalar, word)]
    choices = [_terms(factor) if len(letters(factor)) > 1 else [(sp.S.One, (factor,))] for factor in word]
    if sp.prod(map(len, choices)) > MAX_TERMS:
        return [(scalar, word)]
    return [
        (scalar * sp.Mul(*(c for c, _ in choice)), _joined(tuple(f for _, part in choice for f in part)))
        for choice in product(*choices)
    ]


def _closed(word: Word) -> Word:
    """The word as it stands under a trace, where its ends are neighbours."""
    return (
        _joined((word[-1], *word[:-1])) if len(word) > 2 and len(_joined((word[-1], word[0]))) == 1 else word
    )


def integrand(form: sp.Expr, values: Mapping[Letter, sp.Expr]) -> sp.Expr | None:
    """What the form's normalised trace is the mean of, if it is a sum of products f(A) g(B)."""
    if not has_plain_letters(form) or len(values) > 2 or not set(letters(form)) <= set(values):
        return None
    words = [_closed(word) for _, word in _terms(form)]
    is_plain = all(len(word) <= 2 and all(len(letters(f)) == 1 for f in word) for word in words)
    return on_eigenvalues(form, dict(values)) if is_plain else None


def _is_mirrored(word: Word, is_nonnegative: Callable[[sp.Expr], bool]) -> bool:
    """Whether the product is P M Pᵀ, with M semidefinite."""
    half = len(word) // 2
    outer = all(map(is_symmetric, word[:half]))
    middle = word[half : len(word) - half]
    return word == word[::-1] and outer and all(is_semidefinite(f, is_nonnegative) for f in middle)


def is_semidefinite(form: sp.Expr, is_nonnegative: Callable[[sp.Expr], bool]) -> bool:
    """For a real form. `is_nonnegative` judges scalars, which may hold EIGENVALUE."""
    if not has_plain_letters(form):
        return False
    if len(letters(form)) < 2:
        return bool(is_nonnegative(at_an_eigenvalue(form)))
    if form.is_Add:
        return all(is_semidefinite(term, is_nonnegative) for term in form.args)
    if isinstance(form, Applied):
        return is_semidefinite(form.form, is_nonnegative) and bool(is_nonnegative(form.function(EIGENVALUE)))
    if form.is_Pow:
        return is_semidefinite(form.base, is_nonnegative)
    scalar, word = _factors(form)
    return form.is_Mul and bool(is_nonnegative(scalar)) and _is_mirrored(word, is_nonnegative)


def has_nonnegative_trace(form: sp.Expr, is_nonnegative: Callable[[sp.Expr], bool]) -> bool:
    """Whether some cyclic shift of a real form is a product of two semidefinite matrices."""
    scalar, word = _factors(form)
    word = _closed(word)
    turns = (word[k:] + word[:k] for k in range(len(word)))
    return (has_plain_letters(form) and bool(is_nonnegative(scalar))) and any(
        _is_mirrored(turn[:k], is_nonnegative) and _is_mirrored(turn[k:], is_nonnegative)
        for turn in turns
        for k in range(len(turn))
    )
