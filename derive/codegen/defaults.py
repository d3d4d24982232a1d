"""Defaults that are formulas in other parameters, computed as definitions are."""

from collections.abc import Mapping
from dataclasses import replace
from graphlib import TopologicalSorter

import sympy as sp

from resolvent.derive.codegen.layout import bracketed
from resolvent.derive.codegen.names import python_name
from resolvent.derive.codegen.printer import Printer
from resolvent.derive.codegen.stable import stable_form
from resolvent.derive.dead_branches import switched_off
from resolvent.derive.functions import unfold
from resolvent.derive.kernel import Assignment, Kernel
from resolvent.derive.model import Parameter


def follows_others(parameter: Parameter) -> bool:
    return parameter.default is not None and bool(parameter.default.free_symbols)


def print_defaults(kernel: Kernel) -> tuple[list[str], list[str]]:
    """A function for each such default, and the lines of `evaluate` that call them."""
    by_symbol = {parameter.symbol: parameter for parameter in kernel.parameters}
    names = {x: python_name(x.name, {other.name for other in by_symbol}) for x in by_symbol}
    needs = {
        x: [*sp.ordered(sp.S(p.default).free_symbols)] for x, p in by_symbol.items() if follows_others(p)
    }
    functions, lines = [], []
    for x in filter(needs.__contains__, TopologicalSorter(needs).static_order()):
        printer = Printer(True, any(by_symbol[y].domain.is_complex for y in (x, *needs[x])))
        formula = stable_form(switched_off(unfold(by_symbol[x].default)))
        functions.append(
            printer.function(f"_default_of_{names[x]}", [*printer.constants, *needs[x]], [formula])
        )
        given = ", ".join(f'"{names[y]}": {names[y]}' for y in needs[x])
        lines.append(f"    if {names[x]} is None:")
        lines += bracketed(f"{names[x]} = _default(", [f"_default_of_{names[x]}", f"{{{given}}}"], ")", 8)
    return functions, lines


def with_defaults(kernel: Kernel, formulas: Mapping[str, sp.Expr]) -> Kernel:
    """These parameters become its first stages, so that the guard follows rounding errors through them."""
    own = {p.name: p.symbol for p in kernel.parameters}
    values = {
        own[name]: switched_off(unfold(formula.xreplace({x: own[x.name] for x in formula.free_symbols})))
        for name, formula in formulas.items()
        if name in own and {x.name for x in formula.free_symbols} <= own.keys()
    }

    def freed(parameter: Parameter) -> Parameter:
        low, high = (end.xreplace(values) for end in (parameter.domain.low, parameter.domain.high))
        given = tuple(relation for relation in parameter.given if not relation.has(*values))
        return replace(
            parameter, domain=replace(parameter.domain, low=low, high=high), default=None, given=given
        )

    if not values:
        return kernel
    parameters = tuple(freed(parameter) for parameter in kernel.parameters if parameter.symbol not in values)
    return replace(
        kernel, parameters=parameters, stages=(*map(Assignment, values, values.values()), *kernel.stages)
    )
