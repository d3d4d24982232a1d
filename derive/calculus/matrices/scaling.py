"""How a scalar grows with the common scale D of the sizes."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple

import sympy as sp

from resolvent.derive.language import records
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.forms import may_be_complex
from resolvent.derive.language.matrices import Functional, Size
from resolvent.derive.language.operators import Total
from resolvent.derive.language.printing import text
from resolvent.derive.language.validity import Condition

# D, and log D, which must cancel in the end.
SCALE, LOG_SCALE = sp.Dummy("D", positive=True), sp.Dummy("log_D", positive=True)


class UnboundedError(InputError):
    """The terms of a scalar grow with the sizes."""


class Growth(NamedTuple):
    """(coefficient + o(1))·D^order. The coefficient may be 0, so the order is only an upper bound."""

    coefficient: sp.Expr
    order: sp.Rational


def leading(
    expression: sp.Expr,
    sizes: Mapping[sp.Symbol, sp.Expr],
    functional: Callable[[Functional], Growth],
    dropped: set[sp.Basic] | None = None,
    jumps: list[Condition] | None = None,
) -> Growth:
    """The leading term. Terms that cancel keep their order, so what they hide is refused and not guessed.

    The parts that lose a term of lower order, as 1 + 1/d and sin(1/d) do, are added to `dropped`. A limit
    passes through a function only where that is continuous, and the conditions for this are added to `jumps`.
    """
    dropped = set() if dropped is None else dropped

    def limit(argument: sp.Expr, node: sp.Basic, unscaled: bool = False) -> sp.Expr:
        """The limit of an argument of the node. If `unscaled`, that of the argument over its power of D."""
        found = growth(argument)
        value = finite(argument, found._replace(order=sp.S.Zero) if unscaled else found)
        if value != found.coefficient:
            dropped.add(node)
        return value

    def keep_off(jump: sp.Expr, node: sp.Basic) -> None:
        if jumps is not None and node.has(Functional, *dropped):
            breach = f"The limit lands on a jump of {text(node)}, so terms of lower order in the size matter"
            if not (condition := Condition(jump, sp.Ne, breach, True)).decided():
                jumps.append(condition)

    def signed(switch: sp.Expr, node: sp.Basic) -> sp.Expr:
        """A formula with no size, which has the sign that `switch` has at large sizes."""
        value = limit(switch, node, unscaled=True)
        keep_off(value, node)
        return value

    def keep_off_cuts(node: sp.Expr) -> None:
        record, argument = records.BY_CLASS.get(type(node)), node.args[0]
        if not may_be_complex(argument) or (node.is_Pow and node.exp.is_integer):
            return
        if isinstance(node, sp.Pow | sp.log | sp.arg):
            value = limit(argument, node, unscaled=True)
            keep_off(sp.Abs(sp.im(value)) + sp.Max(sp.re(value), 0), node)
        elif record and record.cut and growth(argument).order == 0:
            keep_off(record.cut(limit(argument, node)), node)

    def keep_off_breaks(node: sp.Expr) -> None:
        """Keep each argument that changes with the sizes off the points where the function breaks in it."""
        record = records.BY_CLASS.get(type(node))
        if len(node.args) < 2 or not (record or node.is_Pow):
            return
        limits = [limit(argument, node) for argument in node.args]
        # A power breaks at 0^0, as its exponent moves.
        breaks = record.breaks(*limits) if record else (sp.S.One, sp.Add(*map(sp.Abs, limits)))
        for argument, jump in zip(node.args, breaks, strict=False):
            if argument.has(Size, Functional):
                keep_off(jump, node)

    @cache
    def growth(node: sp.Expr) -> Growth:
        if not node.has(Size, Functional):
            return Growth(node, sp.S.Zero)
        if isinstance(node, Size):
            if node not in sizes:
                raise InputError(
                    f"the size {node} has no proportion, so no limit can be taken. Give it in [sizes]."
                )
            return Growth(sizes[node], sp.S.One)
        if isinstance(node, Functional):
            return functional(node)
        if isinstance(node, Total):
            inner = growth(node.args[0])
            return Growth(Total(inner.coefficient, node.args[1]), inner.order)
        if isinstance(node, Expectation):
            return Growth(averaged(node), sp.S.Zero)
        if node.is_Add or node.is_Mul:
            parts = [growth(argument) for argument in node.args]
            if node.is_Mul:
                return Growth(sp.Mul(*(p.coefficient for p in parts)), sp.Add(*(p.order for p in parts)))
            order = max(part.order for part in parts)
            dropped.update(node for part in parts if part.order < order)
            return Growth(sp.Add(*(part.coefficient for part in parts if part.order == order)), order)
        if isinstance(node, records.STEPS):
            return Growth(node.func(signed(node.args[0], node), *node.args[1:]), sp.S.Zero)
        if isinstance(node, sp.Pow | sp.Function) and not node.is_Piecewise:
            keep_off_cuts(node)
        if node.is_Pow and node.exp.is_Rational:
            base = growth(node.base)
            return Growth(base.coefficient**node.exp, base.order * node.exp)
        if isinstance(node, sp.log | sp.arg | sp.Abs | sp.re | sp.im | sp.conjugate):
            inner = growth(node.args[0])
            if isinstance(node, sp.arg):
                return Growth(sp.arg(inner.coefficient), sp.S.Zero)
            if isinstance(node, sp.log):
                return Growth(sp.log(inner.coefficient) + inner.order * LOG_SCALE, sp.S.Zero)
            return Growth(node.func(inner.coefficient), inner.order)
        keep_off_breaks(node)
        return Growth(rebuilt(node), sp.S.Zero)

    def averaged(node: Expectation) -> sp.Basic:
        """The limit of a mean. Its variables may land on a jump, but only with probability 0."""
        if any(trace.has(*node.variables) for trace in node.atoms(Functional)):
            raise InputError("a trace cannot depend on the variable of an expectation.")
        if jumps is None:
            return rebuilt(node)
        growth.cache_clear()
        start, mean = len(jumps), rebuilt(node)
        for k, condition in enumerate(jumps[start:], start):
            if condition.margin.has(*node.variables):
                off = condition.margin if condition.relation is sp.Eq else 1 - sp.sign(abs(condition.margin))
                chance = Expectation(off, node.variables, rebuilt(node.law))
                jumps[k] = condition._replace(margin=chance, relation=sp.Eq)
        return mean

    def rebuilt(node: sp.Basic) -> sp.Basic:
        """The node with each argument replaced by its limit, which must be finite."""
        if not node.has(Size, Functional):
            return node
        if node.is_Relational:
            return node.func(signed(node.lhs - node.rhs, node), 0)
        return node.func(*(limit(a, node) if isinstance(a, sp.Expr) else rebuilt(a) for a in node.args))

    return growth(expression)


def finite(expression: sp.Expr, growth: Growth) -> sp.Expr:
    """The limit of an expression with this growth."""
    coefficient = growth.coefficient
    if coefficient.has(LOG_SCALE) and sp.cancel(coefficient.diff(LOG_SCALE)) == 0:
        coefficient = coefficient.xreplace({LOG_SCALE: sp.S.Zero})
    if growth.order == 0 and coefficient.has(LOG_SCALE) and coefficient.is_rational_function(LOG_SCALE):
        top, bottom = (sp.Poly(part, LOG_SCALE) for part in sp.together(coefficient).as_numer_denom())
        if top.degree() <= bottom.degree() and bottom.LC().is_nonzero:
            coefficient = top.nth(bottom.degree()) / bottom.LC()
    if coefficient.has(sp.zoo, sp.nan):
        raise InputError(f"{text(expression)} divides by a quantity whose limit is 0.")
    if growth.order > 0 or (growth.order == 0 and coefficient.has(LOG_SCALE)):
        rate = (
            "its logarithm"
            if growth.order == 0
            else "the size" + f" to the power {growth.order}" * (growth.order != 1)
        )
        raise UnboundedError(
            f"{text(expression)} is not normalised: its terms grow like {rate}, so no limit is derived. "
            "Divide a trace by a size, and give entries a variance such as 1/n."
        )
    return coefficient if growth.order == 0 else sp.S.Zero
