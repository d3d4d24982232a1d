"""The functions of a generated module that follow a root down to the real axis."""

from copy import copy
from math import prod

import sympy as sp

from resolvent.derive.backends.numpy.root_source import RootSource
from resolvent.derive.backends.numpy.solving import print_equations
from resolvent.derive.backends.numpy.stable import stable_form
from resolvent.derive.kernel.stages import System, off_axis


def print_regulated_root(system: System, source: RootSource) -> None:
    (moved, path, means), values = off_axis(system), source.values
    if source.printer.guarded:
        print_equations(system, source)
    if means:
        values = f"[*{values}, *{source.define('_means', source.given, list(means))}(*{values})]"
    # Along the path the unknowns are complex, whatever they are at its end.
    printer, path = copy(source.printer), path.rewritten(stable_form)
    printer.complex_valued = True
    fixed = [path.regulator, *source.given, *means.values()]
    both, equations = [*moved.symbols, *fixed], (list(path.residuals), [*map(list, path.jacobian)])
    doc = "The residuals and their Jacobian, with the inverted matrix moved off the real axis."
    functions = [
        source.define("_regulated", both, equations, doc=doc, printer=printer),
        source.define("_far", fixed, list(path.far), printer=printer),
        source.define("_trace", both, [path.resolvent, path.shift], printer=printer),
    ]
    numbers = sp.Tuple(*path.residuals).atoms(sp.Rational) - {sp.S.Zero}
    span = min(prod(max(abs(number), 1 / abs(number)) for number in numbers), 10**60)
    real = [str(not unknown.domain.is_complex) for unknown in system.unknowns]
    bundle = f"_Regulated({', '.join(functions)})"
    source.call("root failure", "_regulated_root", bundle, real, values, f"{float(span):.0e}")
    source.failure = f"failure{source.suffix}"
