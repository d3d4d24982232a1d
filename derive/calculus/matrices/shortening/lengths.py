"""About how long an expression prints, at far less cost than printing it."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import groupby
from typing import TypeVar

import sympy as sp

from resolvent.derive.language import matrices as m
from resolvent.derive.language.spellings import Form, SquaredNorm

_T = TypeVar("_T", bound=sp.Basic)


def _bracketed(node: sp.Basic) -> int:
    return length(node) + 2 * isinstance(node, m.MatrixSum | sp.Add | Form)


@lru_cache(maxsize=65536)
def length(node: sp.Basic) -> int:
    match node:
        case m.Named() | m.Identity() | m.Zero() | sp.Symbol():
            return 1
        case sp.Rational():
            return len(str(abs(node))) + bool(node < 0)
        case m.MatrixSum() | sp.Add():
            return sum(length(term) + 3 for term in node.args) - 3
        case m.MatrixProduct():
            runs = groupby(node.args)
            return sum(_bracketed(factor) + 3 * min(len(list(run)), 2) for factor, run in runs) - 3
        case m.Scaled() if node.scalar == -1:
            return 1 + _bracketed(node.matrix)
        case m.Scaled() | sp.Mul() | sp.Pow():
            return sum(_bracketed(part) + 1 for part in node.args if part not in (1, -1))
        case m.Transposed():
            return 2 + _bracketed(node.matrix)
        case Form():
            return length(node.matrix)
        case SquaredNorm():
            return length(m.factors(node.matrix)[0].args[0]) + 5
        case sp.Lambda():
            return length(node.expr)
    label = getattr(node, "label", type(node).__name__)
    return len(label) + sum(length(part) + 2 for part in node.args)


def least(candidates: Iterable[_T]) -> _T:
    """The first of the shortest."""
    return min(candidates, key=length)
