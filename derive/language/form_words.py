"""Forms in symmetric matrices as words, and the words that are semidefinite. See traces.py for forms."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import TypeVar

import sympy as sp

from resolvent.derive.language.traces import Applied, Letter, Pseudo, is_symmetric, letters, on_eigenvalues

_T = TypeVar("_T")
# Says whether a scalar, which may hold EIGENVALUE, is known to be nonnegative.
Judge = Callable[[sp.Expr], bool]
# Stands for an eigenvalue where a form holds just one matrix.
EIGENVALUE = sp.Dummy("x", nonnegative=True)


def at_an_eigenvalue(form: sp.Expr) -> sp.Expr:
    return on_eigenvalues(form, dict.fromkeys(letters(form), EIGENVALUE))


def words(form: sp.Expr, most: float = float("inf")) -> list[tuple[sp.Expr, list[sp.Expr]]]:
    """The form as a sum of scalars times products. A factor in several letters is a function of them.

    A product that has more terms than `most` stays one factor.
    """
    if not form.has(Letter):
        return [(form, [])]
    is_mixed = len(letters(form)) > 1
    if form.is_Add and is_mixed:
        return [word for term in form.args for word in words(term, most)]
    if form.is_Mul:
        parts = form.args
    elif is_mixed and form.is_Pow and form.exp.is_Integer and form.exp > 0:
        parts = (form.base,) * int(form.exp)
    else:
        return [(sp.S.One, [form])]
    choices = [words(part, most) for part in parts]
    if sp.prod(map(len, choices)) > most:
        return [(sp.S.One, [form])]
    return [
        (sp.Mul(*(c for c, _ in choice)), [factor for _, factors in choice for factor in factors])
        for choice in product(*choices)
    ]


def merged(factors: Sequence[sp.Expr], closed: bool = True) -> list[sp.Expr]:
    """With neighbours in one letter as one factor. In a `closed` word, as under a trace, the ends meet."""
    runs: list[list[sp.Expr]] = []
    for factor in factors:
        if runs and len({*letters(factor), *letters(runs[-1][0])}) == 1:
            runs[-1].append(factor)
        else:
            runs.append([factor])
    if closed and len(runs) > 1 and len({*letters(runs[0][0]), *letters(runs[-1][0])}) == 1:
        runs[0] += runs.pop()
    return [sp.Mul(*sorted(run, key=sp.default_sort_key)) for run in runs]


def factors_of(form: sp.Expr, closed: bool) -> tuple[sp.Expr, list[sp.Expr]]:
    """Its scalar and its merged factors, with the whole powers of a mixed form written out."""
    scalars, parts = form.args_cnc()
    word: list[sp.Expr] = []
    for part in parts:
        is_repeated = part.is_Pow and part.exp.is_Integer and len(letters(part)) > 1
        word += [part.base ** sp.sign(part.exp)] * abs(int(part.exp)) if is_repeated else [part]
    return sp.Mul(*scalars), merged(word, closed)


def is_mirrored(
    word: Sequence[_T], symmetric: Callable[[_T], bool], semidefinite: Callable[[_T], bool]
) -> bool:
    """Whether the product is P·M·Pᵀ with M semidefinite, by these tests of a single factor."""
    half = len(word) // 2
    middle = word[half : len(word) - half]
    return word == word[::-1] and all(map(symmetric, word[:half])) and all(map(semidefinite, middle))


def turns_into_two(word: Sequence[_T], semidefinite: Callable[[tuple[_T, ...]], bool]) -> bool:
    """Whether a cyclic shift is a product of two semidefinite words, whose trace cannot be negative."""
    turns = ((*word[k:], *word[:k]) for k in range(len(word)))
    return any(semidefinite(turn[:k]) and semidefinite(turn[k:]) for turn in turns for k in range(len(turn)))


def _is_semidefinite_word(word: Sequence[sp.Expr], is_nonnegative: Judge) -> bool:
    return is_mirrored(word, is_symmetric, lambda factor: is_semidefinite(factor, is_nonnegative))


def is_semidefinite(form: sp.Expr, is_nonnegative: Judge) -> bool:
    """For a real form whose letters are semidefinite."""
    if len(letters(form)) < 2:
        return bool(is_nonnegative(at_an_eigenvalue(form)))
    if form.is_Add:
        return all(is_semidefinite(term, is_nonnegative) for term in form.args)
    if isinstance(form, Applied):
        return is_semidefinite(form.form, is_nonnegative) and bool(is_nonnegative(form.function(EIGENVALUE)))
    if form.is_Pow or isinstance(form, Pseudo):
        return is_semidefinite(form.args[0], is_nonnegative)
    scalar, word = factors_of(form, closed=False)
    return form.is_Mul and bool(is_nonnegative(scalar)) and _is_semidefinite_word(word, is_nonnegative)


def has_nonnegative_trace(word: Sequence[sp.Expr], is_nonnegative: Judge) -> bool:
    """For a product of real forms whose letters are semidefinite."""
    return turns_into_two(word, lambda part: _is_semidefinite_word(part, is_nonnegative))
