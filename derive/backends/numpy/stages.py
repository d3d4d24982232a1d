"""The functions of a generated module that run the stages of its Kernel."""

from dataclasses import replace
from typing import NamedTuple

import sympy as sp

from resolvent.derive.backends.backend import Config
from resolvent.derive.backends.numpy.block_equation import print_block_equation
from resolvent.derive.backends.numpy.error_bounds import LIMIT, with_error_bounds
from resolvent.derive.backends.numpy.expressions import ONE, PI
from resolvent.derive.backends.numpy.far import spelling
from resolvent.derive.backends.numpy.layout import bracketed, float_literal
from resolvent.derive.backends.numpy.outputs import OutputFunctions, print_selecting
from resolvent.derive.backends.numpy.printer import Printer
from resolvent.derive.backends.numpy.root_source import RootSource
from resolvent.derive.backends.numpy.series import with_series
from resolvent.derive.backends.numpy.solving import print_solver
from resolvent.derive.backends.numpy.source import Source, Uses
from resolvent.derive.backends.numpy.stable import stable_form
from resolvent.derive.backends.passes import live
from resolvent.derive.backends.statements import Call, Statement
from resolvent.derive.kernel.stages import (
    Assignment,
    BlockEquation,
    Kernel,
    LinearSystem,
    Recursion,
    System,
    formulas,
    inputs,
    is_costly,
)
from resolvent.derive.language.functions import normal_cdf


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
    return Call(stage.symbols, "_solve_linear", [matrix, [*map(stable_form, stage.rhs)]])


def _printer(kernel: Kernel, guarded: bool) -> Printer:
    return Printer(guarded, is_complex(kernel), {stable_form(v): name for v, name in kernel.names.items()})


class Stages(NamedTuple):
    """The functions that state the model, and those that run it, which end with `_compute`."""

    model: list[Source]
    glue: list[Source]


def _conditioned(kernel: Kernel) -> list[str]:
    """Where more digits are dear, the argument that tells the guard what each input is."""
    has_closed_means = kernel.systems and sp.Tuple(*formulas(kernel)).has(sp.erf, sp.erfc, normal_cdf)
    if not (kernel.systems or kernel.has_recursion):
        return []
    if is_complex(kernel) or kernel.has_blocks or not (has_closed_means or is_costly([kernel])):
        return []
    kinds = ["r" * len(system.symbols) for system in kernel.systems]
    kinds += ["n" if p.domain.kind == "integer" else "p" for p in kernel.parameters]
    return [f'kinds="{"".join(kinds)}"']


def _first_pass(
    kernel: Kernel, config: Config, outputs: OutputFunctions
) -> tuple[list[Source], str, list[str]]:
    """The source of `_plain_outputs` if there is one; the function that guards it; and its last arguments."""
    parameters = [parameter.symbol for parameter in kernel.parameters]
    if reach := config.reach:
        printer = _printer(kernel, False)
        routine = printer.routine(
            "_plain_outputs",
            [*(x for system in kernel.systems for x in system.symbols), *parameters],
            [stable_form(value) for value in kernel.outputs.values()],
            [_statement(stage) for stage in kernel.stages if isinstance(stage, Assignment | LinearSystem)],
        )
        return [outputs.caller(routine, printer.dialect)], "_plain_in_range", [float_literal(reach)]
    if is_complex(kernel) or kernel.has_recursion or not (bounded := with_error_bounds(kernel)):
        return [], "_guarded", _conditioned(kernel)
    printer, arguments = Printer(guarded=True), [ONE, PI, *bounded.roots, *parameters]
    routine = printer.routine(
        "_plain_outputs", arguments, bounded.outputs + bounded.errors, bounded.statements
    )
    return (
        [print_selecting(routine, len(kernel.outputs), printer.dialect)],
        "_plain_if_accurate",
        [str(LIMIT), *["in_pairs=False"] * config.has_series, *_conditioned(kernel)],
    )


class Roots:
    """The functions and the lines of `_compute` that find the roots, and the statements that follow them."""

    def __init__(self, kernel: Kernel, printer: Printer, tag: str = "") -> None:
        # The tag ends every name, so that one module can hold several kernels.
        self.printer, self.use, self.tag = printer, Uses(), tag
        self.parameters = [parameter.symbol for parameter in kernel.parameters]
        self.equations: list[Source] = []
        self.functions: list[Source] = []
        self.lines: list[str] = []
        self.statements: list[Statement] = []
        # The symbols of the roots so far, the lists that hold them, and the lines that note their loss.
        self.symbols: list[sp.Symbol] = []
        self.lists: list[str] = []
        self.failures: list[str] = []
        for stage in kernel.stages:
            if isinstance(stage, Assignment | LinearSystem):
                self.statements.append(_statement(stage))
            elif isinstance(stage, Recursion):
                self._iterate(stage)
            else:
                self._solve(stage)

    @property
    def arguments(self) -> list[sp.Symbol]:
        """Those of a routine that runs the statements."""
        return [*self.printer.constants, *self.symbols, *self.parameters]

    def _iterate(self, stage: Recursion) -> None:
        earlier = sum(isinstance(s, Call) and s.function == "_recursion" for s in self.statements)
        name = f"_step{self.tag}" + f"_{earlier + 1}" * bool(earlier)
        following = [*map(stable_form, stage.next)]
        rows = [[*map(stable_form, row)] for row in stage.jacobian if self.printer.guarded]
        used = inputs(replace(stage, initial=(), steps=sp.S.One, jacobian=stage.jacobian if rows else ()))
        given = [*sorted(used, key=sp.default_sort_key), *self.printer.constants]
        both, doc = [*stage.states, *given], "The next states" + (", and their Jacobian." if rows else ".")
        self.equations.append(
            self.printer.function(name, both, (following, rows) if rows else following, doc=doc)
        )
        tests: list[str | list[str]] = []
        for stem, conditions in (("domain", stage.conditions), ("needs", stage.needs)):
            margins = tuple(
                [stable_form(c.margin) for c in conditions if c.relation is r] for r in (sp.Gt, sp.Ge)
            )
            doc = "What must be positive, and what must not be negative."
            self.functions += [self.printer.function(f"{name}_{stem}", both, margins, doc=doc)] * bool(
                conditions
            )
            tests.append([f"{name}_{stem}"] * bool(conditions))
        first, one = [*map(stable_form, stage.initial)], ONE if self.printer.guarded else sp.S.One
        arguments = [name, first, stage.steps, [*given, one], int(bool(rows)), *tests]
        self.statements.append(Call(stage.symbols, "_recursion", arguments))

    def _source(self, stage: System | BlockEquation) -> RootSource:
        """Gather the values that the stage depends on."""
        suffix = self.tag + (f"_{len(self.lists) + 1}" if self.lists else "")
        constants, values = ["*constants"] * self.printer.guarded, ["*parameters"]
        if constants and not self.lists:
            real = self.use("np.float64")
            self.lines.append(f"    constants = [{real}(1), {real}({self.use('np.pi')})]")
        if earlier := sorted(inputs(stage) - set(self.parameters), key=sp.default_sort_key):
            name = f"_earlier{suffix}"
            self.equations.append(self.printer.function(name, self.arguments, earlier, self.statements))
            self.lines += bracketed(f"earlier = {name}(", [*constants, *self.lists, "*parameters"], ")")
            values.append("*earlier")
        if is_longer := bool(earlier or constants):
            self.lines.append(f"    given = [{', '.join([*values, *constants])}]")
        given = [*self.parameters, *earlier, *self.printer.constants]
        return RootSource(self.printer, given, "given" if is_longer else "parameters", suffix, self.use)

    def _solve(self, stage: System | BlockEquation) -> None:
        solver, use = self._source(stage), self.use
        if isinstance(stage, BlockEquation):
            print_block_equation(stage, solver)
        else:
            print_solver(stage, solver)
        suffix, equations = solver.suffix, f"_equations{solver.suffix}"
        for name, function in solver.functions.items():
            (self.equations if name == equations else self.functions).append(function)
        self.lines += solver.lines
        self.lists.append(f"*root{suffix}")
        cases = [f"{use('np.isnan')}(root{suffix}[0])", solver.failure or use("_NO_CONVERGENCE"), "status"]
        self.failures[:0] = bracketed(f"status = {use('np.where')}(", cases, ")")
        if self.printer.guarded and isinstance(stage, System):
            rounded = [sp.Dummy(f"{symbol.name}_float") for symbol in stage.symbols]
            is_real = not stage.regulated and not stage.is_complex
            ends = [end for u in stage.unknowns for end in (u.domain.low, u.domain.high)]
            bounds = [f"_intervals{suffix}"] * (is_real and not all(end.is_infinite for end in ends))
            self.statements.append(
                Call(stage.symbols, "_refine", [equations, rounded, solver.given, *bounds])
            )
            self.symbols += rounded
        else:
            self.symbols += stage.symbols


def print_formulas(kernel: Kernel) -> list[Source]:
    """For a kernel of assignments: a function for each output, which share only what has a name."""
    printer = Printer(names=kernel.names, spelling=spelling)
    outputs = OutputFunctions([*kernel.outputs], shares_within=True)
    routine = printer.unshared(
        "_outputs",
        [parameter.symbol for parameter in kernel.parameters],
        [*map(stable_form, kernel.outputs.values())],
        [_statement(stage) for stage in kernel.stages if isinstance(stage, Assignment)],
    )
    caller = outputs.caller(live(routine), printer.dialect)
    return [*outputs.functions, caller]


def print_stages(kernel: Kernel, config: Config) -> Stages:
    """Every function from `_equations` to `_compute`, which finds the roots and then calls `_outputs`."""
    printer, outputs = _printer(kernel, config.guarded), OutputFunctions([*kernel.outputs])
    roots = Roots(kernel, printer)
    use, lines, given, plain = roots.use, roots.lines, [*roots.lists, "*parameters"], list[Source]()
    array, ok = use("Value"), use("_OK")
    if config.guarded:
        plain, guard, limit = _first_pass(config.quick or kernel, config, outputs)
        calls = [
            f"{use('partial')}({name}, wanted)" for name in ["_plain_outputs"] * len(plain) + ["_outputs"]
        ]
        lines += bracketed(f"values, unsettled = {use(guard)}(", [*calls, given, *limit], ")")
        lines.append(f"    status: {array} = {use('np.where')}(unsettled, {use('_INACCURATE')}, {ok})")
    else:
        listed = f"[{', '.join(given)}]" if roots.lists else "parameters"
        lines += bracketed("values = _outputs(", ["wanted", f"*{use('_unboxed')}({listed})"], ")")
        lines.append(f"    status: {array} = {ok}")
    values = [with_series(stable_form(value), printer) for value in kernel.outputs.values()]
    routine = printer.routine("_outputs", roots.arguments, values, roots.statements)
    caller = outputs.caller(
        routine, printer.dialect, [x for system in kernel.systems for x in system.symbols]
    )
    header = f"def _compute(parameters: list[{array}], wanted: list[bool]) -> tuple[list[{array}], {array}]:"
    compute = use.source(header, *lines, *roots.failures, "    return values, status")
    return Stages(
        [*roots.equations, *outputs.functions, *printer.integrals, caller],
        [*outputs.variants, *printer.series, *roots.functions, *plain, compute],
    )
