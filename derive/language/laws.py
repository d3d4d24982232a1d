"""The laws that an expectation can be taken over."""

from collections.abc import Sequence
from typing import Any, ClassVar

import sympy as sp


class Law(sp.Basic):
    """A probability law. Its arguments are its parameters."""

    # What its variables are called, in order of preference, and what SymPy may assume of them.
    letters: ClassVar[str] = "zwyux"
    facts: ClassVar[dict[str, bool]] = {"real": True}
    # Its name in a file, and in LaTeX.
    keyword: ClassVar[str] = "normal"
    typeset: ClassVar[str] = r"\mathcal{N}"

    def sensitivity(self, integrand: sp.Expr, variable: sp.Symbol, parameter: sp.Symbol) -> sp.Expr:
        """An integrand whose mean is the derivative of the mean of `integrand` as the law alone moves."""
        return sp.S.Zero

    def _sympystr(self, printer: Any) -> str:
        return f"{self.keyword}({_listed(self.args, printer, '[{}]')})"

    def _latex(self, printer: Any) -> str:
        return rf"{self.typeset}\left({_listed(self.args, printer, '({})')}\right)"


def _listed(parts: Sequence[sp.Basic], printer: Any, brackets: str) -> str:
    """Nested lists. The mean and variance of one normal variable need no brackets."""

    def shown(part: sp.Basic) -> str:
        return (
            brackets.format(", ".join(map(shown, part)))
            if isinstance(part, sp.Tuple)
            else printer._print(part)
        )

    match parts:
        case (sp.Tuple(args=(mean,)), sp.Tuple(args=(sp.Tuple(args=(variance,)),))):
            parts = (mean, variance)
    return ", ".join(map(shown, parts))


class StandardNormal(Law):
    """Independent standard normals, one for each variable of the expectation."""


class MarchenkoPastur(Law):
    """Ratio c and mean 1: a density on [(1 - √c)², (1 + √c)²], and an atom of mass (1 - 1/c)₊ at 0."""

    keyword, typeset = "marchenko_pastur", r"\mathrm{MP}"
    letters = "stru"
    facts: ClassVar[dict[str, bool]] = {"nonnegative": True}

    def __new__(cls, ratio: sp.Expr) -> "MarchenkoPastur":
        law: MarchenkoPastur = super().__new__(cls, sp.S(ratio))
        return law

    @property
    def ratio(self) -> sp.Expr:
        return self.args[0]

    def stieltjes_quadratic(self, z: sp.Expr) -> tuple[sp.Expr, sp.Expr, sp.Expr]:
        """The coefficients of m², m and 1 in the equation that m(z) = E 1/(s - z) solves."""
        return self.ratio * z, z + self.ratio - 1, sp.S.One

    def sensitivity(self, integrand: sp.Expr, variable: sp.Symbol, parameter: sp.Symbol) -> sp.Expr:
        # E f = f(0) + E g(1 + c + √c·x), with g = (f - f(0))/s and x from a fixed semicircle.
        s, c = variable, self.ratio
        if not c.has(parameter):
            return sp.S.Zero
        weight = c.diff(parameter) * (s - 1 + c) / (2 * c)
        # An expectation holds a law, so those modules import this one.
        from resolvent.derive.calculus.expectations.atoms import value_on_atom

        at_atom = value_on_atom(integrand, s, sp.S.Zero)
        if at_atom.has(sp.nan, sp.zoo, sp.oo, -sp.oo):
            if not at_atom.has(sp.Piecewise):
                return weight * (integrand.diff(s) - integrand / s)  # The mean exists only without an atom.
            at_atom = sp.Piecewise((at_atom, c > 1), (0, True))  # Without one, any constant serves.
        slope = integrand.diff(s) - (integrand - at_atom) / s
        if integrand.is_rational_function(s):
            return weight * sp.factor(slope)
        return weight * sp.Piecewise((slope, s > 0), (0, True))


class Semicircle(Law):
    """Mean 0 and the given variance: a density on [-2√variance, 2√variance]."""

    keyword, typeset = "semicircle", r"\mathrm{SC}"
    letters = "xyst"

    def __new__(cls, variance: sp.Expr = sp.S.One) -> "Semicircle":
        law: Semicircle = super().__new__(cls, sp.S(variance))
        return law

    @property
    def variance(self) -> sp.Expr:
        return self.args[0]

    def from_standard(self, x: sp.Expr) -> sp.Expr:
        return sp.sqrt(self.variance) * x

    def stieltjes_quadratic(self, z: sp.Expr) -> tuple[sp.Expr, sp.Expr, sp.Expr]:
        """The coefficients of m², m and 1 in the equation that m(z) = E 1/(x - z) solves."""
        return self.variance, z, sp.S.One

    def sensitivity(self, integrand: sp.Expr, variable: sp.Symbol, parameter: sp.Symbol) -> sp.Expr:
        if not self.has(parameter):
            return sp.S.Zero
        return self.variance.diff(parameter) / (2 * self.variance) * variable * _slope(integrand, variable)


class Uniform(Law):
    """Uniform on [low, high]."""

    keyword, typeset = "uniform", r"\mathrm{Unif}"
    letters = "xyst"

    def __new__(cls, low: sp.Expr = sp.S.Zero, high: sp.Expr = sp.S.One) -> "Uniform":
        law: Uniform = super().__new__(cls, sp.S(low), sp.S(high))
        return law

    @property
    def low(self) -> sp.Expr:
        return self.args[0]

    @property
    def high(self) -> sp.Expr:
        return self.args[1]

    def from_standard(self, x: sp.Expr) -> sp.Expr:
        return self.low + (self.high - self.low) * x

    def sensitivity(self, integrand: sp.Expr, variable: sp.Symbol, parameter: sp.Symbol) -> sp.Expr:
        if not self.has(parameter):
            return sp.S.Zero
        width = self.high - self.low
        velocity = self.low.diff(parameter) + width.diff(parameter) * (variable - self.low) / width
        return velocity * _slope(integrand, variable)


class Discrete(Law):
    """Finitely many values, with weights that sum to 1."""

    keyword, typeset = "discrete", r"\mathrm{Discrete}"
    letters = "xyst"

    def __new__(cls, values: Sequence[sp.Expr], weights: Sequence[sp.Expr]) -> "Discrete":
        law: Discrete = super().__new__(cls, sp.Tuple(*values), sp.Tuple(*weights))
        return law

    @property
    def values(self) -> tuple[sp.Expr, ...]:
        return tuple(self.args[0])

    @property
    def weights(self) -> tuple[sp.Expr, ...]:
        return tuple(self.args[1])

    def sensitivity(self, integrand: sp.Expr, variable: sp.Symbol, parameter: sp.Symbol) -> sp.Expr:
        # The derivative of the sum is a constant, and so its own mean.
        total = sp.S.Zero
        for value, weight in zip(self.values, self.weights, strict=True):
            if weight.has(parameter):
                total += weight.diff(parameter) * _on_value(integrand, variable, value)
            if value.has(parameter):
                slope = _on_value(_slope(integrand, variable), variable, value)
                total += weight * value.diff(parameter) * slope
        return total


def _on_value(integrand: sp.Expr, variable: sp.Symbol, value: sp.Expr) -> sp.Expr:
    """What may need a limit stays a mean, since a formula in cases cannot be differentiated again."""
    from resolvent.derive.calculus.expectations.atoms import divisors
    from resolvent.derive.language.expectation import Expectation

    if divisors(integrand, variable) and not integrand.has(sp.DiracDelta):
        return Expectation(integrand, variable, Discrete([value], [sp.S.One]))
    return integrand.subs(variable, value)


def _slope(integrand: sp.Expr, variable: sp.Symbol) -> sp.Expr:
    """The derivative in the variable, with a delta at each jump."""
    # An expectation holds a law, so that module imports this one.
    from resolvent.derive.language.expectation import _derivative

    return _derivative(integrand, variable, [variable])
