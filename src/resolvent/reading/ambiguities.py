"""Refusals of text that has two readings. Each message gives both, and how to write each."""

from collections.abc import Collection, Mapping

import sympy as sp

from resolvent.derive.calculus.conditions import with_partials
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.matrices import Size
from resolvent.derive.language.operators import Total
from resolvent.derive.language.printing import text
from resolvent.reading import syntax
from resolvent.reading.chains import upstream
from resolvent.reading.scope import Scope


def refuse_finite_size(written: sp.Expr) -> None:
    """A size in other sizes must grow as they do, which n - 1 and n^2 do not."""
    if not written.has(Size):
        return
    scale = sp.Dummy(positive=True)
    grown = written.xreplace({size: scale * size for size in written.atoms(Size)})
    if sp.simplify(grown - scale * written) != 0:
        raise InputError(
            f"{text(written)} has two readings: as a count, or as a formula in the sizes' proportions. "
            "Sizes are proportions that grow together. For a count, keep only the term that grows like a "
            "size, as in n for n - 1. For a proportion, write it in the parameters, as a size of its own."
        )


def refuse_mixed_sizes(sizes: set[sp.Symbol], proportional: Collection[sp.Symbol]) -> None:
    """The sizes of a random matrix all grow, or are all counts."""
    growing, counts = sp.sift(sp.ordered(sizes), proportional.__contains__, binary=True)
    if growing and counts:
        raise InputError(
            f"{growing[0]} is in [sizes] and {counts[0]} is not, which has two readings. For a limit, give "
            f"{counts[0]} a proportion in [sizes]. For finite sizes, take {growing[0]} out."
        )


def refuse_idle_derivative(
    stated: sp.Basic,
    unknowns: set[sp.Symbol],
    declared: Collection[sp.Symbol],
    proportions: Mapping[sp.Symbol, sp.Expr],
) -> None:
    """Refuse an equation or a potential with a `diff` that is 0 because it holds the unknowns fixed."""
    for node in sp.ordered(stated.atoms(Total)):
        body, variable = node.args
        if variable not in declared or not body.free_symbols & unknowns - {variable}:
            continue
        if not body.xreplace(proportions).has(variable) if body.has(Size) else with_partials(node) == 0:
            raise InputError(
                f"{text(node)} has two readings. In [system] a diff holds the unknowns fixed, which makes "
                "it 0: for that, leave it out. For the derivative along the solution, use diff in [outputs] "
                "or [claims], or give the slope a name in [unknowns] and an equation of its own."
            )


def two_means(place: syntax.Place, variable: str, advice: str) -> InputError:
    """`advice` says how to write the mean over the matrix."""
    return place.error(
        f"the mean over {variable} has two readings, over the matrix {variable} or over one standard "
        "normal number of that name,",
        f"For the first, {advice}. For the second, give the variable a name of its own.",
    )


def refuse_hidden_variable(body: syntax.Node, variables: list[str], scope: Scope, call: str = "E") -> None:
    """A mean or a sum over a name that is also declared may be meant to reach what is declared."""
    noun, done = {"E": ("mean", "averaged"), "sum": ("sum", "summed")}.get(call, (call, "integrated"))
    used = dict.fromkeys(syntax.free_names(body))
    for variable in filter(scope.names.__contains__, variables):
        holders = [x for x in used if x not in variables and variable in upstream([x], scope.uses)]
        if call == "E" and variable in scope.matrices and (holders or variable in used):
            raise two_means(body.place, variable, "name a matrix that is declared as gaussian or wigner")
        for name in holders:
            raise body.place.error(
                f"{name} holds the declared {variable}, so its {noun} over {variable} has two readings: "
                f"{name} is {done}, or {name} is a constant,",
                f"For the first, write {name} out inside {call}(...), which takes a closed form. For the "
                f"second, give the variable of {call} a name of its own.",
            )
