"""Assignments written out in one another, for algebra that must see a formula whole."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import sympy as sp

from resolvent.derive.kernel.stages import Assignment, Stage
from resolvent.derive.language.shared import PASTED_DEPTH, reached

# The most terms that a link of a chain may have when written out: any link, and one that `wanted` uses.
LINK_SIZE, WANTED_SIZE = 60, 400
# The terms of a formula that is handed to the user.
SHOWN_SIZE = 5_000
_CALLS = (sp.Function, sp.Max, sp.Min)


def _size(formula: sp.Basic) -> int:
    return sum(1 for _ in sp.preorder_traversal(formula))


@lru_cache(maxsize=4096)
def _shortened(value: sp.Expr) -> sp.Expr:
    """The value with common factors cancelled, if it is a small rational function and that is shorter."""
    is_small = all(abs(x.exp) <= 8 for x in value.atoms(sp.Pow) if x.exp.is_Integer)
    if not (is_small and len(value.free_symbols) <= 4 and not value.atoms(*_CALLS)):
        return value
    return min(value, sp.cancel(value), key=_size) if value.is_rational_function() else value


def paste(stage: Assignment, values: dict[sp.Symbol, sp.Expr], wanted: Mapping[str, sp.Expr]) -> bool:
    """Add the stage's value, in terms of `values`, to them.

    A link that would be long is left out, and then this is False. Its symbol still depends on the parameters:
    algebra may take it for one more variable, but never for a constant.
    """
    value = stage.value.xreplace(values)
    if stage.is_link:
        value = _shortened(value) if _size(value) <= 2 * LINK_SIZE else value
        size = _size(value)
        if size > LINK_SIZE and (size > WANTED_SIZE or not any(f.has(stage.symbol) for f in wanted.values())):
            return False
    values[stage.symbol] = value
    return True


def written_out(formulas: Sequence[sp.Basic], stages: Sequence[Stage]) -> list[sp.Basic]:
    """Each formula with the links of chains pasted in, unsimplified, unless that would make it long."""
    links = {s.symbol: s.value for s in stages if isinstance(s, Assignment) and s.is_link}
    links |= {node: node.value for node in reached(sp.Tuple(*formulas))}
    found: dict[sp.Basic, tuple[sp.Basic, int, int]] = {}

    def whole(node: sp.Basic) -> tuple[sp.Basic, int, int]:
        """The node written out, with its number of terms and its depth."""
        if node in found:
            return found[node]
        parts, sizes, depths = zip(*map(whole, node.args), strict=True) if node.args else ((), (), ())
        size, depth = 1 + sum(sizes), 1 + max(depths, default=0)
        if parts == node.args or size > SHOWN_SIZE or depth > PASTED_DEPTH:
            return node, size, depth
        if not (node.is_Add or node.is_Mul or node.is_Pow or isinstance(node, _CALLS)) or node.is_Piecewise:
            return node, SHOWN_SIZE + 1, depth  # A mean or cases would be rebuilt at each level.
        return node.func(*parts, evaluate=False), size, depth

    for link, value in links.items():
        found[link] = whole(value)
    pasted = zip(formulas, map(whole, formulas), strict=True)
    return [x if size <= SHOWN_SIZE and depth <= PASTED_DEPTH else f for f, (x, size, depth) in pasted]
