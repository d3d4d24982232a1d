"""Where a formula has a value, read off the formula as it was written."""

from collections.abc import Callable, Iterator

import sympy as sp

from resolvent.derive.language.expectation import Bound, Expectation
from resolvent.derive.language.matrices import Functional, Matrix
from resolvent.derive.language.operators import BigO, Exists, Limit, Operator
from resolvent.derive.language.records import BY_NAME
from resolvent.derive.language.shared import with_values
from resolvent.derive.language.written import Tree, tree_of_formula

Binding = Callable[[sp.Basic], sp.Basic]

# What may have no value though no divisor in it vanishes.
_TERMS = ("mean", "limit", "diff", "series", "quadrature", "prox", "moreau", "subs", "entry")


def _scalar(tree: Tree) -> sp.Expr | None:
    return None if isinstance(tree.meaning, Matrix) else tree.meaning


def _poles(tree: Tree) -> list[sp.Expr | None]:
    parts = list(map(_scalar, tree.parts))
    match tree.head:
        case "product":
            return [part for operator, part in zip(tree.data, parts, strict=True) if operator == "/"]
        case "power" if parts[1] is not None and parts[1].is_negative:
            return parts[:1]
        case "inv":
            return parts
        case "call" if tree.data in BY_NAME and None not in parts:
            return list(BY_NAME[tree.data].poles(*parts))
    return []


def _free_nodes(tree: Tree) -> Iterator[tuple[Tree, frozenset[sp.Symbol]]]:
    """Each node, with the parameters that the limits and substitutions around it move."""
    seen, pending = set(), [(tree, frozenset[sp.Symbol]())]
    while pending:
        if (pair := pending.pop()) not in seen:
            seen.add(pair)
            yield pair
            node, moving = pair
            moving |= {node.meaning.args[1]} if node.head in ("limit", "O", "subs") else set()
            pending += [(part, moving) for part in reversed(node.parts)]


def _is_free(formula: sp.Expr, moving: frozenset[sp.Symbol], parameters: set[sp.Symbol]) -> bool:
    """Whether it has one value at the point, and is not bound by a mean or carried along by a limit."""
    symbols = formula.free_symbols
    if any(x.is_Dummy or isinstance(x, Bound) for x in symbols):
        return False
    return not moving or (symbols <= parameters and symbols.isdisjoint(moving))


def divisors(tree: Tree, parameters: set[sp.Symbol], bind: Binding = lambda x: x) -> list[sp.Expr]:
    """The factors that must not vanish for the tree to have a value."""
    found: dict[sp.Expr, None] = {}
    for node, around in _free_nodes(tree):
        for pole in (bind(pole) for pole in _poles(node) if pole is not None):
            for base, power in (x.args if x.is_Pow else (x, sp.S.One) for x in sp.Mul.make_args(pole)):
                base = base.args[0] if isinstance(base, sp.Abs) else base
                if power.is_positive and base.is_zero is not False and _is_free(base, around, parameters):
                    found[-base if base.could_extract_minus_sign() and not base.is_Add else base] = None
    return [x for x in found if x.free_symbols or x.has(Expectation, Limit)]


def cancelled_divisors(
    tree: Tree, formula: sp.Basic, parameters: set[sp.Symbol], bind: Binding
) -> list[sp.Expr]:
    """The divisors in the written formula that the engine's formula no longer divides by."""
    kept = divisors(tree_of_formula(formula), parameters)
    return [x for x in divisors(tree, parameters, bind) if x not in kept and -x not in kept]


def cancelled_terms(tree: Tree, formula: sp.Basic, parameters: set[sp.Symbol], bind: Binding) -> sp.Expr:
    """0, but undefined wherever a cancelled mean, limit, derivative or quotient has no value."""
    terms = [
        1 / x
        for x in cancelled_divisors(tree, formula, parameters, bind)
        if not is_explicit(x, parameters) and not x.has(Functional)
    ]
    formula = with_values(formula)
    for node, moving in _free_nodes(tree):
        if node.head in _TERMS and (term := _scalar(node)) is not None:
            term = bind(term)
            if not moving and _is_free(term, moving, parameters) and not term.has(Functional, BigO):
                terms += [term] * (not formula.has(term) and not any(other.has(term) for other in terms))
    return sp.Add(*map(Exists, terms))


def is_explicit(formula: sp.Basic, parameters: set[sp.Symbol]) -> bool:
    """Whether it is a closed form in the parameters."""
    return formula.free_symbols <= parameters and not formula.has(Expectation, Functional, Operator)
