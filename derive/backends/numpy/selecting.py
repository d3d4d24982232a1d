"""The functions of a generated module that find the root which `select` asks for."""

import sympy as sp

from resolvent.derive.backends.numpy.equations import (
    Linear,
    as_written,
    overlaid,
    print_closed,
    print_given,
    print_intervals,
    print_map,
    print_start,
    size_of_terms,
    stable,
)
from resolvent.derive.backends.numpy.root_source import RootSource
from resolvent.derive.backends.numpy.sole import accepts_intervals, print_ends, print_line
from resolvent.derive.backends.numpy.stable import stable_form
from resolvent.derive.backends.systems.faces import descent, kinks
from resolvent.derive.backends.systems.searching import is_costly
from resolvent.derive.kernel.stages import System
from resolvent.derive.language.expectation import Expectation


def _held(system: System, gradient: Linear) -> Linear:
    """The gradient, with unknown = place for an unknown that is on a closed end or a corner."""
    for i, unknown in enumerate(system.unknowns):
        x, ends = unknown.symbol, [end for end in unknown.domain.closed_ends if not end.is_infinite]
        for place in (*ends, *kinks(system)):
            values = [x - place if k == i else value for k, value in enumerate(gradient[0])]
            rows = [
                [sp.Integer(int(j == k)) if i in (j, k) else entry for j, entry in enumerate(row)]
                for k, row in enumerate(gradient[1])
            ]
            is_on = sp.Eq(x, place) if place == 0 else sp.Abs(x - place) <= sp.Abs(place) / 2**50
            gradient = overlaid(is_on, (values, rows), gradient)
    return gradient


def print_landscape(system: System, source: RootSource, is_refined: bool = True) -> list[str]:
    """The first two arguments of `_minimum`."""
    least, use = descent(system), source.use
    assert least.potential is not None
    both, gradient = [*system.symbols, *source.given], as_written(least)
    values, _ = stable([least.potential], [])
    values.append(size_of_terms(values[0], system.symbols, is_absolute=True))
    doc = f"{'Minus the' if system.select == 'maximum' else 'The'} potential, and the size of its terms."
    fields = [source.define("_potential", both, values, doc=doc)]
    fields.append(source.define("_gradient", both, gradient, doc="Its gradient and its Hessian."))
    fields += [
        print_intervals(system, source),
        print_closed(system, source),
        str(least.potential.has(Expectation)),
    ]
    source.call("land", "_Landscape", *fields, *([print_given(system, source)] if system.given else []))
    if source.printer.guarded and is_refined:
        doc = "The equations that hold at the optimum, and their Jacobian."
        source.define("_equations", both, _held(least, gradient), doc=doc)
    if len(system.unknowns) > 1:
        starts = 16 if is_costly(least) else 16 * min(len(system.unknowns) + 1, 6)
        wells = use("_wells") if accepts_intervals(least.potential) else "None"
        source.call("explore", "partial", use("_from_all_sides"), str(starts), wells)
    else:
        corners = (
            source.define("_kinks", source.given, [*map(stable_form, kinks(least))])
            if kinks(least)
            else "None"
        )
        source.call("explore", "partial", use("_along_line"), print_line(least, source), corners)
    return [f"explore{source.suffix}", f"land{source.suffix}"]


def print_iteration(system: System, source: RootSource) -> list[str]:
    """The first four arguments of `_limit_of_iteration`."""
    step, intervals = print_map(system, source), print_intervals(system, source)
    return [step, intervals, print_ends(system, source, in_doubt=True), print_start(system, source)]
