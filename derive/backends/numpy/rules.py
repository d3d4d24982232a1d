"""The rules of rounding that tracked numbers follow, as SymPy formulas for the printed bounds."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from numpy.lib.mixins import NDArrayOperatorsMixin

from resolvent.derive.language import records
from resolvent.derive.runtime import functions


def size(node: sp.Expr) -> sp.Expr:
    return node if node.is_nonnegative else -node if node.is_nonpositive else sp.Abs(node, evaluate=False)


_IN_SYMPY: dict[str, Callable[..., Any]] = {
    **{record.code.removeprefix("np."): kind for kind, record in records.BY_CLASS.items()},
    **{"add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "divide": operator.truediv},
    **{"negative": operator.neg, "power": operator.pow, "sqrt": sp.sqrt, "absolute": size},
    **{"greater": sp.Gt, "less": sp.Lt, "equal": sp.Eq, "real": lambda x: x},
    "where": lambda test, yes, no: sp.Piecewise((yes, test), (no, True)),
}


class _Traced(NDArrayOperatorsMixin):
    """A real formula that NumPy code accepts for a number."""

    def __init__(self, formula: sp.Basic) -> None:
        self.formula = formula

    def __array_ufunc__(self, function: Any, method: str, *operands: Any, **options: Any) -> Any:
        return _Traced(_IN_SYMPY[function.__name__](*map(_formula, operands)))

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        return function is not np.iscomplexobj and self.__array_ufunc__(function, "__call__", *operands)


def _formula(x: object) -> sp.Basic:
    return x.formula if isinstance(x, _Traced) else sp.Rational(repr(x))


class Rounding(NamedTuple):
    """What a function of one real argument does to errors."""

    # A bound on its derivative.
    slope: sp.Expr
    # Its own relative error, in roundings.
    own: sp.Expr
    # Where it has no value, although float64 may give it one.
    pole: sp.Basic


def rounding(node: sp.Function) -> Rounding:
    """The rule of the function that a module calls for the node, at the node's argument."""
    name, _, listed = records.BY_CLASS[type(node)].code.partition("(")
    slots = (listed.removesuffix(")") or "{}").split(", ")
    rule = functions._rule(operator.attrgetter(name)(functions))
    f, operands = _Traced(node), [_Traced(node.args[0] if slot == "{}" else sp.S(slot)) for slot in slots]
    lost = _formula(rule.lost(f, *operands)) / size(node) if rule.lost else 0
    return Rounding(
        _formula(rule.slopes[slots.index("{}")](f, *operands)),
        rule.roundings + sp.S(lost),
        _formula(rule.pole(*operands)) if rule.pole else sp.false,
    )


POWER_ROUNDINGS = functions._rule(np.power).roundings
