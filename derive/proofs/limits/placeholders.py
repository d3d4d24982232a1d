"""Formulas with a new parameter, a mark, in place of each limit. The engine can derive those."""

from dataclasses import dataclass, replace

import sympy as sp
from flint import acb, arb

from resolvent.derive.language.domains import Domain
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.model import Model, Parameter
from resolvent.derive.language.operators import BigO, Limit, Total
from resolvent.derive.proofs.limits.paths import Approach, approaches


@dataclass(frozen=True)
class Marked:
    # The model, with the marks among its parameters.
    model: Model
    formulas: sp.Tuple
    marks: tuple[Parameter, ...]
    nodes: tuple[Limit, ...]
    # For each limit, the sides from which it is approached.
    ways: tuple[list[Approach], ...]

    @property
    def inner(self) -> dict[str, sp.Expr]:
        """What each limit is taken of, under the name of its mark."""
        return {mark.name: node.args[0] for mark, node in zip(self.marks, self.nodes, strict=True)}


def mark_limits(model: Model, formulas: sp.Tuple, is_real: bool = False) -> Marked:
    nodes = tuple(sorted(formulas.atoms(Limit), key=sp.default_sort_key))
    if formulas.has(BigO):
        raise InputError("O(...) has no value. It belongs in a claim.")
    if sp.Tuple(*formulas.atoms(Total, Expectation), *(node.args[0] for node in nodes)).has(Limit):
        raise InputError("a limit cannot stand in a derivative, a mean or another limit.")
    declared = {p.symbol: p for p in model.parameters}
    if any(not sp.Tuple(*node.args[1:]).free_symbols <= set(declared) for node in nodes):
        raise InputError("a limit is taken in a parameter, and at a formula in the other parameters.")
    ways = tuple(approaches(declared[node.args[1]], *node.args[2:]) for node in nodes)
    for node, found in zip(nodes, ways, strict=True):
        if not found:
            x = declared[node.args[1]]
            raise InputError(
                f"{x.name} cannot tend to {node.args[2]} along the real line in its domain, {x.domain}."
            )
    domain = Domain() if is_real else Domain("complex")
    marks = tuple(Parameter(domain.symbol(f"limit {k + 1}"), domain) for k in range(len(nodes)))
    named = {node: mark.symbol for node, mark in zip(nodes, marks, strict=True)}
    return Marked(
        replace(model, parameters=(*model.parameters, *marks)), formulas.xreplace(named), marks, nodes, ways
    )


def exact_middle(ball: acb) -> sp.Expr:
    def part(x: arb) -> sp.Expr:
        mantissa, exponent = map(int, x.mid().man_exp())
        return mantissa * sp.Integer(2) ** exponent if abs(exponent) < 20000 else sp.S.Zero

    return part(ball.real) + sp.I * part(ball.imag)
