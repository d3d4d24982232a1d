"""Where a formula in real names leaves the real line or crosses a branch cut. The chain rule sees neither."""

from collections.abc import Iterator

import sympy as sp

from resolvent.derive.language import records
from resolvent.derive.language.function_record import Record


def _record(node: sp.Basic) -> Record | None:
    """A fractional power and the angle of a complex number have the cut of the square root."""
    is_like_root = (node.is_Pow and not node.exp.is_integer) or isinstance(node, sp.arg)
    return records.BY_NAME["sqrt"] if is_like_root else records.BY_CLASS.get(type(node))


def not_real(node: sp.Basic) -> Iterator[sp.Basic]:
    """The conditions under which this node takes a real argument to a complex value."""
    if (record := _record(node)) and not isinstance(node, sp.arg):
        for margin in record.real_on.margins(node.args[0]):
            if margin.is_nonnegative is not True and margin.is_extended_real is not False:
                yield margin < 0


def cut(node: sp.Basic) -> tuple[sp.Expr, sp.Expr] | None:
    """The argument's height above the node's branch cut, and a formula that is 0 only along the cut.

    None if it cannot cross one, or has complex names or a cut of its own.
    """
    if isinstance(node, records.ANGLES) and len(node.args) == 2:
        y, x = node.args
        return None if y.is_nonnegative else (y, sp.Max(x, 0))
    if not ((record := _record(node)) and record.cut):
        return None
    u = node.args[0]
    if not (u.has(sp.I) and all(x.is_real for x in u.free_symbols)):
        return None
    if any((inner := _record(x)) and inner.cut and not x.is_real for x in sp.preorder_traversal(u)):
        return None
    if record.cut is sp.re:
        return sp.re(u), sp.Max(1 - abs(sp.im(u)), 0)
    # On a cut that runs to the left, the value is the limit from above.
    if not record.branch_points or (sp.im(u).is_nonnegative and record.real_on.high.is_infinite):
        return None
    return sp.im(u), sp.Max(sp.Min(*record.real_on.margins(sp.re(u))), 0)
