"""The scalar search, on a comparison of finite matrices with the matrices held at one instance."""

from dataclasses import replace

import sympy as sp
from flint import acb, ctx

from resolvent.claims.effort import Effort
from resolvent.claims.scalar import decide_scalar
from resolvent.derive.asymptotics.marks import exact_middle
from resolvent.derive.claims.closed_part import loosened, short
from resolvent.derive.claims.finding import Finding
from resolvent.derive.claims.statement import Link
from resolvent.derive.matrices import expressions as m
from resolvent.derive.matrices.exact import BITS, Evaluation, Instance
from resolvent.derive.model import Model, Point


def in_the_scalars(
    model: Model, link: Link, instance: Instance, pin: Point, effort: Effort
) -> Finding | None:
    """Of the parameters that stand outside every matrix. Its numbers are rounded, so it is only a hint."""
    if isinstance(link.lhs, m.Matrix) or link.operator not in ("=", "<=", ">="):
        return None
    fixed = []
    for node in (nodes := sp.preorder_traversal(link.sides)):
        if isinstance(node, m.Functional | m.Size):
            fixed.append(node)
            nodes.skip()
    inside = {symbol.name for symbol in sp.Tuple(*fixed, *model.sizes.values()).free_symbols} | set(pin)
    if all(p.name in inside or not link.sides.has(p.symbol) for p in model.parameters):
        return None
    with ctx.workprec(BITS):
        numbers = {node: short(exact_middle(acb(Evaluation(instance)(node)))) for node in fixed}
    lhs, rhs = link.sides.xreplace(numbers)[:: -1 if link.operator[0] == ">" else 1]
    sides = loosened(lhs, rhs, link.operator, numbers.values())
    held = {p.name: instance.scalars[p.name] for p in model.parameters if p.name in inside}
    scalar = Model(model.name, parameters=model.parameters)
    return decide_scalar(scalar, Link(sides["lhs"], "<=", sides["rhs"]), (), replace(effort, pinned=[held]))
