"""Outputs rewritten by the system's equations, where that removes a cancellation."""

from collections.abc import Callable

import sympy as sp

from resolvent.derive.kernel.stages import Assignment, Kernel

MAX_OPERATIONS = 60


def _mixed_sums(formula: sp.Expr) -> int:
    return sum(not (node.is_nonnegative or node.is_nonpositive) for node in formula.atoms(sp.Add))


def _solutions(kernel: Kernel) -> list[dict[sp.Symbol, sp.Expr]]:
    """Each parameter that an equation gives as a rational function of the rest."""
    found = []
    for residual in (residual for system in kernel.systems for residual in system.residuals):
        if residual.is_rational_function() and sp.count_ops(residual) <= MAX_OPERATIONS:
            top = sp.numer(sp.together(residual))
            for line in (sp.Poly(top, parameter.symbol) for parameter in kernel.parameters):
                if line.degree() == 1 and line.nth(1).is_nonzero:
                    found.append({line.gen: -line.nth(0) / line.nth(1)})
    return found


def eliminations(
    kernel: Kernel, is_wanted: Callable[[sp.Expr], object] = lambda _: True
) -> list[list[sp.Expr]]:
    """For each output, formulas that equal it at the root: written out, and then without one parameter."""
    values: dict[sp.Symbol, sp.Expr] = {}
    for stage in kernel.stages:
        if isinstance(stage, Assignment):
            values[stage.symbol] = stage.value.xreplace(values)
    found: list[list[sp.Expr]] = []
    solutions = None
    for output in kernel.outputs.values():
        whole = output.xreplace(values)
        found.append([])
        if is_wanted(whole) and sp.count_ops(whole) <= MAX_OPERATIONS and whole.is_rational_function():
            solutions = _solutions(kernel) if solutions is None else solutions
            found[-1] += [whole, *(sp.factor(whole.xreplace(s)) for s in solutions)]
    return found


def reduced_outputs(kernel: Kernel) -> list[sp.Expr]:
    """Equal to the outputs at the root. Each has as few sums of mixed sign as one elimination can leave."""
    outputs = []
    for output, forms in zip(kernel.outputs.values(), eliminations(kernel, _mixed_sums), strict=True):
        best = min(forms, key=_mixed_sums, default=output)
        outputs.append(output if forms and best == forms[0] else best)
    return outputs
