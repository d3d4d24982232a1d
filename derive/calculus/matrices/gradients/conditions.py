"""Where the chain rule on matrices holds, and which convention a gradient follows."""

from collections.abc import Iterator
from typing import NamedTuple

import sympy as sp

from resolvent.derive.calculus.matrices import building as b
from resolvent.derive.language import matrices as m
from resolvent.derive.language import records
from resolvent.derive.language.errors import NoRuleError
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.matrix_operators import Derivative, Gradient, MatrixSeries
from resolvent.derive.language.operators import Total
from resolvent.derive.language.printing import text
from resolvent.derive.language.tensors import AsDiagonal, DiagonalOf


class Need(NamedTuple):
    """A condition in words that follow "where", and as a relation that exact arithmetic can test.

    Where the test fails, it is enough that `tally` stays as it is when the variables move.
    """

    words: str
    test: sp.Rel
    tally: sp.Expr
    variables: tuple[sp.Basic, ...]


def diffs(formulas: sp.Basic) -> list[tuple[sp.Basic, sp.Basic]]:
    """The body and the variable of each `diff`, in a scalar or in a matrix."""
    nodes = sp.ordered(formulas.atoms(Total, m.Slope, Derivative))
    return [node.args[::-1] if isinstance(node, m.Slope) else node.args for node in nodes]


def _off_the_kinks(node: m.Mapped, variables: tuple[sp.Basic, ...]) -> Iterator[Need]:
    (x,), matrix = node.function.variables, node.matrix
    parts = sp.preorder_traversal(unfold(node.function.expr))
    for switch in dict.fromkeys(switch for part in parts for switch in records.switches(part)):
        if switch.has(x) and (matrix.has(*variables) or switch.has(*variables)):
            on_it = type(node)(sp.Lambda(x, 1 - sp.sign(switch) ** 2), matrix)
            one = "entry" if isinstance(node, m.Entrywise) else "eigenvalue"
            slope = switch.diff(x)
            place = f"is {text(sp.expand(x - switch / slope))}" if slope.is_number and slope else None
            moving = " that moves" * (matrix not in variables and not switch.has(*variables))
            words = f"no {one} of {text(matrix)}{moving} {place or f'is a zero of {text(switch)}'}"
            tally = m.Trace(on_it.T @ on_it)
            yield Need(words, sp.Eq(tally, 0, evaluate=False), tally, variables)


def _constant_rank(node: m.PseudoInverse, variables: tuple[sp.Basic, ...]) -> Need:
    matrix = node.matrix
    grams = m.Determinant(matrix.T @ matrix) + m.Determinant(matrix @ matrix.T)
    kept = f"keeps its rank under a small change of {' and '.join(map(text, variables))}"
    words = f"{text(matrix)} {'has full rank' if matrix in variables else kept}"
    return Need(words, sp.Ne(grams, 0, evaluate=False), m.Trace(node @ matrix), variables)


def needs(formulas: sp.Basic) -> list[Need]:
    """What the derivatives need of entrywise maps, functions of a matrix and pseudoinverses."""
    found: list[Need] = []
    moved: dict[m.Matrix, dict[sp.Basic, None]] = {}
    for body, variable in diffs(formulas):
        for node in sp.ordered(x for x in body.atoms(m.Mapped, m.PseudoInverse) if x.has(variable)):
            moved.setdefault(node, {})[variable] = None
    for node, variables in moved.items():
        if isinstance(node, m.Mapped):
            found += _off_the_kinks(node, tuple(variables))
        else:
            found.append(_constant_rank(node, tuple(variables)))
    counters = {series.variable for series in formulas.atoms(MatrixSeries)} - formulas.free_symbols
    if any(need.test.free_symbols & counters for need in found):
        raise NoRuleError(
            "diff is not taken through a kink or a pinv that changes along a sum. Write it out."
        )
    return list({need.words: need for need in found}.values())


def scalar_kinks(formulas: sp.Basic) -> list[sp.Expr]:
    """The scalars at whose zeros a function under a gradient or a Jacobian changes its form."""
    found = []
    for node in sp.ordered(formulas.atoms(Derivative)):
        bound = [x for part in node.atoms(m.Mapped) for x in part.function.variables]
        switches = (
            x for part in sp.preorder_traversal(unfold(node.function)) for x in records.switches(part)
        )
        found += [x for x in switches if x.has(node.variable) and not x.free_symbols & set(bound)]
    return list(dict.fromkeys(found))


def symmetric_variables(formulas: sp.Basic) -> list[m.Named]:
    return list(
        sp.ordered({node.variable for node in formulas.atoms(Gradient) if node.variable.is_symmetric})
    )


def convention(variable: m.Named) -> str:
    name = variable.name
    return f"{name} is symmetric, so the gradient in it is the symmetric G for which df = tr(G @ d{name})."


def in_the_upper_triangle(formula: sp.Basic) -> sp.Basic:
    """With each gradient in a symmetric matrix taken in the entries on and above its diagonal."""
    return formula.replace(
        lambda node: isinstance(node, Gradient) and node.variable.is_symmetric,
        lambda node: b.scale(sp.S(2), node) - AsDiagonal(DiagonalOf(node)),
    )
