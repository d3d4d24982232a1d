"""The functions of a generated module that run the stages of its Kernel."""

from dataclasses import replace

import sympy as sp

from resolvent.derive.backends.numpy.block_equation import print_block_equation
from resolvent.derive.backends.numpy.error_bounds import LIMIT, with_error_bounds
from resolvent.derive.backends.numpy.expressions import ONE, PI
from resolvent.derive.backends.numpy.layout import bracketed
from resolvent.derive.backends.numpy.printer import Printer, Statement, Unpacking
from resolvent.derive.backends.numpy.root_source import RootSource
from resolvent.derive.backends.numpy.selection import selecting
from resolvent.derive.backends.numpy.series import with_series
from resolvent.derive.backends.numpy.solving import print_solver
from resolvent.derive.backends.numpy.stable import stable_form
from resolvent.derive.kernel.stages import (
    Assignment,
    BlockEquation,
    Kernel,
    LinearSystem,
    System,
    formulas,
    inputs,
)


def is_complex(kernel: Kernel) -> bool:
    if any(p.domain.is_complex for p in kernel.parameters) or any(s.is_complex for s in kernel.systems):
        return True
    if any(isinstance(stage, BlockEquation) and not stage.symbol.is_real for stage in kernel.stages):
        return True
    # The path of a regulator is complex, which says nothing of its end.
    ends = tuple(replace(s, regulated=None) if isinstance(s, System) else s for s in kernel.stages)
    return bool(sp.Tuple(*formulas(replace(kernel, stages=ends))).has(sp.I))


def _statement(stage: Assignment | LinearSystem) -> Statement:
    if isinstance(stage, Assignment):
        return Assignment(stage.symbol, stable_form(stage.value))
    matrix = [[stable_form(entry) for entry in row] for row in stage.matrix]
    return Unpacking(stage.symbols, "_solve_linear", [matrix, [*map(stable_form, stage.rhs)]])


def _printer(kernel: Kernel, guarded: bool) -> Printer:
    return Printer(guarded, is_complex(kernel), {stable_form(v): name for v, name in kernel.names.items()})


def _guard(kernel: Kernel, reach: float) -> tuple[list[str], str, list[str]]:
    """The source of `_plain_outputs` if there is one; the function that guards it; and its last arguments."""
    parameters = [parameter.symbol for parameter in kernel.parameters]
    if reach:
        source = _printer(kernel, False).function(
            "_plain_outputs",
            [*(x for system in kernel.systems for x in system.symbols), *parameters],
            [stable_form(value) for value in kernel.outputs.values()],
            [_statement(stage) for stage in kernel.stages if isinstance(stage, Assignment | LinearSystem)],
        )
        return [source], "_plain_in_range", [f"{reach:g}".replace("e+", "e")]
    if is_complex(kernel) or not (bounded := with_error_bounds(kernel)):
        return [], "_guarded", []
    arguments, values = [ONE, PI, *bounded.roots, *parameters], bounded.outputs + bounded.errors
    source = Printer(guarded=True).function("_plain_outputs", arguments, values, bounded.statements)
    return [source], "_plain_if_accurate", [str(LIMIT)]


def print_stages(kernel: Kernel, guarded: bool, reach: float = 0) -> list[str]:
    """Every function from `_equations` to `_compute`, which finds the roots and then calls `_outputs`.

    With a `reach`, the guard rests while the parameters and the roots lie within that factor of 1.
    """
    printer = _printer(kernel, guarded)
    parameters = [parameter.symbol for parameter in kernel.parameters]
    constants = ["*constants"] * guarded
    functions: list[str] = []
    lines: list[str] = []
    statements: list[Statement] = []
    # The symbols of the roots so far, the lists that hold them, and the status that the loss of each gives.
    roots: list[sp.Symbol] = []
    lists: list[str] = []
    failures: list[list[str]] = []
    for stage in kernel.stages:
        if isinstance(stage, Assignment | LinearSystem):
            statements.append(_statement(stage))
            continue
        suffix = f"_{len(lists) + 1}" if lists else ""
        earlier = sorted(inputs(stage) - set(parameters), key=sp.default_sort_key)
        given = [*printer.constants, *parameters, *earlier]
        values = [*constants, "*parameters"]
        if earlier:
            arguments = [*printer.constants, *roots, *parameters]
            functions.append(printer.function(f"_earlier{suffix}", arguments, earlier, statements))
            lines += bracketed(f"earlier = _earlier{suffix}(", [*constants, *lists, "*parameters"], ")")
            values.append("*earlier")
        lines += [f"    given = [{', '.join(values)}]"] * (len(values) > 1)
        solver = RootSource(printer, given, "given" if len(values) > 1 else "parameters", suffix)
        if isinstance(stage, BlockEquation):
            print_block_equation(stage, solver)
        else:
            print_solver(stage, solver)
        functions += solver.functions
        lines += solver.lines
        lists.append(f"*root{suffix}")
        failures.append(
            bracketed("status = np.where(", [f"np.isnan(root{suffix}[0])", solver.failure, "status"], ")")
        )
        if guarded and isinstance(stage, System):
            rounded = [sp.Dummy(f"{symbol.name}_float") for symbol in stage.symbols]
            is_real = not stage.regulated and not stage.is_complex
            ends = [end for u in stage.unknowns for end in (u.domain.low, u.domain.high)]
            bounds = [f"_intervals{suffix}"] * (is_real and not all(end.is_infinite for end in ends))
            statements.append(
                Unpacking(stage.symbols, "_refine", [f"_equations{suffix}", rounded, given, *bounds])
            )
            roots += rounded
        else:
            roots += stage.symbols
    outputs = [with_series(stable_form(value), printer) for value in kernel.outputs.values()]
    source = printer.function("_outputs", [*printer.constants, *roots, *parameters], outputs, statements)
    functions.append(selecting(source, len(outputs)))
    inputs_listed = [*lists, "*parameters"]
    if guarded:
        lines = ["    constants = [np.float64(1), np.float64(np.pi)]"] * bool(lists) + lines
        plain, guard, limit = _guard(kernel, reach)
        functions += [selecting(source, len(outputs)) for source in plain]
        calls = ["partial(_plain_outputs, wanted)"] * len(plain) + ["partial(_outputs, wanted)"]
        lines += bracketed(f"values, unsettled = {guard}(", [*calls, inputs_listed, *limit], ")")
        lines.append("    status: Array = np.where(unsettled, _INACCURATE, _OK)")
    else:
        listed = f"[{', '.join(inputs_listed)}]" if lists else "parameters"
        lines += bracketed("values = _outputs(", ["wanted", f"*_unboxed({listed})"], ")")
        lines.append("    status: Array = _OK")
    lines += [line for failure in reversed(failures) for line in failure]
    header = "def _compute(parameters: list[Array], wanted: list[bool]) -> tuple[list[Array], Array]:"
    return [*printer.integrals, *functions, "\n".join([header, *lines, "    return values, status"])]
