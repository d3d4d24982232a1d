"""Values that a formula takes from the same model, solved again at other parameters."""

import hashlib
from functools import cached_property
from typing import Any

import sympy as sp

from resolvent.derive.language import records
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.model import Model
from resolvent.derive.language.operators import Operator, Substitution, Total
from resolvent.derive.language.proximal import Moreau, Prox, Proximal
from resolvent.derive.language.shared import facts_of, with_values
from resolvent.derive.language.valued_traces import ValuedLargest, ValuedTrace, Word
from resolvent.derive.language.vectors import Vector


class Subproblem(sp.Atom):
    """`formula` as an output of `model`, which has no others. No walker looks inside it."""

    model: Model
    formula: sp.Expr
    # What the reader knows the formula as.
    label: sp.Expr

    def __new__(cls, model: Model, formula: sp.Expr, label: sp.Expr) -> "Subproblem":
        problem: Subproblem = super().__new__(cls)
        problem.model, problem.formula, problem.label = model, formula, label
        return problem

    @cached_property
    def facts(self) -> dict[str, bool]:
        is_real = all(
            x.is_extended_real for x in sp.Tuple(self.formula, *self.model.determining).free_symbols
        )
        return {"real": True} if is_real and self.formula.has(Total) else facts_of(self.formula)

    @cached_property
    def vectors(self) -> set[Vector]:
        whole = sp.Tuple(self.formula, *self.model.determining)
        return vectors_in(whole) | {x for x in self.model.covariances_in(whole) if x.data is not None}

    @cached_property
    def _digest(self) -> str:
        model = self.model
        kinds = model.parameters, model.unknowns, model.select, model.optimised, model.recursion
        whole = sp.srepr(sp.Tuple(self.formula, *model.determining, *model.covariances.values()))
        return hashlib.sha256(f"{model.origin} {kinds} {whole}".encode()).hexdigest()

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.model, self.formula, self.label

    def _hashable_content(self) -> tuple[str]:
        return (self._digest,)

    def _sympystr(self, _: Any) -> str:
        return f"Subproblem({self._digest})"

    _sympyrepr = _sympystr


def _known(fact: str) -> Any:
    return lambda node: node.subproblem.facts.get(fact)


class Solved(Operator):
    """`Solved(subproblem, *arguments)`: its formula, with these values for its model's parameters."""

    _eval_is_real, _eval_is_positive, _eval_is_nonnegative = map(_known, ("real", "positive", "nonnegative"))

    @property
    def subproblem(self) -> Subproblem:
        problem: Subproblem = self.args[0]
        return problem

    @property
    def may_jump(self) -> bool:
        """Whether it can have a jump that its derivative does not show."""
        model, formula = self.subproblem.model, self.subproblem.formula
        if model.select or model.optimised or model.given or any(u.start is not None for u in model.unknowns):
            return True
        whole = unfold(with_values(sp.Tuple(formula, *model.determining)))
        rough = (*records.KINKED, Prox, Moreau) if whole.has(Total) else ()
        return bool(whole.has(*records.JUMPING, sp.Piecewise, *rough)) or any(
            x.may_jump for x in whole.atoms(Solved)
        )

    @property
    def arguments(self) -> dict[sp.Symbol, sp.Expr]:
        symbols = (parameter.symbol for parameter in self.subproblem.model.parameters)
        return dict(zip(symbols, self.args[1:], strict=True))

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        problem = self.subproblem
        return sp.Add(
            *(
                Solved(
                    Subproblem(problem.model, Total(problem.formula, x), Total(problem.label, x)),
                    *self.args[1:],
                )
                * value.diff(symbol)
                for x, value in self.arguments.items()
                if symbol in value.free_symbols
            )
        )

    def _sympystr(self, printer: Any) -> str:
        shown = self.subproblem.label
        for x, value in self.arguments.items():
            shown = shown if str(x) == str(value) else Substitution(shown, x, value)
        return (
            str(printer._print(shown))
            if shown.is_Atom or isinstance(shown, Operator)
            else f"({printer._print(shown)})"
        )

    _latex = _sympystr


def vectors_in(formula: sp.Basic) -> set[Vector]:
    whole = with_values(formula)
    valued = (value for word in whole.atoms(Word) for value in word.values if value.data is not None)
    return {*whole.atoms(Vector), *valued}.union(*(problem.vectors for problem in whole.atoms(Subproblem)))


# The nodes whose values take a quadrature, a root or a pass over a spectrum.
COSTLY: tuple[type, ...] = (Expectation, Proximal, Solved, ValuedTrace, ValuedLargest)
