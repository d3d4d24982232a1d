"""A parameter that is a list of numbers. Formulas hold its entries and its length, never the numbers."""

import hashlib
from typing import Any, Literal

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from resolvent.derive.language.naming import typeset
from resolvent.derive.language.operators import Operator

Sign = Literal["real", "positive", "nonnegative"]


class Vector(sp.Atom):
    """`data` is None until it is given a value. Each float in it stands for its shortest decimal."""

    name: str
    sign: Sign
    data: NDArray[np.float64] | None
    _digest: str

    def __new__(cls, name: str, sign: Sign = "real", data: NDArray[np.float64] | None = None) -> "Vector":
        vector: Vector = super().__new__(cls)
        vector.name, vector.sign, vector.data, vector._digest = name, sign, None, ""
        if data is not None:
            vector.data = np.array(data, float)
            vector.data.flags.writeable = False
            vector._digest = hashlib.sha256(vector.data.tobytes()).hexdigest()
        return vector

    @property
    def description(self) -> str:
        return f"a vector of {self.sign} numbers"

    def holding(self, data: NDArray[np.float64]) -> "Vector":
        return Vector(self.name, self.sign, data)

    def sampled(self, count: int = 7, seed: int = 0) -> "Vector":
        """With entries of order one, for a check that was given none. They are positive, as a spectrum is."""
        stream = np.random.default_rng([seed, *self.name.encode()])
        return self.holding(np.round(stream.uniform(0.1, 2, count), 3))

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.name, self.sign, self.data

    def _hashable_content(self) -> tuple[str, ...]:
        return self.name, self.sign, self._digest

    def _sympystr(self, _: Any) -> str:
        return self.name

    def _sympyrepr(self, _: Any) -> str:
        return f"Vector{self._hashable_content()}"

    def _latex(self, _: Any) -> str:
        return typeset(self.name)


class Entry(Operator):
    """`Entry(vector, k)`, counted from 1. It has no value at any other k."""

    is_real = True

    @property
    def vector(self) -> Vector:
        vector: Vector = self.args[0]
        return vector

    @property
    def index(self) -> sp.Expr:
        return self.args[1]

    def _eval_is_extended_positive(self) -> bool | None:
        return self.vector.sign == "positive" or None

    def _eval_is_extended_nonnegative(self) -> bool | None:
        return self.vector.sign != "real" or None

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        return sp.nan if symbol in self.free_symbols else sp.S.Zero

    @staticmethod
    def written(latex: bool, vector: str, index: str) -> str:
        return f"{{{vector}}}_{{{index}}}" if latex else f"{vector}[{index}]"


class Length(Operator):
    """`Length(vector)`, the number of its entries."""

    is_integer = is_positive = True

    @property
    def vector(self) -> Vector:
        vector: Vector = self.args[0]
        return vector

    def _eval_derivative(self, _: sp.Symbol) -> sp.Expr:
        return sp.S.Zero

    @staticmethod
    def written(latex: bool, vector: str) -> str:
        return rf"\operatorname{{len}}\left({vector}\right)" if latex else f"len({vector})"
