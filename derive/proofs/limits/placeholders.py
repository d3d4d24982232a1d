"""Formulas with a new parameter, a placeholder, in place of each limit, which the engine can derive."""

from dataclasses import replace
from typing import NamedTuple

import sympy as sp

from resolvent.derive.language.domains import Domain
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.model import Model, Parameter
from resolvent.derive.language.operators import BigO, Limit, Total
from resolvent.derive.proofs.limits.paths import Direction, directions


class Placeholder(NamedTuple):
    symbol: sp.Symbol
    limit: Limit
    directions: list[Direction]


def with_placeholders(
    model: Model, formulas: sp.Tuple, is_real: bool = False
) -> tuple[Model, sp.Tuple, list[Placeholder]]:
    """The model with the placeholders among its parameters, the formulas in them, and the placeholders."""
    nodes = tuple(sorted(formulas.atoms(Limit), key=sp.default_sort_key))
    if formulas.has(BigO):
        raise InputError("O(...) has no value. It belongs in a claim.")
    if sp.Tuple(*formulas.atoms(Total, Expectation), *(node.args[0] for node in nodes)).has(Limit):
        raise InputError("a limit cannot stand in a derivative, a mean or another limit.")
    declared = {p.symbol: p for p in model.parameters}
    if any(not sp.Tuple(*node.args[1:]).free_symbols <= set(declared) for node in nodes):
        raise InputError("a limit is taken in a parameter, and at a formula in the other parameters.")
    domain, found = Domain() if is_real else Domain("complex"), []
    for number, node in enumerate(nodes, 1):
        x = declared[node.args[1]]
        if not (sides := directions(x, *node.args[2:])):
            raise InputError(
                f"{x.name} cannot tend to {node.args[2]} along the real line in its domain, {x.domain}."
            )
        found.append(Placeholder(domain.symbol(f"limit {number}"), node, sides))
    model = replace(model, parameters=(*model.parameters, *(Parameter(p.symbol, domain) for p in found)))
    return model, formulas.xreplace({p.limit: p.symbol for p in found}), found
