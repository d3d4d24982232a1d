"""The functions of a generated module that find the root of its system."""

from collections.abc import Sequence
from typing import NamedTuple

import sympy as sp

from resolvent.derive.backends.balls.uniqueness import needs_search
from resolvent.derive.backends.numpy.herglotz import contraction
from resolvent.derive.backends.numpy.layout import bracketed
from resolvent.derive.backends.numpy.positive import linearised
from resolvent.derive.backends.numpy.printer import Printer
from resolvent.derive.backends.numpy.sole import print_search
from resolvent.derive.backends.numpy.stable import newton_form, stable_form
from resolvent.derive.kernel.stages import Assignment, System
from resolvent.derive.language.expectation import Expectation

# A root that is inside the half-plane by less than rounding cannot be told from one outside.
_ROUNDING = sp.Rational(1, 2**40)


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
    if others or x.domain.kind != "upper" or residual.has(Expectation) or sp.count_ops(residual) > 100:
        return []
    polynomial = sp.numer(sp.together(residual)).as_poly(x.symbol)
    return (
        [*map(stable_form, polynomial.all_coeffs())]
        if polynomial is not None and polynomial.degree() == 2
        else []
    )


class Solver(NamedTuple):
    """Functions that state a stage, and lines of `_compute` that set `root<suffix>`, NaN where it fails."""

    functions: list[str]
    lines: list[str]
    # Python for the status of a point where it fails.
    failure: str = "_NO_CONVERGENCE"


def print_equations(system: System, given: Sequence[sp.Symbol], suffix: str, printer: Printer) -> str:
    """`_equations<suffix>(*unknowns, *given)`."""
    residuals, jacobian = newton_form(system)
    constants = []
    for i, residual in enumerate(map(stable_form, residuals)):
        # The terms without an unknown are summed first, so that they cannot swallow a small root.
        constant, rest = residual.as_independent(*system.symbols, as_Add=True)
        if constant.is_Add:
            constants.append(Assignment(sp.Dummy(f"constant{i + 1}"), constant))
        residuals[i] = rest + constants[-1].symbol if constant.is_Add else residual
    returns = residuals, [[stable_form(entry) for entry in row] for row in jacobian]
    doc = "The residuals and their Jacobian."
    return printer.function(f"_equations{suffix}", [*system.symbols, *given], returns, constants, doc)


def print_solver(
    system: System, given: Sequence[sp.Symbol], values: str, suffix: str, printer: Printer
) -> Solver:
    """`values` names the list that holds the values of the symbols `given`."""
    solver = _some_root(system, given, values, suffix, printer)
    if not needs_search(system):
        return solver
    functions, lines = print_search(system, given, values, suffix, printer)
    failure = f"np.where(several{suffix}, _SEVERAL_ROOTS, _NO_CONVERGENCE)"
    return Solver([*solver.functions, *functions], [*solver.lines, *lines], failure)


def _some_root(
    system: System, given: Sequence[sp.Symbol], values: str, suffix: str, printer: Printer
) -> Solver:
    both = [*system.symbols, *given]
    functions = [print_equations(system, given, suffix, printer)]
    options = []
    if system.has_start:
        starts = [sp.nan if unknown.start is None else unknown.start for unknown in system.unknowns]
        functions.append(printer.function(f"_start{suffix}", given, starts))
        options.append(f"start=_start{suffix}(*{values})")
    if any(unknown.domain.is_complex for unknown in system.unknowns):
        plain = [sp.Symbol(symbol.name) for symbol in system.symbols]
        functions.append(
            printer.function(f"_admissible{suffix}", [*plain, *given], _admissible(system, plain))
        )
        arguments = [f"_equations{suffix}", f"_admissible{suffix}", str(len(system.unknowns)), values]
        if system.spectral is None:
            return Solver(functions, bracketed(f"root{suffix} = _complex_root(", [*arguments, *options], ")"))
        arguments.append(str(given.index(system.spectral)))
        if coefficients := _quadratic(system):
            plain_printer = Printer(complex_valued=True)
            functions.append(plain_printer.function(f"_coefficients{suffix}", given, coefficients))
            return Solver(
                functions,
                bracketed(f"root{suffix} = _quadratic_root(", [f"_coefficients{suffix}", *arguments], ")"),
            )
        if update := contraction(system):
            functions.append(Printer(complex_valued=True).function(f"_update{suffix}", both, update))
            return Solver(
                functions, bracketed(f"root{suffix} = _only_root(", [f"_update{suffix}", *arguments], ")")
            )
        return Solver(functions, bracketed(f"root{suffix} = _continued_root(", arguments, ")"))
    domains = [unknown.domain for unknown in system.unknowns]
    functions.append(
        printer.function(f"_intervals{suffix}", given, [[domain.low, domain.high] for domain in domains])
    )
    updates = {equation.lhs: equation.rhs for equation in system.equations}
    if set(updates) == set(system.symbols):
        functions.append(
            printer.function(f"_update{suffix}", both, [stable_form(updates[x]) for x in system.symbols])
        )
        options.append(f"update=_update{suffix}")
    closed = [[str(domain.low_closed), str(domain.high_closed)] for domain in domains]
    arguments = [f"_equations{suffix}", f"_intervals{suffix}", "closed"]
    lines = bracketed("closed = [", closed, "]")
    if (form := linearised(system)) is None:
        return Solver(
            functions,
            [*lines, *bracketed(f"root{suffix} = _real_root(", [*arguments, values, *options], ")")],
        )
    # These are never guarded, so their constants are plain.
    doc = "Each equation's ratio of sides, a weight, and that times its slopes in log variables."
    returns = form.ratios, form.weights, form.jacobian
    functions += [
        Printer().function(f"_constants{suffix}", given, list(form.constants.values())),
        Printer().function(f"_linearised{suffix}", [*form.unknowns, *form.constants], returns, doc=doc),
    ]
    quick = [f"_linearised{suffix}", f"_constants{suffix}", str(len(form.unknowns)), values, "careful"]
    lines += bracketed("careful = partial(", ["_real_root", *arguments, *options], ")")
    return Solver(functions, [*lines, *bracketed(f"root{suffix} = _positive_root(", quick, ")")])
