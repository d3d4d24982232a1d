"""A Solved node as source: the roots of its own Kernel, its value at them, and the call that joins them."""

import sympy as sp

from resolvent.derive.backends.numpy.computed import as_computed
from resolvent.derive.backends.numpy.layout import bracketed
from resolvent.derive.backends.numpy.names import LocalNames
from resolvent.derive.backends.numpy.printer import Printer
from resolvent.derive.backends.numpy.source import Source, Uses
from resolvent.derive.backends.numpy.stable import stable_form
from resolvent.derive.backends.numpy.stages import Roots
from resolvent.derive.calculus.subproblems import kernel_of
from resolvent.derive.language.calls import Solved
from resolvent.derive.language.printing import text


def print_solved(printer: Printer, node: Solved) -> sp.Expr:
    kernel, use, local = as_computed(kernel_of(node.subproblem), is_inner=True), Uses(), LocalNames()
    number = 1 + sum("_solved" in source.uses for source in printer.integrals)
    name, tag = f"_solved_{number}", f"_inner{number}"
    constants = [local[symbol] for symbol in printer.constants]
    given = [local[parameter.symbol] for parameter in kernel.parameters]
    call = bracketed(f"return {use('_solved')}(", [f"_roots{tag}", f"_value{tag}", constants, given], ")")
    printer.integrals.append(use.function(name, [*constants, *given], call))
    roots = Roots(kernel, printer, tag)
    value = printer.function(
        f"_value{tag}",
        roots.arguments,
        stable_form(kernel.outputs["value"]),
        roots.statements,
        doc=f"{text(node.subproblem.label)}, at the roots for these parameters.",
    )
    header = f"def _roots{tag}(parameters: list[{roots.use('Value')}]) -> list[Value]:"
    finder: Source = roots.use.source(header, *roots.lines, f"    return [{', '.join(roots.lists)}]")
    printer.integrals += [*roots.equations, value, *roots.functions, finder]
    return sp.Function(name)(*printer.constants, *map(stable_form, node.args[1:]))
