"""An entry of [claims] to a Claim."""

from dataclasses import replace
from itertools import pairwise

import sympy as sp

from resolvent.derive.language import matrices as m
from resolvent.derive.language.claims import Claim, Comparison, Link
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.written import Tree
from resolvent.reading import syntax
from resolvent.reading.declarations import WrittenClaim
from resolvent.reading.domains import holds
from resolvent.reading.expressions import conditions, equation, matrix_reader
from resolvent.reading.names import located
from resolvent.reading.resolving import Resolver
from resolvent.reading.scope import Scope


def _link(place: syntax.Place, lhs: sp.Basic, operator: str, rhs: sp.Basic) -> Link:
    lhs, rhs = place.run(m.comparable, lhs, rhs)
    if isinstance(lhs, m.Matrix):
        if operator == "!=":
            raise place.error(
                "matrices are compared with !=", "Claim that the norm of their difference is > 0."
            )
        if operator != "=":
            place.run(m.square, lhs, "the semidefinite order")
    elif operator not in ("=", "!=") and False in (lhs.is_extended_real, rhs.is_extended_real):
        raise place.error("an inequality between complex numbers", "Compare re, im or abs.")
    return Link(lhs, operator, rhs)


def _links(tree: syntax.Node, scope: Scope) -> tuple[Link, ...]:
    if not isinstance(tree, syntax.Comparison):
        raise InputError("a claim needs a comparison: =, !=, <, <=, > or >=.")
    sides = [
        matrix_reader(replace(scope, admits_infinity=syntax.is_infinity(side))).value(side)
        for side in tree.operands
    ]
    return tuple(
        _link(tree.operands[i + 1].place, sides[i], op, sides[i + 1]) for i, op in enumerate(tree.operators)
    )


def _orders(tree: syntax.Node, scope: Scope) -> tuple[sp.Rel, ...]:
    """A condition in the semidefinite order, or nothing if it compares scalars."""
    if not isinstance(tree, syntax.Comparison):
        return ()
    sides = [matrix_reader(replace(scope, admits_infinity=True)).value(side) for side in tree.operands]
    if not any(isinstance(side, m.Matrix) and side.shape != (1, 1) for side in sides):
        return ()
    if {"=", "!="} & set(tree.operators):
        raise tree.place.error(
            "a condition compares matrices with = or !=",
            "Only <, <=, > and >= can. Declare a kind such as orthogonal(n), or define one by the others.",
        )
    return tuple(sp.Rel(link.lhs, link.rhs, link.operator, evaluate=False) for link in _links(tree, scope))


def _given(tree: syntax.Node, scope: Scope) -> tuple[sp.Rel, ...]:
    if orders := _orders(tree, scope):
        return orders
    if isinstance(tree, syntax.Comparison) and tree.operators == ("=",):
        found: tuple[sp.Rel, ...] = (sp.Eq(*equation(tree, scope), evaluate=False),)
    else:
        found = conditions(tree, scope)
    for link in found:
        if link.rel_op != "==" and holds(link.lhs, link.rel_op, link.rhs) is False:
            raise InputError(f"{link} never holds, so the claim would be empty.")
    return found


def read_claim(name: str, written: WrittenClaim, resolved: Resolver) -> Claim:
    given = []
    with located(written.place):
        links = _links(written.tree, resolved.scope)
        for tree in written.given:
            with located("given"):
                relations = _given(tree, resolved.scope)
            for relation, pair in zip(relations, pairwise(map(resolved, tree.children)), strict=True):
                given.append(Tree("relation", relation.rel_op, pair, relation))
    sides = pairwise(map(resolved, written.tree.children))
    comparisons = tuple(Comparison(link, pair, tuple(given)) for link, pair in zip(links, sides, strict=True))
    return Claim(name, comparisons, written.typed, written.expect, written.note)
