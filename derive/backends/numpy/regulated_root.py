"""The functions of a generated module that follow a root down to the real axis."""

from collections.abc import Sequence
from copy import copy
from math import prod

import sympy as sp

from resolvent.derive.backends.numpy.layout import bracketed
from resolvent.derive.backends.numpy.printer import Printer
from resolvent.derive.backends.numpy.solving import Solver, print_equations
from resolvent.derive.backends.numpy.stable import stable_form
from resolvent.derive.kernel.stages import System, coefficient_means


def print_regulated_root(
    system: System, given: Sequence[sp.Symbol], values: str, suffix: str, printer: Printer
) -> Solver:
    """`values` names the list that holds the values of the symbols `given`."""
    path = system.approach
    assert path is not None
    functions = [print_equations(system, given, suffix, printer)] * printer.guarded
    means = coefficient_means(system)
    if means:
        functions.append(printer.function(f"_means{suffix}", given, list(means)))
        values = f"[*{values}, *_means{suffix}(*{values})]"
    # Along the path the unknowns are complex, whatever they are at its end.
    moving = {symbol: sp.Dummy(symbol.name) for symbol in system.symbols}
    off_axis = copy(printer)
    off_axis.complex_valued = True

    def formulas(entries: Sequence[sp.Expr]) -> list[sp.Expr]:
        return [stable_form(entry.xreplace(means).xreplace(moving)) for entry in entries]

    fixed = [path.regulator, *given, *means.values()]
    both = [*moving.values(), *fixed]
    equations = formulas(path.residuals), [formulas(row) for row in path.jacobian]
    doc = "The residuals and their Jacobian, with the inverted matrix moved off the real axis."
    functions += [
        off_axis.function(f"_regulated{suffix}", both, equations, doc=doc),
        off_axis.function(f"_far{suffix}", fixed, formulas(path.far)),
        off_axis.function(f"_trace{suffix}", both, formulas([path.resolvent, path.shift])),
    ]
    numbers = sp.Tuple(*equations[0]).atoms(sp.Rational) - {sp.S.Zero}
    span = min(prod(max(abs(number), 1 / abs(number)) for number in numbers), 10**60)
    real = [str(not unknown.domain.is_complex) for unknown in system.unknowns]
    lines = [
        f"    path = _Path(_regulated{suffix}, _far{suffix}, _trace{suffix})",
        *bracketed(
            f"root{suffix}, failure{suffix} = _regulated_root(",
            ["path", real, values, f"{float(span):.0e}"],
            ")",
        ),
    ]
    return Solver(functions, lines, f"failure{suffix}")
