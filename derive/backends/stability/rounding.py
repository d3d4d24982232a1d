"""The rounding error of formulas, to first order, at many points at once and at any magnitude."""

from collections.abc import Callable, Mapping
from functools import cache, reduce
from operator import add, mul
from typing import Any

import numpy as np
import sympy as sp
from scipy import special

from resolvent.derive.backends.numpy.expressions import grouped
from resolvent.derive.backends.stability.nodes import either, own_restrictions
from resolvent.derive.language import records
from resolvent.derive.language.functions import (
    Defined,
    inverse_mills,
    log1p,
    log_cosh,
    log_normal_cdf,
    mills_gap,
    normal_cdf,
    softplus,
)
from resolvent.derive.runtime.far import _Far
from resolvent.derive.runtime.plain_functions import _plain_mills_gap

# A _Far, whose operators NumPy leaves untyped.
Far = Any
ROUNDING = 2.0**-53
# The roundings allowed for a function of NumPy.
_OWN = 3
_UFUNCS = {
    kind: getattr(np, record.code[3:])
    for kind, record in records.BY_CLASS.items()
    if record.code[3:].isalnum()
    and record.code.startswith("np.")
    and (record.is_holomorphic or record.is_piecewise)
}
_UFUNCS |= {sp.atan2: np.arctan2}
_GAUSSIAN = (sp.erf, sp.erfc, normal_cdf)
_COMPARISONS = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}
_COMPARISONS |= {"==": np.equal, "!=": np.not_equal}
_LOGIC = {sp.And: np.logical_and, sp.Or: np.logical_or}
_ZERO, _ONE = _Far(0.0), _Far(1.0)


class UnmeasurableError(Exception):
    """A formula holds a mean, a complex number or a function with no rule here."""


def has_far_code(formula: sp.Basic, is_output: bool = False) -> bool:
    """Whether a module can run it on _Far, and would learn of each underflow that matters.

    SciPy's functions underflow in silence, so one may stand only as a term of an output.
    """
    if is_output:
        terms = (term.as_coeff_Mul() for term in sp.Add.make_args(formula))
        return all(
            has_far_code(f.args[0] if isinstance(f, _GAUSSIAN) and abs(c) < 100 else f) for c, f in terms
        )
    known = (*_UFUNCS, *records.RECIPROCALS, sp.sech, sp.Piecewise, either, grouped)
    return all(isinstance(call, known) for call in formula.atoms(sp.Function))


def ratio(top: Far, bottom: Far) -> Any:
    """|top/bottom| as floats: 0 where top is 0, and inf where it is not known."""
    quotient = np.where(top.m == 0, 0, np.abs((top / bottom).over(0)))
    return np.where(np.isnan(bottom.m), np.nan, np.where(np.isnan(quotient), np.inf, quotient))


def is_beyond(x: Far) -> Any:
    """Where a number is so far outside float64's range that its digits are of no use."""
    return (np.abs(x.e) > 5000) & (x.m != 0)


def _share(error: Far, size: Far, value: Far) -> Any:
    return np.where(is_beyond(value), 0, ratio(error, size))


def _times(slope: Far, change: Far) -> Far:
    """Nothing moves if the operand does not, even at an infinite slope."""
    return _Far(np.where(change.m == 0, 0, slope.m * change.m), slope.e + change.e)


def _select(truth: Any, a: Far, b: Far) -> Far:
    return _Far(np.where(truth, a.m, b.m), np.where(truth, a.e, b.e))


def _mills(u: Far) -> dict[type, Far]:
    x, tail, root = u.over(0), _erfc(abs(u) / np.sqrt(2)) / 2, np.sqrt(2 * np.pi)
    gap = _select(x < -1e20, -1 / u, _Far(_plain_mills_gap(np.clip(x, -1e20, 0))))
    ratio = _select(x > 0, np.exp(-u * u / 2) / root / (1 - tail), gap - u)
    logarithm = _select(x > 0, np.log1p(-tail), -u * u / 2 - np.log(root * ratio))
    return {inverse_mills: ratio, mills_gap: _select(x > 0, u + ratio, gap), log_normal_cdf: logarithm}


def _erfc(u: Far) -> Far:
    x = u.over(0)
    return _select(x > 9, np.exp(-u * u) * special.erfcx(np.clip(x, 0, 1e300)), _Far(special.erfc(x)))


def _is_exact(number: sp.Expr) -> bool:
    return bool(
        number.is_Float or (number.is_Rational and abs(number.p) < 2**53 and number.q.bit_count() == 1)
    )


def _is_scaling(factor: sp.Expr) -> bool:
    return bool(factor.is_Rational and (abs(factor.p) * factor.q).bit_count() == 1)


class Rounding:
    """Formulas at the points `columns`. A symbol is exact unless `named` gives the formula that computes it.

    A sum of more than two terms is charged for its worst order, since the printer chooses the order.
    """

    def __init__(self, columns: Mapping[sp.Symbol, Any], named: Mapping[sp.Symbol, sp.Expr]) -> None:
        self.columns, self.named = columns, named
        self.count = len(next(iter(columns.values())))
        self.value: Callable[[sp.Basic], Any] = cache(self._value)
        self.error: Callable[[sp.Basic], Far] = cache(self._error)
        self.changes: Callable[[sp.Basic], Far] = cache(self._changes)
        self.doubt: Callable[[sp.Basic], Any] = cache(self._doubt)
        self._slopes: Callable[[sp.Basic], list[tuple[sp.Basic, Far]]] = cache(self._partials)

    def relative(self, node: sp.Basic) -> Any:
        """The bound on its relative error, in roundings. It is NaN where the formula has no value."""
        return np.broadcast_to(_share(self.error(node), self.value(node), self.value(node)), self.count)

    def excess(self, node: sp.Basic) -> Any:
        """The same over max(1, Σ|∂ log f/∂ log p|), as the accuracy rule counts it."""
        changes, value = self.changes(node), self.value(node)
        rows = np.broadcast_arrays(changes.m, changes.e, np.empty((len(self.columns), self.count)))
        pairs = zip(*rows[:2], strict=True)
        sizes = (_Far(np.nan_to_num(np.abs(m)), e) for m, e in pairs)
        return _share(self.error(node), _UFUNCS[sp.Max](abs(value), reduce(add, sizes)), value)

    def is_wild(self, formula: sp.Basic) -> Any:
        """Where the exponent of a part is itself too large to be exact, so that bounds mean nothing."""
        parts = [self.value(x) for x in formula.atoms(*records.EXPONENTIALS, sp.Pow, sp.sech)]
        return reduce(
            np.logical_or, ((abs(x.e) > 1e13) & (x.m != 0) for x in parts), np.zeros(self.count, bool)
        )

    def _cases(self, node: sp.Basic, of: Callable[[sp.Basic], Any], select: Callable[..., Any]) -> Any:
        if isinstance(node, either):
            return select(self.value(node.args[0]).m > 0, of(node.args[1]), of(node.args[2]))
        found = of(sp.nan)
        for value, condition in reversed(node.args):
            found = select(self.value(condition), of(value), found)
        return found

    def _value(self, node: sp.Basic) -> Any:
        if node in self.named:
            return self.value(self.named[node])
        if node in self.columns:
            return _Far(self.columns[node])
        if node in (sp.true, sp.false):
            return bool(node)
        if node in (sp.nan, sp.zoo):
            return _Far(np.nan)
        if node.is_Atom and node.is_number and node.is_real and (node == 0 or 1e-300 < abs(node) < 1e300):
            return _Far(float(node))
        if isinstance(node, either | sp.Piecewise):
            return self._cases(node, self.value, _select)
        if isinstance(node, sp.ITE):
            return self.value(node.to_nnf(simplify=False))
        if not isinstance(
            node, sp.Add | sp.Mul | sp.Pow | sp.Function | sp.Max | sp.Min | sp.logic.boolalg.Boolean
        ):
            raise UnmeasurableError
        return self._applied(node, [*map(self.value, node.args)])

    def _applied(self, node: sp.Basic, parts: list[Any]) -> Any:
        if node.is_Add or node.is_Mul or isinstance(node, grouped):
            return reduce(add if node.is_Add else mul, parts)
        if node.is_Pow:
            return (
                1 / parts[0]
                if node.exp == -1
                else np.sqrt(parts[0])
                if node.exp == sp.S.Half
                else np.power(*parts)
            )
        if node.is_Relational:
            return _COMPARISONS[node.rel_op](*parts)
        if isinstance(node, sp.And | sp.Or | sp.Max | sp.Min):
            return reduce((_LOGIC | _UFUNCS)[type(node)], parts)
        if isinstance(node, sp.Not):
            return np.logical_not(parts[0])
        if type(node) in _UFUNCS:
            return _UFUNCS[type(node)](*parts)
        if other := (records.RECIPROCALS | {sp.sech: sp.cosh}).get(type(node)):
            return 1 / _UFUNCS[other](parts[0])
        if isinstance(node, sp.erf):
            return _Far(special.erf(parts[0].over(tiny := np.minimum(parts[0].e + 99, 0))), tiny)
        if isinstance(node, sp.erfc | normal_cdf):
            return _erfc(parts[0]) if isinstance(node, sp.erfc) else _erfc(-parts[0] / np.sqrt(2)) / 2
        if isinstance(node, inverse_mills | mills_gap | log_normal_cdf):
            return _mills(parts[0])[type(node)]
        if isinstance(node, Defined):
            return self.value(elementary(node))
        raise UnmeasurableError

    def _partials(self, node: sp.Basic) -> list[tuple[sp.Basic, Far]]:
        """Each operand, and the node's derivative in it."""
        if node.is_Add or isinstance(node, grouped):
            return [(term, _ONE) for term in node.args]
        if node.is_Mul:
            others = ([self.value(y) for y in node.args if y is not x] for x in node.args)
            return [(x, reduce(mul, rest)) for x, rest in zip(node.args, others, strict=True)]
        if node.is_Pow:
            base, power, value = self.value(node.base), self.value(node.exp), self.value(node)
            found = [(node.base, power * _select(base.m == 0, base ** (power - 1), value / base))]
            return found + [(node.exp, _times(np.log(abs(base)), value))] * (not _is_exact(node.exp))
        if isinstance(node, records.STEPS):
            return []
        if isinstance(node, sp.Max | sp.Min):
            return [(x, _Far(1.0 * (self.value(x) == self.value(node)))) for x in node.args]
        if isinstance(node, sp.Abs):
            return [(node.args[0], _Far(np.where(self.value(node.args[0]).m < 0, -1.0, 1.0)))]
        return [(x, self.value(_slope(node, k))) for k, x in enumerate(node.args)]

    def _error(self, node: sp.Basic) -> Far:
        """The bound on its absolute error, in roundings."""
        if node in self.named:
            return self.error(self.named[node])
        if node.is_Atom:
            if node.is_Symbol or _is_exact(node):
                return _ZERO
            return _Far(float(abs(node - sp.Rational(float(node))) * 2**53)) if node.is_finite else _ZERO
        if isinstance(node, either | sp.Piecewise):
            return self._cases(node, self.error, _select)
        inherited = (_times(abs(slope), self.error(x)) for x, slope in self._slopes(node))
        return reduce(add, inherited, self._added(node))

    def _added(self, node: sp.Basic) -> Far:
        """What the node's own arithmetic adds to the error."""
        size = abs(self.value(node))
        if node.is_Add:
            terms = [abs(self.value(term)) for term in node.args]
            return size if len(terms) == 2 else reduce(add, terms) * (len(terms) - 1)
        if node.is_Mul:
            return size * (sum(not _is_scaling(factor) for factor in node.args) - 1)
        if isinstance(node, (grouped, *records.KINKED)):
            return _ZERO
        if node.is_Pow and node.exp.is_number:
            return size * (1 if node.exp in (-1, 2, sp.S.Half) else 1 + float(abs(node.exp)))
        # Beyond float64's range, _Far rounds the exponent of 2.
        is_steep = node.is_Pow or isinstance(node, (*records.EXPONENTIALS, sp.sech))
        is_far = is_steep and (node.is_Pow or abs(self.value(node.args[0])) > 1) & (np.abs(size.e) > 500)
        return size * (_OWN + np.where(is_far, np.minimum(np.abs(size.e), 1e300), 0))

    def _changes(self, node: sp.Basic) -> Far:
        """p·∂f/∂p, with a row for each symbol p that is not whole."""
        if node in self.named:
            return self.changes(self.named[node])
        if node.is_Atom:
            rows = [[float(x == node and not x.is_integer)] for x in self.columns]
            return _times(self.value(node), _Far(np.array(rows))) if node.is_Symbol else _ZERO
        if isinstance(node, either | sp.Piecewise):
            return self._cases(node, self.changes, _select)
        return reduce(add, (_times(slope, self.changes(x)) for x, slope in self._slopes(node)), _ZERO)

    def _doubt(self, node: sp.Basic) -> Any:
        """The largest error, in roundings, of an operand against its distance from a pole, an end or a jump.

        First-order bounds say nothing of a point that rounding can carry across one of those.
        """
        if node in self.named:
            return self.doubt(self.named[node])
        if isinstance(node, either):
            return self._cases(node, self.doubt, np.where)
        if isinstance(node, sp.Piecewise):
            tests = (self.doubt(condition) for _, condition in node.args)
            return reduce(np.fmax, tests, self._cases(node, self.doubt, np.where))
        return reduce(np.fmax, [*map(self.doubt, node.args), *self._risks(node)], 0.0)

    def _risks(self, node: sp.Basic) -> list[Any]:
        if node.is_Relational:
            return [
                ratio(
                    self.error(node.lhs) + self.error(node.rhs), self.value(node.lhs) - self.value(node.rhs)
                )
            ]
        if node.is_Add:  # Two numbers beyond even _Far's range cannot be compared.
            signs = np.array(
                np.broadcast_arrays(*(np.sign(x.m) * (x.e == np.inf) for x in map(self.value, node.args)))
            )
            return [np.where(signs.max(axis=0) * signs.min(axis=0) < 0, np.inf, 0)]
        if not node.args or not node.free_symbols or isinstance(node, sp.logic.boolalg.Boolean):
            return []
        record, (operand, *_) = records.BY_CLASS.get(type(node)), node.args
        points = (
            record.branch_points if record else [sp.S.Zero] * bool(node.is_Pow and own_restrictions(node))
        )
        points += [sp.S.Zero] * isinstance(node, (*records.STEPS, sp.atan2))
        value, error = self.value(operand), self.error(operand)
        found = [_share(error, value - self.value(point), value) for point in points]
        if node.is_Pow and not node.exp.is_number:  # A rounded exponent may pass for a whole one.
            found.append(np.where((value.m < 0) & (self.error(node.exp).m != 0), np.inf, 0))
        # No digit is left of a phase that is lost.
        if isinstance(node, (*records.PERIODIC, sp.cot, sp.sec, sp.csc)):
            found.append(ratio(error, _ONE))
            found += [ratio(error * self.value(node), _ONE)] * (not isinstance(node, sp.sin | sp.cos))
        return found


@cache
def _slope(node: sp.Basic, k: int) -> sp.Expr:
    stand_ins = [sp.Dummy(real=True) for _ in node.args]
    slope = node.func(*stand_ins, evaluate=False).fdiff(k + 1)
    return slope.xreplace(dict(zip(stand_ins, node.args, strict=True)))


@cache
def elementary(call: Defined) -> sp.Expr:
    """A function that SymPy lacks, in others that keep its digits."""
    if isinstance(call, softplus):  # In log(1 + eᵘ), 1 would absorb eᵘ.
        return sp.Max(call.args[0], 0, evaluate=False) + log1p(sp.exp(-sp.Abs(call.args[0])))
    if isinstance(call, log_cosh):
        size = sp.Abs(call.args[0])
        return either(20 - size, log1p(2 * sp.sinh(call.args[0] / 2) ** 2), size - sp.log(2))
    return call.definition()
