"""Derivatives of exact matrix expressions, in a scalar or in the direction of other matrices."""

from collections.abc import Mapping

import sympy as sp

from resolvent.derive.calculus.matrices.products import X, applied, on_base, value_at
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import BeyondMethod
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.matrix_kinds import Diagonal
from resolvent.derive.language.matrix_walker import Walker
from resolvent.derive.language.operators import Total


def with_stand_ins(scalar: sp.Expr) -> tuple[sp.Expr, dict[sp.Expr, sp.Expr]]:
    """The scalar with a symbol for each outermost tr, det and logdet, and what each symbol stands for."""
    symbols = {node: sp.Dummy() for node in sp.ordered(scalar.atoms(m.Functional))}
    plain = scalar.xreplace(symbols)
    return plain, {symbol: node for node, symbol in symbols.items() if plain.has(symbol)}


class Variation(Walker[m.Matrix]):
    """The derivative when each key of `rates`, a symbol or a named matrix, moves at its rate."""

    task = "an exact derivative"

    def __init__(self, rates: Mapping[sp.Basic, sp.Basic]) -> None:
        super().__init__()
        self.rates = rates

    def scalar(self, node: sp.Expr) -> sp.Expr:
        plain, functionals = with_stand_ins(node)
        rates = {symbol: self._functional(functional) for symbol, functional in functionals.items()}
        rates |= {symbol: rate for symbol, rate in self.rates.items() if symbol.is_Symbol}
        slopes = {symbol: plain.diff(symbol) for symbol, rate in rates.items() if rate != 0}
        if any(slope.has(sp.Derivative, sp.Subs) for slope in slopes.values()):
            raise BeyondMethod
        return sp.Add(*(slope.xreplace(functionals) * rates[symbol] for symbol, slope in slopes.items()))

    def _functional(self, node: m.Functional) -> sp.Expr:
        rate = self(node.matrix)
        if isinstance(rate, m.Zero):
            return sp.S.Zero
        if isinstance(node, m.Trace):
            return m.Trace(rate)
        logarithmic = m.Trace(m.Inverse(node.matrix) @ rate)
        return logarithmic if isinstance(node, m.LogDeterminant) else node * logarithmic

    def rule(self, node: m.Matrix) -> m.Matrix:
        if node in self.rates or not node.has(*self.rates):
            rate: m.Matrix = self.rates.get(node, m.Zero(*node.shape))
            return rate
        parts = node.args
        moving = [i for i, part in enumerate(parts) if part.has(*self.rates)]
        match node:
            case m.Scaled():
                c, matrix = parts
                return m.total([c * self(matrix) if i else self.scalar(c) * matrix for i in moving])
            case m.Transposed():
                return self(node.matrix).T
            case m.Inverse():
                return -(node @ self(node.matrix) @ node)
            case m.MatrixSum():
                return m.total([self(parts[i]) for i in moving])
            case m.MatrixProduct():
                return m.total([m.product([*parts[:i], self(parts[i]), *parts[i + 1 :]]) for i in moving])
            case m.Stack():
                return m.Stack(*(sp.Tuple(*map(self, row)) for row in parts))
            case m.Spectral():
                formula, base = on_base(node) if 1 in moving else (value_at(node.function, X), node.matrix)
                if not (base.has(*self.rates) or (slope := self.scalar(unfold(formula))).has(sp.DiracDelta)):
                    return applied(slope, base)
            case Diagonal() if moving == [3]:
                name = f"diff({node.name}, {', '.join(map(str, self.rates))})"
                return Diagonal(name, *node.shape, sp.Tuple(*map(self.scalar, node.entries)), node.weights)
        return super().rule(node)


def differentiated(node: sp.Basic) -> sp.Basic:
    """The node with each `diff` carried out, innermost first. The derivative of det(M) holds inv(M)."""
    # A trace that holds the variable of an expectation cannot be taken out of it as one number.
    if any(functional.free_symbols - node.free_symbols for functional in node.atoms(m.Functional)):
        raise BeyondMethod

    def carried_out(derivative: sp.Basic) -> sp.Basic:
        is_matrix = isinstance(derivative, m.Slope)
        symbol = derivative.args[0 if is_matrix else 1]
        if isinstance(symbol, m.Size):
            raise BeyondMethod
        variation = Variation({symbol: sp.S.One})
        return variation(derivative.matrix) if is_matrix else variation.scalar(derivative.args[0])

    return node.replace(lambda part: isinstance(part, m.Slope | Total), carried_out, simultaneous=False)
