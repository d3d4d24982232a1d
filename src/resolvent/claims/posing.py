"""A comparison as the engine is to decide it: at the points where it is defined as it was written."""

from dataclasses import replace

import sympy as sp

from resolvent.derive.calculus.substitutions import rewritten
from resolvent.derive.language import definedness
from resolvent.derive.language.claims import Comparison, Link
from resolvent.derive.language.matrices import Matrix, Size
from resolvent.derive.language.matrix_operators import Mean
from resolvent.derive.language.model import Bindings, Model
from resolvent.derive.language.vectors import Entry
from resolvent.derive.language.written import cancelled_means
from resolvent.derive.proofs.question import needed_part


def _with_entries(formula: sp.Basic) -> sp.Basic:
    """With numbers for the entries at fixed places of the vectors that have values."""
    found = {}
    for entry in formula.atoms(Entry):
        data, k = entry.vector.data, entry.index
        if data is not None and k.is_Integer and 1 <= k <= len(data):
            found[entry] = sp.Rational(repr(float(data[int(k) - 1])))
    return formula.xreplace(found)


def posed(
    model: Model, comparison: Comparison, functions: Bindings
) -> tuple[Model, Link, tuple[sp.Rel, ...]]:
    """The comparison with its functions bound, and what cancelled on reading kept as a condition."""
    model = replace(model, vectors={name: functions.get(name, v) for name, v in model.vectors.items()})
    model = replace(model, covariances={k: functions.get(k, v) for k, v in model.covariances.items()})
    bind = replace(model, functions={n: f for n, f in functions.items() if n in model.functions}).bound
    parameters = {parameter.symbol for parameter in model.parameters}
    names = parameters | model.determined
    link = comparison.link.rewritten(bind).rewritten(_with_entries)
    given = [c.func(bind(c.lhs), bind(c.rhs), evaluate=False) for c in (t.meaning for t in comparison.given)]
    trees = [*comparison.sides, *(part for tree in comparison.given for part in tree.parts)]
    if link.sides.has(*(unknown.symbol for unknown in model.unknowns)):
        trees += model.system_trees()
    divisors = (
        x for t in trees for x in definedness.cancelled_divisors(t, bind(t.meaning), parameters, bind)
    )
    given += [
        sp.Ne(x, 0, evaluate=False) for x in divisors if definedness.is_explicit(x, names) or x.has(Mean)
    ]
    read = sp.Tuple(*comparison.link.sides, *(tree.meaning for tree in comparison.given))
    means = (bind(x) for tree in (*comparison.sides, *comparison.given) for x in cancelled_means(tree, read))
    given += [sp.Eq(x, x, evaluate=False) for x in means]
    if not link.sides.has(Matrix, Size):
        lost = (definedness.cancelled_terms(t, bind(t.meaning), names, bind) for t in comparison.sides)
        link = link._replace(lhs=sp.Add(link.lhs, *lost))
    if functions:
        rest = {name: default for name, default in model.functions.items() if name not in functions}
        model = rewritten(replace(model, definitions={}, outputs={}, matrices={}, functions=rest), bind)
    return model, link, tuple(dict.fromkeys(given))


def used_part(model: Model, comparison: Comparison) -> Model:
    """The model with the functions and vectors that the comparison uses as written, or through the system."""
    nodes = (node for tree in (*comparison.sides, *comparison.given) for node in tree.walk())
    meanings = (n.meaning for n in nodes if n.head in ("apply", "name", "entry", "length"))
    given = (tree.meaning for tree in comparison.given)
    return needed_part(
        model, sp.Tuple(*(x for x in meanings if x is not None), *comparison.link.sides, *given)
    )
