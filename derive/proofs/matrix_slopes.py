"""Derivatives at the matrices where the chain rule fails, or gives a formula that has no value."""

import math
import random
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache

import numpy as np
import sympy as sp
from flint import acb, acb_mat, arb, fmpq, fmpq_mat
from sympy.utilities.iterables import partitions

from resolvent.derive.calculus.matrices import building as b
from resolvent.derive.calculus.matrices.gradients.conditions import Need, diffs, needs
from resolvent.derive.calculus.matrices.variation import DIFFS, differentiated
from resolvent.derive.language import matrices as m
from resolvent.derive.language.claims import Link
from resolvent.derive.language.errors import PrecisionError, UndefinedError
from resolvent.derive.language.matrix_operators import Gradient, Power
from resolvent.derive.proofs.matrix_order import require_real
from resolvent.derive.proofs.matrix_values import Evaluation, Value, entries_of

# A move that is too small to reach another kink, the step of a difference, and the error allowed for one.
_NEAR, _STEP, _ERROR = fmpq(1, 2**100), fmpq(1, 2**50), 1e-7


def _singular_parts(formula: sp.Basic) -> set[sp.Basic]:
    powers = {x for x in formula.atoms(sp.Pow) if not (x.exp.is_integer and x.exp.is_nonnegative)}
    return powers | {*formula.atoms(m.Inverse, Power, sp.log)}


def has_gaps(stated: sp.Basic) -> bool:
    """Whether a derivative may exist at a point where its formula does not give it."""
    return bool(stated.has(*DIFFS)) and bool(
        needs(stated) or _singular_parts(differentiated(stated)) - _singular_parts(stated)
    )


def _in_traces(matrix: m.Matrix, order: int) -> sp.Expr:
    """The determinant, by Newton's identities."""
    terms = (
        sp.Mul(*((-m.Trace(b.power(sp.S(k), matrix)) / k) ** c / math.factorial(c) for k, c in parts.items()))
        for parts in partitions(order)
    )
    return (-1) ** order * sp.Add(*terms)


@lru_cache(maxsize=64)
def _as_polynomial(stated: sp.Basic, values: tuple[tuple[sp.Symbol, sp.Expr], ...], most: int) -> sp.Basic:
    def opened(node: sp.Basic) -> sp.Basic:
        if isinstance(node, m.Determinant):
            order = node.matrix.shape[0].xreplace(dict(values))
            return _in_traces(node.matrix, int(order)) if order.is_Integer and order <= most else node
        exponent = (node.exponent if isinstance(node, Power) else node.exp).xreplace(dict(values))
        if not exponent.is_Rational or abs(exponent) > 3 * most:
            return node
        return b.power(exponent, node.matrix) if isinstance(node, Power) else node.base**exponent

    return stated.replace(
        lambda node: isinstance(node, DIFFS),
        lambda node: node.replace(lambda part: isinstance(part, m.Determinant | Power | sp.Pow), opened),
    )


def as_polynomial(stated: sp.Basic, point: Mapping[str, sp.Expr | int], most: int) -> sp.Basic:
    """With each power under a diff multiplied out, and each determinant up to the order `most`.

    It equals the statement at these sizes and exponents, and its derivatives invert neither matrix.
    """
    moving = {variable for _, variable in diffs(stated)}
    counts = [x.exponent for x in stated.atoms(Power)] + [x.exp for x in stated.atoms(sp.Pow)]
    counts += [x.matrix.shape[0] for x in stated.atoms(m.Determinant)]
    held = sp.ordered((sp.Tuple(*counts).free_symbols & stated.free_symbols) - moving)
    return _as_polynomial(stated, tuple((x, sp.S(point[x.name])) for x in held if x.name in point), most)


def _sum(*terms: tuple[fmpq, Value]) -> Value:
    values = [value for _, value in terms]
    if not all(isinstance(value, fmpq | fmpq_mat) for value in values):
        is_matrix = isinstance(values[0], fmpq_mat | acb_mat)
        terms = tuple((acb(c), (acb_mat if is_matrix else acb)(value)) for c, value in terms)
    first, *rest = (value * c for c, value in terms)
    return sum(rest, first)


def _generic(variable: sp.Basic, at: Evaluation, rng: random.Random) -> Value:
    if not isinstance(variable, m.Named):
        return fmpq(rng.randint(1, 999), 1000)
    rows, columns = at(variable).nrows(), at(variable).ncols()
    rate = fmpq_mat(rows, columns, [rng.randint(-999, 999) for _ in range(rows * columns)]) / 1000
    return rate + rate.transpose() if variable.is_symmetric else rate


def _move(start: Evaluation, end: Evaluation, rates: Mapping[sp.Basic, Value], step: fmpq) -> Evaluation:
    end.known = {x: value for x, value in start.known.items() if isinstance(x, m.Named | sp.Symbol)}
    end.known |= {x: _sum((fmpq(1), start(x)), (step, rate)) for x, rate in rates.items()}
    return end


def is_steady(need: Need, at: Evaluation) -> bool:
    """Whether the rank, or the number of entries on a kink, stays as it is when the variables move."""
    rng, count = random.Random(0), differentiated(need.tally)
    rates = {x: _generic(x, at, rng) for x in need.variables}
    try:
        beside = (_move(at, Evaluation(at.instance), rates, step)(count) for step in (_NEAR, -_NEAR))
        return all(abs(acb(x) - acb(at(count))) < 0.5 for x in beside)
    except (UndefinedError, PrecisionError):
        return False


class Differences(Evaluation):
    """Takes each `diff` by difference quotients. Their errors are estimated, so a value is only a hint."""

    task, depth = "difference quotients", 0

    def _along(self, body: sp.Basic, variable: sp.Basic, rate: Value) -> Value:
        # An inner quotient must be far more accurate than the step of the outer one.
        step = _STEP ** (3**self.depth)

        def at(move: fmpq) -> Value:
            inner = Differences(self.instance)
            inner.depth = self.depth + 1
            return _move(self, inner, {variable: rate}, move)(body)

        centre = at(fmpq(0)) if body.has(*DIFFS) else self(body)
        right, left = (_sum((1 / h, at(h)), (-1 / h, centre)) for h in (step, -step))
        far = _sum((1 / (2 * step), at(2 * step)), (-1 / (2 * step), centre))
        if not (_are_close(left, right) and _are_close(far, right)):
            raise UndefinedError("There is no derivative here.")
        return right

    def _in_a_matrix(self, node: m.Matrix) -> Value:
        body, variable = node.args
        whole = _generic(variable, self, random.Random(0))
        along, (rows, columns) = self._along(body, variable, whole), (whole.nrows(), whole.ncols())
        slopes = []
        for place in range(rows * columns):
            rate = fmpq_mat(rows, columns, [int(k == place) for k in range(rows * columns)])
            rate = (rate + rate.transpose()) / 2 if variable.is_symmetric else rate
            slopes.append(self._along(body, variable, rate))
        if not _are_close(along, _sum(*zip(whole.entries(), slopes, strict=True))):
            raise UndefinedError("The slopes are not linear in the direction.")
        if isinstance(node, Gradient):
            return acb_mat(rows, columns, list(map(acb, slopes)))
        return acb_mat([list(map(acb, entries_of(slope))) for slope in slopes]).transpose()

    def rule(self, node: sp.Basic) -> Value:
        if not isinstance(node, DIFFS):
            return super().rule(node)
        body, variable = node.args[:: -1 if isinstance(node, m.Slope) else 1]
        value = self._along(body, variable, fmpq(1)) if variable.is_Symbol else self._in_a_matrix(node)
        if self.depth:
            return value
        entries = [_simple(acb(x)) for x in entries_of(value)]
        kind = fmpq_mat if all(isinstance(x, fmpq) for x in entries) else acb_mat
        return kind(value.nrows(), value.ncols(), entries) if isinstance(node, m.Matrix) else entries[0]

    def _scalar(self, node: sp.Expr) -> Value:
        if not (slopes := {x: sp.Dummy() for x in node.atoms(*DIFFS) if _stands_bare(x, node)}):
            return super()._scalar(node)
        self.known |= {symbol: self(x) for x, symbol in slopes.items()}
        return self(node.xreplace(slopes))


def _widened(value: Value) -> acb:
    """By the error that is allowed for a difference quotient."""
    return acb(value) + arb(0, _ERROR * (1 + abs(acb(value)).upper()))


def _simple(quotient: acb) -> Value:
    """The simple fraction that it seems to be, since no rank or sign can be told from a ball about 0."""
    if abs(quotient) < 10**6:
        near = fmpq(*Fraction(float(quotient.real)).limit_denominator(100).as_integer_ratio())
        if abs(quotient - acb(near)) < _ERROR / 10**4:
            return near
    return _widened(quotient)


def _stands_bare(part: sp.Basic, scalar: sp.Basic) -> bool:
    """Whether it is in the scalar, outside every trace, determinant and other derivative."""
    is_closed = isinstance(scalar, (m.Functional, *DIFFS))
    return part == scalar or (not is_closed and any(_stands_bare(part, x) for x in scalar.args))


def _are_close(a: Value, other: Value) -> bool:
    pairs = zip(entries_of(a), entries_of(other), strict=True)
    return all(abs(acb(x) - acb(y)) < _ERROR / 100 * (1 + abs(acb(x))) for x, y in pairs)


def seems_false(link: Link, quotients: Differences) -> bool:
    lhs, rhs = (list(map(_widened, entries_of(quotients(side)))) for side in link.sides)
    if link.operator in ("=", "!="):
        return all(map(acb.overlaps, lhs, rhs)) == (link.operator == "!=")
    require_real([*lhs, *rhs])
    gaps = [(x - y if link.operator[0] == ">" else y - x).real for x, y in zip(lhs, rhs, strict=True)]
    gap = np.array([float(x.mid()) for x in gaps]).reshape(math.isqrt(len(gaps)), -1)
    if not np.isfinite(gap).all():
        raise PrecisionError("A side is too large to compare.")
    least, error = np.linalg.eigvalsh(gap + gap.T)[0] / 2, sum(float(x.rad()) for x in gaps)
    return bool(least <= error if link.operator in ("<", ">") else least < -error)
