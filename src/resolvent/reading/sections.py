"""A file's functions, laws and optima, once every name has its meaning."""

from collections.abc import Sequence

import sympy as sp

from resolvent.derive.language.errors import InputError
from resolvent.derive.language.laws import Law
from resolvent.derive.language.model import Optimised, Parameter
from resolvent.derive.language.printing import text
from resolvent.reading import chains, syntax
from resolvent.reading.declarations import Declarations, Formula
from resolvent.reading.expressions import (
    law_reader,
    scalar,
)
from resolvent.reading.laws import dimension_of, named_law
from resolvent.reading.names import located
from resolvent.reading.scope import Scope
from resolvent.reading.usage import counting_names


def read_formula(formula: Formula, scope: Scope) -> sp.Expr:
    with located(formula.place):
        return scalar(formula.tree, scope)


def read_optimised(
    declared: Declarations, scope: Scope, parameters: Sequence[Parameter]
) -> tuple[Optimised, ...]:
    found: list[Optimised] = []
    for parameter in (p for p in parameters if p.name in declared.goals):
        select, formula = declared.goals[parameter.name]
        objective = read_formula(formula, scope)
        if parameter.domain.kind != "real" or parameter.domain.infinite_values:
            raise InputError(
                f"{formula.place}: only a finite real parameter can be optimised. Sweep this one."
            )
        if parameter.name not in chains.upstream(syntax.free_names(formula.tree), scope.uses):
            raise InputError(f"{formula.place}: the formula does not depend on {parameter.name}.")
        if found and (found[0].objective, found[0].select) != (objective, select):
            raise InputError(
                f"{formula.place}: all optimised parameters must seek one optimum of one formula."
            )
        label = formula.tree.name if isinstance(formula.tree, syntax.Name) else text(objective)
        found.append(Optimised(parameter, objective, select, label))
    return tuple(found)


def read_macros(declared: Declarations, scope: Scope) -> dict[str, sp.Lambda]:
    found = {}
    for name, formula in declared.macros.items():
        # An argument that is an index or an end of a sum must be whole.
        whole = counting_names([formula.tree])
        call = formula.tree
        assert isinstance(call, syntax.Pasted)
        names = [x.partition("#")[0] for x in call.variables]
        kinds = ("integer" if x in whole else "real" for x in call.variables)
        arguments = {x: sp.Dummy(x, **{kind: True}) for x, kind in zip(names, kinds, strict=True)}
        inner = scope.binding(dict(zip(call.variables, arguments.values(), strict=True)))
        found[name] = sp.Lambda(
            tuple(arguments.values()), read_formula(Formula(formula.place, call.body), inner)
        )
    return found


def read_laws(declared: Declarations, scope: Scope) -> dict[str, Law]:
    found = {}
    for name, formula in declared.laws.items():
        with located(formula.place):
            found[name] = named_law(formula.tree, dimension_of(formula.tree), law_reader(scope))
    return found
