"""Outputs rewritten by the system's equations, where that removes a cancellation."""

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


def reduced_outputs(kernel: Kernel) -> list[sp.Expr]:
    """Equal to the outputs at the root. Each has as few sums of mixed sign as one elimination can leave."""
    values: dict[sp.Symbol, sp.Expr] = {}
    for stage in kernel.stages:
        if isinstance(stage, Assignment):
            values[stage.symbol] = stage.value.xreplace(values)
    outputs, solutions = [], None
    for output in kernel.outputs.values():
        whole = output.xreplace(values)
        if _mixed_sums(whole) and sp.count_ops(whole) <= MAX_OPERATIONS and whole.is_rational_function():
            solutions = _solutions(kernel) if solutions is None else solutions
            best = min([whole, *(sp.factor(whole.xreplace(s)) for s in solutions)], key=_mixed_sums)
            output = output if best == whole else best
        outputs.append(output)
    return outputs
