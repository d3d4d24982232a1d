"""The functions of a generated module that find the root of its system."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from math import prod

import sympy as sp

from resolvent.derive.backends.numpy.equations import (
    print_closed,
    print_equations,
    print_given,
    print_intervals,
    print_start,
)
from resolvent.derive.backends.numpy.herglotz import contraction
from resolvent.derive.backends.numpy.layout import bracketed, float_literal
from resolvent.derive.backends.numpy.positive import linearised
from resolvent.derive.backends.numpy.printer import Printer, deferring
from resolvent.derive.backends.numpy.root_source import RootSource
from resolvent.derive.backends.numpy.selecting import print_iteration, print_landscape
from resolvent.derive.backends.numpy.sole import failure_if_several, has_open_root, print_ends, print_search
from resolvent.derive.backends.numpy.stable import stable_form
from resolvent.derive.backends.numpy.traces import print_largest, print_trace
from resolvent.derive.backends.systems.searching import blocks, is_costly
from resolvent.derive.backends.systems.uniqueness import proof_of_uniqueness
from resolvent.derive.kernel.stages import System, off_axis
from resolvent.derive.language.calls import COSTLY
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.valued_traces import ValuedLargest, ValuedTrace

# A root that is inside the half-plane by less than rounding cannot be told from one outside.
_ROUNDING = sp.Rational(1, 2**40)
_LATEST: list[tuple[sp.Tuple, Printer]] = []

Printer.external[ValuedTrace] = print_trace
Printer.external[ValuedLargest] = print_largest


def _admissible(system: System, symbols: Sequence[sp.Symbol]) -> sp.Basic:
    conditions = []
    for x, unknown in zip(symbols, system.unknowns, strict=True):
        domain = unknown.domain
        part, size = sp.im(x, evaluate=False), _ROUNDING * sp.Abs(x, evaluate=False)
        if domain.kind == "upper":
            conditions.append(sp.Gt(part, -size, evaluate=False))
        elif not domain.is_complex:
            conditions += [
                sp.Le(sp.Abs(part, evaluate=False), size, evaluate=False),
                *domain.bounds(sp.re(x)),
            ]
    return sp.And(*conditions, evaluate=False) if conditions else sp.true


def _quadratic(system: System) -> list[sp.Expr]:
    """a, b and c, if the one unknown, in the upper half-plane, solves a·x² + b·x + c = 0."""
    (x, *others), residual = system.unknowns, system.equations[0].residual
    if others or x.domain.kind != "upper" or residual.has(*COSTLY) or sp.count_ops(residual) > 100:
        return []
    polynomial = sp.numer(sp.together(residual)).as_poly(x.symbol)
    if polynomial is None or polynomial.degree() != 2:
        return []
    return [*map(stable_form, polynomial.all_coeffs())]


def print_first_root(system: System, source: RootSource, is_whole: bool = True) -> None:
    """Find the root that is reached from the start, or any root, by the quickest route that suits."""
    equations = print_equations(system, source)
    if is_whole and system.has_start and is_costly(system) and len(parts := blocks(system)) > 1:
        _print_in_turn(system, parts, source)
        return
    options = [f"start={print_start(system, source)}"] if system.has_start else []
    if system.is_complex:
        _print_complex(system, source, equations, options)
    else:
        _print_real(system, source, equations, options, is_whole)


def _print_in_turn(system: System, parts: Sequence[System], source: RootSource) -> None:
    """Solve each part once those that it depends on are solved, so that their errors cannot mislead it."""
    print_intervals(system, source)
    values, given, entries = [f"*{source.values}"], [*source.given], dict[sp.Symbol, str]()
    for k, part in enumerate(parts, 1):
        suffix = f"{source.suffix}_part{k}"
        source.lines += bracketed("known = [", values, "]")
        print_first_root(part, replace(source, given=given, values="known", suffix=suffix), is_whole=False)
        values, given = [f"*root{suffix}", *values], [*part.symbols, *given]
        entries |= {x: f"root{suffix}[{i}]" for i, x in enumerate(part.symbols)}
    source.call("root", "_together", [entries[x] for x in system.symbols])


def printer_of(system: System) -> Printer:
    """One that has printed the system's means already, if the latest module had them. They take long."""
    with deferring():
        return next((printer for residuals, printer in _LATEST if residuals == system.residuals), Printer())


def print_solver(system: System, source: RootSource) -> None:
    """Set `root<suffix>` to the root that the system's rule picks."""
    root, values = f"root{source.suffix}", source.values
    if is_costly(system) and not source.printer.complex_valued:
        _LATEST[:] = [(system.residuals, source.printer)]
    if system.regulated:
        _print_regulated(system, source)
        return
    if system.select and system.is_complex:
        raise InputError(f'select = "{system.select}" needs real unknowns.')
    if system.potential is not None:
        source.call("root several", "_minimum", *print_landscape(system, source), values)
        source.failure = failure_if_several(source)
        return
    if system.select:
        source.call("root", "_limit_of_iteration", *print_iteration(system, source), values)
        if source.printer.guarded:
            print_equations(system, source)
    else:
        print_first_root(system, source)
    is_picked = system.select or system.spectral is not None or proof_of_uniqueness(system) is not None
    if system.has_start and not system.select and not system.is_complex and has_open_root(system):
        ends = print_ends(system, source, in_doubt=True)
        source.call("root", "_off_ends", root, f"_intervals{source.suffix}(*{values})", ends, "1e-13")
    if not is_picked and (system.given or not system.has_start):
        print_search(system, source)
    elif system.given:
        source.call("root", "_meeting", print_given(system, source), root, values)


def _print_regulated(system: System, source: RootSource) -> None:
    """Follow the root from far off the real axis down to it."""
    (moved, path, means), values = off_axis(system), source.values
    if source.printer.guarded:
        print_equations(system, source)
    if means:
        values = f"[*{values}, *{source.define('_held_means', source.given, list(means))}(*{values})]"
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
    bundle = f"{source.use('_Regulated')}({', '.join(functions)})"
    source.call(
        "root failure", "_regulated_root", bundle, real, values, float_literal(float(f"{float(span):.0e}"))
    )
    source.failure = f"failure{source.suffix}"


def _print_complex(system: System, source: RootSource, equations: str, options: list[str]) -> None:
    given, values, count = source.given, source.values, str(len(system.unknowns))
    plain, unguarded = [sp.Symbol(symbol.name) for symbol in system.symbols], Printer(complex_valued=True)
    arguments = [equations, source.define("_admissible", [*plain, *given], _admissible(system, plain)), count]
    if system.spectral is None:
        source.call("root", "_complex_root", *arguments, values, *options)
        return
    source.call(
        "follow", "partial", source.use("_continued_root"), *arguments, str(given.index(system.spectral))
    )
    follow = f"follow{source.suffix}"
    if coefficients := _quadratic(system):
        name = source.define("_coefficients", given, coefficients, printer=unguarded)
        source.call("root", "_quadratic_root", name, equations, values, follow)
    elif update := contraction(system):
        name = source.define("_update", [*system.symbols, *given], update, printer=unguarded)
        source.call("root", "_only_root", name, equations, count, values, follow)
    else:
        source.call("root", follow, values)


def _print_real(
    system: System, source: RootSource, equations: str, options: list[str], is_whole: bool
) -> None:
    given, domains = source.given, [unknown.domain for unknown in system.unknowns]
    arguments = [equations, print_intervals(system, source), print_closed(system, source)]
    updates = {equation.lhs: equation.rhs for equation in system.equations}
    is_searched = is_whole and not system.has_start and proof_of_uniqueness(system) is None
    if set(updates) == set(system.symbols) and not (is_searched and system.residuals.has(Expectation)):
        update = [stable_form(updates[x]) for x in system.symbols]
        options = [*options, f"update={source.define('_update', [*system.symbols, *given], update)}"]
    if system.residuals.has(Expectation):
        source.call(
            "root",
            "_root_with_means",
            *arguments,
            source.values,
            *options,
            *["is_searched=True"] * is_searched,
        )
        return
    if (form := linearised(system)) is None:
        source.call("root", "_real_root", *arguments, source.values, *options)
        if len(domains) == 1 and (
            system.uniqueness or (not is_costly(system) and proof_of_uniqueness(system))
        ):
            source.call("root", "_or_bisected", *arguments[:2], f"root{source.suffix}", source.values)
        return
    # These are never guarded, so their constants are plain.
    constants = source.define("_constants", given, list(form.constants.values()), printer=Printer())
    doc = "Each equation's ratio of sides, a weight, and that times its slopes in log variables."
    both, returns = [*form.unknowns, *form.constants], (form.ratios, form.weights, form.jacobian)
    name = source.define("_linearised", both, returns, doc=doc, printer=Printer())
    source.call("careful", "partial", source.use("_real_root"), *arguments, *options)
    careful = f"careful{source.suffix}"
    source.call("root", "_positive_root", name, constants, str(len(domains)), source.values, careful)
