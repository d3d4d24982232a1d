"""The scalars in a comparison of finite matrices: a search among them, and the kinks of a diff."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import sympy as sp
from flint import acb, ctx

from resolvent.claims.effort import Effort
from resolvent.claims.scalar import decide_scalar
from resolvent.derive.backends.balls.digits import exact_middle
from resolvent.derive.calculus.matrices.gradients.conditions import diffs
from resolvent.derive.language import matrices as m
from resolvent.derive.language import records
from resolvent.derive.language.claims import Link
from resolvent.derive.language.expectation import outermost
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.model import Model, Point
from resolvent.derive.language.points import short
from resolvent.derive.proofs.closed_part import loosened
from resolvent.derive.proofs.finding import Finding
from resolvent.derive.proofs.matrix_values import BITS, Evaluation, Instance


def _kinks(body: sp.Basic, symbol: sp.Basic) -> Iterator[sp.Expr]:
    """Those of scalars. `conditions.needs` has those of a function of each entry or eigenvalue."""
    entries = {x for node in body.atoms(m.Mapped) for x in node.function.variables}
    for node in sp.preorder_traversal(unfold(body)):
        found = [switch for switch in records.switches(node) if switch.has(symbol)]
        # An argument that touches a branch point and turns back makes a kink too: sqrt(t^2), acos(cos(t)).
        ends = [0] if node.is_Pow and not node.exp.is_integer and symbol.is_Symbol else []
        if isinstance(node, records.PARTLY_REAL) and symbol.is_Symbol:
            ends += records.BY_CLASS[type(node)].branch_points
        if ends and not (u := node.args[0]).has(m.Functional, m.Size) and u.diff(symbol).has(symbol):
            found += [u - end for end in ends]
        yield from (kink for kink in found if not kink.free_symbols & entries)


def _is_undefined_at_zero(kink: sp.Expr, formulas: sp.Basic) -> bool:
    """Whether the statement itself takes the logarithm of it, divides by it or inverts its matrix."""
    nonzero = {node.args[0] for node in formulas.atoms(sp.log)}
    nonzero |= {node.base for node in formulas.atoms(sp.Pow) if node.exp.is_negative}
    nonzero |= {m.Determinant(node.matrix) for node in formulas.atoms(m.Inverse)}
    return not formulas.has(sp.Piecewise) and not nonzero.isdisjoint({kink, sp.Abs(kink)})


def off_the_kinks(model: Model, formulas: sp.Basic, given: Sequence[sp.Rel], effort: Effort) -> list[sp.Rel]:
    """What the chain rule needs for each `diff`, unless the domains and conditions give it."""
    scalar = [condition for condition in given if not condition.has(m.Functional, m.Size)]
    needs = []
    for kink in dict.fromkeys(kink for body, symbol in diffs(formulas) for kink in _kinks(body, symbol)):
        if (need := sp.Ne(kink, 0, evaluate=False)) in given or _is_undefined_at_zero(kink, formulas):
            continue
        job = partial(decide_scalar, model, Link(kink, "!=", sp.S.Zero), scalar, effort.share(0.2))
        found = None if kink.has(m.Functional, m.Size) else effort.attempt(job, 0.3, 2)
        if not found or found.verdict != "proved":
            needs.append(need)
    return needs


def unscanned_waves(formulas: sp.Basic, pin: Point, is_searched: bool) -> list[str]:
    """The parameters under a sine that `in_the_scalars`, if it ran, has held fixed."""
    waves = sp.Tuple(*formulas.atoms(*records.PERIODIC)).free_symbols & formulas.free_symbols
    if is_searched:
        waves &= sp.Tuple(*formulas.atoms(m.Functional, m.Size)).free_symbols
    return sorted(x.name for x in waves if x.name not in pin and not isinstance(x, m.Size))


def in_the_scalars(
    model: Model, link: Link, instance: Instance, pin: Point, effort: Effort
) -> Finding | None:
    """Search the parameters that stand outside every matrix. It rounds numbers, so it gives only a hint."""
    if isinstance(link.lhs, m.Matrix) or link.operator not in ("=", "<=", ">="):
        return None
    fixed = list(outermost(link.sides, lambda node: isinstance(node, m.Functional | m.Size)))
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
