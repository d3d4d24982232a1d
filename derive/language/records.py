"""The functions' records by name, by class and by property. Rules ask here, and keep no lists."""

from collections.abc import Callable, Sequence
from functools import reduce

import sympy as sp

from resolvent.derive.language.function_record import Record
from resolvent.derive.language.functions import RECORDS, Defined

BY_NAME = {name: record for record in RECORDS for name in record.names}
BY_CLASS: dict[type, Record] = {r.build: r for r in RECORDS if isinstance(r.build, type)}
BY_LATEX = {record.latex: record.names[0] for record in RECORDS if record.latex}
FUNCTIONS = {name: record.build for name, record in BY_NAME.items()}
NAMESAKES = {record.namesake: record for record in RECORDS if record.namesake}


def having(test: Callable[[Record], object]) -> tuple[type[sp.Function], ...]:
    """The classes whose records pass the test."""
    return tuple(kind for kind, record in BY_CLASS.items() if test(record))


SMOOTH = having(lambda r: r.is_smooth)
# Those that are left once the defined functions are unfolded.
KINKED = tuple(kind for kind in having(lambda r: r.is_piecewise) if not issubclass(kind, Defined))
JUMPING = having(lambda r: r.jumps)
STEPS = tuple(kind for kind in KINKED if kind in JUMPING)
# Angles, which jump across the cut where their first argument, or its imaginary part, changes sign.
ANGLES = (sp.atan2, *having(lambda r: r.jumps and not r.is_piecewise))
PERIODIC = having(lambda r: r.is_periodic)
BOUNDED = having(lambda r: r.growth == "bounded")
EXPONENTIALS = having(lambda r: r.growth == "exponential")
# These can overflow at a moderate argument.
FAST = having(lambda r: r.growth in ("exponential", "faster"))
RECURRENT = having(lambda r: r.recurrence)
# These are real on part of the line only.
PARTLY_REAL = having(lambda r: r.branch_points)
NOT_HOLOMORPHIC = having(lambda r: not r.is_holomorphic and not r.takes_only_reals)
# SymPy's simplification brings these in.
RECIPROCALS = {sp.cot: sp.tan, sp.sec: sp.cos, sp.csc: sp.sin, sp.coth: sp.tanh, sp.csch: sp.sinh}


def switches(node: sp.Basic) -> Sequence[sp.Expr]:
    """The formulas at whose zeros this node itself changes its form."""
    if node.is_Relational:
        return (node.lhs - node.rhs,)
    return BY_CLASS[type(node)].switches(*node.args) if type(node) in BY_CLASS else ()


def by_sign(kind: type[sp.Basic], args: Sequence[sp.Expr], sign: Callable[[sp.Expr], int]) -> sp.Basic:
    """The node of this kind. If it has kinks or is a comparison, `sign` says which side of each applies."""
    if kind in (sp.Max, sp.Min):
        way = 1 if kind is sp.Max else -1
        return reduce(lambda best, other: best if way * sign(best - other) >= 0 else other, args)
    if kind is sp.Abs:
        return sign(args[0]) * args[0]
    if issubclass(kind, sp.Rel):
        return kind(sign(args[0] - args[1]), 0)
    return kind(sign(args[0]), *args[1:]) if kind in STEPS else kind(*args)


def sides(node: sp.Expr) -> tuple[sp.Expr, list[sp.Expr]]:
    """The switch of its first kink, and what the node is where that is negative, zero and positive."""
    u, *others = node.args
    if isinstance(node, sp.Max | sp.Min):
        rest = node.func(*others)
        return u - rest, [rest, rest, u] if isinstance(node, sp.Max) else [u, rest, rest]
    return u, [-u, u, u] if isinstance(node, sp.Abs) else [node.func(s, *others) for s in (-1, 0, 1)]
