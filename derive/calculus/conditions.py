"""The conditions that a model puts on a point, beyond its declared domains."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import sympy as sp

from resolvent.derive.calculus.expansion import expanded, with_needs
from resolvent.derive.calculus.expectations.calculus import reduce_expectations
from resolvent.derive.calculus.expectations.tails import convergence_conditions, derivative_conditions
from resolvent.derive.calculus.implicit import partial
from resolvent.derive.calculus.totals import tail_of
from resolvent.derive.language import definedness
from resolvent.derive.language.calls import COSTLY
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.expectation import Expectation, outer_means
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.model import Model, Parameter, Unknown
from resolvent.derive.language.operators import Substitution, Total, carried_out
from resolvent.derive.language.printing import text
from resolvent.derive.language.shared import Shared, reached, with_values
from resolvent.derive.language.sums import Onward
from resolvent.derive.language.validity import Condition, conditions_in
from resolvent.derive.language.vectors import Vector
from resolvent.derive.language.written import Tree

_TOTALS = ("mean", "quadrature", "series")


def statement(model: Model) -> sp.Tuple:
    """Every formula that the author wrote and the model uses."""
    return sp.Tuple(*model.determining, *model.outputs.values())


def with_partials(expression: sp.Expr) -> sp.Expr:
    return carried_out(expanded(expression), partial)


def _means(formula: sp.Basic) -> list[Expectation]:
    """Those with heavy tails."""
    return [x for x in sp.ordered(expanded(with_values(formula)).atoms(Expectation)) if x.law.tails]


def _tail_conditions(model: Model, determined: Iterable[sp.Symbol]) -> list[Condition]:
    """Those under which each mean exists as it is written. It may cancel, or its derivative may converge."""
    trees = (*model.output_trees().values(), *model.system_trees())
    written = dict.fromkeys(node.meaning for tree in trees for node in tree.walk() if node.head == "mean")
    heavy = [x for x in written if isinstance(x, Expectation) and x.law.tails and not x.has(Substitution)]
    means = _means(sp.Tuple(statement(model), *map(model.bound, heavy)))
    found = (c for x in means for c in convergence_conditions(with_partials(x)))
    names = {*(p.symbol for p in model.parameters), *model.determined, *determined}
    return [condition for condition in found if condition.margin.free_symbols <= names]


def _under_the_sign(mean: Expectation, moved: Sequence[frozenset[sp.Symbol]]) -> list[Condition]:
    if not isinstance(law := mean.law, Onward):
        return derivative_conditions(mean, moved)
    (k,) = mean.variables
    found = derivative_conditions(tail_of(mean.integrand * law.weight(k), k, law.low), moved)
    cause = f"{text(mean)} may converge too slowly to be differentiated term by term"
    return [condition._replace(breach=cause) for condition in found]


def _derivative_conditions(model: Model) -> list[Condition]:
    """Those under which each mean with heavy tails can be differentiated under the integral."""
    symbols = {p.name: p.symbol for p in model.parameters} | {u.name: u.symbol for u in model.unknowns}
    unknowns = frozenset(unknown.symbol for unknown in model.unknowns)
    # In an output, a derivative in a parameter moves the unknowns too, and so differentiates the system.
    roots = [(tree, unknowns) for tree in model.output_trees().values()]
    of_potential = () if model.potential is None else (unknowns,)
    found: list[Condition] = []
    for root, followers in (*roots, *((tree, frozenset[sp.Symbol]()) for tree in model.system_trees())):
        seen = set()
        pending: list[tuple[Tree, tuple[frozenset[sp.Symbol], ...]]] = [(root, ())]
        while pending:
            if (state := pending.pop()) in seen:
                continue
            seen.add(state)
            tree, moved = state
            if tree.head == "diff" and (symbol := symbols.get(tree.data)) is not None:
                moved += (frozenset({symbol} if symbol in unknowns else {symbol, *followers}),)
                if symbol not in unknowns and followers & tree.meaning.free_symbols:
                    pending += ((side, moved + of_potential) for side in model.system_trees())
            elif moved and tree.head in _TOTALS and not tree.meaning.has(Substitution):
                for mean in outer_means(with_partials(model.bound(tree.meaning))):
                    found += _under_the_sign(mean, moved)
            pending += ((part, moved) for part in tree.parts)
    return [condition for condition in found if condition.margin.free_symbols <= set(symbols.values())]


def law_conditions(model: Model, determined: Iterable[sp.Symbol] = ()) -> tuple[Condition, ...]:
    """The laws' conditions that the domains do not imply. Raises InputError if one never holds.

    They may hold the parameters, what the model determines, and the further symbols in `determined`.
    """
    parameters = {parameter.symbol for parameter in model.parameters}
    found = []
    of_tails = (*_tail_conditions(model, determined), *_derivative_conditions(model))
    for stated in (*conditions_in(with_needs(with_values(statement(model)))), *of_tails):
        if model.unknowns and any(total.args[1] in parameters for total in stated.margin.atoms(Total)):
            raise InputError("A law cannot take a derivative through the fixed point as its parameter.")
        condition = stated._replace(margin=unfold(reduce_expectations(with_partials(stated.margin))))
        if condition.decided() is False:
            raise InputError(f"{model.origin}{': ' * bool(model.origin)}{condition.breach}.")
        if not _is_implied(condition, model):
            found.append(condition)
    return tuple(dict.fromkeys(found))


def cancelled_conditions(model: Model) -> tuple[Condition, ...]:
    """An output has no value where it divides by 0 as written, though the divisor may have cancelled."""
    symbols = {parameter.symbol for parameter in model.parameters}
    names = symbols | model.determined
    trees = {name: tree for name, tree in model.output_trees().items() if ("outputs", name) in model.written}
    # Outputs that are links of chains are searched together, so that each link is seen once.
    if len(links := [name for name in trees if isinstance(model.outputs[name], Shared)]) > 1:
        parts = tuple(map(trees.pop, links))
        trees["an output"] = Tree("sum", ("+",) * len(parts), parts, sp.Add(*(x.meaning for x in parts)))
    found = {
        x: Condition(unfold(x), sp.Ne, f"{name} divides by {text(x)} as it is written, and that is 0")
        for name, tree in trees.items()
        for x in definedness.cancelled_divisors(tree, tree.meaning, symbols, model.bound)
        if definedness.is_explicit(x, names)
    }
    # Along a chain the first divisor that vanishes leaves the later ones undefined.
    return tuple(sorted(found.values(), key=lambda condition: len(reached(condition.margin))))


def _is_implied(condition: Condition, model: Model) -> bool:
    margin = condition.margin
    if condition.decided():
        return True
    if margin.has(Shared) or not margin.is_polynomial():
        return False
    # Each interval is the image of t > 0. A polynomial that is not negative inside is not so at the ends.
    variables: list[Unknown | Parameter] = [*model.unknowns, *reversed(model.parameters)]
    for variable in variables:
        low, high, t = variable.domain.low, variable.domain.high, sp.Dummy(positive=True)
        if low.is_infinite and high.is_infinite:
            continue
        inside = high - t if low.is_infinite else low + t if high.is_infinite else (low + high * t) / (1 + t)
        margin = margin.xreplace({variable.symbol: inside})
    return condition.relation is sp.Ge and bool(condition._replace(margin=margin).decided())


def is_explicit(condition: Condition, parameters: tuple[Parameter, ...]) -> bool:
    """True if it can be tested on the parameters alone, with no root and no quadrature."""
    symbols = condition.margin.free_symbols
    is_closed = not condition.margin.has(*COSTLY, Vector)
    return bool(symbols) and symbols <= {p.symbol for p in parameters} and is_closed


def restricted(parameters: tuple[Parameter, ...], conditions: tuple[Condition, ...]) -> tuple[Parameter, ...]:
    """Each explicit condition is added to the last parameter that it mentions, so that sampling obeys it."""
    result = list(parameters)
    for condition in conditions:
        if is_explicit(condition, parameters) and not condition.is_shortcut:
            last = max(i for i, p in enumerate(parameters) if p.symbol in condition.margin.free_symbols)
            result[last] = replace(result[last], given=(*result[last].given, condition.formula))
    return tuple(result)
