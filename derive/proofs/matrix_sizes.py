"""Sizes that meet conditions such as n > d + 20, which random small ones seldom do."""

import math
import random
from collections.abc import Collection, Iterator, Mapping, Sequence

import sympy as sp

from resolvent.derive.language import matrices as m
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.matrix_kinds import Deterministic
from resolvent.derive.language.model import Point
from resolvent.derive.language.operators import Operator
from resolvent.derive.language.points import meets

# The changes of one size that are tried, and how far each is sought where a condition is not linear.
MAX_MOVES, MAX_SCANNED = 12, 32


def size_units(stated: sp.Basic) -> dict[str, int]:
    """What each size must be a multiple of, for every dimension and every block to be whole."""
    units = {size.name: 1 for size in sp.ordered(stated.atoms(m.Size))}
    for leaf in stated.atoms(m.Named):
        parts = [w.q for w in leaf.weights if w.is_Rational] if isinstance(leaf, Deterministic) else []
        for extent in leaf.shape:
            shares = [int(sp.denom(c)) for c in extent.as_coefficients_dict().values()]
            for size in extent.free_symbols:
                units[size.name] = math.lcm(units[size.name], math.lcm(*parts) * math.lcm(*shares))
    return units


def on_sizes(conditions: Sequence[sp.Rel]) -> list[sp.Rel]:
    """The conditions that are closed forms in sizes and scalars."""
    return [c for c in conditions if c.has(m.Size) and not c.has(m.Matrix, Operator, Expectation)]


def fixed_sizes(conditions: Sequence[sp.Rel]) -> dict[m.Size, sp.Integer]:
    equations = (c.canonical for c in conditions if c.rel_op == "==")
    return {c.lhs: c.rhs for c in equations if isinstance(c.lhs, m.Size) and c.rhs.is_Integer}


def _values(condition: sp.Rel, size: m.Size, at: Mapping[sp.Symbol, sp.Expr], unit: int) -> Iterator[int]:
    """Multiples of the unit that may meet the condition: those at the zero of a secant, then the smallest."""
    gap = (condition.lhs - condition.rhs).xreplace({s: x for s, x in at.items() if s != size})
    here, beside = (gap.xreplace({size: at[size] + k}) for k in (0, 1))
    if here != beside and (root := at[size] - here / (beside - here)).is_real:
        yield from (unit * (int(root / unit) + k) for k in (0, 1, -1))
    if gap.diff(size).has(size):
        yield from range(unit, unit * MAX_SCANNED + 1, unit)


def meeting(
    conditions: Sequence[sp.Rel],
    sizes: Mapping[str, int],
    point: Point,
    units: Mapping[str, int],
    rng: random.Random,
    kept: Collection[str] = (),
) -> dict[str, int] | None:
    """The sizes if they meet the conditions, or else ones at or near an edge of them. None if none is found.

    Each stays a multiple of its unit. A condition in a scalar that has no value in `point` is passed over.
    """
    values = {**point, **sizes}
    conditions = [c for c in conditions if all(s.name in values for s in c.free_symbols)]
    at = {s: sp.S(values[s.name]) for c in conditions for s in c.free_symbols}
    at |= (fixed := {size: k for size, k in fixed_sizes(conditions).items() if size.name not in kept})

    def failures(size: m.Size, value: int) -> list[sp.Rel]:
        return [c for c in conditions if not meets(c, {**at, size: sp.S(value)})]

    for _ in range(MAX_MOVES):
        if not (unmet := [c for c in conditions if not meets(c, at)]):
            found = {size.name: int(value) for size, value in at.items() if isinstance(size, m.Size)}
            is_whole = all(k > 0 and k % units[name] == 0 for name, k in found.items())
            return {**sizes, **found} if is_whole else None
        condition, moves = rng.choice(unmet), []
        free = [s for s in sp.ordered(condition.atoms(m.Size)) if s not in fixed and s.name not in kept]
        for size in free:
            # A scalar can be huge, and another trial will have a smaller one.
            most = math.inf if condition.free_symbols <= condition.atoms(m.Size) else MAX_SCANNED
            near = (k for k in _values(condition, size, at, units[size.name]) if 0 < k <= most)
            if edge := next((k for k in near if condition not in failures(size, k)), None):
                inside = edge + units[size.name] * rng.choice((0, 0, 1, 2, 5))
                moves.append(
                    (size, inside if len(failures(size, inside)) <= len(failures(size, edge)) else edge)
                )
        if not free:
            return None
        # Where no one size can meet it, as for n = 2*d at an odd n, another start may.
        size, value = rng.choice(moves or [(s, int(at[s]) + units[s.name]) for s in free])
        at[size] = sp.S(value)
    return None
