"""The value of a matrix expression at given matrices: rational where possible, and otherwise in Arb balls."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import sympy as sp
from flint import acb, acb_mat, ctx, fmpq, fmpq_mat

from resolvent.derive.backends.balls.evaluation import compile_balls
from resolvent.derive.calculus.matrices.gradients.chain_rule import with_stand_ins
from resolvent.derive.calculus.matrices.variation import differentiated
from resolvent.derive.language import matrices as m
from resolvent.derive.language import tensors, work
from resolvent.derive.language.errors import PrecisionError, UndefinedError
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.matrix_kinds import Deterministic, is_semidefinite
from resolvent.derive.language.matrix_operators import MatrixSeries, Power
from resolvent.derive.language.matrix_walker import Walker
from resolvent.derive.language.substitution import settle

BITS = 320
# Past these, exact arithmetic takes too long: entries of one matrix, a power, and terms of a sum.
MAX_ENTRIES, MAX_POWER, MAX_TERMS = 200_000, 200, 200
# An fmpq or fmpq_mat, which is exact, or an acb or acb_mat, which encloses the value.
Value = Any


@dataclass(frozen=True)
class Instance:
    """Values by name. Diagonal and block matrices need none: their declarations fix them."""

    sizes: Mapping[str, int]
    scalars: Mapping[str, sp.Expr]
    matrices: Mapping[str, sp.ImmutableMatrix]


def entries_of(value: Value) -> list[Value]:
    """The entries of a matrix, row by row, or a scalar alone."""
    return value.entries() if isinstance(value, fmpq_mat | acb_mat) else [value]


def _matrix(rows: list[list[Value]]) -> Value:
    exact = all(isinstance(entry, int | fmpq) for row in rows for entry in row)
    return fmpq_mat(rows) if exact else acb_mat(rows)


def _diagonal(entries: list[Value]) -> Value:
    return _matrix([[entry if i == j else 0 for j in range(len(entries))] for i, entry in enumerate(entries)])


def _alike(values: list[Value]) -> list[Value]:
    return values if all(isinstance(v, fmpq_mat) for v in values) else [acb_mat(v) for v in values]


def _is_diagonal(value: Value) -> bool:
    return all(entry == 0 for i, row in enumerate(value.tolist()) for j, entry in enumerate(row) if i != j)


def _pseudoinverse(value: Value) -> Value:
    """Through the factors of full rank that row reduction gives. In balls the rank must be full."""
    if isinstance(value, fmpq_mat):
        reduced, rank = value.rref()
        if not rank:
            return value.transpose()
        right = fmpq_mat(reduced.tolist()[:rank]).transpose()
        left = value * right
        return right * (left.transpose() * left).inv() * left.transpose()
    if value.nrows() < value.ncols():
        return _pseudoinverse(value.transpose()).transpose()
    try:
        return (value.transpose() * value).inv() * value.transpose()
    except ZeroDivisionError:
        raise PrecisionError("The rank under pinv could not be told. Choose other values.") from None


class Evaluation(Walker[Value]):
    """At the current precision, of expressions that hold no `diff`."""

    task = "exact arithmetic"

    def __init__(self, instance: Instance) -> None:
        super().__init__()
        self.instance = instance
        # Whether a logdet has met an eigenvalue that is not known to be positive.
        self.branched = False

    def rule(self, node: sp.Basic) -> Value:
        value = self._matrix(node) if isinstance(node, m.Matrix) else self._scalar(node)
        order = value.nrows() if isinstance(value, fmpq_mat | acb_mat) else 1
        work.spend(2e-5 + 1e-6 * order**2)
        return value

    def _count(self, size: sp.Expr) -> int:
        value = self(size)
        if not isinstance(value, fmpq) or value.q != 1 or value < 0:
            raise PrecisionError(f"{size} is not a whole number here. Choose other sizes.")
        return int(value.p)

    def _formula(self, formula: sp.Expr, values: Mapping[sp.Basic, Value]) -> Value:
        formula, functionals = with_stand_ins(formula)
        values = {**values, **{symbol: self(node) for symbol, node in functionals.items()}}
        if all(isinstance(value, fmpq) for value in values.values()):
            rationals = {symbol: sp.Rational(int(v.p), int(v.q)) for symbol, v in values.items()}
            if (exact := settle(formula, rationals)) is sp.nan:
                raise UndefinedError("A scalar is undefined at these values. Choose others.")
            if exact.is_Rational:
                return fmpq(exact.p, exact.q)
        ball = compile_balls([unfold(formula)], list(values))([acb(value) for value in values.values()])[0]
        if not ball.is_finite():
            raise UndefinedError("A scalar may be undefined at these values. Choose others.")
        return ball

    def _scalar(self, node: sp.Expr) -> Value:
        if node.is_Rational:
            return fmpq(node.p, node.q)
        if node.is_Symbol:
            values = self.instance.sizes if isinstance(node, m.Size) else self.instance.scalars
            return self(sp.S(values[node.name]))
        if isinstance(node, m.Trace):
            value = self(node.matrix)
            return sum(value[i, i] for i in range(value.nrows()))
        if isinstance(node, m.Determinant):
            return self(node.matrix).det()
        if isinstance(node, m.LogDeterminant):
            return self._logdet(self(node.matrix))
        plain, functionals = with_stand_ins(node)
        return self._formula(plain, {s: self(functionals.get(s, s)) for s in sp.ordered(plain.free_symbols)})

    def _logdet(self, value: Value) -> Value:
        if acb(value.det()).contains(0):
            raise UndefinedError("logdet meets a singular matrix. Choose other values.")
        if isinstance(value, fmpq_mat) and is_semidefinite(value):
            return acb(value.det()).log()
        if isinstance(value, fmpq_mat):
            # Roots that cluster about their mean, as those of I + εA do, would take long to tell apart.
            mean = sum(value[i, i] for i in range(value.nrows())) / value.nrows()
            centred = value - _diagonal([mean] * value.nrows())
            spectrum = [x + mean for x, count in centred.charpoly().complex_roots() for _ in range(count)]
        else:
            spectrum = self._eig(value, multiple=True)
        self.branched |= not all(root.imag == 0 and root.real > 0 for root in spectrum)
        return sum(root.log() for root in spectrum)

    def _eig(self, value: Value, **options: bool) -> Any:
        try:
            return acb_mat(value).eig(**options)
        except ValueError:
            raise PrecisionError("The eigenvalues could not be isolated. Choose other values.") from None

    def _root(self, value: Value) -> Value:
        x = sp.Symbol("x")
        if _is_diagonal(value):
            return _diagonal([self._formula(sp.sqrt(x), {x: value[i, i]}) for i in range(value.nrows())])
        spectrum, vectors = self._eig(value, right=True)
        return vectors * _diagonal([root.sqrt() for root in spectrum]) * vectors.inv()

    def _spectral(self, function: sp.Lambda, value: Value) -> Value:
        others = {symbol: self(symbol) for symbol in function.free_symbols}

        def at(x: Value) -> Value:
            return self._formula(function.expr, {**others, function.variables[0]: x})

        if _is_diagonal(value):
            return _diagonal([at(value[i, i]) for i in range(value.nrows())])
        if not isinstance(value, fmpq_mat):
            spectrum, vectors = self._eig(value, right=True)
            return vectors * _diagonal(list(map(at, spectrum))) * vectors.inv()
        # Lagrange's interpolation at the distinct eigenvalues, which needs no eigenvectors.
        spectrum = [root for root, _ in value.charpoly().complex_roots()]
        one, total = acb_mat(_diagonal([1] * value.nrows())), acb_mat(value.nrows(), value.nrows())
        for k, x in enumerate(spectrum):
            factors = ((acb_mat(value) - one * y) / (x - y) for y in spectrum[:k] + spectrum[k + 1 :])
            total += reduce(operator.mul, factors, one) * acb(at(x))
        return total

    def _whole(self, scalar: sp.Expr, most: int) -> int:
        value = self(scalar)
        if not isinstance(value, fmpq) or value.q != 1 or abs(value) > most:
            raise PrecisionError(f"{scalar} is not a whole number up to {most} here. Choose other values.")
        return int(value.p)

    def _rearranged(self, node: m.Matrix) -> list[list[Value]]:
        a, b = (self(part).tolist() for part in (node.args[0], node.args[-1]))
        match node:
            case tensors.Kronecker():
                return [[x * y for x in p for y in q] for p in a for q in b]
            case tensors.Hadamard():
                return [list(map(operator.mul, p, q)) for p, q in zip(a, b, strict=True)]
            case tensors.Vectorised():
                return [[x] for column in zip(*a, strict=True) for x in column]
            case tensors.DiagonalOf():
                return [[row[i]] for i, row in enumerate(a)]
        return [[x if i == j else 0 for j in range(len(a))] for i, (x,) in enumerate(a)]

    def _matrix(self, node: m.Matrix) -> Value:
        rows, columns = map(self._count, node.shape)
        if rows * columns > MAX_ENTRIES:
            raise PrecisionError(f"{m.described(node)} is too large here. Choose smaller sizes.")
        if isinstance(node, tensors.TENSORS):
            return _matrix(self._rearranged(node))
        match node:
            case Deterministic():
                # Each row and column, as its block and its place in that block.
                places = [(k, i) for k, w in enumerate(node.weights) for i in range(self._count(w * rows))]
                return _matrix(
                    [[self(node.block(k, n)) if i == j else 0 for n, j in places] for k, i in places]
                )
            case m.Named():
                given = self.instance.matrices[node.name]
                return _matrix([[self(entry) for entry in row] for row in given.tolist()])
            case m.Identity():
                return _diagonal([1] * rows)
            case m.Zero():
                return fmpq_mat(rows, columns)
            case m.Scaled():
                c, value = self(node.scalar), self(node.matrix)
                is_exact = isinstance(c, fmpq) and isinstance(value, fmpq_mat)
                return value * c if is_exact else acb_mat(value) * acb(c)
            case m.Transposed():
                return self(node.matrix).transpose()
            case m.Inverse():
                try:
                    return self(node.matrix).inv()
                except ZeroDivisionError:
                    raise UndefinedError(
                        f"{m.described(node.matrix)} is singular. Choose other values."
                    ) from None
            case m.PseudoInverse():
                return _pseudoinverse(self(node.matrix))
            case Power():
                k = self._whole(node.exponent, MAX_POWER)
                return self(m.Inverse(node.matrix) if k < 0 else node.matrix) ** abs(k)
            case MatrixSeries():
                low, high = (self._whole(end, MAX_TERMS) for end in node.ends)
                terms = (node.term.xreplace({node.variable: sp.S(k)}) for k in range(low, high + 1))
                return reduce(operator.add, _alike([fmpq_mat(rows, columns), *map(self, terms)]))
            case m.SquareRoot():
                return self._root(self(node.matrix))
            case m.Spectral():
                return self._spectral(node.function, self(node.matrix))
            case m.Entrywise():
                (x,), body = node.function.variables, node.function.expr
                others = {symbol: self(symbol) for symbol in node.function.free_symbols}
                entries = self(node.matrix).tolist()
                return _matrix([[self._formula(body, {**others, x: e}) for e in row] for row in entries])
            case m.MatrixSum() | m.MatrixProduct():
                combine = operator.add if isinstance(node, m.MatrixSum) else operator.mul
                return reduce(combine, _alike([self(part) for part in node.args]))
            case m.Stack():
                bands = [zip(*(self(block).tolist() for block in row), strict=True) for row in node.args]
                return _matrix([[x for piece in line for x in piece] for band in bands for line in band])
        return super().rule(node)


def evaluate_exactly(expression: sp.Basic, instance: Instance) -> Value:
    """An fmpq or fmpq_mat if the value is found to be rational, and otherwise a ball or a matrix of balls."""
    with ctx.workprec(BITS):
        return Evaluation(instance)(differentiated(expression))
