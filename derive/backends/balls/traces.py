"""Traces of covariances in balls.

Eigenvalues that were listed are exact, and so is a small matrix that had no noise to remove. Any other matrix
is taken as float64 has diagonalised it, which makes its traces estimates with no digits beyond float64's.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cache, lru_cache, partial, reduce
from itertools import accumulate
from operator import add, mul
from typing import Any

import numpy as np
import sympy as sp
from flint import acb, acb_mat, arb, arb_mat, ctx, fmpq, fmpq_mat
from mpmath import mp

from resolvent.derive.backends.balls.averages import average
from resolvent.derive.backends.balls.columns import Column, Columns
from resolvent.derive.backends.balls.program import Program
from resolvent.derive.language import work
from resolvent.derive.language.arithmetic import NAN, ZERO, Ball, narrowed
from resolvent.derive.language.covariances import CovarianceValue
from resolvent.derive.language.errors import PrecisionError
from resolvent.derive.language.rigour import approximation
from resolvent.derive.language.traces import (
    Applied,
    Letter,
    Pseudo,
    is_symmetric,
    letters,
    on_eigenvalues,
    transposed,
)
from resolvent.derive.language.valued_traces import Slot, ValuedLargest, ValuedTrace, Word
from resolvent.derive.runtime.covariances import _Covariance, _covariance

# Up to this order a dense matrix is taken exactly.
EXACT_ORDER = 64
# The work of making one ball, and of one multiplication in a product of matrices of balls or of floats.
ENTRY_WORK, PRODUCT_WORK, FLOAT_WORK = 1e-6, 3e-8, 6e-11

Matrix = Any
_X = sp.Dummy("x")


def _rational(x: float) -> fmpq:
    return fmpq(*Fraction(repr(x)).as_integer_ratio())


@lru_cache(maxsize=16)
def _in_floats(value: CovarianceValue) -> _Covariance:
    assert value.data is not None
    return _covariance(value.name, value.data)


@lru_cache(maxsize=16)
def _exactly(value: CovarianceValue) -> Any:
    """A dense matrix and its characteristic polynomial, or else why it is not taken as it is written."""
    assert value.data is not None
    if value.order > EXACT_ORDER:
        return f"it is a dense matrix of order {value.order:,}, and the limit is {EXACT_ORDER}"
    matrix = fmpq_mat([[*map(_rational, row)] for row in value.data.tolist()])
    matrix = (matrix + matrix.transpose()) / 2
    if matrix.rank() != np.count_nonzero(_in_floats(value).eigenvalues):
        return "some of its eigenvalues cannot be told from rounding noise, and count as 0"
    return matrix, matrix.charpoly()


def obstacle(value: CovarianceValue) -> str:
    """Why its traces have no more digits than float64 gives; or nothing."""
    return found if value.is_dense and isinstance(found := _exactly(value), str) else ""


def _spend(order: int, products: float) -> None:
    work.spend(
        (order**3 * PRODUCT_WORK * products + order**2 * ENTRY_WORK / 4) * (0.8 + ctx.prec / 500) ** 1.5
    )


def _balls(array: Any) -> Matrix:
    work.spend(array.size * ENTRY_WORK)
    return arb_mat(array.tolist())


@lru_cache(maxsize=16)
def _roots(value: CovarianceValue, precision: int) -> list[tuple[arb, int]]:
    """The distinct eigenvalues of an exact matrix, and how often each occurs."""
    work.spend(value.order**2 * 3e-5)
    return [(root.real, count) for root, count in _exactly(value)[1].complex_roots()]


@lru_cache(maxsize=16)
def _eigenvalues(value: CovarianceValue, precision: int, is_exact: bool) -> Column:
    if value.is_dense and is_exact:
        return [root for root, count in _roots(value, precision) for _ in range(count)]
    work.spend(2 * value.order * ENTRY_WORK)
    return [arb(repr(x)) for x in _in_floats(value).eigenvalues.tolist()]


def _are_real(balls: Sequence[Ball]) -> bool:
    return all(type(x) is arb for x in balls)


def _identity(order: int) -> Matrix:
    return arb_mat(order, order, 1)


def _diagonal(entries: Column) -> Matrix:
    matrix = (arb_mat if _are_real(entries) else acb_mat)(len(entries), len(entries))
    for k, x in enumerate(entries):
        matrix[k, k] = x
    return matrix


@lru_cache(maxsize=8)
def _projectors(value: CovarianceValue, precision: int) -> list[Matrix]:
    """On the eigenspaces of an exact matrix, as Lagrange's polynomials in it."""
    with ctx.workprec(2 * precision + 8 * value.order):
        roots, one = [root for root, _ in _roots(value, ctx.prec)], _identity(value.order)
        _spend(value.order, 3 * len(roots))
        shifted = [arb_mat(_exactly(value)[0]) - root * one for root in roots]
        before, after = ([*accumulate(parts, mul, initial=one)] for parts in (shifted, shifted[::-1]))
        return [
            before[k] * after[-k - 2] / reduce(mul, (x - y for j, y in enumerate(roots) if j != k), arb(1))
            for k, x in enumerate(roots)
        ]


@lru_cache(maxsize=64)
def _columns(formula: sp.Expr, slots: tuple[Slot, ...], variables: tuple[sp.Symbol, ...]) -> Columns:
    return Columns(Program([formula], [*slots, *variables], average), len(variables))


@lru_cache(maxsize=256)
def _on_columns(form: sp.Expr, slots: tuple[Slot, ...]) -> Columns:
    """A form in letters that commute, from their eigenvalues."""
    variables = {letter: sp.Dummy(letter.name, nonnegative=True) for letter in letters(form)}
    return _columns(on_eigenvalues(form, variables), slots, (*variables.values(),))


class _Dense:
    """Forms as matrices of balls, at one point."""

    def __init__(self, word: Word, scalars: Sequence[Ball]) -> None:
        self.slots, self.scalars = word.slots, scalars
        self.values = {value.name: value for value in word.values}
        self.order = max(value.order for value in word.values)
        self.is_exact = self.is_proved = not any(map(obstacle, word.values))
        self.known: dict[sp.Expr, Matrix] = {}

    def _run(self, program: Columns, *columns: Column) -> Column:
        return program(program.load(self.scalars), *columns)[0]

    def _scalar(self, formula: sp.Expr) -> Ball:
        return self._run(_columns(formula, self.slots, (_X,)), [ZERO])[0]

    def eigenvalues(self, form: sp.Expr) -> Column:
        """Those of a form whose letters commute."""
        columns = [_eigenvalues(self.values[x.name], ctx.prec, self.is_exact) for x in letters(form)]
        columns = [column * (self.order // len(column)) for column in columns]
        return self._run(_on_columns(form, self.slots), *columns)

    def _of_letter(self, form: sp.Expr, value: CovarianceValue) -> Matrix:
        if not value.is_dense:
            return _diagonal(self.eigenvalues(form))
        if not self.is_exact:
            _spend(self.order, 1)
            basis = _balls(_in_floats(value).basis)
            return basis * _diagonal(self.eigenvalues(form)) * basis.transpose()
        if isinstance(form, Letter):
            return arb_mat(_exactly(value)[0])
        heights = self._run(_on_columns(form, self.slots), [root for root, _ in _roots(value, ctx.prec)])
        return reduce(add, map(mul, _projectors(value, ctx.prec), heights))

    def _diagonalised(self, form: sp.Expr) -> tuple[Column, Matrix, Matrix]:
        """The eigenvalues, the eigenvectors and their inverse."""
        matrix = acb_mat(self(form))
        is_real = _are_real(self.scalars) and all(x.imag.is_zero() for x in matrix.entries())
        is_hermitian = is_real and is_symmetric(form)
        _spend(self.order, 100)
        with suppress(ValueError):
            eigenvalues, left, right = matrix.eig(left=True, right=True)
            if not (is_hermitian and any(x.contains(0) for x in eigenvalues)):
                return [x.real if is_hermitian else x for x in eigenvalues], right, left
        if not is_hermitian:
            raise PrecisionError("ball arithmetic cannot part the eigenvalues of a product of covariances.")
        self.is_proved = False
        return _estimated_spectrum(matrix.real)

    def _heights(self, form: sp.Expr, eigenvalues: Column) -> Column:
        """The function that the form applies, at the eigenvalues of what it is applied to."""
        if isinstance(form, Pseudo):
            return [x if x.is_zero() else 1 / x for x in eigenvalues]
        f = form.function(_X) if isinstance(form, Applied) else _X**form.exp
        return self._run(_columns(f, self.slots, (_X,)), eigenvalues)

    def __call__(self, form: sp.Expr) -> Matrix:
        if form not in self.known:
            self.known[form] = self._built(form)
        return self.known[form]

    def _built(self, form: sp.Expr) -> Matrix:
        if not (found := letters(form)):
            return _identity(self.order) * self._scalar(form)
        is_rational = form.is_Add or form.is_Mul or (form.is_Pow and form.exp.is_Integer)
        if len(found) == 1 and not (is_rational and self.is_exact and self.values[found[0].name].is_dense):
            return self._of_letter(form, self.values[found[0].name])
        _spend(self.order, 0 if form.is_Add else 3)
        if form.is_Add or form.is_Mul:
            return reduce(add if form.is_Add else mul, map(self, form.args))
        if is_rational:
            return (self(form.base).inv() if form.exp < 0 else self(form.base)) ** abs(int(form.exp))
        if isinstance(form, Pseudo) and not is_symmetric(form.form):
            inner = self(form.form)
            return self(Pseudo(transposed(form.form) * form.form)) * inner.transpose()
        eigenvalues, right, left = self._diagonalised(form.base if form.is_Pow else form.form)
        return right * _diagonal(self._heights(form, eigenvalues)) * left

    def trace(self, word: Word) -> Ball:
        return reduce(mul, map(self, word.factors)).trace()


def _estimated_spectrum(matrix: Matrix) -> tuple[Column, Matrix, Matrix]:
    """For a symmetric matrix whose eigenvalues repeat or vanish, which balls cannot show."""
    order = matrix.nrows()
    _spend(order, 500)
    with mp.workprec(ctx.prec):
        middle = mp.matrix(
            [[mp.mpf((*map(int, x.mid().man_exp()),)) for x in row] for row in matrix.tolist()]
        )
        eigenvalues, vectors = mp.eigsy((middle + middle.T) / 2)
    size = arb(max(map(abs, eigenvalues)) or 1)
    share = order * (arb((1, 8 - ctx.prec)) + max(x.rad() for x in matrix.entries()) / size)
    balls = (arb(x) + arb(0, (share * size).upper()) for x in eigenvalues)
    basis = arb_mat([[arb(x) + arb(0, share.upper()) for x in row] for row in vectors.tolist()])
    return [ZERO if x.contains(0) else x for x in balls], basis, basis.transpose()


@lru_cache(maxsize=8)
def _weights(word: Word) -> Any:
    """What multiplies the eigenvalues of the moving factors, from the matrices as float64 has them."""
    dense, count = _Dense(word, [ZERO] * len(word.slots)), len(word.factors)
    work.spend(dense.order ** len(word.moving) * ENTRY_WORK / 4 + count * dense.order**3 * FLOAT_WORK)
    values = [dense.values[letters(factor)[0].name] for factor in word.factors]

    @cache
    def turn(first: CovarianceValue, second: CovarianceValue) -> Any:
        if first.name > second.name:
            return turn(second, first).T
        a, b = _in_floats(first).basis, _in_floats(second).basis
        if a is None or b is None:
            return np.eye(dense.order) if a is b else b if a is None else a.T
        return a.T @ b

    def steps(start: int, stop: int) -> list[Any]:
        """Their product is what stands between two places, from one's eigenvectors to the other's."""
        found = [turn(values[k % count], values[(k + 1) % count]) for k in range(start, stop)]
        heights = ([*map(float, dense.eigenvalues(word.factors[k % count]))] for k in range(start + 1, stop))
        return [*map(mul, found, heights), found[-1]]

    if len(word.moving) == 1:
        *others, last = steps(word.moving[0], word.moving[0] + count)
        return [*map(arb, (reduce(np.matmul, others) * last.T).sum(axis=1).tolist())]
    first, second = word.moving
    left, right = (reduce(np.matmul, steps(*ends)) for ends in ((first, second), (second, first + count)))
    return arb_mat((left * right.T).tolist())


def _mean_trace(word: Word, *scalars: Ball) -> Ball:
    dense = _Dense(word, scalars)
    with approximation() as step:
        try:
            total = _trace(word, dense)
        except ZeroDivisionError:  # A matrix may be singular.
            total = NAN
        step.is_proved = dense.is_proved
    is_real = _are_real(scalars) and not word.commutes and total.imag.contains(0)
    return narrowed(acb(total.real if is_real else total)) / dense.order


def _trace(word: Word, dense: _Dense) -> Ball:
    if word.commutes:
        return sum(dense.eigenvalues(word.form), ZERO)
    if dense.is_exact or not word.moving or any(len(letters(factor)) > 1 for factor in word.factors):
        return dense.trace(word)
    weights, (f, *others) = _weights(word), (dense.eigenvalues(word.factors[k]) for k in word.moving)
    if others:
        work.spend(dense.order**2 * PRODUCT_WORK)
        weights = (
            weights * (arb_mat if _are_real(others[0]) else acb_mat)(dense.order, 1, others[0])
        ).entries()
    return sum(map(mul, f, weights), ZERO)


def trace_operation(node: ValuedTrace) -> tuple[Callable[..., Any], Sequence[sp.Basic]]:
    if node.word.law is not None:
        return (lambda mean: mean), [node.as_mean()]
    return partial(_mean_trace, node.word), node.scalars


def largest_operation(node: ValuedLargest) -> tuple[Callable[..., Any], Sequence[sp.Basic]]:
    return partial(arb, float(_in_floats(node.args[0].values[0]).eigenvalues.max())), []
