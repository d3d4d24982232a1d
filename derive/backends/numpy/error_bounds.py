"""Formulas that bound the rounding error of other formulas, to first order.

Most points of a guarded module lose no digits. These bounds show that at little cost, since only a sum of
terms with mixed signs, or a function of an inexact argument, adds anything that is not a constant.
Each function's slope and own error come from its rule in the runtime.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from resolvent.derive.backends.numpy.elimination import reduced_outputs
from resolvent.derive.backends.numpy.expressions import grouped
from resolvent.derive.backends.numpy.rules import POWER_ROUNDINGS, rounding, size
from resolvent.derive.backends.numpy.stable import stable_form
from resolvent.derive.kernel.stages import (
    Assignment,
    Kernel,
    LinearSystem,
    System,
    formulas,
    has_links,
    stage_formulas,
)
from resolvent.derive.language import records

# The relative error that passes, in roundings: 3e-14.
LIMIT = 270
MAX_OPERATIONS = 600
_SMOOTH = records.having(lambda record: record.is_holomorphic and record.code and not record.needs_guard)
# Those that can overflow or underflow at a moderate argument.
_STEEP = (*records.FAST, *records.having(lambda record: 0 in record.levels or record.needs_guard))


class UnsupportedFormulaError(Exception):
    """A formula cannot be bounded or compiled, such as one with a complex value or an integral."""


def cramer(
    symbols: Sequence[sp.Symbol], matrix: Sequence[Sequence[sp.Expr]], rhs: Sequence[sp.Expr]
) -> list[Assignment]:
    """A small linear system as plain assignments."""
    named = sp.Matrix(len(rhs), len(rhs) + 1, lambda i, j: sp.Dummy(f"row{i + 1}_{j + 1}", real=True))
    entries = [value for row, last in zip(matrix, rhs, strict=True) for value in (*row, last)]
    square, determinant = named[:, :-1], sp.Dummy("determinant", real=True)
    solution = square.adjugate() * named[:, -1] / determinant
    values = [*zip(named, entries, strict=True), (determinant, square.det(method="berkowitz"))]
    return [Assignment(*pair) for pair in (*values, *zip(symbols, solution, strict=True))]


def plain_statements(kernel: Kernel) -> list[Assignment]:
    """Every stage but the systems. Beyond two unknowns a linear stage needs pivoting, and is refused."""
    found = []
    for stage in kernel.stages:
        if isinstance(stage, Assignment):
            found.append(stage)
        elif isinstance(stage, LinearSystem) and len(stage.symbols) <= 2:
            found += cramer(stage.symbols, stage.matrix, stage.rhs)
        elif not isinstance(stage, System):
            raise UnsupportedFormulaError
    return [Assignment(statement.symbol, stable_form(statement.value)) for statement in found]


class _Bounds:
    """Relative errors, in roundings. A symbol with no entry in `known` is exact."""

    def __init__(self) -> None:
        self.known: dict[sp.Basic, sp.Expr] = {}
        self.statements: list[Assignment] = []
        # Those that keep their digits however near 0 they come, as the difference of two exact numbers does.
        self.vanishing: set[sp.Basic] = set()
        self.values: dict[sp.Basic, sp.Expr] = {}

    def named(self, bound: sp.Expr) -> sp.Expr:
        if all(term.as_coeff_Mul()[1].is_Atom for term in sp.Add.make_args(bound)):
            return bound
        self.statements.append(Assignment(sp.Dummy(f"error{len(self.statements) + 1}", positive=True), bound))
        return self.statements[-1].symbol

    def __call__(self, node: sp.Basic) -> sp.Expr:
        if node not in self.known:
            self.known[node] = self.named(self._bound(node))
        return self.known[node]

    def absolute(self, node: sp.Expr) -> sp.Expr:
        """The absolute error of a sum, but for its last rounding."""
        terms = sp.Add.make_args(node)
        return sp.Add(*(size(term) * (self(term) + max(len(terms) - 2, 0)) for term in terms))

    def _can_vanish(self, node: sp.Basic) -> bool:
        """Whether it can be 0 with a finite bound. Parameters and roots are kept from 0 apart from this."""
        node = self.values.get(node, node)
        if node.is_Atom or node.is_extended_nonzero:
            return False
        if node in self.vanishing or isinstance(node, _SMOOTH):
            return node in self.vanishing
        if node.is_Add or node.is_Mul or node.is_Pow:
            return (all if node.is_Add else any)(map(self._can_vanish, node.args))
        return True

    def _of_power(self, base: sp.Expr, exponent: sp.Expr) -> sp.Expr:
        inherited = size(exponent) * self(base)
        pole = _void_where(sp.Eq(base, 0)) if not exponent.is_positive and self._can_vanish(base) else 0
        if exponent.is_Rational:
            rounded = sp.Abs(exponent * sp.log(base)) if exponent.q > 2 else 0
            return inherited + pole + sp.ceiling(abs(exponent)) + rounded
        # Under a negative base, the exponent must also keep its last digit.
        growth = size(sp.log(size(base))) + (0 if base.is_nonnegative else sp.S.One / 2**30)
        return inherited + pole + POWER_ROUNDINGS + size(exponent) * growth * self(exponent)

    def _of_function(self, node: sp.Function) -> sp.Expr:
        x, (slope, own, pole) = node.args[0], rounding(node)
        own += _void_where(pole) if self(x) == 0 or self._can_vanish(x) else 0
        if self(x) == 0 and not node.is_extended_nonzero:
            self.vanishing.add(node)
        # A slope that is a root of the rounded value has half its digits, and may be 0 in error.
        is_rough = any(p.base.has(node) and not p.exp.is_integer for p in slope.atoms(sp.Pow))
        doubt = size(x) / 2**22 if is_rough and not self(x).is_Number else 0
        return own + (size(x * slope / node) + doubt) * self(x)

    def _bound(self, node: sp.Basic) -> sp.Expr:
        if node.is_Atom:
            if node is sp.I:
                raise UnsupportedFormulaError
            is_float = node.is_Rational and max(abs(node.p), node.q) < 2**53 and node.q.bit_count() == 1
            return sp.Integer(not (node.is_Symbol or is_float))
        if node.is_Mul:
            scale = node.args[0]
            is_shift = scale.is_Rational and (scale.p * scale.q).bit_count() == 1
            return sp.Add(*map(self, node.args), len(node.args) - 1 - is_shift)
        if node.is_Add:
            bounds = [self(term) for term in node.args]
            if all(t.is_nonnegative for t in node.args) or all(t.is_nonpositive for t in node.args):
                # The largest of the bounds is at most the one that takes the largest of each coefficient.
                parts = [sp.S(bound).as_coefficients_dict() for bound in bounds]
                keys = {key for part in parts for key in part}
                return sp.Add(*(key * max(part[key] for part in parts) for key in keys), len(bounds) - 1)
            if (slack := self.absolute(node)) == 0:
                self.vanishing.add(node)
            return slack / size(node) + 1
        if node.is_Pow:
            return self._of_power(node.base, node.exp)
        if isinstance(node, records.STEPS):
            return self(node.args[0]) / 2**30
        if isinstance(node, sp.Abs | grouped):
            return self(node.args[0])
        if isinstance(node, sp.atan2):  # |sin θ·cos θ| is at most |θ|
            return sp.Add(*map(self, node.args), 4)
        if isinstance(node, sp.Max | sp.Min):
            return sp.Add(*(self(part) for part in node.args))
        if isinstance(node, sp.sech):
            return self(sp.cosh(*node.args)) + 1
        if isinstance(node, _SMOOTH):
            return self._of_function(node)
        if isinstance(node, sp.Piecewise):
            # A condition is taken as computed, so its sides must differ by more than their errors.
            gaps = [test.lhs - test.rhs for _, condition in node.args for test in condition.atoms(sp.Rel)]
            doubt = sp.Add(*(self(gap) / 2**30 for gap in gaps))
            return sp.Piecewise(*((self(value), condition) for value, condition in node.args)) + doubt
        raise UnsupportedFormulaError

    def of_root(self, system: System, found: Sequence[sp.Symbol]) -> list[Assignment]:
        """One Newton step from the root as `found`, in the working precision, and the error after it."""
        if len(found) > 2:
            raise UnsupportedFormulaError
        at = dict(zip(system.symbols, found, strict=True))
        residuals = [stable_form(residual).xreplace(at) for residual in system.residuals]
        jacobian = [[stable_form(entry).xreplace(at) for entry in row] for row in system.jacobian]
        (a, *rest), *others = jacobian
        determinant, adjugate = a, [[sp.S.One]]
        if others:
            (b,), ((c, d),) = rest, others
            determinant, adjugate = a * d - b * c, [[d, -b], [-c, a]]
        steps = [sp.Add(*map(sp.Mul, row, residuals)) / determinant for row in adjugate]
        # What the step leaves is of second order, and more where the determinant cancels.
        # It is counted in the roundings of pairs, which overstates it in float64.
        left = sp.Add(*((step / x) ** 2 for step, x in zip(steps, found, strict=True)))
        # With the root one rounding off, the determinant's bound shows how fast the slopes change.
        bending = _Bounds()
        bending.known = {x: bound for x, bound in self.known.items() if x.is_Symbol} | dict.fromkeys(
            found, sp.S.One
        )
        bending.statements, bending.values = self.statements, self.values
        doubt = self.named(
            (self.named(left * 2**48) * 2**72 * bending(determinant) + self(determinant)) / 2**30
        )
        slack = [self.named(self.absolute(residual)) for residual in residuals]
        for symbol, x, row in zip(system.symbols, found, adjugate, strict=True):
            moved = sp.Add(*(size(entry) * error for entry, error in zip(row, slack, strict=True)))
            self.known[symbol] = self.named(moved / size(determinant * x) + doubt + 1)
        return [Assignment(y, x - step) for y, x, step in zip(system.symbols, found, steps, strict=True)]


def _void_where(condition: sp.Basic) -> sp.Expr:
    """A term that makes a bound infinite there."""
    return sp.Piecewise((sp.oo, condition), (0, True))


def _is_steep(node: sp.Basic) -> bool:
    return isinstance(node, _STEEP) or bool(node.is_Pow and not node.exp.is_Rational)


def _safe_octaves(
    statements: Sequence[Assignment], others: Sequence[sp.Expr], vanishing: Collection[sp.Basic] = ()
) -> int:
    """Nothing overflows or underflows while the inputs and the steep parts are within 2 to ± this power.

    The `vanishing` parts may be 0, or else smaller than their arguments by all the digits of float64.
    """
    known: dict[sp.Basic, NDArray[np.float64]] = {}

    def octaves(node: sp.Basic) -> NDArray[np.float64]:
        """(a, b): no part of the formula is beyond about 2^±(a + b·k) if the inputs are within 2^±k."""
        if node not in known:
            parts = np.array([np.zeros(2), *map(octaves, node.args)])
            if node.is_Rational:
                known[node] = np.array([abs(node.p.bit_length() - node.q.bit_length()), 0.0])
            elif node.is_Symbol or _is_steep(node):
                known[node] = np.maximum(parts.max(axis=0), [0, 1])
            elif node.is_Pow:
                known[node] = max(1, float(abs(node.exp))) * parts[1]
            else:
                known[node] = parts.sum(axis=0) if node.is_Mul else parts.max(axis=0)
            known[node] = known[node] + np.array([53 * (node in vanishing), 0])
        return known[node]

    for statement in statements:
        known[statement.symbol] = octaves(statement.value)
    parts = [*(statement.symbol for statement in statements), *others]
    fixed, growth = np.max([np.array([0.0, 1.0]), *map(octaves, parts)], axis=0)
    return int((800 - fixed) / growth) if fixed < 800 else 0


def plain_reach(kernel: Kernel) -> float:
    """The factor of 1 within which the parameters and roots make nothing overflow or underflow, or 0."""
    if sp.Tuple(*formulas(kernel)).find(_is_steep):
        return 0
    statements = []
    for stage in kernel.stages:
        if isinstance(stage, Assignment):
            statements.append(stage)
        elif isinstance(stage, LinearSystem):
            # By Cramer's rule, a quotient of two determinants.
            largest = sp.Add(*stage_formulas(stage), evaluate=False)
            bound = sp.Pow(largest, 2 * len(stage.rhs), evaluate=False)
            statements += [Assignment(symbol, bound) for symbol in stage.symbols]
    residuals = [residual for system in kernel.systems for residual in system.residuals]
    return 2.0 ** _safe_octaves(statements, [*map(stable_form, [*kernel.outputs.values(), *residuals])])


class BoundedOutputs(NamedTuple):
    """The outputs, from the roots as found, each with a bound on its relative error in roundings."""

    roots: list[sp.Symbol]
    statements: list[Assignment]
    outputs: list[sp.Expr]
    errors: list[sp.Expr]


def with_error_bounds(kernel: Kernel) -> BoundedOutputs | None:
    """None if the formulas are too long, or of a kind that has no first-order bound."""
    if has_links(kernel) or sp.count_ops([*kernel.outputs.values(), *formulas(kernel)]) > MAX_OPERATIONS:
        return None
    bounds, systems = _Bounds(), kernel.systems
    if any(system.potential is not None for system in systems):  # a step would move an optimum off its end
        return None
    outputs = [stable_form(value) for value in reduced_outputs(kernel)]
    roots: list[sp.Symbol] = []
    polished: list[Assignment] = []
    try:
        statements = plain_statements(kernel)
        waiting = iter(statements)
        for stage in kernel.stages:
            if isinstance(stage, System):
                found = [sp.Dummy(f"{x.name}_found", **x.assumptions0) for x in stage.symbols]
                roots += found
                polished += bounds.of_root(stage, found)
                continue
            while stage.symbols[-1] not in bounds.known:
                statement = next(waiting)
                bounds.known[statement.symbol] = bounds(statement.value)
                bounds.values[statement.symbol] = statement.value
        errors = [bounds(value) for value in outputs]
    except UnsupportedFormulaError:
        return None
    # Within this range nothing overflows or underflows on the way, which the bounds would not see.
    whole = [*outputs, *(s.value for s in statements), *(r for s in systems for r in s.residuals)]
    if not (reach := _safe_octaves(statements, whole, bounds.vanishing)):
        return None
    sizes = [size(p.symbol) for p in kernel.parameters] + [size(x) for s in systems for x in s.symbols]
    steep = [size(node) for node in sp.ordered(sp.Tuple(*whole).find(_is_steep)) if not node.is_zero]
    spread, growth = (sp.Add(*(x + sp.Pow(x, -1, evaluate=False) for x in group)) for group in (sizes, steep))
    is_moderate = sp.And(spread < 2 ** min(reach, 52), growth < 2**reach)
    extreme = bounds.named(sp.Piecewise((0, is_moderate), (sp.oo, True)))
    return BoundedOutputs(
        roots, [*polished, *statements, *bounds.statements], outputs, [error + extreme for error in errors]
    )
