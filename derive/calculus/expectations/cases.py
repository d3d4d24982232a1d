"""Case splits on signs that the parameters' domains leave open, and the joining of the results."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import count, product

import sympy as sp

from resolvent.derive.language.errors import UndefinedError
from resolvent.derive.language.forms import NoClosedForm, factored, is_undefined, may_be_complex, tidy

MAX_CASES = 150


class Magnitude(sp.Symbol):
    """The absolute value of a parameter, within a case that fixes its sign."""


class Undecided(Exception):
    """The computation has to be run once for each of these signs of a quantity."""

    def __init__(self, quantity: sp.Expr, signs: tuple[int, ...]) -> None:
        self.quantity, self.signs = quantity, signs


@dataclass(frozen=True)
class Case:
    """The signs assumed so far. Asking for any other that is not known splits the case."""

    signs: Mapping[sp.Expr, int] = field(default_factory=dict)

    def sign(self, quantity: sp.Expr) -> int:
        if (known := known_sign(quantity)) is not None:
            return known
        if may_be_complex(quantity):
            raise NoClosedForm
        sign = 1
        for factor in sp.Mul.make_args(factored(quantity)):
            sign *= self._sign_of_factor(factor)
            if sign == 0:
                break
        return sign

    def vanishes(self, quantity: sp.Expr) -> bool:
        """Like `sign(quantity) == 0`, with fewer cases, and for complex quantities too."""
        if quantity.is_zero is not None:
            return bool(quantity.is_zero)
        for factor in sp.Mul.make_args(factored(quantity)):
            base, power = factor.as_base_exp()
            if factor.is_zero is False or power.is_negative:
                continue
            if base.is_Symbol and not may_be_complex(base):
                sign = self._sign_of_factor(base)
            elif factor.is_zero:
                sign = 0
            elif (size := sp.Abs(base, evaluate=False)) in self.signs:
                sign = self.signs[size]
            else:
                raise Undecided(size, (1, 0))
            if sign == 0:
                return True
        return False

    def _sign_of_factor(self, factor: sp.Expr) -> int:
        if (known := known_sign(factor)) is not None:
            return known
        if factor.is_Pow and factor.exp.is_Integer:
            return int(self._sign_of_factor(factor.base) ** abs(int(factor.exp)))
        if factor.is_Pow and factor.base.is_nonnegative:
            return self._sign_of_factor(factor.base)
        for (assumed, sign), way in product(self.signs.items(), (1, -1)):
            # factor = way·assumed + rest, which settles it unless the two pull apart.
            rest = known_sign(factor - way * assumed)
            if rest is not None and rest * way * sign >= 0:
                return rest or way * sign
        excluded = {
            1: factor.is_nonpositive,
            -1: factor.is_nonnegative or factor.is_Pow,
            0: factor.is_nonzero,
        }
        raise Undecided(factor, tuple(sign for sign, out in excluded.items() if not out))


def known_sign(quantity: sp.Expr) -> int | None:
    if quantity.is_zero:
        return 0
    return 1 if quantity.is_positive else -1 if quantity.is_negative else None


def by_cases(compute: Callable[[sp.Basic, Case], sp.Expr], problem: sp.Basic) -> sp.Expr:
    """Run `compute` in each case that it asks for, and join the results into one formula."""
    runs = count()

    def run(problem: sp.Basic, case: Case) -> sp.Expr:
        if next(runs) > MAX_CASES:
            raise NoClosedForm
        try:
            return compute(problem, case)
        except Undecided as question:
            quantity, signs = question.quantity, question.signs
        if quantity.is_Pow and quantity.base.is_Symbol and quantity.exp == sp.S.Half:
            quantity = quantity.base  # A root has a sign only where this has the same.
        size = Magnitude(str(quantity), positive=True)
        results, errors = {}, {}
        for sign in signs:
            try:
                if quantity.is_Symbol:
                    rule = {quantity: sign * size}
                    assumed = {known.xreplace(rule): value for known, value in case.signs.items()}
                    results[sign] = run(_substitute(problem, rule), Case(assumed))
                else:
                    results[sign] = run(problem, Case({**case.signs, quantity: sign}))
            except UndefinedError as error:
                results[sign], errors[sign] = sp.nan, error
        if all(sign in errors for sign in signs if sign):
            raise errors[signs[0]]
        return _join_symbol(quantity, size, results) if quantity.is_Symbol else _join(quantity, results)

    return run(problem, Case())


def _substitute(expression: sp.Basic, rule: Mapping[sp.Expr, sp.Expr]) -> sp.Basic:
    try:
        return expression.xreplace(rule)
    except (TypeError, ValueError) as error:  # SymPy refuses to order what is infinite or not real.
        raise UndefinedError(f"{expression} is not defined for every sign of its parameters") from error


def _join_symbol(symbol: sp.Symbol, size: sp.Symbol, results: dict[int, sp.Expr]) -> sp.Expr:
    """The results are in `size`, which stands for |symbol|."""
    signed = {
        sign: value.xreplace({size: sign * symbol}) if sign else value for sign, value in results.items()
    }
    if 1 in results and -1 in results:
        if _same(signed[1], signed[-1]):
            signed[-1] = signed[1]
        elif _same(results[1], results[-1]):
            signed[1] = signed[-1] = results[1].xreplace({size: sp.Abs(symbol)})
        elif _same(results[1], -results[-1]):
            odd = symbol * tidy(results[1] / size) if results[1].has(size) else sp.nan
            if is_undefined(_at_zero(odd, size)):
                odd = sp.sign(symbol) * results[1]
            signed[1] = signed[-1] = odd.xreplace({size: sp.Abs(symbol)})
    if 0 in results:
        sides = [value for sign, value in signed.items() if sign]
        signed[0] = next((value for value in sides if _same(_at_zero(value, symbol), results[0])), results[0])
    return _join(symbol, signed)


def _at_zero(value: sp.Expr, symbol: sp.Symbol) -> sp.Expr:
    """The formula at 0, or NaN if it divides by zero on the way, even where the limit exists."""
    try:
        if any(is_undefined(power.xreplace({symbol: sp.S.Zero})) for power in value.atoms(sp.Pow)):
            return sp.nan
        return value.xreplace({symbol: sp.S.Zero})
    except (TypeError, ValueError):
        return sp.nan


def _same(left: sp.Expr, right: sp.Expr) -> bool:
    return sp.nan not in (left, right) and bool(left == right or tidy(left - right) == 0)


def _join(quantity: sp.Expr, results: dict[int, sp.Expr]) -> sp.Expr:
    branches = []
    sides = [value for sign, value in results.items() if sign]
    if 0 in results and results[0] not in sides:
        inside = quantity.args[0] if isinstance(quantity, sp.Abs) else quantity
        branches.append((results[0], sp.Eq(inside, 0)))
    if len(set(sides)) == 2:
        branches.append((results[1], quantity >= 0 if results.get(0) == results[1] else quantity > 0))
    return sp.Piecewise(*branches, (sides[-1], True))
