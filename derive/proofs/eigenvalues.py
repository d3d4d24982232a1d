"""Normalised traces of semidefinite matrices, as means over their eigenvalues.

With eigenvectors u and v, tr(f(A) g(B))/d is the mean of f(a)·g(b) under the weights (uᵢ·vⱼ)²/d. These sum
to 1 and do not depend on f or g, so such traces of two matrices are means under one law, commuting or not.
"""

from collections.abc import Mapping

import sympy as sp

from resolvent.derive.language import form_words
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import BeyondMethod
from resolvent.derive.language.form_words import EIGENVALUE, Judge
from resolvent.derive.language.traces import (
    Applied,
    Letter,
    MeanTrace,
    letters,
    mean_trace,
    on_eigenvalues,
)

MAX_TERMS = 64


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


def integrand(form: sp.Expr, values: Mapping[Letter, sp.Expr]) -> sp.Expr | None:
    """What the form's normalised trace is the mean of, if it is a sum of products f(A) g(B)."""
    if not has_plain_letters(form) or len(values) > 2 or not set(letters(form)) <= set(values):
        return None
    words = [form_words.merged(word) for _, word in form_words.words(form, MAX_TERMS)]
    is_plain = all(len(word) <= 2 and all(len(letters(f)) == 1 for f in word) for word in words)
    return on_eigenvalues(form, dict(values)) if is_plain else None


def is_semidefinite(form: sp.Expr, is_nonnegative: Judge) -> bool:
    """For a real form."""
    return has_plain_letters(form) and form_words.is_semidefinite(form, is_nonnegative)


def has_nonnegative_trace(form: sp.Expr, is_nonnegative: Judge) -> bool:
    """Whether some cyclic shift of a real form is a product of two semidefinite matrices."""
    scalar, word = form_words.factors_of(form, closed=True)
    is_plain = has_plain_letters(form) and bool(is_nonnegative(scalar))
    return is_plain and form_words.has_nonnegative_trace(word, is_nonnegative)
