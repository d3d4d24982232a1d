"""Sums and integrals as they are stated, and the lattice laws that make a sum a mean.

The mean over a Lattice is the sum of integrand·weight(k) over the whole numbers from `low` to `high`. The
weights add up to 1, so what holds of every mean holds of it. A mean over no numbers is 0.
"""

from typing import ClassVar

import sympy as sp

from resolvent.derive.language.errors import InputError
from resolvent.derive.language.laws import Integrand, Law
from resolvent.derive.language.operators import Binder


class Series(Binder):
    """`Series(k ↦ f, low, high)`, with both ends included. Either may be infinite."""

    @staticmethod
    def written(latex: bool, f: str, k: str, low: str, high: str) -> str:
        return (
            rf"\sum_{{{k} = {low}}}^{{{high}}} \left[{f}\right]" if latex else f"sum({f}, {k}, {low}, {high})"
        )


class Integral(Binder):
    """`Integral(x ↦ f, low, high)`. Either end may be infinite."""

    @staticmethod
    def written(latex: bool, f: str, x: str, low: str, high: str) -> str:
        if latex:
            return rf"\int_{{{low}}}^{{{high}}} \left[{f}\right] \mathrm{{d}}{x}"
        return f"integral({f}, {x}, {low}, {high})"


class Lattice(Law):
    letters = "kjil"
    facts: ClassVar[dict[str, bool]] = {"integer": True}

    @property
    def low(self) -> sp.Expr:
        return self.args[0]

    @property
    def high(self) -> sp.Expr:
        return self.args[1] if len(self.args) > 1 else sp.oo

    @property
    def support(self) -> tuple[sp.Expr, sp.Expr]:
        return self.low, self.high

    def weight(self, k: sp.Expr) -> sp.Expr:
        raise NotImplementedError

    def as_sum(self, f: sp.Expr, k: sp.Symbol) -> sp.Expr:
        """The mean of f as it is printed: a sum, times what is constant in the weight."""
        constant, weight = self.weight(k).as_independent(k, as_Add=False)
        term = min(f * weight, sp.Add(*(x * weight for x in sp.Add.make_args(f))), key=sp.count_ops)
        return constant * Series(sp.Lambda(k, term), self.low, self.high)

    def sensitivity(self, integrand: Integrand, parameter: sp.Symbol) -> sp.Expr:
        raise InputError(f"a sum cannot be differentiated in {parameter}, which sets one of its ends.")


class Counting(Lattice):
    """Uniform on the whole numbers from `low` to `high`."""

    keyword, typeset, parameters = "counting", r"\mathrm{Unif}", ("low", "high")

    @property
    def size(self) -> sp.Expr:
        return sp.Max(self.high - self.low + 1, 0)

    def weight(self, k: sp.Expr) -> sp.Expr:
        return 1 / self.size


class Onward(Lattice):
    """On low, low + 1, ..., with the weights 1/2, 1/6, 1/12, ..."""

    keyword, typeset, parameters = "onward", r"\mathrm{Onward}", ("low",)

    def weight(self, k: sp.Expr) -> sp.Expr:
        return 1 / (k - self.low + 1) / (k - self.low + 2)
