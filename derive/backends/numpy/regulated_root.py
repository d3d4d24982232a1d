"""The functions of a generated module that follow a root down to the real axis."""

from collections.abc import Sequence
from copy import copy
from math import prod

import sympy as sp

from resolvent.derive.backends.numpy.root_source import RootSource
from resolvent.derive.backends.numpy.solving import print_equations
from resolvent.derive.backends.numpy.stable import stable_form
from resolvent.derive.kernel.stages import System, coefficient_means


def print_regulated_root(system: System, source: RootSource) -> None:
    path, values, means = system.approach, source.values, coefficient_means(system)
    assert path is not None
    if source.printer.guarded:
        print_equations(system, source)
    if means:
        values = f"[*{values}, *{source.define('_means', source.given, list(means))}(*{values})]"
    # Along the path the unknowns are complex, whatever they are at its end.
    moving = {symbol: sp.Dummy(symbol.name) for symbol in system.symbols}
    off_axis = copy(source.printer)
    off_axis.complex_valued = True

    def formulas(entries: Sequence[sp.Expr]) -> list[sp.Expr]:
        return [stable_form(entry.xreplace(means).xreplace(moving)) for entry in entries]

    fixed = [path.regulator, *source.given, *means.values()]
    both = [*moving.values(), *fixed]
    equations = formulas(path.residuals), [formulas(row) for row in path.jacobian]
    doc = "The residuals and their Jacobian, with the inverted matrix moved off the real axis."
    functions = [
        source.define("_regulated", both, equations, doc=doc, printer=off_axis),
        source.define("_far", fixed, formulas(path.far), printer=off_axis),
        source.define("_trace", both, formulas([path.resolvent, path.shift]), printer=off_axis),
    ]
    numbers = sp.Tuple(*equations[0]).atoms(sp.Rational) - {sp.S.Zero}
    span = min(prod(max(abs(number), 1 / abs(number)) for number in numbers), 10**60)
    real = [str(not unknown.domain.is_complex) for unknown in system.unknowns]
    source.call("system", "_Regulated", *functions)
    source.call(
        "root failure", "_regulated_root", f"system{source.suffix}", real, values, f"{float(span):.0e}"
    )
    source.failure = f"failure{source.suffix}"
