"""Exact limiting moments of words in random and deterministic matrices, from non-crossing pairings.

By Wick's theorem the mean of a word is a sum over the pairings of its random letters. As the sizes grow, only
those remain that do not cross and that join each matrix to its transpose.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Random:
    """Of shape rows·D × columns·D, with entries of variance `variance`/D. Different names are independent."""

    name: str
    rows: Fraction
    columns: Fraction
    variance: Fraction
    symmetric: bool = False
    transposed: bool = False

    @property
    def T(self) -> "Random":
        if self.symmetric:
            return self
        return replace(self, rows=self.columns, columns=self.rows, transposed=not self.transposed)


@dataclass(frozen=True)
class Deterministic:
    """A square matrix whose entries are equal identity blocks. Those of one size must have one order."""

    entries: tuple[tuple[Fraction, ...], ...]

    @property
    def T(self) -> "Deterministic":
        return Deterministic(tuple(zip(*self.entries, strict=True)))


Letter = Random | Deterministic


def _normalised_trace(mean: Any) -> Fraction:
    return Fraction(np.trace(mean)) / len(mean) if np.ndim(mean) else Fraction(mean)


def moment(word: Sequence[Letter]) -> Fraction:
    """The limit of the trace of the product, over its dimension."""

    @cache
    def mean(start: int, stop: int) -> Any:
        """The mean of word[start:stop]: a small matrix, or a number for a multiple of the identity."""
        if start == stop:
            return Fraction(1)
        first = word[start]
        if isinstance(first, Deterministic):
            return np.dot(np.array(first.entries, dtype=object), mean(start + 1, stop))
        # No pair may cross that of the first letter, and E X A Xᵀ = variance·tr(A)/D.
        total: Any = Fraction(0)
        for k in range(start + 1, stop):
            if word[k] == first.T:
                weight = first.variance * first.columns * _normalised_trace(mean(start + 1, k))
                total = _sum(total, weight * mean(k + 1, stop))
        return total

    return _normalised_trace(mean(0, len(word)))


def _sum(a: Any, b: Any) -> Any:
    if np.ndim(a) == np.ndim(b):
        return a + b
    number, matrix = sorted((a, b), key=np.ndim)
    return matrix + number * np.eye(len(matrix), dtype=object)
