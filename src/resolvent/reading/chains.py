"""Which named formulas are shared, and which are pasted where they are used.

Pasting lets terms cancel and closed forms appear, so it is the rule. But a chain that uses each link twice
doubles with each, so a chain that grows long is shared from its first link to its last.
"""

from collections.abc import Collection, Iterable, Mapping

import sympy as sp

from resolvent.derive.language.errors import InputError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.matrices import Matrix, Size
from resolvent.derive.language.matrix_kinds import Deterministic
from resolvent.derive.language.operators import BigO, Limit, Substitution
from resolvent.derive.language.shared import PASTED_SIZE, Shared, in_order
from resolvent.derive.language.vectors import Vector
from resolvent.reading import growth, limits


def upstream(names: Iterable[str], needs: Mapping[str, list[str]]) -> set[str]:
    """The names, and all that their formulas use."""
    return set(in_order(names, lambda name: needs.get(name, ())))


def downstream(names: Collection[str], needs: Mapping[str, list[str]], order: Iterable[str]) -> set[str]:
    """The names, and the formulas that use them."""
    found = set(names)
    for name in order:
        if not found.isdisjoint(needs[name]):
            found.add(name)
    return found


def _repeats(value: sp.Basic, most: int) -> bool:
    """Whether it has more terms than that, and most of them are copies."""
    size = growth.extent(value).size
    return size > most and size > limits.DOUBLING_RATIO * len(list(in_order([value], lambda x: x.args)))


def _means(value: sp.Basic) -> int:
    """How many means stand inside one another."""
    return isinstance(value, Expectation) + max(map(_means, value.args), default=0)


def is_long(value: sp.Basic) -> bool:
    if isinstance(value, Matrix) or value.has(Matrix, Size):
        return False
    size, depth, _ = growth.extent(value)
    if _repeats(value, limits.DOUBLING_SIZE) or _means(value) > limits.CHAIN_MEANS:
        return True
    return size > limits.CHAIN_SIZE or depth > (
        limits.CHAIN_CONSTANT if value.is_number else limits.CHAIN_DEPTH
    )


def shared(name: str, value: sp.Expr) -> sp.Expr:
    """The value under its name, unless it is as short as that or must stay in view."""
    if value.has(Matrix, Size, Limit, BigO, Substitution, Vector):
        return value
    size, depth, _ = growth.extent(value)
    is_short = depth < 4 if value.is_number else size <= limits.SHORT_SIZE and not value.has(Shared)
    return value if is_short or isinstance(value, Shared) else Shared.of(name, value)


def require_short(value: sp.Basic) -> None:
    """Refuse a formula that has grown too long as others were pasted into it."""
    most = limits.MATRIX_CHAIN_SIZE if value.has(Matrix, Size) else PASTED_SIZE
    if not isinstance(value, Matrix) and _repeats(value, most):
        for matrix in sp.ordered(value.atoms(Deterministic)):
            if len(matrix.entries) > limits.MANY_ENTRIES:
                raise InputError(
                    f"{matrix.name} has too many values to write out. Declare it as "
                    f"covariance({matrix.shape[0]}), and give them as {matrix.name}=@FILE."
                )
        raise InputError(
            f"it has more than {most:,} terms with the definitions written out. A chain is not shared "
            "if it holds a matrix, a size or a limit; beside matrices, in a claim or a file with a diff or a "
            "complex value; or in a domain, a default, a start or a parameter's given. Shorten the chain, or "
            "compute that part first and give its value as a parameter."
        )
