"""The functions' records by name, by class and by property. Rules ask here, and keep no lists."""

from collections.abc import Callable, Sequence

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
