"""Defaults that no float64 can stand for, computed as definitions are."""

from dataclasses import replace
from graphlib import TopologicalSorter
from math import isinf

import sympy as sp

from resolvent.derive.backends.numpy.layout import bracketed
from resolvent.derive.backends.numpy.names import python_name
from resolvent.derive.backends.numpy.printer import Printer
from resolvent.derive.backends.numpy.source import Source, Uses
from resolvent.derive.backends.numpy.stable import stable_form
from resolvent.derive.calculus.dead_branches import switched_off
from resolvent.derive.kernel.stages import Assignment, Kernel, rewritten
from resolvent.derive.language.domains import POSITIVE
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.model import Parameter


def has_computed_default(parameter: Parameter) -> bool:
    """Whether it follows other parameters, or is a number that rounding would make whole or infinite."""
    if (default := parameter.default) is None or default.is_infinite:
        return False
    if default.free_symbols:
        return True
    rounded = ((part, float(part)) for part in default.as_real_imag())
    return any(isinf(near) or (near.is_integer() and part != int(near)) for part, near in rounded)


def _computed(kernel: Kernel) -> dict[Parameter, sp.Expr]:
    """The parameters with such a default, each after those that it uses, and their formulas."""
    found = {p.symbol: p for p in kernel.parameters if has_computed_default(p)}
    formulas = {x: switched_off(unfold(p.default)) for x, p in found.items()}
    order = TopologicalSorter({x: [*sp.ordered(f.free_symbols)] for x, f in formulas.items()}).static_order()
    return {found[x]: formulas[x] for x in order if x in found}


def switches(kernel: Kernel) -> dict[Parameter, Parameter]:
    """For each such default, a hidden parameter that is 2 where the default is taken, and else 1."""
    return {p: Parameter(POSITIVE.symbol(f"_source_of_{p.name}"), POSITIVE) for p in _computed(kernel)}


def print_defaults(kernel: Kernel, use: Uses) -> tuple[list[Source], list[str]]:
    """A function for each default, and the lines of `evaluate` that set its switch and its rounded value."""
    own = {p.name: p for p in kernel.parameters}
    hidden, functions, lines = switches(kernel), [], []
    for parameter, formula in _computed(kernel).items():
        name, needs = python_name(parameter.name, own), [*sp.ordered(formula.free_symbols)]
        printer = Printer(True, any(own[x.name].domain.is_complex for x in (parameter.symbol, *needs)))
        functions.append(
            printer.function(f"_default_of_{name}", [*printer.constants, *needs], [stable_form(formula)])
        )
        given = ", ".join(f'"{key}": {key}' for key in (python_name(x.name, own) for x in needs))
        lines += [f"    {hidden[parameter].name} = 2 if {name} is None else 1", f"    if {name} is None:"]
        lines += bracketed(f"{name} = {use('_default')}(", [f"_default_of_{name}", f"{{{given}}}"], ")", 8)
    return functions, lines


def with_switches(kernel: Kernel) -> Kernel:
    """The formulas take such a default unrounded, from a first stage. The root's path needs its parameter."""
    hidden, exact, first = switches(kernel), dict[sp.Symbol, sp.Symbol](), []
    for parameter, formula in _computed(kernel).items():
        if parameter.domain.kind != "upper":
            x = parameter.symbol
            value = sp.Piecewise(
                (formula.xreplace(exact), hidden[parameter].symbol > sp.Rational(3, 2)), (x, True)
            )
            exact[x] = sp.Dummy(x.name, **x.assumptions0)
            first.append(Assignment(exact[x], value))
    kernel = rewritten(kernel, lambda formula: formula.xreplace(exact)) if exact else kernel
    return replace(kernel, parameters=(*kernel.parameters, *hidden.values()), stages=(*first, *kernel.stages))
