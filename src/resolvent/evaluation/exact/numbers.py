"""The value of an exact formula at given matrices: in exact arithmetic or balls, or if large in float64."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any, TypeVar

import numpy as np
import sympy as sp
from flint import acb, acb_mat, arb, ctx, fmpq, fmpq_mat

from resolvent.derive.backends.balls.digits import decimal_text
from resolvent.derive.backends.matrices.module import Function, function_of, module_text
from resolvent.derive.backends.numpy.loading import load_module
from resolvent.derive.calculus.matrices.gradients import conditions as gradients
from resolvent.derive.calculus.matrices.variation import differentiated
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import InputError, NoRuleError, PrecisionError, UndefinedError
from resolvent.derive.language.matrix_kinds import Deterministic, Orthogonal
from resolvent.derive.language.matrix_operators import MatrixSeries, Mean, free_matrices
from resolvent.derive.language.model import Model, Point
from resolvent.derive.language.rigour import rigour
from resolvent.derive.proofs.matrix_slopes import as_polynomial, has_gaps, is_steady
from resolvent.derive.proofs.matrix_values import BITS, Evaluation, Instance, entries_of
from resolvent.evaluation.exact.closing import Closed, written_out
from resolvent.reading import limits
from resolvent.reading.axes import Array
from resolvent.reading.expressions import substituted
from resolvent.reading.given_matrices import GivenMatrix

# Up to this side a matrix is rational. A longer one is taken in float64 first, and then in balls.
RATIONAL_SIDE = 24
# A value in float64 stands if the rounding of the entries moves it by this share at most.
STEADY = 1e-13
# If balls cannot be had, it stands with a note up to this share.
UNSTEADY = 1e-5
# So many bits may cancel before a value is called zero.
CANCELLED_BITS = 1024
# The largest determinant that is multiplied out, for its derivative at a singular matrix.
MAX_OPENED = 12
_T = TypeVar("_T")


def shape_at(formula: sp.Basic, point: Point) -> tuple[int, ...]:
    sides = formula.shape if isinstance(formula, m.Matrix) else ()
    return tuple(int(side.xreplace({x: point[x.name] for x in side.free_symbols})) for side in sides)


def _rational(data: Array) -> fmpq_mat:
    fractions = (Fraction(repr(x)) for x in data.ravel().tolist())
    return fmpq_mat(*data.shape, [fmpq(x.numerator, x.denominator) for x in fractions])


def _floats(value: Any) -> Array:
    entries = np.array([complex(acb(x).mid()) for x in entries_of(value)])
    return entries if entries.imag.any() else entries.real


@dataclass
class Numbers:
    """`notes` gains what the user should know of the values so far."""

    model: Model
    matrices: Mapping[str, GivenMatrix]
    notes: dict[str, None] = field(default_factory=dict)
    # Whether every radius so far was proved.
    is_certified: bool = True
    _rationals: dict[str, fmpq_mat] = field(default_factory=dict)
    _functions: dict[sp.Basic, Function | None] = field(default_factory=dict)

    def _evaluation(self, formula: sp.Basic, point: Point) -> Evaluation:
        sizes = (p.name for p in self.model.parameters if isinstance(p.symbol, m.Size) and p.name in point)
        typed = {name: x.entries for name, x in self.matrices.items() if x.entries is not None}
        evaluation = Evaluation(Instance({name: int(point[name]) for name in sizes}, point, typed))
        for leaf in formula.atoms(m.Named):
            if leaf.name in self.matrices.keys() - typed.keys():
                data = self.matrices[leaf.name].data
                if leaf.name not in self._rationals:
                    self._rationals[leaf.name] = _rational(data)
                exact = self._rationals[leaf.name]
                is_short = max(data.shape) <= RATIONAL_SIDE or formula.has(m.PseudoInverse)
                evaluation.known[leaf] = exact if is_short else acb_mat(exact)
        return evaluation

    def _at(self, formula: sp.Basic, point: Point) -> sp.Basic:
        """The formula as exact arithmetic takes it."""
        for x in formula.atoms(Deterministic):
            shares = (w * x.shape[0] for w in x.weights)
            if not all(substituted(share, point).is_Integer for share in shares):
                raise InputError(
                    f"the blocks of {x.name} are not of whole sizes at the order {shape_at(x, point)[0]}."
                )
        formula = written_out(formula, point)
        known = formula.free_symbols | {x.variable for x in formula.atoms(MatrixSeries)}
        if any(x.free_symbols - known for x in formula.atoms(m.Functional)):
            raise InputError("a matrix in it moves with the variable of an integral, a mean or a long sum.")
        return formula

    def _note_near_singular(self, evaluation: Evaluation) -> None:
        for node, value in evaluation.known.items():
            if isinstance(node, m.Inverse | m.PseudoInverse) and node.matrix in evaluation.known:
                inside = evaluation.known[node.matrix]
                if np.abs(_floats(value)).max() * np.abs(_floats(inside)).max() > 1e14:
                    note = "is nearly singular, so its inverse may hang on the last digits of what was given."
                    self.notes[f"{node.matrix} {note}"] = None

    def balls(self, formula: sp.Basic, point: Point, digits: int) -> list[acb]:
        """The entries by rows. Each has the digits, or else holds 0 and is negligible."""
        formula = self._at(formula, point)
        needed = math.ceil(digits * math.log2(10)) + 6
        bits = needed + 64
        while True:
            is_last = bits >= needed + CANCELLED_BITS
            with ctx.workprec(bits), rigour() as record:
                evaluation = self._evaluation(formula, point)
                try:
                    balls = [acb(x) for x in entries_of(evaluation(formula))]
                except (UndefinedError, PrecisionError):
                    if is_last or not any(isinstance(x, acb | acb_mat) for x in evaluation.known.values()):
                        raise
                    balls = [acb("nan")]
                vague = [x for x in balls if not (x.is_zero() or x.rel_accuracy_bits() >= needed)]
                if not vague or (is_last and all(x.contains(0) and x.rad() < arb(2) ** -600 for x in vague)):
                    self._note_near_singular(evaluation)
                    self.is_certified &= record.certified
                    return balls
            if is_last:
                raise PrecisionError(
                    f"{digits} digits could not be established, as on a branch cut or at a jump."
                )
            bits = min(4 * bits, needed + CANCELLED_BITS)

    def _function(self, formula: sp.Basic) -> Function | None:
        if formula not in self._functions:
            model = replace(self.model, outputs={"value": formula}, written={})
            try:
                module = load_module(module_text(model, model.outputs, {"value": ()}), "exact")
                self._functions[formula] = function_of(module, model, "value")
            except NoRuleError:
                self._functions[formula] = None
        return self._functions[formula]

    @np.errstate(all="ignore")
    def _in_float64(self, formula: sp.Basic, point: Point) -> tuple[Array, float]:
        """The value, and the share by which it moves when the entries move by their rounding."""
        if not (function := self._function(formula)):
            return np.zeros(0), np.inf
        rng, runs = np.random.default_rng(0), []
        for shake in (0, 2e-16, 2e-16):
            given = {
                name: x.data * (1 + shake * rng.standard_normal(x.data.shape))
                for name, x in self.matrices.items()
            }
            try:
                runs.append(np.ravel(function(point, given)))
            except MemoryError as error:
                raise InputError(f"its matrices do not fit in memory. {error}") from None
            except ValueError:
                return np.zeros(0), np.inf
        moved = np.abs(np.array(runs[1:]) - runs[0]).max()
        return runs[0], float(np.nan_to_num(moved and moved / np.abs(runs[0]).max(), nan=np.inf))

    def floats(self, formula: sp.Basic, point: Point) -> Array:
        """The entries by rows."""
        formula = self._at(formula, point)
        shapes = {x: shape_at(x, point) for x in formula.atoms(m.Matrix)}
        for x in (x for x in formula.atoms(m.Identity, m.Zero) if max(shapes[x]) > limits.DENSE_ORDER):
            raise InputError(f"{m.described(x)} is too large; the limit is the order {limits.DENSE_ORDER:,}.")
        is_large = max((side for shape in shapes.values() for side in shape), default=0) > RATIONAL_SIDE
        value, error = self._in_float64(formula, point) if is_large else (np.zeros(0), np.inf)
        if error <= STEADY:
            return value
        try:
            return self._rounded(formula, point)
        except PrecisionError as refusal:
            if not is_large:
                value, error = self._in_float64(formula, point)
            if error > UNSTEADY and value.size:
                raise PrecisionError(
                    f"float64 loses its digits, and exact arithmetic fails: {refusal}"
                ) from None
            if error > UNSTEADY:
                raise
        self.notes[f"In float64 the relative error is about {10 * max(error, 1e-16):.0e}."] = None
        return value

    def _rounded(self, formula: sp.Basic, point: Point) -> Array:
        balls = self.balls(formula, point, 17)
        return _floats(
            acb_mat([[acb(*(0 if y.contains(0) else y for y in (x.real, x.imag))) for x in balls]])
        )

    def texts(self, formula: sp.Basic, point: Point, digits: int) -> list[str]:
        balls = self.balls(formula, point, digits)
        if any(x.contains(0) and not x.is_zero() for x in balls):
            self.notes["An entry that is printed as 0 may only be below 1e-180."] = None
        with ctx.workprec(4 * digits + 128):
            return [decimal_text(x, digits) for x in balls]

    def require_defined(self, closed: Closed, point: Point) -> None:
        """What the statement inverts must be regular, even if the shortest form has cancelled it."""

        def is_valued(x: sp.Basic) -> bool:
            has_all = {y.name for y in free_matrices(x)} <= self.matrices.keys()
            return has_all and {y.name for y in x.free_symbols} <= point.keys()

        stated = closed.stated
        inverses = {m.Inverse(x.matrix) for x in stated.atoms(m.Inverse, m.LogDeterminant)}
        for inverse in sp.ordered(inverses - closed.formulas.atoms(m.Inverse)):
            if is_valued(inverse) and not inverse.has(Mean):
                self.floats(differentiated(inverse), point)
        steady = {x.test: x for x in gradients.needs(stated)}
        needs = [(x.words, x.test) for x in steady.values()]
        needs += [(f"{x} is not 0", sp.Ne(x, 0, evaluate=False)) for x in gradients.scalar_kinks(stated)]
        for words, test in (x for x in needs if is_valued(x[1]) and not x[1].has(Mean)):
            side = differentiated(test.lhs)
            # A determinant may be beyond the range of float64.
            is_zero = (
                self.balls(side, point, 1)[0].contains(0)
                if side.has(m.Determinant)
                else not self.floats(side, point)[0]
            )
            if is_zero != isinstance(test, sp.Eq) and not (
                test in steady and self._is_steady(steady[test], point)
            ):
                raise UndefinedError(f"its derivative is known only where {words}.")

    def _is_steady(self, need: gradients.Need, point: Point) -> bool:
        with ctx.workprec(BITS):
            evaluation = self._evaluation(need.tally, point)
            evaluation.known |= {x: self._rationals[x.name] for x in evaluation.known}
            return is_steady(need, evaluation)

    def of_output(self, closed: Closed, point: Point, value_of: Callable[[sp.Basic], _T]) -> _T:
        """The value of the output. Its formula may invert a matrix that the derivative does not need to."""
        try:
            return value_of(closed.case_at(point).formula)
        except UndefinedError as error:
            if closed.stated.has(Mean) or not has_gaps(closed.stated):
                raise
            if (opened := as_polynomial(closed.stated, point, MAX_OPENED)) != closed.stated:
                return value_of(differentiated(opened))
            raise UndefinedError(
                f"the formula that the chain rule gives has no value here: {error}"
            ) from None

    def require_digits(self, formula: sp.Basic) -> None:
        """The shortest form takes an orthogonal matrix at its word."""
        for x in (x for x in formula.atoms(Orthogonal) if x.name in self.matrices):
            given = self.matrices[x.name]
            decimals = [[sp.Rational(repr(y)) for y in row] for row in given.data.tolist()]
            entries = sp.Matrix(decimals) if given.entries is None else given.entries
            if (entries.T * entries).expand() != sp.eye(entries.rows):
                raise InputError(
                    f"--digits cannot take {x.name}, which is orthogonal only to rounding. Type its exact "
                    "entries, or leave out --digits."
                )
